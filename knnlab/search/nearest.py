"""`knnlab.nearest`: the search alone, for arrays."""

from collections.abc import Mapping
from functools import cache, lru_cache
from numbers import Integral
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from knnlab.arrays import Array
from knnlab.errors import UserError, count
from knnlab.plugins import returns
from knnlab.plugins.discovery import IN_MEMORY, load_registry
from knnlab.plugins.options import step
from knnlab.plugins.plugin import Function, Step
from knnlab.plugins.registry import Registry
from knnlab.search.index import KEPT_DTYPES, build_index
from knnlab.search.machine.compiled import compiled, plain_function
from knnlab.search.machine.threads import spread


def nearest(
    reference: ArrayLike,
    queries: ArrayLike,
    k: int = 5,
    distance: str | Mapping[str, Any] | Function = "euclidean",
) -> tuple[Array, Array]:
    """The `k` rows of `reference` nearest to each query: (distances, rows), each (queries, k).

    The answer is exact, nearest first; equal distances go to the lower row. `distance` is a name,
    `{name: {option: value}}`, or a plain function of two rows. Arrays of float16, float32, uint8
    or int8 are searched as they are, without a wider copy.
    """
    chosen = _step(distance)
    ours, theirs = (list(map(str, getattr(rows, "columns", ()))) for rows in (reference, queries))
    if ours != theirs and sorted(ours) == sorted(theirs):
        raise UserError("queries has its columns in another order. Use queries[reference.columns].")
    reference, queries = _table("reference", reference), _table("queries", queries)
    if queries.shape[1] != reference.shape[1]:
        raise UserError(
            f"reference has {count(reference.shape[1], 'column')} and queries has "
            f"{queries.shape[1]:,}. Give both the same columns."
        )
    if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= k <= len(reference):
        raise UserError(
            f"k is {k!r} and reference has {count(len(reference), 'row')}. "
            "Give a whole number from 1 to the number of rows."
        )
    if chosen.plugin.fit:
        reference, queries = np.asarray(reference, np.float64), np.asarray(queries, np.float64)
        columns = tuple(f"c{i + 1}" for i in range(reference.shape[1]))
        apply = returns.fitted_distance(chosen, reference, columns)
        reference, queries = (returns.mapped_rows(chosen, apply, r) for r in (reference, queries))
    return build_index(reference, chosen, expected_queries=len(queries)).query(queries, int(k))


def _table(name: str, values: ArrayLike) -> Array:
    try:
        if hasattr(values, "filled") and np.ma.is_masked(values):  # a masked value is a missing one
            values = values.astype(np.float64).filled(np.nan)  # type: ignore[union-attr]
        rows = np.asarray(values)
        if rows.dtype.kind == "c":
            raise TypeError("it holds complex numbers")
        if rows.dtype not in KEPT_DTYPES:
            rows = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(f"{name} must be a dense table of real numbers: {error}") from None
    if rows.ndim != 2 or not rows.shape[1]:
        raise UserError(
            f"{name} has shape {rows.shape}, not (rows, columns). "
            "Write one row as [[1, 2]], and one column as [[1], [2]]."
        )
    rows = np.ascontiguousarray(rows)
    if rows.dtype.kind == "f":
        _check_finite(name, rows)
    return rows


def _check_finite(name: str, rows: Array) -> None:
    bits = returns.read_only(rows.view(f"u{rows.itemsize}"))
    infinity = rows.dtype.type(np.inf).view(bits.dtype)

    def check(start: int, stop: int) -> None:
        if _any_have(bits[start:stop], infinity):  # NaN has all of infinity's bits too
            row, column = divmod(int(np.isfinite(rows[:stop]).argmin()), rows.shape[1])
            raise UserError(f"{name}[{row}, {column}] is {rows[row, column]}. Fill or drop it.")

    spread(check, len(rows), least=1 + 2**22 // (rows.shape[1] * rows.itemsize))


@compiled
def _any_have(bits: Array, pattern: Any) -> bool:
    """Whether any value has every bit of `pattern` set."""
    found = False
    for value in bits.flat:
        found |= value & pattern == pattern
    return found


def _step(distance: str | Mapping[str, Any] | Function) -> Step:
    if isinstance(distance, str):
        return _named(distance)
    if not callable(distance):
        return step(_registry(), "distance", distance)
    # Not cached: the globals and closure that it reads may have changed since the last call.
    registry = Registry(getattr(distance, "__module__", None) or IN_MEMORY)
    function = plain_function(distance)
    if function.__name__ == "<lambda>":
        code, space, cells = function.__code__, function.__globals__, function.__closure__
        function = FunctionType(code, space, "anonymous", function.__defaults__, cells)
    registry.distance(function)
    return step(registry, "distance", function.__name__)


@lru_cache(maxsize=64)
def _named(name: str) -> Step:
    return step(_registry(), "distance", name)


_registry = cache(load_registry)
