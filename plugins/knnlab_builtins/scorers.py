"""Scorers. Classes come as codes into `labels`. A score that is undefined is NaN.

`positive_class` is the code of the positive class where training has two, and otherwise None.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from knnlab import Array, Registry, UserError

Average = Literal["macro"] | None
Cost = Annotated[float, Field(ge=0, allow_inf_nan=False)]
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
    truth: Array,
    predicted: Array,
    labels: Sequence[str],
    positive_class: int | None,
    *,
    positive: str | None = None,
    average: Average = None,
) -> float:
    """The share of a class's predictions that are right.

    The class is `positive`, or else the positive one of two. For more classes, or with
    `average: macro`, the score is the mean over classes.
    """
    right, actual, called = _counts(truth, predicted, labels)
    scored = _scored(actual + called, labels, positive_class, positive, average)
    return float(np.mean(right[scored] / np.maximum(called[scored], 1)))


def recall(
    truth: Array,
    predicted: Array,
    labels: Sequence[str],
    positive_class: int | None,
    *,
    positive: str | None = None,
    average: Average = None,
) -> float:
    """The share of a class's rows that are found.

    The class is `positive`, or else the positive one of two. For more classes, or with
    `average: macro`, the score is the mean over classes.
    """
    right, actual, called = _counts(truth, predicted, labels)
    scored = _scored(actual + called, labels, positive_class, positive, average)
    return float(np.mean(right[scored] / np.maximum(actual[scored], 1)))


def f1(
    truth: Array,
    predicted: Array,
    labels: Sequence[str],
    positive_class: int | None,
    *,
    positive: str | None = None,
    average: Average = None,
) -> float:
    """The harmonic mean of a class's precision and recall.

    The class is `positive`, or else the positive one of two. For more classes, or with
    `average: macro`, the score is the mean over classes.
    """
    right, actual, called = _counts(truth, predicted, labels)
    scored = _scored(actual + called, labels, positive_class, positive, average)
    return float(np.mean(2 * right[scored] / np.maximum(actual[scored] + called[scored], 1)))


def matthews(truth: Array, predicted: Array, labels: Sequence[str]) -> float:
    """Matthews' correlation between true and predicted classes; 0 if either is constant."""
    right, actual, called = _counts(truth, predicted, labels)
    rows = float(len(truth))
    spread = (rows**2 - actual @ actual) * (rows**2 - called @ called)
    return float((right.sum() * rows - actual @ called) / np.sqrt(spread)) if spread else 0.0


def cost(
    truth: Array,
    predicted: Array,
    positive_class: int | None,
    *,
    miss: Cost = 1.0,
    false_alarm: Cost = 1.0,
) -> float:
    """The mean cost of a row, where a positive that is missed costs `miss`. For two classes."""
    if positive_class is None:
        raise UserError("cost needs two classes. Merge some with `data.relabel`.")
    actual, called = truth == positive_class, predicted == positive_class
    misses, false_alarms = np.count_nonzero(actual & ~called), np.count_nonzero(called & ~actual)
    return float((miss * misses + false_alarm * false_alarms) / len(truth))


def log_loss(truth: Array, predicted: Array) -> Array:
    """The mean of -log(the true class's probability), which counts as at least 2.2e-16."""
    return np.asarray(-np.log(_of_truth(truth, predicted).clip(_EPSILON, 1 - _EPSILON)))


def brier(truth: Array, predicted: Array, positive_class: int | None = None) -> Array:
    """The mean squared error of the probabilities, summed over classes; halved for two."""
    errors = np.array(predicted, order="C")  # so that each row is summed alike in any batch
    errors[np.arange(len(truth)), truth] -= 1
    totals = np.square(errors, out=errors).sum(axis=1)
    of_two = predicted.shape[1] == 2 or positive_class is not None  # a test table may add a third
    return np.asarray(totals / 2 if of_two else totals)


