"""Lay a grid out as a tree of shared work, and yield each configuration as soon as it is done.

encoding × transform ─ fold ─ learn
  └ distance ─ fold ─ block of queries ─ predict (every aggregator and k)
                 └ score
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from itertools import groupby, product
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.folds import Fold
from knnlab.errors import PluginError
from knnlab.tune import tasks
from knnlab.tune.bench import Bench
from knnlab.tune.executor import Executor, Future
from knnlab.tune.plan import Plan
from knnlab.tune.score import CVResult, gather

PREDICTION_BYTES = 1 << 28  # a fold whose predictions need more takes its ks in several passes
_BLOCK = 1 << 15  # queries in a block, unless idle workers call for smaller ones
_SMALLEST_BLOCK = 256

Progress = Callable[[int, int], None]  # (searches done, searches in all)
Branch = tuple[int, ...]  # configurations that differ only in their aggregator


def sweep(
    bench: Bench, todo: Sequence[int], executor: Executor, progress: Progress | None = None
) -> Iterator[CVResult]:
    learning, scoring = _submit(bench, todo, executor)
    owners = {future: b for b, folds in scoring.items() for passes in folds for future in passes}
    waiting, found = Counter(owners.values()), {}
    report = progress or (lambda done, total: None)
    report(0, len(owners))
    for future, result in executor.results(list(owners)):
        found[future], branch = result, owners[future]
        report(len(found), len(owners))
        waiting[branch] -= 1
        if not waiting[branch]:
            results = [[found[each] for each in passes] for passes in scoring[branch]]
            yield from _outcomes(bench.plan, branch, results)
    keys = {future: key for key, future in learning.items()}
    for future, learned in executor.results(list(keys)):
        if isinstance(learned, np.ndarray):
            bench.stored[keys[future]] = learned


def _submit(
    bench: Bench, todo: Sequence[int], executor: Executor
) -> tuple[dict[Hashable, Future], dict[Branch, list[list[Future]]]]:
    """The futures of what is learned, and of each branch's scores, by fold and then by pass."""
    plan, learning = bench.plan, dict[Hashable, Future]()
    branches = [tuple(members) for _, members in groupby(todo, partial(_search_of, plan))]
    # Each worker gets several tasks, so that none waits long for the last.
    searches = max(len(branches) * len(plan.folds), 1)
    pieces = -(-6 * executor.workers // searches) if executor.workers > 1 else 1
    scoring: dict[Branch, list[list[Future]]] = {branch: [] for branch in branches}
    for branch, (place, fold) in product(branches, enumerate(plan.folds)):
        if (key := bench.learning(place, branch[0])) not in learning:
            learning[key] = executor.submit(tasks.learn, place, branch[0])
        predict = partial(executor.submit, tasks.predict, place, branch, learning[key])
        passes = [
            [predict(ks, b) for b in _blocks(fold, pieces)] for ks in _passes(plan, fold, branch)
        ]
        scoring[branch].append([executor.submit(tasks.score, place, *blocks) for blocks in passes])
    return learning, scoring  # a future of `predict`, if kept, would hold its predictions in memory


def _search_of(plan: Plan, index: int) -> list[str]:
    return [label for key, label in plan.grid[index].config.items() if key != "aggregator"]


def _passes(plan: Plan, fold: Fold, branch: Branch) -> list[Array]:
    per_k = 8 * len(fold.queries) * len(branch) * (1 + plan.needs_shares * len(plan.train.labels))
    size, ks = max(PREDICTION_BYTES // per_k, 1), np.array(plan.spec.k)
    return [ks[start : start + size] for start in range(0, len(ks), size)]


def _blocks(fold: Fold, pieces: int) -> list[slice]:
    queries = len(fold.queries)
    count = max(queries // _BLOCK, min(pieces, queries // _SMALLEST_BLOCK), 1)
    return [slice(i * queries // count, (i + 1) * queries // count) for i in range(count)]


def _outcomes(plan: Plan, branch: Branch, results: list[list[Any]]) -> Iterator[CVResult]:
    for place, index in enumerate(branch):
        own = [[r[place] if isinstance(r, list) else r for r in passes] for passes in results]
        errors = [r for passes in own for r in passes if isinstance(r, PluginError)]
        if errors:
            yield CVResult(index, error=str(errors[0]))
        else:
            yield gather(plan, index, [np.concatenate(passes, axis=2) for passes in own])
