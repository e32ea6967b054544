"""Lower bounds for the scan, which hold in any number of columns.

Each row belongs to the nearest of a few pivot rows, and panels are filled group by group. A
*segment* is the part of one group in one panel, and its extent R is its farthest row's distance
from the pivot. By the triangle inequality, a query at distance P from the pivot is at least
P - R from all of them, so the panel can be skipped if that is beyond the query's radius.

That holds exactly for the stored points. Each of its three distances is known only as the root of
a key, within the rounding and underflow of `quantiser.py`, so P is lowered by that much.
"""

from typing import NamedTuple

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.jit import kernel
from knnlab.search.machine.keys import TILE, tile_keys
from knnlab.search.machine.lanes import LANES, NEVER, aligned, at
from knnlab.search.machine.panels import packed
from knnlab.search.machine.threads import spread
from knnlab.search.methods.quantiser import CHUNK, Quantiser, sample

MOST = 252  # pivots: whole tiles, and each one's number fits in the last byte of a key
BYTE = 255
CANDIDATES = 3  # for each pivot


class Segments(NamedTuple):
    starts: Array  # each panel's first
    pivots: Array
    extents: Array


class Pivots:
    """Groups `points[rows]` around `count` pivots. With too few to help, it makes one group."""

    def __init__(self, quantiser: Quantiser, points: Array, rows: Array, count: int) -> None:
        self.quantiser, self.count = quantiser, count // TILE * TILE if count >= 24 else 0
        if not self.count:
            panels = -(-len(rows) // LANES)
            none = np.zeros(panels, np.int64), np.zeros(panels, np.float32)
            self.rows, self.segments = rows, Segments(np.arange(panels + 1), *none)
            return
        self.points = self._choose(points, rows)
        nearest = np.empty(len(rows), np.int32)  # each row's key, with the pivot in its last byte

        def assign(i: int, j: int) -> None:
            nearest[i:j] = self._keys(points, rows[i:j], 1)[1][0, : j - i]

        each = LANES * (1 + CHUNK // LANES // (points.shape[1] + self.count // 4))
        spread(assign, len(rows), least=each, most=each)
        # Sorting values is far quicker than `argsort`, so group, key and row share one number.
        entries = (nearest & BYTE).astype(np.uint64) << 55
        entries |= (nearest >> 8).astype(np.uint64) << 32
        entries |= rows.astype(np.uint64)
        entries.sort()
        self.rows, groups = entries.astype(np.int32), (entries >> 55).astype(np.int64)
        last = np.append(groups[1:] != groups[:-1], True)
        last[LANES - 1 :: LANES] = True
        ends = np.flatnonzero(last)  # each segment's last row is its farthest
        extents = quantiser.roots((entries[ends] >> 24).astype(np.int32) & NEVER | BYTE)
        starts = np.searchsorted(ends, np.arange(0, len(rows) + LANES, LANES))
        self.segments = Segments(starts, groups[ends], extents)

    def _choose(self, points: Array, rows: Array) -> Array:
        """The pivots' points. Half are random, and each of the rest is far from all before it.

        In many columns, a cluster that got no pivot would widen the extent of nearly every panel.
        """
        some = rows[sample(len(rows), min(len(rows) // TILE * TILE, CANDIDATES * self.count))]
        candidates = self.quantiser.as_queries(points[some])
        keys = keys_to(self.quantiser, points, some, candidates)
        gaps, chosen = np.full(len(keys) * LANES, NEVER, np.int32), np.arange(self.count)
        gaps[len(some) :] = -1
        _farthest_first(keys, gaps, chosen, self.count // 2)
        return candidates[chosen]

    def locate(self, points: Array, k: int) -> tuple[Array, Array, Array]:
        """Where the points of some queries lie among the pivots.

        Returns each P, as (panels of queries, pivots, lanes); for each query, the P within which
        lie its few nearest groups, its *home*; and an order that keeps similar queries together.
        """
        every = np.arange(len(points), dtype=np.int32)
        if not self.count:
            zeros = np.zeros((-(-len(points) // LANES), 1, LANES), np.float32)
            return zeros, zeros.ravel(), every.astype(np.int64)
        quantiser, few = self.quantiser, min(3 + 2 * k * self.count // len(self.rows), 12)
        keys, nearest = self._keys(points, every, few)
        homes = np.minimum(nearest[-1] | BYTE, quantiser.ceiling)
        distances, homes = quantiser.roots(keys), quantiser.roots(homes)
        for roots in (distances, homes):
            roots /= quantiser.stretch
            roots -= 3 * quantiser.floor
        return distances, homes, np.argsort(nearest[0, : len(points)] & BYTE)

    def _keys(self, points: Array, rows: Array, few: int) -> tuple[Array, Array]:
        """The keys from `points[rows]` to every pivot, and each point's `few` smallest."""
        keys = keys_to(self.quantiser, points, rows, self.points)
        nearest = np.empty((few, len(keys) * LANES), np.int32)
        _rank_pivots(keys, nearest)
        return keys, nearest


def keys_to(quantiser: Quantiser, points: Array, rows: Array, targets: Array) -> Array:
    """The keys from `points[rows]` to whole tiles of queries, as (panels, targets, lanes)."""
    panels = packed(points, rows)
    keys = aligned((len(panels), len(targets), LANES), np.int32)
    _all_keys(panels, targets, quantiser.p, quantiser.bytes, keys)
    return keys


@kernel
def _all_keys(panels: Array, targets: Array, p: float, in_bytes: bool, keys: Array) -> None:
    for panel in range(len(panels)):
        for first in range(0, len(targets), TILE):
            out = at(at(keys, panel), first * LANES)
            tile_keys(out, at(panels, panel), at(targets, first), targets.shape[1], p, in_bytes)


@kernel
def _farthest_first(keys: Array, gaps: Array, chosen: Array, given: int) -> None:
    """Fill `chosen` after the first `given`. `gaps` holds each point's least key so far."""
    for i in range(len(chosen)):
        for point in range(len(gaps) if i >= given else 0):
            chosen[i] = point if gaps[point] > gaps[chosen[i]] else chosen[i]
        for panel in range(len(keys)):
            found, so_far = at(at(keys, panel), chosen[i] * LANES), at(gaps, panel * LANES)
            for lane in range(LANES):
                so_far[lane] = found[lane] if found[lane] < so_far[lane] else so_far[lane]


@kernel
def _rank_pivots(keys: Array, nearest: Array) -> None:
    """Fill `nearest` with each point's smallest keys, with the pivot in their last byte."""
    for panel in range(len(keys)):
        for place in range(len(nearest)):
            least = at(at(nearest, place), panel * LANES)
            before = at(least, -nearest.shape[1])
            for lane in range(LANES):
                least[lane] = NEVER
            for pivot in range(keys.shape[1]):
                found = at(at(keys, panel), pivot * LANES)
                for lane in range(LANES):
                    key = np.int32(found[lane] & ~BYTE | pivot)
                    key = key if place == 0 or key > before[lane] else np.int32(NEVER)
                    least[lane] = key if key < least[lane] else least[lane]
