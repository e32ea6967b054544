"""How much more searching an inspection may do.

The budget comes from the sweep's size and never from a clock, so a spec always gives one report.
"""

from knnlab.tune.result import Result

_SHARE = 0.05  # of the sweep's searching, which each measurement may do again
_SPARE_MICROSECONDS = 60_000  # of one core, which a measurement may take after any sweep
MOST_CELLS = 1 << 23  # queries × encoded columns in one measurement


def query_budget(result: Result) -> int:
    """How many rows one measurement may have the winner predict."""
    plan, members = result.plan, result.recipe.members
    width = len(plan.fold_cache.pipeline(0, members[0].config).encoding.columns)
    searches = {member.config.search: member.config.distance for member in members}
    # A rough cost of one query, from timings of public tables.
    microseconds = sum(2 + 0.03 * member.k for member in members)
    for distance in searches.values():
        per_pair = width if distance.plugin.norm else 10 * width**2  # as time warping may take
        microseconds += 2 + 0.1 * width + len(plan.folds[0].train) * per_pair / 20_000
    swept = len({config.search for config in plan.grid}) / len(searches)
    queries = swept * sum(len(fold.queries) for fold in plan.folds)
    return int(min(max(_SHARE * queries, _SPARE_MICROSECONDS / microseconds), MOST_CELLS / width))
