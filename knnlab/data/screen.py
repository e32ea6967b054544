"""Recognise columns that say which row this is, and nothing about it."""

import re

import numpy as np

from knnlab.errors import UserError
from knnlab.io.column import Column, has_fraction
from knnlab.io.table import Table
from knnlab.notices import notice

MAX_LEVELS = 1000
_ENOUGH = 20  # with fewer rows, values may all differ, or count upwards, by chance
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#")
_ID_ENDINGS = {"id", "uid", "uuid", "guid", "key", "rowid", "rownames", "unnamed"}
# `Sample Number` is an identifier; `atomic number` and `price index` are not.
_SERIALS = {"number", "num", "no", "nr", "#", "index", "idx", "names", "name", "code"}
_THINGS = {"row", "sample", "record", "case", "serial", "order", "customer", "patient", "subject"}
_THINGS |= {"account", "invoice", "ticket", "employee", "phone", "obs", "observation", "s", "sl"}


def screened(
    table: Table, features: list[Column], typed: set[str], named: set[str]
) -> list[Column]:
    """Leave out row labels, refuse text that would become a column per row, and point out numbers
    that are only names. The spec has `typed` some columns, and `named` others as features."""
    first, *others = features
    if others and first.name not in typed | named and is_index(table, first):
        notice(
            f"Left out {first.name!r}, the saved row labels. Name it in `data.types` to keep it."
        )
        features = others
    refused = {}
    for column in features:
        trusted = column.name in typed and len(column.levels) <= MAX_LEVELS
        if not trusted and (why := unfit(column)):
            if column.kind == "category":
                refused[column.name] = f"Column {column.name!r} is {why}."
            else:
                notice(f"Column {column.name!r} is {why}. It is a feature unless you drop it.")
    if refused:
        names = ", ".join(name if name.isidentifier() else repr(name) for name in refused)
        raise UserError(
            f"{table.name}: {' '.join(refused.values())} Add `drop: [{names}]` under `data:`, "
            f"or, for real categories (at most {MAX_LEVELS:,}), say so in `data.types`."
        )
    return features


def is_index(table: Table, column: Column) -> bool:
    """Whether these are the row labels that pandas or R saved, which follow any sorting."""
    unnamed = table.first_is_unnamed and not table.positions[column.name]
    if column.kind not in ("number", "category") or not (
        unnamed or column.name in ("Unnamed: 0", "row.names")
    ):
        return False
    return not has_fraction(column.values) and len(np.unique(column.values)) > len(table) / 4


def unfit(column: Column) -> str | None:
    """Why `column` is no feature, worded to follow "Column 'x' is ", or None if it is one."""
    if column.kind in ("text", "vector"):
        return None
    values = column.values[~column.missing]
    if column.kind == "category" and not column.ordered:
        return _unfit_text(column, len(values), int(np.count_nonzero(np.bincount(values))))
    if column.kind != "number" or not len(values) or has_fraction(values):
        return None
    rows, different = len(values), len(np.unique(values))
    low, high = int(values.min()), int(values.max())
    if rows >= _ENOUGH and different == rows == high - low + 1 and low in (0, 1):
        return f"an identifier: a running number from {low} to {high}"
    if (
        _named_as_id(column.name)
        and rows > 2
        and (different > 0.9 * rows or _many(different, rows))
    ):
        return f"an identifier: it is named like one, and has {_spread(different, rows)}"
    return None


def _unfit_text(column: Column, rows: int, different: int) -> str | None:
    if not (different > MAX_LEVELS or (rows >= _ENOUGH and different > max(_ENOUGH - 1, rows / 2))):
        return None
    if 2 * sum(" " in level for level in column.levels) > len(column.levels):
        return f"free text: it has {_spread(different, rows)}"
    return f"an identifier: it has {_spread(different, rows)}"


def _named_as_id(name: str) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if not words:
        return False
    serial = words[-1] in _SERIALS | {"row"} and (len(words) == 1 or words[0] in _THINGS)
    glued = words[-1].endswith("id") and words[-1][:-2] in _THINGS | {"user", "passenger"}
    return serial or glued or words[-1] in _ID_ENDINGS or words[0] == "id"


def _many(different: int, rows: int) -> bool:
    """Numbering that restarts in each group, as samples do, repeats a few times."""
    return different >= _ENOUGH and different > rows / 4


def _spread(different: int, rows: int) -> str:
    return f"{different:,} different values in {rows:,} rows"
