"""Weighted means and votes for every k, in one pass over each query's neighbours.

`sizes` is (queries, ks), or one row for all. Results are (ks, queries), as scorers read them.
Each kernel does the queries from `start` to `stop`, and returns whether their weights were valid:
none below `least` or infinite, and a positive sum at every k. Sums run from the nearest neighbour
outwards, so a k gives the same bits alone as in a sweep.
"""

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.compiled import compiled

_NEVER = 2**62


@compiled
def means(
    start: int, stop: int, weights: Array, least: float, targets: Array, sizes: Array, out: Array
) -> bool:
    for query in range(start, stop):
        wanted = sizes[query % len(sizes)]
        total = weight = 0.0
        taken = 0
        for index in range(len(wanted)):
            while taken < wanted[index]:
                if not least <= weights[query, taken] < np.inf:
                    return False
                total += weights[query, taken] * targets[query, taken]
                weight += weights[query, taken]
                taken += 1
            if weight <= 0:
                return False
            out[index, query] = total / weight
    return True


@compiled
def votes(
    start: int,
    stop: int,
    weights: Array,
    least: float,
    codes: Array,
    sizes: Array,
    lowest: bool,
    winners: Array,
    probabilities: Array,
) -> bool:
    """`probabilities` is (ks, queries, classes), or has no queries if it is not wanted.

    Only the class that gains a vote can overtake the leader, so many classes cost nothing.
    """
    tally = np.zeros(probabilities.shape[2])
    first = np.full(probabilities.shape[2], _NEVER)  # where each class is first met
    for query in range(start, stop):
        wanted = sizes[query % len(sizes)]
        leader, weight, taken, negative = codes[query, 0], 0.0, 0, False
        for index in range(len(wanted)):
            while taken < wanted[index]:
                code, vote = codes[query, taken], weights[query, taken]
                if not least <= vote < np.inf:
                    return False
                taken += 1
                weight += vote
                negative |= vote < 0
                tally[code] += vote
                first[code] = min(first[code], taken)
                if _beats(
                    code, leader, tally[code], tally[leader], first[code], first[leader], lowest
                ):
                    leader = code
            if weight <= 0:
                return False
            total = weight
            if negative:  # the leader may have lost votes, and a negative total counts as 0
                leader = _leader(tally, first, lowest)
                total = _positive_sum(tally)
            winners[index, query] = leader
            if probabilities.shape[1]:
                for code in range(len(tally)):
                    probabilities[index, query, code] = max(tally[code], 0) / total
        for neighbour in range(taken):
            tally[codes[query, neighbour]] = 0
            first[codes[query, neighbour]] = _NEVER
    return True


@compiled
def winners(scores: Array, codes: Array, lowest: bool) -> Array:
    """The winning classes of `scores`, (ks, queries, classes), given the neighbours' `codes`."""
    found = np.empty(scores.shape[:2], np.int32)
    first = np.empty(scores.shape[2], np.int64)
    for query in range(len(codes)):
        first[:] = _NEVER
        for place in range(codes.shape[1] - 1, -1, -1):
            first[codes[query, place]] = place
        for index in range(len(scores)):
            found[index, query] = _leader(scores[index, query], first, lowest)
    return found


@compiled
def _positive_sum(scores: Array) -> float:
    """A loop, since loading code that calls `sum` makes Numba import SciPy."""
    total = 0.0
    for score in scores:
        total += max(score, 0.0)
    return total


@compiled
def _leader(scores: Array, first: Array, lowest: bool) -> int:
    leader = 0
    for code in range(1, len(scores)):
        if _beats(code, leader, scores[code], scores[leader], first[code], first[leader], lowest):
            leader = code
    return leader


@compiled
def _beats(
    code: int, rival: int, score: float, rival_score: float, met: int, rival_met: int, lowest: bool
) -> bool:
    """The rule for votes: a tie goes to the lowest label, or to the class that is met first."""
    if score != rival_score:
        return score > rival_score
    return code < rival if lowest else met < rival_met
