"""Deduplication: search only a table's distinct rows, then list the copies of those found."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from knnlab.arrays import Array
from knnlab.plugins.returns import read_only
from knnlab.search.machine.jit import kernel
from knnlab.search.machine.lanes import at
from knnlab.search.machine.table import Table
from knnlab.search.machine.threads import BRIEF, spread
from knnlab.search.methods.quantiser import sample
from knnlab.search.methods.top_k import merge

MANY = 16  # copies of the average row, from which on this pays
HALF = np.uint64(32)

Search = Callable[[Array, int], tuple[Array, Array]]


def has_many_duplicates(reference: Table) -> bool:
    """Whether the average row has many copies, judged by the identical pairs in a sample."""
    size = len(reference)
    rows = reference.stored(sample(size, math.isqrt(size)))
    whole_rows = rows.view((np.void, rows[0].nbytes)).ravel().tolist()
    pairs = sum(count * (count - 1) for count in Counter(whole_rows).values())
    return pairs * size / len(rows) ** 2 > MANY


class DistinctRows:
    """The distinct rows of a reference, as a `table` in order of appearance.

    The copies of its row i are `rows[starts[i]:starts[i + 1]]`.
    """

    def __init__(self, reference: Table) -> None:
        size, width = reference.shape
        bits = read_only(reference.base.view(f"u{reference.base.itemsize}"))
        positions = np.arange(size) if reference.rows is None else reference.rows.copy()
        mixers = np.random.PCG64(0).random_raw(width) | np.uint64(1)
        firsts = np.zeros(2 ** (3 * size // 2).bit_length(), np.int32)
        self.rows, groups, starts = np.zeros((3, size + 2), np.int64)
        count = _group(bits, positions, mixers, firsts, groups, starts, self.rows)
        self.starts = starts[: count + 1]
        self.table = reference.view(self.rows[self.starts[:-1]])

    def query(self, search: Search, queries: Array, k: int) -> tuple[Array, Array]:
        """The k nearest rows, given a `search` of the distinct ones.

        The k nearest distinct rows always hold them, since a row's first copy sorts no later than
        it does. Far fewer are tried first.
        """
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        enough, numbers = min(k, len(self.table)), np.arange(len(queries))
        for count in (min(enough, 2 + 2 * k * len(self.table) // int(self.starts[-1])), enough):
            found = search(queries.take(numbers, axis=0), count)
            numbers = numbers[~self._list_copies(*found, numbers, distances, rows)]
            if count == enough or not len(numbers):
                break
        return distances, rows

    def _list_copies(self, near: Array, groups: Array, numbers: Array, *answers: Array) -> Array:
        k, settled = answers[0].shape[1], np.zeros(len(numbers), np.bool_)

        def work(i: int, j: int) -> None:
            found = near[i:j], groups[i:j], numbers[i:j], settled[i:j]
            _expand(*found, self.starts, self.rows, *answers, np.empty(k))

        spread(work, len(numbers), least=1 + BRIEF // (50 + 4 * k))
        return settled


@kernel
def _group(
    bits: Array,
    positions: Array,
    mixers: Array,
    table: Array,
    groups: Array,
    starts: Array,
    rows: Array,
) -> int:
    """Sort `rows` into groups of equal ones, and return the number of groups.

    `table` is an open hash table of each group's first row, counted from 1.
    """
    width, mask, count = bits.shape[1], len(table) - 1, 0
    for i in range(len(positions)):
        row, mixed = at(bits, positions[i]), np.uint64(0)
        for c in range(width):
            value = np.uint64(row[c])
            mixed += (value ^ value >> HALF) * mixers[c]
        place = np.int64((mixed ^ mixed >> HALF) * mixers[0] >> HALF) & mask
        while table[place]:
            first, same = at(bits, positions[table[place] - 1]), True
            for c in range(width):
                same &= first[c] == row[c]
            if same:
                groups[i] = groups[table[place] - 1]
                break
            place = (place + 1) & mask
        else:
            table[place], groups[i], count = i + 1, count, count + 1
        starts[groups[i] + 2] += 1
    for group in range(count):  # a counting sort, which leaves each start in its place
        starts[group + 2] += starts[group + 1]
    for i in range(len(positions)):
        rows[starts[groups[i] + 1]] = i
        starts[groups[i] + 1] += 1
    return count


@kernel
def _expand(
    near: Array,
    groups: Array,
    numbers: Array,
    settled: Array,
    starts: Array,
    copies: Array,
    distances: Array,
    rows: Array,
    same: Array,
) -> None:
    """Merge the copies of each query's groups. A group too far to add any settles the query."""
    k = len(same)
    for i in range(len(numbers)):
        to_distances, to_rows, held = at(distances, numbers[i]), at(rows, numbers[i]), 0
        for j in range(near.shape[1]):
            if held == k and near[i, j] > to_distances[k - 1]:
                settled[i] = True
                break
            start, stop = starts[groups[i, j]], starts[groups[i, j] + 1]
            count = stop - start if stop - start < k else k
            for n in range(count):
                same[n] = near[i, j]
            held = merge(to_distances, to_rows, held, at(same, 0), at(copies, start), count, k)
