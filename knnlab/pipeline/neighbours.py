"""Search once, at the largest k, in batches of bounded size, under the rule for equal distances."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.pipeline.near import Near
from knnlab.plugins.plugin import Step
from knnlab.search.reference import Reference

CELLS = 1 << 20  # queries × neighbours in one batch


@dataclass(frozen=True, eq=False)
class Batch:
    positions: Array | slice  # of its queries, among all that were asked
    near: Near
    sizes: Array  # (queries, ks): how many neighbours each k takes; one row, if it is k for all


class Searcher:
    """The rows `train` of `data`, as `reference` holds them, ready for queries."""

    def __init__(
        self,
        reference: Reference,
        data: Dataset,
        train: Array,
        distance: Step,
        ties: str,
        expected_queries: int | None = None,
    ) -> None:
        from knnlab.search.index import build_index

        self.reference, self.train, self.ties = reference.fitted_for(distance), train, ties
        self.targets, self.labels = data.targets[train], data.labels
        classes = len(data.labels)
        self.class_sizes = np.bincount(self.targets, None, classes) if classes else np.zeros(0)
        self.index = build_index(self.reference.rows, distance, expected_queries)

    def batches(self, queries: Array, ks: Array, own: Array | None = None) -> Iterator[Batch]:
        """Every query is in one batch. `own` is the reference row that each must not find."""
        available = len(self.train) - (own is not None)
        # One more than k shows whether the k-th is tied, and gives kernels their bandwidth.
        width = min(int(ks[-1]) + 1, available)
        waiting = np.arange(len(queries))
        while len(waiting):
            unsettled = []
            pieces = min(-(-len(waiting) * width // CELLS), len(waiting))
            for positions in np.array_split(waiting, pieces) if pieces > 1 else [waiting]:
                distances, rows = self._search(queries, positions, width, own)
                if self.ties == "all" and width < available:
                    tied = distances[:, ks[-1] - 1] == distances[:, -1]
                    unsettled.append(positions[tied])
                    positions, distances, rows = positions[~tied], distances[~tied], rows[~tied]
                if len(positions):
                    yield self._batch(queries, positions, distances, rows, ks)
            waiting = np.concatenate(unsettled) if unsettled else waiting[:0]
            width = min(4 * width, available)

    def _search(
        self, queries: Array, positions: Array, width: int, own: Array | None
    ) -> tuple[Array, Array]:
        batch = queries if len(positions) == len(queries) else queries[positions]
        if own is None:
            return self.index.query(batch, width)
        distances, rows = self.index.query(batch, width + 1)
        keep = rows != own[positions, None]
        keep[keep.all(axis=1), -1] = False  # among enough duplicates, a row may not find itself
        return distances[keep].reshape(-1, width), rows[keep].reshape(-1, width)

    def _batch(
        self, queries: Array, positions: Array, distances: Array, rows: Array, ks: Array
    ) -> Batch:
        # Consecutive positions as a slice spare every later step a copy.
        first, last = int(positions[0]), int(positions[-1])
        at = slice(first, last + 1) if last - first + 1 == len(positions) else positions
        targets = self.targets.take(rows)
        shared = queries[at], self.reference.rows, self.labels, self.class_sizes
        near = Near(targets, distances, distances[:, -1], rows, *shared)
        return Batch(at, near, _tied_sizes(distances, ks) if self.ties == "all" else ks[None])


def _tied_sizes(distances: Array, ks: Array) -> Array:
    """For each k, the number of rows that are as near as the k-th."""
    width = distances.shape[1]
    ends = np.full(distances.shape, width)
    ends[:, :-1] = np.where(distances[:, :-1] < distances[:, 1:], np.arange(1, width), width)
    return np.ascontiguousarray(np.minimum.accumulate(ends[:, ::-1], axis=1)[:, width - ks])
