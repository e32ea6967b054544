"""Fit a transform on the encoded training rows, and apply what it learned."""

from itertools import compress

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import UserError
from knnlab.pipeline.vectors import Encoded, as_matrix
from knnlab.plugins import returns
from knnlab.plugins.plugin import Function, Step
from knnlab.plugins.scaled import Scaled
from knnlab.plugins.selected import Selected
from knnlab.search.project import project

# A weight for each column, a (columns, new columns) matrix, or a function from rows to rows.
# None changes nothing.
Learned = Array | Function | None


def fit_transform(step: Step, encoded: Encoded, train: Array, **context: object) -> Learned:
    """`encoded` holds the dataset's rows `train`, as do the arrays in `context`."""
    if step.plugin.changes_nothing:
        return None
    encoded = as_matrix(encoded)
    if (np.diff(train) < 0).any():  # the seeded order, so that sampling never meets a sorted file
        order = np.argsort(train)
        encoded = encoded[order]
        for name, value in context.items():
            if isinstance(value, np.ndarray):
                context[name] = value[order]
    learned: Learned = step(returns.read_only(encoded), features=context["columns"], **context)
    if learned is None or callable(learned):
        return learned
    width = encoded.shape[1]
    return np.ascontiguousarray(returns.finite(step, learned, (width,), (width, None)))


def apply_transform(step: Step, learned: Learned, rows: Encoded) -> Encoded:
    if learned is None:
        return rows
    rows = as_matrix(rows)
    if callable(learned):
        return returns.mapped_rows(step, learned, rows)
    if learned.ndim == 1:
        return np.asarray(rows * learned)
    return project(rows, learned)


def transformed_columns(learned: Learned, columns: tuple[str, ...], width: int) -> tuple[str, ...]:
    """The feature behind each of the `width` transformed columns, where there still is one."""
    if isinstance(learned, Selected):
        return tuple(compress(columns, learned.kept))
    if learned is None or (isinstance(learned, np.ndarray) and learned.ndim == 1):
        return columns
    return tuple(f"component {number + 1}" for number in range(width))


def column_weights(learned: Learned) -> Array | None:
    """The weight of each encoded column, where the transform gives one."""
    weights = getattr(learned, "weights", learned)
    return weights if isinstance(weights, np.ndarray) and weights.ndim == 1 else None


def fit_target(step: Step | None, targets: Array, seed: int) -> "TargetScale | None":
    """Fit the target's encoder. None without one, or for a constant, which it could not decode."""
    if step is None or targets.min() == targets.max():
        return None
    return TargetScale(step, step(targets.copy(), targets=targets, labels=(), levels=(), seed=seed))


class TargetScale:
    """The target's fitted encoder. Neighbours' targets are adjusted and averaged on its scale."""

    def __init__(self, step: Step, fitted: Function) -> None:
        if not hasattr(fitted, "inverse"):
            raise UserError(
                f"{step.plugin} cannot be `encode.target`, since what it returns has no `inverse`."
            )
        self.step, self.fitted, self._inverse = step, fitted, fitted.inverse
        self.is_linear = isinstance(fitted, Scaled)  # and so changes no weighted mean

    def encode(self, values: Array) -> Array:
        return self._apply(self.fitted, values)

    def decode(self, values: Array) -> Array:
        return self._apply(self._inverse, values)

    def _apply(self, function: Function, values: Array) -> Array:
        found = self.step.guard(function, values.ravel())
        return returns.finite(self.step, found, (values.size,)).reshape(values.shape)
