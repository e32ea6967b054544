"""Scorers. Classes come as codes into `labels`. A score that is undefined is NaN."""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from knnlab import Array, Registry, UserError

_EPSILON = np.finfo(float).eps


def rmse(truth: Array, predicted: Array) -> float:
    """The root of the mean squared error."""
    return math.sqrt(np.add.reduce(np.square(truth - predicted)) / len(truth))


def mae(truth: Array, predicted: Array) -> float:
    """The mean absolute error."""
    return float(np.abs(truth - predicted).sum() / len(truth))


def mape(truth: Array, predicted: Array) -> float:
    """The mean absolute error as a share of the true value. Undefined if one of those is 0."""
    return float(np.abs((truth - predicted) / truth).mean()) if truth.all() else np.nan


def r2(truth: Array, predicted: Array) -> float:
    """The share of the target's variance that is explained. Undefined if it has none."""
    if truth.min() == truth.max():
        return np.nan
    return float(1 - np.square(truth - predicted).sum() / np.square(truth - truth.mean()).sum())


def accuracy_within(
    truth: Array, predicted: Array, *, tolerance: Annotated[float, Field(ge=0)] = 0.1
) -> float:
    """The share of predictions within `tolerance` times the true value's size."""
    return np.count_nonzero(np.abs(truth - predicted) <= tolerance * np.abs(truth)) / len(truth)


def accuracy(truth: Array, predicted: Array) -> float:
    """The share of right predictions."""
    return np.count_nonzero(truth == predicted) / len(truth)


def balanced_accuracy(truth: Array, predicted: Array, labels: Sequence[str]) -> float:
    """The mean recall of the classes that occur."""
    right, actual, _ = _counts(truth, predicted, labels)
    return float((right[actual > 0] / actual[actual > 0]).mean())


def precision(
    truth: Array, predicted: Array, labels: Sequence[str], *, positive: str | None = None
) -> float:
    """The share of a class's predictions that are right: for `positive`, or the mean of all."""
    right, actual, called = _counts(truth, predicted, labels)
    return _of_class(right / np.maximum(called, 1), actual + called, labels, positive)


def recall(
    truth: Array, predicted: Array, labels: Sequence[str], *, positive: str | None = None
) -> float:
    """The share of a class's rows that are found: for `positive`, or the mean of all."""
    right, actual, called = _counts(truth, predicted, labels)
    return _of_class(right / np.maximum(actual, 1), actual + called, labels, positive)


def f1(
    truth: Array, predicted: Array, labels: Sequence[str], *, positive: str | None = None
) -> float:
    """The harmonic mean of precision and recall: for `positive`, or the mean of all classes."""
    right, actual, called = _counts(truth, predicted, labels)
    return _of_class(2 * right / np.maximum(actual + called, 1), actual + called, labels, positive)


def matthews(truth: Array, predicted: Array, labels: Sequence[str]) -> float:
    """Matthews' correlation between true and predicted classes; 0 if either is constant."""
    right, actual, called = _counts(truth, predicted, labels)
    rows = float(len(truth))
    spread = (rows**2 - actual @ actual) * (rows**2 - called @ called)
    return float((right.sum() * rows - actual @ called) / np.sqrt(spread)) if spread else 0.0


def log_loss(truth: Array, predicted: Array) -> float:
    """The mean of -log(the true class's probability), which counts as at least 2.2e-16."""
    given = predicted[np.arange(len(truth)), truth]
    return float(-np.log(given.clip(_EPSILON, 1 - _EPSILON)).mean())


def brier(truth: Array, predicted: Array) -> float:
    """The mean squared error of the probabilities, summed over classes; halved for two."""
    given = predicted[np.arange(len(truth)), truth]
    total = (np.square(predicted).sum() - 2 * given.sum()) / len(truth) + 1
    return float(total / 2 if predicted.shape[1] == 2 else total)


def roc_auc(truth: Array, predicted: Array) -> float:
    """The area under the ROC curve; for several classes, the mean of each against the rest."""
    present = np.flatnonzero(np.bincount(truth))
    if len(present) < 2:
        return np.nan
    areas = []
    for code in present[1:] if predicted.shape[1] == 2 else present:
        own, others = (np.sort(predicted[rows, code]) for rows in (truth == code, truth != code))
        beaten = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
        areas.append(beaten.mean() / (2 * len(others)))
    return float(np.mean(areas))


def _counts(truth: Array, predicted: Array, labels: Sequence[str]) -> tuple[Array, Array, Array]:
    """For each class: its right predictions, its rows and its predictions."""
    size = len(labels)
    right = np.bincount(truth, truth == predicted, size)
    return right, np.bincount(truth, minlength=size), np.bincount(predicted, minlength=size)


def _of_class(scores: Array, seen: Array, labels: Sequence[str], positive: str | None) -> float:
    if positive is None:
        return float(scores[seen > 0].mean())
    named = [name for name in (positive, f"{positive}.0") if name in labels]  # as pandas saves 1
    if not named:
        raise UserError(f"positive: there is no class {positive!r}, only {', '.join(labels[:8])}.")
    return float(scores[labels.index(named[0])])


def knnlab_register(registry: Registry) -> None:
    for error in rmse, mae, mape:
        registry.scorer(error, task="regression", best="min", default=error is rmse)
    for fit in r2, accuracy_within:
        registry.scorer(fit, task="regression", best="max")
    for hits in accuracy, balanced_accuracy, precision, recall, f1, matthews:
        registry.scorer(hits, task="classification", best="max", default=hits is accuracy)
    for loss in log_loss, brier:
        registry.scorer(loss, task="classification", best="min", probabilities=True)
    registry.scorer(roc_auc, task="classification", best="max", probabilities=True)
