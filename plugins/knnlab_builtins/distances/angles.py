"""Distances by the angle between two rows, which ignore their lengths."""

import math

import numpy as np

from knnlab import Array, column_sum, compiled
from knnlab_builtins.distances.norms import HUGE, TINY


def cosine(a: Array, b: Array) -> float:
    """1 - cos(angle between the rows). A row of zeros is at 1 from every row."""
    ab, aa, bb = column_sum(_three_products, a, b)
    if not (TINY < aa < HUGE and TINY < bb < HUGE):
        ab, aa, bb = _products(a, b, _unit_scale(a), _unit_scale(b), False)
    return _one_minus_cosine(ab, aa, bb)


def correlation(a: Array, b: Array) -> float:
    """1 - Pearson's r of the two rows. A constant row is at 1 from every row."""
    ab, aa, bb = _products(a, b, 1.0, 1.0, True)
    if not (TINY < aa < HUGE and TINY < bb < HUGE):
        ab, aa, bb = _products(a, b, _unit_scale(a), _unit_scale(b), True)
    return _one_minus_cosine(ab, aa, bb)


@compiled
def _product(x: float, y: float) -> float:
    return x * y


def _three_products(x: float, y: float) -> tuple[float, float, float]:
    return x * y, x * x, y * y


def _one_minus_cosine(ab: float, aa: float, bb: float) -> float:
    distance = 1.0 - ab / math.sqrt(aa * bb) if aa and bb else 1.0
    return 0.0 if distance < 0 else distance


def _products(
    a: Array, b: Array, scale_a: float, scale_b: float, centred: bool
) -> tuple[float, float, float]:
    """a·b, a·a and b·b, after scaling each row and, if `centred`, taking off its mean."""
    # Centring starts from the first value, so a constant row gives exact zeros.
    first_a = first_b = mean_a = mean_b = ab = aa = bb = 0.0
    if centred:
        first_a, first_b = a[0] * scale_a, b[0] * scale_b
        for i in range(len(a)):
            mean_a += a[i] * scale_a - first_a
            mean_b += b[i] * scale_b - first_b
        mean_a, mean_b = mean_a / len(a), mean_b / len(a)
    for i in range(len(a)):
        x = a[i] * scale_a - first_a - mean_a
        y = b[i] * scale_b - first_b - mean_b
        ab += x * y
        aa += x * x
        bb += y * y
    return ab, aa, bb


def _unit_scale(a: Array) -> float:
    """A power of two that brings the largest value near 1."""
    largest = 1e-300
    for i in range(len(a)):
        largest = abs(a[i]) if abs(a[i]) > largest else largest
    return math.ldexp(1.0, -math.frexp(largest)[1])


@compiled
def directions(rows: Array) -> Array:
    """The rows, scaled to length 1. A row of zeros has no direction, and becomes NaN."""
    units = np.empty(rows.shape)
    for i in range(len(rows)):
        row, unit = rows[i], units[i]
        squares = column_sum(_product, row, row)
        if TINY < squares < HUGE:
            scale = 1 / math.sqrt(squares)
            for c in range(len(row)):
                unit[c] = row[c] * scale
        else:
            _extreme_direction(row, unit)
    return units


@compiled
def _extreme_direction(row: Array, unit: Array) -> None:
    """The direction of a row whose squares would overflow or underflow."""
    largest = 0.0
    for value in row:
        largest = abs(value) if abs(value) > largest else largest
    for c in range(len(row)):
        unit[c] = row[c] / largest
    length = math.sqrt(column_sum(_product, unit, unit))
    for c in range(len(row)):
        unit[c] /= length


def centred_directions(rows: Array) -> Array:
    """The directions of the rows, once each has lost its own mean."""
    with np.errstate(all="ignore"):
        shifted = rows - rows[:, :1]
        return directions(shifted - shifted.mean(axis=1, keepdims=True))
