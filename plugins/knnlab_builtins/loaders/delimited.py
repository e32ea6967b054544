"""Delimited text, as programs, spreadsheets and people write it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from knnlab import Cells, UserError, notice
from knnlab_builtins.loaders.dialect import Dialect
from knnlab_builtins.loaders.files import MAX_COLUMNS, text_blocks
from knnlab_builtins.loaders.options import Count, Dates, Mark, Words
from knnlab_builtins.loaders.records import Records, Scan
from knnlab_builtins.loaders.titles import SAMPLE, count_titles, has_number, notice_cuts

_ORANGE_TYPES = {"c", "d", "s", "t", "continuous", "discrete", "string", "time", "basket"}
_ORANGE_ROLES = re.compile(r"(?:(?:class|meta|ignore|weight|[cmiw]|\S+=\S+) ?)*")


def csv(
    path: Path,
    *,
    header: bool | None = None,
    names: Words | None = None,
    separator: str | None = None,
    decimal: Mark | None = None,
    dates: Dates | None = None,
    missing: Words | None = None,
    encoding: str | None = None,
    skip: Count | None = None,
    footer: Count | None = None,
    comment: str | None = None,
    quotes: bool = True,
) -> Iterator[Cells]:
    """Delimited text with any suffix, compressed or not. Options left out are guessed."""
    notice_cuts(path.name, skip, footer)
    scan = Scan(path.name, separator, skip or 0, comment, quotes)
    blocks = scan.records(text_blocks(path, encoding))
    if (first := next(blocks, None)) is None:
        raise UserError(f"{path.name} is empty.")
    first = _from_header(scan, first, find_titles=skip is None)
    parser = _Parser.of(path.name, scan.dialect, first)
    blocks = chain([first], blocks)
    # A footer is cut before it is parsed, since it seldom has as many cells as a row.
    for records in _without_last(list(blocks), footer) if footer else blocks:
        yield Cells(
            partial(parser.table, records),
            records.lines,
            header,
            names,
            footer=None if footer is None else 0,
            separator=scan.dialect.separator,
            decimal=decimal,
            dates=dates,
            missing=parser.missing(records) if missing is None else missing,
            set_aside=records.set_aside,
        )


def _without_last(blocks: list[Records], rows: int) -> list[Records]:
    while len(blocks) > 1 and rows >= len(blocks[-1]):
        rows -= len(blocks.pop())
    return [*blocks[:-1], blocks[-1].first(max(1, len(blocks[-1]) - rows))]


def _from_header(scan: Scan, records: Records, find_titles: bool) -> Records:
    """The first block without the titles above its table, and with its first record mended."""
    head, lines = records.head(SAMPLE), records.lines[:SAMPLE].tolist()
    rows = scan.dialect.rows(head)
    start = count_titles(scan.name, rows, lines) if find_titles else 0
    wide = [lines[index] for index in range(start) if len(rows[index]) == len(rows[start])]
    body = start + 1 + _count_orange_rows(scan.name, rows[start + 1 :], lines[start + 1 :])
    header = head[start]
    if scan.comment is None:
        header = re.sub(r"^# (?!of\b)", "", header)
    header = _mended(scan, header, head[body:], rows[body:])
    records = records.headed(header, lines[start], body)
    return replace(records, set_aside=wide + records.set_aside)


def _mended(scan: Scan, header: str, records: list[str], rows: list[list[str]]) -> str:
    """Give the first record the others' width, where the difference is known to be harmless."""
    if len(set(map(len, rows))) != 1:
        return header
    separator, [names] = scan.dialect.separator, scan.dialect.rows([header])
    extra = len(rows[0]) - len(names)
    if extra > 0 and not any(cell for row in rows for cell in row[len(names) :]):
        return header + separator * extra
    if extra < 0 and not any(names[extra:]) and len(rows) > 1:
        return header.rsplit(separator, -extra)[0]
    # R's write.table starts each row with its number or a quoted label, and names neither.
    labels = [row[0] for row in rows]
    counted = labels == [str(number) for number in range(1, len(rows) + 1)]
    quoted = len(set(labels)) == len(rows) and all(r.startswith('"') for r in [header, *records])
    if extra == 1 and len(rows) > 1 and (counted or quoted) and not has_number(names):
        notice(f"{scan.name}: its unnamed first column is taken as 'row.names'.")
        return f"row.names{separator}{header}"
    return header


def _count_orange_rows(name: str, rows: list[list[str]], lines: list[int]) -> int:
    """Orange's .tab files give each column's type, and then its role, under the header."""
    if ".tab" not in name.lower() or len(rows) < 2:
        return 0
    types, roles = rows[:2]
    others = [cell for cell in types if cell not in _ORANGE_TYPES]
    if others == types or any(cell and " " not in cell for cell in others):  # not a list of levels
        return 0
    has_roles = all(map(_ORANGE_ROLES.fullmatch, roles))
    if not has_roles and lines[1] == lines[0] + 1:  # not even an empty row of roles
        return 0
    notice(
        f"{name}:{lines[0]}: Orange's types and roles are left out. "
        "The spec says which columns are the target and the features."
    )
    return 2 if has_roles else 1


