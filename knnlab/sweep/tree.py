"""Lay a grid out as a tree of shared work, and yield each configuration as soon as it is done.

encoding × transform ─ fold ─ learn
  └ distance ─ fold ─ block of queries ─ predict (every aggregator and k)
                 └ score
"""

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import PluginError
from knnlab.prepare.folds import Fold
from knnlab.sweep import tasks
from knnlab.sweep.bench import Bench
from knnlab.sweep.executor import Executor, Future
from knnlab.sweep.plan import Plan
from knnlab.sweep.score import Outcome, gather

PREDICTION_BYTES = 1 << 28  # a fold whose predictions need more takes its ks in several passes
_BLOCK = 1 << 15  # queries in a block, unless idle workers call for smaller ones
_SMALLEST_BLOCK = 256

Progress = Callable[[int, int], None]  # (searches done, searches in all)


@dataclass
class _Branch:
    configurations: list[int]
    scores: list[list[Future]] = field(default_factory=list)  # by fold, then by pass
    waiting: int = 0


def sweep(
    bench: Bench, todo: Sequence[int], executor: Executor, progress: Progress | None = None
) -> Iterator[Outcome]:
    plan = bench.plan
    branches = _branches(plan, todo)
    searches = len(branches) * len(plan.folds)
    # Each worker gets several tasks, so that none waits long for the last.
    pieces = -(-6 * executor.workers // max(searches, 1)) if executor.workers > 1 else 1
    learning: dict[Hashable, Future] = {}
    owners: dict[Future, _Branch] = {}
    for branch in branches:
        members = branch.configurations
        for place, fold in enumerate(plan.folds):
            if (key := bench.learning(place, members[0])) not in learning:
                learning[key] = executor.submit(tasks.learn, place, members[0])
            passes = []
            for ks in _passes(plan, fold, len(members)):
                blocks = [
                    executor.submit(tasks.predict, place, members, ks, block, learning[key])
                    for block in _blocks(fold, pieces)
                ]
                passes.append(executor.submit(tasks.score, place, *blocks))
            del blocks  # a future that is held keeps its predictions in memory
            branch.scores.append(passes)
            branch.waiting += len(passes)
            owners |= dict.fromkeys(passes, branch)

    report = progress or (lambda done, total: None)
    report(0, len(owners))
    found = {}
    for future, result in executor.results(list(owners)):
        found[future] = result
        report(len(found), len(owners))
        branch = owners[future]
        branch.waiting -= 1
        if not branch.waiting:
            scores = [[found[each] for each in passes] for passes in branch.scores]
            yield from _outcomes(plan, branch.configurations, scores)
    keys = {future: key for key, future in learning.items()}
    for future, learned in executor.results(list(keys)):
        if isinstance(learned, np.ndarray):
            bench.stored[keys[future]] = learned


def _branches(plan: Plan, todo: Sequence[int]) -> list[_Branch]:
    def search(index: int) -> list[str]:
        return [label for key, label in plan.grid[index].config.items() if key != "aggregator"]

    return [_Branch(list(members)) for _, members in itertools.groupby(todo, search)]


def _passes(plan: Plan, fold: Fold, aggregators: int) -> list[Array]:
    per_k = 8 * len(fold.queries) * aggregators * (1 + plan.needs_shares * len(plan.train.labels))
    size, ks = max(PREDICTION_BYTES // per_k, 1), np.array(plan.spec.k)
    return [ks[start : start + size] for start in range(0, len(ks), size)]


def _blocks(fold: Fold, pieces: int) -> list[slice]:
    queries = len(fold.queries)
    count = max(queries // _BLOCK, min(pieces, queries // _SMALLEST_BLOCK), 1)
    return [slice(i * queries // count, (i + 1) * queries // count) for i in range(count)]


def _outcomes(plan: Plan, branch: list[int], results: list[list[Any]]) -> Iterator[Outcome]:
    for place, index in enumerate(branch):
        own = [[r[place] if isinstance(r, list) else r for r in passes] for passes in results]
        errors = [r for passes in own for r in passes if isinstance(r, PluginError)]
        if errors:
            yield Outcome(index, error=str(errors[0]))
        else:
            yield gather(plan, index, [np.concatenate(passes, axis=2) for passes in own])
