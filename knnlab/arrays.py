"""The array annotation, and a view of some of an array's rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]  # shapes and element types are stated where they matter


@dataclass(frozen=True, eq=False)
class RowView:
    """`base[rows]` without the copy, so that vectors can stay in a memory-mapped file."""

    base: Array  # (all rows, columns), C-contiguous, in any numeric dtype
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: Any) -> Array:
        """A copy of the rows at these positions, in the base's dtype."""
        return np.asarray(self.base[self.rows[positions]])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.base.shape[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.base.dtype

    def view(self, positions: Any) -> "RowView":
        """The rows at these positions, still without a copy."""
        return RowView(self.base, self.rows[positions])
