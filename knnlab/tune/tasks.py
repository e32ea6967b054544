"""The three tasks of a sweep. They are the same in this process and on a worker.

A branch is the configurations that differ only in their aggregator, and so share each search.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import PluginError
from knnlab.pipeline.aggregate import Predictions, aggregate
from knnlab.tune.bench import Bench
from knnlab.tune.score import score_fold

T = TypeVar("T")


def learn(bench: Bench, fold: int, index: int) -> Array | None:
    """Fit a transform. Numbers are passed on, so that no other worker has to learn them."""
    learned = bench.learn(fold, index)
    return learned if isinstance(learned, np.ndarray) else None


def predict(
    bench: Bench, fold: int, branch: Sequence[int], learned: Array | None, ks: Array, block: slice
) -> list[Predictions | PluginError]:
    """Search for one block of a fold's queries, and read every aggregator and k off the result."""
    plan = bench.plan
    if learned is not None:
        bench.stored[bench.learning(fold, branch[0])] = learned
    searcher, queries = bench.search(fold, branch[0])
    queries, own, shares = queries[block], plan.folds[fold].own, plan.needs_shares
    found: list[Predictions | PluginError] = [
        Predictions.empty(len(ks), len(queries), len(plan.train.labels), shares) for _ in branch
    ]
    for batch in searcher.batches(queries, ks, None if own is None else own[block]):
        for place, (index, whole) in enumerate(zip(branch, found, strict=True)):
            if isinstance(whole, Predictions):
                step = plan.grid[index].aggregator
                part = tried(aggregate, step, batch.near, batch.sizes, plan.spec.vote_ties, shares)
                if isinstance(part, PluginError) or len(batch.near.targets) == len(queries):
                    found[place] = part
                else:
                    whole.put((slice(None), batch.positions), part)
    return found


def score(
    bench: Bench, fold: int, *blocks: list[Predictions | PluginError]
) -> list[Array | PluginError]:
    """Score each configuration of a branch on one fold."""

    def one(*parts: Predictions) -> Array:
        return score_fold(bench.plan, bench.plan.folds[fold], Predictions.join(parts))

    return [tried(one, *parts) for parts in zip(*blocks, strict=True)]


def tried(function: Callable[..., T], *args: Any) -> T | PluginError:
    """A plugin's failure is the result of its task and of those after it, so that others finish."""
    try:
        return next((arg for arg in args if isinstance(arg, PluginError)), None) or function(*args)
    except PluginError as error:
        return error
