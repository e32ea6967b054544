"""Transforms that learn the space in which kriging predicts best.

Each column is laid along a rising curve, so that a difference counts for more where the target
changes faster. `learned_matrix` then mixes the columns.

A round finds patches, each a row and its nearest others in the space so far. Each of its steps
follows the gradient of the leave-one-out error in a few of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

import knnlab
from knnlab import Array, Registry, UserError
from knnlab_builtins.curves import BLOCK, Curves, knots_of, locate, look_up_each
from knnlab_builtins.kriging import typical_distance
from knnlab_builtins.patches import product, slopes

KNOTS = 12
SLOTS = KNOTS + 1  # of a column; its last, for a missing value, is idle
PATCH, PATCHES = 64, 16  # rows in a patch, and patches in a step
STEPS = 6  # in a round
MAX_ROWS, MAX_CELLS, MIN_ROWS = 30_000, 2_000_000, 500  # of the sample that is learned from
MAX_MIXED = 1024  # columns under a matrix, whose cost grows with their square
NOISE, MIN_NOISE = 0.1, 0.002  # kriging's, at the start; and what keeps float32 stable
# The first steps, which fall to 0: in the logarithms of weights and stretches, and in the matrix.
WEIGHT_RATE, STRETCH_RATE, MATRIX_RATE = 0.25, 0.28, 0.5
# The priors, in rows of evidence: for equal weights, unstretched curves, and each column unmixed.
WEIGHT_PRIOR, STRETCH_PRIOR, MATRIX_PRIOR = 5.0, 3.0, 10.0


def learned_scales(
    train: Array, targets: Array, labels: Sequence[str], columns: Sequence[str], seed: int
) -> "Warped | None":
    """Learn how much each column counts, and where along its range."""
    return _learn(train, _outputs(train, targets, labels), columns, [seed, 0], mix=False)


def residual_scales(
    train: Array,
    targets: Array,
    residuals: Array | None,
    labels: Sequence[str],
    columns: Sequence[str],
    seed: int,
) -> "Warped | None":
    """As learned_scales, but for what the adjuster leaves: columns that it explains count less."""
    if residuals is None:
        return learned_scales(train, targets, labels, columns, seed)
    return _learn(train, _outputs(train, residuals, ()), columns, [seed, 1], mix=False)


def learned_matrix(
    train: Array, targets: Array, labels: Sequence[str], columns: Sequence[str], seed: int
) -> "Warped | None":
    """As learned_scales, and then mix the columns, so that their sums and differences count too."""
    if train.shape[1] > MAX_MIXED:
        raise UserError(
            f"learned_matrix takes at most {MAX_MIXED:,} columns, and the rows encode to "
            f"{train.shape[1]:,}. Use learned_scales."
        )
    return _learn(train, _outputs(train, targets, labels), columns, [seed, 2], mix=True)


@dataclass(frozen=True, eq=False)
class Warped:
    """Rows -> their places on the curves, times the matrix if there is one."""

    curves: Curves
    low: Array  # each column's first knot
    high: Array  # and its last
    gradients: Array  # each curve's mean gradient, at which it runs on past them
    matrix: Array | None
    weights: Array  # how much each column counts, from 0 to 1

    def __call__(self, rows: Array) -> Array:
        placed = np.empty(rows.shape)

        def work(start: int, stop: int) -> None:
            some = np.asarray(rows[start:stop], float)
            found = self.curves(some) + (some - some.clip(self.low, self.high)) * self.gradients
            placed[start:stop] = (
                found if self.matrix is None else knnlab.project(found, self.matrix)
            )

        least = BLOCK // rows.shape[1] + 1
        knnlab.spread(work, len(rows), least=least, most=least)
        return placed


def _outputs(train: Array, targets: Array, labels: Sequence[str]) -> Array:
    """(sampled rows, outputs): what is to be predicted. Rows come shuffled."""
    widest = max(train.shape[1], len(labels), targets[0].size)
    targets = targets[: np.clip(MAX_CELLS // widest, MIN_ROWS, MAX_ROWS)]
    outputs = targets[:, None] == np.arange(len(labels)) if labels else targets
    outputs = outputs.reshape(len(targets), -1).astype(float)
    return outputs[:, 1:] if outputs.shape[1] == 2 else outputs  # of two classes, one says it all


def _learn(
    train: Array, outputs: Array, columns: Sequence[str], seed: list[int], mix: bool
) -> Warped | None:
    rows = np.asarray(train[: len(outputs)], float)
    low, high = rows.min(axis=0), rows.max(axis=0)
    if (low == high).all():
        return None
    features = np.unique(list(columns), return_inverse=True)[1]
    knots, rises = _first_curves(rows, features)
    layout = knots.ravel(), np.arange(len(knots) + 1) * SLOTS, np.zeros(len(knots), bool)
    cells = locate(rows, *layout)
    rises /= typical_distance(look_up_each(*cells, _table(rises)))
    matrix = np.eye(len(knots) if mix else 0, dtype=np.float32)
    if len(rows) > 2 and np.ptp(outputs, axis=0).any():
        random = np.random.default_rng(seed)
        rises, matrix = _descend(cells, _standardised(outputs), rises, matrix, features, random)
    gradients = rises.sum(axis=1) / np.where(low < high, high - low, np.inf)
    weights = gradients * np.sqrt(np.square(matrix).sum(axis=1)) if mix else gradients
    mixing = matrix.astype(float) if mix else None
    curves = Curves(*layout, _table(rises))
    return Warped(curves, low, high, gradients, mixing, weights / weights.max())


def _first_curves(rows: Array, features: Array) -> tuple[Array, Array]:
    """(columns, SLOTS): the knots, and each curve's rise from the knot before.

    A curve starts halfway between ranks and z-scores. Its height starts halfway between equal
    ranges, which an outlier spoils, and equal variances, which inflate a nearly constant column.
    """
    knots, rises = np.full((rows.shape[1], SLOTS), np.inf), np.zeros((rows.shape[1], SLOTS))
    deviations = np.zeros(rows.shape[1])
    for index, column in enumerate(rows.T):
        own, ranks, scores = knots_of(column, KNOTS)
        heights = ranks * np.sqrt(12) + scores
        knots[index, : len(own)], rises[index, 1 : len(own)] = own, np.diff(heights)
        if len(own) > 1:
            deviations[index] = (own[-1] - own[0]) / (scores[-1] - scores[0])
    # The columns of one feature, such as a category's, keep their proportions.
    shares = deviations / _largest(deviations, features)
    rises *= shares[:, None]
    sizes = np.sqrt(np.bincount(features, shares**2))[features]
    sizes = np.sqrt(sizes * _largest(rises.sum(axis=1), features))
    return knots, rises / np.where(sizes > 0, sizes, 1)[:, None]


def _largest(values: Array, features: Array) -> Array:
    """For each column, the largest value among its feature's columns; never 0."""
    largest = np.full(features.max() + 1, np.finfo(float).tiny)
    np.maximum.at(largest, features, values)
    return np.asarray(largest[features])


