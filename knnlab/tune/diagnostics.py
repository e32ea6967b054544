"""Notices about a score that may not mean what it seems to."""

from collections.abc import Sequence

import numpy as np

from knnlab.data.dataset import Dataset
from knnlab.data.order import fingerprints
from knnlab.errors import count, listing
from knnlab.io.column import Column
from knnlab.notices import notice
from knnlab.tune.baseline import withstands
from knnlab.tune.plan import Plan
from knnlab.tune.ranking import LeaderboardRow
from knnlab.tune.score import CVResult

_SAMPLE = 2000  # rows in which to look for a column that gives the target away
_GIVEAWAY = 0.01  # such a column alone leaves less than this share of a blind guess's error


def doubt_data(plan: Plan) -> None:
    _doubt_duplicates(plan)
    data = plan.train
    if names := [column.name for column in data.features if _gives_away(column, data)]:
        notice(
            f"{listing(names)} alone predicts {data.target.name!r} almost perfectly. If it is "
            "derived from the target, or unknown when predicting, it flatters the score: drop it."
        )


def doubt_scores(plan: Plan, outcomes: Sequence[CVResult]) -> None:
    for key, step in plan.scorers.items():
        undefined = sum(
            int(np.isnan(curve[key]).sum())
            for outcome in outcomes
            for part, curve in outcome.curves.items()
            if not part.endswith("_se")
        )
        if undefined:
            notice(
                f"{count(undefined, 'score')} from {step.plugin} came out NaN or infinite. "
                "Those are left empty, and never win."
            )


def doubt_winner(plan: Plan, winner: LeaderboardRow, baseline: LeaderboardRow | None) -> None:
    ks = plan.spec.k
    if len(ks) > 1 and winner.k == ks[-1] < min(fold.largest_k for fold in plan.folds):
        notice(f"The best k, {winner.k}, is at the edge of the grid. Try larger ones.")
    elif len(ks) > 1 and winner.k == ks[0] > 1:
        notice(f"The best k, {winner.k}, is at the edge of the grid. Try smaller ones.")
    if baseline and withstands(plan, baseline, winner):
        notice(
            f"Nothing clearly beats the baseline: always predicting {baseline.title} "
            f"scores {plan.scorer} {baseline.score:.4g}, and the winner {winner.score:.4g}."
        )


def _doubt_duplicates(plan: Plan) -> None:
    alike = zip(*(data.columns for data in plan.tables), strict=True)
    hashes = fingerprints([c[-1].with_values(np.concatenate([x.values for x in c])) for c in alike])
    if np.count_nonzero(np.diff(np.sort(hashes)) == 0) < min(map(len, plan.tables)) / 200:
        return
    ids = np.unique(hashes, return_inverse=True)[1]
    parts = ("cv", "validation", ids[: len(plan.train)]), ("test", "test", ids[len(plan.train) :])
    for part, name, queried in parts[: len(plan.tables)]:
        twinned = np.zeros(len(queried), bool)
        for fold in [fold for fold in plan.folds if fold.part == part]:
            copies = np.bincount(ids[fold.train], minlength=len(ids))
            twinned[fold.queries] |= copies[queried[fold.queries]] > fold.leaves_out
        if twinned.mean() >= 0.01:
            notice(
                f"{count(twinned.sum(), f'{name} row')} ({twinned.mean():.0%} of all) had an exact "
                "duplicate among the training rows. Unless new rows repeat old ones as often, that "
                "flatters the score and small k: remove duplicates, or split by group."
            )


def _gives_away(column: Column, data: Dataset) -> bool:
    """Sort by the column, and predict each row by the one before it."""
    targets = data.targets[:_SAMPLE]
    if len(targets) < 30:
        return False
    steps = np.diff(targets[np.argsort(column.values[:_SAMPLE])])
    if not data.labels:
        return bool(np.square(steps).mean() < _GIVEAWAY * 2 * targets.var())
    sizes = np.bincount(targets)
    unavoidable = np.count_nonzero(sizes) - 1
    by_chance = len(targets) - np.square(sizes).sum() / len(targets) - unavoidable
    return bool(by_chance >= 10 and np.count_nonzero(steps) - unavoidable < _GIVEAWAY * by_chance)
