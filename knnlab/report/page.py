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
from knnlab.select.result import Result
from knnlab.sweep.plan import Plan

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
    plan, held, winner = result.plan, result.held_out, result.standings[0]
    scores, regression = Scores(result), result.task == "regression"
    failures: dict[str | None, list[str]] = {}
    for outcome in result.failures:
        failures.setdefault(outcome.error, []).append(plan.title(outcome.index))
    return _TEMPLATES.get_template("page.html").render(
        shorten=_shorten,
        name=plan.spec.name,
        setting=plan.summary(),
        headline=winner.title,
        k=winner.k,
        config=plan.grid[winner.outcome.index].config,
        tiles=scores.tiles(),
        rivals=scores.rivals(),
        notices=result.notices[::-1],  # doubts about the winner are given last, and matter most
        curves=k_curves(result),
        sheets=[
            ("leaderboard", "Leaderboard", scores.leaderboard()),
            ("choices", "What each choice is worth", scores.choices()),
            ("weights", "Column weights", fit.column_weights(result.model.weights)),
        ],
        held_out=_held_out(result),
        plots=[fit.against_actual(held), fit.error_histogram(held)] if regression else [],
        confusion=[] if regression else fit.confusion(held),
        misses=worst_misses(result),
        about_misses=_about_misses(result),
        failures=failures,
        footer=_footer(plan),
    )


def _held_out(result: Result) -> str:
    plan, shown = result.plan, len(result.held_out.data)
    queries = np.concatenate([fold.queries for fold in plan.choosing])
    total = int(np.count_nonzero(np.bincount(queries)))
    rows = count(total, "validation row" if plan.part == "cv" else "test row")
    sample = f"a random sample of {shown:,} of the " if shown < total else ""
    return f"The winner on {sample}{rows}, each predicted without having been trained on."


def _about_misses(result: Result) -> str:
    k, shown = result.standings[0].k, result.held_out.neighbours.shape[1]
    which = (
        "The largest errors"
        if result.task == "regression"
        else "For each confusion in turn, the wrong answers that neighbours agree on most"
    )
    whose = f"the nearest {shown} of its {k:,} neighbours" if shown < k else "its neighbours"
    return f"{which}, each with {whose}."


def _footer(plan: Plan) -> str:
    tables = [data.table.name for data in plan.tables]
    facts = [f"data hash {plan.data_digest[:12]}", f"seed {plan.spec.seed}"]
    return " · ".join([*dict.fromkeys(tables), *facts, f"knnlab {__version__}"])


def _shorten(text: str, most: int) -> str:
    """Cut out the middle, since long names often differ only at one end."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
