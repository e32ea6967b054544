"""Shortlists: the rows that may be among a query's k nearest, judged by their keys.

Rows within the query's limit are appended, unsorted. Now and then the k-th key is found by
counting, which vectors do far faster than a heap sifts, and gives a lower limit.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.jit import inline, routine
from knnlab.search.machine.lanes import (
    LANES,
    NEVER,
    aligned,
    at,
    bit_count,
    compress,
    greatest,
    least,
    lowest_bit,
    within,
)
from knnlab.search.methods.plain import pair_cost
from knnlab.search.methods.quantiser import Quantiser
from knnlab.search.methods.top_k import TopK, consider

FEW = 3  # rows, which are appended one by one
HALVINGS = 18  # of the range that holds the k-th key; equal keys would make it go on


class Shortlists(NamedTuple):
    """The shortlists of one block of queries, by slot, and what the quantiser's bound needs."""

    keys: Array
    rows: Array
    counts: Array
    due: Array  # the count at which to tighten next
    radii: Array
    limits: Array
    slacks: Array
    outliers: Array
    growth: int  # rows to gather between tightenings
    most: int  # rows that a list may keep unmeasured
    p: float
    stretch: float
    ceiling: int
    whole: bool
    bytes: bool


def settling_cost(width: int, k: int) -> int:
    """Cycles to gather, measure and sort a query's shortlist, roughly."""
    return 600 + k * (80 + pair_cost(width))


