"""A typed column, and the notation in which its cells were written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any, Literal

import numpy as np

from knnlab.arrays import Array, RowView

Kind = Literal["number", "date", "category", "text", "vector"]


@dataclass(frozen=True)
class Notation:
    """How a column's cells were written. The same column of a later table is read likewise."""

    missing: tuple[str, ...] = ()  # the words that meant a missing value
    decimal: str | None = None  # the decimal mark
    unit: str = ""  # written beside the numbers: $, %, kg
    dates: str | None = None  # day_first or month_first
    first_year: int | None = None  # of the hundred years that two digits stand for
    whole_percent: bool = False  # no percentage lay between 0 and 1, so a bare 0.4 is doubtful
    percent_as_fraction: bool = False  # 40% is 0.4, as model format 1 read it from a workbook


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a table. Its kind says what `values` holds:

    - number and date: float64, with NaN for a missing value. Dates are days since 1970.
    - category and text: int32 codes into `levels`, with -1 for a missing value.
    - vector: a `RowView` in the source's own dtype. No vector is missing.
    """

    name: str
    kind: Kind
    values: Any
    levels: tuple[str, ...] = ()
    ordered: bool = False  # the file declared the order of the levels
    notation: Notation = Notation()

    @property
    def coded(self) -> bool:
        """Whether the values are codes into `levels`."""
        return self.kind in ("category", "text")

    @property
    def missing(self) -> Array:
        if self.kind == "vector":
            return np.zeros(len(self.values), bool)
        return np.asarray(self.values < 0 if self.coded else np.isnan(self.values))

    def plain(self) -> list[Any]:
        """Python values: numbers, text (dates too), lists for vectors, and None for a gap."""
        values: list[Any] = self.values[:].tolist()
        if self.coded:
            return [self.levels[code] if code >= 0 else None for code in values]
        if self.kind == "date":
            values = [str(date).removesuffix("T00:00:00") for date in as_dates(self.values)]
        elif self.kind == "number":
            values = [int(v) if v % 1 == 0 and abs(v) < 2**53 else v for v in values]
        return [None if gap else value for gap, value in zip(self.missing, values, strict=True)]

    def take(self, rows: Sequence[int] | Array | slice) -> "Column":
        if self.kind == "vector":
            return self.with_values(self.values.view(rows))
        return self.with_values(self.values[rows])

    def with_values(self, values: Any) -> "Column":
        """`replace(self, values=values)` at a tenth of its cost, for one-row predictions."""
        column = object.__new__(Column)
        column.__dict__.update(self.__dict__, values=values)
        return column

    def with_notation(self, **changes: Any) -> "Column":
        return replace(self, notation=replace(self.notation, **changes))

    def without_rows(self) -> "Column":
        """All that describes the column, and none of its data."""
        empty = np.empty((0, *self.values.shape[1:]), self.values.dtype)
        if self.kind == "vector":
            return self.with_values(RowView(empty, np.arange(0)))
        return replace(self, values=empty, levels=() if self.kind == "text" else self.levels)


def sort_levels(levels: Iterable[str]) -> tuple[str, ...]:
    """In numeric order if all are numbers, and otherwise by code point."""
    texts = sorted(levels)
    numbers = all(as_number(text) is not None for text in texts)
    return tuple(sorted(texts, key=float) if numbers else texts)


def as_number(text: str) -> float | None:
    """The value of a plainly written finite number."""
    try:
        number = float(text)
    except ValueError:
        return None
    return number if isfinite(number) and "_" not in text else None


def has_fraction(values: Array) -> bool:
    return any((part > np.floor(part)).any() for part in (values[:100], values))


def as_dates(days: Array) -> Array:
    """A date column's numbers as dates, to the second."""
    return np.asarray(np.round(days * 86_400).astype("datetime64[s]"))
