"""The arithmetic of the shortlist: from queries and a panel to a key for each of its rows.

A key is the p-th power of an approximate distance (for p = inf, the distance), as an int32. It is
either a whole number or the bits of a float32, which sort alike, since none is negative.

For whole numbers the key is |q|² + |r|² - 2 q·r, and a point's first word holds its share of the
first two terms. An int16 query holds -2q. A byte query must be unsigned and holds 127 - q, so that
twice the product is 254 sum(r) - 2 q·r; the row's first word takes the 254 sum(r) off again.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from knnlab.search.machine.lanes import (
    FEATURES,
    I16,
    I32,
    I64,
    LANES,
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
# The powers that vectors can raise to, with products and square roots.
POWERS = (*(quarters / 4 for quarters in range(4, 32)), math.inf)

_BITS = 512 if "+avx512bw" in FEATURES else 256 if "+avx2" in FEATURES else 128  # of a register
_SUMS = 12 if _BITS < 512 and TRIPLE.startswith("x86") else 24  # of 16 registers, or of 32
# Whether one instruction multiplies and adds four pairs of bytes.
BYTES = ("+avx512vnni" if _BITS == 512 else "+avxvnni") in FEATURES

Add = Callable[[Any, Value, Value], Value]  # (builder, running sums, gaps) -> running sums


@primitive(types.void)
def row_keys(b: Any, keys: Value, panel: Value, query: Value, width: Value, p: Value) -> None:
    """The keys of one query for a panel of `width` columns."""
    _norms(b, keys, [panel], [query], width, p)


@primitive(types.void)
def box_keys(
    b: Any, keys: Value, lows: Value, highs: Value, query: Value, width: Value, p: Value
) -> None:
    """The keys of one query for the nearest point of each of `LANES` boxes."""
    _norms(b, keys, [lows, highs], [query], width, p)


@primitive(types.int64)
def tile_keys(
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
    """The keys of a tile of queries. Returns a bit for each query with a key within its limit."""
    slots = [b.sext(b.load(b.gep(tile, [I64(i)])), I64) for i in range(TILE)]
    queries = [b.gep(points, [b.mul(width, slot)]) for slot in slots]
    hits = cgutils.alloca_once_value(b, I64(0))

    def note(i: int, found: Value) -> None:
        while found.type.count * 32 > _BITS:  # down to one register, for one comparison
            half = found.type.count // 2
            found = llvm(b, "smin", part(b, found, 0, half), part(b, found, half, half))
        limit = splat(b, b.load(b.gep(limits, [slots[i]])), found.type.count)
        bits = b.bitcast(b.icmp_signed("<=", found, limit), ir.IntType(found.type.count))
        hit = b.zext(b.icmp_signed("!=", bits, bits.type(0)), I64)
        b.store(b.or_(b.load(hits), b.shl(hit, I64(i))), hits)

    if panel.type.pointee != I32:
        _norms(b, keys, [panel], queries, width, p, note)
        return b.load(hits)
    with b.if_then(b.not_(in_bytes)):
        column_sums(b, keys, [panel], queries, width, _add_products, note)
    if BYTES:
        with b.if_then(in_bytes):
            column_sums(b, keys, [panel], queries, width, _add_byte_products, note)
    return b.load(hits)


def _norms(
    b: Any, keys: Value, panels: Any, queries: Any, width: Value, p: Value, note: Any = None
) -> None:
    """Emit a loop for each common p, so that one compiled kernel serves them all."""
    done = b.append_basic_block()
    for power, add in ((2, _add_squares), (1, _add_sizes), (math.inf, _keep_largest)):
        with b.if_then(b.fcmp_ordered("==", p, p.type(power))):
            column_sums(b, keys, panels, queries, width, _on_gaps(add), note)
            b.branch(done)
    column_sums(b, keys, panels, queries, width, _on_gaps(_adding_powers(p)), note)
    b.branch(done)
    b.position_at_end(done)


def column_sums(
    b: Any, keys: Value, panels: Any, queries: Any, width: Value, add: Any, note: Any
) -> None:
    """Run over the columns with every sum in a register, taking as many lanes at once as fit."""
    kind = panels[0].type.pointee
    room = _SUMS * _BITS // (64 if kind == ir.DoubleType() else 32) // len(queries)
    lanes = min(LANES, 2 ** int(math.log2(room)))
    with cgutils.for_range_slice(b, I64(0), I64(LANES), I64(lanes)) as (lane, _):

        def column(c: Value) -> tuple[list[Value], list[Value]]:
            offset = b.add(b.mul(c, I64(LANES)), lane)
            values = [splat(b, b.load(b.gep(query, [c])), lanes) for query in queries]
            return [load(b, panel, lanes, offset) for panel in panels], values

        def first_words() -> list[Value]:
            [rows], values = column(I64(0))
            return [b.add(rows, value) for value in values]

        zeros = [ir.VectorType(kind, lanes)(None)] * len(queries)
        starts = first_words() if add is _add_products else zeros
        sums = [cgutils.alloca_once_value(b, start) for start in starts]
        with cgutils.for_range(b, width, start=I64(int(kind == I32))) as loop:
            rows, values = column(loop.index)
            for total, value in zip(sums, values, strict=True):
                b.store(add(b, b.load(total), value, *rows), total)
        for i, total in enumerate(sums):
            found = b.load(total)
            if add is _add_byte_products:
                found = b.add(first_words()[i], b.add(found, found))
            if keys.type.pointee == I32:
                if kind == ir.DoubleType():
                    found = b.fptrunc(found, ir.VectorType(ir.FloatType(), lanes))
                found = b.bitcast(found, ir.VectorType(I32, lanes))
            store(b, found, keys, b.add(lane, I64(i * LANES)))
            if note:
                note(i, found)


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
    words = ir.VectorType(I32, _BITS // 32)
    signature = ir.FunctionType(words, [words] * 3)  # from version 22, LLVM makes two of them bytes
    name = f"llvm.x86.avx512.vpdpbusd.{_BITS}"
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
