"""The coefficients of an additive model, and the linear map from them to its predictions.

A number's curve is a sum of shapes: trends in its rank and its z-score, an offset for a missing
value, and ramps between its knots, which bend it. A category has a coefficient for each level.
"""

from dataclasses import dataclass

import numpy as np

from knnlab import Array
from knnlab_builtins.curves import knots_of, locate, look_up, tally

KNOTS = 26
SLOTS = KNOTS + 1  # of a number, with one for a missing value
TRENDS = 3  # a curve's first shapes: its rank, its z-score and the offset
SHAPES = TRENDS + KNOTS - 1
MAX_SCORE = 3.0  # z-scores are clipped, so that an outlier cannot tilt a trend


@dataclass(frozen=True, eq=False)
class Basis:
    """The coefficients are those of each number's shapes, then one for each category's slot.

    They fall into groups that share a prior: a number's trends, its ramps, or a category's levels.
    """

    layout: tuple[Array, Array, Array]  # the knots, starts and is_category of `Curves`
    cells: tuple[Array, Array]  # of the training rows
    shapes: Array  # (numbers, SLOTS, SHAPES): the value of each shape in each slot
    number_slots: Array  # (numbers, SLOTS)
    level_slots: Array
    groups: Array  # for each coefficient
    kinds: Array  # for each group: 0 for trends, 1 for ramps, 2 for levels

    @property
    def size(self) -> int:
        """The length of a table of values."""
        return len(self.layout[0]) + 1

    def split(self, coefficients: Array) -> tuple[Array, Array]:
        """Those of numbers, as (numbers, SHAPES), and those of levels."""
        count = len(self.shapes) * SHAPES
        return coefficients[:count].reshape(-1, SHAPES), coefficients[count:]

    def table(self, coefficients: Array) -> Array:
        of_numbers, of_levels = self.split(coefficients)
        table = np.zeros(self.size)
        table[self.number_slots] = np.einsum("nsc,nc->ns", self.shapes, of_numbers)
        table[self.level_slots] = of_levels
        return table

    def predict(self, coefficients: Array) -> Array:
        return look_up(*self.cells, self.table(coefficients))

    def correlate(self, amounts: Array) -> Array:
        """The transpose of `predict`: from a number for each row, to one for each coefficient."""
        sums = tally(*self.cells, amounts, self.size)
        of_numbers = np.einsum("nsc,ns->nc", self.shapes, sums[self.number_slots])
        return np.concatenate([of_numbers.ravel(), sums[self.level_slots]])


def basis_of(rows: Array, categories: Array) -> Basis:
    """`categories` holds each column's number of levels, or 0 for a number."""
    is_category = categories > 0
    widths = np.where(is_category, categories + 2, SLOTS)  # with slots for unseen and missing
    starts = np.concatenate([[0], np.cumsum(widths)])
    numbers = np.flatnonzero(~is_category)
    number_slots = starts[numbers, None] + np.arange(SLOTS)
    knots, shapes = np.full(starts[-1], np.inf), np.zeros((len(numbers), SLOTS, SHAPES))
    for index, column in enumerate(numbers):
        own, shapes[index] = _shapes(rows[:, column])
        knots[starts[column] : starts[column] + len(own)] = own
    cells = locate(rows, knots, starts, is_category)

    # Every shape has a mean of 0, so a gap that training never saw gets the column's mean effect.
    counts = tally(*cells, np.ones(len(rows)), len(knots) + 1)[number_slots[:, :-1]]
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    shapes[:, :-1] -= np.einsum("nsc,ns->nc", shapes[:, :-1], shares)[:, None]

    of_numbers = 2 * np.arange(len(numbers))[:, None] + (np.arange(SHAPES) >= TRENDS)
    of_levels = 2 * len(numbers) + np.repeat(np.arange(is_category.sum()), widths[is_category])
    return Basis(
        (knots, starts, is_category),
        cells,
        shapes,
        number_slots,
        level_slots=np.flatnonzero(np.repeat(is_category, widths)),
        groups=np.concatenate([of_numbers.ravel(), of_levels]),
        kinds=np.array([0, 1] * len(numbers) + [2] * is_category.sum()),
    )


def _shapes(column: Array) -> tuple[Array, Array]:
    """A number's knots, and its (SLOTS, SHAPES) shapes, each with a variance of about 1."""
    present = column[~np.isnan(column)]
    knots, ranks, scores = knots_of(present, KNOTS)
    count, shapes = len(knots), np.zeros((SLOTS, SHAPES))
    shapes[:count, 0] = ranks * np.sqrt(12)
    shapes[:count, 1] = scores.clip(-MAX_SCORE, MAX_SCORE)
    shapes[-1, 2] = len(present) < len(column)
    # Under one prior, the ramps sum to a random walk along the ranks.
    ramps = 3 * np.tri(count, count - 1, -1) * np.sqrt(np.diff(ranks))
    shapes[:count, TRENDS : TRENDS + count - 1] = ramps
    return knots, shapes
