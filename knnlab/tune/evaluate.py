"""`evaluate`: score configurations on folds, as a tree of shared work.

transform ─ fold ─ fit
  └ distance ─ fold ─ chunk of queries ─ predict (every adjuster, aggregator and k)
                 └ score
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import PluginError
from knnlab.pipeline.config import Config
from knnlab.pipeline.predictions import Predictions
from knnlab.tune import tasks
from knnlab.tune.cv_result import CVResult, Sample
from knnlab.tune.executor import Backend, Executor, Future, Progress, in_this_process
from knnlab.tune.tasks import Job
from knnlab.tune.validation import Validation

PREDICTION_BYTES = 1 << 28  # a fold whose predictions need more takes its ks in several passes
_CHUNK = 1 << 15  # queries in a chunk, unless idle workers call for smaller ones
_SMALLEST_CHUNK = 256
_TASKS_PER_WORKER = 6  # so that none waits long for the last

Branch = tuple[int, ...]  # the configurations that share a search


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
        for branch, folds in executor.gather(_submit(job, executor), progress):
            for place, index in enumerate(branch):
                yield _result(job, index, place, folds)
            del folds  # before the next branch makes its predictions


def branches(configs: Mapping[int, Config]) -> list[Branch]:
    sharing: dict[Hashable, list[int]] = {}
    for index, config in configs.items():
        sharing.setdefault(config.search, []).append(index)
    return list(map(tuple, sharing.values()))


def _submit(job: Job, executor: Executor) -> list[tuple[Branch, int, Future]]:
    """Submit every task. Only the scores' futures are kept, as others would hold predictions."""
    folds, every = job.validation.folds, branches(job.configs)
    searches = max(len(every) * len(folds), 1)
    pieces = (
        math.ceil(_TASKS_PER_WORKER * executor.workers / searches) if executor.workers > 1 else 1
    )
    fitted: dict[Hashable, Future] = {}
    scores = []
    for branch in every:
        for number, fold in enumerate(folds):
            key = number, job.configs[branch[0]].prefixes["transform"]
            if executor.workers > 1 and key not in fitted:
                fitted[key] = executor.submit(tasks.fit, number, branch[0])
            for ks in _ks_by_pass(job, number, branch):
                predicted = [
                    executor.submit(tasks.predict, number, branch, fitted.get(key), ks, chunk)
                    for chunk in _chunks(len(fold.queries), pieces)
                ]
                scores.append((branch, number, executor.submit(tasks.score, number, *predicted)))
    return scores


def _ks_by_pass(job: Job, fold: int, branch: Branch) -> list[Array]:
    validation, ks = job.validation, np.array(job.sample.ks)
    numbers: float = 1 + sum(step.plugin.per_row for step in validation.scorers.values())
    if job.probabilities:
        numbers += len(validation.train.labels) / job.stride(fold)
    per_k = 8 * numbers * len(validation.folds[fold].queries) * len(branch)
    size = max(int(PREDICTION_BYTES / per_k), 1)
    return [ks[start : start + size] for start in range(0, len(ks), size)]


def _chunks(queries: int, pieces: int) -> list[range]:
    count = max(queries // _CHUNK, min(pieces, queries // _SMALLEST_CHUNK), 1)
    return [range(i * queries // count, (i + 1) * queries // count) for i in range(count)]


def _result(job: Job, index: int, place: int, folds: Sequence[Sequence[Any]]) -> CVResult:
    """`folds` holds what `tasks.score` gave in each pass, for the configuration at `place`."""
    scores, kept = [], []
    for passes in folds:
        own = [scored[place] if isinstance(scored, list) else scored for scored in passes]
        for scored in own:
            if isinstance(scored, PluginError):
                return CVResult(index, error=str(scored))
        scores.append(np.concatenate([scored.scores for scored in own], axis=2))
        kept.append(Predictions.join([scored.predictions for scored in own], axis=0))
    result = CVResult.of(job.validation, index, job.sample.ks, scores)
    return replace(result, sample=job.sample, predictions=kept)
