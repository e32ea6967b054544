"""Take the columns out of whatever holds a table in memory, and view any column as text."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.arrays import Array
from knnlab.errors import UserError, count
from knnlab.io.table import Table

FEW = 64  # up to this many rows, Python is quicker than setting up a library's call


def unpack(source: Any) -> tuple[list[Any] | None, Any]:
    """The names, if it has any, and the columns of `source`. TypeError if it is no table."""
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if hasattr(source, "iloc") and source.ndim == 2:
        return source.columns.tolist(), _from_pandas(source)
    if isinstance(source, Mapping):
        return list(source), _from_mapping(source)
    if isinstance(source, list | tuple):
        return _from_rows(source)
    if not hasattr(source, "__arrow_c_stream__") and not hasattr(source, "__arrow_c_array__"):
        raise TypeError(f"{type(source).__name__} is not a table")
    table = pa.table(source)
    return table.column_names if any(table.column_names) else None, table.columns


def _from_array(array: Array) -> tuple[list[Any] | None, Any]:
    if array.dtype.names and array.ndim == 1:
        return list(array.dtype.names), [array[name] for name in array.dtype.names]
    if array.ndim != 2:
        raise TypeError(f"a table has rows and columns, but this array's shape is {array.shape}")
    return None, list(array.T) if np.ma.isMaskedArray(array) else np.asarray(array).T


def _from_pandas(frame: Any) -> Any:
    # The public way makes a Series of each column, which costs more than predicting a row.
    private = getattr(frame, "_iter_column_arrays", None)
    columns = list(private()) if private else [series for _, series in frame.items()]
    dtype = columns[0].dtype if columns else None
    if _is_plain(dtype) and all(column.dtype is dtype for column in columns):
        return frame.to_numpy().T
    return columns


def _from_mapping(columns: Mapping[Any, Any]) -> list[Any]:
    for name, column in columns.items():
        if isinstance(column, str | bytes | Mapping) or not hasattr(column, "__len__"):
            raise TypeError(f"{name!r} holds one value, not a column (one row is [{{...}}])")
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {len(column)}" for name, column in columns.items())
        raise TypeError(f"its columns differ in length: {lengths}")
    return list(columns.values())


def _from_rows(rows: Sequence[Any]) -> tuple[list[Any] | None, Any]:
    if all(isinstance(row, Mapping) for row in rows):
        names = list({name: None for row in rows for name in row})
        return names, [[row.get(name) for row in rows] for name in names]
    for number, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray):
            raise TypeError(f"row {number} is {row!r}, not a list of values (one row is [[...]])")
        if len(row) != len(rows[0]):
            raise TypeError(f"row {number} has {count(len(row), 'value')}, not {len(rows[0])}")
    return None, list(zip(*rows, strict=True))


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "fiu" and dtype.isnative


def as_columns(columns: Any) -> Any:
    """The columns as `Table` holds them."""
    if isinstance(columns, np.ndarray) and _is_plain(columns.dtype):
        return columns
    return [as_column(column) for column in columns]


def as_column(values: Any) -> Any:
    """A NumPy array of numbers, or else an Arrow array. Values of mixed types become text."""
    if type(values) is np.ndarray and values.ndim == 1 and _is_plain(values.dtype):
        return values
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = _to_arrow(values)
    kind = values.type
    if pa.types.is_dictionary(kind) and pa.types.is_string_view(kind.value_type):
        return values.cast(pa.dictionary(pa.int32(), pa.large_string(), kind.ordered))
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

    return pa.array([None if pd.isna(v) is True else str(v) for v in values], pa.string())


def _is_faithful(array: Any, values: Any) -> bool:
    """Arrow takes 45000 among dates for microseconds, and a pandas period for its ordinal."""
    if isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
        return False
    if getattr(values, "dtype", "object") != "object":
        return True
    types = set(map(type, compress(values, np.asarray(array.is_valid()))))
    return len(types) < 2 or all(t is not bool and issubclass(t, Real) for t in types)


def is_text(cells: Any) -> bool:
    return not isinstance(cells, np.ndarray) and cells.type in (pa.string(), pa.large_string())


def as_text(cells: Any) -> Any:
    """Any column as Arrow text, with nulls for its missing values."""
    if is_text(cells):
        return cells
    if isinstance(cells, np.ndarray):
        cells = pa.array(cells, from_pandas=True)
    if pa.types.is_dictionary(cells.type):
        return as_text(pc.dictionary_decode(cells))
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False")
    if pa.types.is_floating(cells.type):
        cells = pc.add(cells.cast(pa.float32()) if cells.type == pa.float16() else cells, 0)  # -0
        cells = pc.if_else(pc.is_nan(cells), None, cells)
    try:
        return cells.cast(pa.large_string())
    except pa.ArrowException:
        raise NotCells(cells.type) from None


class NotCells(Exception):
    """A column holds lists, records or bytes. `naming_column` words the error."""


@contextmanager
def naming_column(table: Table, column: str) -> Iterator[None]:
    try:
        yield
    except NotCells as error:
        raise UserError(
            f"{table.name}: column {column!r} holds values of the type {error!s:.60}, not numbers, "
            "dates or text. Drop it, or give each of its parts a column."
        ) from None


def distinct(text: Any) -> tuple[list[str], Array]:
    """The different values of a text column, trimmed, and each row's index among them."""
    if len(text) <= FEW:
        found: dict[str, int] = {}
        codes = [found.setdefault((v or "").strip(), len(found)) for v in text.to_pylist()]
        return list(found), np.array(codes, np.int32)
    values = pc.unique(text)
    codes = pc.index_in(text, values).to_numpy()
    return [(value or "").strip() for value in values.to_pylist()], np.asarray(codes)
