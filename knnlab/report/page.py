"""Gather the parts of the report and fill its template, which escapes every text."""

import numpy as np

from knnlab.report import fit
from knnlab.report.curves import k_curves
from knnlab.report.misses import worst_misses
from knnlab.report.scores import Scores
from knnlab.report.templates import fill
from knnlab.tune.result import Result


def render(result: Result) -> str:
    """The report, as HTML that needs no script and no other file."""
    plan, held, regression = result.plan, result.held_out, result.task == "regression"
    queries = np.concatenate([fold.queries for fold in plan.choosing])
    failures: dict[str | None, list[str]] = {}
    for outcome in result.failures:
        failures.setdefault(outcome.error, []).append(plan.title(outcome.index))
    return fill(
        "page.html",
        name=plan.spec.name,
        failures=failures,
        result=result,
        scores=Scores(result),
        curves=k_curves(result),
        weights=fit.column_weights(result.model.weights),
        validated=int(np.count_nonzero(np.bincount(queries))),
        plots=[fit.against_actual(held), fit.error_histogram(held)] if regression else [],
        confusion=[] if regression else fit.confusion(held),
        misses=worst_misses(result),
    )
