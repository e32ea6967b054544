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
from knnlab_builtins.loaders.files import MAX_COLUMNS

_USUAL_START = np.array([bytes([byte]).isalnum() or byte in b"-\n" for byte in range(256)])


@dataclass(frozen=True)
class Records:
    name: str
    text: Any  # an Arrow array, in which each record ends in its line feed
    lines: Array
    separator: str = ","  # a space stands for any run of spaces and tabs
    quote: str = ""  # the character that quotes a cell, if any does
    multiline: bool = False  # some record has a line feed inside a cell

    @classmethod
    def of_lines(cls, name: str, data: bytes, first_line: int) -> "Records":
        buffer = pa.py_buffer(data)
        ends = _find(buffer, "\n") + 1
        text = _strings(np.append(0, ends), buffer)
        return cls(name, text, np.arange(first_line, first_line + len(ends)))

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, part: slice) -> "Records":
        return replace(self, text=self.text[part], lines=self.lines[part])

    def data(self) -> Any:
        """The bytes of all the records, as an Arrow buffer."""
        offsets = self._offsets()
        return self.text.buffers()[2][offsets[0] : offsets[-1]]

    def sizes(self) -> Array:
        return np.diff(self._offsets())

    def matching(self, pattern: str, among: Array | None = None) -> Array:
        """Which records match, looking only `among` those that could."""
        if among is None or 4 * np.count_nonzero(among) > len(self):
            found = np.array(pc.match_substring_regex(self.text, pattern), bool)
            return found if among is None else found & among
        found = among.copy()
        if among.any():
            found[among] = pc.match_substring_regex(self.text.filter(among), pattern)
        return found

    def unusual(self) -> Array:
        """Which records begin with something other than a letter, a digit or a minus sign."""
        return np.asarray(~_USUAL_START[self._bytes()[self._offsets()[:-1]]])

    def without(self, unwanted: Array) -> "Records":
        if not unwanted.any():
            return self
        return replace(self, text=self.text.filter(~unwanted), lines=self.lines[~unwanted])

    def starting_with(self, record: str) -> "Records":
        first = pa.array([record], self.text.type)
        return replace(self, text=pa.concat_arrays([first, self.text[1:]]))

    def joined(self, comments: Array) -> tuple["Records", "Records"]:
        """Join the lines that a quoted cell spans.

        The second result holds the lines from the first quote that is not closed, if there is one.
        """
        if not self.quote or not len(self):
            return self, self[:0]
        offsets, data = self._offsets(), self.text.buffers()[2]
        quotes = _find(data, self.quote)
        unpaired = (np.diff(np.searchsorted(quotes, offsets)) % 2 == 1) & ~comments
        one_line, spanning = self._record_patterns()
        opens = unpaired & ~self.matching(one_line, unpaired)
        starts, end = np.ones(len(offsets), bool), len(self)
        for index in np.flatnonzero(opens):
            if not starts[index]:
                continue
            if not (match := spanning.match(memoryview(data), offsets[index])):
                end = int(index)
                break
            starts[index + 1 : np.searchsorted(offsets, match.end())] = False
        starts[end + 1 :] = False
        text, lines = _strings(offsets[starts], data), self.lines[:end][starts[:end]]
        joined = replace(self, text=text, lines=lines, multiline=bool(opens.any()))
        before = self._bytes()[quotes - 1]
        padded = (before != ord(self.separator)) & ((before == ord(" ")) | (before == ord("\t")))
        if self.separator != " " and padded.any():  # Arrow sees no quote after padding
            cell = rf"(^|[{self._separators}]){self._padding}({self._quoted})"
            joined = joined._replacing(cell, r"\1\2")
        return joined, self[end:]

    def squeezed(self) -> "Records":
        """Where spaces separate the cells, leave exactly one between them."""
        if self.separator != " " or not self.matching(r"^ |  |\t| \n").any():
            return self
        if self.quote:
            single = self._replacing(rf"({self._quoted}|[^ \t\n]+)[ \t]*", r"\1 ")
        else:
            single = self._replacing(r"[ \t]{2,}|\t", " ")
        return single._replacing(r"^[ \t]+", "")._replacing(" \n$", "\n")

    def rows(self, spanning: bool = False) -> list[list[str]]:
        """Trimmed cells, for guessing from a few records; `spanning` lets a quote join them."""
        lines = self.text.to_pylist()
        if self.separator == " ":
            lines = [" ".join(line.split()) for line in lines]
        quoting: Any = {"quotechar": self.quote} if self.quote else {"quoting": csv.QUOTE_NONE}
        read = partial(csv.reader, delimiter=self.separator, skipinitialspace=True, **quoting)
        try:
            rows = list(read(lines)) if spanning else [next(read([line])) for line in lines]
        except csv.Error:  # a cell beyond that module's size limit
            rows = [line.split(self.separator) for line in lines]
        return [[cell.strip() for cell in row] for row in rows]

    def cells(self, first: "Records", null: list[str]) -> Any:
        """An Arrow table of text, without names, as wide as the table's `first` record.

        An unquoted cell is null if it is empty or in `null`.
        """
        width = first.widths()[0]
        if width > MAX_COLUMNS:
            raise UserError(f"{self.name} has {width:,} columns. The limit is {MAX_COLUMNS:,}.")
        names = [str(index) for index in range(width)]
        block_size = max(1 << 20, 2 * int(self.sizes().max()), 4000 * int(width))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(self.data()),
                pyarrow.csv.ReadOptions(column_names=names, block_size=block_size),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator,
                    quote_char=self.quote or False,
                    newlines_in_values=self.multiline,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    check_utf8=False,
                    null_values=["", *null],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            table = ()
        if len(table) != len(self):
            raise self._ragged(first)
        return table.rename_columns([""] * len(names))

    def _ragged(self, first: "Records") -> UserError:
        """The error for the first record that is not as wide as the others."""
        widths = self.widths()
        usual, model = first.widths()[0], first.lines[0]
        if self.lines[0] == model and len(self) >= 3:  # the first may be the odd one
            usual = np.bincount(widths).argmax()
            model = self.lines[(widths == usual).argmax()]
        row = int((widths != usual).argmax())
        if widths[row] == usual:
            return UserError(f"{self.name}: its quotes do not pair up. Try `quotes: false`.")
        return UserError(
            f"{self.name}:{self.lines[row]}: line {model} has {usual} cells, but this row has "
            f"{widths[row]}. {self._remedy(row, widths[row] - usual, self.lines[row] < model)}"
        )

    def _remedy(self, row: int, extra: int, is_first: bool) -> str:
        separator = {"\t": "tab", " ": "space"}.get(self.separator, repr(self.separator))
        if is_first and extra == -1:
            return (
                "If it is the header, it lacks a name: add it, in front if each row starts with "
                "its label. If it is a title, leave it out with the loader option `skip`."
            )
        if extra > 0 and 2 * self.separator in self.text[row].as_py():
            remedy = f"A {separator} is doubled in it: remove one, if no cell is empty there"
        elif extra > 0:
            remedy = f"Mend it, or quote any cell that holds a {separator}"
        else:
            remedy = f"Mend it: an empty cell needs its {separator} too"
        if is_first or row == len(self) - 1:
            remedy += (
                f"; or leave it out with the loader option `{'skip' if is_first else 'footer'}`"
            )
        return f"{remedy}."

    def widths(self) -> Array:
        cell = rf"(^|{re.escape(self.separator)}){self._quoted}"
        bare = self._replacing(cell, r"\1") if self.quote else self
        return np.asarray(pc.add(pc.count_substring(bare.text, self.separator), 1))

    def _record_patterns(self) -> tuple[str, re.Pattern[bytes]]:
        """A record that is one line, and one whose quoted cells may span lines."""
        quote, separators, padding = self.quote, self._separators, self._padding
        bare = rf"(?:[^{quote}{separators}\n \t][^{separators}\n]*)?"
        loose = (
            rf"{padding}(?:{self._quoted}(?:[^{quote}{separators}\n][^{separators}\n]*)?|{bare})"
        )
        # A cell that spans lines must end at its quote, or two stray quotes would eat rows.
        inside = rf"(?:[^{quote}]++|{quote}{quote})*+"
        strict = rf"(?>{padding}(?:{quote}{inside}{quote}{padding}|{bare}))"
        return (
            rf"^{loose}(?:[{separators}]{loose})*\n$",
            re.compile(rf"{strict}(?:[{separators}]{strict})*+\n".encode()),
        )

    @property
    def _quoted(self) -> str:
        return f"{self.quote}(?:[^{self.quote}]|{2 * self.quote})*{self.quote}"

    @property
    def _separators(self) -> str:
        """The inside of a character class."""
        return r" \t" if self.separator == " " else re.escape(self.separator)

    @property
    def _padding(self) -> str:
        return {" ": "", "\t": " *"}.get(self.separator, r"[ \t]*")

    def _replacing(self, pattern: str, replacement: str) -> "Records":
        return replace(self, text=pc.replace_substring_regex(self.text, pattern, replacement))

    def _bytes(self) -> Array:
        return np.frombuffer(self.text.buffers()[2] or b"", np.uint8)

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
