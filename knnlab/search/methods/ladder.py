"""Choose among the fast methods, by what they turn out to cost.

The methods stand on a ladder: the tree, then scans from coarse to fine. Each answers queries
for as long as it is cheaper than the next one would be, and passes the rest down. A method is
built once the queries that reach it would repay that. All give the same answers.
"""

import math
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.plugins.plugin import Step
from knnlab.search.methods import scan, tree
from knnlab.search.methods.best import Request
from knnlab.search.methods.plain import pair_cost
from knnlab.search.methods.shortlist import settling_cost
from knnlab.search.methods.space import suits_bytes

NARROW = 6  # up to this many columns, a tree prunes well whatever the rows


@dataclass
class Rung:
    dtype: Any  # of a scan; the tree has none
    method: tree.Tree | scan.Scan | None = None
    arrived: int = 0  # queries so far


class Ladder:
    def __init__(self, reference: Array, distance: Step, p: float) -> None:
        self.reference, self.distance, self.p = reference, distance, p
        integers = [] if p != 2 else [np.int8, np.int16] if suits_bytes(reference) else [np.int16]
        self.rungs = [Rung(dtype) for dtype in (None, *integers, np.float32)]
        self.lock = threading.Lock()

    def search(self, request: Request, numbers: Array, coming: int) -> Array:
        """Answer what is worth answering here, of these and `coming` more. Returns the rest."""
        share = coming / len(numbers)
        for rung in self.rungs:
            repaid, budget = self._terms(rung, request.k)
            with self.lock:
                rung.arrived += len(numbers)
                demand = rung.arrived + share * len(numbers)
                if demand > (rung.method.outgrown if rung.method else repaid):
                    rung.method = self._build(rung, demand)
            if rung.method:
                rung.method.search(request, numbers, budget)
                numbers = numbers[~request.done[numbers]]
                if not len(numbers):
                    break
        return numbers

    def _build(self, rung: Rung, demand: float) -> tree.Tree | scan.Scan:
        if rung.dtype:
            return scan.Scan(self.reference, self.distance, self.p, rung.dtype, demand)
        return tree.Tree(self.reference, self.distance, self.p)

    def _terms(self, rung: Rung, k: int) -> tuple[float, float]:
        """How many queries repay building this rung, and the cycles that one may cost on it."""
        size, width = self.reference.shape
        keys, settling = scan.keys_cost(size, width, self.p == 2), settling_cost(width, k)
        if rung.dtype:
            repaid = scan.build_cost(size, width) / (size * pair_cost(width))
            # A coarse scan may spend on measuring what it saves on keys.
            budgets = {np.int8: keys / 10 + settling, np.int16: keys + 4 * settling}
            return repaid, budgets.get(rung.dtype, math.inf)
        if width <= NARROW and size > k * 2**width:  # with fewer, the nearest are in every branch
            return tree.build_cost(size, width) / (2 * keys + settling), keys + 2 * settling
        # Rows that a wide tree can prune, the scan's pivots prune too, if not so far. And the
        # tree may prune nothing, so only a small share of the work is risked on it.
        return 30 * tree.build_cost(size, width) / keys, keys / 8 + settling
