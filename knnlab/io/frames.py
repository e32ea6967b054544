"""Take the columns out of whatever holds a table in memory."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from knnlab.arrays import Array
from knnlab.errors import count
from knnlab.io.cells import is_plain
from knnlab.io.limits import check_filled

_FEW = 4  # rows, whose values are quicker to get than the dtypes and the Series
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


@dataclass(frozen=True)
class Grid:
    """A source's columns, before its header and its margins have been found."""

    names: list[Any] | None
    columns: Any  # a list of sequences, or one (columns, rows) array
    saved_index: Sequence[str] = ()  # the columns that pandas saved from a frame's index


def unpack(source: Any, by_value: bool = False) -> Grid:
    """The columns of a frame, an array, a dict or a list of rows. TypeError if it is no table.

    `by_value` says that a frame's dtypes do not matter beyond the Python values that they give.
    """
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, Grid):
        return source
    if hasattr(source, "iloc") and source.ndim == 2:
        return (
            _from_values(source) if by_value and 0 < len(source) <= _FEW else _from_pandas(source)
        )
    if isinstance(source, Mapping):
        return _from_mapping(source)
    if isinstance(source, list | tuple):
        return _from_rows(source)
    if not hasattr(source, "__arrow_c_stream__") and not hasattr(source, "__arrow_c_array__"):
        raise TypeError(f"{type(source).__name__} is not a table")
    return _from_arrow(source if isinstance(source, pa.Table) else pa.table(source))


def _from_array(array: Array) -> Grid:
    if array.dtype.names and array.ndim == 1:
        return Grid(list(array.dtype.names), [array[name] for name in array.dtype.names])
    if array.ndim != 2:
        raise TypeError(f"a table has rows and columns, but this array's shape is {array.shape}")
    return Grid(None, list(array.T) if hasattr(array, "mask") else np.asarray(array).T)


def _from_pandas(frame: Any) -> Grid:
    names, dtypes = frame.columns.tolist(), frame.dtypes.tolist()
    if len(set(dtypes)) == 1 and is_plain(dtypes[0]):
        return Grid(names, frame.to_numpy().T)
    columns = [
        series.to_numpy() if isinstance(dtype, np.dtype) else series.array
        for dtype, (_, series) in zip(dtypes, frame.items(), strict=True)
    ]
    return Grid(names, columns)


def _from_values(frame: Any) -> Grid:
    names, cells = frame.columns.tolist(), frame.to_numpy(object).T
    if set(map(type, cells.flat)) == {float}:
        return Grid(names, cells.astype(np.float64))
    columns = []
    for index, values in enumerate(cells.tolist()):
        types = set(map(type, values))
        if types in ({float}, {int}):
            columns.append(np.array(values))
        else:
            columns.append(
                pa.array(values, pa.string()) if types == {str} else frame.iloc[:, index]
            )
    return Grid(names, columns)


def _from_mapping(columns: Mapping[Any, Any]) -> Grid:
    for name, column in columns.items():
        if isinstance(column, str | bytes | Mapping) or not hasattr(column, "__len__"):
            raise TypeError(f"{name!r} holds one value, not a column (one row is [{{...}}])")
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {len(column)}" for name, column in columns.items())
        raise TypeError(f"its columns differ in length: {lengths}")
    return Grid(list(columns), list(columns.values()))


def _from_rows(rows: Sequence[Any]) -> Grid:
    if all(isinstance(row, Mapping) for row in rows):
        names = list({name: None for row in rows for name in row})
        check_filled(len(rows), len(names), sum(map(len, rows)))
        return Grid(names, [[row.get(name) for row in rows] for name in names])
    for number, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray):
            raise TypeError(f"row {number} is {row!r}, not a list of values (one row is [[...]])")
        if len(row) != len(rows[0]):
            raise TypeError(f"row {number} has {count(len(row), 'value')}, not {len(rows[0])}")
    return Grid(None, list(zip(*rows, strict=True)))


def _from_arrow(table: Any) -> Grid:
    if not any(table.column_names):
        return Grid(None, table.columns)
    kept = [i for i, name in enumerate(table.column_names) if not _UNNAMED_INDEX.fullmatch(name)]
    names = [table.field(i).name for i in kept]
    index = _saved_index(table.schema)
    columns = [_with_periods(table.field(i), table.column(i)) for i in kept]
    return Grid(names, columns, [name for name in index if name in names])


def _saved_index(schema: Any) -> list[Any]:
    try:
        return list(schema.pandas_metadata["index_columns"])
    except (TypeError, KeyError, ValueError):  # pandas did not write it, or its note is damaged
        return []


def _with_periods(field: Any, column: Any) -> Any:
    """Until pandas has told Arrow of its periods, Arrow reads them as bare ordinals."""
    declared = field.metadata or {}
    if declared.get(b"ARROW:extension:name") != b"pandas.period":
        return column
    import pandas as pd

    frequency = json.loads(declared[b"ARROW:extension:metadata"])["freq"]
    ordinals = np.asarray(column.fill_null(pd.NaT.value))
    return pd.PeriodIndex.from_ordinals(ordinals, freq=frequency).array
