"""Weka's ARFF. SciPy's reader has no strings, sparse rows or line numbers, so this reads it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from knnlab import Cells, UserError
from knnlab_builtins.loaders.files import MAX_CELLS, count_lines, text_blocks
from knnlab_builtins.loaders.options import Words

_QUOTED = r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_CELL = re.compile(rf"(?:^|,)((?:{_QUOTED}|[^,])*+)")
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")
# A comment starts at any % outside quotes, but for one that ends a value, as in `10%`.
_BEFORE_COMMENT = re.compile(rf"(?:{_QUOTED}|[^%]|(?<=[^\s,'\"}}])%(?=\s*(?:[,}}]|$)))*+")
_WEIGHT = re.compile(r"(?<=[,\s}])\{\s*([-+.\deE]+)\s*\}$")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
# Java's date patterns, as strptime writes them.
_DATE_FIELDS = {"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"}
_DATE_FIELDS |= {"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p"}
_DATE_FIELDS |= {"EEEE": "%A", "E": "%a", "Z": "%z", "X": "%z", "z": "%Z"}


@dataclass
class _Attribute:
    name: str
    kind: str  # numeric, nominal, string or date
    codes: dict[str, int] = field(default_factory=dict)  # of a nominal one's declared values
    pattern: str = ""  # of a date, as Java writes it

    def column(self, values: list[Any]) -> Any:
        import pyarrow as pa

        if self.kind == "nominal":
            codes = pa.array(values, pa.int32())
            return pa.DictionaryArray.from_arrays(codes, list(self.codes), ordered=True)
        if self.kind == "numeric" and str not in set(map(type, values)):
            return pa.array(values, pa.float64())
        text = pa.array([v if v is None else str(v) for v in values], pa.string())
        return text.dictionary_encode() if self.kind == "string" else text

    def value(self, cell: str) -> Any:
        if cell in ("?", ""):
            return None
        text = _unquote(cell)
        try:
            if self.kind == "numeric":  # a long code stays text, since a float would round it
                return text if len(text) > 15 and text.isdecimal() else float(text)
            if self.kind == "nominal":
                return self.codes[text]
            return _date(text, _date_format(self.pattern)) if self.pattern else text
        except (KeyError, ValueError):
            expected = {"numeric": "a number", "nominal": "one of its declared values"}
            what = expected.get(self.kind, f"a date of the pattern {self.pattern!r}")
            raise UserError(f"{text!r} in column {self.name!r} is not {what}.") from None


def arff(path: Path, *, missing: Words | None = None, encoding: str | None = None) -> Cells:
    """Weka's format, dense or sparse. Nominal values keep their declared order."""
    import pyarrow as pa

    attributes: list[_Attribute] = []
    lines: list[int] = []
    values: list[Any] = []  # row after row
    omitted: list[Any] | None = None  # what a sparse row leaves out; None above the data
    for number, line in _statements(text_blocks(path, encoding)):
        try:
            if omitted is not None:
                _check_size(len(lines) + 1, len(attributes))
                row = omitted.copy()
                for index, cell in _row(line, len(attributes)):
                    row[index] = attributes[index].value(cell)
                values += row
                lines.append(number)
            elif match := _ATTRIBUTE.fullmatch(line):
                attributes.append(_attribute(_unquote(match[1]), match[2]))
            elif line.lower() == "@data":
                omitted = [0 if a.kind in ("numeric", "nominal") else None for a in attributes]
                enough = number + MAX_CELLS // max(1, len(attributes))
                _check_size(count_lines(path, enough) - number, len(attributes))
            elif not line.lower().startswith("@relation"):
                raise UserError(f"expected @attribute or @data, not {line[:40]!r}.")
        except UserError as error:
            raise UserError(f"{path.name}:{number}: {error}") from None
    if not omitted:
        raise UserError(f"{path.name} needs @attribute lines, and then @data.")
    columns = [a.column(values[index :: len(attributes)]) for index, a in enumerate(attributes)]
    return Cells(pa.table(columns, [a.name for a in attributes]), lines, missing=missing or ())


