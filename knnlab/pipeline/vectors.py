"""Vector columns in a pipeline.

A lone vector column that no encoder or transform changes is searched where it lies, as a `RowView`
in its own dtype. It is widened to float64 only for a plugin that reads it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from knnlab.arrays import Array, RowView
from knnlab.errors import UserError
from knnlab.plugins.plugin import Function

MAX_CELLS = 2_000_000_000  # 16 GB

Encoded = Array | RowView


def as_matrix(rows: Encoded) -> Array:
    """The rows as an array of float64. An array is that already."""
    if not isinstance(rows, RowView):
        return rows
    size, width = rows.shape
    if size * width > MAX_CELLS:
        raise UserError(
            f"{size:,} vectors of {width:,} numbers are too many for a plugin to read at once: the "
            f"limit is {MAX_CELLS:,} numbers. Search them as they are, or use fewer."
        )
    return np.asarray(rows, np.float64)


@dataclass(frozen=True, eq=False)
class EachComponent:
    """Encodes each component of a vector as a column of numbers."""

    encoders: Sequence[Function]

    def __call__(self, vectors: Array) -> Array:
        pairs = zip(self.encoders, vectors.T, strict=True)
        return np.column_stack([encode(component) for encode, component in pairs])


class LazyMatrix:
    """Stands in for `as_matrix(view)`, which is made only if more than some rows is asked for."""

    def __init__(self, view: RowView) -> None:
        self._view, self.shape = view, view.shape

    @cached_property
    def _matrix(self) -> Array:
        return as_matrix(self._view)

    def __len__(self) -> int:
        return len(self._view)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, tuple):
            return self._matrix[index].copy()
        return self._view[index].astype(np.float64, copy=False)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._matrix, dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._matrix, name)
