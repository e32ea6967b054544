"""Predictions for some rows at several values of k."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knnlab.arrays import Array


@dataclass(frozen=True, eq=False)
class Predictions:
    values: Array  # (ks, rows): numbers, or class codes
    probabilities: Array | None = None  # (ks, rows, classes), where they were asked for

    @classmethod
    def empty(cls, ks: int, rows: int, classes: int, probabilities: bool) -> "Predictions":
        values = np.empty((ks, rows), np.int32 if classes else np.float64)
        return cls(values, np.empty((ks, rows, classes)) if classes and probabilities else None)

    @classmethod
    def join(cls, parts: Sequence["Predictions"], axis: int) -> "Predictions":
        """Put consecutive ks (axis 0) or rows (axis 1) together."""
        if len(parts) == 1:
            return parts[0]
        values = np.concatenate([part.values for part in parts], axis)
        known = [part.probabilities for part in parts if part.probabilities is not None]
        return cls(values, np.concatenate(known, axis) if known else None)

    def __len__(self) -> int:
        """The number of rows."""
        return int(self.values.shape[1])

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + getattr(self.probabilities, "nbytes", 0)

    def take(self, rows: Array | slice = slice(None), ks: slice = slice(None)) -> "Predictions":
        """A view of some rows and ks."""
        if self.probabilities is None:
            return Predictions(self.values[ks, rows])
        return Predictions(self.values[ks, rows], self.probabilities[ks, rows])

    def copy(self) -> "Predictions":
        """A copy, which lets go of the larger arrays behind a view."""
        probabilities = None if self.probabilities is None else self.probabilities.copy()
        return Predictions(self.values.copy(), probabilities)

    def put(self, part: "Predictions", rows: Array | slice, ks: slice = slice(None)) -> None:
        self.values[ks, rows] = part.values
        if self.probabilities is not None:
            self.probabilities[ks, rows] = part.probabilities
