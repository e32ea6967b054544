"""What an aggregator is given."""

from dataclasses import dataclass, replace

import numpy as np

from knnlab.arrays import Array


@dataclass(frozen=True, eq=False)
class Near:
    """The neighbours of a batch of queries, nearest first. Treat every array as read-only."""

    targets: Array  # (queries, neighbours): numbers, or class codes from 0
    distances: Array  # (queries, neighbours)
    beyond: Array  # (queries,): how far the next row is; the last neighbour's, if there is none
    rows: Array  # (queries, neighbours): positions in `reference`
    queries: Array  # (queries, columns), encoded and transformed
    reference: Array  # (training rows, columns), likewise
    labels: tuple[str, ...]  # each code's class; empty for regression
    class_sizes: Array  # (classes,): training rows in each

    @property
    def classes(self) -> int:
        """The number of classes."""
        return len(self.labels)

    def cut(self, size: int, queries: Array | slice = slice(None)) -> "Near":
        """The `size` nearest neighbours of some of the queries."""
        further = size < self.distances.shape[1]
        return replace(
            self,
            targets=np.ascontiguousarray(self.targets[queries, :size]),
            distances=np.ascontiguousarray(self.distances[queries, :size]),
            beyond=self.distances[queries, size] if further else self.beyond[queries],
            rows=self.rows[queries, :size],
            queries=self.queries[queries],
        )
