"""Find the table in a grid of cells: its header, its names, and what is no row or column of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow.compute as pc

from knnlab.errors import UserError, count, listing
from knnlab.io.blanks import AMONG_NUMBERS
from knnlab.io.column import Column, as_number
from knnlab.io.dates import looks_dated
from knnlab.io.frames import as_columns, is_text
from knnlab.io.numbers import looks_numeric
from knnlab.io.summary import summary_rows
from knnlab.io.table import Cells, Table, name_key
from knnlab.notices import notice

SAMPLE = 200  # rows that are compared with the first, to tell whether it is a header


@dataclass(frozen=True)
class Layout:
    """What the training table tells about the header and the margins of a later one."""

    features: Sequence[Column]
    width: int


def arrange(
    name: str, names: list[Any] | None, columns: Any, options: Cells, trained: Layout | None
) -> Table:
    """The table that unpacked `columns` make, given their loader's `options`."""
    if not len(columns):
        raise UserError(f"{name} is empty.")
    lines = None if options.lines is None else np.asarray(options.lines)
    header, guessed = options.header, options.header is None
    if names is None and guessed:
        header = _has_header(name, columns, trained)
    if names is None and header and len(columns[0]):
        names = _row(columns, 0)
        start = 1 + (guessed and _has_units(columns))
        if start > 1:
            notice(
                f"{name}: the row under the header holds units, and is left out. "
                "The loader option `header: true` overrides that."
            )
        columns, lines = [c[start:] for c in columns], None if lines is None else lines[start:]
    columns = as_columns(columns)
    if lines is not None:
        names, columns = _without_margins(names, columns, trained)
    if options.names and (not trained or _needs_names(names, len(columns), options.names, trained)):
        if len(options.names) != len(columns):
            given = count(len(options.names), "name")
            raise UserError(f"{name} has {count(len(columns), 'column')}, but `names` has {given}.")
        names = list(options.names)
    named = names is not None and names != list(range(len(names)))  # pandas's names for no names
    labels = list(_numbered(len(columns))) if names is None else _labels(name, names)
    table = Table(name, labels, columns, named, lines, options, bool(names and names[0] == ""))
    if guessed and not header and trained is None and not options.names and not named:
        table.guess(f"it seems to have no header, so its columns are c1 to {labels[-1]}", "header")
    footer = summary_rows(table) if options.footer is None else options.footer
    if footer:
        end = max(0, len(table) - footer)
        table = replace(table, columns=[column[:end] for column in columns])
    return table


def _needs_names(own: list[Any] | None, width: int, stated: Sequence[str], trained: Layout) -> bool:
    """A later file takes the training file's stated names, unless it has them or other columns."""
    places = {name_key(str(name)): index for index, name in enumerate(own or ())}
    moved = any(places.get(name_key(name), index) != index for index, name in enumerate(stated))
    has_them = all(name_key(column.name) in places for column in trained.features)
    return width == len(stated) and not (moved or has_them)


@lru_cache(maxsize=8)
def _numbered(width: int) -> tuple[str, ...]:
    return tuple(f"c{number}" for number in range(1, width + 1))


def _labels(table: str, names: list[Any]) -> list[str]:
    """Trimmed names, with `c3` for a third column that has none, and `x_2` for a second `x`."""
    labels = [str(name).strip() or f"c{number}" for number, name in enumerate(names, 1)]
    if len(taken := set(labels)) == len(labels):
        return labels
    times: dict[str, int] = {}
    for index, label in enumerate(labels):
        times[label] = times.get(label, 0) + 1
        while times[label] > 1 and labels[index] in taken:
            labels[index] = f"{label}_{times[label]}"
            times[label] += labels[index] in taken
        taken.add(labels[index])
    repeated = [label for label, number in times.items() if number > 1]
    notice(f"{table} repeats the names {listing(repeated)}. Later ones end in _2, _3 and so on.")
    return labels


def _texts(values: Any) -> list[str]:
    values = values.to_pylist() if hasattr(values, "to_pylist") else values
    return ["" if value is None else str(value).strip() for value in values]


