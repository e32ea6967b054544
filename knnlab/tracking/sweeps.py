"""Tell an experiment's sweeps apart: what each was set to, and whose scores can be compared."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mlflow.entities import Run

from knnlab.tracking import tags
from knnlab.tracking.names import LONGEST_VALUE, cut
from knnlab.tune.plan import Plan, digest

_ROWS = "rows"  # the setting that holds a hash of the typed tables
_SHAPE_ROWS = "table", "test", "target", "drop", "features", "types", "relabel", "missing", "seed"


@dataclass(frozen=True)
class Sweep:
    id: str
    number: int  # among the experiment's sweeps, from 1
    name: str  # such as "Sweep 3: split=holdout"
    settings: Mapping[str, str]
    basis: str  # equal for the sweeps whose scores can be compared

    @classmethod
    def start(cls, plan: Plan, sweep_id: str, number: int, winners: Sequence[Run]) -> "Sweep":
        """A new sweep, named by what has changed since the latest of `winners`."""
        settings = _sweep_settings(plan)
        earlier = [json.loads(run.data.tags.get(tags.SETTINGS, "{}")) for run in winners]
        latest: dict[str, Any] = max(earlier, key=lambda found: found.get("number", 0), default={})
        summary = _changes(latest["settings"], settings) if latest else judged_by(plan)
        return cls(sweep_id, number, cut(f"Sweep {number}: {summary}", 120), settings, _basis(plan))

    def to_tag(self) -> str:
        settings = dict(self.settings)
        while True:
            text = json.dumps({"number": self.number, "settings": settings}, ensure_ascii=False)
            if len(text) <= LONGEST_VALUE:
                return text
            settings.popitem()


def judged_by(plan: Plan) -> str:
    """Such as "rmse, k_fold(folds=10)"."""
    split = plan.experiment.splitter.label if plan.part == "cv" else "the test table"
    return f"{plan.scorers[plan.scorer].label}, {split}"


def run_settings(plan: Plan) -> dict[str, str]:
    """What all of a sweep's runs share. The loader is left out, since it may hold a secret."""
    spec, data = plan.spec, plan.spec.data
    settings = {
        "split": plan.experiment.splitter.label,
        "scorers": ", ".join(step.label for step in plan.scorers.values()),
        "target": plan.train.target.name,
        "positive": plan.positive,
        "drop": ", ".join(data.drop),
        "features": ", ".join(data.features or ()),
        "types": _pairs(data.types),
        "relabel": _pairs(data.relabel),
        "limits": _pairs(spec.limits.model_dump(exclude_none=True)),
        "k_range": _range(spec.k),
    }
    for rule in "select", "missing", "ties", "vote_ties", "seed":
        settings[rule] = str(getattr(spec, rule))
    return {key: cut(value) for key, value in settings.items() if value}


def differing(settings: Iterable[Mapping[str, str]]) -> list[str]:
    """The keys on which they do not all agree."""
    every = list(settings)
    keys = dict.fromkeys(key for one in every for key in one)
    return [key for key in keys if len({one.get(key) for one in every}) > 1]


def _sweep_settings(plan: Plan) -> dict[str, str]:
    settings = {_ROWS: plan.data_digest, "table": plan.train.table.name} | run_settings(plan)
    if plan.test is not None:
        settings["test"] = plan.test.table.name
    if plan.spec.calibrate:
        settings["calibrate"] = "true"
    if plan.threshold is not None:
        settings["threshold"] = str(getattr(plan.threshold, "label", plan.threshold))
    for key in plan.grid[0].labels:
        settings[key] = ", ".join(dict.fromkeys(config.labels[key] for config in plan.grid))
    return {key: _shortened(value) for key, value in settings.items()}


def _changes(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    keys = differing([now, before])
    changes = [_change(key, before.get(key, ""), now.get(key, "")) for key in keys if key != _ROWS]
    if _ROWS in keys and not set(keys) & set(_SHAPE_ROWS):
        changes.append("edited rows")
    return "; ".join(changes) or "the same again"


def _change(key: str, before: str, now: str) -> str:
    if not now:
        return f"no {key}"
    if before and now.startswith(f"{before}, "):
        return f"{key} + {now.removeprefix(f'{before}, ')}"
    return f"{key}={now}"


def _basis(plan: Plan) -> str:
    """Scores can be compared if one scorer gave them, for the same targets, split the same way."""
    scoring = plan.scorers[plan.scorer].written, plan.positive
    split = plan.part, plan.experiment.splitter.written, plan.spec.seed
    tables = plan.tables if plan.part == "test" else [plan.train]
    target = plan.train.target.name, plan.train.labels
    return digest([scoring, split, target], (np.sort(table.targets) for table in tables))[:12]


def _shortened(value: str) -> str:
    """A long value ends in a hash, so that a change near its end still shows."""
    return value if len(value) <= 200 else cut(value, 190) + digest(value)[:6]


def _pairs(mapping: Mapping[str, object]) -> str:
    return ", ".join(f"{key}: {value}" for key, value in mapping.items())


def _range(ks: Sequence[int]) -> str:
    if len(ks) > 2 and ks[-1] - ks[0] == len(ks) - 1:
        return f"{ks[0]}..{ks[-1]}"
    return ", ".join(map(str, ks))
