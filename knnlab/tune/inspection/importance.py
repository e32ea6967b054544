"""Permutation importance: how much the winner's held-out score owes to each feature."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset, Rows
from knnlab.io.column import Column
from knnlab.pipeline.predictions import Predictions
from knnlab.tune.inspection.fold_model import FoldModel, in_fold_table
from knnlab.tune.result import Result
from knnlab.tune.score import score

_ENOUGH_ROWS = 60  # to score a column on. Below this, columns are shuffled in groups.
_FEWEST_ROWS, _MOST_ROWS = 30, 2000
_FEWEST_GROUPS, _MOST_GROUPS = 8, 100
_LEVELS = 32  # at most, of a feature or the target, when screening features
_BLOCKS = 10  # parts of the sample, whose spread gives a standard error


@dataclass(frozen=True, eq=False)
class Importance:
    """How much worse the choosing score gets when a group of features is shuffled."""

    groups: list[list[str]]  # most hold one feature
    losses: Array  # (groups,): positive when the score gets worse
    errors: Array  # (groups,): their standard errors
    rows: int  # the size of the sample


def permutation_importance(result: Result, budget: int) -> Importance | None:
    """Predict a sample again with each group's cells taken from other rows, at random."""
    plan, data = result.plan, result.held_out.data
    if len(data.features) < 2:
        return None
    affordable = np.clip(budget // _ENOUGH_ROWS - 1, _FEWEST_GROUPS, _MOST_GROUPS)
    groups = _feature_groups(plan.train, int(affordable))
    size = int(np.clip(budget // (len(groups) + 1), _FEWEST_ROWS, _MOST_ROWS))
    random = np.random.default_rng(plan.rules.seed)
    parts, sampled = [], []
    for number, positions in _sample_by_fold(result, size, random):
        donors = random.choice(len(data), len(positions), replace=False)
        rows = _shuffled(data, positions, donors, groups)
        model = FoldModel(result, number, in_fold_table(result, positions), len(rows))
        answers = model.answer(rows, plan.scorers[plan.scorer].plugin.probabilities)
        parts.append(_by_group(answers.values, answers.probabilities, len(positions)))
        sampled.append(positions)
    if not parts:
        return None
    truth = data.targets[np.concatenate(sampled)]
    blocks = np.clip(len(truth) // 20, 2, _BLOCKS)
    slices = [slice(None), *(slice(start, None, blocks) for start in range(blocks))]
    choosing = replace(plan.alone(), scorers={plan.scorer: plan.scorers[plan.scorer]})
    scores = score(choosing, data, truth, Predictions.join(parts, axis=1), slices)[:, 0]
    losses = plan.sign * (scores[:, :1] - scores[:, 1:])
    if np.isnan(losses[0]).all():
        return None
    errors = losses[1:].std(axis=0, ddof=1) / np.sqrt(blocks)
    names = [[data.features[index].name for index in group] for group in groups]
    return Importance(names, losses[0], errors, len(truth))


def _feature_groups(train: Dataset, most: int) -> list[Array]:
    """Of too many features, the likeliest stand alone and the others share the remaining groups."""
    every = np.arange(len(train.features))
    if len(every) <= most:
        return np.array_split(every, len(every))
    likeliest = np.argsort(-_association(train), kind="stable")
    alone = most - max(most // 4, 1)
    others = np.sort(likeliest[alone:])
    return np.array_split(likeliest[:alone], alone) + np.array_split(others, most - alone)


def _association(train: Dataset) -> Array:
    """For each feature, the chi-squared statistic against the target, less what chance gives.

    It is infinite for text and vectors, which bring many columns each.
    """
    rows = slice(_MOST_ROWS // 2)
    targets, found = _binned(train.target.take(rows)), []
    for column in train.features:
        if column.kind in ("text", "vector"):
            found.append(np.inf)
            continue
        pairs = _binned(column.take(rows)) * _LEVELS + targets
        counts = np.bincount(pairs, minlength=_LEVELS**2).reshape(_LEVELS, _LEVELS)
        counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
        by_chance = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(targets)
        freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
        found.append((np.square(counts - by_chance) / by_chance).sum() - freedom)
    return np.array(found)


def _binned(column: Column) -> Array:
    """Codes below `_LEVELS`: a category's own, or the fifth that a number lies in."""
    if column.coded:
        return np.asarray(column.values % _LEVELS)
    fifths = np.sort(column.values)[np.arange(1, 5) * len(column.values) // 5]
    return np.asarray(np.searchsorted(fifths, column.values))


def _sample_by_fold(
    result: Result, size: int, random: np.random.Generator
) -> Iterator[tuple[int, Array]]:
    """Folds' numbers, and positions in `held_out`. Each fold costs an index, so few are used."""
    held, first = result.held_out, result.plan.folds[0]
    if first.leaves_out:  # a fifth of the rows at a time is left out, as far as k allows
        spare = len(first.train) - max(member.k for member in result.recipe.members)
        step = max(min(len(held.data) // 5, spare), 1)
        sample = random.permutation(len(held.data))[: min(size, 5 * step)]
        yield from ((0, sample[start : start + step]) for start in range(0, len(sample), step))
        return
    for number in reversed(range(len(result.plan.first_round))):
        if size > 0:
            positions = random.permutation(np.flatnonzero(held.folds == number))[:size]
            size -= len(positions)
            yield number, positions


def _shuffled(data: Dataset, positions: Array, donors: Array, groups: list[Array]) -> Rows:
    """The rows at `positions`, and then a copy for each group, with the donors' cells in it."""
    own = np.tile(positions, (len(groups) + 1, 1))
    features = list(data.features)
    for copy, group in enumerate(groups, 1):
        sources = own.copy()
        sources[copy] = donors
        for index in group:
            features[index] = features[index].take(sources.ravel())
    return Rows(data.table, data.rows[own.ravel()], features)


def _by_group(values: Array, probabilities: Array | None, rows: int) -> Predictions:
    """Each copy of the rows takes the place of a k, so that all are scored in one call."""
    if probabilities is not None:
        probabilities = probabilities.reshape(-1, rows, probabilities.shape[1])
    return Predictions(values.reshape(-1, rows), probabilities)
