"""What a sweep's runs are called and what they hold: metrics, params, tags and files."""

import getpass
import json
import math
import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric

from knnlab import __version__, shell
from knnlab.model.recipe import Member
from knnlab.report.privacy import shareable_error
from knnlab.tracking import tags
from knnlab.tracking.names import cut, has_marks, safe_keys
from knnlab.tracking.sweeps import Sweep, run_settings
from knnlab.tune.cv_result import CVResult, score_name
from knnlab.tune.plan import Plan, digest
from knnlab.tune.ranking import LeaderboardRow, chosen
from knnlab.tune.result import Result

CURVE = "k_curve/"  # the slash gives curves a section of their own among the charts
SCORES = "scores.json"
_COLUMN = "encode.columns."  # and a column's name: the key of its own encoder


@dataclass(frozen=True)
class Entry:
    """One run to log: a configuration, a winner that is made from them, or a baseline."""

    result: CVResult
    key: str  # equal for the runs that can stand in for each other
    title: str
    choices: Mapping[str, str]
    alone: str = ""  # the options that narrow the sweep to it
    rank: str = "unranked"
    candidate: Any = None  # its steps and k, from which it can be fitted on the winner's rows

    def scores_file(self) -> bytes:
        candidate = {"candidate": self.candidate} if self.candidate else {}
        return json.dumps(self.result.to_plain() | candidate).encode()


