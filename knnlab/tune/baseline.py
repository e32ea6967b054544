"""What a prediction that ignores the features scores on the same folds."""

from collections.abc import Callable

import numpy as np

from knnlab.arrays import Array
from knnlab.data.folds import Fold
from knnlab.errors import PluginError
from knnlab.pipeline.predictions import Predictions
from knnlab.tune.cv_result import CVResult
from knnlab.tune.expected import Expected
from knnlab.tune.plan import Plan
from knnlab.tune.ranking import LeaderboardRow, compare
from knnlab.tune.score import score_fold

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
    score = winner.score if np.isnan(expected.scores[0]) else expected.scores[0]
    blocks = len(expected.blocks)
    gaps = expected.blocks[:, 0] - baseline.blocks[:blocks, 0]
    error = np.hypot(plan.standard_error(gaps), expected.choice_errors[0])
    # Close to Student's t at 97.5%, since a few blocks say little about their own spread.
    margin = 0 if np.isnan(error) else (2 + 3 / (blocks - 1)) * error
    return bool(plan.sign * (score - baseline.score) > margin)


def _rules(plan: Plan) -> dict[str, Rule]:
    labels, positive = plan.train.labels, plan.train.positive
    if not labels:
        return {"the training mean": np.mean, "the training median": np.median}
    rules: dict[str, Rule] = {"the commonest class": lambda codes: int(np.bincount(codes).argmax())}
    if positive is not None and "positive_class" in plan.scorers[plan.scorer].plugin.asks:
        rules[f"the class {labels[positive]!r}"] = lambda codes: positive
    return rules


def _constant(plan: Plan, fold: Fold, rule: Rule) -> Predictions:
    targets, shape = plan.train.targets[fold.train], (1, len(fold.queries))
    probabilities = None
    if classes := len(plan.train.labels):
        shares = np.bincount(targets, minlength=classes) / len(targets)
        probabilities = np.broadcast_to(shares, (*shape, classes))
    return Predictions(np.full(shape, rule(targets)), probabilities)
