"""Move columns between Arrow and NumPy.

Arrow's own conversions, and any Python value that is given to one of its functions, import pandas.
That takes longer than all else that a command does with a small table.
"""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from knnlab.arrays import Array


def to_numpy(array: Any) -> Array:
    """Numbers with NaN for a null, or truth values with False for one."""
    if isinstance(array, pa.ChunkedArray):
        chunks = [to_numpy(chunk) for chunk in array.chunks or [pa.nulls(0, array.type)]]
        return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
    if pa.types.is_boolean(array.type):
        return np.asarray(to_numpy(array.cast(pa.uint8())) == 1)
    if array.null_count:
        array = array.cast(pa.float64(), safe=False).fill_null(_NAN)
    return np.from_dlpack(array)


def from_numpy(values: Array) -> Any:
    """An Arrow array in which NaN is null."""
    if values.dtype.kind in "OU" and set(map(type, texts := values.tolist())) == {str}:
        return strings(texts)
    if values.dtype.kind not in "fiub":
        return pa.array(values, from_pandas=True)
    valid = _bits(~np.isnan(values)) if values.dtype.kind == "f" else None
    data = _bits(values) if values.dtype.kind == "b" else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [valid, data])


def strings(texts: Iterable[str]) -> Any:
    encoded = list(map(str.encode, texts))
    offsets = pa.py_buffer(np.array([0, *accumulate(map(len, encoded))], np.int32))
    return pa.StringArray.from_buffers(len(encoded), offsets, pa.py_buffer(b"".join(encoded)))


def string(text: str) -> Any:
    """An Arrow scalar."""
    return strings([text])[0]


def release_memory() -> None:
    """Arrow keeps what it has freed for its own later use, and NumPy cannot take it from there."""
    pa.default_memory_pool().release_unused()


def _bits(flags: Array) -> Any:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


_NAN = pa.Array.from_buffers(pa.float64(), 1, [None, pa.py_buffer(np.array([np.nan]))])[0]
