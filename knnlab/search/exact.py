"""The nearest rows of one table under one distance."""

from functools import cached_property
from numbers import Real

import numpy as np

from knnlab.arrays import Array, RowView
from knnlab.errors import PluginError, UserError
from knnlab.plugins.plugin import Step
from knnlab.search.machine.function import loop_address
from knnlab.search.methods import plain
from knnlab.search.methods.best import Request
from knnlab.search.methods.copies import Copies, abound
from knnlab.search.methods.ladder import Ladder

MAX_ROWS = 2**31 - 1024  # kernels number rows with int32
# In cycles: plain scans that are over before a structure would be built, or, for the small table
# of a first try, long before another kernel would be compiled.
SMALL_WORK, SMALL_TABLE_WORK = 1e6, 1e7

# Until glibc has seen a block this large freed, it gives each search's memory back to the system,
# and faulting that in again takes a fifth of a sweep. This one is never touched, so it is free.
np.empty(30_000_000, np.uint8)


class ExactIndex:
    """Searches `reference`: C-contiguous, finite float64 (rows, columns), never changed.

    Structures are built when the queries so far, or the `expected_queries` in all, would repay
    them, and are kept. Several threads may query at once.
    """

    def __init__(
        self, reference: Array | RowView, distance: Step, expected_queries: int | None = None
    ) -> None:
        if len(reference) > MAX_ROWS:
            raise UserError(f"a search takes at most {MAX_ROWS:,} rows. Use a sample.")
        self.reference, self.distance = np.ascontiguousarray(reference, np.float64), distance
        self._expected, self._asked = expected_queries or 0, 0

    def query(self, queries: Array, k: int) -> tuple[Array, Array]:
        """(distances, rows), each (queries, k): nearest first, equal distances by lower row."""
        queries, (size, width) = np.ascontiguousarray(queries, np.float64), self.reference.shape
        if queries.shape[1:] != (width,) or not 1 <= k <= size:
            raise ValueError(f"no {k} nearest of {queries.shape} in {self.reference.shape}")
        self._asked += len(queries)
        total = max(self._asked, self._expected)
        small = SMALL_TABLE_WORK if size <= 256 else SMALL_WORK
        large = total > 4 and total * size * plain.pair_cost(width) > small and len(queries)
        if large and self._distinct:
            copies, index = self._distinct
            return copies.query(index.query, queries, k)
        request = Request(self.distance, self._loop, self.reference, queries, k)
        numbers = np.arange(len(queries))
        if large and 4 * k < size and self._ladder:
            numbers = self._ladder.search(request, numbers, max(0, total - self._asked))
        plain.search(request, numbers)
        return request.distances, request.rows

    @cached_property
    def _loop(self) -> int:
        return loop_address(self.distance)

    @cached_property
    def _distinct(self) -> "tuple[Copies, ExactIndex] | None":
        if not abound(self.reference):
            return None
        copies = Copies(self.reference)
        return copies, ExactIndex(copies.distinct, self.distance, self._expected)

    @cached_property
    def _ladder(self) -> Ladder | None:
        """The fast methods, which need the triangle inequality of a declared norm."""
        p = self.distance.trait(self.distance.plugin.norm)
        if p is not None and not (isinstance(p, Real) and float(p) > 0):
            raise PluginError(f"{self.distance.plugin} declares norm={p!r}, not a number above 0.")
        return Ladder(self.reference, self.distance, float(p)) if p and float(p) >= 1 else None
