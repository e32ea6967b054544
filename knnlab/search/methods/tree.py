"""The tree: skip every panel whose bounding box is beyond the query's limit.

A leaf is a panel of rows that lie together. A node is a panel of its children's boxes, so one
pass of vector arithmetic tests them all.
"""

import math
from typing import NamedTuple

import numpy as np

from knnlab.arrays import Array
from knnlab.plugins.plugin import Step
from knnlab.search.machine.jit import kernel
from knnlab.search.machine.keys import box_keys, row_keys
from knnlab.search.machine.lanes import LANES, NEVER, aligned, at, least, lowest_bit, within
from knnlab.search.machine.panels import packed, readable_by_panel
from knnlab.search.machine.table import Table
from knnlab.search.machine.threads import BRIEF, LONG, spread
from knnlab.search.methods.partition import group, partition
from knnlab.search.methods.plain import pair_cost
from knnlab.search.methods.quantiser import Quantiser, sample, split_outliers
from knnlab.search.methods.shortlist import (
    Shortlists,
    begin,
    finish,
    offer,
    settling_cost,
    shortlists,
)
from knnlab.search.methods.top_k import Request, TopK

CACHE_BYTES = 2**20  # of a larger tree, only the part that the last query used is at hand
TRIAL = 16  # queries that try the tree before a large batch is sorted and shared out for it
PATIENCE = 3  # queries' worth of budget that may be overspent before giving up
SURE = 12  # a query that visits so few panels is never too dear


class Nodes(NamedTuple):
    leaves: Array  # panels
    starts: Array  # of each leaf, in `rows`
    rows: Array
    lows: Array  # a panel for each node, level after level, the root last
    highs: Array
    children: Array  # each node's first child: a leaf on the lowest level, else a node
    levels: int


def build_cost(size: int, width: int) -> float:
    return 2 * BRIEF + size * (80 + 8 * width)


