"""Gather the parts of the report and fill its template, which escapes every text."""

from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from knnlab import __version__
from knnlab.errors import count
from knnlab.report import fit
from knnlab.report.curves import k_curves
from knnlab.report.misses import worst_misses
from knnlab.report.scores import Scores
from knnlab.tune.result import Result

_FOLDER = Path(__file__).parent
_TEMPLATES = Environment(
    loader=FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    optimized=False,  # folding constants takes longer than it saves in one rendering
)


def render(result: Result) -> str:
    """The report, as HTML that needs no script and no other file."""
    plan, held, regression = result.plan, result.held_out, result.task == "regression"
    queries = np.concatenate([fold.queries for fold in plan.choosing])
    failures: dict[str | None, list[str]] = {}
    for outcome in result.failures:
        failures.setdefault(outcome.error, []).append(plan.title(outcome.index))
    return _TEMPLATES.get_template("page.html").render(
        {"shorten": _shorten, "count": count, "version": __version__, "failures": failures},
        result=result,
        scores=Scores(result),
        curves=k_curves(result),
        weights=fit.column_weights(result.model.weights),
        validated=int(np.count_nonzero(np.bincount(queries))),
        plots=[fit.against_actual(held), fit.error_histogram(held)] if regression else [],
        confusion=[] if regression else fit.confusion(held),
        misses=worst_misses(result),
    )


def _shorten(text: str, most: int) -> str:
    """Cut out the middle, since long names often differ only at one end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
