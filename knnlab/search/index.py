"""The interface that the rest of knnlab searches through. Importing it does not import Numba."""

from typing import Protocol

import numpy as np

from knnlab.arrays import Array, RowView
from knnlab.plugins.plugin import Step


class Index(Protocol):
    """Finds the nearest rows of one table under one distance. Threads may share it."""

    def query(self, queries: Array, k: int) -> tuple[Array, Array]:
        """(distances, rows), each (queries, k): nearest first, equal distances by lower row."""


def build_index(
    reference: Array | RowView, distance: Step, expected_queries: int | None = None
) -> Index:
    """An exact index of `reference`, whose values must be finite and must never change.

    `expected_queries`, the number that all calls will bring, helps it to judge what to build.
    """
    from knnlab.search.exact import ExactIndex

    return ExactIndex(reference, distance, expected_queries)


def distances_to(rows: Array | RowView, query: Array, distance: Step) -> Array:
    """The distance from one query to each of `rows`, in their order."""
    [distances], [numbers] = build_index(rows, distance).query(query[None], len(rows))
    return np.asarray(distances[np.argsort(numbers)])
