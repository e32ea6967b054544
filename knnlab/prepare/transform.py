"""What happens to encoded rows before the search: the transform, then the distance's own fit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import PluginError
from knnlab.plugins import returns
from knnlab.plugins.plugin import Function, Step
from knnlab.prepare.dataset import Dataset
from knnlab.search.project import project

# A weight for each column, or a (columns, new columns) matrix: plain numbers, which are stored and
# sent to workers. A function is fitted again wherever it is needed. None changes nothing.
Learned = Array | Function | None
RowMap = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Space:
    """A fold's training rows as they are searched, and the way there for other encoded rows."""

    reference: Array
    columns: tuple[str, ...]  # the feature behind each column, while there is one
    maps: tuple[RowMap, ...] = ()

    def place(self, encoded: Array) -> Array:
        for apply in self.maps:
            encoded = apply(encoded)
        return encoded

    def then(self, apply: RowMap, keeps_columns: bool = False) -> "Space":
        reference = apply(self.reference)
        unnamed = tuple(f"component {i + 1}" for i in range(reference.shape[1]))
        return Space(reference, self.columns if keeps_columns else unnamed, (*self.maps, apply))


def learn(transform: Step, space: Space, data: Dataset, train: Array, seed: int) -> Learned:
    """Fit `transform` on `space`, which holds the rows `train` of `data`."""
    # In the seeded order, so that a transform that samples rows never sees a sorted file.
    order = np.argsort(train) if (np.diff(train) < 0).any() else slice(None)
    rows, targets = returns.read_only(space.reference[order]), data.targets[train[order]]
    learned = transform(rows, targets=targets, labels=data.labels, columns=space.columns, seed=seed)
    if learned is None or callable(learned):
        return learned  # type: ignore[no-any-return]
    width = len(space.columns)
    return returns.finite(transform, learned, (width,), (width, None))


def transformed(space: Space, transform: Step, learned: Learned) -> Space:
    if learned is None:
        return space
    if callable(learned):
        return space.then(_checked(transform, learned))
    if not learned.size:
        raise PluginError(f"{transform.plugin} returned a matrix with no columns.")
    if learned.ndim == 1:
        return space.then(lambda rows: rows * learned, keeps_columns=True)
    matrix = np.ascontiguousarray(learned)
    return space.then(lambda rows: project(rows, matrix))


def fitted_for(space: Space, distance: Step) -> Space:
    if distance.plugin.fit is None:
        return space
    rows = returns.read_only(space.reference)
    apply = distance.guard(distance.plugin.fit, rows, space.columns, **distance.options)
    return space.then(_checked(distance, returns.function(distance, apply)))


def _checked(step: Step, apply: Function) -> RowMap:
    def checked(rows: Array) -> Array:
        mapped = step.guard(apply, returns.read_only(rows))
        return np.require(returns.finite(step, mapped, (len(rows), None)), requirements=["C", "W"])

    return checked
