"""A recipe with a fitted pipeline for each member, which answers for rows that are typed."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Rows
from knnlab.model.answers import Answers, Search, answer, member_batches
from knnlab.model.recipe import Recipe
from knnlab.model.weighted import Weighted, merge
from knnlab.pipeline.config import Config
from knnlab.pipeline.fold_cache import Found
from knnlab.pipeline.neighbours import Neighbours
from knnlab.pipeline.pipeline import Pipeline
from knnlab.pipeline.repeats import Repeats


class Predictor:
    """The members' `pipelines` share their training rows: a whole table, or a fold's."""

    def __init__(self, recipe: Recipe, pipelines: Mapping[Config, Pipeline]) -> None:
        self.recipe, self.pipelines = recipe, pipelines
        self.lead = pipelines[recipe.lead.config]
        self.train = self.lead.train.data
        self._searchers: dict[Hashable, Pipeline] = {}
        for config, pipeline in pipelines.items():
            self._searchers.setdefault(config.search, pipeline)

    def answer(self, rows: Rows, probabilities: bool = False) -> Answers:
        recipe, train = self.recipe, self.train
        if repeats := Repeats.among(rows, slice(None), recipe.rules):
            search = self.search(rows, repeats.firsts)
            found = answer(recipe, train, search, len(repeats.firsts), probabilities)
            return found.take(repeats.kinds)
        return answer(recipe, train, self.search(rows), len(rows), probabilities)

    def search(self, rows: Rows, positions: Array | None = None, own: bool = False) -> Search:
        """A search for `rows`, or those at `positions`.

        With `own`, `rows` is the training table, and no row is a neighbour of itself.
        """

        def search(config: Config, ks: Array, places: range) -> Iterator[Found]:
            at = np.arange(places.start, places.stop)
            at = at if positions is None else positions[at]
            for batch in self._batches(self._searchers[config.search], rows, at, ks, own):
                yield batch, self.pipelines.__getitem__

        return search

    def weighted_neighbours(self, rows: Rows, positions: Array, own: bool = False) -> Weighted:
        members, search = self.recipe.members, self.search(rows, positions, own)
        batches: list[list[tuple[Array, Weighted]]] = [[] for _ in members]
        for number, pipeline, batch in member_batches(self.recipe, search, range(len(positions))):
            batches[number].append((batch.places, Weighted.of(pipeline, batch)))
        found = [Weighted.gather(len(positions), own_batches) for own_batches in batches]
        return self.merged(found, rows, positions)

    def merged(self, found: Sequence[Weighted], rows: Rows, positions: Array) -> Weighted:
        """The model's neighbours, from those that each member `found`."""
        if len(found) == 1 or not len(positions):
            return found[0]
        queries = np.asarray(self.lead.place(self.lead.encoding(rows, positions)))
        return merge(self.recipe.members, found, self.lead, queries)

    def _batches(
        self, pipeline: Pipeline, rows: Rows, positions: Array, ks: Array, own: bool
    ) -> Iterator[Neighbours]:
        return pipeline.search(rows, positions, ks, self._places[positions] if own else None)

    @cached_property
    def _places(self) -> Array:
        """Where each training row is among the rows that are searched."""
        return np.argsort(self.lead.train.positions)
