"""The model that users hold: it reads their rows, and predicts, doubts and explains."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Rows
from knnlab.errors import UserError, count
from knnlab.model.explain import Explanation, explain
from knnlab.model.fitted import Fitted
from knnlab.model.flags import Doubter
from knnlab.plugins import options
from knnlab.plugins.plugin import Step


class Model(Fitted):
    """`data`, wherever it is taken, is a path, a frame, a 2-D array, or a dict of one row."""

    _own_loader: Step | None = None

    def __repr__(self) -> str:
        recipe = self.recipe
        return (
            f"<knnlab.Model of {self.train.target.name!r}: k={recipe.k}, {recipe.distance.label}, "
            f"{recipe.aggregator.label}, {count(len(self.train), 'row')}>"
        )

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
        return explain(self, self.read(data, row), self.doubter)

    def columns_for(self, rows: Rows, interval: float | None = None) -> dict[str, Array]:
        margin = None if interval is None else self.margin(interval)
        answers = self.answer(rows, shares=True)
        values = answers.values
        columns = {"prediction": self.decoded(values)}
        if answers.shares is not None:
            names = (f"probability_{label}" for label in self.classes)
            columns |= zip(names, answers.shares.T, strict=True)
        if margin is not None:
            columns["lower"] = self.decoded(values - margin)
            columns["upper"] = self.decoded(values + margin)
        return columns | {"flags": self.doubter.flags(rows, answers.reach)}

    def margin(self, coverage: float) -> float:
        """Half the width of a conformal interval that holds that share of true values."""
        if self.errors is None:
            raise UserError(
                "only the winner of a regression sweep has intervals. To make another run the "
                "winner, add the options in its `knnlab.alone` tag to `knnlab run`."
            )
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
        recipe, schema = self.recipe, self.train.schema
        assert schema
        table, features = schema.read(data, recipe.registry, recipe.loader, self._own_loader)
        rows = np.arange(len(table))
        if only is not None:
            if not 0 <= only < len(table):
                raise UserError(
                    f"{table.name} has no row {only}: it has {len(table):,}, counted from 0."
                )
            features, rows = [column.take([only]) for column in features], rows[[only]]
        found = Rows(table, rows, features)
        if gaps := found.gaps():
            found.report_gaps(gaps, self.recipe.missing)
        found.notice_unseen(self.train)
        return found

    @cached_property
    def doubter(self) -> Doubter:
        return Doubter(self.train, self.searcher, self.recipe.k)

    def use_loader(self, written: Any) -> None:
        """Read files with this loader, written as in a spec, in place of the training file's."""
        self._own_loader = options.step(self.recipe.registry, "loader", written)
