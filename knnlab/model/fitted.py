"""A recipe fitted on all its training rows, with the folds and flags that a model needs."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.data.folds import Fold, tie_order
from knnlab.errors import UserError
from knnlab.io.column import as_dates
from knnlab.model.answers import Answers, answer_fold
from knnlab.model.flags import Flags
from knnlab.model.intervals import Intervals
from knnlab.model.predictor import Predictor
from knnlab.model.recipe import Recipe
from knnlab.pipeline.cache import StageCache
from knnlab.pipeline.fold_cache import ALL_ROWS, FoldCache
from knnlab.pipeline.pipeline import Pipeline, TrainingRows, fit_ahead
from knnlab.pipeline.stored import restore, store
from knnlab.pipeline.transform import column_weights

Stages = Sequence[Mapping[str, Any]]  # for each member, its fitted stages by name


class Fitted(Predictor):
    """All of a `Model` but the reading of users' rows. Saving and explaining need only this."""

    def __init__(
        self,
        recipe: Recipe,
        train: Dataset,
        folds: Sequence[Fold] = (),
        intervals: Intervals | None = None,
        stored: Stages = (),
        cache: StageCache | None = None,
    ) -> None:
        """`folds` give held-out predictions. `stored` and `cache` hold stages that are fitted."""
        self.folds, self.known_intervals = folds, intervals
        self.fold_cache = FoldCache(train, None, folds, recipe.rules, cache)
        order = tie_order(train, np.arange(len(train)), recipe.rules.ties)
        rows = TrainingRows(train, order, recipe.rules, self.fold_cache.stages, ALL_ROWS)
        if not stored:
            fit_ahead([(member.config, rows) for member in recipe.members])
        pipelines = {
            member.config: Pipeline(member.config, rows, stored[number] if stored else None)
            for number, member in enumerate(recipe.members)
        }
        super().__init__(recipe, pipelines)

    def __reduce__(self) -> tuple[Any, ...]:
        """For joblib and the like. Nothing that knnlab itself stores is pickled."""
        arrays: dict[str, Array] = {}
        fitted = self.recipe, self.train, self.folds, self.known_intervals
        return _unpickle, (type(self), fitted, self.stored_stages(arrays), arrays)

    def stored_stages(self, arrays: dict[str, Array]) -> Stages:
        """The fitted stages as JSON. Their numbers are added to `arrays`, once if shared."""
        members = [self.pipelines[member.config].stages() for member in self.recipe.members]
        distinct = {id(stage): stage for stages in members for stage in stages.values()}
        plain = store(distinct, arrays)
        return [
            {name: plain[id(stage)] for name, stage in stages.items() if id(stage) in plain}
            for stages in members
        ]

    @property
    def task(self) -> str:
        return self.train.task

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.train.features]

    @property
    def classes(self) -> Array:
        """The labels, in the order of `predict_proba`'s columns, as the training table had them."""
        if self.train.classes is None:
            raise UserError("a regression model has no classes or probabilities.")
        return self.train.classes

    @property
    def weights(self) -> dict[str, float] | None:
        """Each feature's weight, where the transform gives one. For a blend, its lead member's."""
        return _feature_weights(self.lead)

    @cached_property
    def flags(self) -> Flags:
        used = set()
        for pipeline in self.pipelines.values():
            weights = None if pipeline.adjustment else _feature_weights(pipeline)
            used |= {name for name in self.features if weights is None or weights[name]}
        return Flags(self.lead, self.recipe.lead.k, used)

    @property
    def intervals(self) -> Intervals:
        if self.train.labels:
            raise UserError("intervals are for regression. Classes have their probabilities.")
        if self.known_intervals is None:
            positions, answers = self.out_of_fold()
            targets = self.train.targets
            rules = self.recipe.rules
            self.known_intervals = Intervals.of(answers.values, targets[positions], targets, rules)
        return self.known_intervals

    def decoded(self, values: Array) -> Array:
        """Targets as the user knows them: classes for codes, and dates for days."""
        if self.train.target.kind == "date":
            return as_dates(values)
        return self.classes[values] if self.train.labels else values

    def out_of_fold(self) -> tuple[Array, Answers]:
        """The positions of the rows that the folds hold out, and the answers for those."""
        if not self.folds:
            raise UserError(
                "this model has no validation folds: it is an estimator's, was chosen with "
                "`split: none`, or was saved by knnlab 0.1. Run its spec with a split."
            )
        parts = [answer_fold(self.recipe, self.fold_cache, n, True) for n in range(len(self.folds))]
        self.fold_cache.free_matrices()
        return np.concatenate([fold.queries for fold in self.folds]), Answers.join(parts)


def _feature_weights(pipeline: Pipeline) -> dict[str, float] | None:
    if (weights := column_weights(pipeline.learned)) is None:
        return None
    by_feature: dict[str, list[float]] = {}
    for name, weight in zip(pipeline.encoding.columns, np.abs(weights).tolist(), strict=True):
        by_feature.setdefault(name, []).append(weight)
    return {name: sum(own) / len(own) for name, own in by_feature.items()}


def _unpickle(
    kind: type[Fitted], fitted: tuple[Any, ...], stages: Stages, arrays: Mapping[str, Array]
) -> Fitted:
    recipe, train, folds, intervals = fitted
    return kind(recipe, train, folds, intervals, [restore(own, arrays) for own in stages])
