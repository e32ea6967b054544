"""The fitted folds of one process, kept so that the tasks which need one share it."""

from collections.abc import Callable, Hashable
from threading import RLock
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

from knnlab.arrays import Array
from knnlab.pipeline.encode import Encoding
from knnlab.pipeline.neighbours import Searcher
from knnlab.pipeline.transform import Learned, learn, transformed
from knnlab.search.reference import Reference
from knnlab.tune.plan import Plan

CACHE_BYTES = 1 << 30  # past this, the least recently used fold is encoded again when needed

T = TypeVar("T")


class Bench:
    """Tasks name a fold and a configuration by their places in the plan."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.stored: dict[Hashable, Array] = {}  # what transforms learned, by `learning`
        self._cache: LRUCache[Hashable, tuple[Any, int]] = LRUCache(CACHE_BYTES, lambda e: e[1])
        self._latest: dict[Hashable, tuple[Searcher, Array]] = {}
        self._lock = RLock()  # a worker may run tasks on several threads

    def learning(self, fold: int, index: int) -> Hashable:
        """Equal for the folds and configurations that share one fitted transform."""
        return *self._encoding_key(fold, index), self.plan.grid[index].transform.label

    def learn(self, fold: int, index: int) -> Learned:
        key = self.learning(fold, index)
        if key in self.stored:
            return self.stored[key]

        def fit() -> tuple[Learned, int]:
            plan, (_, encoded) = self.plan, self._encoded(fold, index)
            train, seed = plan.folds[fold].train, plan.spec.seed
            return learn(plan.grid[index].transform, encoded, plan.train, train, seed), 1

        learned = self._kept(key, fit)
        if isinstance(learned, np.ndarray):
            self.stored[key] = learned
        return learned

    def search(self, fold: int, index: int) -> tuple[Searcher, Array]:
        """A fold's searcher and queries. The latest are kept, for the other blocks of queries."""
        plan, steps, rows = self.plan, self.plan.grid[index], self.plan.folds[fold]
        key = fold, self.learning(fold, index), steps.distance.label
        with self._lock:
            if key not in self._latest:
                self._latest.clear()
                encoding, encoded = self._encoded(fold, index)
                reference = transformed(encoded, steps.transform, self.learn(fold, index))
                queries = self._kept(
                    (fold, "queries", self._encoding_key(fold, index)),
                    lambda: (found := encoding(plan.queried(rows), rows.queries), found.nbytes),
                )
                searcher = Searcher(
                    reference, plan.train, rows.train, steps.distance, plan.spec.ties, len(queries)
                )
                self._latest[key] = searcher, searcher.reference.place(queries)
            return self._latest[key]

    def release(self) -> None:
        """Free the matrices. What transforms learned stays, for the winner's model."""
        self._cache.clear()
        self._latest.clear()

    def _encoding_key(self, fold: int, index: int) -> tuple[Hashable, ...]:
        """The test and training scores come from the same fit, on all rows."""
        labels = [label for key, label in self.plan.grid[index].config.items() if "." in key]
        return fold if self.plan.folds[fold].part == "cv" else "all", *labels

    def _encoded(self, fold: int, index: int) -> tuple[Encoding, Reference]:
        def fit() -> tuple[tuple[Encoding, Reference], int]:
            plan, train = self.plan, self.plan.folds[fold].train
            encoding = Encoding(plan.train, train, plan.grid[index].encoders, plan.spec.seed)
            rows = encoding(plan.train, train)
            return (encoding, Reference(rows, encoding.columns)), rows.nbytes

        return self._kept(self._encoding_key(fold, index), fit)

    def _kept(self, key: Hashable, make: Callable[[], tuple[T, int]]) -> T:
        with self._lock:
            value, size = self._cache.get(key) or make()
            self._cache[key] = value, min(size, CACHE_BYTES)
            return value
