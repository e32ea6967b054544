"""An aggregator that fits a plane through the neighbours, and reads it off at the query.

A mean is biased wherever the neighbours lie to one side of the query. A weighted ridge regression
corrects that, and its answer is still a weighted sum of the neighbours' targets. With weights w
that sum to 1, rows B = sqrt(w) (x - centre) and r = query - centre, those weights are

    w + sqrt(w) B (B'B + penalty)^-1 r  =  w + sqrt(w) (BB' + penalty)^-1 B r,

so the system to solve is as small as the fewer of the columns and the neighbours.
"""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from knnlab import Array, Near, Registry, compiled, spread
from knnlab_builtins.aggregators import Kernel, distance_weighted


def local_linear(
    near: Near,
    *,
    ridge: Annotated[float, Field(ge=1e-6, le=1e6)] = 1.0,
    kernel: Kernel = "triangular",
) -> Array:
    """A linear fit to the neighbours, weighted as by distance_weighted, and read off at the query.

    A larger `ridge` flattens the fit towards their weighted mean or vote.
    """
    weights = np.array(distance_weighted(near, kernel=kernel), float, order="C")
    weights /= weights.sum(axis=1, keepdims=True)
    (count, k), width = weights.shape, near.reference.shape[1]
    rows, queries = np.array(near.rows, np.int64, order="C"), np.array(near.queries, order="C")
    reference = np.ascontiguousarray(near.reference)
    spread(
        lambda i, j: _tilt(weights[i:j], rows[i:j], queries[i:j], reference, ridge),
        count,
        least=1 + 1_000_000 // (k * width * min(k, width) + 1000),
    )
    return weights


@compiled
def _tilt(weights: Array, rows: Array, queries: Array, reference: Array, ridge: float) -> None:
    """Turn the weights of each query's mean into those of its fit, in place."""
    k, width = rows.shape[1], reference.shape[1]
    size, wide = min(k, width), width > k
    centre = np.empty(width)
    tall = np.empty((max(k, width), size))  # B, or B' if B is wide
    system, solution = np.empty((size, size)), np.empty(size)
    for q in range(len(queries)):
        own, query = weights[q], queries[q]
        # Measured from the query, so r is -centre, and a large offset costs no digits.
        for c in range(width):
            centre[c] = 0.0
        for n in range(k):
            row, weight = reference[rows[q, n]], own[n]
            for c in range(width):
                centre[c] += weight * (row[c] - query[c])
        for n in range(k):
            row, root = reference[rows[q, n]], math.sqrt(own[n])
            if wide:
                for c in range(width):
                    tall[c, n] = root * (row[c] - query[c] - centre[c])
            else:
                for c in range(width):
                    tall[n, c] = root * (row[c] - query[c] - centre[c])
        _gram(tall, system)

        # The neighbours' mean square distance: so the fit has no unit, and a far query cannot
        # extrapolate without bound.
        mean_square = 0.0
        for c in range(width):
            mean_square += centre[c] * centre[c]
        for i in range(size):
            mean_square += system[i, i]
        if not 1e-280 < mean_square < 1e280:
            continue
        for i in range(size):
            system[i, i] += ridge * mean_square / k
            solution[i] = 0.0 if wide else -centre[i]
        for c in range(width if wide else 0):
            offset = centre[c]
            for n in range(k):
                solution[n] -= tall[c, n] * offset
        _solve(system, solution)
        for n in range(k):
            tilt = solution[n] if wide else 0.0
            for c in range(0 if wide else width):
                tilt += tall[n, c] * solution[c]
            own[n] += math.sqrt(own[n]) * tilt


@compiled
def _gram(tall: Array, out: Array) -> None:
    """The lower triangle of `tall' tall`."""
    depth, size = tall.shape
    for i in range(size):
        for j in range(size):
            out[i, j] = 0.0
        for n in range(0, depth - 3, 4):  # four terms for each load and store of `out`
            w, x, y, z = tall[n, i], tall[n + 1, i], tall[n + 2, i], tall[n + 3, i]
            for j in range(i + 1):
                pair = w * tall[n, j] + x * tall[n + 1, j]
                out[i, j] += pair + (y * tall[n + 2, j] + z * tall[n + 3, j])
        for n in range(depth - depth % 4, depth):
            for j in range(i + 1):
                out[i, j] += tall[n, i] * tall[n, j]


@compiled
def _solve(system: Array, right: Array) -> None:
    """Solve in place. `system` is the lower triangle of a positive definite matrix."""
    for last in range(len(right) - 1, 0, -1):
        for i in range(last):
            factor = system[last, i] / system[last, last]
            right[i] -= factor * right[last]
            for j in range(i + 1):
                system[i, j] -= factor * system[last, j]
    for i in range(len(right)):
        for j in range(i):
            right[i] -= system[i, j] * right[j]
        right[i] /= system[i, i]


def knnlab_register(registry: Registry) -> None:
    registry.aggregator(local_linear, weights=True, signed=True)
