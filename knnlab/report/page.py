"""Gather the parts of a sweep's report, and fill its template."""

from knnlab.report.confusion import confusion
from knnlab.report.curves import k_curves
from knnlab.report.importance import importance_table
from knnlab.report.leaderboard import choices, leaderboard
from knnlab.report.misses import Misses
from knnlab.report.names import short_names
from knnlab.report.privacy import shareable_error, shareable_notices
from knnlab.report.probabilities import probability_charts
from knnlab.report.regression import against_actual, error_histogram
from knnlab.report.templates import fill
from knnlab.report.winner import all_scores, learners, members
from knnlab.report.wording import Wording
from knnlab.tune.inspection.winner import inspect_winner
from knnlab.tune.result import COVERAGE, Result


def render(result: Result) -> str:
    """The report, as HTML that needs no script and no other file."""
    plan, held, wording = result.plan, result.held_out, Wording(result)
    inspection = inspect_winner(result)
    is_regression = result.task == "regression"
    return fill(
        "page.html",
        name=plan.spec.name,
        result=result,
        plan=plan,
        inspection=inspection,
        wording=wording,
        COVERAGE=COVERAGE,
        positive=short_names(held.data.labels).get(plan.positive or ""),
        notices=shareable_notices(plan, result.notices),
        members=members(result, wording),
        learners=learners(result, wording),
        all_scores=all_scores(result, wording),
        curves=k_curves(result, wording),
        leaderboard=leaderboard(result, wording),
        choices=choices(result, wording),
        importance=importance_table(inspection.importance, plan.scorer),
        error_charts=[against_actual(held), error_histogram(held)] if is_regression else [],
        confusion=[] if is_regression else confusion(held),
        probability_charts=probability_charts(result, inspection.probabilities),
        misses=Misses(result, inspection).shown(),
        failures=_failures(result, wording),
    )


def _failures(result: Result, wording: Wording) -> dict[str, list[str]]:
    """Each error, with the names of the configurations and learners that it stopped."""
    failed = [(wording.titles[r.index], r.error) for r in result.failures]
    by_error: dict[str, list[str]] = {}
    for title, error in [*failed, *result.failed_learners.items()]:
        by_error.setdefault(shareable_error(result.plan, str(error)), []).append(title)
    return by_error
