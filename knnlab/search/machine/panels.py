"""Lay points out as panels."""

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.jit import kernel
from knnlab.search.machine.lanes import LANES, SQUARE, aligned, at, transpose
from knnlab.search.machine.threads import BRIEF, spread

PADDING_KEY = 2**30  # every key of whole-number points is below this


def packed(points: Array, rows: Array, starts: Array | None = None) -> Array:
    """Panel i holds `points[rows[starts[i]:starts[i + 1]]]`. By default, panels are full."""
    padding = np.zeros(points.shape[1], points.dtype)
    if points.dtype.kind == "f":
        padding[:] = np.inf
    else:
        padding[0] = PADDING_KEY
    if starts is None:
        starts = np.minimum(np.arange(0, len(rows) + LANES, LANES), len(rows))
    panels = aligned((len(starts) - 1, len(padding), LANES), points.dtype)
    least = 1 + BRIEF // (2 * LANES * len(padding))
    spread(
        lambda i, j: _pack(points, rows, starts[i:], padding, panels[i:j]), len(panels), least=least
    )
    return panels


def readable_by_panel(rows: Array) -> Array:
    """A copy of row numbers that has memory after it, so that `LANES` can be loaded at any one."""
    return np.concatenate([rows, np.zeros(LANES, rows.dtype)])[: len(rows)]


@kernel
def _pack(points: Array, order: Array, starts: Array, padding: Array, panels: Array) -> None:
    width = points.shape[1]
    for i in range(len(panels)):
        members, size = at(order, starts[i]), starts[i + 1] - starts[i]
        panel, squared = at(panels, i), size - size % SQUARE if width >= SQUARE else 0
        for c in range(width if size < LANES else 0):
            filler = padding[c]
            for lane in range(LANES):
                panel[c * LANES + lane] = filler
        for c in range(0, width if squared else 0, SQUARE):
            first = c if c + SQUARE < width else width - SQUARE
            for lane in range(0, squared, SQUARE):
                to = at(panel, first * LANES + lane)
                transpose(to, at(at(points, 0), first), at(members, lane), width)
        for c in range(width if squared < size else 0):
            source, column = at(at(points, 0), c), at(panel, c * LANES)
            for lane in range(squared, size):
                column[lane] = source[members[lane] * width]
