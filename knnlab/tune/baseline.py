"""The baseline, which is the best constant prediction, and the winner's lead over it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from knnlab.arrays import Array
from knnlab.data.folds import Fold
from knnlab.errors import PluginError
from knnlab.pipeline.predictions import Predictions
from knnlab.tune.cv_result import CVResult
from knnlab.tune.expected import Expected, unchosen
from knnlab.tune.plan import Plan
from knnlab.tune.ranking import LeaderboardRow, compare
from knnlab.tune.score import score_fold

_LUCK = 2, 4  # standard errors of a lead that may well be luck, and of one that is not
_NEGLIGIBLE = 0.01  # of the baseline's error
_FEW_CLASSES = 10

Rule = Callable[[Array], float]  # from the training targets to the constant


def no_skill(plan: Plan, winner: LeaderboardRow) -> LeaderboardRow | None:
    """The best constant prediction. None if the choosing scorer gives none of them a score."""
    found = []
    for name, rule in _rules(plan).items():
        try:
            scores = [score_fold(plan, fold, _constant(plan, fold, rule)) for fold in plan.folds]
        except PluginError:  # a correlation, say, may refuse a constant
            continue
        found.append(compare(plan, CVResult.of(plan, -1, [0], scores), name, {}, 0, winner))
    scored = (baseline for baseline in found if not np.isnan(baseline.score))
    return max(scored, key=lambda baseline: plan.sign * baseline.score, default=None)


def is_beaten(
    plan: Plan, baseline: LeaderboardRow, winner: LeaderboardRow, expected: Expected
) -> bool:
    """Whether the winner's expected score is clearly better than the baseline's."""
    lead, margin = lead_over(plan, baseline, winner, expected)
    # A model that is all but the baseline differs from it very steadily, by next to nothing.
    room = min(abs(baseline.score), abs(1 - baseline.score)) if plan.sign > 0 else baseline.score
    return bool(lead > max(np.nan_to_num(margin), _NEGLIGIBLE * room))


def tempered(
    plan: Plan, baseline: LeaderboardRow, winner: LeaderboardRow, expected: Expected, is_luck: bool
) -> Expected:
    """`expected`, drawn towards chance where its lead over that may be luck.

    Folds train on each other's rows, so they share some of their luck, and the trials find only
    about half of the winner's optimism. Where there is little else, it is taken off once more.
    Where calibration has found that the whole signal `is_luck`, chance is what to expect.
    """
    if len(expected.blocks) < 2 or plan.candidates == 1:
        return expected
    signs = np.array([step.plugin.sign for step in plan.scorers.values()])
    own, constant = (unchosen(plan, row).scores for row in (winner, baseline))
    gaps = expected.blocks - baseline.blocks[: len(expected.blocks)]
    errors = np.hypot(plan.standard_error(gaps), expected.choice_errors)
    with np.errstate(all="ignore"):
        clearness = np.nan_to_num(signs * (expected.scores - constant) / errors)
    doubt = np.interp(clearness, _LUCK, [1, 0])
    if not (is_luck or doubt.any()):
        return expected
    chance = _chance(plan, constant)
    lead = signs * (expected.scores - chance)
    optimism = signs * (own - expected.scores + constant - chance)
    taken = signs * np.nan_to_num(doubt * np.minimum(lead, optimism).clip(min=0))
    if is_luck:
        taken = np.where(_of_one_class(plan), taken, np.nan_to_num(expected.scores - chance))
    return replace(expected, scores=expected.scores - taken, blocks=expected.blocks - taken)


def _chance(plan: Plan, constant: Array) -> Array:
    """What a constant scores on new rows. That one class is the commonest may be luck too."""
    sizes = np.bincount(plan.train.targets) if plan.train.labels else np.zeros(0)
    if not 2 <= len(sizes) <= _FEW_CLASSES:
        return constant
    chi_square = np.square(sizes - sizes.mean()).sum() / sizes.mean()
    if chi_square > len(sizes) - 1 + 3 * np.sqrt(2 * (len(sizes) - 1)):
        return constant
    scores = [
        score_fold(plan, fold, _constant(plan, fold, partial(_always, code)))[0, :, 0]
        for code in range(len(sizes))
        for fold in plan.choosing
    ]
    return np.where(_of_one_class(plan), constant, np.mean(scores, axis=0))


def _of_one_class(plan: Plan) -> list[bool]:
    """Which scorers count calls of the positive class, so that their chance depends on those."""
    plugins = [step.plugin for step in plan.scorers.values()]
    return ["positive_class" in plugin.asks and not plugin.probabilities for plugin in plugins]


def _always(code: int, targets: Array) -> int:
    return code


def lead_over(
    plan: Plan, other: LeaderboardRow, winner: LeaderboardRow, expected: Expected
) -> tuple[float, float]:
    """How much better than `other` the winner is expected to be, and how much of that may be luck.

    The second is NaN where there are too few blocks to tell.
    """
    score = winner.score if np.isnan(expected.scores[0]) else expected.scores[0]
    lead, blocks = float(plan.sign * (score - other.score)), len(expected.blocks)
    if blocks < 2:
        return lead, math.nan
    gaps = expected.blocks[:, 0] - other.blocks[:blocks, 0]
    error = np.hypot(plan.standard_error(gaps), expected.choice_errors[0])
    # Close to Student's t at 99%, since a few blocks say little about their own spread.
    return lead, float((2.5 + 4 / (blocks - 1)) * error)


def _rules(plan: Plan) -> dict[str, Rule]:
    labels, positive = plan.train.labels, plan.train.positive
    if not labels:
        return {"the training mean": np.mean, "the training median": np.median}
    name = "the commonest class"
    if plan.scorers[plan.scorer].plugin.probabilities:
        name = "the classes' shares"
    rules: dict[str, Rule] = {name: lambda codes: int(np.bincount(codes).argmax())}
    if positive is not None and "positive_class" in plan.scorers[plan.scorer].plugin.asks:
        rules[f"the class {labels[positive]!r}"] = partial(_always, positive)
    return rules


def _constant(plan: Plan, fold: Fold, rule: Rule) -> Predictions:
    targets, shape = plan.train.targets[fold.train], (1, len(fold.queries))
    probabilities = None
    if classes := len(plan.train.labels):
        shares = np.bincount(targets, minlength=classes) / len(targets)
        probabilities = np.broadcast_to(shares, (*shape, classes))
    return Predictions(np.full(shape, rule(targets)), probabilities)
