"""What a loader returns (`Cells`), and the untyped table that knnlab makes of it (`Table`)."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import UserError, listing, suggest
from knnlab.io.column import Column
from knnlab.notices import notice


@dataclass(frozen=True)
class Cells:
    """A loader's table, with what the loader knows about it. None leaves a guess to knnlab.

    An ordered dictionary column declares a category's levels and their order. A list of lists, a
    2-D array and an Arrow table whose names are all empty have unnamed columns.

    A part of a text file may be a function `(numbers=(), decimal=".")`, to be called on another
    thread. It returns unnamed Arrow columns of text, but float64 at the positions `numbers`; or
    None if one of those holds anything else.
    """

    table: Any  # anything that pyarrow.table() accepts, a list of rows, or a 2-D array
    lines: Sequence[int] | Array | None = None  # each row's line in the file, from 1
    header: bool | None = False  # for unnamed columns: whether the first row holds their names
    names: Sequence[str] | None = None  # for the columns, in place of any that they have
    footer: int | None = 0  # rows to leave off the end; None looks for a row of totals
    separator: str | None = None  # of a text file: a hint at its decimal mark
    decimal: Literal[".", ","] | None = None
    dates: Literal["day_first", "month_first"] | None = None
    missing: Sequence[str] | None = None  # the words that mean a missing value, in every column
    set_aside: Sequence[int] = ()  # lines taken for titles or comments, though they could be rows
    size: int = 0  # for a table that is yielded in parts: the number of its values, if known


IN_MEMORY = Cells(None)  # a frame or an array has no loader


@dataclass
class Inferred:
    """What the whole of a table shows about its notation, kept so that it is worked out once."""

    number_columns: list[int] | None = None  # those that may show the decimal mark; None is all
    decimal: str | None = None  # the mark; "" if they show none; None until it is looked for
    means_missing: dict[str, bool] = field(default_factory=dict)  # by word, such as NA


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns as they were written, before any is given a type.

    Each column is an Arrow array, a NumPy array of numbers, or a 2-D one with a vector in each row.
    A table of numbers alone may hold one (columns, rows) array in place of the list.
    """

    name: str
    names: list[str]
    columns: Any
    named: bool = True  # False when the names are only positions
    lines: Array | None = None
    options: Cells = IN_MEMORY  # what the loader said about reading the cells
    saved_index: Sequence[str] = ()  # the columns that the file declares to be row labels
    unnamed_first: Sequence[str] = ()  # each file's first column, if its header gives it no name
    units: Sequence[str] = ()  # the row of units that stood under the header
    header: list[Any] | None = None  # the names as they were written, margins and all
    first_row: int = 0  # if this is a chunk of a file: how many rows precede it
    inferred: Inferred = field(default_factory=Inferred)

    def __len__(self) -> int:
        return len(self.columns[0])

    def where(self, row: int) -> str:
        """`train.csv:17`, or `the frame, row 3` (from 0) where there are no lines."""
        if self.lines is None:
            return f"{self.name}, row {self.first_row + row}"
        return f"{self.name}:{self.lines[row]}"

    def part(self, start: int, stop: int) -> "Table":
        """The rows from `start` up to `stop`."""
        if isinstance(self.columns, np.ndarray):
            columns: Any = self.columns[:, start:stop]
        else:
            columns = [column[start:stop] for column in self.columns]
        lines = None if self.lines is None else self.lines[start:stop]
        return replace(self, columns=columns, lines=lines, first_row=self.first_row + start)

    def written(self) -> Any:
        """The cells as the user wrote them, as a `pyarrow.Table`."""
        import pyarrow as pa

        from knnlab.io.cells import as_arrow

        return pa.table([as_arrow(column) for column in self.columns], self.names)

    def without_cells(self) -> "Table":
        """What is still needed once the columns are typed: its names and lines."""
        return Table(self.name, self.names, [], self.named, self.lines, first_row=self.first_row)

    def find(self, name: str) -> str:
        """This table's own spelling of `name`."""
        if name in self.positions:
            return name
        alike = self._spellings.get(name_key(name), [])
        if len(alike) == 1:
            return alike[0]
        if alike:
            raise UserError(f"{self.name}: {name!r} could be {listing(alike)}. Spell it exactly.")
        hint = suggest(name, self.names)
        if not self.named:
            hint = f"It has no header, so its columns are {self.names[0]} to {self.names[-1]}."
        raise UserError(f"{self.name} has no column {name!r}. {hint}")

    def take_decimal_mark_from(self, indices: Iterable[int]) -> None:
        """From now on only these columns show the table's decimal mark."""
        self.inferred.number_columns = list(indices)
        self.inferred.decimal = None

    def missing_words(self, column: Column) -> tuple[str, ...]:
        """What stands for a missing value in this table, or did in the training `column`."""
        return (*(self.options.missing or ()), *column.notation.missing)

    def guess(self, text: str, option: str) -> None:
        """Give notice of a guess about this table, and of the loader option that overrides it."""
        override = f" The loader option `{option}` overrides that."
        notice(f"{self.name}: {text}.{'' if self.options is IN_MEMORY else override}")

    @cached_property
    def positions(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def finite(self) -> bool:
        """Whether one look at a table that is a single array rules out NaN and infinity."""
        return isinstance(self.columns, np.ndarray) and bool(np.isfinite(self.columns).all())

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(name_key(name), []).append(name)
        return spellings


def name_key(name: str) -> str:
    """A name without its case, its padding, single quotes around it, and `_` for a space."""
    if len(name) > 2 and name[0] == name[-1] == "'":
        name = name[1:-1]
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
