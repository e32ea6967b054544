"""Evaluate a plan's grid: take what is already done, compute the rest, and bound what is kept."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

from knnlab.errors import count
from knnlab.notices import notice
from knnlab.tune.checkpoints import Checkpoints
from knnlab.tune.cv_result import CVResult, Sample
from knnlab.tune.evaluate import PREDICTION_BYTES, branches, evaluate
from knnlab.tune.executor import Backend, Progress, in_this_process
from knnlab.tune.plan import Plan
from knnlab.tune.ranking import chosen, order_key

_SAMPLE_ROWS = 2000  # whose predictions are kept of a configuration that cannot win any more
_FEWEST_ROWS = 200


def sweep(
    plan: Plan,
    done: Iterable[CVResult] = (),
    checkpoints: Checkpoints | None = None,
    backend: Backend = in_this_process,
    progress: Progress | None = None,
    on_result: Callable[[CVResult], None] | None = None,
) -> list[CVResult]:
    """Every configuration's result, in the grid's order. Those that are `done` are not computed."""
    results = {result.index: result for result in done}
    todo = {index: config for index, config in enumerate(plan.grid) if index not in results}
    computed = evaluate(plan, todo, _sample(plan), backend, progress) if todo else iter(())
    fresh = _bounded(plan, computed, results)
    for result in chain(list(results.values()), fresh):
        if checkpoints and result.index in todo and not result.error:
            checkpoints.save(plan.key(result.index), result)
        if on_result:
            on_result(result)
    return [results[index] for index in sorted(results)]


def resumed(plan: Plan, checkpoints: Checkpoints, logged: Iterable[CVResult]) -> list[CVResult]:
    """The results that need no computing: checkpoints, and the scores that MLflow has `logged`."""
    found = {result.index: result for result in logged}
    for index in range(len(plan.grid)):
        if result := checkpoints.load(plan.key(index), index):
            found[index] = result
    done = list(found.values())
    if plan.refines:  # which takes every candidate's predictions
        sample = _sample(plan)
        done = [result.thinned(sample.strides) for result in done if result.sample.covers(sample)]
    notice(f"Resumed with {len(done):,} of {count(len(plan.grid), 'configuration')}.")
    return done


def _bounded(
    plan: Plan, computed: Iterable[CVResult], results: dict[int, CVResult]
) -> Iterator[CVResult]:
    """Put each result in `results`, and yield it with only a fixed sample of its predictions.

    The best so far stays in `results` with all its rows, so that the winner needs no new search.
    """
    strides = _strides(plan, len(plan.grid), plan.scores_probabilities, _SAMPLE_ROWS)
    leader: CVResult | None = None  # the sample of the best so far
    for result in computed:
        if plan.refines:  # which takes every candidate's predictions
            results[result.index] = result
            yield result
        elif (at := chosen(plan, result)) is None:
            results[result.index] = replace(result, sample=Sample(), predictions=())
            yield results[result.index]
        else:
            sampled = results[result.index] = result.thinned(strides, result.ks[at])
            yield sampled
            if leader is None or order_key(plan, sampled) < order_key(plan, leader):
                if leader:
                    results[leader.index] = leader
                results[result.index] = result.thinned(result.sample.strides, result.ks[at])
                leader = sampled


def _sample(plan: Plan) -> Sample:
    """The predictions that `evaluate` hands over: at every k, and for all rows if they fit."""
    ks, classes = tuple(plan.spec.k), bool(plan.train.labels)
    if plan.refines:
        return Sample(_strides(plan, len(plan.grid) * len(ks), classes), ks, classes)
    probabilities = classes and plan.scores_probabilities
    candidates = len(ks) * max(map(len, branches(dict(enumerate(plan.grid)))))
    strides = _strides(plan, candidates, probabilities)
    if strides[0] > 1:  # the winner will be predicted again, so a small sample will do
        strides = _strides(plan, candidates, probabilities, _SAMPLE_ROWS)
    return Sample(strides, ks, probabilities)


def _strides(
    plan: Plan, candidates: int, probabilities: bool, most: float = math.inf
) -> tuple[int, ...]:
    """For each fold, the stride at which that many candidates' predictions fit in memory."""
    numbers = 1 + len(plan.train.labels) if probabilities else 1
    rows = max(min(PREDICTION_BYTES / (8 * numbers * candidates), most), _FEWEST_ROWS)
    queries: dict[str, int] = {}
    for fold in plan.folds:
        queries[fold.part] = queries.get(fold.part, 0) + len(fold.queries)
    return tuple(2 ** max(math.ceil(math.log2(queries[f.part] / rows)), 0) for f in plan.folds)
