"""Pointer and vector operations that Numba lacks, in LLVM's portable vector types.

LLVM cuts a vector as long as a panel's lanes into the registers that the processor has.
"""

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from knnlab.arrays import Array
from knnlab.plugins.plugin import Function

LANES = 64
LINE = 64  # bytes in a cache line
SQUARE = 8  # the side of what `transpose` turns
RANKED = 16  # values that are compared with all others at once
NEVER = 2**31 - 1  # a key above every limit

TRIPLE, _, FEATURES = cpu_target.target_context.codegen().magic_tuple()  # of the processor
REGISTER_BITS = 512 if "+avx512bw" in FEATURES else 256 if "+avx2" in FEATURES else 128

I8, I16, I32, I64 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.IntType(64)
Value = Any  # an LLVM value, which a builder's methods take and give


def aligned(shape: tuple[int, ...], dtype: Any) -> Array:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    raw = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw.data))  # `raw.ctypes` is slower
    return np.ndarray(shape, dtype, raw, -address % LINE)


def primitive(returns: Any) -> Callable[[Function], Any]:
    """Make `emit(builder, *values)`, which writes LLVM instructions, callable from kernels."""

    def define(emit: Function) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Value:
            return emit(builder, *values)

        @functools.wraps(emit)
        def typed(_: Any, *kinds: Any) -> Any:
            return returns(*kinds), generate

        return intrinsic(typed)

    return define


def load(builder: Any, pointer: Value, lanes: int, offset: Value = None) -> Value:
    """The `lanes` values from `pointer[offset]` on."""
    start = builder.gep(pointer, [offset or I64(0)])
    kind = ir.VectorType(pointer.type.pointee, lanes)
    return builder.load(builder.bitcast(start, kind.as_pointer()), align=1)


def store(builder: Any, vector: Value, pointer: Value, offset: Value = None) -> None:
    start = builder.gep(pointer, [offset or I64(0)])
    builder.store(vector, builder.bitcast(start, vector.type.as_pointer()), align=4)


def splat(builder: Any, value: Value, lanes: int) -> Value:
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, I32(0))
    return builder.shuffle_vector(single, single, ir.VectorType(I32, lanes)(None))


def part(builder: Any, vector: Value, start: int, lanes: int) -> Value:
    chosen = ir.VectorType(I32, lanes)(list(range(start, start + lanes)))
    return builder.shuffle_vector(vector, vector, chosen)


