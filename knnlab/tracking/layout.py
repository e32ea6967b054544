"""What a sweep's runs are called and what they hold."""

import colorsys
import getpass
import json
import math
import os
import platform
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric

from knnlab import __version__
from knnlab.model.recipe import Member
from knnlab.tune.cv_result import CVResult, score_name
from knnlab.tune.plan import Plan, digest
from knnlab.tune.ranking import LeaderboardRow, chosen
from knnlab.tune.result import Result

KEY, SWEEP, WINNER, ERROR = "knnlab.key", "knnlab.sweep", "knnlab.winner", "knnlab.error"
DATA, ALONE, ROWS = "knnlab.data_hash", "knnlab.alone", "knnlab.rows_from"
CURVE = "k_curve/"  # the slash gives curves a section of their own among the charts
SCORES = "scores.json"
_LONGEST_VALUE = 5000  # MLflow cuts a param at 6,000 characters and a tag at 8,000
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"),
    *("#d55e00", "#7b4fc9", "#8c6d31", "#a6c428", "#808080"),
)


class Layout:
    def __init__(self, plan: Plan, sweep: str) -> None:
        self.plan, self.sweep = plan, sweep
        self.scores = safe_keys(plan.scorers)
        self.choices = safe_keys([*plan.grid[0].labels, "select", "calibrate", "threshold"])
        self.result: Result | None = None  # once there is a winner
        # A reused run is in several sweeps, so each sweep marks its runs with a tag of its own.
        self.rank = f"rank.{sweep}"
        self._shared_tags = {SWEEP: sweep} | _provenance(plan)

    def score(self, part: str, scorer: str | None = None) -> str:
        """By default, the choosing score."""
        return score_name(part, self.scores[scorer or self.plan.scorer])

    def curve(self, part: str, scorer: str | None = None) -> str:
        return CURVE + self.score(part, scorer)

    @property
    def headline(self) -> list[str]:
        """The metrics at a run's chosen k, most telling first."""
        plan = self.plan
        first, *others = (self.score(part) for part, key in plan.scores if key == plan.scorer)
        rest = (self.score(part, key) for part, key in plan.scores if key != plan.scorer)
        return [first, self.score(f"{plan.part}_se"), *others, "k", *rest]

    def metrics(self, outcome: CVResult, time: int) -> list[Metric]:
        """Scores at the chosen k stand apart, since MLflow's tables show a curve's last point."""
        ks, points = outcome.ks, []
        curves = [(p, key, v) for p, curve in outcome.curves.items() for key, v in curve.items()]
        if (at := chosen(self.plan, outcome)) is not None:
            found = {self.score(part, key): v[at] for part, key, v in curves} | {"k": ks[at]}
            points = [(name, found[name], 0) for name in dict.fromkeys([*self.headline, *found])]
        for part, key, values in curves:
            if (part, key) in self.plan.scores and len(ks) > 1:
                points += [(self.curve(part, key), v, k) for v, k in zip(values, ks, strict=True)]
        return [Metric(key, float(v), time, step) for key, v, step in points if not math.isnan(v)]

    def params(self, index: int) -> dict[str, str]:
        plan = self.plan
        params = {self.choices[key]: label for key, label in self._names(index)[1].items()}
        params |= {"target": plan.train.target.name, "split": plan.experiment.splitter.label}
        for rule in "select", "missing", "ties", "vote_ties", "seed":
            params[rule] = str(getattr(plan.spec, rule))
        return {key: cut(value) for key, value in params.items()}

    def tags(self, outcome: CVResult) -> dict[str, str]:
        """Those that make a run, new or reused, part of this sweep."""
        index = outcome.index
        failed = {self.rank: "failed", ERROR: cut(outcome.error)} if outcome.error else {}
        return self._shared_tags | {
            "mlflow.runName": cut(self._names(index)[0], 250),
            "mlflow.runColor": colour(index),
            self.rank: "unranked",
            KEY: self.plan.key(index) if index < len(self.plan.grid) else self.sweep,
            WINNER: "false",
            ALONE: cut(self._alone(outcome)),
            **failed,
        }

    def ranks(
        self, leaderboard: Sequence[LeaderboardRow], model_uri: str
    ) -> Iterator[dict[str, str]]:
        """The tags that each gets once the sweep has ended. The UI sorts text, hence the zeros."""
        for place, standing in enumerate(leaderboard):
            verdict = " level with 1st" * standing.level if place else " winner"
            yield {
                self.rank: f"{place + 1:0{len(str(len(leaderboard)))}}{verdict}",
                WINNER: str(place == 0).lower(),
                ROWS: model_uri,
                "mlflow.runColor": colour(place),
            }

    def _names(self, index: int) -> tuple[str, Mapping[str, str]]:
        if self.result and index == len(self.plan.grid):
            return self.result.winner.title, self.result.winner.config
        return self.plan.title(index), self.plan.grid[index].labels

    def _alone(self, outcome: CVResult) -> str:
        """The options that narrow the sweep to this candidate, and so make it the winner."""
        if outcome.index == len(self.plan.grid):
            return ""
        choices = self.plan.grid[outcome.index].choices
        values: dict[str, Any] = {key: choices[key].written for key in self.plan.varying}
        if (at := chosen(self.plan, outcome)) is not None:
            values["k"] = self.plan.spec.k[at]
        settings = (f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in values.items())
        return " ".join(f"--set {shlex.quote(setting)}" for setting in settings)

    def scores_file(self, outcome: CVResult) -> str:
        """With the candidate's recipe, so that it can be fitted on the winner's rows."""
        plain, plan = outcome.to_plain(), self.plan
        if outcome.index < len(plan.grid) and (at := chosen(plan, outcome)) is not None:
            plain["candidate"] = Member(plan.grid[outcome.index], outcome.ks[at]).to_plain()
        return json.dumps(plain)

    def datasets(self) -> list[DatasetInput]:
        """Built by hand, since MLflow's own digest reads only the top of a table."""
        inputs = []
        for use, data in zip(("training", "test"), self.plan.tables, strict=False):
            kinds = {c.name: "string" if c.kind == "category" else "double" for c in data.columns}
            columns = [{"name": name, "type": kind} for name, kind in kinds.items()]
            dataset = Dataset(
                name=cut(data.table.name, 250),
                digest=digest([self.plan.data_digest, use]),
                source_type="local",
                source=json.dumps({"uri": data.table.name}),
                schema=json.dumps({"mlflow_colspec": columns[:1000]}),
                profile=json.dumps({"num_rows": len(data)}),
            )
            inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", use)]))
        return inputs


