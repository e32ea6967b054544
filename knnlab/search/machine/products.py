"""The kernel behind `knnlab.project`."""

import numpy as np
from numba import types

from knnlab.arrays import Array
from knnlab.search.machine.jit import kernel
from knnlab.search.machine.keys import TILE, column_sums, storing
from knnlab.search.machine.lanes import I64, LANES, Value, aligned, at, primitive
from knnlab.search.machine.threads import BRIEF, spread


def multiply(rows: Array, matrix: Array) -> Array:
    """`rows @ matrix`, for float64 arrays whose shapes agree."""
    inner, width = matrix.shape
    columns = np.zeros((width + -width % TILE, inner))
    columns[:width] = matrix.T
    out = np.empty((len(rows), width))

    def work(i: int, j: int) -> None:
        scratch = aligned((inner + TILE, LANES), np.float64)
        _multiply(rows[i * LANES : j * LANES], columns, scratch, out[i * LANES : j * LANES])

    panel_cost = LANES * (inner + 8) * (len(columns) + 8) // 8
    spread(work, -(-len(rows) // LANES), least=1 + BRIEF // panel_cost)
    return out


@kernel
def _multiply(rows: Array, columns: Array, scratch: Array, out: Array) -> None:
    """Rows are turned into panels, so that vectors are full however narrow the matrix."""
    inner, width = rows.shape[1], out.shape[1]
    panel, sums = at(scratch, 0), at(scratch, inner)
    for start in range(0, len(rows), LANES):
        count = len(rows) - start if len(rows) - start < LANES else LANES
        for c in range(inner):
            for lane in range(LANES):
                panel[c * LANES + lane] = rows[start + lane, c] if lane < count else 0.0
        for first in range(0, width, TILE):
            _tile_products(sums, panel, at(columns, first), inner)
            for lane in range(count):
                for j in range(TILE if first + TILE < width else width - first):
                    out[start + lane, first + j] = sums[j * LANES + lane]


@primitive(types.void)
def _tile_products(b: Value, sums: Value, panel: Value, columns: Value, inner: Value) -> None:
    """The dot products of a panel with `TILE` columns. Each product is rounded, then added."""
    starts = [b.gep(columns, [b.mul(inner, I64(i))]) for i in range(TILE)]
    column_sums(b, [panel], starts, inner, _add_product, storing(b, sums))


def _add_product(b: Value, total: Value, weight: Value, values: Value) -> Value:
    return b.fadd(total, b.fmul(weight, values))