def llvm(builder: Any, name: str, *values: Value, returns: Any = None) -> Value:
    """Call one of LLVM's own functions, which are named after the type that they work on."""
    kind = values[0].type
    if isinstance(kind, ir.VectorType):
        suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    else:
        suffix = kind.intrinsic_name
    signature = ir.FunctionType(returns or kind, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


@intrinsic  # type: ignore[untyped-decorator]
def at(_: Any, source: Any, index: Any) -> Any:
    """A pointer to `source[index]`, for an array or a pointer. Indexing it checks nothing."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Value:
        start, steps = values[0], context.cast(builder, values[1], index, types.int64)
        if isinstance(source, types.Array):
            array = context.make_array(source)(context, builder, start)
            start = array.data
            for length in cgutils.unpack_tuple(builder, array.shape)[1:]:
                steps = builder.mul(steps, length)
        return builder.gep(start, [steps])

    return types.CPointer(source.dtype)(source, index), generate


@primitive(types.void)
def prefetch(builder: Any, address: Value, size: Value) -> None:
    """Start to bring `size` bytes from `address` on into the cache."""
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    first, stop = builder.and_(address, I64(-LINE)), builder.add(address, size)
    with cgutils.for_range_slice(builder, first, stop, I64(LINE)) as (line, _):
        pointer = builder.inttoptr(line, cgutils.voidptr_t)
        builder.call(function, [pointer, I32(0), I32(3), I32(1)])  # read, keep, data


@primitive(types.int64)
def bit_count(builder: Any, bits: Value) -> Value:
    return builder.ctpop(bits)


@primitive(types.int64)
def lowest_bit(builder: Any, bits: Value) -> Value:
    return builder.cttz(bits, cgutils.true_bit)


def _within(builder: Any, keys: Value, limit: Value) -> Value:
    if limit.type == ir.DoubleType():
        return builder.fcmp_ordered("<=", keys, splat(builder, limit, LANES))
    limit = builder.trunc(limit, I32) if limit.type != I32 else limit
    return builder.icmp_signed("<=", keys, splat(builder, limit, LANES))


@primitive(types.int64)
def within(builder: Any, keys: Value, limit: Value) -> Value:
    """A bit for each of `LANES` keys or distances, set where it is at most `limit`."""
    return builder.bitcast(_within(builder, load(builder, keys, LANES), limit), I64)


@primitive(types.int64)
def within_radii(builder: Any, distances: Value, radii: Value, extra: Value) -> Value:
    """A bit for each of `LANES` distances, set where it is at most its own radius plus `extra`."""
    bounds = builder.fadd(load(builder, radii, LANES), splat(builder, extra, LANES))
    return builder.bitcast(builder.fcmp_ordered("<=", load(builder, distances, LANES), bounds), I64)


@primitive(types.int32)
def least(builder: Any, keys: Value) -> Value:
    """The smallest of `LANES` keys."""
    return llvm(builder, "vector.reduce.smin", load(builder, keys, LANES), returns=I32)


@primitive(types.int32)
def greatest(builder: Any, keys: Value, limit: Value) -> Value:
    """The largest of `LANES` keys that is at most `limit`, or 0."""
    vector = load(builder, keys, LANES)
    vector = builder.select(_within(builder, vector, limit), vector, vector.type(None))
    return llvm(builder, "vector.reduce.smax", vector, returns=I32)


@primitive(types.void)
def rank(builder: Any, ranks: Value, values: Value, n: Value) -> None:
    """For each of `n` values, count those that are smaller. Both arrays need `RANKED` to spare."""
    compare = builder.icmp_signed if values.type.pointee == I32 else builder.fcmp_ordered
    with cgutils.for_range_slice(builder, I64(0), n, I64(RANKED)) as (first, _):
        mine = load(builder, values, RANKED, first)
        total = cgutils.alloca_once_value(builder, ir.VectorType(I32, RANKED)(None))
        with cgutils.for_range(builder, n) as loop:
            other = splat(builder, builder.load(builder.gep(values, [loop.index])), RANKED)
            smaller = builder.zext(compare("<", other, mine), ir.VectorType(I32, RANKED))
            builder.store(builder.add(builder.load(total), smaller), total)
        store(builder, builder.load(total), ranks, first)


@primitive(types.void)
def compress(builder: Any, to: Value, values: Value, chosen: Value) -> None:
    """Copy the `chosen` of `LANES` int32 values, in order. Up to 16 more places may be written.

    `to` may lie at or before `values` in the same array.
    """
    if REGISTER_BITS < 512:  # there is no instruction for it
        left = cgutils.alloca_once_value(builder, chosen)
        with cgutils.for_range(builder, builder.ctpop(chosen)) as loop:
            bits = builder.load(left)
            value = builder.load(builder.gep(values, [builder.cttz(bits, cgutils.true_bit)]))
            builder.store(value, builder.gep(to, [loop.index]))
            builder.store(builder.and_(bits, builder.sub(bits, I64(1))), left)
        return
    for first in range(0, LANES, 16):
        bits = builder.trunc(builder.lshr(chosen, I64(first)), I16)
        mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), 16))
        vector = load(builder, values, 16, I64(first))
        store(builder, llvm(builder, "experimental.vector.compress", vector, mask, vector), to)
        to = builder.gep(to, [builder.zext(builder.ctpop(bits), I64)])


@primitive(types.void)
def transpose(builder: Any, to: Value, table: Value, rows: Value, width: Value) -> None:
    """Copy `SQUARE` columns of as many listed rows of `table` into a panel."""
    numbers = (builder.load(builder.gep(rows, [I64(i)])) for i in range(SQUARE))
    square = [
        load(builder, table, SQUARE, builder.mul(builder.sext(n, I64), width)) for n in numbers
    ]
    half, pattern = SQUARE // 2, ir.VectorType(I32, SQUARE)
    zips = [pattern([n + i // 2 + i % 2 * SQUARE for i in range(SQUARE)]) for n in (0, half)]
    for _ in range(half.bit_length()):  # each round interleaves the two halves
        pairs = zip(square[:half], square[half:], strict=True)
        square = [builder.shuffle_vector(x, y, lanes) for x, y in pairs for lanes in zips]
    for i, column in enumerate(square):
        store(builder, column, to, I64(i * LANES))
