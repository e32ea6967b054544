"""A typed column, which also records how the same column of a later file is to be read."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any, Literal

import numpy as np

from knnlab.arrays import Array

Kind = Literal["number", "date", "category"]


@dataclass(frozen=True, eq=False)
class Column:
    """Every field but `values` is plain JSON, for saved models."""

    name: str
    kind: Kind
    values: Array  # float64 with NaN for missing (dates: days since 1970), or int32 codes with -1
    levels: tuple[str, ...] = ()
    ordered: bool = False  # the file's schema declared the order of the levels
    position: int = 0  # in its table, for later tables that have no header
    width: int = 0  # of that table
    blanks: tuple[str, ...] = ()  # the words that meant a missing value
    decimal: str | None = None
    separator: str | None = None  # of its file; a file with another one may have another mark
    unit: str = ""  # written beside the numbers: $, %, kg
    dates: str | None = None  # day_first or month_first

    @property
    def missing(self) -> Array:
        return self.values < 0 if self.kind == "category" else np.isnan(self.values)

    def plain(self) -> list[Any]:
        """Numbers as numbers, categories and dates as text, and None for a missing value."""
        values = self.values.tolist()
        if self.kind == "category":
            return [self.levels[code] if code >= 0 else None for code in values]
        if self.kind == "date":
            values = [str(date).removesuffix("T00:00:00") for date in as_dates(self.values)]
        else:
            values = [int(v) if v.is_integer() and abs(v) < 2**53 else v for v in values]
        return [None if gap else value for gap, value in zip(self.missing, values, strict=True)]

    def take(self, rows: Sequence[int] | Array | slice) -> "Column":
        return self.with_values(self.values[rows])

    def with_values(self, values: Array) -> "Column":
        """`replace(self, values=values)` at a tenth of its cost, for one-row predictions."""
        column = object.__new__(Column)
        column.__dict__.update(self.__dict__, values=values)
        return column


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
