"""Recognise columns that only say which row this is, and numbers that stand for a gap."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import listing
from knnlab.io.column import Column, has_fraction
from knnlab.io.table import Table
from knnlab.notices import notice

_ENOUGH = 20  # with fewer rows, values may all differ, or count upwards, by chance
_FEW_VALUES = 5
_CODE = re.compile(r"-[1-9]0*|-?9{2,}(\.9+)?|-9+8|-999\.25|-32768")
_ROW_LABELS = re.compile(r"Unnamed: 0(\.\d+)?|row\.names|__index_level_\d+__|__null_dask_index__")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|#")
_ID_ENDINGS = {"id", "uid", "uuid", "guid", "key", "rowid", "rownames", "unnamed"}
# `Sample Number` is an identifier; `atomic number` and `price index` are not.
_SERIALS = {"number", "num", "no", "nr", "#", "index", "idx", "names", "name", "code"}
_THINGS = {"row", "sample", "record", "case", "serial", "order", "customer", "patient", "subject"}
_THINGS |= {"account", "invoice", "ticket", "employee", "phone", "obs", "observation", "s", "sl"}


def screened(
    table: Table, features: list[Column], typed: set[str], named: set[str]
) -> list[Column]:
    """Leave out saved row labels, and point out identifiers, which a run takes as it is told to.

    The spec gives the type of the columns `typed`, and lists those `named` as features.
    """
    labels = [c.name for c in features if c.name not in typed | named and is_index(table, c)]
    if labels and len(labels) < len(features):
        notice(
            f"Left out {listing(labels)}, the saved row labels. Name it in `data.types` to keep it."
        )
        features = [column for column in features if column.name not in labels]
    for column in features:
        if column.name not in typed and (why := unfit(column)):
            other = f", or set `data.types: {{{column.name}: text}}`" if is_prose(column) else ""
            notice(f"Column {column.name!r} is {why}. It is a feature unless you drop it{other}.")
    return features


def is_index(table: Table, column: Column) -> bool:
    """Whether these are the row labels that pandas, Dask or R saved, which follow any sorting."""
    if column.name in table.saved_index:
        return True
    unnamed = column.name in table.unnamed_first or _ROW_LABELS.fullmatch(column.name)
    if not unnamed or column.kind not in ("number", "category"):
        return False
    return not has_fraction(column.values) and len(np.unique(column.values)) > len(table) / 4


def unfit(column: Column) -> str | None:
    """Why `column` is no feature, worded to follow "Column 'x' is ", or None if it is one."""
    if column.kind == "category" and not column.ordered:
        return _unfit_category(column)
    if column.kind != "number" or has_fraction(column.values):
        return None
    values = column.values[~column.missing]
    rows, different = len(values), len(np.unique(values))
    if rows >= _ENOUGH and different == rows == np.ptp(values) + 1 and values.min() in (0, 1):
        return f"an identifier: a running number from {values.min():.0f} to {values.max():.0f}"
    seldom_repeats = different > 0.9 * rows or _many(different, rows)
    if rows > 2 and seldom_repeats and _named_as_id(column.name):
        return f"an identifier: it is named like one, and has {_spread(different, rows)}"
    return None


def is_prose(column: Column) -> bool:
    """Whether most of a category's levels have several words."""
    return 2 * sum(" " in level for level in column.levels) > len(column.levels)


def missing_codes(columns: Sequence[Column]) -> dict[float, list[str]]:
    """Numbers such as -200 or 9999 that seem to mark a missing value, each with its columns."""
    numbers = [column for column in columns if column.kind == "number"]
    found: dict[float, dict[str, bool]] = {}
    for column in numbers:
        for code, clear in _outlying_codes(column.values):
            found.setdefault(code, {})[column.name] = clear
    codes = [code for code, clear in found.items() if len(clear) > 1 or any(clear.values())]
    return {code: [c.name for c in numbers if (c.values == code).any()] for code in sorted(codes)}


def is_only_a_code(code: float, columns: Sequence[Column]) -> bool:
    """Whether no column has `code` among its ordinary values, so that it may be missing in all."""
    holding = [c.values for c in columns if c.kind == "number" and (c.values == code).any()]
    return all(code in (np.nanmin(values), np.nanmax(values)) for values in holding)


def _outlying_codes(values: Array) -> Iterator[tuple[float, bool]]:
    """A column's extremes that recur, look like codes, and lie further off than the rest spread.

    With each comes whether this one column makes that clear.
    """
    for code in {float(np.fmin.reduce(values)), float(np.fmax.reduce(values))}:
        if not _CODE.fullmatch(f"{code:.10g}"):
            continue
        rest = values[(values != code) & ~np.isnan(values)]
        if np.count_nonzero(values == code) < 2 or len(np.unique(rest[:1000])) < _FEW_VALUES:
            continue
        gap, spread = np.abs(rest - code).min(), np.ptp(rest)
        if gap > spread:
            yield code, bool(gap > 10 * spread or code < 0 <= rest.min())


def _unfit_category(column: Column) -> str | None:
    """A category whose levels recur is a feature, however many it has."""
    codes = column.values[~column.missing]
    rows, different = len(codes), int(np.count_nonzero(np.bincount(codes)))
    if different < _ENOUGH or different <= rows / 2:
        return None
    what = "free text" if is_prose(column) else "an identifier"
    return f"{what}: it has {_spread(different, rows)}"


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