@dataclass(frozen=True)
class _Parser:
    """Cuts records into cells, through Arrow."""

    name: str
    dialect: Dialect
    width: int
    line: int  # of the first record
    from_r: bool  # R quotes all text but NA, which shows that NA is a missing value

    @classmethod
    def of(cls, name: str, dialect: Dialect, first: Records) -> "_Parser":
        header, *others = first.head(SAMPLE)
        if (width := dialect.width(header)) > MAX_COLUMNS:
            raise UserError(f"{name} has {width:,} columns. The limit is {MAX_COLUMNS:,}.")
        all_quoted = re.fullmatch(f'"[^"]*"(?:{re.escape(dialect.separator)}"[^"]*")*', header)
        from_r = bool(all_quoted) and any('"' in record for record in others)
        return cls(name, dialect, width, first.lines[0], from_r)

    def missing(self, records: Records) -> list[str] | None:
        """NA, if R wrote it and never as the text "NA". Later files then share its meaning."""
        if not self.from_r or b"N" not in records.data or b'"NA"' in records.data:
            return None
        ends = re.escape(self.dialect.separator) + r"\n"
        return ["NA"] if re.search(f"NA(?<![^{ends}]NA)[{ends}]".encode(), records.data) else None

    def table(self, records: Records, numbers: Sequence[int] = (), decimal: str = ".") -> Any:
        """An Arrow table of text without names, in which an unquoted empty cell is null.

        The columns `numbers` are float64 instead. If one holds anything else, the result is None.
        """
        import pyarrow as pa
        from pyarrow import csv

        dialect = self.dialect
        if dialect.quote.encode() not in records.data:
            dialect = replace(dialect, quote="")
        data = records.data
        if _is_padded(data, dialect):
            data = dialect.without_padding(data)
        types = dict.fromkeys(map(str, range(self.width)), pa.string())
        types |= dict.fromkeys(map(str, numbers), pa.float64())
        try:
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=[*types], block_size=len(data), use_threads=False),
                csv.ParseOptions(delimiter=dialect.separator, quote_char=dialect.quote or False),
                csv.ConvertOptions(
                    column_types=types,
                    check_utf8=False,
                    null_values=["", "NA"] if self.from_r else [""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                    decimal_point=decimal,
                ),
            )
        except pa.ArrowInvalid:
            table = ()
        if len(table) == len(records):
            return table.rename_columns([""] * self.width)
        if numbers:
            return None
        raise self._ragged(records)

    def _ragged(self, records: Records) -> UserError:
        """The error for the first record that is not as wide as the others."""
        texts, lines = records.head(len(records)), records.lines
        widths = np.array(list(map(self.dialect.width, texts)))
        usual, model = self.width, self.line
        if lines[0] == model and len(lines) >= 3:  # the first may be the odd one
            usual = int(np.bincount(widths).argmax())
            model = lines[np.argmax(widths == usual)]
        row = int(np.argmax(widths != usual))
        if widths[row] == usual:
            return UserError(f"{self.name}: its quotes do not pair up. Try `quotes: false`.")
        option = "skip" if lines[row] < model else "footer" if row == len(lines) - 1 else None
        return UserError(
            f"{self.name}:{lines[row]}: line {model} has {usual} cells, but this row has "
            f"{widths[row]}. {self._remedy(texts[row], widths[row] - usual, option)}."
        )

    def _remedy(self, record: str, extra: int, option: str | None) -> str:
        """`option` is the one that could leave the record out, if any could."""
        mark = self.dialect.separator
        separator = {"\t": "tab", " ": "space"}.get(mark, repr(mark))
        if option == "skip" and extra == -1:
            return (
                "If it is the header, it lacks a name: add it, in front if each row starts with "
                "its label. If it is a title, leave it out with the loader option `skip`"
            )
        if extra < 0:
            remedy = f"Mend it: an empty cell needs its {separator} too"
        elif mark != " " and 2 * mark in record:
            remedy = f"A {separator} is doubled in it: remove one, if no cell is empty there"
        else:
            remedy = f"Mend it, or quote any cell that holds a {separator}"
        return f"{remedy}; or leave it out with the loader option `{option}`" if option else remedy


def _is_padded(data: bytes, dialect: Dialect) -> bool:
    """Whether there is more than one space between cells, or any before a quote."""
    if dialect.separator != " " and not dialect.quote:
        return False
    codes = np.frombuffer(data, np.uint8)
    if dialect.separator == " ":
        is_space, is_gap = codes == ord(" "), codes <= ord(" ")
        doubled = (is_space[1:] & is_gap[:-1]).any() or (is_space[:-1] & is_gap[1:]).any()
        return bool(doubled or is_space[0] or b"\t" in data)
    is_quote = codes[1:] == ord(dialect.quote)
    paddings = [byte for byte in b" \t" if byte != ord(dialect.separator) and byte in data]
    return any((is_quote & (codes[:-1] == byte)).any() for byte in paddings)
