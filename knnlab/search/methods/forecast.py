"""Foresee, from a sample, whether a scan in bytes would beat one in int16.

Bytes halve the cost of the keys, and their larger errors lengthen the shortlists. Near a query, the
number of rows within a distance K grows about as K^m, where m is the rows' local dimension. A
shortlist reaches four errors past the k-th neighbour, so it holds k (1 + 4e / K)^m rows.
"""

import math

import numpy as np

from knnlab.arrays import Array
from knnlab.plugins.plugin import Step
from knnlab.search.machine.keys import TILE
from knnlab.search.machine.table import Table
from knnlab.search.methods.pivots import keys_to
from knnlab.search.methods.plain import pair_cost
from knnlab.search.methods.quantiser import Quantiser, sample, split_outliers

ROWS, QUERIES = 256, 8 * TILE  # in the sample
WORST = 1.3  # about how far the largest error exceeds the usual one


class ByteForecast:
    """A quantiser for bytes, and how a sample's points lie around a few of their own."""

    def __init__(self, reference: Table, distance: Step, p: float) -> None:
        self.size, self.width = reference.shape
        self.quantiser = Quantiser(reference, distance, p, np.int8)
        points, errors = self.quantiser.place(reference.view(sample(self.size, ROWS)))
        rows, _ = split_outliers(errors)
        self.sampled = len(rows)
        self._by_k: dict[int, tuple[float, float]] = {}
        if self.sampled < QUERIES:
            return
        queries = self.quantiser.as_queries(points[rows[:QUERIES]])
        keys = keys_to(self.quantiser, points, rows, queries).transpose(1, 0, 2)
        keys = np.sort(keys.reshape(QUERIES, -1))[:, 1 : self.sampled]  # less the query itself
        self.roots = self.quantiser.roots(keys) + 1
        self.nearest = _middle(self.roots[:, 0])
        # The median of m log(third / first) is about 1.15.
        self.dimension = 1.15 / max(math.log(_middle(self.roots[:, 2] / self.roots[:, 0])), 1e-4)
        self.error = _middle(errors[rows])

    def cycles(self, k: int) -> tuple[float, float]:
        """What bytes would save on one query's keys, and what they would spend on its shortlist."""
        if k not in self._by_k:
            self._by_k[k] = self._cycles(k) if self.sampled >= QUERIES else (0, math.inf)
        return self._by_k[k]

    def _cycles(self, k: int) -> tuple[float, float]:
        kth = self.nearest * (k * self.sampled / self.size) ** (1 / max(self.dimension, 1))
        growth = self.dimension * math.log1p(4 * WORST * self.error / kth)
        surplus = k * math.expm1(min(growth, 20))
        # The sample is about as dense as the pivots, so it shows the share of rows that they leave.
        unpruned = float((self.roots < 1.2 * self.nearest + kth).mean())
        return unpruned * self.size * self.width / 128, surplus * (80 + pair_cost(self.width))


def _middle(values: Array) -> float:
    return float(np.sort(values)[len(values) // 2])
