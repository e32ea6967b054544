"""How a delimited file separates and quotes its cells, as its first lines show."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from knnlab import UserError, notice
from knnlab_builtins.loaders.titles import has_number

_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SEPARATORS = ("\t", ";", ",", "|", " ")  # among equals the first wins: 1,5;2,5 has two cells


@dataclass(frozen=True)
class Dialect:
    separator: str  # a space stands for any run of spaces and tabs
    quote: str  # empty if nothing quotes a cell

    def rows(self, lines: list[str], spanning: bool = False) -> list[list[str]]:
        """Trimmed cells, for guessing from a few lines; `spanning` lets a quote join them."""
        if self.separator == " ":
            lines = [" ".join(line.split()) for line in lines]
        quoting: Any = {"quotechar": self.quote} if self.quote else {"quoting": csv.QUOTE_NONE}
        read = partial(csv.reader, delimiter=self.separator, skipinitialspace=True, **quoting)
        try:
            rows = list(read(lines)) if spanning else [next(read([line])) for line in lines]
        except csv.Error:  # a cell beyond that module's size limit
            rows = [line.split(self.separator) for line in lines]
        return [list(map(str.strip, row)) for row in rows]

    def width(self, record: str) -> int:
        """The number of cells in a record."""
        bare = self._quoted_cell.sub(rb"\1x", record.encode())
        return len(bare.split()) if self.separator == " " else bare.count(ord(self.separator)) + 1

    def without_padding(self, data: bytes) -> bytes:
        """Arrow takes each space for a separator, and sees no quote after a space."""
        if self.separator != " ":
            return b"".join(self._quoted_cell.split(data))
        lines = self._line.findall(data) if self.quote else data.split(b"\n")
        cells = self._spaced_cell.findall if self.quote else bytes.split
        return b"\n".join([b" ".join(cells(line)) for line in lines]) + b"\n"

    @cached_property
    def closed_line(self) -> re.Pattern[bytes]:
        """A line that leaves no quote open. A quote inside a cell, as in `5" disk`, opens none."""
        rest = rf"[^{self._separators}\n]*+"
        cell = rf"{self._padding}(?:{self._quoted}|(?!{self.quote})){rest}"
        return re.compile(rf"{cell}(?:[{self._separators}]{cell})*+\n".encode())

    @cached_property
    def long_record(self) -> re.Pattern[bytes]:
        """A record of several lines. A cell must end at its quote, or strays would eat rows."""
        bare = rf"(?!{self.quote})[^{self._separators}\n]*+"
        cell = rf"{self._padding}(?:{self._quoted}{self._padding}|{bare})"
        return re.compile(rf"{cell}(?:[{self._separators}]{cell})*+\n".encode())

    @cached_property
    def _quoted_cell(self) -> re.Pattern[bytes]:
        return re.compile(rf"(^|[{self._separators}\n]){self._padding}({self._quoted})".encode())

    @cached_property
    def _spaced_cell(self) -> re.Pattern[bytes]:
        return re.compile(rf"{self._quoted}\S*+|\S++".encode())

    @cached_property
    def _line(self) -> re.Pattern[bytes]:
        return re.compile(rf"(?:{self._quoted}\S*+|\S++|[ \t]++)++".encode())

    @property
    def _quoted(self) -> str:
        quote = self.quote
        return f"{quote}(?:[^{quote}]++|{quote}{quote})*+{quote}" if quote else "(?!)"

    @property
    def _separators(self) -> str:
        """The inside of a character class."""
        return r" \t" if self.separator == " " else re.escape(self.separator)

    @property
    def _padding(self) -> str:
        return {" ": "", "\t": " *+"}.get(self.separator, r"[ \t]*+")


def guess_dialect(name: str, head: list[str], separator: str | None, quotes: bool) -> Dialect:
    """The dialect of the lines `head`, as far as the loader's options leave it open."""
    quote = _guess_quote(name, head) if quotes else ""
    if not separator:
        return Dialect(_guess_separator(name, head, quote), quote)
    separator = _WORDS.get(separator, separator)
    if len(separator.encode()) != 1 or separator in '"\r\n\0':
        raise UserError(f"the separator {separator!r} must be one character, `tab` or `space`.")
    return Dialect(separator, quote)


def _guess_quote(name: str, head: list[str]) -> str:
    """Single quotes, as Weka and Python write them, if they wrap whole cells; else double ones."""
    start = r"(?:^|[,;|\t]) *"
    opening = _matching(f"{start}'", [line for line in head if "'" in line])
    closed = _matching(rf"{start}'[^']*' *[,;|\t\n]", opening)
    if not opening or closed != opening or _matching(f'{start}"', head):
        return '"'
    notice(
        f"{name}: cells are taken to be quoted with '. "
        "The loader option `quotes: false` overrides that."
    )
    return "'"


def _guess_separator(name: str, head: list[str], quote: str) -> str:
    scores = {mark: _regularity(head, Dialect(mark, quote)) for mark in _SEPARATORS}
    best = max(scores, key=lambda mark: scores[mark])
    if not scores[best]:
        return ","
    if best == "\t" and scores[" "] and 2 * len(_matching(r"[\d.]  +-?\d", head)) > len(head):
        best = " "  # columns lined up with spaces, and a tab before the last
    if best == "," and "," not in head[0] and _matching(r"^-?\d+(,\d+)?\s*$", head[1:]) == head[1:]:
        return ";"  # a single column of decimal commas
    if best != "," and not (best == "\t" and ".tsv" in name.lower()):
        what = {"\t": "tabs", " ": "spaces"}.get(best, repr(best))
        notice(
            f"{name}: cells are taken to be separated by {what}. "
            "The loader option `separator` overrides that."
        )
    return best


def _regularity(head: list[str], dialect: Dialect) -> float:
    """The share of the rows that have the commonest number of cells, or 0 if it is by chance."""
    if dialect.separator != " " and not any(dialect.separator in line for line in head):
        return 0
    rows = dialect.rows(head, spanning=True)
    times = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    if not times:
        return 0
    if dialect.separator.isspace() and _matching(r"[,;][ \t]+\S", head) == head:
        return times / len(rows) / 2  # padding after another separator
    if dialect.separator == " ":  # spaces also occur inside names and labels
        return 0.8 * times / len(rows) if times > 0.7 * len(rows) and has_number(rows[-1]) else 0
    return times / len(rows) if len(rows[0]) > 1 or 3 * times > len(rows) else 0


def _matching(pattern: str, lines: list[str]) -> list[str]:
    return list(filter(re.compile(pattern).search, lines))
