"""Find the records of a delimited file, each with its line number, a block at a time.

Arrow's reader knows no comments or line numbers, and lets an unclosed quote swallow the rest of a
file. So NumPy picks out the few lines that could be other than a plain row, and each of those is
looked at here. What is no row is overwritten with line feeds, which Arrow skips.
"""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise

import numpy as np

from knnlab import Array, UserError, notice
from knnlab_builtins.loaders.dialect import Dialect, guess_dialect
from knnlab_builtins.loaders.files import MAX_LINE
from knnlab_builtins.loaders.titles import SAMPLE, has_number

_SEPARATOR_LINE = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*\n', re.IGNORECASE)
_PROSE = re.compile(r" *#[\s#]")
_IS_ALPHANUMERIC = np.array([bytes([byte]).isalnum() for byte in range(256)])
_PIECE = 1 << 19  # bytes, which stay in the processor's cache
_COMMENTS = (
    "lines that start with # are skipped as comments ({:,} in all). "
    "The loader option `comment: ''` keeps them."
)
_EMPTY = "rows without any value are skipped ({:,} in all)."


@dataclass(frozen=True)
class Records:
    """Some rows of a table, as text. Only line feeds lie between them."""

    data: bytes
    offsets: Array  # where each starts in `data`, and then where the last one ends
    lines: Array
    set_aside: list[int]  # the lines of comments and titles that could be rows

    def __len__(self) -> int:
        return len(self.lines)

    def head(self, count: int) -> list[str]:
        spans = pairwise(self.offsets[: count + 1].tolist())
        return [self.data[start:end].decode().rstrip("\n") for start, end in spans]

    def first(self, count: int) -> "Records":
        offsets = self.offsets[: count + 1]
        return Records(self.data[: offsets[-1]], offsets, self.lines[:count], self.set_aside)

    def headed(self, header: str, line: int, start: int) -> "Records":
        """The record `header`, and after it the records from `start` on."""
        first = f"{header}\n".encode()
        offsets = np.append(0, self.offsets[start:] - self.offsets[start] + len(first))
        data = first + self.data[self.offsets[start] :]
        return replace(self, data=data, offsets=offsets, lines=np.append(line, self.lines[start:]))


