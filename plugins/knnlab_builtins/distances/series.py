"""Dynamic time warping, for rows that are series of equal length."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from knnlab import Array

STRIP = 24  # points of the panel that are taken at once, and stay in the fastest cache


def dtw(a: Array, panel: Array, *, window: Annotated[float, Field(ge=0, le=1)] = 1.0) -> Array:
    """Dynamic time warping: the root of the least sum of squared gaps along any warping path.

    A point may be matched with those up to ceil(window × length) places to either side, so
    a window of 0 is Euclidean.
    """
    length, rows = panel.shape
    band = min(math.ceil(window * length - 1e-9), length - 1)  # 0.07 * 100 is a little over 7
    # Cell (i, j) is the least cost of a path that ends by matching a[i] with point j. Only the last
    # cell of each diagonal is needed, so it is kept in costs[band + 1 + j - i]. Both ends of that
    # array lie outside the band, and stay infinite.
    costs = _infinite(2 * band + 3, rows)
    costs[band + 1] = 0.0
    for start in range(0, length, STRIP):
        stop = min(start + STRIP, length)
        for i in range(max(start - band, 0), min(stop + band, length)):
            value = a[i]
            for j in range(max(i - band, start), min(i + band + 1, stop)):
                place = band + 1 + j - i
                for row in range(rows):
                    gap = value - panel[j, row]
                    earlier = _least(costs[place, row], costs[place + 1, row])
                    costs[place, row] = gap * gap + _least(costs[place - 1, row], earlier)
    return np.asarray(np.sqrt(costs[band + 1]))


def _infinite(length: int, rows: int) -> Array:
    """An array of infinities that starts on a cache line, so that no vector straddles two."""
    room = np.full(length * rows + 8, np.inf)
    start = 8 - np.int64(room.ctypes.data) % 64 // 8
    return room[start : start + length * rows].reshape(length, rows)


def _least(x: float, y: float) -> float:
    """As `min`, but in a form that compiles to one vector instruction."""
    return x if x < y else y