def _table(rises: Array) -> Array:
    return np.append(np.cumsum(rises, axis=1), 0)


def _standardised(outputs: Array) -> Array:
    outputs = outputs / np.abs(outputs).max()  # so that no square overflows
    outputs -= outputs.mean(axis=0)
    return np.ascontiguousarray(outputs / np.sqrt(outputs.var(axis=0).sum()), np.float32)


class _Adam:
    """Turns gradients into steps of about 1. `pooling` shortens those whose gradients are faint."""

    def __init__(self, pooling: float = 0.0) -> None:
        self.pooling, self.count = pooling, 0
        self.mean, self.square = np.zeros(()), np.zeros(())

    def __call__(self, gradient: Array) -> Array:
        self.count += 1
        self.mean = self.mean + (gradient - self.mean) * (0.4 / (1 - 0.6**self.count))
        self.square = self.square + (gradient**2 - self.square) * (0.1 / (1 - 0.9**self.count))
        size = np.sqrt(self.square)
        return np.asarray(self.mean / (size + self.pooling * size.mean() + 1e-7))


def _descend(
    cells: tuple[Array, Array],
    outputs: Array,
    first: Array,
    matrix: Array,
    features: Array,
    random: np.random.Generator,
) -> tuple[Array, Array]:
    """The learned rises and matrix. A rise is its first value times a weight and a stretch."""
    count = len(outputs)
    total = STEPS * int(np.clip(np.sqrt(count) / 11, 4, 12))
    # A rare class or an extreme target is likelier to have a patch around it.
    chances = np.square(outputs, dtype=float).sum(axis=1) ** 0.25
    # These three are logarithms.
    weights, stretches, noise = np.zeros(features.max() + 1), np.zeros(first.shape), np.log(NOISE)
    weight_step, stretch_step, noise_step, matrix_step = _Adam(), _Adam(), _Adam(), _Adam(2.0)
    rises, identity = first, np.eye(len(matrix))
    for step in range(total):
        table = _table(rises)
        if step % STEPS == 0:
            patches = _patches(look_up_each(*cells, table), matrix, chances, random)
        by_table, by_matrix, by_noise = slopes(
            patches[step % STEPS], cells, outputs, table, matrix, MIN_NOISE + np.exp(noise)
        )
        # A rise lifts every later knot of its curve.
        by_stretch = rises * np.cumsum(by_table[:-1].reshape(-1, SLOTS)[:, ::-1], axis=1)[:, ::-1]
        by_weight = np.bincount(features, by_stretch.sum(axis=1))
        # A Cauchy prior holds a small table's weights together, yet lets clear ones go far.
        apart = weights - np.median(weights)
        by_weight += WEIGHT_PRIOR / count * apart / (1 + apart**2)
        by_stretch += STRETCH_PRIOR / count * stretches

        pace = 1 - step / total
        weights -= pace * WEIGHT_RATE * weight_step(by_weight)
        stretches -= pace * STRETCH_RATE * stretch_step(by_stretch)
        noise -= pace * WEIGHT_RATE * noise_step(np.exp(noise) * by_noise)
        rises = first * np.exp(weights[features, None] + stretches)
        if len(matrix):
            turn = pace * MATRIX_RATE / np.sqrt(len(matrix)) * matrix_step(by_matrix + by_matrix.T)
            matrix = matrix - product(matrix, turn.astype(np.float32))
            matrix += pace * min(MATRIX_PRIOR * len(matrix) / count, 0.5) * (identity - matrix)
    return rises, matrix


def _patches(points: Array, matrix: Array, chances: Array, random: np.random.Generator) -> Array:
    """(STEPS, patches, rows): the patches of one round."""
    points = knnlab.project(points, matrix) if len(matrix) else points
    each = min(PATCHES, len(points) // (2 * PATCH) + 2)  # about half of a small table
    centres = random.choice(len(points), STEPS * each, p=chances / chances.sum())
    found = knnlab.nearest(points, points[centres], min(PATCH, len(points)))[1]
    return np.asarray(found.reshape(STEPS, each, -1), np.int64)


def knnlab_register(registry: Registry) -> None:
    for transform in learned_scales, residual_scales, learned_matrix:
        registry.transform(transform)
