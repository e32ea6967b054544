"""The array annotation, and a view of some of an array's rows."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]  # shapes and element types are stated where they matter


@dataclass(frozen=True)
class MappedFile:
    """Where a memory-mapped array lies, so that another process can map it too."""

    path: Path
    stamp: tuple[int, int]  # the file's size, and the time of its last change
    offset: int
    dtype: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, array: Array) -> "MappedFile | None":
        """None unless `array` is all that a file holds after its header."""
        if not isinstance(array, np.memmap) or array.mode != "r" or not array.filename:
            return None
        path = Path(array.filename)
        stamp = _stamp(path)
        if stamp is None or stamp[0] != array.offset + array.nbytes:
            return None
        return cls(path, stamp, array.offset, array.dtype.str, array.shape)

    def is_here(self) -> bool:
        """Whether this process sees the same file."""
        return _stamp(self.path) == self.stamp

    def map(self) -> Array:
        if not self.is_here():
            raise FileNotFoundError(f"{self.path} is gone or has changed since it was read.")
        return np.memmap(self.path, self.dtype, "r", self.offset, self.shape)


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True, eq=False)
class RowView:
    """`base[rows]` without the copy, so that vectors can stay in a memory-mapped file."""

    base: Array  # (all rows, columns), C-contiguous, in any numeric dtype
    rows: Array
    file: MappedFile | None = None  # if set, a pickle holds this in place of `base`
    # What has been worked out for every row of `base`, by name. All views of it share this.
    per_row: dict[str, Array] = field(default_factory=dict, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.file:
            return _mapped_view, (self.file, self.rows)
        return RowView, (self.base, self.rows)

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
        return RowView(self.base, self.rows[positions], self.file, self.per_row)

    def by_path(self) -> "RowView":
        """The same rows. If they lie in a mapped file, they now pickle as its path."""
        return replace(self, file=MappedFile.of(self.base))


def _mapped_view(file: MappedFile, rows: Array) -> RowView:
    return RowView(file.map(), rows, file)
