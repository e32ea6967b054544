"""Rows that stay where they are, in their own dtype, and are widened only as they are read."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from knnlab.arrays import Array, RowView
from knnlab.plugins.returns import read_only
from knnlab.search.index import KEPT_DTYPES
from knnlab.search.machine.jit import kernel
from knnlab.search.machine.lanes import FEATURES, I32, I64, Value, at, load, store


class Table:
    """Row i is `base[rows[i]]`, or `base[i]` where `rows` is None. Indexing gives float64 rows."""

    def __init__(self, base: Array, rows: Array | None = None) -> None:
        self.base, self.rows = base, rows
        self.shape: tuple[int, int] = len(base if rows is None else rows), base.shape[1]

    @classmethod
    def of(cls, values: Array | RowView) -> "Table":
        """A table over `values`, which are copied only if their dtype or layout is unusual."""
        if isinstance(values, RowView) and _is_usable(values.base):
            rows = np.ascontiguousarray(values.rows, np.int64)
            if len(rows) and not 0 <= rows.min() <= rows.max() < len(values.base):
                rows = np.arange(len(values.base))[rows]  # NumPy's meaning, or its error
            return cls(np.asarray(values.base), rows)
        array = np.asarray(values)
        if not _is_usable(array):
            array = np.array(
                array, array.dtype if array.dtype in KEPT_DTYPES else np.float64, order="C"
            )
        return cls(array)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, positions: slice | Array) -> Array:
        stored = self.stored(positions)
        if stored.dtype != np.float16:
            return np.asarray(stored, np.float64)
        wide = np.empty(stored.shape)  # NumPy converts float16 one value at a time
        _widen(read_only(stored.view(np.uint16)), wide)
        return wide

    def stored(self, positions: slice | Array) -> Array:
        """The rows at these positions, in their own dtype."""
        chosen = positions if self.rows is None else self.rows[positions]
        return self.base[chosen] if isinstance(chosen, slice) else self.base.take(chosen, axis=0)

    def view(self, positions: slice | Array) -> "Table":
        """The rows at these positions, without a copy."""
        if self.rows is not None:
            return Table(self.base, self.rows[positions])
        if isinstance(positions, slice):
            return Table(self.base[positions])
        return Table(self.base, positions)

    def addresses(self) -> tuple[int, int]:
        """Where `base` and `rows` start in memory. Without `rows`, the second is 0."""
        return self.base.ctypes.data, 0 if self.rows is None else self.rows.ctypes.data

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.base.itemsize

    @property
    def element(self) -> Any:
        """A value of the type that compiled code reads. Numba has no float16, so that is uint16."""
        return np.uint16(0) if self.base.dtype == np.float16 else self.base.dtype.type(0)


def _is_usable(array: Array) -> bool:
    return array.dtype in KEPT_DTYPES and array.flags.c_contiguous and array.flags.aligned


@intrinsic  # type: ignore[untyped-decorator]
def widen(_: Any, target: Any, source: Any, count: Any) -> Any:
    """Convert `count` finite values to float64. A uint16 is taken for the bits of a float16."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> None:
        to, start, stop = values
        in_eights = b.and_(stop, I64(-8))
        for first, last, lanes in ((I64(0), in_eights, 8), (in_eights, stop, 1)):
            with cgutils.for_range_slice(b, first, last, I64(lanes)) as (i, _):
                store(b, _as_doubles(b, load(b, start, lanes, i), source.dtype), to, i)

    return types.void(target, source, count), generate


def _as_doubles(b: Any, values: Value, dtype: Any) -> Value:
    if dtype == types.float64:
        return values
    if dtype == types.uint16:
        values = _as_singles(b, values)
    convert = {types.uint8: b.uitofp, types.int8: b.sitofp}.get(dtype, b.fpext)
    return convert(values, ir.VectorType(ir.DoubleType(), values.type.count))


def _as_singles(b: Any, halves: Value) -> Value:
    """From the bits of float16. Without an instruction for that, LLVM would call a library."""
    words, singles = (ir.VectorType(kind, halves.type.count) for kind in (I32, ir.FloatType()))
    if "+f16c" in FEATURES:
        return b.fpext(b.bitcast(halves, ir.VectorType(ir.HalfType(), words.count)), singles)
    bits = b.zext(halves, words)
    sign = b.shl(b.and_(bits, words(0x8000)), words(16))
    size = b.and_(bits, words(0x7FFF))
    normal = b.add(b.shl(size, words(13)), words((127 - 15) << 23))  # the exponents' biases differ
    subnormal = b.bitcast(b.fmul(b.sitofp(size, singles), singles(2.0**-24)), words)
    unsigned = b.select(b.icmp_signed("<", size, words(0x400)), subnormal, normal)
    return b.bitcast(b.or_(sign, unsigned), singles)


@kernel
def _widen(stored: Array, wide: Array) -> None:
    widen(at(wide, 0), at(stored, 0), stored.size)
