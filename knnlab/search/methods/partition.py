"""Order points so that neighbours lie together, by cutting them in two, again and again."""

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.jit import inline, kernel
from knnlab.search.machine.lanes import LANES, at
from knnlab.search.machine.threads import spread

SHARED = 4096  # fewer points are not worth a second thread


def partition(points: Array, order: Array) -> tuple[Array, Array]:
    """Rearrange `order`, which lists points, into pieces of at most `LANES`.

    Returns where each piece starts (and the last ends), and for each the size of the piece whose
    cut made that boundary.
    """
    size = len(order)
    ends, cuts = np.zeros((2, size + 1), np.int32)
    ends[0], cuts[0], cuts[size] = size, size, size
    spare = np.empty(size, np.int32)

    def cut(starts: Array, most: int) -> Array:
        def work(i: int, j: int) -> None:
            moments = np.empty((2, points.shape[1]), points.dtype)
            _cut(points, order, spare, ends, cuts, starts[i], starts[j], most, moments)

        spread(work, len(starts) - 1)
        return np.flatnonzero(cuts != 0)

    starts = np.array([0, size])
    for most in (size * 2 // 3, size // 16):  # first make pieces for the threads to share
        if most > SHARED:
            starts = cut(starts, most)
    starts = cut(starts, LANES)
    return starts, cuts[starts[:-1]]


@kernel
def _cut(
    points: Array,
    order: Array,
    spare: Array,
    ends: Array,
    cuts: Array,
    start: int,
    stop: int,
    most: int,
    moments: Array,
) -> None:
    """Halve each piece from `start` to `stop` until none has over `most` points."""
    width = points.shape[1]
    while start < stop:
        size = ends[start] - start
        if size <= most:
            start += size
            continue
        members, others = at(order, start), at(spare, start)
        axis, mean = _widest(points, members, size, at(moments, 0), at(moments, 1))
        column, left = at(at(points, 0), axis), 0
        for i in range(size):  # writing to both sides spares a branch that cannot be predicted
            member = members[i]
            members[left] = others[i - left] = member
            left += column[member * width] < mean
        for i in range(size - left):
            members[left + i] = others[i]
        if left == 0 or left == size:  # the sample held one point, many times over
            left = size // 2
        ends[start], ends[start + left], cuts[start + left] = start + left, start + size, size


@inline
def _widest(
    points: Array, members: Array, size: int, sums: Array, squares: Array
) -> tuple[int, float]:
    """The column that varies most in a sample of the members, and its mean there."""
    width, origin = points.shape[1], at(points, members[size // 2])
    count = 16 if size < 512 else 64
    for c in range(width):
        sums[c] = squares[c] = 0
    for i in range(count):
        point = at(points, members[(2 * i + 1) * size // (2 * count)])
        for c in range(width):
            gap = point[c] - origin[c]
            sums[c] += gap
            squares[c] += gap * gap
    axis, widest = 0, -1.0
    for c in range(width):
        spread = count * squares[c] - sums[c] * sums[c]
        axis, widest = (c, spread) if spread > widest else (axis, widest)
    return axis, origin[axis] + sums[axis] / count


@kernel
def group(cuts: Array, starts: Array) -> int:
    """Gather consecutive pieces into groups of at most `LANES`, parting them at the largest cuts.

    Even groups would straddle those cuts, and their loose boxes would double the time.
    Fills `starts` as `partition` does, and returns the number of groups.
    """
    count = start = starts[0] = 0
    while len(cuts) - start > LANES:
        end = start + LANES // 4
        for i in range(end, start + LANES + 1):
            end = i if cuts[i] >= cuts[end] else end
        count += 1
        start = starts[count] = end
    starts[count + 1] = len(cuts)
    return count + 1
