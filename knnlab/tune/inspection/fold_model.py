"""The winner as one fold fitted it, which can be asked about that fold's held-out rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Rows
from knnlab.model.predictor import Predictor
from knnlab.pipeline.config import Config
from knnlab.pipeline.fold_cache import refits_each_row
from knnlab.pipeline.neighbours import Neighbours
from knnlab.pipeline.pipeline import Pipeline, TrainingRows
from knnlab.tune.plan import Plan
from knnlab.tune.result import Result

_SMALL = 1000  # training rows


class FoldModel(Predictor):
    """The stages that the sweep fitted, with indexes that suit a few more queries."""

    def __init__(self, result: Result, number: int, held_out: Array, queries: int) -> None:
        """Under leave-one-out, the training rows at the positions `held_out` are left out."""
        plan, recipe = result.plan, result.recipe
        configs = dict.fromkeys(member.config for member in recipe.members)
        pipelines = {c: _pipeline(plan, number, c, held_out, queries) for c in configs}
        super().__init__(recipe, pipelines)
        # A small table is asked as the sweep asked it: a fold's worth of queries to each index.
        # More would call for a faster method, and compiling that takes seconds on a first run.
        fold = plan.folds[number]
        self._per_index = max(len(fold.queries), 64) if len(fold.train) <= _SMALL else queries

    def _batches(
        self, pipeline: Pipeline, rows: Rows, positions: Array, ks: Array, own: bool
    ) -> Iterator[Neighbours]:
        for start in range(0, len(positions), self._per_index):
            some = positions[start : start + self._per_index]
            if len(some) < len(positions):
                pipeline = Pipeline(pipeline.config, pipeline.train, pipeline.stages())
            for batch in super()._batches(pipeline, rows, some, ks, own):
                yield replace(batch, places=start + batch.places)


def _pipeline(plan: Plan, number: int, config: Config, held_out: Array, queries: int) -> Pipeline:
    fold, swept = plan.folds[number], plan.fold_cache.pipeline(number, config)
    if not fold.leaves_out:
        return Pipeline(config, swept.train, expected_queries=queries)
    rest = TrainingRows(plan.train, fold.train[~np.isin(fold.train, held_out)], plan.rules)
    stages = None if refits_each_row(plan.train, config) else swept.stages()
    return Pipeline(config, rest, stages, queries)


def in_fold_table(result: Result, positions: Array) -> Array:
    """From positions in `held_out` to positions in the table that the folds query."""
    queries = np.concatenate([fold.queries for fold in result.plan.first_round])
    return np.asarray(queries[positions])
