"""The scan of a small table, where lowering limits step by step would cost more than the keys.

All the keys of a tile are kept. The smallest key in a lane belongs to a row of its own, so the k-th
of those minima is a limit at once, and nearly the final one.
"""

from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.jit import inline, kernel
from knnlab.search.machine.keys import TILE, tile_keys
from knnlab.search.machine.lanes import LANES, NEVER, at, lowest_bit, within
from knnlab.search.methods.shortlist import Shortlists, begin, finish, lower_limit, offer
from knnlab.search.methods.top_k import MEASURED, TopK

MOST_ROWS = 64 * LANES  # each panel has a bit in one integer
MOST_BYTES = 600_000  # of panels, which every tile reads from the cache


def suits(size: int, row_bytes: int) -> bool:
    return size <= MOST_ROWS and size * row_bytes <= MOST_BYTES


@kernel
def scan(
    top: TopK,
    lists: Shortlists,
    numbers: Array,
    points: Array,
    slacks: Array,
    panels: Array,
    rows: Array,
    most: float,
    keys: Array,
) -> None:
    """Answer queries, until that has taken measuring over `most` rows.

    `points` must have memory up to a whole tile. `keys` is scratch, (panels, TILE, LANES).
    One shortlist serves each query in turn.
    """
    width = points.shape[1]
    for first in range(0, len(numbers), TILE):
        count = len(numbers) - first if len(numbers) - first < TILE else TILE
        for panel in range(len(panels)):
            out, lanes = at(keys, panel), at(panels, panel)
            tile_keys(out, lanes, at(points, first), width, lists.p, lists.bytes)
        for i in range(count):
            if not slacks[first + i] < np.inf:
                continue
            query, own = numbers[first + i], at(at(keys, 0), i * LANES)
            begin(top, lists, query, 0, slacks[first + i])
            _seed(lists, own, len(panels), len(rows), top.rows.shape[1])
            hits = 0  # a bit for each panel, found with no branch to mispredict
            for panel in range(len(panels)):
                hits |= (within(at(own, panel * TILE * LANES), lists.limits[0]) != 0) << panel
            while hits:
                panel, hits = lowest_bit(hits), hits & (hits - 1)
                offer(top, lists, query, 0, at(own, panel * TILE * LANES), at(rows, panel * LANES))
            finish(top, lists, query, 0)
        if top.trace[MEASURED] > most:
            return


@inline
def _seed(lists: Shortlists, keys: Any, panels: int, size: int, k: int) -> None:
    """Set the limit from the minima of lanes, over groups of panels that give about 2k or more."""
    groups = 1 + 2 * k // LANES
    if groups * LANES > size:  # some minima would be padding
        return
    minima = at(lists.keys, 0)
    for lane in range(groups * LANES):
        minima[lane] = NEVER
    for group in range(groups):
        least = at(minima, group * LANES)
        for panel in range(group, panels, groups):
            found = at(keys, panel * TILE * LANES)
            for lane in range(LANES):
                least[lane] = found[lane] if found[lane] < least[lane] else least[lane]
    lower_limit(lists, 0, minima, groups * LANES, k, k // 8)
    lists.due[0] = lists.most
