"""Turn the shares of a vote into probabilities that hold, by a fit to out-of-fold predictions.

The calibrated probabilities are a softmax over a weighted sum of three terms: the logarithm of a
class's raw probability above a low floor, the same above a high floor, and the logarithm of its
share of the training rows. The two floors let the fit choose how much a share of 0 means.
"""

import math
from dataclasses import dataclass

import numpy as np

from knnlab.arrays import Array

_FLOORS = 1e-4, 0.03
_START = np.array([0.5, 0.5, 0.0])  # about the raw probabilities
_PRIOR = 1.0  # the pull towards `_START`, in rows of evidence
_MAX_CELLS = 200_000  # rows × classes that are fitted
_ROUNDS = 30
_TRUSTS = np.array([0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.995, 1])
_LUCK = 2, 4  # standard errors of a gain that may well be luck, and of one that is not
_WIDE_LUCK = 3.5, 6
_LEAST_TRUST = 0.02  # which keeps the order of the rows


@dataclass(frozen=True, eq=False)
class Calibration:
    weights: Array  # of the three terms
    class_shares: Array  # (classes,) among the training rows
    trust: float = 1.0  # the rest of the probability goes by `class_shares`

    @property
    def is_luck(self) -> bool:
        """Whether held-out rows showed no signal, so that it gives little but the class shares."""
        return self.trust <= _LEAST_TRUST

    def __call__(self, probabilities: Array) -> Array:
        """Calibrate (..., classes). Each row's result depends on that row alone."""
        fitted = _softmax(self.weights, _terms(probabilities, self.class_shares))
        return self.trust * fitted + (1 - self.trust) * self.class_shares


def fit_calibration(probabilities: Array, truth: Array, class_shares: Array) -> Calibration:
    """Minimise the log loss of `probabilities`, (rows, classes), without reversing their order."""
    stride = math.ceil(probabilities.size / _MAX_CELLS)
    terms, truth = _terms(probabilities[::stride], class_shares), truth[::stride]
    free = np.ones(len(_START), bool)
    weights = _newton(terms, truth, free)
    while weights[:2].min() < 0:
        free[weights[:2].argmin()] = False
        weights = _newton(terms, truth, free)
    if not weights[:2].any():  # no signal: keep a trace of the order, for scores that rank rows
        weights = np.array([0, 0.01, 1])
    return Calibration(weights, class_shares)


def trust_in(calibrated: Array, class_shares: Array, wide: bool) -> float:
    """How much of a calibration to keep, from 0 to 1, where the rest goes by the class shares.

    Both hold the probability of each row's true class, on rows that had no say in the choice of
    the model. The best mixture of the two stands only as far as its gain is clearly not luck.
    A `wide` table needs more evidence: some of its many columns fit any labels in every fold.
    """
    gains = calibrated / class_shares - 1
    z = gains.mean() * np.sqrt(len(gains)) / max(gains.std(), 1e-9)
    mixtures = _TRUSTS[:, None] * calibrated + (1 - _TRUSTS[:, None]) * class_shares
    best = _TRUSTS[np.log(mixtures + 1e-300).sum(axis=1).argmax()]
    return float(max(best * np.interp(z, _WIDE_LUCK if wide else _LUCK, [0, 1]), _LEAST_TRUST))


def _terms(probabilities: Array, class_shares: Array) -> Array:
    """(terms, ..., classes)."""
    floored = [np.log(probabilities + floor) for floor in _FLOORS]
    return np.array([*floored, np.broadcast_to(np.log(class_shares), probabilities.shape)])


def _softmax(weights: Array, terms: Array) -> Array:
    scores = weights[0] * terms[0] + weights[1] * terms[1] + weights[2] * terms[2]
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _newton(terms: Array, truth: Array, free: Array) -> Array:
    """Newton's method with halved steps, on the weights that are `free`. The others are 0."""
    rows, classes = terms.shape[1:]
    # As in Platt's scaling, the truth is softened, so that a perfect record is not certainty.
    softened = np.full((rows, classes), 1 / (rows + classes))
    softened[np.arange(rows), truth] += rows / (rows + classes)
    wanted = np.einsum("trc,rc->t", terms, softened)

    def evaluate(weights: Array) -> tuple[float, Array]:
        fitted = _softmax(weights, terms)
        loss = -np.einsum("rc,rc->", softened, np.log(fitted + 1e-300))
        return loss + _PRIOR / 2 * np.square(weights - _START).sum(), fitted

    weights: Array = _START * free
    loss, fitted = evaluate(weights)
    for _ in range(_ROUNDS):
        weighted = terms * fitted
        means = weighted.sum(axis=2)
        slope = means.sum(axis=1) - wanted + _PRIOR * (weights - _START)
        curvature = np.einsum("trc,urc->tu", weighted, terms) - np.einsum("tr,ur->tu", means, means)
        curvature += _PRIOR * np.eye(len(weights))
        step = np.zeros(len(weights))
        step[free] = np.linalg.solve(curvature[free][:, free], slope[free])
        if step @ slope < 1e-3:  # twice the gain that is left, in the total log loss
            break
        for _ in range(_ROUNDS):
            new_loss, fitted = evaluate(weights - step)
            if new_loss <= loss:
                break
            step /= 2
        weights, loss = weights - step, new_loss
    return weights
