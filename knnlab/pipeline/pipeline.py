"""The one fit and the one predict: encode -> adjust -> transform -> search -> aggregate."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from knnlab.arrays import Array, RowView
from knnlab.data.dataset import Dataset, Rows
from knnlab.errors import PluginError, UserError
from knnlab.pipeline.adjust import Adjustment, fit_on_raw_rows
from knnlab.pipeline.aggregate import aggregate
from knnlab.pipeline.cache import StageCache
from knnlab.pipeline.config import Config, Rules
from knnlab.pipeline.encode import Encoding
from knnlab.pipeline.near import Near
from knnlab.pipeline.neighbours import Neighbours, search
from knnlab.pipeline.predictions import Predictions
from knnlab.pipeline.transform import (
    Learned,
    TargetScale,
    apply_transform,
    fit_target,
    fit_transform,
    transformed_columns,
)
from knnlab.pipeline.vectors import Encoded, LazyMatrix, as_matrix
from knnlab.plugins import returns
from knnlab.plugins.plugin import Function
from knnlab.search.index import Index, build_index
from knnlab.search.machine.threads import spread

QUERY_CELLS = 1 << 22  # queries × encoded columns that are searched at a time

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The rows that pipelines are fitted on. They share their stages through `cache`."""

    data: Dataset
    positions: Array  # in `data`, in the order that settles equal distances
    rules: Rules
    cache: StageCache = field(default_factory=StageCache)
    name: Hashable = None  # tells these rows from others that use the same cache


