"""One weight for each original column, by gradient descent on a soft leave-one-out error.

A row, the anchor, is predicted from its nearest other rows, each weighing
(distance / the anchor's mean distance + BLUR) ** -sharpness. The distance is a weighted sum of the
columns' absolute differences, so the error is smooth in the weights. A round finds new anchors'
neighbours under the weights so far, then takes a few steps on those pairs alone.

Sums go through `einsum`, never BLAS, whose results depend on its number of threads.
"""

from collections.abc import Sequence

import numpy as np

import knnlab
from knnlab import Array

ROUNDS, STEPS = 8, 6
NEIGHBOURS = 40
MAX_ROWS, MAX_CELLS = 20_000, 4_000_000  # of the sample in which neighbours are found
MAX_ANCHORS, MAX_ANCHOR_CELLS = 1000, 50_000  # in a round
BLUR = 0.05  # keeps an exact match from taking all the weight
SHARPNESS = 4.0  # at the start; it is learned too
RATE = 0.4  # the first step, in the logarithm of a weight; it falls to 0
PRIOR_STRENGTH, PRIOR_WIDTH = 15.0, 0.5  # in rows of evidence; in the logarithm of a weight
FAINT = 0.03  # of the strongest column; only a fainter one may get 0


def learned_weights(
    train: Array, targets: Array, labels: Sequence[str], columns: Sequence[str]
) -> Array:
    """Learn how much each column should count, from 0 to 1, so that near rows have like targets."""
    size = min(MAX_ROWS, max(MAX_CELLS // train.shape[1], 500))
    rows, targets = train[:size], targets[:size]  # they come shuffled
    # `owner` is the original column behind each encoded one.
    _, starts, owner = np.unique(_runs(columns), return_index=True, return_inverse=True)
    span = np.maximum.reduceat(np.ptp(rows, axis=0), starts)
    if len(rows) < 3 or not span.any() or targets.min() == targets.max():
        return np.ones(len(columns))
    varies = span > 0
    used, owner_used = varies[owner], (np.cumsum(varies) - 1)[owner[varies[owner]]]
    rows = (rows - rows.min(axis=0))[:, used] / span[owner[used]]
    # Start halfway between equal ranges, which an outlier spoils, and equal variances, which
    # inflate a column that is nearly constant.
    start = np.bincount(owner_used, rows.var(axis=0)) ** -0.25
    if not labels:
        targets = (targets - targets.min()) / np.ptp(targets)
        targets /= targets.std()
    weights = np.zeros(len(span))
    learned = _descend(rows * start[owner_used], owner_used, targets, bool(labels))
    weights[varies] = learned * start / span[varies]
    return np.asarray(weights[owner] / weights.max())


def _runs(columns: Sequence[str]) -> Array:
    """A number for each encoded column, which rises wherever a new original column begins."""
    names = np.array(list(columns), object)
    return np.cumsum([0, *(names[1:] != names[:-1])])


def _descend(rows: Array, owner: Array, targets: Array, classes: bool) -> Array:
    """Adam, on the logarithms of the weights and, last, of the sharpness."""
    count, features = len(rows), owner[-1] + 1
    batch = min(count, MAX_ANCHORS, max(MAX_ANCHOR_CELLS // rows.shape[1], 32))
    evidence = min(count, batch * ROUNDS)
    coarse = np.ascontiguousarray(rows.T, np.float32)
    logs, mean, square = np.zeros((3, features + 1))
    for step in range(ROUNDS * STEPS):
        if step % STEPS == 0:
            anchors = (step // STEPS * batch + np.arange(batch)) % count
            others = _neighbours(rows * np.exp(logs[owner]), anchors)
            gaps = _gaps(coarse, owner, anchors, others)
            misses = targets[others] - targets[anchors, None]
            misses = (misses != 0 if classes else misses).astype(np.float32)
        slope = _slope(logs, gaps, misses)
        # A Cauchy prior holds a small table's weights together, yet lets clear ones go far.
        apart = logs[:-1] - np.median(logs[:-1])
        slope[:-1] += PRIOR_STRENGTH * apart / (1 + (apart / PRIOR_WIDTH) ** 2) / evidence
        mean, square = 0.7 * mean + 0.3 * slope, 0.9 * square + 0.1 * slope**2
        spread = np.sqrt(square / (1 - 0.9 ** (step + 1))) + 1e-7
        logs -= RATE * (1 - step / (ROUNDS * STEPS)) * mean / (1 - 0.7 ** (step + 1)) / spread
    return _pruned(np.exp(logs[:-1]), rows, owner, gaps)


def _pruned(weights: Array, rows: Array, owner: Array, gaps: Array) -> Array:
    """Give 0 to the faintest columns, while they add up to under half a neighbour's distance."""
    # A median, since a sparse column with a great weight sets a few anchors very far from all.
    typical = np.median(np.einsum("f,fan->a", weights, gaps)) / gaps.shape[2]
    # What each column adds between two random rows: a root mean square, to spare a rare flag.
    adds = weights * np.sqrt(np.bincount(owner, np.square(np.diff(rows, axis=0)).mean(axis=0)))
    order = np.argsort(adds, kind="stable")
    faint = (np.cumsum(adds[order]) < typical / 2) & (adds[order] < FAINT * adds.max())
    weights[order[faint]] = 0
    return weights


def _neighbours(rows: Array, anchors: Array) -> Array:
    """(anchors, neighbours): the nearest rows, without the anchor itself."""
    k = min(NEIGHBOURS, len(rows) - 1)
    found = knnlab.nearest(rows, rows[anchors], k + 1, "manhattan")[1]
    itself = found == anchors[:, None]
    itself[~itself.any(axis=1), -1] = True  # its duplicates crowded it out
    return np.asarray(found[~itself].reshape(len(anchors), k))


def _gaps(columns: Array, owner: Array, anchors: Array, others: Array) -> Array:
    """(features, anchors, neighbours): how far apart each pair is in each original column."""
    gaps = np.zeros((owner[-1] + 1, *others.shape), np.float32)
    for column, feature in zip(columns, owner, strict=True):
        gaps[feature] += np.abs(column.take(others) - column[anchors, None])
    return gaps


def _slope(logs: Array, gaps: Array, misses: Array) -> Array:
    """The gradient of half the logarithm of the anchors' mean squared error.

    `misses` holds each neighbour's target less its anchor's or, for classes, whether they differ.
    """
    weights, sharpness = np.exp(logs[:-1]).astype(np.float32), SHARPNESS * float(np.exp(logs[-1]))
    distances = np.einsum("f,fan->an", weights, gaps)
    scale = distances.mean(axis=1, keepdims=True) + 1e-12
    relative = distances / scale
    remoteness = np.log(relative + BLUR)
    exponents = sharpness * (remoteness.min(axis=1, keepdims=True) - remoteness)
    shares = np.exp(exponents.clip(min=-30))  # subnormal numbers are slow
    shares /= shares.sum(axis=1, keepdims=True)
    errors = np.einsum("an,an->a", shares, misses)[:, None]
    total = float(np.square(errors).sum()) + 1e-4 * len(errors)  # a perfect fit ends the descent
    # The chain rule, back through each line above.
    by_remoteness = shares * (misses - errors) * (errors * (-sharpness / total))
    by_relative = by_remoteness / (relative + BLUR)
    by_distance = (by_relative - (by_relative * relative).mean(axis=1, keepdims=True)) / scale
    by_weight = np.einsum("fan,an->f", gaps, by_distance)
    return np.append(weights * by_weight, (by_remoteness * remoteness).sum()).astype(float)
