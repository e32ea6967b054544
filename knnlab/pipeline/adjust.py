"""Correct each neighbour's target for how that row differs from the query.

An adjuster is an additive model g of the target. For numbers, a neighbour x with target y counts
as y + g(query) - g(x), and any aggregator can average that.

For classes, g gives each class's log-odds against the rest, and p its probability. A neighbour's
residual is y - p(x), where y is 1 for its class and 0 for the others. With the aggregator's weights
w, which sum to 1, the neighbours move the query's log-odds by one damped Newton step:

    g(query) + sum(w (y - p)) / (sum(|w| p (1 - p)) / sum(|w|) + 0.03)

The probabilities of those log-odds are then scaled to sum to 1.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset, Rows
from knnlab.io.column import Column
from knnlab.pipeline import tally
from knnlab.pipeline.aggregate import Weights, parts, run_tally, weigh
from knnlab.pipeline.near import Near
from knnlab.pipeline.predictions import Predictions
from knnlab.plugins import returns
from knnlab.plugins.plugin import Step
from knnlab.search.machine.compiled import compiled

_BLOCK_CELLS = 1 << 21  # of effects that are worked out at a time
_DAMPING = 0.03  # bounds the step where the adjuster is sure of every neighbour
_FARTHEST = 35.0  # log-odds past this would round a probability to 0 or 1


def plain_features(rows: Rows) -> list[Column]:
    """The features that adjusters and baselines see: numbers, dates and categories."""
    return [column for column in rows.features if column.kind in ("number", "date", "category")]


def raw_matrix(columns: Sequence[Column], positions: Array) -> Array:
    """(rows, columns) before any encoding: a code for a category, and NaN for a gap."""
    matrix = np.empty((len(columns), len(positions)))
    for out, column in zip(matrix, columns, strict=True):
        out[:] = column.values.take(positions)
        if column.kind == "category":
            out[out < 0] = np.nan
    return np.ascontiguousarray(matrix.T)


def fit_on_raw_rows(step: Step, data: Dataset, train: Array, targets: Array, seed: int) -> Any:
    """Fit an adjuster or a baseline on the rows `train`, which have these `targets`."""
    columns = plain_features(data)
    order = np.argsort(train)  # the seeded order, so that sampling never meets a sorted file
    return step(
        raw_matrix(columns, train[order]),
        targets=targets[order],
        labels=data.labels,
        categories=tuple(len(column.levels) for column in columns),
        seed=seed,
    )


class Adjustment:
    """A fitted adjuster, with what it leaves of its training rows' targets."""

    def __init__(self, step: Step, fitted: Any, data: Dataset, train: Array, targets: Array):
        self.step = step
        self.fitted = returns.function(step, fitted)
        self._data, self._train, self._targets = data, train, targets
        self._classes = (len(data.labels),) if data.labels else ()

    def effects(self, rows: Rows, positions: Array) -> Array:
        """(rows, columns), or (rows, columns, classes): each column's part in g."""
        raw = raw_matrix(plain_features(rows), positions)
        if not raw.shape[1]:  # the table holds only text and vectors
            return np.zeros((*raw.shape, *self._classes))
        found = self.step.guard(self.fitted, raw)
        return returns.finite(self.step, found, (*raw.shape, *self._classes))

    def totals(self, rows: Rows, positions: Array) -> Array:
        """g of those rows: (rows,), or (rows, classes)."""
        columns = plain_features(rows)
        totals = np.empty((len(positions), *self._classes))
        size = max(_BLOCK_CELLS // max(len(columns) * math.prod(self._classes), 1), 1)
        for start in range(0, len(positions), size):
            block, out = positions[start : start + size], totals[start : start + size]
            if hasattr(self.fitted, "total"):
                found = self.step.guard(self.fitted.total, raw_matrix(columns, block))
                out[:] = returns.finite(self.step, found, out.shape)
            else:
                out[:] = self.effects(rows, block).sum(axis=1)
        return totals

    @cached_property
    def explained(self) -> Array:
        """g of the training rows or, for classes, p."""
        totals = self.totals(self._data, self._train)
        return logistic(totals) if self._classes else totals

    @cached_property
    def residuals(self) -> Array:
        residuals = -self.explained
        if self._classes:
            residuals[np.arange(len(residuals)), self._targets] += 1
        else:
            residuals += self._targets
        return residuals

    def vote(
        self,
        step: Step,
        near: Near,
        sizes: Array,
        totals: Array,
        lowest: bool,
        known: Weights | None,
    ) -> Predictions:
        """The classes and probabilities of queries whose g is `totals`, weighted by `step`."""
        found = Predictions.empty(sizes.shape[1], len(totals), near.classes, probabilities=True)
        for ks, queries, own_sizes, part in parts(step, near, sizes):
            weights = weigh(step, part, queries, known)
            moved = self._moved(step, weights, part, own_sizes, totals[queries])
            probabilities = moved / moved.sum(axis=2, keepdims=True)
            winners = tally.winners(probabilities, part.targets, lowest)
            found.put(Predictions(winners, probabilities), queries, ks)
        return found

    def votes_cast(self, step: Step, weights: Array, near: Near, totals: Array) -> Array:
        """(neighbours, classes) for one query: votes whose weighted mean is its probabilities.

        Each is the query's p plus a share of the neighbour's residual. The Newton step sets that
        share, which is the same for all neighbours.
        """
        sizes = np.array([[len(weights)]])
        [[moved]] = self._moved(step, weights[None].copy(), near, sizes, totals[None])
        start, residuals = logistic(totals), self.residuals[near.rows[0]]
        mean = weights @ residuals / weights.sum()
        share = np.divide(moved - start, mean, out=np.zeros_like(mean), where=mean != 0)
        return np.asarray((start + share * residuals) / moved.sum())

    def _moved(self, step: Step, weights: Array, near: Near, sizes: Array, totals: Array) -> Array:
        """(ks, queries, classes): each class's probability after the Newton step."""
        out = np.empty((sizes.shape[1], *totals.shape))
        rows = np.ascontiguousarray(near.rows)
        run_tally(step, _step, weights, rows, near.targets, sizes, self.explained, totals, out)
        return logistic(out)


def logistic(log_odds: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-log_odds.clip(-_FARTHEST, _FARTHEST))))


@compiled
def _step(
    start: int,
    stop: int,
    weights: Array,
    least: float,
    rows: Array,
    codes: Array,
    sizes: Array,
    explained: Array,
    totals: Array,
    out: Array,
) -> bool:
    """The log-odds after the Newton step, for every k. It works as the kernels in `tally` do."""
    classes = totals.shape[1]
    slope, curvature = np.empty(classes), np.empty(classes)
    for query in range(start, stop):
        wanted = sizes[query % len(sizes)]
        slope[:] = 0
        curvature[:] = 0
        total, size, taken = 0.0, 0.0, 0
        for index in range(len(wanted)):
            while taken < wanted[index]:
                weight, row = weights[query, taken], rows[query, taken]
                if not least <= weight < np.inf:
                    return False
                for code in range(classes):
                    p = explained[row, code]
                    slope[code] -= weight * p
                    curvature[code] += abs(weight) * p * (1 - p)
                slope[codes[query, taken]] += weight
                total += weight
                size += abs(weight)
                taken += 1
            if total <= 0:
                return False
            for code in range(classes):
                move = slope[code] / total / (curvature[code] / size + _DAMPING)
                out[index, query, code] = totals[query, code] + move
    return True
