"""The arithmetic of the shortlist: from queries and a panel to a key for each of its rows.

A key is the p-th power of an approximate distance (for p = inf, the distance), as an int32. It is
either a whole number or the bits of a float32, which sort alike, since none is negative.

For whole numbers, a key is the sum of two points' first words and of one term for each column.

    p = 2   The key is |q|² + |r|² - 2 q·r, and a first word holds the squared length. An int16
            query holds -2q. A byte query must be unsigned and holds 127 - q, so that twice the
            product is 254 sum(r) - 2 q·r; the row's first word takes the 254 sum(r) off again.
    p = 1   The key is 2 sum(max(q, r)) - sum(q) - sum(r), and a first word holds minus the sum.
            All is multiplied by `MANHATTAN_UNIT`, so that the last byte of a key matters little.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from knnlab.search.machine.lanes import (
    FEATURES,
    I8,
    I16,
    I32,
    I64,
    LANES,
    REGISTER_BITS,
    TRIPLE,
    Value,
    llvm,
    load,
    part,
    primitive,
    splat,
    store,
)

TILE = 6  # queries that share each load of a panel
MANHATTAN_UNIT = 64
# The powers that vectors can raise to, with products and square roots.
POWERS = (*(quarters / 4 for quarters in range(4, 32)), math.inf)

_SUMS = 12 if REGISTER_BITS < 512 and TRIPLE.startswith("x86") else 24  # of 16 registers, or of 32
# Whether one instruction multiplies and adds four pairs of bytes.
BYTES = ("+avx512vnni" if REGISTER_BITS == 512 else "+avxvnni") in FEATURES

Add = Callable[..., Value]  # (builder, running sums, a query's word, a panel's words) -> sums
Finish = Callable[[Value, list[Value]], None]  # takes a first lane, and each query's sums from it


@primitive(types.void)
def row_keys(b: Any, keys: Value, panel: Value, query: Value, width: Value, p: Value) -> None:
    """Store the keys of one query for a panel of `width` columns."""
    _float_keys(b, [panel], [query], width, p, storing(b, keys))


@primitive(types.void)
def box_keys(
    b: Any, keys: Value, lows: Value, highs: Value, query: Value, width: Value, p: Value
) -> None:
    """Store the keys of one query for the nearest point of each of `LANES` boxes."""
    _float_keys(b, [lows, highs], [query], width, p, storing(b, keys))


@primitive(types.void)
def tile_keys(
    b: Any, keys: Value, panel: Value, points: Value, width: Value, p: Value, in_bytes: Value
) -> None:
    """Store the keys of the `TILE` queries from `points` on."""
    queries = [b.gep(points, [b.mul(width, I64(i))]) for i in range(TILE)]
    _keys(b, panel, queries, width, p, in_bytes, storing(b, keys))


@primitive(types.int64)
def tile_hits(
    b: Any,
    keys: Value,
    panel: Value,
    points: Value,
    tile: Value,
    width: Value,
    p: Value,
    in_bytes: Value,
    limits: Value,
) -> Value:
    """A bit for each query in `tile` with a key within its limit. If any has, store the keys."""
    slots = [b.sext(b.load(b.gep(tile, [I64(i)])), I64) for i in range(TILE)]
    queries = [_opaque(b, b.gep(points, [b.mul(width, slot)])) for slot in slots]
    hits = cgutils.alloca_once_value(b, I64(0))

    def note_and_store(lane: Value, keys_by_query: list[Value], masks: list[Value]) -> None:
        storing(b, keys)(lane, keys_by_query)
        for i, mask in enumerate(masks):
            hit = b.zext(cgutils.is_true(b, mask), I64)
            b.store(b.or_(b.load(hits), b.shl(hit, I64(i))), hits)

    def finish(lane: Value, keys_by_query: list[Value]) -> None:
        bounds = [b.load(b.gep(limits, [slot])) for slot in slots]
        masks = [_any_within(b, *pair) for pair in zip(keys_by_query, bounds, strict=True)]
        if keys_by_query[0].type.count < LANES:  # a hit in other lanes would need these too
            return note_and_store(lane, keys_by_query, masks)
        with b.if_then(cgutils.is_true(b, functools.reduce(b.or_, masks))):
            note_and_store(lane, keys_by_query, masks)

    _keys(b, panel, queries, width, p, in_bytes, finish)
    return b.load(hits)


def _any_within(b: Any, keys: Value, limit: Value) -> Value:
    """Bits that are not all 0 if any key is within the limit."""
    while keys.type.count * 32 > REGISTER_BITS:  # down to one register, for one comparison
        half = keys.type.count // 2
        keys = llvm(b, "smin", part(b, keys, 0, half), part(b, keys, half, half))
    within = b.icmp_signed("<=", keys, splat(b, limit, keys.type.count))
    return b.bitcast(within, ir.IntType(keys.type.count))


def _opaque(b: Any, value: Value) -> Value:
    """`value`, hidden from the optimiser, which would otherwise recompute or simplify it badly."""
    return b.asm(ir.FunctionType(value.type, [value.type]), "", "=r,0", [value], side_effect=False)


def storing(b: Any, out: Value) -> Finish:
    """Store each query's sums, `LANES` apart."""

    def finish(lane: Value, sums: list[Value]) -> None:
        for i, vector in enumerate(sums):
            store(b, vector, out, b.add(lane, I64(i * LANES)))

    return finish


