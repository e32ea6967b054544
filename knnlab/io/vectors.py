"""Read a column as vectors: one 2-D block in the source's own dtype."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.arrays import Array, RowView
from knnlab.errors import UserError, count
from knnlab.io.cells import NotCells, as_text, is_arrow, is_plain, is_text
from knnlab.io.column import Column
from knnlab.io.numbers import NUMBER, holds_numbers
from knnlab.io.table import Table

_BLOCK = 1 << 18  # values, which stay in the processor's cache
_LISTS = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list


class _BadVector(Exception):
    """The row of a vector that cannot be used, and what is wrong with it."""


def holds_vectors(cells: Any) -> bool:
    """Whether the source itself has typed this column as lists or arrays."""
    return cells.ndim == 2 if isinstance(cells, np.ndarray) else is_arrow(cells, *_LISTS)


def read_vectors(table: Table, index: int, name: str, width: int | None = None) -> Column:
    """A vector column. `width` is that of the training table's vectors, for a later table."""
    cells = table.columns[index]
    try:
        if isinstance(cells, np.ndarray) and cells.ndim == 2:
            _check_lengths(np.full(min(len(cells), 1), cells.shape[1]), width)
            base = _as_block(cells)
        else:
            base = _from_lists(cells if holds_vectors(cells) else _split(as_text(cells)), width)
        _check_finite(base)
    except _BadVector as error:
        row, fault = error.args
        raise UserError(
            f"{table.where(row)}: the vector in column {name!r} {fault}. "
            "Mend or remove the row, or drop the column."
        ) from None
    return Column(name, "vector", RowView(base, np.arange(len(base))))


def map_blocks(function: Callable[[Array], Any], base: Array) -> Array:
    """A value for each row of `base`, from small blocks of it, so that it is never copied whole."""
    rows = max(1, _BLOCK // max(1, base.shape[1]))
    if len(base) <= rows:
        return np.asarray(function(np.asarray(base)))
    blocks = np.split(np.asarray(base), range(rows, len(base), rows))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return np.concatenate(list(pool.map(function, blocks)))


def _as_block(array: Array) -> Array:
    """The array itself, unless its layout or its dtype cannot be searched."""
    if array.dtype.kind == "b":
        array = array.view(np.uint8)
    elif array.dtype.kind not in "fiu":
        raise NotCells(f"array of {array.dtype}")
    if is_plain(array.dtype) and array.flags.c_contiguous:
        return array
    return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def _split(text: Any) -> Any:
    """Lists from text such as `[0.5, 1]` or `0.5 1`, which is how a CSV holds them."""
    inside = pc.utf8_trim(text, "[](){} \t\n")
    inside = pc.if_else(pc.equal(inside, ""), None, inside)
    return pc.split_pattern_regex(inside, r"\s*[,;]\s*|\s+")


def _from_lists(lists: Any, width: int | None) -> Array:
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    width = _check_lengths(lengths, width)
    values = pc.list_flatten(lists)
    if is_text(values):  # JSON's numbers come as they were written
        values = _parsed(values, width)
    elif not (holds_numbers(values) or is_arrow(values, pa.types.is_boolean, pa.types.is_null)):
        raise NotCells(lists.type)
    if values.null_count or pa.types.is_decimal(values.type):
        values = values.cast(pa.float64(), safe=False)
    return _as_block(np.asarray(values).reshape(len(lengths), width))


def _parsed(text: Any, width: int) -> Any:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        plain = pc.match_substring_regex(text, NUMBER["."]).fill_null(True)
        position = int(np.argmin(plain))
        fault = f"holds {text[position].as_py()[:40]!r}, which is not a number"
        raise _BadVector(position // width, fault) from None


def _check_lengths(lengths: Array, trained: int | None) -> int:
    """The length that all the vectors share."""
    if not len(lengths):
        return trained or 1
    if not lengths.all():
        raise _BadVector(int(lengths.argmin()), "is empty")
    usual = trained or int(np.sort(lengths)[(len(lengths) - 1) // 2])
    if (odd := lengths != usual).any():
        row, others = int(odd.argmax()), "the training vectors" if trained else "others"
        raise _BadVector(row, f"has {count(lengths[row], 'number')}, where {others} have {usual:,}")
    return usual


def _check_finite(base: Array) -> None:
    if base.dtype.kind != "f":
        return
    finite = map_blocks(lambda block: np.isfinite(block).all(axis=1), base)
    if not finite.all():
        row = int(finite.argmin())
        position = int(np.isfinite(base[row]).argmin())
        what = "NaN" if np.isnan(base[row, position]) else "infinity"
        raise _BadVector(row, f"holds {what} at position {position}")
