"""Ordinary kriging: the weights that best predict a random surface from the neighbours.

Two rows at a Euclidean distance d, in units of that between typical training rows, covary by

    (1 - smoothness) / (1 + d)  +  smoothness / (1 + d²),

and each target has noise of its own. With K the neighbours' covariances and k their covariances
with the query, the weights solve (K + noise I) w = k + m 1, where m makes them sum to 1.

Queries are solved LANES at a time. The last axis of each working array is the query, so the inner
loops fill the processor's vectors, and no query's sums depend on the others.
"""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from knnlab import Array, Near, Registry, compiled, spread

LANES = 32
MAX_CELLS = 4_000_000  # of a thread's working arrays; a large system gets fewer lanes
SAMPLE = 500  # rows whose distances give the typical one


def kriging(
    near: Near,
    *,
    noise: Annotated[float, Field(ge=1e-6, le=1e6)] = 0.1,
    smoothness: Annotated[float, Field(ge=0, le=1)] = 0.0,
    nearest: Annotated[int, Field(ge=1)] | None = None,
) -> Array:
    """Weights that allow for how near the neighbours are to each other, as well as to the query.

    More `noise` evens the weights out, and `smoothness` near 1 suits a target without kinks.
    The time grows with k³, so `nearest` limits the neighbours that get any weight.
    """
    rows = np.array(near.rows[:, :nearest], np.int64, order="C")
    queries = np.array(near.queries, np.float64, order="C")
    reference = np.ascontiguousarray(near.reference)
    k, width = rows.shape[1], reference.shape[1]
    units = np.full(len(rows), typical_distance(reference))
    lanes = max(1, min(LANES, len(rows), MAX_CELLS // (k * (k + width))))
    weights = np.zeros(near.rows.shape)

    def work(start: int, stop: int) -> None:
        some = slice(start * lanes, stop * lanes)
        given = rows[some], queries[some], reference, units[some]
        _weigh(*given, noise, smoothness, lanes, weights[some])

    spread(work, -(-len(rows) // lanes), least=1 + 50_000 // (k * k * (k + width)), most=64)
    return weights


def typical_distance(rows: Array) -> float:
    """The median distance between unequal rows, among pairs of a sample."""
    sample = np.asarray(rows[:: -(-len(rows) // SAMPLE)], np.float64)
    gaps = sample - np.roll(sample, len(sample) // 2, axis=0)
    if not gaps.any():
        return 1.0
    largest = np.abs(gaps).max()  # dividing by it keeps the squares within range
    distances = np.sqrt(np.square(gaps / largest).sum(axis=1))
    return float(largest * np.median(distances[distances > 0]))


@compiled
def _weigh(
    rows: Array,
    queries: Array,
    reference: Array,
    units: Array,
    noise: float,
    smoothness: float,
    lanes: int,
    weights: Array,
) -> None:
    k, width = rows.shape[1], reference.shape[1]
    points = np.zeros((k + 1, (width + 3) // 4 * 4, lanes))  # the neighbours, and then the query
    system = np.zeros((k + 2, k, lanes))  # K, and then k and 1 as further rows
    for start in range(0, len(rows), lanes):
        used = min(lanes, len(rows) - start)
        for lane in range(used):
            query = start + lane
            first, scale = rows[query, 0], 1 / units[query]
            # Measured from the nearest row, so that a large offset or a far query costs no digits.
            for c in range(width):
                points[k, c, lane] = (queries[query, c] - reference[first, c]) * scale
            for n in range(k):
                row = rows[query, n]
                for c in range(width):
                    points[n, c, lane] = (reference[row, c] - reference[first, c]) * scale
        for i in range(k + 1):
            for j in range(i):
                _covary(points, i, j, smoothness, system)
        for i in range(k):
            for lane in range(lanes):
                system[i, i, lane], system[k + 1, i, lane] = 1 + noise, 1.0
        _factor(system)
        solution = _solve(system)
        for lane in range(used):
            for n in range(k):
                weights[start + lane, n] = solution[n, lane]


@compiled
def _covary(points: Array, i: int, j: int, smoothness: float, system: Array) -> None:
    """Set entry (i, j) of `system` to the covariance of those two points."""
    out = system[i, j]
    for lane in range(len(out)):
        out[lane] = 0.0
    for c in range(0, points.shape[1], 4):
        for lane in range(len(out)):
            w = points[i, c, lane] - points[j, c, lane]
            x = points[i, c + 1, lane] - points[j, c + 1, lane]
            y = points[i, c + 2, lane] - points[j, c + 2, lane]
            z = points[i, c + 3, lane] - points[j, c + 3, lane]
            out[lane] += (w * w + x * x) + (y * y + z * z)
    for lane in range(len(out)):
        square = out[lane]
        out[lane] = (1 - smoothness) / (1 + math.sqrt(square)) + smoothness / (1 + square)


@compiled
def _factor(system: Array) -> None:
    """Cholesky's factor, in place, with reciprocals on its diagonal. Further rows are solved."""
    rows, size, lanes = system.shape
    for i in range(rows):
        for j in range(min(i + 1, size)):
            out = system[i, j]
            for c in range(0, j - 3, 4):
                for lane in range(lanes):
                    w = system[i, c, lane] * system[j, c, lane]
                    x = system[i, c + 1, lane] * system[j, c + 1, lane]
                    y = system[i, c + 2, lane] * system[j, c + 2, lane]
                    z = system[i, c + 3, lane] * system[j, c + 3, lane]
                    out[lane] -= (w + x) + (y + z)
            for c in range(j - j % 4, j):
                for lane in range(lanes):
                    out[lane] -= system[i, c, lane] * system[j, c, lane]
            if j < i:
                for lane in range(lanes):
                    out[lane] *= system[j, j, lane]
            else:
                for lane in range(lanes):
                    out[lane] = 1 / math.sqrt(out[lane])


@compiled
def _solve(system: Array) -> Array:
    """The weights. With L the factor, the last rows hold a = L⁻¹k and b = L⁻¹1; L'w = a + m b."""
    k, lanes = system.shape[1:]
    solution, ones = system[k].copy(), system[k + 1]
    shortfall, per_unit = np.ones(lanes), np.zeros(lanes)
    for i in range(k):
        for lane in range(lanes):
            shortfall[lane] -= solution[i, lane] * ones[i, lane]
            per_unit[lane] += ones[i, lane] * ones[i, lane]
    for i in range(k - 1, -1, -1):
        for lane in range(lanes):
            right = solution[i, lane] + shortfall[lane] / per_unit[lane] * ones[i, lane]
            solution[i, lane] = right * system[i, i, lane]
        for j in range(i):
            for lane in range(lanes):
                solution[j, lane] -= solution[i, lane] * system[i, j, lane]
    return solution


def knnlab_register(registry: Registry) -> None:
    registry.aggregator(kriging, weights=True, signed=True)