class Pipeline:
    """A configuration, fitted on training rows. `stored` holds stages that need no fitting."""

    def __init__(
        self,
        config: Config,
        train: TrainingRows,
        stored: Mapping[str, Any] | None = None,
        expected_queries: int | None = None,
    ) -> None:
        self.config, self.train = config, train
        self._stored, self._expected_queries = stored or {}, expected_queries
        self.scale = self._cached("target", self._fit_target)
        self.targets = train.cache.matrix(self._key("target"), self._scaled_targets)
        self.encoding = self._cached("encode", self._fit_encoders)
        self.adjustment = self._cached("adjust", self._fit_adjuster)
        self.learned = self._cached("transform", self._fit_transform)
        self.distance_map = self._cached("distance", self._fit_distance)

    def search(
        self,
        rows: Rows,
        positions: Array,
        ks: Array,
        own: Array | None = None,
        name: Hashable = None,
    ) -> Iterator[Neighbours]:
        """Find the neighbours of `rows` at `positions`. Every query is in one batch.

        Where the queries are training rows, `own` holds each one's place in the reference, to leave
        it out. Queries with a `name` are encoded once for all pipelines with the same encoders.
        """
        size = max(QUERY_CELLS // len(self.encoding.columns), 256)
        for start in range(0, len(positions), size):
            some = positions[start : start + size]
            encoded = self._encoded(rows, some, None if name is None else (name, start))
            queries = as_matrix(self.place(encoded))
            left_out = None if own is None else own[start : start + size]
            ties, reference = self.train.rules.ties, self._reference_for_plugins
            for at, found in search(self.index, len(reference), queries, ks, ties, left_out):
                batch = queries if len(at) == len(queries) else queries[at]
                yield Neighbours(rows, some[at], start + at, batch, reference, *found)

    def predict(self, batch: Neighbours, probabilities: bool) -> Predictions:
        """Predict at each k. Any pipeline with the same `config.search` may have found `batch`."""
        step, near, vote_ties = self.config.aggregator, self.near(batch), self.train.rules.vote_ties
        # Signed weights come from the rows alone, and class codes are the same for every adjuster.
        shareable = self.config.adjust and (step.plugin.signed or near.classes)
        weights = batch.shared.setdefault(step, {}) if shareable else None
        if self.adjustment and near.classes:
            lowest, totals = vote_ties == "lowest", self.adjusters_answer(batch)
            found = self.adjustment.vote(step, near, batch.sizes, totals, lowest, weights)
            return found if probabilities else Predictions(found.values)
        found = aggregate(step, near, batch.sizes, vote_ties, probabilities, weights)
        return Predictions(self.scale.decode(found.values)) if self.scale else found

    def near(self, batch: Neighbours) -> Near:
        """What the aggregator is given. A number's target is encoded and adjusted."""
        key, labels = ("near", self.config.prefixes["adjust"]), self.train.data.labels
        if key not in batch.shared:
            if self.adjustment and not labels:
                targets = self.adjustment.residuals.take(batch.rows)
                targets += self.adjusters_answer(batch)[:, None]
            else:
                targets = self.targets.take(batch.rows)
            batch.shared[key] = Near(
                targets=targets,
                distances=batch.distances,
                beyond=batch.distances[:, -1],
                rows=batch.rows,
                queries=batch.queries,
                reference=batch.reference,
                labels=labels,
                class_sizes=self.class_sizes,
            )
        near: Near = batch.shared[key]
        return near

    def adjusters_answer(self, batch: Neighbours) -> Array:
        """What the additive model alone predicts, on the target's scale or in log-odds."""
        assert self.adjustment
        key = self.config.prefixes["adjust"]
        if key not in batch.shared:
            batch.shared[key] = self.adjustment.totals(batch.source, batch.positions)
        answer: Array = batch.shared[key]
        return answer

    def place(self, encoded: Encoded) -> Encoded:
        """Apply the transform, and then what the distance has fitted, to encoded rows."""
        rows = apply_transform(self.config.transform, self.learned, encoded)
        if self.distance_map is None:
            return rows
        return returns.mapped_rows(self.config.distance, self.distance_map, as_matrix(rows))

    @cached_property
    def reference(self) -> Encoded:
        """The training rows as they are searched."""
        return self.place(self._encoded_training_rows())

    @cached_property
    def _reference_for_plugins(self) -> Any:
        return LazyMatrix(self.reference) if isinstance(self.reference, RowView) else self.reference

    @cached_property
    def index(self) -> Index:
        return build_index(self.reference, self.config.distance, self._expected_queries)

    @cached_property
    def class_sizes(self) -> Array:
        classes = len(self.train.data.labels)
        return np.bincount(self.targets, minlength=classes) if classes else np.zeros(0)

    def stages(self) -> dict[str, Any]:
        """What each plugin returned, under the names that `stored` uses."""
        return {
            **self.encoding.stages(),
            "target": self.scale and self.scale.fitted,
            "adjust": self.adjustment and self.adjustment.fitted,
            "transform": self.learned,
            "distance": self.distance_map,
        }

    def _key(self, stage: str) -> Hashable:
        return self.train.name, self.config.prefixes[stage]

    def _cached(self, stage: str, fit: Callable[[], T]) -> T:
        return self.train.cache.stage(self._key(stage), fit)

    def _fit_target(self) -> TargetScale | None:
        step, train = self.config.target, self.train
        if step is None:
            return None
        if fitted := self._stored.get("target"):
            return TargetScale(step, fitted)
        return fit_target(step, train.data.targets[train.positions], train.rules.seed)

    def _scaled_targets(self) -> Array:
        targets = self.train.data.targets[self.train.positions]
        return self.scale.encode(targets) if self.scale else targets

    def _fit_encoders(self) -> Encoding:
        train, steps = self.train, dict(self.config.encoders)
        return Encoding(train.data, train.positions, self.targets, steps, train.rules, self._stored)

    def _fit_adjuster(self) -> Adjustment | None:
        step, train = self.config.adjust, self.train
        if step is None or step.plugin.default:
            return None
        fitted = self._stored.get("adjust")
        if fitted is None:
            fitted = fit_on_raw_rows(
                step, train.data, train.positions, self.targets, train.rules.seed
            )
        if fitted is None:
            return None
        return Adjustment(step, fitted, train.data, train.positions, self.targets)

    def _fit_transform(self) -> Learned:
        if "transform" in self._stored:
            learned: Learned = self._stored["transform"]
            return learned
        step, residuals = self.config.transform, None
        if self.adjustment and "residuals" in step.plugin.asks:
            residuals = returns.read_only(self.adjustment.residuals)
        return fit_transform(
            step,
            self._encoded_training_rows(),
            self.train.positions,
            targets=self.targets.copy(),
            residuals=residuals,
            labels=self.train.data.labels,
            columns=self.encoding.columns,
            seed=self.train.rules.seed,
        )

    def _fit_distance(self) -> Function | None:
        step = self.config.distance
        if step.plugin.fit is None or "distance" in self._stored:
            return self._stored.get("distance")
        rows = apply_transform(self.config.transform, self.learned, self._encoded_training_rows())
        columns = transformed_columns(self.learned, self.encoding.columns, rows.shape[1])
        return returns.fitted_distance(step, as_matrix(rows), columns)

    def _encoded_training_rows(self) -> Encoded:
        return self._encoded(self.train.data, self.train.positions, "training rows")

    def _encoded(self, rows: Rows, positions: Array, name: Hashable) -> Encoded:
        if name is None:
            return self.encoding(rows, positions)
        key = self._key("encode"), name
        return self.train.cache.matrix(key, lambda: self.encoding(rows, positions))


def fit_ahead(wanted: Sequence[tuple[Config, TrainingRows]]) -> None:
    """Fit the pipelines that learn from the target on several threads, to fill their caches.

    Only built-ins are known to be safe in threads. An error is raised later, by the real fit.
    """
    slow = [
        (config, train)
        for config, train in wanted
        if all(step.plugin.built_in for step in config.steps)
        and any(step and step.is_supervised for step in (config.adjust, config.transform))
    ]

    def work(start: int, stop: int) -> None:
        for config, train in slow[start:stop]:
            with suppress(PluginError, UserError):
                Pipeline(config, train)

    spread(work, len(slow), most=1)