def top_k_accuracy(truth: Array, predicted: Array, *, top: PositiveInt = 5) -> Array:
    """The share of rows whose class is among the `top` likeliest. Probability 0 is never a hit.

    Classes that tie for the last places share them: two that tie for one place count half each.
    """
    own = _of_truth(truth, predicted)[:, None]
    places_left = top - np.count_nonzero(predicted > own, axis=1)
    tied = np.count_nonzero(predicted == own, axis=1)
    return np.where(own[:, 0] > 0, np.clip(places_left / tied, 0, 1), 0.0)


def average_precision(truth: Array, predicted: Array, positive_class: int | None) -> float:
    """The area under the positive class's precision-recall curve, taken in steps.

    For more than two classes it is the mean of each against the rest.
    """
    sizes = np.bincount(truth, minlength=predicted.shape[1])
    if positive_class is not None and sizes[positive_class] == 0:
        return np.nan
    areas = []
    for code in np.flatnonzero(sizes) if positive_class is None else [positive_class]:
        everyone = np.sort(predicted[:, code])
        own = np.sort(predicted[truth == code, code])
        # Each row of the class is a threshold. These count the rows at or above it.
        called = len(everyone) - np.searchsorted(everyone, own)
        right = len(own) - np.searchsorted(own, own)
        areas.append(np.mean(right / called))
    return float(np.mean(areas))


def roc_auc(truth: Array, predicted: Array) -> float:
    """The area under the ROC curve; for several classes, the mean of each against the rest."""
    present = np.flatnonzero(np.bincount(truth))
    if len(present) < 2:
        return np.nan
    areas = []
    for code in present[1:] if predicted.shape[1] == 2 else present:
        own = np.sort(predicted[truth == code, code])
        others = np.sort(predicted[truth != code, code])
        beaten = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
        areas.append(beaten.mean() / (2 * len(others)))
    return float(np.mean(areas))


def _counts(truth: Array, predicted: Array, labels: Sequence[str]) -> tuple[Array, Array, Array]:
    """For each class: its right predictions, its rows and its predictions."""
    size = len(labels)
    right = np.bincount(truth, truth == predicted, size)
    return right, np.bincount(truth, minlength=size), np.bincount(predicted, minlength=size)


def _of_truth(truth: Array, predicted: Array) -> Array:
    """The probability that each row gives to its true class."""
    return np.asarray(predicted[np.arange(len(truth)), truth])


def _scored(
    seen: Array,
    labels: Sequence[str],
    positive_class: int | None,
    positive: str | None,
    average: Average,
) -> Array:
    """The codes of the classes whose scores are averaged. `seen` is 0 for an absent class."""
    if positive is None:
        every = average == "macro" or positive_class is None
        return np.flatnonzero(seen) if every else np.array([positive_class])
    if average:
        raise UserError("`positive` scores one class and `average` all. Give only one of them.")
    for label in positive, f"{positive}.0":  # pandas may save the class 1 as 1.0
        if label in labels:
            return np.array([labels.index(label)])
    raise UserError(f"positive: there is no class {positive!r}, only {', '.join(labels[:8])}.")


def knnlab_register(registry: Registry) -> None:
    for error in rmse, mae, mape:
        registry.scorer(error, task="regression", best="min", default=error is rmse)
    for fit in r2, accuracy_within:
        registry.scorer(fit, task="regression", best="max")
    for hits in accuracy, balanced_accuracy, precision, recall, f1, matthews:
        registry.scorer(hits, task="classification", best="max", default=hits is accuracy)
    registry.scorer(cost, task="classification", best="min")
    for loss in log_loss, brier:
        registry.scorer(loss, task="classification", best="min", probabilities=True, per_row=True)
    registry.scorer(
        top_k_accuracy, task="classification", best="max", probabilities=True, per_row=True
    )
    for area in roc_auc, average_precision:
        registry.scorer(area, task="classification", best="max", probabilities=True)
