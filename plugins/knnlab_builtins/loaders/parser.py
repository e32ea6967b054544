"""Cut the records of a delimited file into cells, and say what is wrong with a ragged one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knnlab import UserError
from knnlab_builtins.loaders.dialect import Dialect
from knnlab_builtins.loaders.files import MAX_COLUMNS
from knnlab_builtins.loaders.records import Records
from knnlab_builtins.loaders.titles import SAMPLE


@dataclass(frozen=True)
class Parser:
    """Cuts records into cells, through Arrow."""

    name: str
    dialect: Dialect
    width: int
    line: int  # of the first record
    from_r: bool  # R quotes all text but NA, which shows that NA is a missing value

    @classmethod
    def of(cls, name: str, dialect: Dialect, first: Records) -> "Parser":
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
