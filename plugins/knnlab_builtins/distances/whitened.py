"""Mahalanobis' distance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import knnlab
from knnlab import Array
from knnlab_builtins.blas import one_thread
from knnlab_builtins.distances.norms import euclidean

FLAT = 1e-12  # a direction with less than this share of the largest variance is ignored


def mahalanobis(a: Array, b: Array) -> float:
    """Euclidean, after undoing the training rows' covariance. Flat directions are ignored."""
    return euclidean(a, b)


@dataclass(frozen=True, eq=False)
class Whitened:
    """Turns rows so that the training rows have a variance of 1 in every direction."""

    low: Array
    scale: Array
    matrix: Array

    def __call__(self, rows: Array) -> Array:
        return knnlab.project((rows - self.low) * self.scale, self.matrix)


def fit_mahalanobis(train: Array, columns: Sequence[str]) -> Whitened:
    # In units of each column's range, so that what counts as flat does not depend on its unit.
    low, span = train.min(axis=0), np.ptp(train, axis=0)
    scale = np.divide(1, span, out=np.zeros_like(span), where=span > 0)
    centred = (train - low) * scale
    centred -= centred.mean(axis=0)
    with one_thread():
        variances, axes = np.linalg.eigh(centred.T @ centred / max(len(train) - 1, 1))
    kept = variances > variances[-1] * FLAT
    if not kept.any():
        return Whitened(low, scale, np.zeros((len(low), 1)))
    return Whitened(low, scale, axes[:, kept] / np.sqrt(variances[kept]))
