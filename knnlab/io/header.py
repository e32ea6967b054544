"""Tell whether a grid's first row names its columns, and whether its second gives their units."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from knnlab.errors import listing
from knnlab.io.blanks import AMONG_NUMBERS
from knnlab.io.column import Column, as_number
from knnlab.io.dates import looks_dated
from knnlab.io.numbers import looks_numeric
from knnlab.io.table import name_key
from knnlab.notices import notice

_SAMPLE = 200  # rows that are compared with the first


@dataclass(frozen=True)
class Layout:
    """What the training table tells about the header and the margins of a later one."""

    features: Sequence[Column]
    width: int
    named: bool
    units: Sequence[str]
    keep_rows: bool  # these are rows to predict, and no guess may take one away

    @cached_property
    def levels(self) -> set[str]:
        return {level for column in self.features for level in column.levels}

    @cached_property
    def by_value(self) -> bool:
        """Whether a frame's dtypes can be ignored. The label 0.1 must not widen from float32."""
        return not any((as_number(level) or 0) % 1 for level in self.levels)


def cell_kind(text: str) -> Literal["missing", "number", "date", "text"]:
    """What one cell looks like on its own, which helps to find where a table starts."""
    text = unicodedata.normalize("NFKC", text).strip()
    if text.lower() in AMONG_NUMBERS:
        return "missing"
    if looks_numeric(text.strip("$€£%() ").replace("−", "-")):
        return "number"
    return "date" if looks_dated(text) else "text"


def texts(values: Any) -> list[str]:
    values = values.to_pylist() if hasattr(values, "to_pylist") else values
    return ["" if value is None else str(value).strip() for value in values]


def row_of(columns: Any, index: int) -> list[str]:
    return [cell for column in columns for cell in texts(column[index : index + 1])]


def has_header(name: str, columns: Any, trained: Layout | None) -> bool:
    first = row_of(columns, 0)
    if trained:
        if _names_features(first, trained):
            return True
        if len(columns[0]) == 1 or trained.levels.intersection(first):
            return False
    values, words = _values_and_words(first)
    above_values = any(_mostly_values(columns[i][1:_SAMPLE]) for i in words)
    if above_values and not values:
        return True
    if trained and trained.keep_rows and not trained.named:
        return False  # a wrong guess would cost a row, with no names to show it up
    recurs = _recurring(first, words, columns)
    if not values:
        return bool(words) and 2 * sum(recurs) <= len(recurs) and not (trained and any(recurs))
    if above_values and len(values) >= len(words) and _fits_in(first, values, columns):
        return False  # a row with a bad cell, which typing will name
    if not above_values and (any(recurs) or not _numbers_are_names(values, columns, words)):
        return False
    notice(
        f"{name}: the first row is taken as the header, though it holds {listing(values, 3)}. "
        "The loader option `header: false` overrides that."
    )
    return True


def units_row(columns: Any, trained: Layout | None) -> list[str]:
    """The words of the row under the header, if they are units: it has them above numbers."""
    rows = len(columns[0])
    second = row_of(columns, 1) if rows > 3 or (trained and trained.units) else []
    values, words = _values_and_words(second)
    units = [second[i] for i in words]
    if values or not units:
        return []
    if trained and set(units) <= set(trained.units):
        return units
    if rows <= 3 or (trained and trained.keep_rows):
        return []
    above = sum(_mostly_values(columns[i][2:_SAMPLE]) for i in words)
    return units if above > 1 or above == len(words) == 1 < len(second) else []


def _names_features(row: list[str], trained: Layout) -> bool:
    """Whether a row has every feature's name, or one that could not be a value."""
    names = {name_key(column.name) for column in trained.features}
    found = [cell for cell in row if name_key(cell) in names]
    if len(set(map(name_key, found))) == len(names):
        return True
    levels = trained.levels
    return any(cell not in levels and cell_kind(cell) in ("text", "missing") for cell in found)


def _values_and_words(row: list[str]) -> tuple[list[str], list[int]]:
    """A row's numbers and dates, and the positions of its other text."""
    kinds = list(map(cell_kind, row))
    values = [cell for cell, kind in zip(row, kinds, strict=True) if kind in ("number", "date")]
    return values, [index for index, kind in enumerate(kinds) if kind == "text"]


def _recurring(first: list[str], words: list[int], columns: Any) -> list[bool]:
    """Whether each word of the first row comes again below, other than in rare copies of the row.

    Such copies are what files that were joined end to end leave of their headers.
    """
    same = [np.array(texts(columns[i][1 : 50 * _SAMPLE]), object) == first[i] for i in words]
    copies = np.logical_and.reduce(same) if len(same) > 1 else np.False_
    if 10 * copies.sum() > np.size(copies):
        copies = np.False_
    return [bool((found & ~copies).any()) for found in same]


def _mostly_values(cells: Any) -> bool:
    values, words = _values_and_words(texts(cells))
    return len(values) > len(words)


def _fits_in(first: list[str], values: list[str], columns: Any) -> bool:
    """Whether the first row's numbers are like those below them, and no years or 0, 1, 2."""
    years = all(value.isdecimal() and 1900 <= int(value) <= 2100 for value in values)
    if years or _steps(values) == {1}:
        return False
    inside = []
    for index, cell in enumerate(first[:_SAMPLE]):
        below = _numbers(texts(columns[index][1:_SAMPLE]))
        if below and (number := as_number(cell)) is not None:
            margin = (max(below) - min(below)) / 2
            inside.append(min(below) - margin <= number <= max(below) + margin)
    return sum(inside) > 0.8 * len(inside)


def _numbers_are_names(values: list[str], columns: Any, words: list[int]) -> bool:
    """Whether a first row's numbers name columns: 0, 1, 2; years; wavelengths beside `class`."""
    labels = [texts(columns[i][1:_SAMPLE]) for i in words]
    if labels and all(len(cells) >= 5 * len(set(cells)) > 0 for cells in labels):
        return min(_steps(values), default=0) > 0
    counts = len(values) >= 3 and _steps(values) == {1} and all(map(str.isdecimal, values))
    return counts and not 0 < int(values[0]) < 1900 and _steps(row_of(columns, 1)) != {1}


def _steps(cells: list[str]) -> set[float]:
    return {after - before for before, after in pairwise(_numbers(cells))}


def _numbers(cells: list[str]) -> list[float]:
    return [number for cell in cells if (number := as_number(cell)) is not None]
