"""Score predictions. An undefined score is NaN."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.data.folds import Fold
from knnlab.pipeline.predictions import Predictions
from knnlab.plugins import returns
from knnlab.plugins.plugin import Function, Step
from knnlab.tune.validation import Validation

CELLS = 1 << 22  # rows × classes × ks of probabilities that a per-row scorer needs at a time

RowScores = Mapping[str, Array]  # for each per-row scorer's key, (ks, rows)


def score_fold(
    validation: Validation, fold: Fold, predictions: Predictions, by_row: RowScores | None = None
) -> Array:
    """(1 + cuts, scorers, ks): the whole fold, and then each block if it is cut into some."""
    data, truth = validation.queried(fold), validation.truth(fold)
    cuts = validation.cuts if fold.part == validation.part else []
    return score(validation, data, truth, predictions, [slice(None), *cuts], by_row)


def score(
    validation: Validation,
    data: Dataset,
    truth: Array,
    predictions: Predictions,
    groups: list[slice],
    by_row: RowScores | None = None,
) -> Array:
    """(groups, scorers, ks), for rows of `data`. `by_row` stands in for their probabilities."""
    if by_row is None:
        by_row = score_each_row(validation, data, truth, predictions)
    scores = np.empty((len(groups), len(validation.scorers), len(predictions.values)))
    with np.errstate(all="ignore"):
        for column, (key, step) in enumerate(validation.scorers.items()):
            if step.plugin.per_row:
                scores[:, column] = [by_row[key][:, rows].mean(axis=1) for rows in groups]
                continue
            given = _given(validation, data, step, predictions)
            for row, rows in enumerate(groups):
                scorer = partial(bound(step, data), returns.read_only(truth[rows]))
                found = step.guard(list, map(scorer, given[:, rows]))
                scores[row, column] = [returns.number(step, value) for value in found]
    scores[np.isinf(scores)] = np.nan
    return scores


def score_each_row(
    validation: Validation, data: Dataset, truth: Array, predictions: Predictions
) -> dict[str, Array]:
    """What the per-row scorers give. Once these are known, the probabilities can go."""
    steps = {key: step for key, step in validation.scorers.items() if step.plugin.per_row}
    found = {key: np.empty(predictions.values.shape) for key in steps}
    size = CELLS // (len(predictions.values) * max(len(data.labels), 1)) + 1
    for key, step in steps.items():
        for start in range(0, len(truth), size):
            rows = slice(start, start + size)
            scorer = partial(bound(step, data), returns.read_only(truth[rows]))
            given = _given(validation, data, step, predictions.take(rows))
            with np.errstate(all="ignore"):
                for out, values in zip(found[key], given, strict=True):
                    out[rows] = returns.shaped(step, step.guard(scorer, values), (len(values),))
    return found


def bound(step: Step, data: Dataset) -> Function:
    """The scorer as a function of the truth and the predictions."""
    return step.bound(labels=data.labels, positive_class=data.positive)


def _given(validation: Validation, data: Dataset, step: Step, predictions: Predictions) -> Array:
    """(ks, rows) or (ks, rows, classes), as the scorer takes them."""
    probabilities = predictions.probabilities
    if not step.plugin.probabilities or probabilities is None:
        return returns.read_only(validation.rules.clip(predictions.values))
    if unknown := len(data.labels) - probabilities.shape[2]:  # classes of the test table alone
        probabilities = np.pad(probabilities, [(0, 0), (0, 0), (0, unknown)])
    return returns.read_only(probabilities)