def _check_size(rows: int, attributes: int) -> None:
    if rows * attributes > MAX_CELLS:
        raise UserError(
            f"it has {rows:,} rows or more of {attributes:,} attributes, and the limit is "
            f"{MAX_CELLS:,} cells. Take a sample, or save the table as Parquet."
        )


def _statements(blocks: Iterable[bytes]) -> Iterator[tuple[int, str]]:
    """The lines that hold more than a comment, each with its number."""
    start = 1
    for block in blocks:
        lines = [] if block.isspace() else block.decode().split("\n")
        for number, line in enumerate(lines, start):
            if "%" in line and (code := _BEFORE_COMMENT.match(line)):
                line = code[0]
            if line := line.strip():
                yield number, line
        start += block.count(b"\n")


def _attribute(name: str, declared: str) -> _Attribute:
    if declared.startswith("{") and declared.endswith("}"):
        cells = [word for cell in _cells(declared[1:-1]) for word in _split_at_tabs(cell)]
        levels = dict.fromkeys(map(_unquote, cells))
        return _Attribute(name, "nominal", {level: code for code, level in enumerate(levels)})
    kind, *rest = declared.split(maxsplit=1)
    if kind.lower() == "date":
        pattern = _unquote(rest[0]) if rest else ""
        _date_format(pattern)
        return _Attribute(name, "date", pattern=pattern)
    if kind.lower() not in ("numeric", "real", "integer", "string"):
        raise UserError(f"{declared[:40]!r} is not numeric, string, date or a list in braces.")
    return _Attribute(name, "string" if kind.lower() == "string" else "numeric")


@cache
def _date_format(pattern: str) -> str:
    def translated(part: re.Match[str]) -> str:
        if part["literal"] is not None:
            return part["literal"] or "'"
        if form := _DATE_FIELDS.get(part[0]) or _DATE_FIELDS.get(part["letter"]):
            return form
        raise UserError(f"the date pattern {pattern!r} has {part[0]!r}, which cannot be read.")

    fields = r"'(?P<literal>[^']*)'|(?P<letter>[A-Za-z])(?P=letter)*"
    return re.sub(fields, translated, pattern.replace("%", "%%"))


def _date(text: str, form: str) -> str:
    """The date in a form that cannot be misread. Two-digit years stay so, for knnlab to place."""
    try:
        moment = datetime.strptime(text, form)
    except re.error as error:  # the pattern has a field twice
        raise ValueError from error
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return f"{moment:%d %b %y %H:%M:%S.%f}" if "%y" in form else moment.isoformat()


def _cells(text: str) -> list[str]:
    cells = _CELL.findall(text) if "'" in text or '"' in text else text.split(",")
    return [cell.strip() for cell in cells]


def _split_at_tabs(cell: str) -> list[str]:
    return _WORD.findall(cell) if "\t" in cell else [cell]


def _row(line: str, width: int) -> Iterable[tuple[int, str]]:
    """The cells that a row writes, each with its attribute's index."""
    if line.endswith("}") and (weight := _WEIGHT.search(line)):
        if weight[1] not in ("1", "1.0"):
            raise UserError(
                f"this row has the weight {weight[0]}, and knnlab weighs all rows alike. "
                "Remove the weights, or repeat the rows."
            )
        line = line[: weight.start()].rstrip(", \t")
    if line.startswith("{") and line.endswith("}"):
        return dict(_sparse_cell(entry, width) for entry in _cells(line[1:-1]) if entry).items()
    cells = _cells(line)
    if len(cells) != width:  # spaces and tabs separate values too
        cells = _WORD.findall(line)
    if len(cells) != width:
        raise UserError(f"this row has {len(cells)} values, but there are {width} attributes.")
    return enumerate(cells)


def _sparse_cell(entry: str, width: int) -> tuple[int, str]:
    index, *cell = entry.split(maxsplit=1)
    if not (cell and index.isdecimal() and len(index) < 10 and int(index) < width):
        raise UserError(f"{entry!r} is not an attribute's index followed by its value.")
    return int(index), cell[0]


def _unquote(cell: str) -> str:
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), cell[1:-1])
