"""A column of a large text file, most of which was parsed as numbers at once."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import pyarrow as pa


@dataclass(frozen=True)
class Numerals:
    """Stands in for a text column. Its text is read again in the rare case that it matters."""

    chunks: list[Any]  # Arrow arrays, each of text or of float64
    decimal: str  # the mark with which those were parsed
    text: Callable[[], Any]
    type = pa.string()

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, part: slice) -> Any:
        """Some rows, which are plain text if none of them was parsed."""
        start, stop, _ = part.indices(len(self))
        starts = self._starts
        held = range(bisect_right(starts, start) - 1, bisect_left(starts, stop))
        chunks = [self.chunks[i][max(0, start - starts[i]) : stop - starts[i]] for i in held]
        return joined_chunks(chunks, self.decimal, lambda: self.text()[part])

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.chunks))]

    def to_pylist(self) -> list[str | None]:
        return list(self.text().to_pylist())


def joined_chunks(chunks: list[Any], decimal: str, text: Callable[[], Any]) -> Any:
    if all(chunk.type == pa.string() for chunk in chunks):
        return pa.chunked_array(chunks, pa.string())
    return Numerals(chunks, decimal, text)


def unparsed(cells: Any) -> Any:
    """A text column with nulls for any cells that were parsed, which is enough to find a word."""
    if not isinstance(cells, Numerals):
        return cells
    chunks = [c if c.type == pa.string() else pa.nulls(len(c), pa.string()) for c in cells.chunks]
    return pa.chunked_array(chunks)
