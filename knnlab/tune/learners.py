"""Score the spec's `baselines`, which are learners of other kinds, on a sweep's folds."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.data.folds import Fold
from knnlab.errors import PluginError
from knnlab.notices import notice
from knnlab.pipeline.adjust import plain_features, raw_matrix
from knnlab.pipeline.encode import Encoding
from knnlab.pipeline.predictions import Predictions
from knnlab.pipeline.vectors import as_matrix
from knnlab.plugins import returns
from knnlab.plugins.plugin import Step
from knnlab.tune.baseline import lead_over
from knnlab.tune.checkpoints import Checkpoints
from knnlab.tune.cv_result import CVResult, Sample
from knnlab.tune.executor import Backend, Progress
from knnlab.tune.plan import Plan
from knnlab.tune.ranking import compare
from knnlab.tune.result import Result
from knnlab.tune.score import score_fold
from knnlab.tune.tasks import Job, tried

_REFITS = 25  # that one task makes under leave-one-out
_THREADED_CELLS = 1 << 20  # on fewer, OpenMP's threads spend more time waiting than working


def score_learners(
    plan: Plan,
    checkpoints: Checkpoints | None,
    resume: bool,
    backend: Backend,
    progress: Progress | None = None,
) -> dict[Step, CVResult]:
    """Each learner's result, whose only k is 0."""
    results: dict[int, CVResult] = {}
    for place, step in enumerate(plan.baselines):
        if resume and checkpoints and (kept := checkpoints.load(_key(plan, step), _index(place))):
            results[place] = kept
    if todo := [place for place in range(len(plan.baselines)) if place not in results]:
        for place, result in _evaluate(plan, todo, backend, progress):
            results[place] = result
            if checkpoints and not result.error:
                checkpoints.save(_key(plan, plan.baselines[place]), result)
    return {step: results[place] for place, step in enumerate(plan.baselines)}


def add_learners(result: Result, learners: Mapping[Step, CVResult]) -> None:
    """Put the spec's `baselines` beside the winner, and say if one clearly beats it."""
    plan, winner = result.plan, result.winner
    for step, found in learners.items():
        if found.error:
            result.failed_learners[step.label] = found.error
            notice(f"The baseline {step.label} failed.")
        else:
            config = {"baseline": step.label}
            result.learners.append(compare(plan, found, step.label, config, 0, winner))
    result.learners.sort(key=lambda row: np.nan_to_num(-plan.sign * row.score, nan=np.inf))
    for row in result.learners:
        lead, margin = lead_over(plan, row, winner, result.estimate)
        if -lead > margin:
            result.better_learners.append(row)
    if result.better_learners:
        best, expected = result.better_learners[0], result.estimate.scores[0]
        notice(
            f"The baseline {best.title} clearly beats k-NN here: it scores {plan.scorer} "
            f"{best.score:.4g}, and the winner is expected to score {expected:.4g}."
        )


def _index(place: int) -> int:
    """A learner's `CVResult.index`. The grid's count up from 0, and -1 is the constant's."""
    return -2 - place


def _key(plan: Plan, step: Step) -> str:
    encoders = _encoders(plan.train, dict(plan.grid[0].encoders))
    return plan.key_of_steps([step, *encoders.values()])


def _evaluate(
    plan: Plan, places: Sequence[int], backend: Backend, progress: Progress | None
) -> Iterator[tuple[int, CVResult]]:
    """Yield each baseline's place and result as soon as it is done."""
    with backend(Job(plan, {0: plan.grid[0]}, Sample(), plan.baselines)) as executor:
        submitted = [
            (place, number, executor.submit(learn, place, number, chunk))
            for place in places
            for number, fold in enumerate(plan.folds)
            for chunk in _chunks(fold)
        ]
        for place, folds in executor.gather(submitted, progress):
            yield place, _result(plan, place, folds)


def _chunks(fold: Fold) -> list[range]:
    queries = range(len(fold.queries))
    size = _REFITS if fold.leaves_out else len(queries)
    return [queries[start : start + size] for start in queries[::size]]


def _result(plan: Plan, place: int, folds: Sequence[Sequence[Any]]) -> CVResult:
    """`folds` holds each task's predictions, or the error that stopped it."""
    scores = []
    for fold, parts in zip(plan.folds, folds, strict=True):
        scored = tried(partial(_score, plan, plan.baselines[place], fold), *parts)
        if isinstance(scored, PluginError):
            return CVResult(_index(place), error=str(scored))
        scores.append(scored)
    return CVResult.of(plan, _index(place), [0], scores)


def _score(plan: Plan, step: Step, fold: Fold, *parts: Predictions) -> Array:
    """Without probabilities, the scores that need them are undefined."""
    if not plan.scores_probabilities or all(part.probabilities is not None for part in parts):
        return score_fold(plan, fold, Predictions.join(parts, axis=1))
    if (chooser := plan.scorers[plan.scorer].plugin).probabilities:
        raise PluginError(f"{step.plugin} has no predict_proba, which {chooser} needs.")
    able = {key: s for key, s in plan.scorers.items() if not s.plugin.probabilities}
    classes = Predictions(np.hstack([part.values for part in parts]))
    found = score_fold(replace(plan.alone(), scorers=able), fold, classes)
    scores = np.full((len(found), len(plan.scorers), 1), np.nan)
    scores[:, [key in able for key in plan.scorers]] = found
    return scores


