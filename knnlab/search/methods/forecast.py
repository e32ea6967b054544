"""Foresee, from a sample, what pivots would prune and whether bytes would beat int16.

Bytes halve the cost of the keys, and their larger errors lengthen the shortlists. Near a query, the
number of rows within a distance K grows about as K^m, where m is the rows' local dimension. A
shortlist reaches four errors past the k-th neighbour, so it holds k (1 + 4e / K)^m rows. Of wide
rows, only those within two errors are measured.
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
WIDE = 96  # columns, from which on keys and measuring are so dear that more bounds are tried
WORST = 1.3  # about how far the largest error exceeds the usual one


class Survey:
    """How a sample of `points[rows]` lies around a few of its own. It needs `QUERIES` rows."""

    def __init__(self, quantiser: Quantiser, points: Array, rows: Array) -> None:
        rows = rows[sample(len(rows), ROWS)]
        queries = quantiser.as_queries(points[rows[:QUERIES]])
        keys = keys_to(quantiser, points, rows, queries).transpose(1, 0, 2)
        keys = np.sort(keys.reshape(QUERIES, -1))[:, 1 : len(rows)]  # less the query itself
        hidden = 1 if quantiser.whole else 0  # by rounding
        self.roots = quantiser.roots(keys.copy()) + hidden
        self.nearest = _middle(self.roots[:, 0])

    def unpruned(self, radius: float | None = None) -> float:
        """The share of rows that pivots would leave to a query with this radius, or a usual one.

        The sample is about as dense as the pivots, so their extents are a little over `nearest`.
        """
        reach = 1.2 * self.nearest + (0.8 * self.nearest if radius is None else radius)
        return float((self.roots < reach).mean())

    def dimension(self) -> float:
        """The rows' local dimension m. The median of m log(third / first) is about 1.15."""
        return 1.15 / max(math.log(_middle(self.roots[:, 2] / self.roots[:, 0])), 1e-4)


class ByteForecast:
    """A quantiser for bytes, and what a scan with it would cost."""

    def __init__(self, reference: Table, distance: Step, p: float) -> None:
        self.size, self.width = reference.shape
        self.quantiser = Quantiser(reference, distance, p, np.int8)
        points, errors = self.quantiser.place(reference.view(sample(self.size, ROWS)))
        rows, _ = split_outliers(errors)
        self.sampled = len(rows)
        self._by_k: dict[int, tuple[float, float]] = {}
        if self.sampled >= QUERIES:
            self.survey, self.error = Survey(self.quantiser, points, rows), _middle(errors[rows])

    def cycles(self, k: int) -> tuple[float, float]:
        """What bytes would save on one query's keys, and what they would spend on its shortlist."""
        if k not in self._by_k:
            self._by_k[k] = self._cycles(k) if self.sampled >= QUERIES else (0, math.inf)
        return self._by_k[k]

    def _cycles(self, k: int) -> tuple[float, float]:
        dimension, nearest = self.survey.dimension(), self.survey.nearest
        kth = nearest * (k * self.sampled / self.size) ** (1 / max(dimension, 1))
        growth = min(dimension * math.log1p(4 * WORST * self.error / kth), 20)
        listed = k * math.expm1(growth)
        measured = k * math.expm1(growth / 2) if self.width >= WIDE else listed
        saved = self.survey.unpruned(kth) * self.size * self.width / 128
        return saved, 80 * listed + pair_cost(self.width) * measured


def _middle(values: Array) -> float:
    return float(np.sort(values)[len(values) // 2])
