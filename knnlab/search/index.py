"""The interface that the rest of knnlab searches through. Importing it does not import Numba."""

from types import ModuleType
from typing import Protocol

import numpy as np

from knnlab.arrays import Array, RowView
from knnlab.plugins.plugin import Step
from knnlab.search.machine.compiled import late_import

KEPT_DTYPES = frozenset(map(np.dtype, (np.float16, np.float32, np.float64, np.uint8, np.int8)))


class Index(Protocol):
    """Finds the nearest rows of one table under one distance. Threads may share it."""

    def query(self, queries: Array | RowView, k: int) -> tuple[Array, Array]:
        """(distances, rows), each (queries, k): nearest first, equal distances by lower row."""


def build_index(
    reference: Array | RowView, distance: Step, expected_queries: int | None = None
) -> Index:
    """An exact index of `reference`, whose values must be finite and must never change.

    Rows in one of `KEPT_DTYPES` are read where they are, even in a file, and never copied whole.
    `expected_queries`, the number that all calls will bring, helps to judge what to build.
    """
    index: Index = _engine().build_index(reference, distance, expected_queries or 0)
    return index


def measure(
    reference: Array | RowView, queries: Array | RowView, rows: Array, distance: Step
) -> Array:
    """The distance from each query to its own `rows` of the reference. Both are (queries, n)."""
    return np.asarray(_engine().measure(reference, queries, rows, distance))


def distances_to(rows: Array | RowView, query: Array, distance: Step) -> Array:
    """The distance from one query to each of `rows`, in their order."""
    return np.asarray(measure(rows, query[None], np.arange(len(rows))[None], distance)[0])


def _engine() -> ModuleType:
    return late_import("knnlab.search.exact")
