"""Fit a transform on the encoded training rows, and apply what it learned."""

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.plugins import returns
from knnlab.plugins.plugin import Function, Step
from knnlab.search.project import project
from knnlab.search.reference import Reference

# A weight for each column, or a (columns, new columns) matrix: plain numbers, which are stored and
# sent to workers. A function is fitted again wherever it is needed. None changes nothing.
Learned = Array | Function | None


def learn(transform: Step, encoded: Reference, data: Dataset, train: Array, seed: int) -> Learned:
    """Fit `transform` on `encoded`, which holds the rows `train` of `data`."""
    # In the seeded order, so that a transform that samples rows never sees a sorted file.
    order = np.argsort(train) if (np.diff(train) < 0).any() else slice(None)
    rows, targets = returns.read_only(encoded.rows[order]), data.targets[train[order]]
    found = transform(rows, targets=targets, labels=data.labels, columns=encoded.columns, seed=seed)
    if found is None or callable(found):
        return found  # type: ignore[no-any-return]
    width = len(encoded.columns)
    return returns.finite(transform, found, (width,), (width, None))


def transformed(encoded: Reference, transform: Step, learned: Learned) -> Reference:
    if learned is None:
        return encoded
    if callable(learned):
        return encoded.then(returns.row_map(transform, learned))
    if learned.ndim == 1:
        return encoded.then(lambda rows: rows * learned, keeps_columns=True)
    matrix = np.ascontiguousarray(learned)
    return encoded.then(lambda rows: project(rows, matrix))
