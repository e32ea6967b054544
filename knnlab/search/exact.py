"""The exact engine: which method answers a call, and in what pieces a large call is taken."""

from numbers import Real
from typing import Any

import numpy as np

from knnlab.arrays import Array, RowView
from knnlab.errors import PluginError, UserError
from knnlab.plugins.plugin import Step
from knnlab.search.machine.function import loop_address
from knnlab.search.machine.table import Table
from knnlab.search.methods import plain
from knnlab.search.methods.duplicates import DistinctRows, has_many_duplicates
from knnlab.search.methods.selector import Selector
from knnlab.search.methods.top_k import Request, merged

MAX_ROWS = 2**31 - 1024  # kernels number rows with int32
# A plain scan of so few cycles is over before a structure would be built. For the small table of
# a first try, one of ten times as many is over long before another kernel would be compiled.
SMALL_WORK, SMALL_TABLE_WORK = 1e6, 1e7
SETTING_UP = 4e4  # cycles that a fast method spends in Python on any call
FEW = 16  # queries, which NumPy widens sooner than a table is made for them
BATCH_VALUES = 2**22  # of the queries that are widened at once
PART_VALUES = 2**26  # a wide table of over twice as many is searched in parts of this size
KEPT_BYTES = 2**29  # of structures, which its parts may always keep between calls


def build_index(
    reference: Array | RowView, distance: Step, expected_queries: int
) -> "ExactIndex | PartedIndex":
    table = _table(reference)
    size, width = table.shape
    if width >= 32 and size * width > 2 * PART_VALUES:
        return PartedIndex(table, distance, expected_queries)
    return ExactIndex(table, distance, expected_queries)


def measure(
    reference: Array | RowView, queries: Array | RowView, rows: Array, distance: Step
) -> Array:
    table, asked = _table(reference), Table.of(queries)
    fits = rows.ndim == 2 and asked.shape == (len(rows), table.shape[1])
    if not fits or (rows.size and not 0 <= rows.min() <= rows.max() < len(table)):
        raise ValueError(f"cannot measure {asked.shape} to rows {rows.shape} of {table.shape}")
    request = Request(distance, loop_address(distance, table), table, asked[:], rows.shape[1])
    if rows.size:
        plain.measure(request, np.array(rows, np.int32, order="C"))
    return request.distances


def _table(reference: Array | RowView) -> Table:
    if len(reference) > MAX_ROWS:
        raise UserError(f"a search takes at most {MAX_ROWS:,} rows. Use a sample.")
    return Table.of(reference)


def _check(queries: Array | RowView, k: int, reference: Table) -> None:
    size, width = reference.shape
    if queries.shape[1:] != (width,) or not 1 <= k <= size:
        raise ValueError(f"no {k} nearest of {queries.shape} in {reference.shape}")


class ExactIndex:
    """An index that builds a structure once the queries, past or expected, would repay it."""

    def __init__(self, reference: Table, distance: Step, expected_queries: int) -> None:
        self.reference, self.distance = reference, distance
        self._expected, self._asked = expected_queries, 0
        self._loop = 0
        # The first large call examines the table, and sets at most one of the next two.
        self._examined = False
        self._distinct: tuple[DistinctRows, ExactIndex] | None = None
        self.selector: Selector | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy builds its own structures, since they hold addresses and locks."""
        return ExactIndex, (self.reference, self.distance, 0)

    def query(self, queries: Array | RowView, k: int) -> tuple[Array, Array]:
        _check(queries, k, self.reference)
        self._expected = max(self._expected, self._asked + len(queries))
        if len(queries) <= FEW:
            return self._answer(np.ascontiguousarray(queries, np.float64), k)
        asked = Table.of(queries)
        batches = -(-len(asked) // max(4096, BATCH_VALUES // asked.shape[1]))
        if batches <= 1:
            return self._answer(asked[:], k)
        distances, rows = np.empty((len(asked), k)), np.empty((len(asked), k), np.int64)
        for batch in range(batches):
            some = slice(batch * len(asked) // batches, (batch + 1) * len(asked) // batches)
            distances[some], rows[some] = self._answer(asked[some], k)
        return distances, rows

    @property
    def nbytes(self) -> int:
        """The memory that its larger structures hold."""
        if self._distinct:
            return self._distinct[1].nbytes
        return self.selector.nbytes if self.selector else 0

    def _answer(self, queries: Array, k: int) -> tuple[Array, Array]:
        size, width = self.reference.shape
        self._asked += len(queries)
        small = SMALL_TABLE_WORK if size <= 256 else SMALL_WORK
        each = size * plain.pair_cost(width)
        worth_building = self._expected > 4 and self._expected * each > small
        large = worth_building and len(queries) * each > SETTING_UP
        if large and not self._examined:
            self._examine()
        if large and self._distinct:
            distinct, index = self._distinct
            return distinct.query(index.query, queries, k)
        self._loop = self._loop or loop_address(self.distance, self.reference)
        request = Request(self.distance, self._loop, self.reference, queries, k)
        numbers = np.arange(len(queries))
        if large and 4 * k < size and self.selector:
            numbers = self.selector.search(request, numbers, max(0, self._expected - self._asked))
        if len(numbers):
            plain.search(request, numbers)
        return request.distances, request.rows

    def _examine(self) -> None:
        p = self.distance.trait(self.distance.plugin.norm)
        if p is not None and not (isinstance(p, Real) and float(p) > 0):
            raise PluginError(f"{self.distance.plugin} declares norm={p!r}, not a number above 0.")
        if has_many_duplicates(self.reference):
            distinct = DistinctRows(self.reference)
            self._distinct = distinct, ExactIndex(distinct.table, self.distance, self._expected)
        elif p and float(p) >= 1:  # the fast methods need the triangle inequality
            self.selector = self.selector or Selector(self.reference, self.distance, float(p))
        self._examined = True


class PartedIndex:
    """An index of a table so large that structures for all of it might not fit in memory.

    It searches one part after another. Parts keep their structures up to a quarter of the table's
    own bytes, and the rest build theirs again for each call.
    """

    def __init__(self, reference: Table, distance: Step, expected_queries: int) -> None:
        self.reference, self.distance = reference, distance
        size, width = reference.shape
        each = -(-size // -(-size * width // PART_VALUES))
        self.parts = {
            start: ExactIndex(
                reference.view(slice(start, start + each)), distance, expected_queries
            )
            for start in range(0, size, each)
        }

    def query(self, queries: Array | RowView, k: int) -> tuple[Array, Array]:
        room = max(KEPT_BYTES, self.reference.nbytes // 4)
        _check(queries, k, self.reference)
        found = np.empty((len(queries), 0)), np.empty((len(queries), 0), np.int64)
        for start in self.parts:
            part = self.parts[start]
            distances, rows = part.query(queries, min(k, len(part.reference)))
            found = merged([found, (distances, rows + start)], k)
            if part.nbytes > room:
                self.parts[start] = ExactIndex(part.reference, self.distance, 0)
            else:
                room -= part.nbytes
        return found
