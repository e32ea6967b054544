"""Distances that sum the gaps between two rows, column by column."""

import math
from typing import Annotated

from pydantic import Field

from knnlab import Array, column_sum

# A sum of powers in this range lost nothing that matters to underflow or overflow.
TINY, HUGE = 1e-140, 1e140


def _gap(x: float, y: float) -> float:
    return abs(x - y)


def _squared_gap(x: float, y: float) -> float:
    return (x - y) * (x - y)


def euclidean(a: Array, b: Array) -> float:
    """The straight-line distance: sqrt(sum((a - b)²))."""
    total = column_sum(_squared_gap, a, b)
    return math.sqrt(total) if TINY < total < HUGE else _rescaled_norm(a, b, 2.0)


def manhattan(a: Array, b: Array) -> float:
    """The city-block distance: sum(|a - b|)."""
    return column_sum(_gap, a, b)


def chebyshev(a: Array, b: Array) -> float:
    """The largest difference in any column: max(|a - b|)."""
    largest = 0.0
    for i in range(len(a)):
        gap = abs(a[i] - b[i])
        largest = gap if gap > largest else largest
    return largest


def minkowski(a: Array, b: Array, *, p: Annotated[float, Field(gt=0)] = 2.0) -> float:
    """sum(|a - b|^p)^(1/p): Manhattan at p=1, Euclidean at p=2, Chebyshev at p=inf."""
    if p == 1:
        return manhattan(a, b)
    if p == 2:
        return euclidean(a, b)
    if p == math.inf:
        return chebyshev(a, b)
    total = 0.0
    for i in range(len(a)):
        total += abs(a[i] - b[i]) ** p
    return total ** (1 / p) if TINY < total < HUGE else _rescaled_norm(a, b, p)


def _rescaled_norm(a: Array, b: Array, p: float) -> float:
    """The p-norm of a - b, for gaps whose powers would overflow or underflow."""
    largest = chebyshev(a, b)
    if largest == 0 or largest == math.inf:
        return largest
    total = 0.0
    for i in range(len(a)):
        total += (abs(a[i] - b[i]) / largest) ** p
    return float(largest * total ** (1 / p))


def canberra(a: Array, b: Array) -> float:
    """sum(|a - b| / (|a| + |b|)), where 0/0 counts as 0."""
    return column_sum(_relative_gap, a, b)


def _relative_gap(x: float, y: float) -> float:
    size = abs(x) + abs(y)
    return abs(x - y) / (size + (size == 0))
