"""What a recipe answers for typed rows: its members search, predict, and are combined."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.model.recipe import Recipe
from knnlab.pipeline.config import Config
from knnlab.pipeline.fold_cache import FoldCache, Found
from knnlab.pipeline.neighbours import Neighbours
from knnlab.pipeline.pipeline import Pipeline
from knnlab.pipeline.predictions import Predictions

_CELLS = 1 << 22  # rows × classes × members that are combined at a time

# Searches with a configuration, at some ks, for the queries at a range of places.
Search = Callable[[Config, Array, range], Iterator[Found]]


@dataclass(frozen=True, eq=False)
class Answers:
    values: Array  # (rows,): numbers, or class codes
    probabilities: Array | None  # (rows, classes)
    nearest: Array  # (rows,): the distance of the lead member's first neighbour
    kth: Array  # (rows,): and of its k-th

    @classmethod
    def join(cls, parts: Sequence["Answers"]) -> "Answers":
        found = Predictions.join([part.predictions for part in parts], axis=1)
        probabilities = None if found.probabilities is None else found.probabilities[0]
        nearest = np.concatenate([part.nearest for part in parts])
        kth = np.concatenate([part.kth for part in parts])
        return cls(found.values[0], probabilities, nearest, kth)

    def take(self, rows: Array) -> "Answers":
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return Answers(self.values[rows], probabilities, self.nearest[rows], self.kth[rows])

    @property
    def predictions(self) -> Predictions:
        probabilities = None if self.probabilities is None else self.probabilities[None]
        return Predictions(self.values[None], probabilities)


def answer(
    recipe: Recipe, train: Dataset, search: Search, queries: int, probabilities: bool
) -> Answers:
    """Answer that many `queries`, a bounded number at a time."""
    classes, members = len(train.labels), recipe.members
    found = Predictions.empty(1, queries, classes, probabilities)
    nearest, kth = np.empty((2, queries))
    wanted = probabilities or recipe.needs_probabilities
    size = _CELLS // (len(members) * (classes if classes and wanted else 1)) + 1
    for start in range(0, queries, size):
        places, scale = range(start, min(start + size, queries)), None
        parts = [Predictions.empty(1, len(places), classes, wanted) for _ in members]
        for number, pipeline, batch in member_batches(recipe, search, places):
            parts[number].put(pipeline.predict(batch, wanted), batch.places)
            if number == 0:
                scale = pipeline.scale
                nearest[start + batch.places] = batch.distances[:, 0]
                kth[start + batch.places] = batch.distances[:, recipe.lead.k - 1]
        found.put(recipe.combine(parts, scale, train.positive), slice(start, places.stop))
    shown = None if found.probabilities is None else found.probabilities[0]
    return Answers(found.values[0], shown, nearest, kth)


def answer_fold(
    recipe: Recipe, cache: FoldCache, number: int, probabilities: bool, places: Array | None = None
) -> Answers:
    """Answer a fold's queries, or those at `places`, with the members fitted on its other rows."""
    asked = np.arange(len(cache.folds[number].queries)) if places is None else places

    def search(config: Config, ks: Array, some: range) -> Iterator[Found]:
        return cache.search(number, config, ks, asked[some.start : some.stop])

    return answer(recipe, cache.train, search, len(asked), probabilities)


def member_batches(
    recipe: Recipe, search: Search, places: range
) -> Iterator[tuple[int, Pipeline, Neighbours]]:
    """Each member's number, pipeline and batches. Members with the same neighbours search once."""
    sharing: dict[Hashable, list[int]] = {}
    for number, member in enumerate(recipe.members):
        sharing.setdefault(member.config.search, []).append(number)
    for numbers in sharing.values():
        members = [recipe.members[number] for number in numbers]
        ks = sorted({member.k for member in members})
        for batch, pipelines in search(members[0].config, np.array(ks), places):
            for number, member in zip(numbers, members, strict=True):
                own = batch.at_k(ks.index(member.k)) if len(ks) > 1 else batch
                yield number, pipelines(member.config), own
