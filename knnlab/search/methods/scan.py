"""The blocked scan: a key for every pair, computed at the processor's full rate."""

import math
from typing import Any, NamedTuple

import numpy as np

from knnlab.arrays import Array
from knnlab.plugins.plugin import Step
from knnlab.search.machine.jit import inline, kernel
from knnlab.search.machine.keys import TILE, tile_keys
from knnlab.search.machine.lanes import LANES, aligned, at, lowest_bit, reached
from knnlab.search.machine.panels import packed
from knnlab.search.machine.threads import BRIEF, LONG, spread, thread_count
from knnlab.search.methods.best import MEASURED, Best, Request
from knnlab.search.methods.pivots import MOST, Pivots, Segments
from knnlab.search.methods.plain import pair_cost
from knnlab.search.methods.shortlist import (
    Shortlists,
    begin,
    finish,
    offer,
    settling_cost,
    shortlists,
)
from knnlab.search.methods.space import Space, sample, sort_out

BLOCK = 1024  # queries that meet a panel while it is in the cache


class Block(NamedTuple):
    """Queries that are scanned together; `Pivots.locate` gives the last three."""

    numbers: Array
    points: Array
    slacks: Array
    distances: Array
    homes: Array
    order: Array


def keys_cost(size: int, width: int, whole: bool) -> float:
    """Cycles for all the keys of one query, roughly."""
    return size * (width + 8) / (56 if whole else 26)


def build_cost(size: int, width: int) -> float:
    return BRIEF + size * (20 + 3 * width)


class Scan:
    def __init__(
        self, reference: Array, distance: Step, p: float, dtype: Any, demand: float
    ) -> None:
        """`demand` is the number of queries to expect; each pivot costs as much as one."""
        self.space = Space(reference, distance, p, dtype)
        points, errors = self.space.place(reference)
        rows, self.strays = sort_out(errors)
        self.worst = float(errors.max(where=errors < np.inf, initial=0))
        affordable, useful = int(demand / 10), min(MOST, math.isqrt(2 * len(rows)))
        self.pivots = Pivots(self.space, points, rows, min(affordable, useful))
        # The demand at which it is worth building again, with more pivots.
        self.outgrown = max(4 * demand, 1000) if 2 * affordable < useful else math.inf
        self.panels = packed(points, self.pivots.rows, self.space.nowhere)

    def search(self, request: Request, numbers: Array, budget: float) -> None:
        """Answer the queries that it can, unless measuring takes over `budget` cycles for each."""
        space, k, (size, width) = self.space, request.k, request.reference.shape

        def answer(some: Array) -> bool:
            points, slacks = space.place_queries(request.queries.take(some, axis=0), self.worst)
            located = self.pivots.locate(points, k)
            block = Block(some, space.as_queries(points), slacks, *located)
            lists = shortlists(space, self.strays, k, len(block.homes), max(k, 4))
            most = (budget / pair_cost(width) - len(self.strays)) * len(some)
            scratch = aligned((TILE, LANES), np.int32), np.empty(len(some) + TILE, np.int32)
            table = self.panels, self.pivots.rows, self.pivots.segments
            return bool(request.run(_scan, lists, block, *table, most, *scratch))

        trial = numbers[sample(len(numbers), 2 * TILE)]
        if space.bytes and len(numbers) > 8 * len(trial) and not answer(trial):
            return
        cost = keys_cost(size, width, space.whole) + settling_cost(width, k)
        most = min(BLOCK, max(LANES, int(4 * LONG / cost)), 1 + 2**20 // k)
        least = max(int(BRIEF / cost) + 1, -(-len(numbers) // thread_count()))
        spread(lambda i, j: answer(numbers[i:j]), len(numbers), least=least, most=most)


@kernel
def _scan(
    best: Best,
    lists: Shortlists,
    block: Block,
    panels: Array,
    rows: Array,
    segments: Segments,
    most: float,
    keys: Array,
    slots: Array,
) -> bool:
    """Returns whether it measured no more than `most` rows."""
    points, limits, width = at(block.points, 0), at(lists.limits, 0), block.points.shape[1]
    out = at(keys, 0)
    for slot in range(len(block.numbers)):
        if block.slacks[slot] < np.inf:
            begin(best, lists, block.numbers[slot], slot, block.slacks[slot])
    for at_home in (True, False):  # the nearest groups first, so that limits fall early
        for panel in range(len(panels)):
            count = _callers(lists, block, segments, panel, at_home, at(slots, 0))
            for first in range(0, count, TILE):
                tile, lanes = at(slots, first), at(panels, panel)
                hits = tile_keys(out, lanes, points, tile, width, lists.p, lists.bytes, limits)
                if count - first < TILE:
                    hits &= (1 << count - first) - 1
                while hits:
                    i, hits = lowest_bit(hits), hits & (hits - 1)
                    query, slot = block.numbers[tile[i]], tile[i]
                    offer(best, lists, query, slot, at(keys, i), at(rows, panel * LANES))
            if best.trace[MEASURED] > most:
                return False
    for slot in block.order:  # similar queries measure the same rows, while those are in the cache
        if block.slacks[slot] < np.inf:
            finish(best, lists, block.numbers[slot], slot)
    return best.trace[MEASURED] <= most  # type: ignore[no-any-return]


@inline
def _callers(
    lists: Shortlists, block: Block, segments: Segments, panel: int, at_home: bool, slots: Any
) -> int:
    """List the queries that must meet this panel in this pass, and fill up their last tile."""
    count = 0
    for part in range(len(block.distances)):
        home = near = 0
        for segment in range(segments.starts[panel], segments.starts[panel + 1]):
            distances = at(at(block.distances, part), segments.pivots[segment] * LANES)
            home |= reached(distances, at(block.homes, part * LANES), np.float32(0))
            near |= reached(distances, at(lists.reaches, part * LANES), segments.radii[segment])
        callers = near & (home if at_home else ~home)
        while callers:
            slots[count] = part * LANES + lowest_bit(callers)
            count, callers = count + 1, callers & (callers - 1)
    for i in range(TILE - 1):
        slots[count + i] = 0
    return count