def safe_keys(names: Iterable[str]) -> dict[str, str]:
    """Each name as a key that MLflow takes. Those that would come out alike get a hash."""
    plain = {name: re.sub(r"[^\w.-]+", "_", name).strip("_.")[:80] for name in names}
    taken = [key.casefold() for key in plain.values()]  # some databases ignore case
    return {
        name: key if key and taken.count(key.casefold()) == 1 else f"{key}_{digest(name)[:6]}"
        for name, key in plain.items()
    }


def colour(place: int) -> str:
    """Neighbours differ clearly. The first few also do for the colour-blind."""
    if place < len(_COLOURS):
        return _COLOURS[place]
    channels = colorsys.hls_to_rgb(place * 0.382 % 1, 0.3 + place % 3 * 0.15, 0.6)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def cut(text: str, length: int = _LONGEST_VALUE) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def spec_place(spec: Path, store: Path | None) -> str:
    """What tells a spec from others of its name. It holds when an embedded store's folder moves."""
    spec = spec.resolve()
    with suppress(ValueError):  # on another drive
        spec = Path(os.path.relpath(spec, store.parent)) if store else spec
    return spec.as_posix()


def _provenance(plan: Plan) -> dict[str, str]:
    experiment = plan.experiment
    versions = {"knnlab": __version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in ("mlflow", "numpy", "numba")}
    path = experiment.document.path
    tags = {
        "mlflow.source.name": path.name if path else "knnlab.run",
        "mlflow.source.type": "LOCAL",
        "knnlab.spec_hash": digest(plan.resolved()),
        DATA: plan.data_digest,
        "knnlab.plugins_hash": digest([source.digest for source in experiment.sources]),
        "knnlab.versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
    }
    with suppress(KeyError, OSError):  # a container's user may have no name
        tags["mlflow.user"] = getpass.getuser()
    return tags
