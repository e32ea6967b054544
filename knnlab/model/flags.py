"""Reasons to doubt one row's prediction."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Rows
from knnlab.io.column import Column
from knnlab.model.answers import Answers
from knnlab.pipeline.pipeline import Pipeline

TRAINING_ROW = "same as a training row"
_SAMPLE = 1000  # training rows whose own neighbours show what is usual
_USUAL = 99  # the percentile of their k-th distances
_FAR = 1.5  # times that is far
_MARGIN = 0.5  # a value is far out when this share of the training range lies between
_SWAY = 0.1  # and when it makes up this share of a usual squared distance, among all columns


class Flags:
    """What is usual among the training rows, against which new rows are flagged."""

    def __init__(self, pipeline: Pipeline, k: int, used: Collection[str]) -> None:
        """`used` names the features that move a prediction. The others are never flagged."""
        columns = [column for column in pipeline.train.data.features if column.name in used]
        measured = [column for column in columns if column.kind in ("number", "date")]
        self._ranges = {column.name: _plausible(column, len(columns)) for column in measured}
        self._codes = {c.name: np.unique(c.values) for c in columns if c.kind == "category"}
        self._usually_filled = {column.name for column in columns if column.missing.mean() <= 0.5}
        nearest, kth = _usual_distances(pipeline, k)
        self._far = _FAR * float(np.percentile(kth, _USUAL)) if len(kth) else math.inf
        self._repeats_are_usual = 2 * np.count_nonzero(nearest == 0) > len(nearest)

    def of(self, rows: Rows, answers: Answers, others: dict[str, Array]) -> Array:
        """Each row's reasons, joined by "; ". `others` marks the rows that have further ones."""
        reasons = dict(self._by_column(rows)) | others
        reasons["neighbours far away"] = answers.kth > self._far
        if not self._repeats_are_usual:
            reasons[TRAINING_ROW] = answers.nearest == 0
        flags = np.full(len(rows), "", object)
        for reason, where in reasons.items():
            if where.any():
                flags[where] = np.where(flags[where] == "", reason, flags[where] + f"; {reason}")
        return flags

    def _by_column(self, rows: Rows) -> Iterator[tuple[str, Array]]:
        for column in rows.features:
            name, values = column.name, column.values
            if name in self._usually_filled:
                yield f"imputed: {name}", column.missing
            if name in self._codes:
                known = np.isin(values, self._codes[name]) | column.missing
                yield f"unseen category: {name}", ~known
            if name in self._ranges:
                low, high = self._ranges[name]
                yield f"out of range: {name}", (values < low) | (values > high)


def _usual_distances(pipeline: Pipeline, k: int) -> tuple[Array, Array]:
    """How far some training rows are from their first and their k-th other row."""
    train = pipeline.train
    if (k := min(k, len(train.positions) - 1)) == 0:
        return np.empty(0), np.empty(0)
    own = np.arange(0, len(train.positions), math.ceil(len(train.positions) / _SAMPLE))
    batches = pipeline.search(train.data, train.positions[own], np.array([k]), own)
    nearest, kth = np.concatenate([batch.distances[:, [0, k - 1]] for batch in batches]).T
    return nearest, kth


def _plausible(column: Column, columns: int) -> tuple[float, float]:
    """The training range with a margin, which is wider where one of many columns counts little."""
    values = column.values[~column.missing]
    if not len(values):
        return -math.inf, math.inf
    least, most = float(values.min()), float(values.max())
    margin = _MARGIN * (most - least)
    low, high = least - margin, most + margin
    if least > most / 20 > 0:  # centimetres in place of millimetres may fall inside that margin
        low = max(low, least / 3)
    mean, sway = values.mean(), values.std() * math.sqrt(_SWAY * columns)
    return min(low, mean - sway), max(high, mean + sway)