@dataclass
class Scan:
    """One pass over a file. It guesses those of the loader's options that are None."""

    name: str
    separator: str | None
    skip: int
    comment: str | None
    quotes: bool
    dialect: Dialect = field(init=False)
    width: int = 0  # the usual number of cells in the first rows
    marked_header: bool = False  # the first line may be a header such as `# x,y`
    started: bool = False  # a record has been found
    first_skipped: dict[str, int] = field(default_factory=dict)  # a line, by notice
    skipped: Counter[str] = field(default_factory=Counter)

    def records(self, blocks: Iterable[bytes]) -> Iterator[Records]:
        """Each block's whole records. A quoted cell that a block cuts goes with the next one."""
        line, rest = 1, b""
        for block in blocks:
            data = rest + block
            if len(rest) > MAX_LINE:
                break
            if rest and self.dialect.quote.encode() not in block:  # the quoted cell goes on
                rest = data
                continue
            if line == 1 and (hint := _SEPARATOR_LINE.match(data)):
                self.separator, self.skip = self.separator or hint[1].decode(), max(self.skip, 1)
            if line <= self.skip:
                *cut, data = data.split(b"\n", self.skip + 1 - line)
                line += len(cut)
            if not data or data.isspace():
                line += data.count(b"\n")
                continue
            if not (self.started or rest):
                self._guess(data)
            records, line, rest = self._block(data, line)
            if len(records):
                self.started = True
                yield records
        if rest:
            raise UserError(
                f"{self.name}:{line}: a quote opens here and is not closed. "
                "Close it, or set the loader option `quotes: false`."
            )
        for text, line in self.first_skipped.items():
            notice(f"{self.name}:{line}: {text.format(self.skipped[text])}")

    def _guess(self, data: bytes) -> None:
        """Settle the dialect, the width, and whether the first line may be a marked header."""
        lines = map(bytes.decode, io.BytesIO(data))
        filler = re.compile(rf"\s*(?:$|{re.escape(self.comment or '# ')})")
        head = list(islice((line for line in lines if not filler.match(line)), SAMPLE))
        self.dialect = guess_dialect(self.name, head, self.separator, self.quotes)
        unmarked = [line for line in head if not line.lstrip().startswith("#")]
        rows = list(filter(any, self.dialect.rows(unmarked, spanning=True)))
        self.width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
        alone = not re.match(rb".*\n *#", data) and self.dialect.separator != " "
        self.marked_header = bool(alone and rows and has_number(rows[0]))

    def _block(self, data: bytes, line: int) -> tuple[Records, int, bytes]:
        """The whole records of a block that starts at `line`, and the line and text left."""
        offsets = _line_offsets(data)
        blank = np.diff(offsets) == 1
        is_row, cleared = ~blank, []
        set_aside: list[int] = []
        end, unread = len(blank), 0
        unpaired = self._unpaired(data, offsets)
        for index in np.flatnonzero((unpaired | self._bare(data, offsets)) & is_row).tolist():
            if index < unread:  # inside a quoted cell
                continue
            start, stop = offsets[index : index + 2]
            text = data[start:stop].decode()
            if self._is_comment(text, line + index, index == 0, set_aside):
                cleared.append(index)
            elif self._is_empty(text):
                cleared.append(index)
                blank[index] = True
                if text.strip("\x1a").strip() and self.width > 1:
                    self._count(_EMPTY, line + index)
            elif unpaired[index] and not self.dialect.closed_line.fullmatch(data, start, stop):
                if not (record := self.dialect.long_record.match(data, start)):
                    end = index
                    break
                unread = int(np.searchsorted(offsets, record.end()))
                is_row[index + 1 : unread] = blank[index + 1 : unread] = False
        is_row[cleared] = False
        rows = np.flatnonzero(is_row[:end])
        if self.width == 1 and len(rows):  # in a single column, a missing value looks just so
            for index in np.flatnonzero(blank[: rows[-1]]).tolist():
                self._count(_EMPTY, line + index)
        whole = _cleared(data[: offsets[end]], offsets, cleared)
        records = Records(whole, offsets[np.append(rows, end)], line + rows, set_aside)
        return records, line + end, data[offsets[end] :]

    def _unpaired(self, data: bytes, offsets: Array) -> Array:
        """Which lines have an odd number of quotes."""
        quote = self.dialect.quote.encode()
        if not quote or quote not in data:
            return np.zeros(len(offsets) - 1, bool)
        is_quote = np.frombuffer(data, np.uint8) == ord(quote)
        return np.asarray(np.bitwise_xor.reduceat(is_quote.view(np.uint8), offsets[:-1]), bool)

    def _bare(self, data: bytes, offsets: Array) -> Array:
        """Which lines could be comments or empty rows, by the bytes at their ends."""
        codes = np.frombuffer(data, np.uint8)
        first = codes[offsets[:-1]]
        bare = ~_IS_ALPHANUMERIC[first]
        for positions in offsets[:-1] + 1, offsets[1:] - 2:
            bare[bare] = ~_IS_ALPHANUMERIC[codes.take(positions[bare], mode="clip")]
        marker = ("#" if self.comment is None else self.comment).encode()[:1]
        if marker and marker in data:
            bare |= np.isin(first, [ord(" "), *marker])
        return np.asarray(bare)

    def _is_empty(self, text: str) -> bool:
        """A single column writes a missing value as "". DOS ended a file with \\x1a."""
        if self.width != 1:
            text = text.replace('""', "")
        return not text.replace(self.dialect.separator, "").replace("\x1a", "").strip()

    def _is_comment(self, text: str, line: int, is_first: bool, set_aside: list[int]) -> bool:
        """Unless a marker is stated, `#` starts a comment before a space or where no row could."""
        if self.comment is not None:
            return bool(self.comment) and text.lstrip(" ").startswith(self.comment)
        if not text.lstrip(" ").startswith("#"):
            return False
        fits = self.width in (0, self.dialect.width(text))
        may_be_header = is_first and self.marked_header and not self.started
        if fits and (may_be_header or not _PROSE.match(text)):
            return False
        if fits and self.dialect.separator != " " and self.width > 1:  # else prose fits by chance
            set_aside.append(line)
        self._count(_COMMENTS, line)
        return True

    def _count(self, text: str, line: int) -> None:
        self.first_skipped.setdefault(text, line)
        self.skipped[text] += 1


def _line_offsets(data: bytes) -> Array:
    """Where each line starts, and where the last one ends."""
    codes = np.frombuffer(data, np.uint8)
    starts = range(0, len(codes), _PIECE)
    ends = [np.flatnonzero(codes[i : i + _PIECE] == ord("\n")) + (i + 1) for i in starts]
    return np.concatenate([[0], *ends])


def _cleared(data: bytes, offsets: Array, indices: list[int]) -> bytes:
    """The text with line feeds in place of some lines."""
    if not indices:
        return data
    codes = np.frombuffer(data, np.uint8).copy()
    for index in indices:
        codes[offsets[index] : offsets[index + 1]] = ord("\n")
    return codes.tobytes()
