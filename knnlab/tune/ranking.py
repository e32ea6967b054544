"""Choose each configuration's k, rank them, and say which cannot be told from the winner."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from knnlab.arrays import Array
from knnlab.tune.plan import Plan
from knnlab.tune.score import CVResult, standard_error


@dataclass(frozen=True, eq=False)
class LeaderboardRow:
    """A configuration at its chosen k, or a baseline, beside the winner."""

    outcome: CVResult
    title: str
    at: int  # in the spec's list of ks
    k: int
    score: float  # the choosing one
    error: float  # its standard error
    gap_error: float  # that of its difference from the winner, on the same folds
    verdict: Literal["winner", "level", "worse", "unknown"]  # worse: by over two of those errors

    @property
    def level(self) -> bool:
        return self.verdict in ("winner", "level")

    def of(self, part: str, key: str) -> float:
        return float(self.outcome.curves[part][key][self.at])


def chosen(plan: Plan, outcome: CVResult) -> int | None:
    """Where its chosen k is in the spec's list. None if it has no score: NaN never wins."""
    if outcome.error or np.isnan(merit := _merit(plan, outcome)).all():
        return None
    best = int(np.nanargmax(merit))
    error = outcome.curves[f"{plan.part}_se"][plan.scorer][best]
    if plan.spec.select == "one_se" and not np.isnan(error):
        return int(np.flatnonzero(merit >= merit[best] - error)[-1])
    return best


def rank(plan: Plan, outcomes: Iterable[CVResult]) -> list[LeaderboardRow]:
    """By the best score of each curve, and then in the grid's order. The first is the winner."""
    scored = [(outcome, at) for outcome in outcomes if (at := chosen(plan, outcome)) is not None]
    scored.sort(key=lambda pair: (-np.nanmax(_merit(plan, pair[0])), pair[0].index))
    standings: list[LeaderboardRow] = []
    for outcome, at in scored:
        winner = standings[0] if standings else None
        standings.append(compare(plan, outcome, plan.title(outcome.index), at, winner))
    return standings


def compare(
    plan: Plan, outcome: CVResult, title: str, at: int, winner: LeaderboardRow | None
) -> LeaderboardRow:
    score, error = (float(outcome.curves[plan.part + se][plan.scorer][at]) for se in ("", "_se"))
    folds = outcome.folds[:, at]
    losses = plan.sign * ((winner.outcome.folds[:, winner.at] if winner else folds) - folds)
    gap_error = float(standard_error(plan, losses))
    verdict: Any = "unknown" if winner else "winner"
    if winner and not np.isnan(gap_error):
        verdict = "worse" if losses.mean() > 2 * gap_error else "level"
    return LeaderboardRow(outcome, title, at, plan.spec.k[at], score, error, gap_error, verdict)


def _merit(plan: Plan, outcome: CVResult) -> Array:
    return plan.sign * outcome.curves[plan.part][plan.scorer]
