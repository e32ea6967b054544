"""A sum over the columns of two rows that compiles to vectors, with the same bits everywhere."""

from collections.abc import Callable

from knnlab.arrays import Array

RUNNING = 8  # sums that are kept side by side


def column_sum(term: Callable[[float, float], float], a: Array, b: Array) -> float:
    """The sum of `term(a[i], b[i])` over the columns, for use in a distance.

    `term` may use numbers, `+`, `-`, `*`, `/`, `abs`, and comparisons, which count as 0 or 1.
    A plain loop must wait for each addition. This keeps eight running sums, in a fixed order.
    """
    terms = [term(x, y) for x, y in zip(a, b, strict=False)]
    in_eights = len(terms) - len(terms) % RUNNING
    sums = [0.0] * RUNNING
    for i in range(in_eights):
        sums[i % RUNNING] += terms[i]
    while len(sums) > 1:
        sums = [left + right for left, right in zip(sums[::2], sums[1::2], strict=True)]
    total = sums[0]
    for last in terms[in_eights:]:
        total += last
    return total
