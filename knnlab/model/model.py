"""The model that users hold: it reads their rows, and predicts, flags and explains."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Rows
from knnlab.errors import UserError, count, listing
from knnlab.io.column import Column
from knnlab.io.schema import Schema
from knnlab.io.table import Table
from knnlab.model import saved
from knnlab.model.answers import Answers
from knnlab.model.explain import Explanation, explain
from knnlab.model.fitted import Fitted
from knnlab.notices import collecting, notice
from knnlab.paths import user_path
from knnlab.plugins import options
from knnlab.plugins.plugin import Step


class Model(Fitted):
    """A fitted winner. Its methods take `data` as a path, a frame, a 2-D array or a dict."""

    _own_loader: Step | None = None

    def __repr__(self) -> str:
        members, config = self.recipe.members, self.recipe.lead.config
        what = f"k={self.recipe.lead.k}, {config.distance.label}, {config.aggregator.label}"
        if len(members) > 1:
            what = f"a blend of {len(members)}"
        rows = count(len(self.train), "row")
        return f"<knnlab.Model of {self.train.target.name!r}: {what}, {rows}>"

    def predict(self, data: Any) -> Array:
        """One number or class for each row."""
        return self.decoded(self.answer(self.read(data)).values)

    def predict_proba(self, data: Any) -> Array:
        """(rows, classes), in the order of `classes`."""
        _ = self.classes  # which a regression model refuses
        return np.asarray(self.answer(self.read(data), probabilities=True).probabilities)

    def predict_frame(self, data: Any, interval: float | None = None) -> Any:
        """A pandas frame: `prediction`, then probabilities or the interval's ends, then `flags`."""
        import pandas as pd

        index = data.index if isinstance(data, pd.DataFrame) else None
        return pd.DataFrame(self.columns_for(self.read(data), interval), index=index)

    def explain(self, data: Any, row: int = 0) -> Explanation:
        """The neighbours and the arithmetic behind the prediction for one row of `data`."""
        rows = self.read(data, row)
        answers = self.answer(rows, probabilities=True)
        [flags] = self.flags.of(rows, answers, self._late(rows))
        return explain(self, rows, answers, flags.split("; ") if flags else [])

    def kneighbors(self, data: Any = None, k: int | None = None) -> tuple[Array, Array]:
        """Each row's `k` nearest training rows: their distances, and their rows in the file.

        Without `data`, each training row's, in the file's order and with itself left out.
        """
        rows, positions = self.queries(data)
        k = self.recipe.lead.k if k is None else k
        most = len(self.train) - (data is None)
        if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= k <= most:
            raise UserError(f"k is {k!r}. Give a whole number from 1 to {most:,}.")
        distances, found = np.empty((len(positions), k)), np.empty((len(positions), k), np.int64)
        in_file = self.train.rows[self.lead.train.positions]
        search = self.search(rows, positions, own=data is None)
        for batch, _ in search(self.lead.config, np.array([k]), range(len(positions))):
            distances[batch.places] = batch.distances[:, :k]
            found[batch.places] = in_file[batch.rows[:, :k]]
        return distances, found

    def held_out(self, interval: float | None = None) -> Any:
        """A pandas frame of out-of-fold predictions: each row predicted without itself."""
        import pandas as pd

        known, predicted = self.held_out_columns(interval)
        return pd.DataFrame(side_by_side(known, predicted))

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model to a folder, which `knnlab.load` and `knnlab predict` take."""
        saved.save(self, user_path(folder))

    def use_loader(self, written: Any) -> None:
        """Read files with this loader, written as in a spec, in place of the training file's."""
        self._own_loader = options.step(self.recipe.registry, "loader", written)

    def read(self, data: Any, only: int | None = None) -> Rows:
        """New rows, or `only` one of them, read as the training rows were."""
        recipe = self.recipe
        table, features = self._schema.read(data, recipe.registry, recipe.loader, self._own_loader)
        if only is None:
            return self._checked(table, np.arange(len(table)), features)
        if only not in range(len(table)):
            raise UserError(f"{table.name} has no row {only}: it has {len(table):,}, from 0.")
        only = int(only)
        return self._checked(table, np.array([only]), [column.take([only]) for column in features])

    def read_chunks(self, data: Any) -> Iterator[Rows]:
        """As `read`, a bounded number of rows at a time. Each chunk counts its rows from 0."""
        recipe = self.recipe
        imputed: Counter[str] = Counter()
        unseen: Counter[str] = Counter()
        chunks = self._schema.read_chunks(data, recipe.registry, recipe.loader, self._own_loader)
        for number, (table, features) in enumerate(chunks):
            with collecting() as notices:
                rows = self._checked(table, np.arange(len(table)), features)
            imputed.update({name: int(gap.sum()) for name, gap in rows.gaps().items()})
            for column, known in zip(features, self.train.features, strict=True):
                if column.kind == "category":
                    unseen[column.name] += int((column.values >= len(known.levels)).sum())
            if number:  # each chunk's own counts would mislead
                notices = _totals(table.name, imputed, +unseen)
            yield rows
        for text in notices:
            notice(text)

    def queries(self, data: Any) -> tuple[Rows, Array]:
        """`data` or else the training rows, and their positions in the file's order."""
        if data is None:
            return self.train, np.argsort(self.train.rows)
        rows = self.read(data)
        return rows, np.arange(len(rows))

    def columns_for(self, rows: Rows, interval: float | None = None) -> dict[str, Array]:
        """The columns that `knnlab predict` adds."""
        self._check_interval(interval)
        answers = self.answer(rows, probabilities=True)
        flags = self.flags.of(rows, answers, self._late(rows))
        return self._columns(answers, interval) | {"flags": flags}

    def held_out_columns(
        self, interval: float | None = None
    ) -> tuple[list[tuple[str, Any]], dict[str, Array]]:
        """The row, id and target of each held-out row, in the file's order, and its predictions."""
        self._check_interval(interval)
        positions, answers = self.out_of_fold()
        rows = self.train.take(positions)
        columns = self._columns(answers, interval) | {"flags": self.flags.of(rows, answers, {})}
        order = np.unique(rows.rows, return_index=True)[1]
        rows = rows.take(order)
        known: list[tuple[str, Any]] = [("row", rows.rows)]
        if rows.ids:
            known.append((rows.ids.name, rows.ids.plain()))
        known.append((rows.target.name, self.decoded(rows.targets)))
        return known, {name: values[order] for name, values in columns.items()}

    @property
    def _schema(self) -> Schema:
        assert self.train.schema
        return self.train.schema

    def _checked(self, table: Table, rows: Array, features: Sequence[Column]) -> Rows:
        found = Rows(table, rows, features)
        if gaps := found.gaps():
            found.report_gaps(gaps, self.recipe.missing)
        found.notice_unseen(self.train)
        return found

    def _check_interval(self, interval: float | None) -> None:
        """Refuse one that cannot be given, before any row is predicted."""
        if interval is not None:
            self.intervals.around(np.empty(0), interval)

    def _columns(self, answers: Answers, interval: float | None) -> dict[str, Array]:
        columns = {"prediction": self.decoded(answers.values)}
        if answers.probabilities is not None:
            names = (f"probability_{label}" for label in self.classes)
            columns |= zip(names, answers.probabilities.T, strict=True)
        if interval is not None:
            lower, upper = self.intervals.around(answers.values, interval)
            columns |= {"lower": self.decoded(lower), "upper": self.decoded(upper)}
        return columns

    def _late(self, rows: Rows) -> dict[str, Array]:
        """The flag of rows that come after all training rows, if the folds went by time."""
        if self._last_time is None or not (times := self._schema.read_split_by(rows.table)):
            return {}
        late = times.values[rows.rows] > self._last_time
        return {f"after the validated period: {times.name}": late}

    @cached_property
    def _last_time(self) -> float | None:
        times = self.train.split_by
        if times is None or times.coded or not self.folds:
            return None
        for fold in self.folds:
            if times.values[fold.train].max() >= times.values[fold.queries].min():
                return None
        return float(times.values.max())


def _totals(table: str, imputed: Counter[str], unseen: Counter[str]) -> list[str]:
    texts = []
    if imputed:
        cells = count(imputed.total(), "missing cell")
        texts.append(f"{table}: imputed {cells} in {listing(imputed)}.")
    if unseen:
        cells = count(unseen.total(), "cell")
        texts.append(f"{table}: {cells} in {listing(unseen)} with a category unseen in training.")
    return texts


def side_by_side(given: Sequence[tuple[str, Any]], added: dict[str, Any]) -> dict[str, Any]:
    """Both sets of columns. A `given` one whose name is taken is kept as `input_<name>`."""
    columns: dict[str, Any] = {}
    names = {name for name, _ in given}
    for name, values in given:
        free = name
        while free in added or free in columns or (free != name and free in names):
            free = f"input_{free}"
        columns[free] = values
    return columns | added
