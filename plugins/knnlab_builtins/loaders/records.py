"""Cut delimited text into records that keep their line numbers, and those into cells.

Arrow's reader knows no comments or line numbers, and lets an unclosed quote swallow the rest of a
file. So records are found and checked here, a whole column of them at a time, and then parsed.
"""

import csv
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from knnlab import Array, UserError

MAX_COLUMNS = 100_000
_USUAL_START = np.array([bytes([byte]).isalnum() or byte == ord("-") for byte in range(256)])
_QUOTED = '"(?:[^"]|"")*"'


@dataclass(frozen=True)
class Records:
    name: str
    text: Any  # an Arrow array, in which each record ends in its line feed
    lines: Array
    quotes: bool
    separator: str = ","  # a space stands for any run of spaces and tabs
    multiline: bool = False  # some record has a line feed inside a cell

    @classmethod
    def of_lines(cls, name: str, data: bytes, quotes: bool) -> "Records":
        buffer = pa.py_buffer(data)
        ends = _find(buffer, "\n") + 1
        text = _strings(np.append(0, ends), buffer)
        return cls(name, text, np.arange(1, len(ends) + 1), quotes)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, part: slice) -> "Records":
        return replace(self, text=self.text[part], lines=self.lines[part])

    def matching(self, pattern: str, among: Array | None = None) -> Array:
        """Which records match, looking only `among` those that could."""
        if among is None or 4 * np.count_nonzero(among) > len(self):
            found = np.array(pc.match_substring_regex(self.text, pattern), bool)
            return found if among is None else found & among
        found = among.copy()
        found[among] = pc.match_substring_regex(self.text.filter(among), pattern)
        return found

    def unusual(self) -> Array:
        """Which records do not begin as most rows do, with a letter, a digit or a minus sign."""
        return np.asarray(~_USUAL_START[self._bytes()[self._offsets()[:-1]]])

    def without(self, unwanted: Array) -> "Records":
        if not unwanted.any():
            return self
        return replace(self, text=self.text.filter(~unwanted), lines=self.lines[~unwanted])

    def starting_with(self, record: str) -> "Records":
        first = pa.array([record], self.text.type)
        return replace(self, text=pa.concat_arrays([first, self.text[1:]]))

    def joined(self, comments: Array) -> "Records":
        """Join the lines that a quoted cell spans, and drop any padding before a quote."""
        if not self.quotes or not len(self):
            return self
        spaces = self.separator == " "
        mark = r" \t" if spaces else re.escape(self.separator)
        pad = "" if spaces else " *" if self.separator == "\t" else r"[ \t]*"
        bare = rf'(?:[^"{mark}\n \t][^{mark}\n]*)?'
        loose = rf'{pad}(?:{_QUOTED}(?:[^"{mark}\n][^{mark}\n]*)?|{bare})'
        # A cell that spans lines must end at its quote, or two stray quotes would eat rows.
        strict = rf'(?>{pad}(?:"(?:[^"]++|"")*+"{pad}|{bare}))'
        record = re.compile(rf"{strict}(?:[{mark}]{strict})*+\n".encode())
        offsets, data = self._offsets(), self.text.buffers()[2]
        quotes = _find(data, '"')
        unpaired = (np.diff(np.searchsorted(quotes, offsets)) % 2 == 1) & ~comments
        opens = unpaired & ~self.matching(rf"^{loose}(?:[{mark}]{loose})*\n$", unpaired)
        starts = np.ones(len(offsets), bool)
        for index in np.flatnonzero(opens):
            if starts[index]:
                if not (match := record.match(memoryview(data), offsets[index])):
                    raise UserError(
                        f"{self.name}:{self.lines[index]}: a quote opens here and is not closed. "
                        "Close it, or set the loader option `quotes: false`."
                    )
                starts[index + 1 : np.searchsorted(offsets, match.end())] = False
        text, lines = _strings(offsets[starts], data), self.lines[starts[:-1]]
        joined = replace(self, text=text, lines=lines, multiline=bool(opens.any()))
        before = self._bytes()[quotes - 1]
        padded = (before != ord(self.separator)) & ((before == ord(" ")) | (before == ord("\t")))
        if spaces or not padded.any():
            return joined
        return joined._replacing(rf"(^|[{mark}]){pad}({_QUOTED})", r"\1\2")

    def squeezed(self) -> "Records":
        """Where spaces separate the cells, leave exactly one between them."""
        if self.separator != " " or not self.matching(r"^ |  |\t| \n").any():
            return self
        if self.quotes:
            single = self._replacing(rf"({_QUOTED}|[^ \t\n]+)[ \t]*", r"\1 ")
        else:
            single = self._replacing(r"[ \t]{2,}|\t", " ")
        return single._replacing(r"^[ \t]+", "")._replacing(" \n$", "\n")

    def rows(self, spanning: bool = False) -> list[list[str]]:
        """Trimmed cells, for guessing from a few records; `spanning` lets a quote join them."""
        lines = self.text.to_pylist()
        if self.separator == " ":
            lines = [" ".join(line.split()) for line in lines]
        quoting: Any = csv.QUOTE_MINIMAL if self.quotes else csv.QUOTE_NONE
        read = partial(csv.reader, delimiter=self.separator, quoting=quoting, skipinitialspace=True)
        try:
            rows = list(read(lines)) if spanning else [next(read([line])) for line in lines]
        except csv.Error:  # a cell beyond that module's size limit
            rows = [line.split(self.separator) for line in lines]
        return [[cell.strip() for cell in row] for row in rows]

    def cells(self, null: list[str]) -> Any:
        """An Arrow table of text, without names, where an unquoted cell in `null` is null."""
        offsets = self._offsets()
        if (width := self[:1]._widths()[0]) > MAX_COLUMNS:
            raise UserError(f"{self.name} has {width:,} columns. The limit is {MAX_COLUMNS:,}.")
        names = [str(index) for index in range(width)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(self.text.buffers()[2][offsets[0] : offsets[-1]]),
                pyarrow.csv.ReadOptions(
                    column_names=names, block_size=max(1 << 22, 2 * int(np.diff(offsets).max()))
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char='"' if self.quotes else False,
                    newlines_in_values=self.multiline,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    check_utf8=False,
                    null_values=null,
                    strings_can_be_null=bool(null),
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            table = ()
        if len(table) != len(self):
            raise self._ragged()
        return table.rename_columns([""] * len(names))

    def _ragged(self) -> UserError:
        widths = self._widths()
        usual = widths[0] if len(self) < 3 else np.bincount(widths).argmax()
        row, model = (widths != usual).argmax(), (widths == usual).argmax()
        if widths[row] == usual:
            return UserError(f"{self.name}: its quotes do not pair up. Try `quotes: false`.")
        remedy = f"quote any cell that holds {self.separator!r}"
        if row in (0, len(self) - 1):
            remedy += f", or leave it out with the loader option `{'footer' if row else 'skip'}`"
        return UserError(
            f"{self.name}:{self.lines[row]}: line {self.lines[model]} has {usual} cells, "
            f"but this row has {widths[row]}. Mend it, {remedy}."
        )

    def _widths(self) -> Array:
        cell = rf"(^|{re.escape(self.separator)}){_QUOTED}"
        bare = self._replacing(cell, r"\1") if self.quotes else self
        return np.asarray(pc.add(pc.count_substring(bare.text, self.separator), 1))

    def _replacing(self, pattern: str, replacement: str) -> "Records":
        return replace(self, text=pc.replace_substring_regex(self.text, pattern, replacement))

    def _bytes(self) -> Array:
        return np.frombuffer(self.text.buffers()[2], np.uint8)

    def _offsets(self) -> Array:
        offsets = np.frombuffer(self.text.buffers()[1], np.int64, self.text.offset + len(self) + 1)
        return offsets[self.text.offset :]


def _find(data: Any, character: str) -> Array:
    """Each position of `character`, sought in blocks that fit the processor's cache."""
    codes, block = np.frombuffer(data, np.uint8), 1 << 18
    starts = range(0, len(codes), block)
    return np.concatenate(
        [np.flatnonzero(codes[i : i + block] == ord(character)) + i for i in starts]
    )


def _strings(offsets: Array, data: Any) -> Any:
    buffer = pa.py_buffer(offsets.astype(np.int64))
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, buffer, data)
