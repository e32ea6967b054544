"""Permutation importance: how much the winner's held-out score owes to each feature."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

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
_SCREENED_ROWS = 500  # on which to guess the features that deserve to be measured alone
_LEVELS = 32  # at most, of a feature or the target, when screening features
_BLOCKS = 10  # parts of the sample, which give a standard error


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
    if sum(map(len, sampled)) < 2:
        return None
    truth = data.targets[np.concatenate(sampled)]
    # The jackknife: score all the rows, and then all but each block in turn.
    count = min(_BLOCKS, len(truth))
    blocks = np.arange(len(truth)) % count
    subsets: list[Any] = [slice(None), *(blocks != block for block in range(count))]
    choosing = replace(plan.alone(), scorers={plan.scorer: plan.scorers[plan.scorer]})
    scores = score(choosing, data, truth, Predictions.join(parts, axis=1), subsets)[:, 0]
    losses = plan.sign * (scores[:, :1] - scores[:, 1:])
    if np.isnan(losses[0]).all():
        return None
    errors = losses[1:].std(axis=0) * np.sqrt(count - 1)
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
    targets = _binned(train.target)
    codes = np.array([_binned(column) for column in train.features])
    shape = len(codes), codes.max() + 1, targets.max() + 1
    cells = np.ravel_multi_index((np.arange(len(codes))[:, None], codes, targets), shape)
    counts = np.bincount(cells.ravel(), minlength=math.prod(shape)).reshape(shape)
    by_code, by_target = counts.sum(axis=2), counts[0].sum(axis=0)
    by_chance = by_code[:, :, None] * by_target / len(targets)
    with np.errstate(invalid="ignore"):
        statistics = np.nansum(np.square(counts - by_chance) / by_chance, axis=(1, 2))
    freedom = (np.count_nonzero(by_code, axis=1) - 1) * (np.count_nonzero(by_target) - 1)
    is_block = [column.kind in ("text", "vector") for column in train.features]
    return np.where(is_block, np.inf, statistics - freedom)


def _binned(column: Column) -> Array:
    """For the first rows, codes below `_LEVELS`: a category's own, or a number's fifth."""
    if column.kind == "vector":
        return np.zeros(min(len(column.values), _SCREENED_ROWS), int)
    values = column.values[:_SCREENED_ROWS]
    if column.coded:
        return np.asarray(values % _LEVELS)
    step = math.ceil(len(values) / 5)
    return np.asarray(np.sort(values)[step::step].searchsorted(values))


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
