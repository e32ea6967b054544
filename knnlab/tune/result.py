"""What `knnlab.run` returns."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.model.model import Model
from knnlab.model.recipe import Recipe
from knnlab.tune.bench import Bench
from knnlab.tune.held_out import HeldOut, held_out
from knnlab.tune.plan import Plan
from knnlab.tune.ranking import LeaderboardRow
from knnlab.tune.score import CVResult, score_name

Scores = dict[str, float | None]


@dataclass(frozen=True)
class Candidate:
    """A configuration at one k. A part that was not scored is None, as is an undefined score."""

    config: dict[str, str]
    k: int
    run_id: str | None = None
    cv: Scores | None = None
    cv_se: Scores | None = None
    test: Scores | None = None
    test_se: Scores | None = None  # only where the choice is made on the test table
    train: Scores | None = None

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def to_dict(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if v is not None or k == "run_id"}


@dataclass(eq=False, repr=False)
class Result:
    bench: Bench
    outcomes: list[CVResult]  # in the grid's order
    standings: list[LeaderboardRow]  # the winner first; without those that have no score
    baseline: LeaderboardRow | None
    notices: list[str]
    # Tracking fills these in.
    run_ids: dict[int, str] = field(default_factory=dict)  # by place in the grid
    model_uri: str | None = None
    report: str | None = None  # the path of the HTML file
    links: dict[str, str] = field(default_factory=dict)  # a name -> an address in MLflow's UI
    undelivered: str | None = None  # why the store does not have all of it

    def __repr__(self) -> str:
        return f"<knnlab.Result: {len(self.results):,} candidates, best {self.best}>"

    @property
    def plan(self) -> Plan:
        return self.bench.plan

    @property
    def task(self) -> str:
        return self.plan.train.task

    @property
    def best(self) -> Candidate:
        return self.candidate(self.standings[0].outcome, self.standings[0].at)

    @property
    def results(self) -> list[Candidate]:
        """Every candidate, in the grid's order."""
        ks = range(len(self.plan.spec.k))
        return [self.candidate(o, at) for o in self.outcomes if not o.error for at in ks]

    @property
    def failures(self) -> list[CVResult]:
        return [outcome for outcome in self.outcomes if outcome.error]

    def candidate(self, outcome: CVResult, at: int) -> Candidate:
        scores = {
            part: {key: _number(values[at]) for key, values in curve.items()}
            for part, curve in outcome.curves.items()
        }
        config = dict(self.plan.grid[outcome.index].config)
        return Candidate(config, self.plan.spec.k[at], self.run_ids.get(outcome.index), **scores)

    @cached_property
    def held_out(self) -> HeldOut:
        """The winner's out-of-fold predictions."""
        return held_out(self.bench, self.standings[0].outcome.index, self.standings[0].k)

    @cached_property
    def model(self) -> Model:
        """The winner, fitted on all training rows."""
        plan, winner = self.plan, self.standings[0]
        index, errors = winner.outcome.index, None
        if not plan.train.labels:
            errors = np.sort(np.abs(self.held_out.predicted - self.held_out.data.targets))
        learned: Array | None = None
        if plan.folds[-1].part != "cv":  # that fold was already fitted on all rows
            learned = self.bench.stored.get(self.bench.learning(len(plan.folds) - 1, index))
        recipe = Recipe.of(plan.experiment, plan.grid[index], winner.k)
        return Model(recipe, plan.train, learned, errors)

    def to_frame(self) -> Any:
        """A pandas frame with one row for each candidate: its choices, k and scores."""
        import pandas as pd

        rows = []
        for candidate in self.results:
            row: dict[str, Any] = {**candidate.config, "k": candidate.k}
            for part in "cv", "cv_se", "test", "test_se", "train":
                for key, score in (getattr(candidate, part) or {}).items():
                    row[score_name(part, key)] = math.nan if score is None else score
            rows.append(row | ({"run_id": candidate.run_id} if self.run_ids else {}))
        return pd.DataFrame(rows)

    def to_dict(self) -> dict[str, Any]:
        """What `knnlab run --json` prints."""
        plan, baseline = self.plan, self.baseline
        return {
            "task": self.task,
            "model": self.model_uri,
            "report": self.report,
            "links": self.links,
            "notices": self.notices,
            "results": [candidate.to_dict() for candidate in self.results],
            "best": self.best.to_dict(),
            "level_with_best": [
                self.candidate(s.outcome, s.at).to_dict() for s in self.standings[1:] if s.level
            ],
            "baseline": baseline
            and {"predicts": baseline.title, plan.part: {plan.scorer: baseline.score}},
            "failures": [
                {"config": plan.grid[o.index].config, "error": o.error} for o in self.failures
            ],
        }


def _number(score: float) -> float | None:
    return None if math.isnan(score) else float(score)
