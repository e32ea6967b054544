"""Tune the probability from which a row is called positive."""

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.plugins import returns
from knnlab.plugins.plugin import Step
from knnlab.tune.score import bound

_MOST_THRESHOLDS = 200  # that are tried


def tune_threshold(scorer: Step, data: Dataset, probabilities: Array, truth: Array) -> float:
    """The threshold with the best score on some rows of `data`. Among equals, the middle one.

    `probabilities` are those of the positive class, and `truth` holds the rows' classes.
    """
    assert data.positive is not None
    thresholds = _thresholds(probabilities, truth == data.positive)
    function, merits = bound(scorer, data), []
    for threshold in thresholds:
        classes = np.where(probabilities >= threshold, data.positive, 1 - data.positive)
        found = scorer.guard(function, truth, classes)
        score = np.mean(returns.shaped(scorer, found, (), (None,)))  # it may score each row
        merits.append(-np.inf if np.isnan(score) else scorer.plugin.sign * score)
    best = np.flatnonzero(np.equal(merits, max(merits)))
    return float(thresholds[best[len(best) // 2]])


def _thresholds(probabilities: Array, is_positive: Array) -> Array:
    """0, 1 and the midpoints between probabilities. Of too many, half stay among the positives."""
    levels = np.unique(probabilities)
    thresholds = np.concatenate([[0], (levels[:-1] + levels[1:]) / 2, [1]])
    if len(thresholds) <= _MOST_THRESHOLDS:
        return thresholds
    shares = np.linspace(0, 1, _MOST_THRESHOLDS // 2)
    of_positives = probabilities[is_positive] if is_positive.any() else probabilities
    wanted = np.concatenate([np.quantile(some, shares) for some in (probabilities, of_positives)])
    return np.append(thresholds[np.unique(np.searchsorted(levels, wanted))], 1)
