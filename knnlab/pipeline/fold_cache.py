"""Fit pipelines on the training rows of a fold, and search for its held-out rows."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice, product
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.data.folds import Fold
from knnlab.pipeline.cache import StageCache
from knnlab.pipeline.config import Config, Rules
from knnlab.pipeline.neighbours import Neighbours
from knnlab.pipeline.pipeline import Pipeline, TrainingRows, fit_ahead

SMALL = 1000  # rows up to which leave-one-out refits every step for each row
_ROWS_PER_COLUMN = 10  # with fewer, a table is wide: one row sways a transform
_AHEAD = 60  # pipelines that are fitted before any search; more would hold up the first result
ALL_ROWS = "all rows"  # the name of the training rows of the test and training scores

# A batch of neighbours, and a way to get the pipeline of any configuration that shares them.
Found = tuple[Neighbours, Callable[[Config], Pipeline]]


def refits_each_row(data: Dataset, config: Config) -> bool:
    """Whether leave-one-out fits `config` without each row in turn, rather than once on all.

    Only the steps of its search count, since all that share a search must get the same answer.
    """
    if len(data) <= SMALL:
        return True
    learns = config.distance.plugin.fit or not config.transform.plugin.default
    learns = learns or any(step.is_supervised for step in config.for_search.steps)
    return bool(learns) and len(data) < _ROWS_PER_COLUMN * data.width


class FoldCache:
    """The folds of a dataset, with the stages that this process has fitted on them."""

    def __init__(
        self,
        train: Dataset,
        test: Dataset | None,
        folds: Sequence[Fold],
        rules: Rules,
        stages: StageCache | None = None,
    ) -> None:
        self.train, self.test, self.folds, self.rules = train, test, folds, rules
        self.stages = stages or StageCache()
        self._latest: tuple[Hashable, Pipeline] | None = None  # its index serves the next queries

    def __reduce__(self) -> tuple[Any, ...]:
        return FoldCache, (self.train, self.test, self.folds, self.rules)

    def pipeline(
        self, number: int, config: Config, stored: Mapping[str, Any] | None = None
    ) -> Pipeline:
        """`config`, fitted on the training rows of the fold with this `number`."""
        return Pipeline(config, self._rows(number), stored, len(self.folds[number].queries))

    def fit_ahead(self, configs: Iterable[Config]) -> None:
        """Fit the first few configurations on the folds, several at a time."""
        fits = {(config.search, config.prefixes["adjust"]): config for config in configs}
        rows = [self._rows(n) for n, fold in enumerate(self.folds) if not fold.leaves_out]
        fit_ahead(list(islice(product(fits.values(), rows), _AHEAD)))

    def search(
        self, number: int, config: Config, ks: Array, places: Array | range
    ) -> Iterator[Found]:
        """Search for the fold's queries at `places`. Batches count their places among those."""
        fold = self.folds[number]
        config = config.for_search  # so that a failing adjuster fails only its own configurations
        source = self.test if fold.part == "test" and self.test else self.train
        at = slice(places.start, places.stop) if isinstance(places, range) else places
        positions = fold.queries[at]
        if fold.leaves_out and refits_each_row(self.train, config):
            yield from self._search_refitting(fold, config, ks, positions)
            return
        own = None if fold.own is None else fold.own[at]
        name = (number, places) if isinstance(places, range) else None
        pipelines = cache(partial(self.pipeline, number))
        for batch in self._searcher(number, config).search(source, positions, ks, own, name):
            yield batch, pipelines

    def free_matrices(self) -> None:
        """Free the large arrays. The fitted stages stay, for the winner's model."""
        self.stages.free_matrices()
        self._latest = None

    def _rows(self, number: int) -> TrainingRows:
        fold = self.folds[number]
        name = number if fold.part == "cv" else ALL_ROWS
        return TrainingRows(self.train, fold.train, self.rules, self.stages, name)

    def _searcher(self, number: int, config: Config) -> Pipeline:
        key, latest = (number, config.search), self._latest
        if latest is None or latest[0] != key:
            self._latest = latest = None  # before the next one takes its memory
            self._latest = latest = key, self.pipeline(number, config)
        return latest[1]

    def _search_refitting(
        self, fold: Fold, config: Config, ks: Array, positions: Array
    ) -> Iterator[Found]:
        for place, position in enumerate(positions):
            others = TrainingRows(self.train, fold.train[fold.train != position], self.rules)
            pipelines = cache(partial(Pipeline, train=others))
            [batch] = pipelines(config).search(self.train, positions[place : place + 1], ks)
            yield replace(batch, places=np.array([place])), pipelines
