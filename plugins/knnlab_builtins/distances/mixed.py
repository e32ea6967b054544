"""Distances for tables that mix numbers and categories. Each feature counts once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knnlab import Array
from knnlab_builtins.distances.norms import manhattan

# The encoded positions of each feature, and whether they indicate the levels of a category.
Features = list[tuple[list[int], bool]]


def hamming(a: Array, b: Array) -> float:
    """The share of columns that differ. A category counts once, whatever its encoded width."""
    differing = 0
    for i in range(len(a)):
        differing += int(a[i] != b[i])
    return differing / len(a)


@dataclass(frozen=True)
class Levels:
    """Turns each category's indicator columns into one code, which is -1 for an unseen level."""

    features: Features

    def __call__(self, rows: Array) -> Array:
        if not any(is_category for _, is_category in self.features):
            return rows
        columns = []
        for positions, is_category in self.features:
            values = rows[:, positions]
            if is_category:
                values = np.where(values.any(axis=1), (values != 0).argmax(axis=1), -1)
            columns.append(values)
        return np.column_stack(columns).astype(np.float64)


def fit_hamming(train: Array, columns: Sequence[str]) -> Levels:
    return Levels(_features(train, columns))


def gower(a: Array, b: Array) -> float:
    """For mixed columns: the mean of |a - b| / range for numbers, and of 0 or 1 for categories."""
    return manhattan(a, b)


@dataclass(frozen=True, eq=False)
class GowerScaled:
    """Scales rows so that their Manhattan distance is Gower's."""

    features: Features
    low: Array
    weights: Array

    def __call__(self, rows: Array) -> Array:
        half = 0.5 / len(self.features)  # two levels differ in two indicator columns
        scaled = (rows - self.low) * self.weights
        unseen = []
        for positions, is_category in self.features:
            if is_category:
                scaled[:, positions] = (rows[:, positions] != 0) * half
                unseen.append(~rows[:, positions].any(axis=1) * half)
            elif len(positions) > 1:
                scaled[:, positions] /= len(positions)
        return np.column_stack([scaled, *unseen])


def fit_gower(train: Array, columns: Sequence[str]) -> GowerScaled:
    features = _features(train, columns)
    span = np.ptp(train, axis=0)
    weights = np.divide(1 / len(features), span, out=np.zeros_like(span), where=span > 0)
    return GowerScaled(features, train.min(axis=0), weights)


def _features(train: Array, columns: Sequence[str]) -> Features:
    by_name: dict[str, list[int]] = {}
    for position, name in enumerate(columns):
        by_name.setdefault(name, []).append(position)
    return [(positions, _are_indicators(train, positions)) for positions in by_name.values()]


def _are_indicators(train: Array, positions: list[int]) -> bool:
    return len(positions) > 1 and bool(np.count_nonzero(train[:, positions], axis=1).max() <= 1)
