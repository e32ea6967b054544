"""`evaluate`: score configurations on folds, as a tree of shared work.

transform ─ fold ─ fit
  └ distance ─ fold ─ chunk of queries ─ predict (every adjuster, aggregator and k)
                 └ score
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import PluginError
from knnlab.pipeline.config import Config
from knnlab.pipeline.predictions import Predictions
from knnlab.tune import tasks
from knnlab.tune.cv_result import CVResult, Sample
from knnlab.tune.executor import Backend, Executor, Future, in_this_process
from knnlab.tune.tasks import Job
from knnlab.tune.validation import Validation

PREDICTION_BYTES = 1 << 28  # a fold whose predictions need more takes its ks in several passes
_CHUNK = 1 << 15  # queries in a chunk, unless idle workers call for smaller ones
_SMALLEST_CHUNK = 256
_TASKS_PER_WORKER = 6  # so that none waits long for the last

Progress = Callable[[int, int], None]  # (searches done, searches in all)
Branch = tuple[int, ...]  # the configurations that share a search
Pass = tuple[Branch, int, int]  # a branch, a fold, and the place of the first k that it takes


def evaluate(
    validation: Validation,
    configs: Mapping[int, Config],
    sample: Sample,
    backend: Backend = in_this_process,
    progress: Progress | None = None,
) -> Iterator[CVResult]:
    """Score `configs` at the ks of `sample`, and yield each one's result as soon as it is done."""
    job = Job(validation, configs, sample)
    with backend(job) as executor:
        passes, futures = _submit(job, executor)
        waiting = Counter(branch for branch, _, _ in passes)
        found: dict[Branch, dict[Pass, Any]] = {branch: {} for branch in waiting}
        if progress:
            progress(0, len(passes))
        for done, (place, value) in enumerate(executor.results(futures), 1):
            branch = passes[place][0]
            found[branch][passes[place]] = value
            if progress:
                progress(done, len(passes))
            if len(found[branch]) == waiting[branch]:
                yield from _results(job, branch, found.pop(branch))


def branches(configs: Mapping[int, Config]) -> list[Branch]:
    sharing: dict[Hashable, list[int]] = {}
    for index, config in configs.items():
        sharing.setdefault(config.search, []).append(index)
    return list(map(tuple, sharing.values()))


def _submit(job: Job, executor: Executor) -> tuple[list[Pass], list[Future]]:
    """Submit every task. Only the scores' futures are kept, as others would hold predictions."""
    folds, every = job.validation.folds, branches(job.configs)
    searches = max(len(every) * len(folds), 1)
    pieces = (
        math.ceil(_TASKS_PER_WORKER * executor.workers / searches) if executor.workers > 1 else 1
    )
    fitted: dict[Hashable, Future] = {}
    passes, futures = [], []
    for branch in every:
        for number, fold in enumerate(folds):
            key = number, job.configs[branch[0]].prefixes["transform"]
            if executor.workers > 1 and key not in fitted:
                fitted[key] = executor.submit(tasks.fit, number, branch[0])
            for start, ks in _ks_by_pass(job, number, branch):
                predicted = [
                    executor.submit(tasks.predict, number, branch, fitted.get(key), ks, chunk)
                    for chunk in _chunks(len(fold.queries), pieces)
                ]
                passes.append((branch, number, start))
                futures.append(executor.submit(tasks.score, number, *predicted))
    return passes, futures


def _ks_by_pass(job: Job, fold: int, branch: Branch) -> Iterator[tuple[int, Array]]:
    validation, ks = job.validation, np.array(job.sample.ks)
    numbers: float = 1 + sum(step.plugin.per_row for step in validation.scorers.values())
    if job.probabilities:
        numbers += len(validation.train.labels) / job.stride(fold)
    per_k = 8 * numbers * len(validation.folds[fold].queries) * len(branch)
    size = max(int(PREDICTION_BYTES / per_k), 1)
    for start in range(0, len(ks), size):
        yield start, ks[start : start + size]


def _chunks(queries: int, pieces: int) -> list[range]:
    count = max(queries // _CHUNK, min(pieces, queries // _SMALLEST_CHUNK), 1)
    return [range(i * queries // count, (i + 1) * queries // count) for i in range(count)]


def _results(job: Job, branch: Branch, found: Mapping[Pass, Any]) -> Iterator[CVResult]:
    """`found` holds what `tasks.score` gave in each pass, or the error that stopped it."""
    for place, index in enumerate(branch):
        by_fold: dict[int, list[Any]] = {}
        for key in sorted(found):
            value = found[key]
            by_fold.setdefault(key[1], []).append(
                value[place] if isinstance(value, list) else value
            )
        yield _result(job, index, list(by_fold.values()))


def _result(job: Job, index: int, folds: Sequence[Sequence[Any]]) -> CVResult:
    for passes in folds:
        for scored in passes:
            if isinstance(scored, PluginError):
                return CVResult(index, error=str(scored))
    scores = [np.concatenate([one.scores for one in passes], axis=2) for passes in folds]
    kept = [Predictions.join([one.predictions for one in passes], axis=0) for passes in folds]
    result = CVResult.of(job.validation, index, job.sample.ks, scores)
    return replace(result, sample=job.sample, predictions=kept)
