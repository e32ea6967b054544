"""The form of an additive model: a table of values, in which every cell of a row looks itself up.

A category has a slot of the table for each level. A number has one for each knot, and lies on the
straight line between two of them. Each column's last slot is for a missing value. So a cell is a
slot, and a fraction of the way to the next.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from knnlab import Array, compiled, spread

BLOCK = 50_000  # cells that are worth handing to a thread
TAILS = 0.7  # 0 puts knots at even ranks, and 1 at Chebyshev's points


@dataclass(frozen=True, eq=False)
class Curves:
    """Rows -> each column's effect. Beyond its end knots, a curve is flat."""

    knots: Array  # (slots,): where a number's slots lie; infinite after its last knot
    starts: Array  # (columns + 1,): each column's first slot
    is_category: Array  # (columns,)
    values: Array  # (slots + 1,) or (slots + 1, classes); the last is padding

    def __call__(self, rows: Array) -> Array:
        return self._read(rows, look_up_each, rows.shape)

    def total(self, rows: Array) -> Array:
        """The sum of each row's effects."""
        return self._read(rows, look_up, rows.shape[:1])

    def _read(self, rows: Array, kernel: Callable[..., Array], shape: tuple[int, ...]) -> Array:
        tables = np.array(self.values.reshape(len(self.values), -1).T, order="C")
        found = np.empty((*shape, len(tables)))

        def work(start: int, stop: int) -> None:
            cells = locate(rows[start:stop], self.knots, self.starts, self.is_category)
            for index, table in enumerate(tables):
                found[start:stop, ..., index] = kernel(*cells, table)

        least = BLOCK // max(rows.shape[1], 1) + 1
        spread(work, len(rows), least=least, most=2 * least)
        return found.reshape(shape + self.values.shape[1:])


def knots_of(column: Array, most: int) -> tuple[Array, Array, Array]:
    """Knots for a column without gaps, with the rank and the z-score of each.

    Ranks run from 0 to 1. A value that n rows share takes the room of √n, so that a column of
    mostly zeros has knots left for its other values. Knots lie closer together in the tails.
    """
    values, counts = np.unique(column, return_counts=True)
    if len(values) < 2:
        return np.zeros(1), np.zeros(1), np.zeros(1)
    room = np.sqrt(counts)
    ranks = np.cumsum(room) - room / 2
    ranks = (ranks - ranks[0]) / (ranks[-1] - ranks[0])
    kept = np.arange(len(values))
    if len(values) > most:
        even = np.linspace(0, 1, most)
        wanted = (1 - TAILS) * even + TAILS * (1 - np.cos(np.pi * even)) / 2
        kept = np.unique(np.searchsorted(ranks, wanted).clip(max=len(values) - 1))
    small = values / np.abs(values).max()  # so that no square overflows
    small -= (small * counts).sum() / len(column)
    scores = small[kept] / np.sqrt((small**2 * counts).sum() / len(column))
    return values[kept], ranks[kept], scores


def locate(rows: Array, knots: Array, starts: Array, is_category: Array) -> tuple[Array, Array]:
    """Each cell's slot and fraction."""
    layout = (np.require(part, requirements=["C", "W"]) for part in (knots, starts, is_category))
    return _locate(np.require(rows, np.float64, ["C", "W"]), *layout)


@compiled
def _locate(rows: Array, knots: Array, starts: Array, is_category: Array) -> tuple[Array, Array]:
    slots, fractions = np.empty(rows.shape, np.uint32), np.zeros(rows.shape, np.float32)
    for column in range(rows.shape[1]):
        first, last = starts[column], starts[column + 1] - 1
        own = knots[first:last]
        for row in range(len(rows)):
            value = rows[row, column]
            if np.isnan(value):
                slots[row, column] = last
            elif is_category[column]:
                # The slot before the last is for levels that training never saw.
                slots[row, column] = first + int(min(value, last - first - 1))
            else:
                passed = 0
                for knot in range(1, len(own)):
                    passed += own[knot] <= value
                slots[row, column] = first + passed
                low, high = knots[first + passed], knots[first + passed + 1]
                if low < value and high < np.inf:
                    fractions[row, column] = (value / 2 - low / 2) / (high / 2 - low / 2)
    return slots, fractions


@compiled
def look_up(slots: Array, fractions: Array, table: Array) -> Array:
    """X @ table, where a row of X holds each cell's shares of its two slots."""
    totals = np.empty(len(slots))
    for row in range(len(slots)):
        total = 0.0
        for column in range(slots.shape[1]):
            slot = slots[row, column]
            low = table[slot]
            total += low + fractions[row, column] * (table[slot + np.uint32(1)] - low)
        totals[row] = total
    return totals


@compiled
def look_up_each(slots: Array, fractions: Array, table: Array) -> Array:
    """Each cell's value."""
    values = np.empty(slots.shape)
    for row in range(len(slots)):
        for column in range(slots.shape[1]):
            slot = slots[row, column]
            low = table[slot]
            values[row, column] = low + fractions[row, column] * (table[slot + np.uint32(1)] - low)
    return values


@compiled
def tally(slots: Array, fractions: Array, amounts: Array, size: int) -> Array:
    """X' @ amounts: each row's amount, shared out among its cells' slots."""
    whole, passed_on = np.zeros(size), np.zeros(size)
    for row in range(len(slots)):
        amount = amounts[row]
        for column in range(slots.shape[1]):
            slot = slots[row, column]
            whole[slot] += amount
            passed_on[slot] += amount * fractions[row, column]
    for slot in range(size - 1):
        whole[slot] -= passed_on[slot]
        whole[slot + 1] += passed_on[slot]
    return whole


@compiled
def overlaps(slots: Array, fractions: Array, weights: Array, size: int) -> Array:
    """The entries of X' diag(weights) X that join each slot to the next of its column."""
    sums = np.zeros(size)
    for row in range(len(slots)):
        weight = weights[row]
        for column in range(slots.shape[1]):
            fraction = fractions[row, column]
            sums[slots[row, column]] += weight * fraction * (1.0 - fraction)
    return sums
