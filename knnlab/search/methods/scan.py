"""The blocked scan: a key for every pair that no bound rules out, at the processor's full rate.

A query meets a panel in up to three steps, each dearer than the last: the pivots' bound, the keys
of the sketches, and the keys of the points. Where there are sketches, the pivots work on those.
A small table needs neither, and `dense.py` scans it.

Where bytes leave long shortlists of wide rows, the scan pauses once it has measured the leaders.
It then lowers each limit by the true norm of the k-th, which only Python can get from a mapping.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.jit import inline, kernel
from knnlab.search.machine.keys import TILE, tile_hits
from knnlab.search.machine.lanes import (
    LANES,
    aligned,
    at,
    bit_count,
    compress,
    lowest_bit,
    within_radii,
)
from knnlab.search.machine.panels import packed, packed_in_place, readable_by_panel
from knnlab.search.machine.table import Table
from knnlab.search.machine.threads import BRIEF, LONG, spread, thread_count
from knnlab.search.methods import dense, sketch
from knnlab.search.methods.forecast import ROWS, WIDE, Survey
from knnlab.search.methods.pivots import MOST, Pivots, Segments
from knnlab.search.methods.plain import pair_cost
from knnlab.search.methods.quantiser import Quantiser, split_outliers
from knnlab.search.methods.shortlist import (
    Shortlists,
    begin,
    drop_beyond_limit,
    finish,
    measure_leaders,
    offer,
    settling_cost,
    shortlists,
)
from knnlab.search.methods.top_k import MEASURED, Request, TopK

BLOCK = 1024  # queries that meet a panel while it is in the cache
LONG_LIST = 48  # rows beyond 2k on a shortlist, from which on a pause spares more than it costs
MAPPED = 128  # queries whose limits are lowered at once, so that their rows stay in the cache
# Of the rows, the shares that pivots may leave: so few that sketches add nothing, or nearly all.
FEW_LEFT, ALL_LEFT = 0.1, 0.95


class Block(NamedTuple):
    """Queries that are scanned together. `Pivots.locate` gives the last three."""

    slots: Array  # 0, 1, 2 and so on
    numbers: Array
    points: Array
    slacks: Array
    distances: Array
    homes: Array
    order: Array


class Sketches(NamedTuple):
    """The sketches of the reference and of a block. Without any, the gain is 0."""

    gain: float
    panels: Array
    points: Array
    slacks: Array
    radii: Array
    limits: Array


def keys_cost(size: int, width: int, whole: bool) -> float:
    """Cycles for all the keys of one query, roughly."""
    return size * (width + 8) / (56 if whole else 26)


def build_cost(size: int, width: int) -> float:
    return BRIEF + size * (20 + 3 * width)


class Scan:
    """A table's points as panels, with the bounds that are worth having."""

    def __init__(self, reference: Table, quantiser: Quantiser, demand: float) -> None:
        """`demand` is the number of queries to expect, which decides what is worth building."""
        self.quantiser = quantiser
        points, errors = self.quantiser.place(reference)
        if quantiser.bytes:  # a few clipped rows become outliers, so that they widen no slack
            spared = 1 + math.isqrt(len(errors)) // 8
            errors[errors > 1.05 * np.partition(errors, -spared)[-spared]] = np.inf
        rows, self.outliers = split_outliers(errors)
        self.worst = float(errors.max(where=errors < np.inf, initial=0))

        self.dense = dense.suits(len(reference), points[0].nbytes)
        self.sketcher: sketch.Sketcher | None = None
        self.outgrown = math.inf  # the demand at which it is worth building again
        if not self.dense:
            rows = self._build_bounds(points[: len(reference)], rows, demand)
        self.panels, self.rows = packed_in_place(points, rows), readable_by_panel(rows)
        self.nbytes = self.panels.nbytes + (self.sketch_panels.nbytes if self.sketcher else 0)

    def _build_bounds(self, points: Array, rows: Array, demand: float) -> Array:
        """Build the sketches and pivots that the demand repays. Returns `rows`, grouped."""
        affordable = int(demand / 10)  # each pivot costs as much as a query
        useful = min(MOST, math.isqrt(2 * len(rows)))
        sketches_repaid, coarse = math.inf, points
        if len(self.quantiser.centre) >= WIDE and len(rows) >= ROWS:
            left = Survey(self.quantiser, points, rows).unpruned()
            if left > FEW_LEFT:
                sketches_repaid = self._sketches_repaid(len(rows))
            if demand > sketches_repaid:
                coarse = self._sketch(points, rows)
            if left > ALL_LEFT and not self.sketcher:
                useful = 0
        self.pivots = Pivots(self.quantiser, coarse, rows, min(affordable, useful))
        self.sketch_panels = np.empty((0, 0, LANES), points.dtype)
        if self.sketcher:
            self.sketch_panels = packed(coarse, self.pivots.rows)
        if 2 * affordable < useful or demand <= sketches_repaid < math.inf:
            self.outgrown = max(4 * demand, 1000)
        return self.pivots.rows

    def _sketches_repaid(self, size: int) -> float:
        """The number of queries that would repay sketches, if each saved a quarter of its keys."""
        width = len(self.quantiser.centre)
        possible = self.quantiser.whole and self.quantiser.p == 2
        if not possible or size < sketch.FEWEST_ROWS:
            return math.inf
        saved = keys_cost(size, width, whole=True) / (8 if self.quantiser.bytes else 4)
        return sketch.build_cost(size, width) / saved

    def _sketch(self, points: Array, rows: Array) -> Array:
        """The sketches of `points` if those would help, or else the points themselves."""
        sketcher = sketch.Sketcher(self.quantiser, points, rows)
        if not sketcher.helps:
            return points
        sketches, errors = sketcher.sketch(points)
        self.sketcher, self.worst_sketch = sketcher, float(errors[rows].max())
        return sketches

    def search(self, request: Request, numbers: Array, budget: float) -> None:
        """Answer the queries that it can, unless measuring takes over `budget` cycles for each."""
        size, width = request.reference.shape
        measurable = budget / pair_cost(width) - len(self.outliers)
        cost = keys_cost(size, width, self.quantiser.whole) + settling_cost(width, request.k)
        # Narrow panels are cheap to fetch again, so there the shortlists get the cache.
        block = min(BLOCK if width > 32 else BLOCK // 2, 1 + 2**18 // request.k)
        most = min(8 * BLOCK if self.dense else block, max(LANES, int(16 * LONG / cost)))
        least = int(BRIEF / cost) + 1
        if len(numbers) > least:  # as few blocks as will busy every thread
            least = max(least, -(-len(numbers) // thread_count()))
        spread(
            lambda i, j: self._answer(request, numbers[i:j], measurable),
            len(numbers),
            least=least,
            most=most,
        )

    def _answer(self, request: Request, numbers: Array, measurable: float) -> None:
        """Scan one block, unless its queries average over `measurable` rows to measure."""
        quantiser, k = self.quantiser, request.k
        points, slacks = quantiser.place_queries(request.queries.take(numbers, axis=0), self.worst)
        most, table = measurable * len(numbers), (self.panels, self.rows)
        if self.dense:
            lists = shortlists(quantiser, self.outliers, k, 1, max(k, LANES))
            queries = numbers, quantiser.as_queries(points), slacks
            keys = aligned((len(self.panels), TILE, LANES), np.int32)
            request.run(dense.scan, lists, *queries, *table, most, keys)
            return

        slots = np.arange(len(numbers) + -len(numbers) % LANES, dtype=np.int32)
        lists = shortlists(quantiser, self.outliers, k, len(slots), max(k, 4))
        if self.sketcher:
            coarse, errors = self.sketcher.sketch(points)
            located = self.pivots.locate(coarse, k)
            sketches = Sketches(
                *(self.sketcher.gain, self.sketch_panels, quantiser.as_queries(coarse)),
                *(errors + self.worst_sketch, lists.radii.copy(), lists.limits.copy()),
            )
        else:
            located = self.pivots.locate(points, k)
            sketches = Sketches(0.0, self.sketch_panels, points, slacks, lists.radii, lists.limits)
        block = Block(slots, numbers, quantiser.as_queries(points), slacks, *located)
        bounds = sketches, self.pivots.segments
        scratch = aligned((TILE, LANES), np.int32), np.empty(len(slots) + LANES, np.int32)
        may_pause = quantiser.bytes and len(quantiser.centre) >= WIDE
        long = (2 * k + LONG_LIST) * len(numbers) if may_pause else math.inf
        if request.run(_scan, lists, block, *bounds, *table, most, float(long), *scratch):
            self._lower_limits(request, lists, numbers)
            request.run(_finish, lists, block)

    def _lower_limits(self, request: Request, lists: Shortlists, numbers: Array) -> None:
        """Lower each limit by the true norm of the k-th row that was measured."""
        waiting = (lists.counts[: len(numbers)] > 0) & (request.held[numbers] == request.k)
        for first in range(0, len(numbers), MAPPED):
            slots = first + np.flatnonzero(waiting[first : first + MAPPED])
            if not len(slots):
                continue
            kth_rows = request.reference[request.rows[numbers[slots], -1]]
            queries = request.queries[numbers[slots]]
            limits = self.quantiser.limits(queries, kth_rows, lists.slacks[slots])
            lists.limits[slots] = np.minimum(lists.limits[slots], limits)


@kernel
def _scan(
    top: TopK,
    lists: Shortlists,
    block: Block,
    sketches: Sketches,
    segments: Segments,
    panels: Array,
    rows: Array,
    most: float,
    long: float,
    keys: Array,
    slots: Array,
) -> bool:
    """Answer a block, unless that takes measuring over `most` rows. Returns whether it paused.

    It pauses after the leaders if the shortlists hold over `long` rows, and `_finish` must follow.
    """
    out = at(keys, 0)
    for slot in range(len(block.numbers)):
        if block.slacks[slot] < np.inf:
            begin(top, lists, block.numbers[slot], slot, block.slacks[slot])
            sketches.radii[slot], sketches.limits[slot] = np.inf, lists.ceiling
    for at_home in (True, False):  # the nearest groups first, so that limits fall early
        for panel in range(len(panels)):
            count = _unpruned(sketches.radii, block, segments, panel, at_home, at(slots, 0))
            # One loop serves sketches and then points, since `tile_hits` is slow to compile.
            for step in range(0 if sketches.gain else 1, 2):
                lanes = at(panels, panel) if step else at(sketches.panels, panel)
                points = at(block.points, 0) if step else at(sketches.points, 0)
                limits = at(lists.limits, 0) if step else at(sketches.limits, 0)
                width = block.points.shape[1] if step else sketches.points.shape[1]
                passed = 0
                for first in range(0, count, TILE):
                    tile = at(slots, first)
                    hits = tile_hits(out, lanes, points, tile, width, lists.p, lists.bytes, limits)
                    if count - first < TILE:
                        hits &= (1 << count - first) - 1
                    while hits:
                        i, hits = lowest_bit(hits), hits & (hits - 1)
                        query, slot = block.numbers[tile[i]], tile[i]
                        if step:
                            offer(top, lists, query, slot, at(keys, i), at(rows, panel * LANES))
                            if sketches.gain:
                                _lower_sketch_limit(sketches, slot, lists.radii[slot])
                        else:
                            slots[passed] = slot
                            passed += 1
                count = passed
            if top.trace[MEASURED] > most:
                return False
    listed = 0
    for count in lists.counts:
        listed += count
    if listed <= long:
        _finish(top, lists, block)
        return False
    for slot in block.order:
        measure_leaders(top, lists, block.numbers[slot], slot)
    return True


@kernel
def _finish(top: TopK, lists: Shortlists, block: Block) -> None:
    for slot in block.order:  # similar queries measure the same rows, while those are in the cache
        if block.slacks[slot] < np.inf:
            drop_beyond_limit(lists, slot)
            finish(top, lists, block.numbers[slot], slot)


@inline
def _lower_sketch_limit(sketches: Sketches, slot: int, radius: float) -> None:
    """Apply the bound of `sketch.py` to a query's radius."""
    bound = sketches.gain * radius + sketches.slacks[slot]
    if bound * bound < sketches.limits[slot]:
        sketches.radii[slot], sketches.limits[slot] = bound, bound * bound


@inline
def _unpruned(
    radii: Array, block: Block, segments: Segments, panel: int, at_home: bool, slots: Any
) -> int:
    """List the slots that the pivots leave to meet this panel in this pass, in whole tiles."""
    count = 0
    for part in range(len(block.distances)):
        home = near = 0
        for segment in range(segments.starts[panel], segments.starts[panel + 1]):
            distances = at(at(block.distances, part), segments.pivots[segment] * LANES)
            home |= within_radii(distances, at(block.homes, part * LANES), np.float32(0))
            near |= within_radii(distances, at(radii, part * LANES), segments.extents[segment])
        chosen = near & (home if at_home else ~home)
        if chosen:
            compress(at(slots, count), at(block.slots, part * LANES), chosen)
            count += bit_count(chosen)
    for i in range(TILE - 1):
        slots[count + i] = 0
    return count