class Layout:
    def __init__(self, plan: Plan, sweep: Sweep) -> None:
        self.plan, self.sweep = plan, sweep
        # A reused run is in several sweeps, so each sweep ranks its runs in a tag of its own.
        self.rank = f"rank.{sweep.id}"
        self._scorer_keys = safe_keys(plan.scorers)
        self._numbers = {column.name: n for n, column in enumerate(plan.train.features, 1)}
        self._settings = run_settings(plan)
        self._shared_tags = {tags.SWEEP: sweep.id} | _provenance(plan)

    def entry(self, result: CVResult) -> Entry:
        """The run of one configuration."""
        plan, index = self.plan, result.index
        config, candidate = plan.grid[index], None
        if result.error:
            result = replace(result, error=shareable_error(plan, result.error))
        alone: dict[str, Any] = {key: config.choices[key].written for key in plan.varying}
        if (at := chosen(plan, result)) is not None:
            alone["k"] = result.ks[at]
            candidate = Member(config, result.ks[at]).to_plain()
        options = []
        for key, value in alone.items():
            options += ["--set", f"{key}={value if isinstance(value, str) else json.dumps(value)}"]
        key, title = plan.key(index), plan.title(index)
        rank = "failed" if result.error else "unranked"
        return Entry(result, key, title, config.labels, shell.command(*options), rank, candidate)

    def refined_entry(self, result: Result) -> Entry:
        """The run of a blend, or of a winner that is calibrated or has a threshold."""
        plan, winner = self.plan, result.winner
        choices = dict(winner.config)
        if len(result.recipe.members) > 1:
            for number, member in enumerate(result.recipe.members, 1):
                steps = " ".join(member.config.labels[key] for key in plan.naming)
                choices[f"member_{number}"] = f"{member.weight:.3g} × {steps}, k={member.k}"
        return Entry(winner.result, self._key_of(winner.result, choices), winner.title, choices)

    def baseline_entry(self, row: LeaderboardRow, beats_winner: bool) -> Entry:
        """The run of another learner, which is shown below the candidates."""
        key = self._key_of(row.result, row.config)
        rank = "baseline, beats 1st" if beats_winner else "baseline"
        return Entry(row.result, key, row.title, row.config, rank=rank)

    def _key_of(self, result: CVResult, choices: Mapping[str, str]) -> str:
        """For a run outside the grid. It is known only once it has its scores."""
        return digest([self.plan.data_digest, self._settings, choices, result.to_plain()])

    def score(self, part: str, scorer: str | None = None) -> str:
        """The key of a metric. By default, that of the choosing score."""
        return score_name(part, self._scorer_keys[scorer or self.plan.scorer])

    def curve(self, part: str, scorer: str | None = None) -> str:
        return CURVE + self.score(part, scorer)

    @property
    def headline(self) -> list[str]:
        """The metrics at a run's chosen k, most telling first."""
        plan = self.plan
        first, *others = (self.score(part) for part, key in plan.scores if key == plan.scorer)
        rest = (self.score(part, key) for part, key in plan.scores if key != plan.scorer)
        return [first, self.score(f"{plan.part}_se"), *others, "k", *rest]

    def metrics(self, result: CVResult, time: int) -> list[Metric]:
        """Scores at the chosen k stand apart, since MLflow's tables show a curve's last point."""
        ks, at = result.ks, chosen(self.plan, result)
        scores, curves = {}, []
        for part, by_scorer in result.curves.items():
            for key, values in by_scorer.items():
                if at is not None:
                    scores[self.score(part, key)] = values[at]
                if (part, key) in self.plan.scores and len(ks) > 1:
                    name = self.curve(part, key)
                    curves += [(name, value, k) for value, k in zip(values, ks, strict=True)]
        if at is not None and ks[at]:  # a baseline has no k
            scores["k"] = ks[at]
        in_order = dict.fromkeys([*self.headline, *scores])  # MLflow's charts open on the first
        points = [(name, scores[name], 0) for name in in_order if name in scores] + curves
        return [Metric(key, float(v), time, step) for key, v, step in points if not math.isnan(v)]

    def expected(self, result: Result) -> dict[str, float]:
        """The metrics that only a winner has."""
        found: dict[str, float] = {}
        for part, scores in ("expected", result.expected), ("expected_se", result.expected_se):
            found |= {self.score(part, key): v for key, v in scores.items() if v is not None}
        return found

    def choice_params(self, choices: Mapping[str, str]) -> dict[str, tuple[str, str]]:
        """The param's key and value for each choice.

        A column whose name no key can spell goes by its number, and is named in the value.
        """
        keys, params = safe_keys(choices), {}
        for choice, label in choices.items():
            column = choice.removeprefix(_COLUMN)
            if has_marks(column) and column in self._numbers:
                params[choice] = f"{_COLUMN}{self._numbers[column]}", f"{column}={label}"
            else:
                params[choice] = keys[choice], label
        return params

    def params(self, entry: Entry) -> dict[str, str]:
        choices = {key: cut(value) for key, value in self.choice_params(entry.choices).values()}
        return self._settings | choices

    def tags(self, entry: Entry) -> dict[str, str]:
        """Those that make a run, new or reused, part of this sweep."""
        found = self._shared_tags | {
            tags.NAME: cut(entry.title, 250),
            tags.KEY: entry.key,
            tags.WINNER: "false",
            self.rank: entry.rank,
        }
        if entry.alone:
            found[tags.ALONE] = cut(entry.alone)
        if entry.result.error:
            found[tags.ERROR] = cut(entry.result.error)
        return found

    def datasets(self) -> list[DatasetInput]:
        """Built by hand, since MLflow's own digest reads only the top of a table."""
        inputs = []
        for use, data in zip(("training", "test"), self.plan.tables, strict=False):
            columns = [
                {"name": column.name, "type": "string" if column.coded else "double"}
                for column in data.columns[:1000]
            ]
            dataset = Dataset(
                name=cut(data.table.name, 250),
                digest=digest([self.plan.data_digest, use]),
                source_type="local",
                source=json.dumps({"uri": data.table.name}),
                schema=json.dumps({"mlflow_colspec": columns}),
                profile=json.dumps({"num_rows": len(data)}),
            )
            inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", use)]))
        return inputs


def _provenance(plan: Plan) -> dict[str, str]:
    experiment = plan.experiment
    versions = {"knnlab": __version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in ("mlflow", "numpy", "numba")}
    path = experiment.document.path
    found = {
        "mlflow.source.name": path.name if path else "knnlab.run",
        "mlflow.source.type": "LOCAL",
        "knnlab.spec_hash": digest(plan.resolved()),
        tags.DATA: plan.data_digest,
        "knnlab.plugins_hash": digest([source.digest for source in experiment.sources]),
        "knnlab.versions": ", ".join(f"{name} {version}" for name, version in versions.items()),
    }
    with suppress(KeyError, OSError):  # a container's user may have no name
        found["mlflow.user"] = getpass.getuser()
    return found
