"""Tables full of identical rows: search the distinct ones, then hand out their copies."""

import math
from collections import Counter
from collections.abc import Callable

import numpy as np

from knnlab.arrays import Array
from knnlab.plugins.returns import read_only
from knnlab.search.machine.jit import kernel
from knnlab.search.machine.lanes import at
from knnlab.search.machine.threads import BRIEF, spread
from knnlab.search.methods.best import merge
from knnlab.search.methods.space import sample

MANY = 16  # copies of the average row, from which on this pays
HALF = np.uint64(32)

Search = Callable[[Array, int], tuple[Array, Array]]


def abound(reference: Array) -> bool:
    """Whether the average row has many copies, judged by the identical pairs in a sample."""
    size = len(reference)
    rows = reference[sample(size, math.isqrt(size))]
    whole_rows = rows.view((np.void, rows[0].nbytes)).ravel().tolist()
    pairs = sum(count * (count - 1) for count in Counter(whole_rows).values())
    return pairs * size / len(rows) ** 2 > MANY


class Copies:
    """`distinct` is in order of appearance. Its row i is at `rows[starts[i]:starts[i + 1]]`."""

    def __init__(self, reference: Array) -> None:
        size, bits = len(reference), read_only(reference.view(np.uint64))
        mixers = np.random.PCG64(0).random_raw(bits.shape[1]) | np.uint64(1)
        table = np.zeros(2 ** (3 * size // 2).bit_length(), np.int32)
        self.rows, groups, starts = np.zeros((3, size + 2), np.int64)
        self.starts = starts[: _gather(bits, mixers, table, groups, starts, self.rows) + 1]
        self.distinct = reference.take(self.rows[self.starts[:-1]], axis=0)

    def query(self, search: Search, queries: Array, k: int) -> tuple[Array, Array]:
        """The k nearest rows, given a `search` of the distinct ones.

        The k nearest distinct rows always hold them, since a row's first copy sorts no later than
        it does. Far fewer are tried first.
        """
        distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.int64)
        enough, numbers = min(k, len(self.distinct)), np.arange(len(queries))
        for count in (min(enough, 2 + 2 * k * len(self.distinct) // int(self.starts[-1])), enough):
            found = search(queries.take(numbers, axis=0), count)
            numbers = numbers[~self._hand_out(*found, numbers, distances, rows)]
            if count == enough or not len(numbers):
                break
        return distances, rows

    def _hand_out(self, near: Array, groups: Array, numbers: Array, *answers: Array) -> Array:
        k, settled = answers[0].shape[1], np.zeros(len(numbers), np.bool_)

        def work(i: int, j: int) -> None:
            found = near[i:j], groups[i:j], numbers[i:j], settled[i:j]
            _expand(*found, self.starts, self.rows, *answers, np.empty(k))

        spread(work, len(numbers), least=1 + BRIEF // (50 + 4 * k))
        return settled


@kernel
def _gather(
    bits: Array, mixers: Array, table: Array, groups: Array, starts: Array, rows: Array
) -> int:
    """`table` is an open hash table of first copies, counted from 1. Returns how many there are."""
    width, mask, count = bits.shape[1], len(table) - 1, 0
    for i in range(len(bits)):
        row, mixed = at(bits, i), np.uint64(0)
        for c in range(width):
            mixed += (row[c] ^ row[c] >> HALF) * mixers[c]
        place = np.int64((mixed ^ mixed >> HALF) * mixers[0] >> HALF) & mask
        while table[place]:
            first, same = at(bits, table[place] - 1), True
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
    for i in range(len(bits)):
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
    """A query is settled by a group that is too far to add anything."""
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