def learn(job: Job, place: int, number: int, chunk: range) -> Predictions:
    """The task: fit a baseline on a fold, and predict a chunk of its queries."""
    validation, step = job.validation, job.baselines[place]
    fold = validation.folds[number]
    queries = fold.queries[chunk.start : chunk.stop]
    with _contained(step, len(fold.train) * validation.train.width):
        if not fold.leaves_out:
            cache = validation.fold_cache.stages
            inputs = cache.stage((number, "baselines"), partial(_Inputs.fit, job, fold.train))
            return _predict(job, step, inputs, validation.queried(fold), queries)
        parts = []
        for query in queries:
            inputs = _Inputs.fit(job, fold.train[fold.train != query])
            parts.append(_predict(job, step, inputs, validation.train, query[None]))
        return Predictions.join(parts, axis=1)


@dataclass(frozen=True, eq=False)
class _Inputs:
    """Makes a baseline's rows: the plain features as they are, then encoded texts and vectors."""

    train: Array
    encoding: Encoding | None

    @classmethod
    def fit(cls, job: Job, train: Array) -> "_Inputs":
        data = job.validation.train
        train = np.sort(train)  # the seeded order, so that sampling never meets a sorted file
        if not (steps := _encoders(data, dict(job.configs[0].encoders))):
            return cls(train, None)
        rules = job.validation.rules
        return cls(train, Encoding(_to_encode(data), train, data.targets[train], steps, rules))

    def __call__(self, data: Dataset, positions: Array) -> Array:
        plain = raw_matrix(plain_features(data), positions)
        if self.encoding is None:
            return plain
        return np.hstack([plain, as_matrix(self.encoding(_to_encode(data), positions))])


def _to_encode(data: Dataset) -> Dataset:
    return replace(data, features=[c for c in data.features if c.kind in ("text", "vector")])


def _encoders(data: Dataset, steps: Mapping[str, Step]) -> dict[str, Step]:
    return {column.name: steps[column.name] for column in _to_encode(data).features}


def _predict(job: Job, step: Step, inputs: _Inputs, source: Dataset, queries: Array) -> Predictions:
    data, rows = job.validation.train, inputs(source, queries)
    targets = data.targets[inputs.train]
    if not data.labels:
        estimator = _fit(job, step, inputs, targets, ())
        return Predictions(_values(step, estimator, rows)[None])

    # The learner sees only the classes that its rows have, numbered from 0.
    present, codes = np.unique(targets, return_inverse=True)
    if len(present) == 1:
        chosen, shares = np.zeros(len(rows), int), np.ones((len(rows), 1))
    else:
        estimator = _fit(job, step, inputs, codes, tuple(data.labels[code] for code in present))
        chosen = _values(step, estimator, rows)
        if not np.isin(chosen, np.arange(len(present))).all():
            raise PluginError(f"{step.plugin} must predict the class codes that it was given.")
        if not (job.validation.scores_probabilities and hasattr(estimator, "predict_proba")):
            return Predictions(present[chosen.astype(int)][None])
        found = step.guard(estimator.predict_proba, rows)
        shares = returns.finite(step, found, (len(rows), len(present)))
    probabilities = np.zeros((1, len(rows), len(data.labels)))
    probabilities[0][:, present] = shares
    return Predictions(present[chosen.astype(int)][None], probabilities)


def _fit(job: Job, step: Step, inputs: _Inputs, targets: Array, labels: Sequence[str]) -> Any:
    data, seed = job.validation.train, job.validation.rules.seed
    rows = inputs(data, inputs.train)
    levels = tuple(len(column.levels) for column in plain_features(data))
    categories = levels + (0,) * (rows.shape[1] - len(levels))
    estimator = step(rows, targets=targets, labels=labels, categories=categories, seed=seed)
    if not hasattr(estimator, "predict"):
        raise PluginError(f"{step.plugin} returned {estimator!r:.60}, not a fitted estimator.")
    return estimator


def _values(step: Step, estimator: Any, rows: Array) -> Array:
    found = step.guard(estimator.predict, rows)
    return returns.finite(step, found, (len(rows),), (len(rows), 1)).ravel()


@contextmanager
def _contained(step: Step, cells: int) -> Iterator[None]:
    """Keep a learner to knnlab's share of the cores, and turn its warnings into notices."""
    import sklearn  # noqa: F401  (only an OpenMP that is already loaded can be limited)
    from threadpoolctl import threadpool_limits

    from knnlab.search.machine.threads import thread_count

    threads = thread_count() if cells > _THREADED_CELLS else 1
    with threadpool_limits(threads), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("default", UserWarning)
        yield
    for warning in warned:
        first_line = str(warning.message).strip().partition("\n")[0]
        notice(f"The baseline {step.label} warns: {first_line!r}")