def _row(columns: Any, index: int) -> list[str]:
    return [cell for column in columns for cell in _texts(column[index : index + 1])]


def _is_value(text: str) -> bool:
    return looks_numeric(text.strip("$€£%() ").replace("−", "-")) or looks_dated(text)


def _has_header(name: str, columns: Any, trained: Layout | None) -> bool:
    first = _row(columns, 0)
    if trained:
        levels = {level for column in trained.features for level in column.levels}
        found = {name_key(column.name) for column in trained.features} & set(map(name_key, first))
        plain = [cell for cell in first if cell not in levels and not _is_value(cell)]
        if len(found) == len(trained.features) or found & set(map(name_key, plain)):
            return True
        if len(columns[0]) == 1 or levels.intersection(first):
            return False
    values = [cell for cell in first if _is_value(cell)]
    words = [i for i, cell in enumerate(first) if cell.lower() not in AMONG_NUMBERS]
    words = [i for i in words if not _is_value(first[i])]
    above_values = any(_mostly_values(_texts(columns[i][1:SAMPLE])) for i in words)
    if above_values and not values:
        return True
    recurs = [first[i] in _texts(columns[i][1 : 50 * SAMPLE]) for i in words]
    if not values:
        return bool(words) and 2 * sum(recurs) <= len(recurs) and not (trained and any(recurs))
    labels = [_texts(columns[i][1:SAMPLE]) for i in words]
    header = above_values or (not any(recurs) and _numbers_are_names(values, columns, labels))
    if header:
        notice(
            f"{name}: the first row is taken as the header, though it holds {listing(values, 3)}. "
            "The loader option `header: false` overrides that."
        )
    return header


def _mostly_values(texts: list[str]) -> bool:
    present = [text for text in texts if text.lower() not in AMONG_NUMBERS]
    return 2 * sum(map(_is_value, present)) > len(present)


def _numbers_are_names(values: list[str], columns: Any, labels: list[list[str]]) -> bool:
    """Whether a first row's numbers name columns: 0, 1, 2; years; wavelengths beside `class`."""

    def steps(texts: list[str]) -> set[float]:
        numbers = [number for text in texts if (number := as_number(text)) is not None]
        return {b - a for a, b in pairwise(numbers)}

    if labels and all(len(cells) >= 5 * len(set(cells)) > 0 for cells in labels):
        return min(steps(values), default=0) > 0
    counts = len(values) >= 3 and steps(values) == {1} and all(map(str.isdecimal, values))
    return counts and not 0 < int(values[0]) < 1900 and steps(_row(columns, 1)) != {1}


def _without_margins(
    names: list[Any] | None, columns: Any, trained: Layout | None
) -> tuple[list[Any] | None, Any]:
    """Drop columns with neither a name nor a value, which trailing separators leave behind."""
    if names is not None:
        keep = [i for i, name in enumerate(names) if name != "" or not _is_empty(columns[i])]
        return ([names[i] for i in keep], [columns[i] for i in keep]) if keep else (names, columns)
    widths = (1, len(trained.features), trained.width) if trained else (1,)
    while len(columns) not in widths and _is_empty(columns[-1]):
        columns = columns[:-1]
    return None, columns


def _is_empty(cells: Any) -> bool:
    if not is_text(cells):
        return getattr(cells, "null_count", 0) == len(cells)
    return not any(_texts(cells[:9])) and not any(_texts(pc.unique(cells)))


def _has_units(columns: Any) -> bool:
    """Whether the row under the header has only units: no value, and words above numbers."""
    first = _row(columns, 1) if len(columns[0]) > 3 else []
    words = [i for i, cell in enumerate(first) if cell.lower() not in AMONG_NUMBERS]
    if any(_is_value(first[i]) for i in words):
        return False
    above = sum(_mostly_values(_texts(columns[i][2:SAMPLE])) for i in words)
    return above > 1 or (above == len(words) == 1 < len(first))
