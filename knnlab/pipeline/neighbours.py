"""Search once, at the largest k, in batches of bounded size, under the rule for equal distances."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Rows
from knnlab.search.index import Index

CELLS = 1 << 20  # queries × neighbours in one batch


@dataclass(frozen=True, eq=False)
class Neighbours:
    """A batch of queries with their neighbours, nearest first."""

    source: Rows  # the table that holds the queries
    positions: Array  # (queries,): their positions in `source`
    places: Array  # (queries,): their places among all the queries that were asked
    queries: Array  # (queries, columns), as they were searched
    reference: Array  # (training rows, columns), likewise
    distances: Array  # (queries, neighbours)
    rows: Array  # (queries, neighbours): positions in `reference`
    sizes: Array  # (queries, ks): how many neighbours each k takes; one row, if it is k for all
    # What one configuration has worked out for this batch, and the next can use.
    shared: dict[Hashable, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.places)

    def at_k(self, column: int) -> "Neighbours":
        """The same batch, for one of its ks."""
        return replace(self, sizes=np.ascontiguousarray(self.sizes[:, column : column + 1]))

    def pieces(self, size: int) -> Iterator["Neighbours"]:
        """The same batch, `size` queries at a time."""
        if size >= len(self):
            yield self
            return
        for start in range(0, len(self), size):
            some = slice(start, start + size)
            names = "positions", "places", "queries", "distances", "rows"
            arrays = {name: getattr(self, name)[some] for name in names}
            sizes = self.sizes if len(self.sizes) == 1 else self.sizes[some]
            yield replace(self, sizes=sizes, shared={}, **arrays)


def search(
    index: Index, size: int, queries: Array, ks: Array, ties: str, own: Array | None
) -> Iterator[tuple[Array, tuple[Array, Array, Array]]]:
    """Yield each batch's places among `queries`, and its distances, rows and sizes.

    `index` has `size` rows. `own` holds each query's own row, if that is to be left out.
    """
    available = size - (own is not None)
    # One more than k shows whether the k-th is tied, and gives kernels their bandwidth.
    width = min(int(ks[-1]) + 1, available)
    waiting = np.arange(len(queries))
    while len(waiting):
        unsettled = []
        batches = min(math.ceil(len(waiting) * width / CELLS), len(waiting))
        for places in np.array_split(waiting, batches) if batches > 1 else [waiting]:
            batch = queries if len(places) == len(queries) else queries[places]
            distances, rows = _query(index, batch, width, None if own is None else own[places])
            if ties != "all":
                yield places, (distances, rows, ks[None])
                continue
            if width < available:  # a tie that runs past the last neighbour needs a wider search
                tied = distances[:, ks[-1] - 1] == distances[:, -1]
                unsettled.append(places[tied])
                places, distances, rows = places[~tied], distances[~tied], rows[~tied]
            if len(places):
                yield places, (distances, rows, _tied_sizes(distances, ks))
        if not unsettled:
            return
        waiting = np.concatenate(unsettled)
        width = min(4 * width, available)


def _query(index: Index, queries: Array, width: int, own: Array | None) -> tuple[Array, Array]:
    if own is None:
        return index.query(queries, width)
    distances, rows = index.query(queries, width + 1)
    keep = rows != own[:, None]
    keep[keep.all(axis=1), -1] = False  # among enough duplicates, a row may not find itself
    return distances[keep].reshape(-1, width), rows[keep].reshape(-1, width)


def _tied_sizes(distances: Array, ks: Array) -> Array:
    """For each k, the number of rows that are as near as the k-th."""
    width = distances.shape[1]
    ends = np.full(distances.shape, width)
    ends[:, :-1] = np.where(distances[:, :-1] < distances[:, 1:], np.arange(1, width), width)
    from_each_on = np.minimum.accumulate(ends[:, ::-1], axis=1)
    return np.ascontiguousarray(from_each_on[:, width - ks])
