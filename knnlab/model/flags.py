"""Reasons to doubt one row's prediction."""

from collections.abc import Iterator

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset, Rows
from knnlab.io.column import Column
from knnlab.pipeline.neighbours import Searcher

_SAMPLE = 1000  # training rows whose own neighbours show what is usual
_USUAL = 99  # the percentile of their k-th distances
_FAR = 1.5  # times that is far
_MARGIN = 0.5  # a value is far out when this share of the training range lies between


class Doubter:
    def __init__(self, train: Dataset, searcher: Searcher, k: int) -> None:
        self._ranges = {c.name: _plausible(c) for c in train.features if c.kind != "category"}
        self._codes = {c.name: np.unique(c.values) for c in train.features if c.kind == "category"}
        self._mostly_empty = {c.name for c in train.features if c.missing.mean() > 0.5}
        self._far = np.inf
        if (k := min(k, len(train) - 1)) > 0:
            own = np.arange(0, len(train), -(-len(train) // _SAMPLE))
            batches = searcher.batches(searcher.reference.rows[own], np.array([k]), own)
            reach = np.concatenate([batch.near.distances[:, k - 1] for batch in batches])
            self._far = _FAR * float(np.percentile(reach, _USUAL))

    def flags(self, rows: Rows, reach: Array) -> Array:
        """For each row, its reasons joined by "; ". `reach` is its k-th neighbour's distance."""
        flags = np.full(len(rows), "", object)
        for reason, where in (*self._by_column(rows), ("neighbours far away", reach > self._far)):
            if where.any():
                flags[where] = np.where(flags[where] == "", reason, flags[where] + f"; {reason}")
        return flags

    def _by_column(self, rows: Rows) -> Iterator[tuple[str, Array]]:
        for column in rows.features:
            if column.name not in self._mostly_empty:
                yield f"imputed: {column.name}", column.missing
            if column.kind == "category":
                known = np.isin(column.values, self._codes[column.name]) | column.missing
                yield f"unseen category: {column.name}", ~known
            else:
                low, high = self._ranges[column.name]
                yield f"out of range: {column.name}", (column.values < low) | (column.values > high)


def _plausible(column: Column) -> tuple[float, float]:
    """The training range with a margin. For positive amounts, under a third of the least is also
    far out: that is how centimetres in place of millimetres look in a wide range."""
    values = column.values[~column.missing]
    if not len(values):
        return -np.inf, np.inf
    low, high = float(values.min()), float(values.max())
    margin = _MARGIN * (high - low)
    return max(low - margin, low / 3) if low > high / 20 > 0 else low - margin, high + margin
