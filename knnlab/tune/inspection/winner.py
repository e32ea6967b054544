"""Inspect the winner on held-out rows, and return what is found as plain data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from knnlab.errors import PluginError, UserError
from knnlab.tune.inspection.additive import additive_alone
from knnlab.tune.inspection.budget import query_budget
from knnlab.tune.inspection.importance import Importance, permutation_importance
from knnlab.tune.inspection.misses import Miss, worst_misses
from knnlab.tune.inspection.probabilities import Probabilities, held_out_probabilities
from knnlab.tune.ranking import LeaderboardRow
from knnlab.tune.result import Result

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Inspection:
    """A part is None where it does not apply, or where a plugin refused the extra questions."""

    importance: Importance | None
    probabilities: Probabilities | None  # of a sample of all rows
    misses: list[Miss] | None
    ranked: int  # how many of the wrong predictions the misses were picked from
    additive: LeaderboardRow | None  # the winner's adjuster, without any neighbour


def inspect_winner(result: Result) -> Inspection:
    held, budget = result.held_out, query_budget(result)
    wrong = np.flatnonzero(held.predicted != held.data.targets)
    sample = of_wrong = None
    if held.data.labels and held.probabilities is None:
        budget //= 2  # for the probabilities, and as much for the importances
    if held.data.labels:
        found = _unless_refused(held_out_probabilities, result, wrong, budget)
        sample, of_wrong = found or (None, None)
    inspection = Inspection(
        _unless_refused(permutation_importance, result, budget),
        sample,
        _unless_refused(worst_misses, result, wrong, of_wrong),
        len(wrong if of_wrong is None else of_wrong.positions),
        _unless_refused(additive_alone, result),
    )
    result.plan.fold_cache.free_matrices()
    return inspection


def _unless_refused(measure: Callable[..., T], *arguments: object) -> T | None:
    """A plugin that fails on a shuffled row must not cost the user a finished sweep."""
    try:
        return measure(*arguments)
    except (PluginError, UserError):
        return None
