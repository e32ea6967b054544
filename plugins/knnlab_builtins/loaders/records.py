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
# The bytes that begin a character which is surely neither a space nor a double quote.
_VALUE_BYTES = np.r_[0x23:0x7F, 0xC3:0xE1, 0xE4:0xF5]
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
        odd = _occurrences(self.dialect.quote, data, offsets) % 2 == 1
        filler = self._could_be_comments(data, offsets) | self._could_be_empty(data, offsets)
        suspects = np.flatnonzero((odd | filler) & is_row)
        spans = zip(offsets[suspects].tolist(), offsets[suspects + 1].tolist(), strict=True)
        for index, (start, stop) in zip(suspects.tolist(), spans, strict=True):
            if start < unread:  # inside a quoted cell
                continue
            text = data[start:stop].decode() if filler[index] else None
            if text and self._is_comment(text, line + index, index == 0, set_aside):
                cleared.append(index)
            elif text and self._is_empty(text):
                cleared.append(index)
                blank[index] = True
                if self.width > 1 and text.strip().strip("\x1a"):
                    self._count(_EMPTY, line + index)
            elif odd[index] and not self.dialect.closed_line.fullmatch(data, start, stop):
                if not (record := self.dialect.long_record.match(data, start)):
                    end = index
                    break
                unread = record.end()
                spanned = slice(index + 1, index + data.count(b"\n", start, unread))
                is_row[spanned] = blank[spanned] = False
        is_row[cleared] = False
        rows = np.flatnonzero(is_row[:end])
        if self.width == 1 and len(rows):  # in a single column, a missing value looks just so
            for index in np.flatnonzero(blank[: rows[-1]]).tolist():
                self._count(_EMPTY, line + index)
        whole = _cleared(data[: offsets[end]], offsets, cleared)
        records = Records(whole, offsets[np.append(rows, end)], line + rows, set_aside)
        return records, line + end, data[offsets[end] :]

    def _could_be_comments(self, data: bytes, offsets: Array) -> Array:
        marker = ("#" if self.comment is None else self.comment).encode()[:1]
        if not marker or marker not in data:
            return np.zeros(len(offsets) - 1, bool)
        first, second = (_bytes_at(data, offsets[:-1] + shift) for shift in (0, 1))
        marked = first == ord(marker)
        if self.comment is None and self.dialect.separator != " " and marked.any():
            fits = _occurrences(self.dialect.separator, data, offsets) + 1 == self.width
            marked &= (second <= ord("#")) | (~fits & (self.width > 0))  # `#f00` may start a row
        return np.asarray(marked | (first == ord(" ")))

    def _could_be_empty(self, data: bytes, offsets: Array) -> Array:
        """Which lines show no value in their first two bytes, nor in their last."""
        is_value = np.zeros(256, bool)
        is_value[_VALUE_BYTES] = True
        is_value[ord(self.dialect.separator)] = False
        empty = ~is_value[_bytes_at(data, offsets[:-1])]
        for positions in offsets[:-1] + 1, offsets[1:] - 2:
            empty[empty] = ~is_value[_bytes_at(data, positions[empty])]
        return np.asarray(empty)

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


def _bytes_at(data: bytes, positions: Array) -> Array:
    return np.frombuffer(data, np.uint8).take(positions, mode="clip")


def _occurrences(character: str, data: bytes, offsets: Array) -> Array:
    """How often each line holds a character, modulo 256."""
    if not character or character.encode() not in data:
        return np.zeros(len(offsets) - 1, np.uint8)
    found = np.frombuffer(data, np.uint8) == ord(character)
    return np.asarray(np.add.reduceat(found.view(np.uint8), offsets[:-1], dtype=np.uint8))


def _cleared(data: bytes, offsets: Array, indices: list[int]) -> bytes:
    """The text with line feeds in place of some lines."""
    if not indices:
        return data
    codes = np.frombuffer(data, np.uint8).copy()
    for index in indices:
        codes[offsets[index] : offsets[index + 1]] = ord("\n")
    return codes.tobytes()
