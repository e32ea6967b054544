"""A candidate fitted on all its training rows, which answers for rows that are already typed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset, Rows
from knnlab.data.folds import tie_order
from knnlab.errors import UserError
from knnlab.io.column import as_dates
from knnlab.model.recipe import Recipe
from knnlab.pipeline.aggregate import Predictions, aggregate
from knnlab.pipeline.encode import Encoding
from knnlab.pipeline.near import Near
from knnlab.pipeline.neighbours import Batch, Searcher
from knnlab.pipeline.transform import learn, transformed
from knnlab.search.reference import Reference

_CHUNK = 1 << 17  # rows encoded at a time


@dataclass(frozen=True, eq=False)
class Answers:
    values: Array  # (rows,): numbers, or class codes
    shares: Array | None  # (rows, classes)
    reach: Array  # (rows,): the distance of the k-th neighbour


class Fitted:
    def __init__(
        self,
        recipe: Recipe,
        train: Dataset,
        learned: Array | None = None,
        errors: Array | None = None,
    ) -> None:
        """`learned` spares fitting the transform. `errors` are sorted out-of-fold error sizes."""
        self.recipe, self.train, self.errors = recipe, train, errors
        order, transform = tie_order(train, np.arange(len(train)), recipe.ties), recipe.transform
        self.encoding = Encoding(train, order, recipe.encoders, recipe.seed)
        encoded = Reference(self.encoding(train, order), self.encoding.columns)
        found = learn(transform, encoded, train, order, recipe.seed) if learned is None else learned
        self.learned = found if isinstance(found, np.ndarray) else None
        reference = transformed(encoded, transform, found)
        self.searcher = Searcher(reference, train, order, recipe.distance, recipe.ties)

    def __reduce__(self) -> tuple[Any, ...]:
        """For joblib and the like. Nothing that knnlab stores is pickled."""
        return type(self), (self.recipe, self.train, self.learned, self.errors)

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
        """Each feature's weight, where the transform gives one."""
        if self.learned is None or self.learned.ndim != 1:
            return None
        columns = np.array(self.encoding.columns)
        return {name: float(np.abs(self.learned[columns == name]).mean()) for name in self.features}

    def decoded(self, values: Array) -> Array:
        """Targets as the user knows them: classes for codes, and dates for days."""
        if self.train.target.kind == "date":
            return as_dates(values)
        return self.classes[values] if self.train.labels else values

    def answer(self, rows: Rows, shares: bool = False) -> Answers:
        found = Predictions.empty(1, len(rows), len(self.train.labels), shares)
        reach = np.empty(len(rows))
        for start in range(0, len(rows), _CHUNK):
            positions = np.arange(start, min(start + _CHUNK, len(rows)))
            for batch in self.batches(self.encoding(rows, positions)):
                at = positions[batch.positions]
                found.put((slice(None), at), self.aggregate(batch.near, batch.sizes, shares))
                reach[at] = batch.near.distances[:, self.recipe.k - 1]
        return Answers(found.values[0], None if found.shares is None else found.shares[0], reach)

    def batches(self, encoded: Array) -> Iterator[Batch]:
        queries = self.searcher.reference.place(encoded)
        return self.searcher.batches(queries, np.array([self.recipe.k]))

    def aggregate(self, near: Near, sizes: Array, shares: bool = True) -> Predictions:
        return aggregate(self.recipe.aggregator, near, sizes, self.recipe.vote_ties, shares)
