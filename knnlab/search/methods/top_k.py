"""The top-k buffers. Every method's candidates are measured and sorted here, and only here."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import PluginError
from knnlab.plugins.plugin import Step
from knnlab.search.machine.jit import inline, routine
from knnlab.search.machine.lanes import LANES, RANKED, aligned, at, lowest_bit, rank, within
from knnlab.search.machine.loops import Source, call_loop
from knnlab.search.machine.table import Table
from knnlab.search.machine.threads import interruptible

ROUNDING = 1e-7  # as far below 0 as a formula such as 1 - cosine may land for equal rows
RUN = 128  # up to here, counting each pair's rank in vectors beats merging
MEASURED = 2  # where `trace` counts the rows measured, after the pair that the loop is at


class TopK(NamedTuple):
    """Each query's nearest rows so far, with one thread's scratch arrays."""

    source: Source
    loop: int  # its address
    queries: int  # likewise
    distances: Array  # (queries, k), in order of (distance, row)
    rows: Array
    held: Array  # how many of the k are filled
    done: Array
    new_distances: Array  # scratch, (2, room)
    new_rows: Array
    ranks: Array  # scratch, (3, RUN + RANKED)
    trace: Array


class _Scratch(threading.local):
    """One thread's scratch arrays. Making them anew would be much of the cost of a small call."""

    sizes = 0, 0

    def reserve(self, pairs: int, widened: int) -> None:
        if self.sizes != (pairs, widened):
            ranks = np.empty((3, RUN + RANKED), np.int32)
            self.for_sorting = np.empty((2, pairs)), np.empty((2, pairs), np.int64), ranks
            self.widened = aligned((widened,), np.float64)
            self.address, self.sizes = self.widened.ctypes.data, (pairs, widened)


_scratch = _Scratch()


