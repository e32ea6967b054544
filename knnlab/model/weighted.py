"""The neighbours behind a model's predictions, each listed once with its whole weight."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knnlab.arrays import Array
from knnlab.model.recipe import Member
from knnlab.pipeline.aggregate import parts, weigh
from knnlab.pipeline.neighbours import Neighbours
from knnlab.pipeline.pipeline import Pipeline
from knnlab.search.index import measure
from knnlab.search.machine.compiled import compiled


@dataclass(frozen=True, eq=False)
class Weighted:
    """Each array is (queries, neighbours), nearest first. A query's spare places have row -1."""

    rows: Array  # among the pipeline's training rows
    distances: Array
    weights: Array  # they sum to 1, or are NaN where the aggregator gives none

    @classmethod
    def of(cls, pipeline: Pipeline, batch: Neighbours) -> "Weighted":
        """One member's neighbours, for a batch that has one k."""
        step, width = pipeline.config.aggregator, int(batch.sizes.max())
        taken = np.arange(width) < batch.sizes
        weights = np.full((len(batch), width), np.nan)
        if step.plugin.weights:
            for _, queries, _, near in parts(step, pipeline.near(batch), batch.sizes):
                weights[queries, : near.rows.shape[1]] = weigh(step, near, queries)
            weights = np.where(taken, weights, 0)
            weights /= weights.sum(axis=1, keepdims=True)
        return cls(np.where(taken, batch.rows[:, :width], -1), batch.distances[:, :width], weights)

    @classmethod
    def gather(cls, queries: int, batches: Sequence[tuple[Array, "Weighted"]]) -> "Weighted":
        """Put batches together. Each comes with its places among that many `queries`."""
        if len(batches) == 1:
            return batches[0][1]
        shape = queries, max((part.rows.shape[1] for _, part in batches), default=0)
        whole = cls(np.full(shape, -1), np.zeros(shape), np.zeros(shape))
        for places, part in batches:
            for name, array in vars(part).items():
                getattr(whole, name)[places, : array.shape[1]] = array
        return whole


def merge(
    members: Sequence[Member], found: Sequence[Weighted], lead: Pipeline, queries: Array
) -> Weighted:
    """A blend's neighbours. `lead` measures them, from `queries` as it searches those."""
    rows = np.hstack([part.rows for part in found])
    weights = np.hstack([m.weight * part.weights for m, part in zip(members, found, strict=True)])
    width = _merge_repeats(rows, weights, np.full(len(lead.reference), -1, np.int32))
    rows, weights = rows[:, :width], weights[:, :width]
    distances = measure(lead.reference, queries, rows.clip(min=0), lead.config.distance)
    distances[rows < 0] = np.inf
    order = np.argsort(distances, axis=1, kind="stable")
    return Weighted(*(np.take_along_axis(a, order, axis=1) for a in (rows, distances, weights)))


@compiled
def _merge_repeats(rows: Array, weights: Array, places: Array) -> int:
    """Add up the weights of each query's repeated rows, in place. Returns the longest list."""
    longest = 0
    for query in range(len(rows)):
        size = 0
        for place in range(rows.shape[1]):
            row, weight = rows[query, place], weights[query, place]
            rows[query, place] = -1
            if row < 0:
                continue
            if places[row] < 0:
                places[row] = size
                rows[query, size], weights[query, size] = row, 0.0
                size += 1
            weights[query, places[row]] += weight
        for place in range(size):
            places[rows[query, place]] = -1
        longest = max(longest, size)
    return longest
