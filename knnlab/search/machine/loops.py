"""The loops that measure one query against listed rows, and the way that kernels call them.

`function.py` compiles a copy of one loop for each distance and dtype. Kernels call that copy by
its address, once for many rows. So kernels are compiled once, and a new distance costs only a loop.
The call uses Numba's own calling convention, which is not public. A `cfunc` cannot raise, and a
function passed as an argument adds 20 µs to each call of a kernel, as much as a one-row search.

A loop takes a `Source`, the address of the query, the listed rows and their count, where to put the
distances, and the `trace`. There it notes the query's address and the row that it is at, so that a
failure can be blamed on that pair.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from knnlab.search.machine.jit import inline
from knnlab.search.machine.lanes import I64, LANES, prefetch
from knnlab.search.machine.table import widen


class Source(NamedTuple):
    """Where a loop reads rows. These are addresses, so that one kernel serves every dtype."""

    base: int  # of a table
    order: int  # its `rows`, or 0
    width: int
    scratch: int  # room for a widened row, after that for a panel if the distance takes one


ROW = types.Array(types.float64, 1, "C", readonly=True)
PANEL = types.Array(types.float64, 2, "C", readonly=True)
_NUMBER, _ROWS, _OUT = types.int64, types.CPointer(types.int32), types.CPointer(types.float64)
_SOURCE = types.NamedUniTuple(types.int64, len(Source._fields), Source)
ARGUMENTS = (_SOURCE, _NUMBER, _ROWS, _NUMBER, _OUT, types.CPointer(types.int64))

AHEAD = 3072  # bytes of rows that are fetched from memory before their turn

# Each copy of a loop has its own values of these.
FUNCTION: Any = None
OPTIONS: tuple[Any, ...] = ()
ELEMENT: Any = None  # see `Table.element`
ITEMSIZE = 8


def measure_pairs(source: Source, query: int, rows: Any, n: int, out: Any, trace: Any) -> None:
    base, order, width, scratch = source
    a, size = _array_at(query, (width,)), ITEMSIZE * width
    consecutive = order == 0 and rows[n - 1] - rows[0] == n - 1  # the processor fetches those
    ahead, fetching = 1 + AHEAD // size, 0 if consecutive else n
    fetched = size if size < AHEAD else AHEAD
    trace[0] = query
    for i in range(ahead if ahead < fetching else fetching):
        prefetch(base + size * _position(order, rows[i]), fetched)
    for i in range(n):
        if i + ahead < fetching:
            prefetch(base + size * _position(order, rows[i + ahead]), fetched)
        trace[1] = rows[i]
        address = base + size * _position(order, rows[i])
        if ITEMSIZE < 8:
            widen(_pointer(scratch, 0.0), _pointer(address, ELEMENT), width)
            address = scratch
        out[i] = FUNCTION(a, _array_at(address, (width,)), *OPTIONS)


def measure_blocks(source: Source, query: int, rows: Any, n: int, out: Any, trace: Any) -> None:
    """For a distance in block form. Panels are always full, so that its loops have one length."""
    base, order, width, scratch = source
    a = _array_at(query, (width,))
    panel, wide = _pointer(scratch, 0.0), _pointer(scratch + 8 * LANES * width, 0.0)
    trace[0] = query
    for first in range(0, n, LANES):
        count = n - first if n - first < LANES else LANES
        for lane in range(LANES):
            row = rows[first + lane if lane < count else first]
            widen(wide, _pointer(base + ITEMSIZE * width * _position(order, row), ELEMENT), width)
            for c in range(width):
                panel[c * LANES + lane] = wide[c]
        trace[1] = rows[first]
        distances = FUNCTION(a, _array_at(scratch, (width, LANES)), *OPTIONS)
        if len(distances) != LANES:
            raise ValueError("it must return one distance for each row of the panel")
        for lane in range(count):
            out[first + lane] = distances[lane]


@inline
def _position(order: int, row: int) -> Any:
    """Where in a table's base a row is."""
    return _pointer(order, row)[row] if order else row


@intrinsic  # type: ignore[untyped-decorator]
def _pointer(_: Any, address: Any, element: Any) -> Any:
    """A pointer to values like `element`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(element)(address, element), generate


@intrinsic  # type: ignore[untyped-decorator]
def _array_at(_: Any, address: Any, shape: Any) -> Any:
    """A read-only float64 array over memory that Python keeps alive."""
    kind = ROW if len(shape) == 1 else PANEL

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array = context.make_array(kind)(context, builder)
        lengths = cgutils.unpack_tuple(builder, values[1])
        strides = [*(builder.mul(length, I64(8)) for length in lengths[1:]), I64(8)]
        layout = {"shape": lengths, "strides": strides, "itemsize": I64(8)}
        data = builder.inttoptr(values[0], array.data.type)
        context.populate_array(array, data=data, meminfo=None, **layout)
        return array._getvalue()

    return kind(address, types.UniTuple(types.int64, len(shape))), generate


@intrinsic  # type: ignore[untyped-decorator]
def call_loop(_: Any, address: Any, arguments: Any) -> Any:
    """Call the compiled loop at `address`. What it raises, the caller raises."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        convention = context.call_conv
        kind = ir.PointerType(convention.get_function_type(types.none, ARGUMENTS))
        loop, given = builder.inttoptr(values[0], kind), cgutils.unpack_tuple(builder, values[1])
        status, _ = convention.call_function(builder, loop, types.none, ARGUMENTS, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(address, types.Tuple(ARGUMENTS)), generate
