"""Fit an additive model: a curve for each number, and a value for each level of a category.

Each group of coefficients has a Gaussian prior. A round takes one Newton step on the penalised
squared error or log loss, solved by conjugate gradients. It then sets each group's prior variance
by MacKay's evidence update, counting a column's degrees of freedom as if the column stood alone.

BLAS and LAPACK see only one column's small matrices, which they never share among threads.
"""

from collections.abc import Sequence

import numpy as np

from knnlab import Array, spread
from knnlab_builtins.basis import SHAPES, SLOTS, Basis, basis_of
from knnlab_builtins.curves import Curves, overlaps, tally

MAX_CELLS, MIN_ROWS = 2_000_000, 2000  # of the sample that is fitted
ROUNDS, STEPS = 8, 12  # Newton steps, and the most conjugate gradient steps in each
TOLERANCE = 0.01  # the share of the largest squared gradient at which those end
FIRST_VARIANCES = np.array([1.0, 0.3, 1.0])  # of trends, ramps and levels, shared among the columns
TARGET_SPREAD, FIRST_NOISE = 2.2, 1.5  # a number is scaled to vary as much as log-odds do
POOLING = 0.3  # degrees of freedom that pull a group's variance towards that of its kind


def additive(
    train: Array, targets: Array, labels: Sequence[str], categories: Sequence[int]
) -> Curves:
    """Correct a neighbour's target column by column, by a curve or a table fitted to each."""
    size = max(MAX_CELLS // max(train.shape[1], 1), MIN_ROWS)
    rows, targets = train[:size], targets[:size]  # they come shuffled
    basis = basis_of(rows, np.asarray(categories, int))
    if not train.shape[1]:
        return Curves(*basis.layout, np.zeros((1, len(labels)) if labels else 1))
    if not labels:
        low, span = targets.min(), np.ptp(targets) or 1.0
        shares = (targets - low) / span  # so that no square overflows
        scale = shares.std() / TARGET_SPREAD or 1.0
        values = _fit(basis, shares / scale, logistic=False) * scale * span + low / rows.shape[1]
    elif len(labels) == 2:
        second = _fit(basis, (targets == 1).astype(float), logistic=True)
        values = np.column_stack([-second, second])
    else:
        values = np.empty((basis.size, len(labels)))

        def work(start: int, stop: int) -> None:
            for code in range(start, stop):
                values[:, code] = _fit(basis, (targets == code).astype(float), logistic=True)

        spread(work, len(labels))
    return Curves(*basis.layout, values)


def _fit(basis: Basis, targets: Array, logistic: bool) -> Array:
    """The table of values, for numbers or for 0s and 1s."""
    count, columns = basis.cells[0].shape
    coefficients = np.zeros(len(basis.groups))
    variances, noise = FIRST_VARIANCES[basis.kinds] / columns, 1.0 if logistic else FIRST_NOISE
    fitted, hessian = np.zeros(count), None
    if logistic:
        fitted += np.log((targets.sum() + 0.5) / (count - targets.sum() + 0.5))
    for _ in range(ROUNDS):
        means = 0.5 + 0.5 * np.tanh(fitted / 2) if logistic else fitted
        weights = means * (1 - means) + 1e-6 if logistic else np.ones(count)
        if logistic or hessian is None:
            hessian = _Hessian(basis, weights)
        penalties = noise / variances[basis.groups]
        freedom = np.bincount(basis.groups, hessian.penalise(penalties))
        misses = targets - means
        shift = misses.sum() / weights.sum()  # of the intercept
        downhill = basis.correlate(misses - shift * weights) - penalties * coefficients
        step, change = hessian.solve(downhill)
        change += shift
        length = _length(fitted, change, targets, coefficients, step, penalties) if logistic else 1
        coefficients, fitted = coefficients + length * step, fitted + length * change
        if not logistic:
            left = max(count - freedom.sum(), count / 4)
            noise = max(np.square(targets - fitted).sum() / left, 1e-5)
        variances = _variances(basis, coefficients, freedom)
    return _centred(basis, basis.table(coefficients), fitted.mean())


class _Hessian:
    """The curvature of the penalised loss in the coefficients, with the intercept solved for."""

    def __init__(self, basis: Basis, weights: Array) -> None:
        self.basis, self.weights = basis, weights
        sums = tally(*basis.cells, weights, basis.size)
        own = sums[basis.number_slots]
        shared = overlaps(*basis.cells, weights, basis.size)[basis.number_slots[:, :-1]]
        blocks = -own[:, :, None] * own[:, None, :] / weights.sum()
        slot = np.arange(SLOTS)
        blocks[:, slot, slot] += own
        for one, other in (slot[:-1], slot[1:]), (slot[1:], slot[:-1]):
            blocks[:, one, other] += shared
            blocks[:, one, one] -= shared
        self.blocks = basis.shapes.transpose(0, 2, 1) @ blocks @ basis.shapes  # one for each number
        self.levels = sums[basis.level_slots]  # a category's block is diagonal, but for the mean
        self.categories = basis.split(basis.groups)[1]

    def penalise(self, penalties: Array) -> Array:
        """Set each coefficient's penalty, and return each one's degrees of freedom."""
        self.penalties = penalties
        of_numbers, of_levels = self.basis.split(penalties)
        self.inverses = np.linalg.inv(self.blocks + of_numbers[:, :, None] * np.eye(SHAPES))
        self.reciprocals = 1 / (self.levels + of_levels)
        trust = self.levels * self.reciprocals  # in a level's own mean
        shares = trust / self._category_sums(trust)  # of the intercept
        self.coupling = shares / of_levels
        numbers = np.einsum("nab,nab->na", self.inverses, self.blocks)
        return np.concatenate([numbers.ravel(), trust * (1 - shares)]).clip(min=0)

    def solve(self, downhill: Array) -> tuple[Array, Array]:
        """A step of the coefficients by conjugate gradients, and its change to the predictions."""
        step, change = np.zeros(len(downhill)), np.zeros(len(self.weights))
        direction, before, enough = step, np.inf, 1e-12
        for _ in range(STEPS):
            guess = self._column_by_column(downhill)
            progress = (guess * downhill).sum()
            if progress < enough:
                break
            enough = max(enough, TOLERANCE * progress)
            direction = guess + progress / before * direction
            moved = self.basis.predict(direction)
            moved -= (self.weights * moved).sum() / self.weights.sum()
            pull = self.weights * moved
            length = progress / ((pull * moved).sum() + (self.penalties * direction**2).sum())
            step, change, before = step + length * direction, change + length * moved, progress
            downhill = downhill - length * (self.basis.correlate(pull) + self.penalties * direction)
        return step, change

    def _column_by_column(self, downhill: Array) -> Array:
        """The preconditioner: the Newton step that each column would take alone."""
        of_numbers, of_levels = self.basis.split(downhill)
        numbers = np.einsum("nab,nb->na", self.inverses, of_numbers)
        levels = of_levels * self.reciprocals
        levels += self.coupling * self._category_sums(self.levels * levels)  # Sherman-Morrison
        return np.concatenate([numbers.ravel(), levels])

    def _category_sums(self, values: Array) -> Array:
        return np.asarray(np.bincount(self.categories, values)[self.categories])


def _length(
    odds: Array, change: Array, targets: Array, coefficients: Array, step: Array, penalties: Array
) -> float:
    """Newton's step overshoots for a rare class, so halve it while that lowers the loss."""

    def loss(length: float) -> float:
        wrong = (odds + length * change) * (1 - 2 * targets)
        misfit = wrong.clip(min=0) + np.log1p(np.exp(-np.abs(wrong)))
        return float(misfit.sum() + (penalties * (coefficients + length * step) ** 2).sum() / 2)

    length, lowest = 1.0, loss(1.0)
    while length > 0.01 and (halved := loss(length / 2)) < lowest:
        length, lowest = length / 2, halved
    return length


def _variances(basis: Basis, coefficients: Array, freedom: Array) -> Array:
    """Each group's sum of squares, over its degrees of freedom."""
    squares = np.bincount(basis.groups, coefficients**2)
    of_kind = np.bincount(basis.kinds, squares) / (np.bincount(basis.kinds, freedom) + 1e-9)
    variances = (squares + POOLING * of_kind[basis.kinds]) / (freedom + POOLING)
    return np.asarray(variances.clip(1e-9, 100))


def _centred(basis: Basis, table: Array, mean: float) -> Array:
    """Shift every column's effects to the same mean, so that together they hold the intercept."""
    count, columns = basis.cells[0].shape
    starts = basis.layout[1]
    shares = tally(*basis.cells, np.full(count, 1 / count), basis.size)
    means = np.add.reduceat(shares * table, starts[:-1])
    table[:-1] += np.repeat(mean / columns - means, np.diff(starts))
    return table
