"""Weighted means and votes for every k in one pass over each query's neighbours.

`sizes` is (queries, ks), or one row for all. Results are (ks, queries), as scorers read them.
Each kernel does the queries from `start` to `stop`.
Sums run from the nearest neighbour outwards, so a k gives the same bits alone as in a sweep.
"""

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.compiled import compiled

_NEVER = 2**62


@compiled
def means(
    start: int, stop: int, weights: Array, targets: Array, sizes: Array, predictions: Array
) -> bool:
    """False if a weight is negative or not finite, or if those of some k are all 0."""
    for query in range(start, stop):
        wanted = sizes[query % len(sizes)]
        total = weight = 0.0
        taken = 0
        for index in range(len(wanted)):
            while taken < wanted[index]:
                if not 0 <= weights[query, taken] < np.inf:
                    return False
                total += weights[query, taken] * targets[query, taken]
                weight += weights[query, taken]
                taken += 1
            if weight == 0:
                return False
            predictions[index, query] = total / weight
    return True


@compiled
def votes(
    start: int,
    stop: int,
    weights: Array,
    codes: Array,
    sizes: Array,
    lowest: bool,
    winners: Array,
    shares: Array,
) -> bool:
    """Like `means`. `shares` is (ks, queries, classes), or has no queries if it is not wanted.

    Only the class that gains a vote can overtake the leader, so many classes cost nothing.
    """
    tally = np.zeros(shares.shape[2])
    first = np.full(shares.shape[2], _NEVER)  # where each class is first met
    for query in range(start, stop):
        wanted = sizes[query % len(sizes)]
        leader, weight, taken = codes[query, 0], 0.0, 0
        for index in range(len(wanted)):
            while taken < wanted[index]:
                code, vote = codes[query, taken], weights[query, taken]
                if not 0 <= vote < np.inf:
                    return False
                taken += 1
                weight += vote
                tally[code] += vote
                first[code] = min(first[code], taken)
                if code != leader and tally[code] >= tally[leader]:
                    ahead = code < leader if lowest else first[code] < first[leader]
                    leader = code if ahead or tally[code] > tally[leader] else leader
            if weight == 0:
                return False
            winners[index, query] = leader
            if shares.shape[1]:
                for code in range(len(tally)):
                    shares[index, query, code] = tally[code] / weight
        for neighbour in range(taken):
            tally[codes[query, neighbour]], first[codes[query, neighbour]] = 0, _NEVER
    return True
