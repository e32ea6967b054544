"""A candidate fitted on all its training rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.column import as_dates, as_number
from knnlab.data.load import by_suffix
from knnlab.data.match import read_like
from knnlab.errors import UserError, count
from knnlab.model.explain import Explanation, explain
from knnlab.model.flags import Doubter
from knnlab.model.recipe import Recipe
from knnlab.plugins import options
from knnlab.plugins.plugin import Step
from knnlab.predict.aggregate import Predictions, aggregate
from knnlab.predict.neighbours import Batch, Searcher
from knnlab.prepare.dataset import Dataset, Rows, notice_gaps, notice_unseen, refuse_gaps
from knnlab.prepare.encode import Encoding
from knnlab.prepare.folds import tie_order
from knnlab.prepare.transform import Space, fitted_for, learn, transformed

_CHUNK = 1 << 17  # rows encoded at a time


@dataclass(frozen=True, eq=False)
class Answers:
    values: Array  # (rows,): numbers, or class codes
    shares: Array | None  # (rows, classes)
    reach: Array  # (rows,): the distance of the k-th neighbour


class Model:
    """`data`, wherever it is taken, is a path, a frame, a 2-D array, or a dict of one row."""

    def __init__(
        self,
        recipe: Recipe,
        train: Dataset,
        learned: Array | None = None,
        errors: Array | None = None,
    ) -> None:
        """`learned` spares fitting the transform. `errors` are sorted out-of-fold error sizes."""
        self.recipe, self.train, self.errors = recipe, train, errors
        self._own_loader: Step | None = None
        self.order = tie_order(train, np.arange(len(train)), recipe.ties)
        self.encoding = Encoding(train, self.order, recipe.encoders, recipe.seed)
        space = Space(self.encoding(train, self.order), self.encoding.columns)
        found = (
            learn(recipe.transform, space, train, self.order, recipe.seed)
            if learned is None
            else learned
        )
        self.learned = found if isinstance(found, np.ndarray) else None
        self.space = fitted_for(transformed(space, recipe.transform, found), recipe.distance)
        targets = train.targets[self.order]
        self.searcher = Searcher(
            self.space.reference, targets, train.labels, recipe.distance, recipe.ties
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """For joblib and the like. Nothing that knnlab stores is pickled."""
        known = {"classes": self.classes} if self.train.labels else None
        return Model, (self.recipe, self.train, self.learned, self.errors), known

    def __repr__(self) -> str:
        recipe = self.recipe
        return (
            f"<knnlab.Model of {self.train.target.name!r}: k={recipe.k}, {recipe.distance.label}, "
            f"{recipe.aggregator.label}, {count(len(self.train), 'row')}>"
        )

    @property
    def task(self) -> str:
        return self.train.task

    @property
    def features(self) -> list[str]:
        return [column.name for column in self.train.features]

    @cached_property
    def classes(self) -> Array:
        """The labels, in the order of `predict_proba`'s columns, as the training table had them."""
        train = self.train
        if not train.labels:
            raise UserError("a regression model has no classes or probabilities.")
        first = np.unique(train.targets, return_index=True)[1]
        written = train.table.written([train.target.name], train.rows[first]).column(0).to_pylist()
        native = all(isinstance(value, bool | int | float) for value in written)
        same = native and all(
            _spelt(v, label) for v, label in zip(written, train.labels, strict=True)
        )
        return np.array(written) if same else np.array(train.labels, object)

    @property
    def weights(self) -> dict[str, float] | None:
        """Each feature's weight, where the transform gives one."""
        if self.learned is None or self.learned.ndim != 1:
            return None
        columns = np.array(self.encoding.columns)
        return {name: float(np.abs(self.learned[columns == name]).mean()) for name in self.features}

    def predict(self, data: Any) -> Array:
        """One number or class for each row."""
        return self.decoded(self.answer(self.read(data)).values)

    def predict_proba(self, data: Any) -> Array:
        """(rows, classes), in the order of `classes`."""
        _ = self.classes
        return np.asarray(self.answer(self.read(data), shares=True).shares)

    def predict_frame(self, data: Any, interval: float | None = None) -> Any:
        """A pandas frame: `prediction`, then probabilities or the interval's ends, then `flags`."""
        import pandas as pd

        index = data.index if isinstance(data, pd.DataFrame) else None
        return pd.DataFrame(self.columns_for(self.read(data), interval), index=index)

    def explain(self, data: Any, row: int = 0) -> Explanation:
        """The neighbours and the arithmetic behind the prediction for one row of `data`."""
        rows = self.read(data, row)
        return explain(self, rows, self.doubter.flags(rows, self.answer(rows).reach)[0])

    def columns_for(self, rows: Rows, interval: float | None = None) -> dict[str, Array]:
        margin = None if interval is None else self.margin(interval)
        answers = self.answer(rows, shares=True)
        values = answers.values
        columns = {"prediction": self.decoded(values)}
        if answers.shares is not None:
            names = (f"probability_{label}" for label in self.classes)
            columns |= zip(names, answers.shares.T, strict=True)
        if margin is not None:
            columns |= {
                "lower": self.decoded(values - margin),
                "upper": self.decoded(values + margin),
            }
        return columns | {"flags": self.doubter.flags(rows, answers.reach)}

    def decoded(self, values: Array) -> Array:
        """Targets as the user knows them: classes for codes, and dates for days."""
        if self.train.target.kind == "date":
            return as_dates(values)
        return self.classes[values] if self.train.labels else values

    def margin(self, coverage: float) -> float:
        """Half the width of a conformal interval that holds that share of true values."""
        if self.errors is None:
            raise UserError("intervals are for regression models that come from a sweep.")
        if not 0 < coverage < 1:
            raise UserError(f"an interval's coverage is a share such as 0.9, not {coverage:g}.")
        known = len(self.errors)
        if (rank := math.ceil((known + 1) * coverage - 1e-9)) > known:
            raise UserError(
                f"{count(known, 'out-of-fold error')} support an interval of at most "
                f"{math.floor(1000 * known / (known + 1)) / 1000:g}. Ask for less, or add rows."
            )
        return float(self.errors[max(rank, 1) - 1])

    def read(self, data: Any, only: int | None = None) -> Rows:
        """New rows, through the same loader and typing as the training rows."""
        if getattr(data, "ndim", 0) == 1 and hasattr(data, "to_dict"):  # a row of a pandas frame
            data = data.to_dict()
        if isinstance(data, dict) and not any(np.ndim(value) for value in data.values()):
            data = [data]
        known = self.train.features
        loader = self._own_loader or self._loader_for(data)
        cuts = set() if self._own_loader else {"skip", "footer"}
        table, features = read_like(data, self.recipe.registry, loader, known, cuts)
        rows = np.arange(len(table))
        if only is not None:
            if not 0 <= only < len(table):
                raise UserError(
                    f"{table.name} has no row {only}: it has {len(table):,}, counted from 0."
                )
            features, rows = [column.take([only]) for column in features], rows[[only]]
        found = Rows(table, rows, features)
        if gaps := {c.name: gap for c in features if np.count_nonzero(gap := c.missing)}:
            (refuse_gaps if self.recipe.missing == "error" else notice_gaps)(found, gaps)
        notice_unseen(table, features, known)
        return found

    def answer(self, rows: Rows, shares: bool = False) -> Answers:
        found = Predictions.empty(1, len(rows), len(self.train.labels), shares)
        reach = np.empty(len(rows))
        for start in range(0, len(rows), _CHUNK):
            positions = np.arange(start, min(start + _CHUNK, len(rows)))
            for batch in self.batches(self.encoding(rows, positions)):
                at = positions[batch.positions]
                found.put((slice(None), at), self.aggregate(batch, shares))
                reach[at] = batch.near.distances[:, self.recipe.k - 1]
        return Answers(found.values[0], None if found.shares is None else found.shares[0], reach)

    def batches(self, encoded: Array) -> Iterator[Batch]:
        return self.searcher.batches(self.space.place(encoded), np.array([self.recipe.k]))

    def aggregate(self, batch: Batch, shares: bool) -> Predictions:
        return aggregate(
            self.recipe.aggregator, batch.near, batch.sizes, self.recipe.vote_ties, shares
        )

    @cached_property
    def doubter(self) -> Doubter:
        return Doubter(self.train, self.searcher, self.recipe.k)

    def use_loader(self, written: Any) -> None:
        """Read files with this loader, written as in a spec, in place of the training file's."""
        self._own_loader = options.step(self.recipe.registry, "loader", written)

    def _loader_for(self, data: Any) -> Step | None:
        """The spec's loader reads files of the training file's kind; others go by their suffix."""
        loader = self.recipe.loader
        if loader is None or not isinstance(data, str | PathLike):
            return None
        same = Path(data).suffix.lower() == Path(self.train.table.name).suffix.lower()
        return (
            loader if same or by_suffix(Path(data), self.recipe.registry) is loader.plugin else None
        )


def _spelt(value: float, label: str) -> bool:
    """Whether `label` is this value's own text, as opposed to one that `relabel` gave it."""
    return label.casefold() == str(value).casefold() or as_number(label) == value
