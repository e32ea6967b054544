"""Lay points out as panels."""

from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.jit import inline, kernel
from knnlab.search.machine.lanes import LANES, SQUARE, aligned, at, prefetch, transpose
from knnlab.search.machine.threads import BRIEF, spread

IN_PLACE_BYTES = 2**25
AHEAD = 8  # points that are fetched from memory before their turn to move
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


def empty_points(count: int, width: int, dtype: Any) -> Array:
    """Room for `count` points, and for the padding with which `packed_in_place` follows them."""
    return aligned((count + -count % LANES, width), dtype)


def packed_in_place(points: Array, rows: Array) -> Array:
    """As `packed`, but a large array of `empty_points` is overwritten, which halves the memory."""
    if points.nbytes < IN_PLACE_BYTES:
        return packed(points, rows)
    unlisted = np.ones(len(points), np.bool_)
    unlisted[rows] = False
    order = np.concatenate([rows, np.flatnonzero(unlisted)], dtype=np.int32)
    _permute(points, order, np.empty(points.shape[1], points.dtype))
    panels = points.reshape(-1, points.shape[1], LANES)[: -(-len(rows) // LANES)]

    def work(i: int, j: int) -> None:
        panels[i:j] = packed(
            points, np.arange(i * LANES, min(j * LANES, len(rows)), dtype=np.int32)
        )

    spread(work, len(panels), most=1 + 2**19 // points[:LANES].nbytes)
    return panels


@kernel
def _permute(points: Array, order: Array, spare: Array) -> None:
    """Move `points[order[i]]` to place i, cycle by cycle. Each finished place points to itself."""
    size = points.strides[0]
    for start in range(len(order)):
        if order[start] == start:
            continue
        _copy(at(spare, 0), at(points, start), len(spare))
        place = ahead = start
        for _ in range(AHEAD):
            ahead = order[ahead]
        while order[place] != start:
            ahead, source = order[ahead], order[place]
            prefetch(np.int64(points.ctypes.data) + size * ahead, size)
            _copy(at(points, place), at(points, source), len(spare))
            order[place] = place
            place = source
        _copy(at(points, place), at(spare, 0), len(spare))
        order[place] = place


@inline
def _copy(target: Any, source: Any, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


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
