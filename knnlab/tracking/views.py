"""The views that make MLflow's table of runs a leaderboard."""

from collections.abc import Sequence

from mlflow.entities import Run

from knnlab.tracking import tags
from knnlab.tracking.internals import View
from knnlab.tracking.layout import Layout
from knnlab.tracking.names import cut
from knnlab.tracking.sweeps import differing, judged_by

_DATASET = "attributes.`Dataset`"
_SCORE_WIDTH = 90  # pixels


def leaderboard(layout: Layout, spec_place: str, ranked: bool) -> View:
    """A sweep's runs. Until it is `ranked`, they go by their score."""
    plan, rank = layout.plan, f"tags.`{layout.rank}`"
    first, *others = (f"metrics.`{key}`" for key in layout.headline)
    columns = {rank: width("baseline, beats 1st")}
    if ranked:
        columns |= _score_columns(f"metrics.`{layout.score('expected')}`")
    columns |= _score_columns(first) | {"metrics.`k`": width(f"{plan.spec.k[-1]}00")}
    params = [layout.choice_params(config.labels) for config in plan.grid]
    for choice in plan.naming[:12]:
        key = params[0][choice][0]
        columns[f"params.`{key}`"] = width(key, *(own[choice][1] for own in params))
    columns |= _score_columns(*(key for key in others if key not in columns))
    return View(
        layout.sweep.name,
        f"{rank} != '' AND attributes.status != 'KILLED'",
        order_by=rank if ranked else first,
        ascending=ranked or plan.sign < 0,
        columns=columns,
        curve=layout.curve(plan.part) if len(plan.spec.k) > 1 else None,
        spec=spec_place,
    )


def winners(layout: Layout, runs: Sequence[Run]) -> dict[str, View]:
    """A list of all sweeps' winners, and a ranking of those that compare with this sweep's.

    The list is in order of time and gives each score in words, since scores from other splits,
    scorers or targets do not belong in one column of numbers.
    """
    plan, basis = layout.plan, layout.sweep.basis
    alike = [run for run in runs if run.data.tags.get(tags.BASIS) == basis]
    expected, own = (f"metrics.`{layout.score(part)}`" for part in ("expected", plan.part))
    everything = View(
        "Winners of all sweeps",
        f"tags.`{tags.WON}` != ''",
        order_by=f"tags.`{tags.WON_ON}`",
        ascending=False,
        columns=_tag_columns(runs, tags.WON, tags.SCORE) | _differences(runs),
    )
    comparable = View(
        cut(f"Winners by {judged_by(plan)}, for {plan.train.target.name} ({basis[:4]})", 120),
        f"tags.`{tags.BASIS}` = '{basis}'",
        order_by=expected,
        ascending=plan.sign < 0,
        columns=_tag_columns(alike, tags.WON) | _score_columns(expected, own) | _differences(alike),
    )
    return {"winners": everything, f"winners-{basis}": comparable}


def width(*texts: str) -> int:
    """That of a column with these cells, in pixels."""
    return min(7 * max(map(len, texts)) + 26, 260)


def _score_columns(*columns: str) -> dict[str, int]:
    return {column: max(width(column.split("`")[1]), _SCORE_WIDTH) for column in columns}


def _tag_columns(runs: Sequence[Run], *keys: str) -> dict[str, int]:
    return {f"tags.`{k}`": width(k, *(run.data.tags.get(k, "") for run in runs)) for k in keys}


def _differences(runs: Sequence[Run]) -> dict[str, int]:
    """A column for each param on which the runs differ, and for their tables if those do."""
    params = [run.data.params for run in runs]
    keys = [key for key in differing(params) if not key.startswith("member_")]
    columns = {f"params.`{key}`": width(key, *(own.get(key, "") for own in params)) for key in keys}
    if len({run.data.tags.get(tags.DATA) for run in runs}) > 1:
        columns[_DATASET] = 250
    return columns