def _keys(
    b: Any, panel: Value, queries: Any, width: Value, p: Value, in_bytes: Value, finish: Finish
) -> None:
    """Emit a loop for each kind of point, so that one compiled kernel serves them all."""
    if panel.type.pointee != I32:
        return _float_keys(b, [panel], queries, width, p, finish)
    doubled = 2 * MANHATTAN_UNIT
    loops = {
        (False, 2): _add_products,
        (False, 1): _adding_maxima(_add_products, I16, _opaque(b, I32(doubled * 0x10001))),
    }
    if BYTES:
        loops[True, 2] = _add_byte_products
        loops[True, 1] = _adding_maxima(_add_byte_products, I8, I32(doubled * 0x01010101))
    for (for_bytes, power), add in loops.items():
        same_kind = in_bytes if for_bytes else b.not_(in_bytes)
        with b.if_then(b.and_(same_kind, b.fcmp_ordered("==", p, p.type(power)))):
            column_sums(b, [panel], queries, width, add, finish)


def _float_keys(b: Any, panels: Any, queries: Any, width: Value, p: Value, finish: Finish) -> None:
    def as_keys(lane: Value, sums: list[Value]) -> None:
        singles, keys = (ir.VectorType(kind, sums[0].type.count) for kind in (ir.FloatType(), I32))
        finish(lane, [b.bitcast(b.fptrunc(vector, singles), keys) for vector in sums])

    done = b.append_basic_block()
    for power, add in ((2, _add_squares), (1, _add_sizes), (math.inf, _keep_largest)):
        with b.if_then(b.fcmp_ordered("==", p, p.type(power))):
            column_sums(b, panels, queries, width, _on_gaps(add), as_keys)
            b.branch(done)
    column_sums(b, panels, queries, width, _on_gaps(_adding_powers(p)), as_keys)
    b.branch(done)
    b.position_at_end(done)


def column_sums(b: Any, panels: Any, queries: Any, width: Value, add: Add, finish: Finish) -> None:
    """Run over the columns with every sum in a register, taking as many lanes at once as fit."""
    kind = panels[0].type.pointee
    room = _SUMS * REGISTER_BITS // (64 if kind == ir.DoubleType() else 32) // len(queries)
    lanes = min(LANES, 2 ** int(math.log2(room)))
    with cgutils.for_range_slice(b, I64(0), I64(LANES), I64(lanes)) as (lane, _):

        def column(c: Value) -> tuple[list[Value], list[Value]]:
            offset = b.add(b.mul(c, I64(LANES)), lane)
            values = [splat(b, b.load(b.gep(query, [c])), lanes) for query in queries]
            return [load(b, panel, lanes, offset) for panel in panels], values

        def first_words() -> list[Value]:
            [rows], values = column(I64(0))
            return [b.add(rows, value) for value in values]

        whole, halved = kind == I32, add is _add_byte_products
        zeros = [ir.VectorType(kind, lanes)(None)] * len(queries)
        starts = first_words() if whole and not halved else zeros
        sums = [cgutils.alloca_once_value(b, start) for start in starts]
        with cgutils.for_range(b, width, start=I64(1 if whole else 0)) as loop:
            rows, values = column(loop.index)
            for total, value in zip(sums, values, strict=True):
                b.store(add(b, b.load(total), value, *rows), total)
        found = [b.load(total) for total in sums]
        if halved:
            pairs = zip(first_words(), found, strict=True)
            found = [b.add(first, b.add(half, half)) for first, half in pairs]
        finish(lane, found)


