"""How much more searching an inspection may do.

The budget comes from the sweep's size and never from a clock, so a spec always gives one report.
"""

from collections.abc import Sequence

from knnlab.model.recipe import Member
from knnlab.tune.result import Result

MOST_CELLS = 1 << 23  # queries × encoded columns that are held at a time

_SHARE = 0.1  # of the sweep's predicting, which an inspection may do again
_SPARE_MICROSECONDS = 60_000  # of one core, which it may take after any sweep


def query_budget(result: Result) -> int:
    """How many more rows the winner may be asked to predict."""
    plan = result.plan
    width = len(plan.fold_cache.pipeline(0, result.recipe.lead.config).encoding.columns)
    rows, queries = len(plan.folds[0].train), sum(len(fold.queries) for fold in plan.folds)
    swept = [Member(config, plan.spec.k[-1]) for config in plan.grid]
    allowed = max(_SHARE * queries * _microseconds(swept, rows, width), _SPARE_MICROSECONDS)
    affordable = allowed / _microseconds(result.recipe.members, rows, width)
    return int(min(affordable, MOST_CELLS / width))


def _microseconds(members: Sequence[Member], rows: int, width: int) -> float:
    """The rough cost of one query among that many training rows, from timings of public tables."""
    cost = sum(2 + 0.03 * member.k for member in members)
    searches = {member.config.search: member.config.distance for member in members}
    for distance in searches.values():
        per_pair = width if distance.plugin.norm else 10 * width**2  # as time warping may take
        cost += 2 + 0.1 * width + rows * per_pair / 20_000
    return cost
