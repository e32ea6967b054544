"""The untyped cells of one column: how they are held, and a view of them as text."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.arrays import Array
from knnlab.errors import UserError
from knnlab.io.blanks import AMONG_NUMBERS
from knnlab.io.numerals import Numerals

_TEXT = pa.string(), pa.large_string()
_FEW = 64  # up to this many rows, Python is quicker than setting up a library's call


class NotCells(Exception):
    """A column holds lists, records or bytes. `naming_column` words the error."""


@contextmanager
def naming_column(table: str, column: str) -> Iterator[None]:
    try:
        yield
    except NotCells as error:
        raise UserError(
            f"{table}: column {column!r} holds values of the type {error!s:.60}, not numbers, "
            "dates or text. Drop it, or give each of its parts a column."
        ) from None


def is_plain(dtype: Any) -> bool:
    """Whether this is a NumPy dtype of ordinary numbers."""
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu" and dtype.isnative


def is_arrow(cells: Any, *tests: Callable[[Any], bool]) -> bool:
    """Whether the cells are an Arrow array whose type passes one of the `tests`."""
    return not isinstance(cells, np.ndarray) and any(test(cells.type) for test in tests)


def is_text(cells: Any) -> bool:
    return not isinstance(cells, np.ndarray) and cells.type in _TEXT


def is_period(kind: Any) -> bool:
    """Whether an Arrow type is that of pandas's months, quarters and other periods."""
    return getattr(kind, "extension_name", "") == "pandas.period"


def as_cells(values: Any) -> Any:
    """A column as `Table` holds it. Values of mixed types become text."""
    if type(values) is np.ndarray and values.ndim == 1 and is_plain(values.dtype):
        return values
    if getattr(values, "ndim", 1) > 1:
        values = values if isinstance(values, np.memmap) else np.asarray(values)
        values = values.reshape(len(values), int(np.prod(values.shape[1:])))
        if values.shape[1] != 1:
            return values
        values = values[:, 0]
    if isinstance(values, np.ndarray) and is_plain(values.dtype) and not hasattr(values, "mask"):
        return np.asarray(values)
    if not isinstance(values, pa.Array | pa.ChunkedArray | Numerals):
        values = _to_arrow(values)
    if (kind := values.type) in _TEXT:
        return values
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return values.cast(pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
    if isinstance(kind, pa.FixedShapeTensorType):
        return values.cast(kind.storage_type)
    return values.cast(pa.large_string()) if pa.types.is_string_view(kind) else values


def _to_arrow(values: Any) -> Any:
    if hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
        return pa.chunked_array(values)
    if isinstance(values, np.ndarray) and values.dtype.kind == "S":
        values = np.char.decode(values, "latin-1")
    elif isinstance(values, np.ndarray) and not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder())
    with suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
        array = pa.array(values, from_pandas=True)
        if is_text(array) or _is_faithful(array, values):
            return array
        if pa.types.is_dictionary(array.type):  # the intervals of pandas.cut, in their order
            return pa.array(getattr(values, "cat", values).rename_categories(str))
    import pandas as pd

    # NumPy prints a long array with dots in its middle, so arrays are printed as lists.
    values = (v.tolist() if isinstance(v, np.ndarray) else v for v in values)
    return pa.array([None if pd.isna(v) is True else str(v) for v in values], pa.string())


def _is_faithful(array: Any, values: Any) -> bool:
    """Arrow takes 45000 among dates for microseconds, and a pandas interval for a record."""
    if isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
        return is_period(array.type)
    if getattr(values, "dtype", "object") != "object" or pa.types.is_list(array.type):
        return True
    types = set(map(type, compress(values, np.asarray(array.is_valid()))))
    return len(types) < 2 or all(t is not bool and issubclass(t, Real) for t in types)


def as_arrow(cells: Any) -> Any:
    """Any column as an Arrow array that other programs can read."""
    if not isinstance(cells, np.ndarray):
        return as_text(cells) if is_text(cells) or is_period(cells.type) else cells
    if cells.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(as_arrow(np.ravel(cells)), cells.shape[1])
    return pa.array(cells, from_pandas=True)  # NaN is a missing value


def as_text(cells: Any) -> Any:
    """Any column as Arrow text, with nulls for its missing values."""
    if is_text(cells):
        return cells.text() if isinstance(cells, Numerals) else cells
    if isinstance(cells, np.ndarray):
        cells = as_arrow(cells)
    if is_period(cells.type):
        return pa.array(cells.to_pandas().astype("string"), pa.large_string())
    if pa.types.is_dictionary(cells.type):
        return as_text(pc.dictionary_decode(cells))
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False")
    if pa.types.is_floating(cells.type):
        cells = cells.cast(pa.float32()) if cells.type == pa.float16() else cells
        cells = pc.if_else(pc.is_nan(cells), None, pc.add(cells, 0))  # adding 0 makes -0 into 0
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowException:
        raise NotCells(cells.type) from None


def without_blanks(text: Any, also: Iterable[str] = ()) -> Any:
    """A column of numbers or dates, trimmed, with nulls for its missing values."""
    text = pc.utf8_trim_whitespace(text)
    words = pc.ascii_lower(pa.array([*AMONG_NUMBERS, *also], text.type))
    return pc.if_else(pc.is_in(pc.ascii_lower(text), words), None, text)


def distinct(text: Any) -> tuple[list[str], Array]:
    """The different values of a text column, trimmed, and each row's index among them."""
    if len(text) <= _FEW:
        found: dict[str, int] = {}
        codes = [found.setdefault((v or "").strip(), len(found)) for v in text.to_pylist()]
        return list(found), np.array(codes, np.int32)
    encoded = pc.dictionary_encode(text, "encode")
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.combine_chunks()
    values = encoded.dictionary.to_pylist()
    return [(value or "").strip() for value in values], np.asarray(encoded.indices)
