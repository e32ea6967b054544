"""Lay points out as panels: `LANES` rows, column by column."""

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.jit import kernel
from knnlab.search.machine.lanes import LANES, SQUARE, aligned, at, transpose
from knnlab.search.machine.threads import BRIEF, spread


def packed(points: Array, rows: Array, nowhere: Array, starts: Array | None = None) -> Array:
    """Panel i holds `points[rows[starts[i]:starts[i + 1]]]`; by default, panels are full.

    Spare lanes get the point `nowhere`, whose keys are above every limit.
    """
    if starts is None:
        starts = np.minimum(np.arange(0, len(rows) + LANES, LANES), len(rows))
    panels = aligned((len(starts) - 1, len(nowhere), LANES), points.dtype)
    least = 1 + BRIEF // (2 * LANES * len(nowhere))
    spread(
        lambda i, j: _pack(points, rows, starts[i:], nowhere, panels[i:j]), len(panels), least=least
    )
    return panels


@kernel
def _pack(points: Array, order: Array, starts: Array, nowhere: Array, panels: Array) -> None:
    width = points.shape[1]
    for i in range(len(panels)):
        members, size = at(order, starts[i]), starts[i + 1] - starts[i]
        panel, squared = at(panels, i), size - size % SQUARE if width >= SQUARE else 0
        for c in range(width if size < LANES else 0):
            filler = nowhere[c]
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
