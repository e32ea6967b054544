"""What a prediction that ignores the features scores on the same folds."""

from collections.abc import Callable

import numpy as np

from knnlab.arrays import Array
from knnlab.data.folds import Fold
from knnlab.errors import PluginError
from knnlab.pipeline.aggregate import Predictions
from knnlab.tune.plan import Plan
from knnlab.tune.ranking import LeaderboardRow, compare
from knnlab.tune.score import gather, score_fold


def no_skill(plan: Plan, winner: LeaderboardRow) -> LeaderboardRow | None:
    """The best constant prediction. None if the choosing scorer gives none of them a score."""
    rules: dict[str, Callable[[Array], float]] = (
        {"the commonest class": lambda targets: int(np.bincount(targets).argmax())}
        if plan.train.labels
        else {"the training mean": np.mean, "the training median": np.median}
    )
    found = []
    for name, rule in rules.items():
        try:
            scores = [score_fold(plan, fold, _constant(plan, fold, rule)) for fold in plan.folds]
        except PluginError:  # a correlation, say, may refuse a constant
            continue
        found.append(compare(plan, gather(plan, -1, scores), name, 0, winner))
    scored = (baseline for baseline in found if not np.isnan(baseline.score))
    return max(scored, key=lambda baseline: plan.sign * baseline.score, default=None)


def withstands(plan: Plan, baseline: LeaderboardRow, winner: LeaderboardRow) -> bool:
    """Whether the winner fails to beat it clearly."""
    return baseline.level or plan.sign * winner.score <= plan.sign * baseline.score


def _constant(plan: Plan, fold: Fold, rule: Callable[[Array], float]) -> Predictions:
    targets, shape = plan.train.targets[fold.train], (1, len(fold.queries))
    shares = None
    if classes := len(plan.train.labels):
        priors = np.bincount(targets, minlength=classes) / len(targets)
        shares = np.broadcast_to(priors, (*shape, classes))
    return Predictions(np.full(shape, rule(targets)), shares)