class Request:
    """One call of `Index.query`. A method sets `done` for each query that it has answered."""

    def __init__(self, distance: Step, loop: int, reference: Table, queries: Array, k: int) -> None:
        self.distance, self.reference, self.queries, self.k = distance, reference, queries, k
        self.loop, count = loop, len(queries)
        self.distances, self.rows = np.empty((count, k)), np.empty((count, k), np.int64)
        self.done = np.zeros(count, np.bool_)
        self.held = np.zeros(count, np.int64)
        self._start = queries.ctypes.data
        self._shared = loop, self._start, self.distances, self.rows, self.held, self.done

    def run(self, kernel: Any, *arguments: Any) -> Any:
        """Call `kernel(top, *arguments)`, and blame the distance for what fails in it."""
        if self.distance.plugin.built_in:
            return self._call(kernel, arguments)
        return interruptible(lambda: self._call(kernel, arguments))

    def _call(self, kernel: Any, arguments: tuple[Any, ...]) -> Any:
        width, trace = self.reference.shape[1], np.zeros(3, np.int64)
        widened = (LANES + 1) * width if self.distance.plugin.block else width
        _scratch.reserve(max(1024, 2 * self.k) + LANES, widened)
        source = Source(*self.reference.addresses(), width, _scratch.address)
        try:
            return kernel(TopK(source, *self._shared, *_scratch.for_sorting, trace), *arguments)
        except Exception as error:
            if trace[0]:
                self._blame(trace, error)
            raise

    def _blame(self, trace: Array, error: Exception) -> None:
        a = self.queries[(trace[0] - self._start) // self.queries[0].nbytes]
        [b] = self.reference[trace[1:2]]
        with np.errstate(all="ignore"):  # in plain Python, a crash shows its line
            self.distance(a.copy(), b[:, None] if self.distance.plugin.block else b)
        pair = " and ".join(np.array2string(row, threshold=8) for row in (a, b))
        raise PluginError(f"{self.distance.plugin} failed on {pair}: {error}.") from error


def merged(answers: Sequence[tuple[Array, Array]], k: int) -> tuple[Array, Array]:
    """The k nearest of (distances, rows) from parts of a table, given in the order of the parts."""
    distances, rows = (np.hstack(arrays) for arrays in zip(*answers, strict=True))
    nearest = np.arange(len(rows))[:, None], distances.argsort(kind="stable")[:, :k]
    return distances[nearest], rows[nearest]


@inline
def measure(top: TopK, query: int, rows: Any, count: int, out: Any) -> None:
    """Put the distances from a query to `count` listed rows in `out`."""
    address = top.queries + 8 * top.source.width * query
    call_loop(top.loop, (top.source, address, rows, count, out, at(top.trace, 0)))
    sound = True
    for i in range(count):  # with no branch, so that it runs in vectors
        sound &= out[i] >= 0
    for i in range(0 if sound else count):
        if not out[i] >= 0:
            if not out[i] > -ROUNDING:
                top.trace[1] = rows[i]
                raise FloatingPointError("it returned NaN or a negative number")
            out[i] = 0


@routine
def consider(top: TopK, query: int, candidates: Any, count: int) -> None:
    """Measure `count` rows that the query has not met, and keep its k nearest."""
    k, room = top.distances.shape[1], top.new_rows.shape[1] - LANES
    distances, rows = at(top.distances, query), at(top.rows, query)
    new_distances, new_rows = at(top.new_distances, 0), at(top.new_rows, 0)
    spare_distances, spare_rows = at(top.new_distances, 1), at(top.new_rows, 1)
    while count:
        taken, held = count if count < room else room, top.held[query]
        measure(top, query, candidates, taken, spare_distances)
        top.trace[MEASURED] += taken
        worst, worst_row = (distances[k - 1], rows[k - 1]) if held == k else (np.inf, 2**62)
        new = 0
        for first in range(0, taken, LANES):
            near = within(at(spare_distances, first), worst) if held == k else -1
            if taken - first < LANES:
                near &= (1 << taken - first) - 1
            while near:
                i, near = first + lowest_bit(near), near & (near - 1)
                distance, row = spare_distances[i], candidates[i]
                if distance < worst or (distance == worst and row < worst_row):
                    spare_distances[new], spare_rows[new] = distance, row
                    new += 1
        if new == 1 and k == 1:  # the commonest case of all needs no sorting
            distances[0], rows[0], top.held[query] = spare_distances[0], spare_rows[0], 1
        elif new:
            _sort(new_distances, new_rows, spare_distances, spare_rows, new, top.ranks)
            top.held[query] = merge(distances, rows, held, new_distances, new_rows, new, k)
        candidates, count = at(candidates, taken), count - taken


@inline
def _sort(
    distances: Any, rows: Any, from_distances: Any, from_rows: Any, count: int, scratch: Array
) -> None:
    """Sort pairs into (distances, rows), spoiling the originals."""
    ranks = at(scratch, 0)
    for start in range(0, count, RUN):
        size = count - start if count - start < RUN else RUN
        run, run_rows = at(from_distances, start), at(from_rows, start)
        _rank_pairs(ranks, run, run_rows, size, at(scratch, 1))
        for i in range(size):
            distances[start + ranks[i]], rows[start + ranks[i]] = run[i], run_rows[i]
    size = RUN
    while size < count:
        for start in range(0, count - size, 2 * size):
            right = count - start - size if count - start < 2 * size else size
            for i in range(right):
                from_distances[i] = distances[start + size + i]
                from_rows[i] = rows[start + size + i]
            left, left_rows = at(distances, start), at(rows, start)
            merge(left, left_rows, size, from_distances, from_rows, right, size + right)
        size *= 2


@inline
def _rank_pairs(ranks: Any, distances: Any, rows: Any, count: int, keys: Any) -> None:
    """Fill `ranks` with each pair's place in order. `keys` is scratch."""
    rank(ranks, distances, count)
    total = 0
    for i in range(count):
        total += ranks[i]
    if total == count * (count - 1) // 2:  # equal distances would share the lower rank
        return
    by_row = at(keys, RUN + RANKED)
    for i in range(count):
        keys[i] = rows[i]
    rank(by_row, keys, count)
    for i in range(count):
        keys[i] = ranks[i] * RUN + by_row[i]
    rank(ranks, keys, count)


@routine
def merge(
    distances: Any, rows: Any, held: int, new_distances: Any, new_rows: Any, new: int, most: int
) -> int:
    """Merge sorted new pairs into the sorted held ones, from the back. Keeps `most` at most."""
    total = held + new
    while new and held:
        old, old_row = distances[held - 1], rows[held - 1]
        fresh, fresh_row = new_distances[new - 1], new_rows[new - 1]
        later = (old > fresh) | ((old == fresh) & (old_row > fresh_row))
        if held + new <= most:
            distances[held + new - 1] = old if later else fresh
            rows[held + new - 1] = old_row if later else fresh_row
        held, new = held - later, new - 1 + later
    for i in range(new if new < most else most):
        distances[i], rows[i] = new_distances[i], new_rows[i]
    return total if total < most else most
