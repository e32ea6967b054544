"""Distances that sum the gaps between two rows, column by column."""

import math
from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from knnlab import Array

# A sum of powers in this range lost nothing that matters to underflow or overflow.
TINY, HUGE = 1e-140, 1e140


def column_sum(term: Callable[[float, float], float], a: Array, b: Array) -> float:
    """Sum `term` over the columns of two rows.

    Eight running sums fill a vector register, where a single one would wait on each addition.
    Their order is fixed, so every processor gives the same bits.
    """
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
    for block in range(len(a) // 8):
        i = 8 * block
        s0, s1 = s0 + term(a[i], b[i]), s1 + term(a[i + 1], b[i + 1])
        s2, s3 = s2 + term(a[i + 2], b[i + 2]), s3 + term(a[i + 3], b[i + 3])
        s4, s5 = s4 + term(a[i + 4], b[i + 4]), s5 + term(a[i + 5], b[i + 5])
        s6, s7 = s6 + term(a[i + 6], b[i + 6]), s7 + term(a[i + 7], b[i + 7])
    total = ((s0 + s1) + (s2 + s3)) + ((s4 + s5) + (s6 + s7))
    for i in range(len(a) // 8 * 8, len(a)):
        total += term(a[i], b[i])
    return total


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
    return abs(x - y) / (size if size else 1.0)
