"""What a recipe answers for typed rows: its members search, predict, and are combined."""

from collections.abc import Callable, Iterator, Sequence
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
    width = len(train.labels) if probabilities or recipe.needs_probabilities else 1
    size = _CELLS // (len(recipe.members) * max(width, 1)) + 1
    if queries <= size:
        return _answer(recipe, train, search, range(queries), probabilities)
    chunks = [range(start, min(start + size, queries)) for start in range(0, queries, size)]
    return Answers.join([_answer(recipe, train, search, some, probabilities) for some in chunks])


def _answer(
    recipe: Recipe, train: Dataset, search: Search, places: range, probabilities: bool
) -> Answers:
    wanted, scale = probabilities or recipe.needs_probabilities, None
    parts = [Predictions.empty(1, len(places), len(train.labels), wanted) for _ in recipe.members]
    nearest, kth = np.empty(len(places)), np.empty(len(places))
    for number, pipeline, batch in member_batches(recipe, search, places):
        at = slice(None) if len(batch) == len(places) else batch.places
        parts[number].put(pipeline.predict(batch, wanted), at)
        if number == 0:
            scale = pipeline.scale
            nearest[at], kth[at] = batch.distances[:, 0], batch.distances[:, recipe.lead.k - 1]
    found = recipe.combine(parts, scale, train.positive)
    if found.probabilities is None or not probabilities:
        return Answers(found.values[0], None, nearest, kth)
    return Answers(found.values[0], found.probabilities[0], nearest, kth)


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
    for config, ks, members in recipe.searches:
        for batch, pipelines in search(config, ks, places):
            for number, at in members.items():
                own = batch.at_k(at) if len(ks) > 1 else batch
                yield number, pipelines(recipe.members[number].config), own
