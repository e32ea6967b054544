"""A sum over the columns of two rows that compiles to vectors, with the same bits everywhere."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from knnlab.arrays import Array

RUNNING = 8  # sums that are kept side by side

Term = TypeVar("Term", bound=float | tuple[float, ...])


def column_sum(term: Callable[[float, float], Term], a: Array, b: Array) -> Term:
    """The sum of `term(a[i], b[i])` over the columns, for use in a distance.

    `term` may use numbers, `+`, `-`, `*`, `/`, `abs`, and comparisons, which count as 0 or 1.
    If it returns several numbers, so does the sum, which is quicker than one call for each part.
    A plain loop must wait for each addition. This keeps eight running sums, in a fixed order.
    """
    terms = np.array([term(x, y) for x, y in zip(a, b, strict=False)], np.float64)
    in_eights = len(terms) - len(terms) % RUNNING
    sums = np.zeros((RUNNING, *terms.shape[1:]))
    for first in range(0, in_eights, RUNNING):
        sums += terms[first : first + RUNNING]
    while len(sums) > 1:
        sums = sums[::2] + sums[1::2]
    for last in terms[in_eights:]:
        sums += last
    total: Any = tuple(sums[0]) if terms.ndim > 1 else sums[0]
    return total  # type: ignore[no-any-return]
