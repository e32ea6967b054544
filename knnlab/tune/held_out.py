"""One candidate's predictions for rows that it was not trained on: for intervals and the report."""

from dataclasses import dataclass

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.pipeline.aggregate import aggregate
from knnlab.tune.bench import Bench

MAX_ROWS = 20_000  # rows are in seeded order, so the first of each fold are a random sample
_SHOWN = 5


@dataclass(frozen=True, eq=False)
class HeldOut:
    """From the validation folds, or from the test table where there are none."""

    data: Dataset  # the rows that were predicted, with their true targets
    predicted: Array  # numbers, or codes into `data.labels`
    neighbours: Array  # (rows, up to 5): positions in the plan's training rows, nearest first
    distances: Array


def held_out(bench: Bench, index: int, k: int) -> HeldOut:
    plan, folds = bench.plan, bench.plan.choosing
    data, shown = plan.queried(folds[0]), min(k, _SHOWN)
    done = np.zeros(len(data), bool)
    share = min(MAX_ROWS / min(sum(len(fold.queries) for fold in folds), len(data)), 1)
    found = []
    for place, fold in enumerate(folds):
        fresh = np.flatnonzero(~done[fold.queries])
        done[fold.queries] = True
        if not len(fresh := fresh[: int(np.ceil(share * len(fresh)))]):
            continue
        searcher, queries = bench.search(place, index)
        own = None if fold.own is None else fold.own[fresh]
        for batch in searcher.batches(queries[fresh], np.array([k]), own):
            near, step = batch.near, plan.grid[index].aggregator
            predicted = aggregate(step, near, batch.sizes, plan.spec.vote_ties, False).values[0]
            nearest = fold.train[near.rows[:, :shown]], near.distances[:, :shown].copy()
            found.append((fold.queries[fresh[batch.positions]], predicted, *nearest))
    bench.release()
    positions, predicted, neighbours, distances = map(np.concatenate, zip(*found, strict=True))
    return HeldOut(data.take(positions), predicted, neighbours, distances)
