"""Choose among the fast methods, by what they turn out to cost.

Queries are offered to the tree, and then to scans from coarse to fine. Each method answers for as
long as it is cheaper than the next one would be, and passes the rest on. A method is built once
the queries that reach it would repay that. All give the same answers.
"""

import math
import os
import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.plugins.plugin import Step
from knnlab.search.machine.keys import BYTES
from knnlab.search.machine.table import Table
from knnlab.search.methods import dense, scan, tree
from knnlab.search.methods.forecast import ByteForecast
from knnlab.search.methods.plain import pair_cost
from knnlab.search.methods.quantiser import Quantiser
from knnlab.search.methods.shortlist import settling_cost
from knnlab.search.methods.top_k import Request

NARROW = 6  # up to this many columns, a tree prunes well whatever the rows
TREE_COLUMNS = 48  # beyond these, a tree costs much memory and prunes no better than pivots
BYTES_WORK = 5e6  # cycles of keys, below which judging bytes costs more than they save
BYTE_COLUMNS = 12  # from this many on, bytes save enough to be considered


@dataclass
class Option:
    """A method that may be built."""

    dtype: Any  # of a scan; the tree has none
    method: tree.Tree | scan.Scan | None = None
    arrived: int = 0  # queries so far


class Selector:
    """The fast methods for one table, each built when it is first worth it."""

    def __init__(self, reference: Table, distance: Step, p: float) -> None:
        self.reference, self.distance, self.p = reference, distance, p
        dtypes: list[Any] = [None] if reference.shape[1] <= TREE_COLUMNS else []
        if p in (1, 2) and BYTES and reference.shape[1] >= BYTE_COLUMNS:
            dtypes.append(np.int8)
        if p in (1, 2):
            dtypes.append(np.int16)
        self.options = [Option(dtype) for dtype in (*dtypes, np.float32)]
        self.forecast: ByteForecast | None = None
        self._locks: dict[int, threading.Lock] = {}  # by process: a fork may copy a held lock

    @property
    def nbytes(self) -> int:
        return sum(option.method.nbytes for option in self.options if option.method)

    def search(self, request: Request, numbers: Array, coming: int) -> Array:
        """Answer the queries with these `numbers` that are worth it, and return the others.

        `coming` more are expected in later calls.
        """
        share = coming / len(numbers)
        for option in self.options:
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                option.arrived += len(numbers)
                demand = option.arrived + share * len(numbers)
                repaid, budget = self._terms(option, request.k, demand)
                if repaid == math.inf:
                    continue
                if demand > (option.method.outgrown if option.method else repaid):
                    option.method = self._build(option, demand)
            if option.method:
                option.method.search(request, numbers, budget)
                if request.done.all():
                    return numbers[:0]
                numbers = numbers[~request.done[numbers]]
        return numbers

    def _build(self, option: Option, demand: float) -> tree.Tree | scan.Scan:
        if option.dtype is None:
            return tree.Tree(self.reference, self.distance, self.p)
        if option.dtype == np.int8 and self.forecast:
            return scan.Scan(self.reference, self.forecast.quantiser, demand)
        quantiser = Quantiser(self.reference, self.distance, self.p, option.dtype)
        return scan.Scan(self.reference, quantiser, demand)

    def _terms(self, option: Option, k: int, demand: float) -> tuple[float, float]:
        """How many queries repay building this method, and the cycles that one may cost on it."""
        size, width = self.reference.shape
        keys, settling = scan.keys_cost(size, width, self.p in (1, 2)), settling_cost(width, k)
        if option.dtype is None:
            building = tree.build_cost(size, width)
            if dense.suits(size, 4 * width):  # a tree beats that scan only in very few columns
                gains = width <= 3 and size > 1024 * (1 + k // 16)
                return (building / keys if gains else math.inf), keys + 2 * settling
            if width <= NARROW and size > k * 2**width:  # else the nearest are in every branch
                return building / (2 * keys + settling), keys + 2 * settling
            # Rows that a wide tree can prune, the scan's pivots prune too, if not so far. And the
            # tree may prune nothing, so only a small share of the work is risked on it.
            return 30 * building / keys, keys / 8 + settling
        # A coarse scan may spend on measuring what it saves on keys.
        repaid = scan.build_cost(size, width) / (size * pair_cost(width))
        if option.dtype == np.int8:
            if demand * keys < BYTES_WORK:
                return math.inf, 0
            self.forecast = self.forecast or ByteForecast(self.reference, self.distance, self.p)
            saved, spent = self.forecast.cycles(k)
            return (repaid if spent < saved else math.inf), 2 * (saved + settling)
        return repaid, (keys + 4 * settling if option.dtype == np.int16 else math.inf)