def _adding_maxima(add_products: Add, kind: Any, weights: Value) -> Add:
    """Add the larger of each two values, by multiplying them with a word of equal `weights`."""

    def add(b: Any, total: Value, query: Value, rows: Value) -> Value:
        values = ir.VectorType(kind, total.type.count * 32 // kind.width)
        larger = llvm(b, "smax", b.bitcast(query, values), b.bitcast(rows, values))
        factors = splat(b, weights, total.type.count)
        return add_products(b, total, factors, b.bitcast(larger, total.type))

    return add


def _add_products(b: Any, total: Value, query: Value, rows: Value) -> Value:
    """Add the products of words that hold two int16. x86 does it in one or two instructions."""
    lanes = total.type.count
    x, y = (
        b.sext(b.bitcast(words, ir.VectorType(I16, 2 * lanes)), ir.VectorType(I32, 2 * lanes))
        for words in (query, rows)
    )
    products = b.mul(x, y)
    even, odd = (
        b.shuffle_vector(products, products, total.type(list(range(first, 2 * lanes, 2))))
        for first in (0, 1)
    )
    return b.add(total, b.add(even, odd))


def _add_byte_products(b: Any, total: Value, query: Value, rows: Value) -> Value:
    """Add the products of words that hold four bytes, with x86's instruction for each register."""
    words = ir.VectorType(I32, REGISTER_BITS // 32)
    signature = ir.FunctionType(words, [words] * 3)  # from version 22, LLVM makes two of them bytes
    name = f"llvm.x86.avx512.vpdpbusd.{REGISTER_BITS}"
    instruction = cgutils.get_or_insert_function(b.module, signature, name)
    parts = []
    for start in range(0, total.type.count, words.count):
        so_far, x, y = (part(b, vector, start, words.count) for vector in (total, query, rows))
        parts.append(b.call(instruction, [so_far, x, y]))
    while len(parts) > 1:
        both = ir.VectorType(I32, 2 * parts[0].type.count)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [b.shuffle_vector(x, y, both(list(range(both.count)))) for x, y in pairs]
    return parts[0]


def _on_gaps(add: Add) -> Any:
    def add_column(b: Any, total: Value, query: Value, low: Value, high: Value = None) -> Value:
        nearest = low if high is None else _larger(b, low, _smaller(b, high, query))
        return add(b, total, b.fsub(nearest, query))

    return add_column


def _add_squares(b: Any, total: Value, gaps: Value) -> Value:
    return llvm(b, "fmuladd", gaps, gaps, total)


def _add_sizes(b: Any, total: Value, gaps: Value) -> Value:
    return b.fadd(total, llvm(b, "fabs", gaps))


def _keep_largest(b: Any, total: Value, gaps: Value) -> Value:
    return _larger(b, total, llvm(b, "fabs", gaps))


def _adding_powers(p: Value) -> Add:
    def add(b: Any, total: Value, gaps: Value) -> Value:
        quarters, size = b.fptosi(b.fmul(p, p.type(4)), I64), llvm(b, "fabs", gaps)
        square = b.fmul(size, size)
        factors = {
            16: lambda: b.fmul(square, square),
            8: lambda: square,
            4: lambda: size,
            2: lambda: llvm(b, "sqrt", size),
            1: lambda: llvm(b, "sqrt", llvm(b, "sqrt", size)),
        }
        power = cgutils.alloca_once_value(b, size.type(1.0))
        for bit, factor in factors.items():
            with b.if_then(cgutils.is_true(b, b.and_(quarters, I64(bit)))):
                b.store(b.fmul(b.load(power), factor()), power)  # type: ignore[no-untyped-call]
        return b.fadd(total, b.load(power))

    return add


def _larger(b: Any, x: Value, y: Value) -> Value:
    return b.select(b.fcmp_ordered(">", x, y), x, y)


def _smaller(b: Any, x: Value, y: Value) -> Value:
    return b.select(b.fcmp_ordered("<", x, y), x, y)