def shortlists(
    quantiser: Quantiser, outliers: Array, k: int, slots: int, growth: int
) -> Shortlists:
    """Empty shortlists. No key is within a slot's limit until `begin` opens it."""
    most = 8 * k + 4 * LANES if quantiser.bytes else 2 * k + LANES
    room = (most + most // 4 + growth + 3 * LANES) // 16 | 1  # cache lines; odd ones clash least
    keys, rows = aligned((2, slots, 16 * room + 32), np.int32)
    counts, due = np.zeros((2, slots), np.int64)
    radii, limits = np.full(slots, -np.inf, np.float32), np.full(slots, -1, np.int32)
    return Shortlists(
        *(keys, rows, counts, due, radii, limits, np.empty(slots), outliers, growth, most),
        *(quantiser.p, quantiser.stretch, quantiser.ceiling, quantiser.whole, quantiser.bytes),
    )


@inline
def begin(top: TopK, lists: Shortlists, query: int, slot: int, slack: float) -> None:
    """Open a slot for a query."""
    top.held[query] = lists.counts[slot] = 0
    lists.due[slot], lists.limits[slot] = top.rows.shape[1], lists.ceiling
    lists.radii[slot], lists.slacks[slot] = np.inf, slack


@inline
def offer(top: TopK, lists: Shortlists, query: int, slot: int, keys: Any, rows: Any) -> None:
    """Take, from a panel's keys and row numbers, those within the limit."""
    k, chosen = top.rows.shape[1], within(keys, lists.limits[slot])
    if bit_count(chosen) > k + lists.growth:
        lower_limit(lists, slot, keys, LANES, k, k // 8)
        chosen = within(keys, lists.limits[slot])
        lists.due[slot] = k + lists.growth
    lists.counts[slot] = _append(lists, slot, lists.counts[slot], keys, rows, chosen)
    if lists.counts[slot] >= lists.due[slot]:
        count = _tighten(lists, slot, k, k // 8)
        if count > lists.most:  # the keys cannot tell these rows apart
            consider(top, query, at(lists.rows, slot), count)
            lists.counts[slot], lists.due[slot] = 0, k + lists.growth


@inline
def measure_leaders(top: TopK, lists: Shortlists, query: int, slot: int) -> None:
    """Measure the rows with the k smallest keys, and take them off the list."""
    k, keys, rows = top.rows.shape[1], at(lists.keys, slot), at(lists.rows, slot)
    count, kept = lists.counts[slot], 0
    if count > k:
        _pad(keys, count)
        kth = _kth(keys, count, lists.limits[slot], k, k // 16)
        for i in range(count):  # swapping every row spares a branch that cannot be predicted
            keys[i], rows[i], keys[kept], rows[kept] = keys[kept], rows[kept], keys[i], rows[i]
            kept += keys[kept] > kth
    consider(top, query, at(rows, kept), count - kept)
    lists.counts[slot] = kept


@inline
def finish(top: TopK, lists: Shortlists, query: int, slot: int) -> None:
    """Measure what is left, which settles the query."""
    k, count, rows = top.rows.shape[1], lists.counts[slot], at(lists.rows, slot)
    spare = 128 // (16 + top.source.width)  # measuring so few more costs less than shedding them
    if count > k + spare:
        count = _tighten(lists, slot, k, spare // 2)
    consider(top, query, rows, count)
    if len(lists.outliers):
        consider(top, query, at(lists.outliers, 0), len(lists.outliers))
    # Where the function overflows, it ties rows that the keys told apart.
    top.done[query] = top.distances[query, k - 1] < np.inf


@inline
def _append(lists: Shortlists, slot: int, count: int, keys: Any, rows: Any, chosen: int) -> int:
    to_keys, to_rows = at(lists.keys, slot), at(lists.rows, slot)
    if bit_count(chosen) > FEW:
        compress(at(to_keys, count), keys, chosen)
        compress(at(to_rows, count), rows, chosen)
        return count + bit_count(chosen)  # type: ignore[no-any-return]
    while chosen:
        lane = lowest_bit(chosen)
        to_keys[count], to_rows[count] = keys[lane], rows[lane]
        count, chosen = count + 1, chosen & (chosen - 1)
    return count


@inline
def _tighten(lists: Shortlists, slot: int, k: int, spare: int) -> int:
    """Lower the limit, drop the rows beyond it, and return how many stay."""
    _pad(at(lists.keys, slot), lists.counts[slot])
    lower_limit(lists, slot, at(lists.keys, slot), lists.counts[slot], k, spare)
    kept: int = drop_beyond_limit(lists, slot)
    lists.due[slot] = kept + (lists.growth if lists.growth > kept // 4 else kept // 4)
    return kept


@inline
def drop_beyond_limit(lists: Shortlists, slot: int) -> int:
    """Keep the rows within the limit, and return how many those are."""
    keys, rows, count = at(lists.keys, slot), at(lists.rows, slot), lists.counts[slot]
    _pad(keys, count)
    kept = 0
    for start in range(0, count, LANES):
        chosen = within(at(keys, start), lists.limits[slot])
        kept = _append(lists, slot, kept, at(keys, start), at(rows, start), chosen)
    lists.counts[slot] = kept
    return kept


@inline
def _pad(keys: Any, count: int) -> None:
    for lane in range(LANES):
        keys[count + lane] = NEVER


@inline
def lower_limit(lists: Shortlists, slot: int, keys: Any, count: int, k: int, spare: int) -> None:
    """Apply the bound of `quantiser.py` to a key that at least k of these keys are within."""
    p = lists.p
    if k == 1 and count <= LANES:
        key = np.int64(least(keys))
    else:
        key = _kth(keys, count, lists.limits[slot], k, spare)
    size = np.float64(key if lists.whole else np.int32(key).view(np.float32))
    linear = p == 1 or p == np.inf
    root = math.sqrt(size) if p == 2 else size if linear else size ** (1 / p)
    radius = lists.stretch * (root + 2 * lists.slacks[slot])
    size = radius * radius if p == 2 else radius if linear else radius**p
    limit = size if lists.whole else np.float32(size).view(np.int32)
    if limit < lists.limits[slot]:
        lists.radii[slot], lists.limits[slot] = radius, limit


@routine
def _kth(keys: Any, count: int, limit: int, k: int, spare: int) -> int:
    """The k-th key, or one at most `spare` places later. At least k are within `limit`."""
    low, high = NEVER, 0
    for start in range(0, count, LANES):
        small, large = least(at(keys, start)), greatest(at(keys, start), limit)
        low, high = small if small < low else low, large if large > high else high
    if k == 1:
        return low
    for _ in range(HALVINGS):
        middle, found = (low + high) >> 1, 0
        for start in range(0, count, LANES):
            found += bit_count(within(at(keys, start), middle))
        low, high = (low, middle) if found >= k else (middle, high)
        if np.uint64(found - k) <= np.uint64(spare):
            break
    return high