class Tree:
    """A tree of boxes over a table's points: float32, or float64 where that blurs the rows."""

    outgrown = math.inf  # more queries would not make a better tree

    def __init__(self, reference: Table, distance: Step, p: float) -> None:
        for dtype in (np.float32, np.float64):
            self.quantiser = Quantiser(reference, distance, p, dtype)
            if self._build(reference):
                break

    def _build(self, reference: Table) -> bool:
        """Build the nodes. Returns whether this precision tells most leaves' rows apart."""
        points, errors = self.quantiser.place(reference)
        rows, self.outliers = split_outliers(errors)
        self.nbytes = 2 * points.nbytes  # leaves are some two thirds full
        if not len(rows):
            return True
        starts, cuts = partition(points, rows)
        leaves, low, high = self._pack(points, rows, starts)
        first, last = rows[starts[:-1]], rows[starts[1:] - 1]
        blurred = np.flatnonzero((high - low).max(axis=1) < 8 * errors[first])
        blurred = (reference[first[blurred]] != reference[last[blurred]]).any(axis=1)

        self.nodes = Nodes(leaves, starts, readable_by_panel(rows), *self._levels(low, high, cuts))
        return bool(blurred.sum() < 0.05 * len(leaves))

    def _levels(self, low: Array, high: Array, cuts: Array) -> tuple[Array, Array, Array, int]:
        """Gather the leaves' boxes into nodes, and theirs in turn, until one node is left."""
        lows: list[Array] = []
        highs, children, below = [], [], 0
        while not lows or len(low) > 1:
            groups = np.empty(len(cuts) + 1, np.int64)
            groups = groups[: group(cuts, groups) + 1]
            children.append(groups[:-1] + below)
            below = sum(len(level) for level in lows)
            every, cuts = np.arange(len(cuts), dtype=np.int32), cuts[groups[:-1]]
            low_panels, low, _ = self._pack(low, every, groups)
            high_panels, _, high = self._pack(high, every, groups)
            lows.append(low_panels)
            highs.append(high_panels)
        low, high = aligned((2, below + 1, self.quantiser.width, LANES), self.quantiser.dtype)
        low[:], high[:] = np.concatenate(lows), np.concatenate(highs)
        return low, high, np.concatenate(children), len(lows)

    def _pack(self, points: Array, rows: Array, starts: Array) -> tuple[Array, Array, Array]:
        """Panels of `points`, and the two corners of each one's box."""
        panels = packed(points, rows, starts)
        low, high = np.empty((2, *panels.shape[:2]), panels.dtype)
        least = 1 + BRIEF // (20 * self.quantiser.width)
        spread(
            lambda i, j: _corners(panels[i:j], starts[i:], low[i:j], high[i:j]),
            len(panels),
            least=least,
        )
        return panels, low, high

    def search(self, request: Request, numbers: Array, budget: float) -> None:
        """Answer the queries that it can, while they average under `budget` cycles."""
        quantiser, k, (size, width) = self.quantiser, request.k, request.reference.shape
        if len(self.outliers) == size:
            return
        cached = self.nodes.leaves.nbytes <= CACHE_BYTES
        settling = settling_cost(width, k)
        visits = max(SURE, (budget - settling) / (60 + (6 if cached else 10) * quantiser.width))

        def answer(some: Array, visits: float = visits) -> bool:
            points, slacks = quantiser.place_queries(request.queries.take(some, axis=0), 0.0)
            lists = shortlists(quantiser, self.outliers, k, 1, 2 + k // 2)
            keys = aligned((self.nodes.levels + 1, LANES), np.int32)
            path = np.empty(len(keys), np.int64)
            return bool(
                request.run(_walk, lists, self.nodes, some, points, slacks, visits, keys, path)
            )

        trial = numbers[sample(len(numbers), TRIAL)]
        if width > 4 and len(numbers) > 8 * TRIAL and not answer(trial, 0.7 * visits):
            return  # only a clear gain is worth the risk of giving up halfway
        if not cached and len(numbers) > 8 * LANES:
            points, errors = quantiser.place(Table(request.queries, numbers))
            order, _ = split_outliers(errors)
            partition(points, order)
            numbers = numbers[order]
        longest = settling + budget + len(self.outliers) * pair_cost(width)
        least, most = 1 + BRIEF // (settling + 200 * width), 16 + int(4 * LONG / longest)
        spread(lambda i, j: answer(numbers[i:j]), len(numbers), least=least, most=most)


@kernel
def _corners(panels: Array, starts: Array, low: Array, high: Array) -> None:
    for i in range(len(panels)):
        for c in range(panels.shape[1]):
            values = at(at(panels, i), c * LANES)
            smallest = largest = values[0]
            for lane in range(1, starts[i + 1] - starts[i]):
                smallest = values[lane] if values[lane] < smallest else smallest
                largest = values[lane] if values[lane] > largest else largest
            low[i, c], high[i, c] = smallest, largest


@kernel
def _walk(
    top: TopK,
    lists: Shortlists,
    nodes: Nodes,
    numbers: Array,
    points: Array,
    slacks: Array,
    most: float,
    keys: Array,
    path: Array,
) -> bool:
    """Search depth first, nearest box first. Returns whether visits averaged `most` or fewer.

    One node is open on each level, and leaves are level 0. `keys[level]` holds the keys of its
    unvisited children, and `path[level]` its first child.
    """
    width, root, visits = points.shape[1], len(nodes.children) - 1, 0
    for i in range(len(numbers)):
        if visits > most * (i + PATIENCE):
            return False
        if not slacks[i] < np.inf:
            continue
        query, point, level, node = numbers[i], at(points, i), nodes.levels, root
        begin(top, lists, query, 0, slacks[i])
        while True:
            if level:
                lows, highs = at(nodes.lows, node), at(nodes.highs, node)
                box_keys(at(keys, level), lows, highs, point, width, lists.p)
                path[level] = nodes.children[node]
                visits += 2
            else:
                row_keys(at(keys, 0), at(nodes.leaves, node), point, width, lists.p)
                offer(top, lists, query, 0, at(keys, 0), at(nodes.rows, nodes.starts[node]))
                level, visits = 1, visits + 1
            while level <= nodes.levels and not within(at(keys, level), lists.limits[0]):
                level += 1
            if level > nodes.levels:
                break
            waiting = at(keys, level)
            lane = lowest_bit(within(waiting, least(waiting)))
            waiting[lane] = NEVER
            level, node = level - 1, path[level] + lane
        finish(top, lists, query, 0)
    return True
