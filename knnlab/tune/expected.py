"""What the winner should score on new rows, allowing for its having been chosen.

The best of many candidates is partly the luckiest. So the choice is made again in several trials,
each on about two thirds of the blocks, and what it picks is scored on the other third. How much
worse those picks do than the winner does on the same blocks is the winner's optimism, which is
taken off its score. This is Tsamardinos's bias correction, with blocks in place of single rows.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knnlab.arrays import Array
from knnlab.tune.cv_result import CVResult
from knnlab.tune.plan import Plan
from knnlab.tune.ranking import LeaderboardRow, choose_k

_LEFT_OUT = 0.35  # the share of the blocks that a trial is scored on
_TRIALS = 20


@dataclass(frozen=True, eq=False)
class Expected:
    scores: Array  # (scorers,)
    errors: Array  # (scorers,): their standard errors
    blocks: Array  # (blocks, scorers): the same estimate for each block
    choice_errors: Array  # (scorers,): the part of `errors` that is due to the choice


class Chooser:
    """Makes the spec's choice of one candidate again, on some of the blocks."""

    def __init__(self, plan: Plan, results: Sequence[CVResult]) -> None:
        self._plan, self._results = plan, results
        # A score that some blocks leave undefined, as one of a rare class is, favours nobody.
        self._merits = plan.sign * np.nan_to_num([result.blocks[:, 0] for result in results])
        self._unscored = np.isnan([result.curves[plan.part][plan.scorer] for result in results])

    def __call__(self, used: Array) -> tuple[CVResult, int]:
        """The result that wins on the blocks that are `used`, and the place of its k."""
        merits = self._merits[:, : len(used)][:, used].mean(axis=1)
        merits[self._unscored] = -np.inf
        best = int(merits.max(axis=1).argmax())
        return self._results[best], choose_k(self._plan, self._results[best], merits[best])


def block_count(plan: Plan) -> int:
    """The number of blocks that share no rows. A later repeat's folds would leak into trials."""
    return len(plan.cuts) or len(plan.first_round)


def trials(blocks: int, most: int = _TRIALS) -> list[Array]:
    """For each trial, the blocks that it chooses on. Each block is left out about equally often."""
    if blocks < 2:
        return []
    size, every = max(round(_LEFT_OUT * blocks), 1), np.arange(blocks)
    if math.comb(blocks, size) <= most:
        return [~np.isin(every, out) for out in itertools.combinations(every, size)]
    starts = np.linspace(0, blocks, min(blocks, most), endpoint=False).astype(int)
    return [(every - start) % blocks >= size for start in starts]


def of_choice(plan: Plan, results: Sequence[CVResult], winner: LeaderboardRow) -> Expected:
    """The expected scores of a winner that is one of the candidates in `results`."""
    if len(results) * len(winner.result.ks) == 1:
        return unchosen(plan, winner)
    blocks = block_count(plan)
    if blocks < 2 <= len(winner.blocks):  # folds that overlap are all that there is
        blocks = len(winner.blocks)
    choose, scores = Chooser(plan, results), []
    for used in trials(blocks):
        result, at = choose(used)
        scores.append(np.where(used[:, None], np.nan, result.blocks[:blocks, :, at]))
    return of_trials(plan, winner, winner.blocks[:blocks], np.array(scores))


def unchosen(plan: Plan, row: LeaderboardRow) -> Expected:
    """Where there was no choice to make, the score needs no correction."""
    scores = np.array([row.of(plan.part, key) for key in plan.scorers])
    return Expected(scores, plan.standard_error(row.blocks), row.blocks, np.zeros(len(scores)))


def of_trials(plan: Plan, winner: LeaderboardRow, own: Array, picks: Array) -> Expected:
    """The winner's scores, less the optimism that the trials found.

    `own` is (blocks, scorers), the winner's scores. `picks` has the same for what each trial
    picked, with NaN on the blocks that it chose on.
    """
    plain = unchosen(plan, winner)
    if not len(picks):
        unknown = np.full(len(plan.scorers), np.nan)
        return Expected(unknown, unknown, np.empty((0, len(unknown))), unknown)
    picked = _mean(picks)
    optimism = own - picked
    blocks = winner.blocks[: len(own)] - optimism
    choice = np.sqrt(_mean(_mean(np.square(picks - picked))) / len(own))
    errors = np.hypot(plan.standard_error(blocks), choice)
    return Expected(plain.scores - _mean(optimism), errors, blocks, choice)


def _mean(values: Array) -> Array:
    """The mean over the first axis, leaving out NaN."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=0) / np.count_nonzero(~np.isnan(values), axis=0))
