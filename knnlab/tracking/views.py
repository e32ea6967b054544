"""Saved views, which make MLflow's runs table a leaderboard, and the links to them.

The format of a view is internal to MLflow's UI. A browser test guards it.
"""

import json
import time
from collections.abc import Iterable
from typing import Any

from mlflow.entities import Experiment

from knnlab.tracking.layout import SWEEP, WINNER, Layout
from knnlab.tracking.store import Store, retry

_VIEW = "mlflow.sharedViewState."
_WINNERS = "winners"
_DATASET = "attributes.`Dataset`"
_COLUMNS = 12  # of scores, and of choices: a view must fit in one tag


def save(store: Store, experiment_id: str, layout: Layout, spec: str, ranked: bool) -> None:
    """Until the sweep is `ranked`, its view goes by score."""
    plan = layout.plan
    scores = {f"metrics.`{key}`": _width(key, "0" * 9) for key in layout.headline[:_COLUMNS]}
    scores["metrics.`k`"] = _width(str(plan.spec.k[-1]))
    choices = {
        f"params.`{layout.choices[key]}`": _width(key, *(c.labels[key] for c in plan.grid))
        for key in plan.naming[:_COLUMNS]
    }
    score = next(iter(scores))
    rank = f"tags.`{layout.rank}`"
    columns = dict.fromkeys([score, "metrics.`k`"], 0) | choices | scores
    board = _table({rank: _width("00 level with 1st")} | columns) | {
        "searchFilter": f"{rank} != '' AND attributes.status != 'KILLED'",
        "orderByKey": rank if ranked else score,
        "orderByAsc": ranked or plan.sign < 0,
        "runsHiddenMode": "FIRST_10_RUNS",  # in charts
    }
    if len(plan.spec.k) > 1:
        board |= _curves_first(layout)
    views: dict[str, dict[str, Any]] = {
        layout.sweep: {"name": f"Sweep {layout.sweep}", "spec": spec, "state": board}
    }
    if ranked:
        sweep = f"tags.`{SWEEP}`"
        winners = board | _table({sweep: _width(layout.sweep)} | columns | {_DATASET: 250})
        winners |= {"searchFilter": f"tags.`{WINNER}` = 'true'"}
        winners |= {"orderByKey": sweep, "orderByAsc": False}
        views[_WINNERS] = {"name": "Winners of all sweeps", "state": winners}
    with store.working() as client:
        for key, view in views.items():
            state = json.dumps(view["state"], ensure_ascii=False)
            view |= {"createdAt": int(time.time() * 1000), "state": state}
            tag = json.dumps(view, ensure_ascii=False)
            retry(client.set_experiment_tag, experiment_id, _VIEW + key, tag)


def _table(widths: dict[str, int]) -> dict[str, Any]:
    return {"selectedColumns": [*widths], "columnOrder": [*widths], "columnWidths": widths}


def _width(*texts: str) -> int:
    """In pixels."""
    return min(7 * max(map(len, texts)) + 26, 260)


def _curves_first(layout: Layout) -> dict[str, Any]:
    """The choosing score's curves at full width. The UI adds its own charts below."""
    section = {"uuid": "choice", "name": "The score against k", "columns": 1, "cardHeight": 400}
    chart = {
        "uuid": "curves",
        "type": "LINE",
        "metricSectionId": section["uuid"],
        "metricKey": layout.curve(layout.plan.part),
        "xAxisKey": "step",
        "scaleType": "linear",
        "xAxisScaleType": "linear",
        "lineSmoothness": 0,
        "displayPoints": True,
    }
    return {
        "compareRunCharts": [chart],
        "compareRunSections": [section | {"display": True, "isReordered": True}],
        "isAccordionReordered": True,
    }


def links(site: str, experiment_id: str, sweep: str) -> dict[str, str]:
    return {
        "leaderboard": leaderboard(site, experiment_id, sweep),
        "charts": leaderboard(site, experiment_id, sweep) + "&compareRunsMode=CHART",
    }


def leaderboard(site: str, experiment_id: str, sweep: str) -> str:
    page = f"{site}/#/experiments/{experiment_id}/runs"
    return f"{page}?workflowType=machine_learning&viewStateShareKey={sweep}"


def latest(experiments: Iterable[Experiment], spec: str | None) -> tuple[str, str] | None:
    """The experiment's id and the sweep that ran last, from `spec` if any did."""
    found = [
        (view["spec"] == spec, view["createdAt"], experiment.experiment_id, key[len(_VIEW) :])
        for experiment in experiments
        for key, text in experiment.tags.items()
        if key.startswith(_VIEW) and '"spec":' in text and "spec" in (view := json.loads(text))
    ]
    return max(found)[2:] if found else None
