"""The winner as one fold fitted it, which can be asked about that fold's held-out rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Rows
from knnlab.model.answers import Search
from knnlab.model.fitted import Fitted
from knnlab.pipeline.config import Config
from knnlab.pipeline.fold_cache import Found, refits_each_row
from knnlab.pipeline.pipeline import Pipeline, TrainingRows
from knnlab.tune.result import Result

_SMALL = 1000  # training rows


class FoldModel(Fitted):
    """It takes the stages that the sweep fitted, and builds an index that suits a few queries."""

    def __init__(self, result: Result, number: int, held_out: Array, queries: int) -> None:
        """Under leave-one-out, the training rows at the positions `held_out` are left out."""
        plan, self.recipe, self.train = result.plan, result.recipe, result.plan.train
        fold, self.pipelines = plan.folds[number], {}
        rest = fold.train[~np.isin(fold.train, held_out)] if fold.leaves_out else None
        for config in {member.config for member in self.recipe.members}:
            swept = plan.fold_cache.pipeline(number, config)
            rows = swept.train if rest is None else TrainingRows(self.train, rest, plan.rules)
            stages = None if rest is None or refits_each_row(self.train, config) else swept.stages()
            self.pipelines[config] = Pipeline(config, rows, stages, queries)
        self.lead = self.pipelines[self.recipe.lead.config]
        # A small table is asked as the sweep asked it: a fold's worth of queries to each index.
        # More would call for a faster method, and compiling that takes seconds on a first run.
        self._per_index = max(len(fold.queries), 64) if len(fold.train) <= _SMALL else queries

    def search(self, rows: Rows, positions: Array | None = None, own: bool = False) -> Search:
        def search(config: Config, ks: Array, places: range) -> Iterator[Found]:
            for start in range(0, len(places), self._per_index):
                pipeline, some = self.pipelines[config], places[start : start + self._per_index]
                if len(some) < len(places):
                    pipeline = Pipeline(config, pipeline.train, pipeline.stages())
                for batch in pipeline.search(rows, np.asarray(some), ks):
                    yield replace(batch, places=start + batch.places), self.pipelines.__getitem__

        return search


def in_fold_table(result: Result, positions: Array) -> Array:
    """From positions in `held_out` to positions in the table that the folds query."""
    queries = np.concatenate([fold.queries for fold in result.plan.first_round])
    return np.asarray(queries[positions])
