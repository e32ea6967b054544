"""From a sweep's results to its winner, and the figures by which that is judged."""

from knnlab.errors import PluginError, count
from knnlab.model.recipe import Member, Recipe
from knnlab.notices import notice
from knnlab.tune import diagnostics, expected
from knnlab.tune.baseline import is_beaten, no_skill, tempered
from knnlab.tune.cv_result import CVResult
from knnlab.tune.plan import Plan
from knnlab.tune.ranking import rank
from knnlab.tune.refine import refine
from knnlab.tune.result import Result


def select(plan: Plan, results: list[CVResult], notices: list[str]) -> Result:
    leaderboard = rank(plan, results)
    _check_failures(plan, results, scored=bool(leaderboard))
    best = leaderboard[0]
    scored = sorted((row.result for row in leaderboard), key=lambda result: result.index)
    if plan.refines:
        winner, recipe, estimate = refine(plan, scored, best)
        leaderboard, results = rank(plan, results, winner), [*results, winner.result]
    else:
        winner, estimate = best, expected.of_choice(plan, scored, best)
        recipe = Recipe.of(plan.experiment, Member(plan.grid[best.result.index], best.k))
    baseline = no_skill(plan, winner)
    if baseline:
        is_luck = bool(recipe.calibration and recipe.calibration.is_luck)
        estimate = tempered(plan, baseline, winner, estimate, is_luck)
    beaten = baseline is None or is_beaten(plan, baseline, winner, estimate)
    result = Result(plan, results, leaderboard, recipe, estimate, baseline, beaten, notices)
    diagnostics.check_result(result)
    return result


def _check_failures(plan: Plan, results: list[CVResult], scored: bool) -> None:
    failures = [result.error for result in results if result.error]
    if failures and not scored:
        raise PluginError(failures[0])
    if not scored:
        raise plan.experiment.document.error(
            ("scorers",),
            f"{plan.scorers[plan.scorer].plugin} is NaN for every candidate, so it cannot choose. "
            "Put another scorer first, or use larger folds.",
        )
    if failures:
        notice(f"{count(len(failures), 'configuration')} of {len(results):,} failed.")
