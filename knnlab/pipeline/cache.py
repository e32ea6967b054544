"""Where pipelines keep their fitted stages and their matrices, so that others can share them."""

from collections.abc import Callable, Hashable
from threading import Lock, RLock
from typing import Any, TypeVar

from cachetools import LRUCache

from knnlab.arrays import Array

CACHE_BYTES = 1 << 30  # past this, the least recently used matrix is made again when it is needed

T = TypeVar("T")


class StageCache:
    """A key names the training rows, and the steps that the value depends on."""

    def __init__(self) -> None:
        self._stages: dict[Hashable, Any] = {}
        self._matrices: LRUCache[Hashable, Any] = LRUCache(CACHE_BYTES, _size)
        self._lock = Lock()
        self._making: dict[Hashable, RLock] = {}  # so that threads fit different stages at once

    def __reduce__(self) -> tuple[Any, ...]:
        """A cache is pickled without its contents."""
        return StageCache, ()

    def stage(self, key: Hashable, fit: Callable[[], T]) -> T:
        """The stage under `key`, fitted if it is new. Stages are small, and are never dropped."""
        with self._making.setdefault(key, RLock()):
            if key not in self._stages:
                self._stages[key] = fit()
            stage: T = self._stages[key]
            return stage

    def matrix(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._making.setdefault(key, RLock()):
            with self._lock:
                matrix: T | None = self._matrices.get(key)
            if matrix is None:
                matrix = make()
                with self._lock:
                    self._matrices[key] = matrix
            return matrix

    def free_matrices(self) -> None:
        with self._lock:
            self._matrices.clear()


def _size(matrix: Array) -> int:
    """A matrix's size in the cache. One that is too large for it replaces all others."""
    return min(getattr(matrix, "nbytes", 0), CACHE_BYTES)
