"""Choose each configuration's k, rank them, and say which cannot be told from the winner."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from knnlab.arrays import Array
from knnlab.tune.cv_result import CVResult
from knnlab.tune.plan import Plan

Verdict = Literal["winner", "level", "worse", "unknown"]  # worse: by over two standard errors


@dataclass(frozen=True, eq=False)
class LeaderboardRow:
    """A configuration at its chosen k, or a baseline, beside the winner."""

    result: CVResult
    title: str
    config: Mapping[str, str]
    at: int  # in the result's ks
    score: float  # the choosing one
    error: float  # its standard error
    gap_error: float  # that of its difference from the winner, on the same blocks
    verdict: Verdict

    @property
    def k(self) -> int:
        return self.result.ks[self.at]

    @property
    def level(self) -> bool:
        return self.verdict in ("winner", "level")

    @property
    def blocks(self) -> Array:
        """(blocks, scorers)."""
        return self.result.blocks[:, :, self.at]

    def of(self, part: str, key: str) -> float:
        return float(self.result.curves[part][key][self.at])


def chosen(plan: Plan, result: CVResult) -> int | None:
    """Where its chosen k is among its ks. None if it has no score: NaN never wins."""
    if result.error or np.isnan(merit := _merit(plan, result)).all():
        return None
    return choose_k(plan, result, merit)


def choose_k(plan: Plan, result: CVResult, merit: Array) -> int:
    """The spec's `select` rule, on a curve of `merit` in which higher is better."""
    best = int(np.nanargmax(merit))
    error = result.curves[f"{plan.part}_se"][plan.scorer][best]
    if plan.spec.select == "one_se" and not np.isnan(error):
        return int(np.flatnonzero(merit >= merit[best] - error)[-1])
    return best


def order_key(plan: Plan, result: CVResult) -> tuple[float, int]:
    """Sorts by the best score of each curve, and then in the grid's order."""
    return -np.fmax.reduce(_merit(plan, result)), result.index


def rank(
    plan: Plan, results: Iterable[CVResult], winner: LeaderboardRow | None = None
) -> list[LeaderboardRow]:
    """The results that have a score, best first, after a `winner` that is made from them."""
    scored = [(result, at) for result in results if (at := chosen(plan, result)) is not None]
    rows = [winner] if winner else []
    for result, at in sorted(scored, key=lambda pair: order_key(plan, pair[0])):
        title, labels = plan.title(result.index), plan.grid[result.index].labels
        rows.append(compare(plan, result, title, labels, at, rows[0] if rows else None))
    return rows


def compare(
    plan: Plan,
    result: CVResult,
    title: str,
    config: Mapping[str, str],
    at: int,
    winner: LeaderboardRow | None,
) -> LeaderboardRow:
    """The row of `result` at the k in place `at`. Without a `winner`, it is the winner."""
    score = float(result.curves[plan.part][plan.scorer][at])
    error = float(result.curves[f"{plan.part}_se"][plan.scorer][at])
    blocks = result.blocks[:, 0, at]
    losses = plan.sign * ((winner.blocks[:, 0] if winner else blocks) - blocks)
    gap_error = float(plan.standard_error(losses))
    verdict: Verdict = "unknown" if winner else "winner"
    if winner and not np.isnan(gap_error):
        verdict = "worse" if losses.mean() > 2 * gap_error else "level"
    return LeaderboardRow(result, title, config, at, score, error, gap_error, verdict)


def _merit(plan: Plan, result: CVResult) -> Array:
    return plan.sign * result.curves[plan.part][plan.scorer]
