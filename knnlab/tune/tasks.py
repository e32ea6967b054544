"""The three tasks of an evaluation. They are the same in this process and on a Dask worker.

A branch is the configurations that find the same neighbours, and so share each search.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import PluginError
from knnlab.pipeline.config import Config
from knnlab.pipeline.predictions import Predictions
from knnlab.pipeline.repeats import Repeats
from knnlab.pipeline.stored import restore, store
from knnlab.plugins.plugin import Step
from knnlab.tune.cv_result import Sample
from knnlab.tune.score import CELLS, score_each_row, score_fold
from knnlab.tune.validation import Validation

T = TypeVar("T")
Stored = tuple[dict[str, Any], dict[str, Array]]  # fitted stages as JSON, and their arrays


@dataclass(frozen=True, eq=False)
class Job:
    """What every task needs. Tasks name folds and configurations by their numbers in it."""

    validation: Validation
    configs: Mapping[int, Config]
    sample: Sample
    baselines: Sequence[Step] = ()

    @property
    def probabilities(self) -> bool:
        """Whether the tasks work out probabilities, to score them or to keep them."""
        return self.sample.probabilities or self.validation.scores_probabilities

    def stride(self, fold: int) -> int:
        """One in so many of the fold's queries keeps its probabilities until it is scored."""
        scorers = [step.plugin for step in self.validation.scorers.values()]
        if any(plugin.probabilities and not plugin.per_row for plugin in scorers):
            return 1
        return self.sample.strides[fold]


@dataclass(frozen=True, eq=False)
class Predicted:
    """One configuration's predictions for some of a fold's queries."""

    places: Array  # among the fold's queries
    predictions: Predictions  # its probabilities are only those at the job's stride
    by_row: dict[str, Array]  # as `score_each_row` gives it

    @property
    def nbytes(self) -> int:
        return self.predictions.nbytes


@dataclass(frozen=True, eq=False)
class Scored:
    """One configuration's scores on one fold."""

    scores: Array  # as `score_fold` gives them
    predictions: Predictions  # those in the job's sample

    @property
    def nbytes(self) -> int:
        return self.predictions.nbytes


def fit(job: Job, fold: int, index: int) -> Stored | None:
    """Fit a transform once, and pass it on so that no other worker has to."""
    try:
        pipeline = job.validation.fold_cache.pipeline(fold, job.configs[index].for_search)
    except PluginError:  # it may be the distance's, which other branches do not share
        return None
    arrays: dict[str, Array] = {}
    return store({"transform": pipeline.learned}, arrays), arrays


def predict(
    job: Job, fold: int, branch: Sequence[int], stored: Stored | None, ks: Array, chunk: range
) -> list[Predicted | PluginError]:
    """Search for one chunk of a fold's queries, and read every configuration and k off that."""
    cache, configs = job.validation.fold_cache, [job.configs[index] for index in branch]
    held, repeats = job.validation.folds[fold], None
    if not held.leaves_out:
        positions = held.queries[chunk.start : chunk.stop]
        repeats = Repeats.among(job.validation.queried(held), positions, cache.rules)
    if stored:
        cache.pipeline(fold, configs[0].for_search, restore(*stored))
    classes = len(job.validation.train.labels) if job.probabilities else 0
    size = CELLS // (len(ks) * classes) + 1 if classes else len(chunk)
    parts: list[list[Predicted]] = [[] for _ in configs]
    errors: dict[int, PluginError] = {}
    asked = chunk.start + repeats.firsts if repeats else chunk
    for batch, pipelines in cache.search(fold, configs[0], ks, asked):
        for piece in batch.pieces(size):
            for place, config in enumerate(configs):
                try:
                    if place not in errors:
                        found = pipelines(config).predict(piece, job.probabilities)
                        parts[place].append(_kept(job, fold, found, piece.places, chunk, repeats))
                except PluginError as error:
                    errors[place] = error
    return [errors.get(place) or _join(own, job.stride(fold)) for place, own in enumerate(parts)]


def score(
    job: Job, fold: int, *chunks: list[Predicted | PluginError]
) -> list[Scored | PluginError]:
    """Score each configuration of a branch on one fold."""
    validation, stride = job.validation, job.sample.strides[fold]

    def one(*parts: Predicted) -> Scored:
        whole = _join(parts, job.stride(fold))
        found = whole.predictions
        scores = score_fold(validation, validation.folds[fold], found, whole.by_row)
        kept = None
        if job.sample.probabilities and found.probabilities is not None:
            kept = np.ascontiguousarray(found.probabilities[:, :: stride // job.stride(fold)])
        return Scored(scores, Predictions(np.ascontiguousarray(found.values[:, ::stride]), kept))

    return [tried(one, *parts) for parts in zip(*chunks, strict=True)]


def tried(function: Callable[..., T], *args: Any) -> T | PluginError:
    """Call `function`, but return a plugin's error instead of raising it, so that others finish.

    An error among `args` comes from an earlier task, and is passed on.
    """
    for arg in args:
        if isinstance(arg, PluginError):
            return arg
    try:
        return function(*args)
    except PluginError as error:
        return error


def _kept(
    job: Job, fold: int, found: Predictions, places: Array, chunk: range, repeats: Repeats | None
) -> Predicted:
    """What must be kept of a batch, which is at `places` among the chunk's distinct queries."""
    if repeats:
        places, copies = repeats.of(places)
        found = found.take(copies)
    held, places = job.validation.folds[fold], chunk.start + places
    data = job.validation.queried(held)
    by_row = score_each_row(job.validation, data, data.targets[held.queries[places]], found)
    if found.probabilities is not None and (stride := job.stride(fold)) > 1:
        found = Predictions(found.values, found.probabilities[:, places % stride == 0])
    return Predicted(places, found, by_row)


def _join(parts: Sequence[Predicted], stride: int) -> Predicted:
    """Put batches together, in the order of the fold's queries."""
    if len(parts) == 1:
        return parts[0]
    places = np.concatenate([part.places for part in parts])
    found = Predictions.join([part.predictions for part in parts], axis=1)
    by_row = {key: np.hstack([part.by_row[key] for part in parts]) for key in parts[0].by_row}
    if (np.diff(places) > 0).all():
        return Predicted(places, found, by_row)
    order, kept = np.argsort(places), found.probabilities
    if kept is not None:
        kept = kept.take(np.argsort(places[places % stride == 0]), axis=1)
    by_row = {key: values.take(order, axis=1) for key, values in by_row.items()}
    return Predicted(places[order], Predictions(found.values.take(order, axis=1), kept), by_row)
