"""Dynamic time warping, for rows that are series of equal length."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from knnlab import Array


def dtw(a: Array, panel: Array, *, window: Annotated[float, Field(ge=0, le=1)] = 1.0) -> Array:
    """Dynamic time warping: the root of the least sum of squared gaps along any warping path.

    A point may be matched with those up to ceil(window × length) places to either side, so
    a window of 0 is Euclidean.
    """
    length, rows = panel.shape
    band = min(math.ceil(window * length - 1e-9), length - 1)  # 0.07 * 100 is a little over 7
    # costs[band + 1 + j - i] is the least cost of a path that ends by matching a[i] with point j.
    # For each i it is overwritten from left to right, between two places that stay infinite.
    costs = np.full((2 * band + 3, rows), np.inf)
    costs[band + 1] = 0.0
    for i in range(length):
        value = a[i]
        for j in range(max(i - band, 0), min(i + band + 1, length)):
            place = band + 1 + j - i
            left, here, above = costs[place - 1], costs[place], costs[place + 1]
            points = panel[j]
            for row in range(rows):
                gap = value - points[row]
                here[row] = gap * gap + _least(left[row], _least(here[row], above[row]))
    return np.asarray(np.sqrt(costs[band + 1]))


def _least(x: float, y: float) -> float:
    """As `min`, but in a form that compiles to one vector instruction."""
    return x if x < y else y
