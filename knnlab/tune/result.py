"""What `knnlab.run` returns."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.errors import count
from knnlab.model.answers import answer_fold
from knnlab.model.intervals import Intervals
from knnlab.model.model import Model
from knnlab.model.recipe import Recipe
from knnlab.pipeline.predictions import Predictions
from knnlab.tune.cv_result import CVResult, score_name
from knnlab.tune.expected import Expected
from knnlab.tune.plan import Plan
from knnlab.tune.ranking import LeaderboardRow

COVERAGE = 0.9  # of the intervals that are checked on a test table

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
    members: list[dict[str, Any]] | None = None  # of a winner that is made from candidates

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def to_dict(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if v is not None or k == "run_id"}


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The winner's out-of-fold predictions, or those for the test table where it chose."""

    data: Dataset  # the rows that were predicted, with their true targets
    predicted: Array  # numbers, or codes into `data.labels`
    probabilities: Array | None  # (rows, classes), if the sweep kept them
    folds: Array  # the number of each row's fold
    places: Array  # and its place among that fold's queries


@dataclass(eq=False, repr=False)
class Result:
    plan: Plan
    cv_results: list[CVResult]  # in the grid's order, and then a winner that is made from them
    leaderboard: list[LeaderboardRow]  # the winner first; without those that have no score
    recipe: Recipe  # the winner's
    estimate: Expected
    baseline: LeaderboardRow | None
    beats_baseline: bool
    notices: list[str]
    # The spec's `baselines`: best first, those that clearly beat the winner, and errors by label.
    learners: list[LeaderboardRow] = field(default_factory=list)
    better_learners: list[LeaderboardRow] = field(default_factory=list)
    failed_learners: dict[str, str] = field(default_factory=dict)
    # Saving and tracking fill these in.
    run_ids: dict[int, str] = field(default_factory=dict)  # by each result's index
    model_uri: str | None = None
    report: str | None = None  # the path of the HTML file
    links: dict[str, str] = field(default_factory=dict)  # a name -> an address in MLflow's UI
    undelivered: str | None = None  # why the store does not have all of it

    def __repr__(self) -> str:
        score = self.expected[self.plan.scorer]
        shown = "unknown" if score is None else f"{score:.4g}"
        candidates = count(len(self.results), "candidate")
        return f"<knnlab.Result: {candidates}, expected {self.plan.scorer} {shown}>"

    @property
    def task(self) -> str:
        return self.plan.train.task

    @property
    def winner(self) -> LeaderboardRow:
        return self.leaderboard[0]

    @property
    def best(self) -> Candidate:
        return self.candidate(self.winner.result, self.winner.at)

    @property
    def results(self) -> list[Candidate]:
        """Every candidate, in the grid's order."""
        return [self.candidate(r, at) for r in self.cv_results for at in range(len(r.ks))]

    @property
    def failures(self) -> list[CVResult]:
        return [result for result in self.cv_results if result.error]

    @property
    def errors(self) -> list[tuple[dict[str, str], str]]:
        """The `config` and the error of each configuration and baseline that failed."""
        found = [(self.plan.grid[r.index].labels, r.error) for r in self.cv_results if r.error]
        return found + [({"baseline": name}, e) for name, e in self.failed_learners.items()]

    @property
    def expected(self) -> Scores:
        """By scorer, what the winner should score on new rows, allowing for the choice."""
        return dict(zip(self.plan.scorers, map(_number, self.estimate.scores), strict=True))

    @property
    def expected_se(self) -> Scores:
        return dict(zip(self.plan.scorers, map(_number, self.estimate.errors), strict=True))

    def candidate(self, result: CVResult, at: int) -> Candidate:
        found = _scores(result, at)
        if result.index < len(self.plan.grid):
            config = self.plan.grid[result.index].labels
        else:
            config = dict(self.winner.config)
            found["members"] = [
                {"config": dict(member.config.labels), "k": member.k, "weight": member.weight}
                for member in self.recipe.members
            ]
        return Candidate(dict(config), result.ks[at], self.run_ids.get(result.index), **found)

    @cached_property
    def held_out(self) -> HeldOut:
        plan, folds = self.plan, self.plan.first_round
        found = Predictions.join([self._predictions(n) for n in range(len(folds))], axis=1)
        return HeldOut(
            plan.queried(folds[0]).take(np.concatenate([fold.queries for fold in folds])),
            found.values[0],
            None if found.probabilities is None else found.probabilities[0],
            np.repeat(np.arange(len(folds)), [len(fold.queries) for fold in folds]),
            np.concatenate([np.arange(len(fold.queries)) for fold in folds]),
        )

    @cached_property
    def intervals(self) -> Intervals | None:
        if self.plan.train.labels:
            return None
        held, plan = self.held_out, self.plan
        return Intervals.of(held.predicted, held.data.targets, plan.train.targets, plan.rules)

    @cached_property
    def test_coverage(self) -> float | None:
        """The share of the test table's targets that lie in their 90% intervals."""
        plan = self.plan
        if plan.test is None or plan.part == "test" or self.intervals is None:
            return None
        if len(self.intervals.errors) < 1 / (1 - COVERAGE):
            return None
        number = len(plan.choosing)
        lower, upper = self.intervals.around(self._predictions(number).values[0], COVERAGE)
        truth = plan.truth(plan.folds[number])
        return float(np.mean((lower <= truth) & (truth <= upper)))

    @cached_property
    def model(self) -> Model:
        """The winner, fitted on all training rows."""
        plan = self.plan
        folds = plan.first_round if plan.part == "cv" else []
        return Model(self.recipe, plan.train, folds, self.intervals, cache=plan.fold_cache.stages)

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
        level = [self.candidate(row.result, row.at) for row in self.leaderboard[1:] if row.level]
        return {
            "task": self.task,
            "positive": plan.positive,
            "expected": self.expected,
            "expected_se": self.expected_se,
            "test_coverage": self.test_coverage,
            "model": self.model_uri,
            "report": self.report,
            "links": self.links,
            "notices": self.notices,
            "results": [candidate.to_dict() for candidate in self.results],
            "best": self.best.to_dict(),
            "level_with_best": [candidate.to_dict() for candidate in level],
            "baseline": baseline
            and {"predicts": baseline.title, plan.part: {plan.scorer: baseline.score}},
            "baselines": [self._described(row) for row in self.learners],
            "failures": [{"config": config, "error": error} for config, error in self.errors],
        }

    def _described(self, learner: LeaderboardRow) -> dict[str, Any]:
        return {
            "name": learner.title,
            "config": dict(learner.config),
            "run_id": self.run_ids.get(learner.result.index),
            **_scores(learner.result, 0),
            "beats_winner": learner in self.better_learners,
        }

    def _predictions(self, fold: int) -> Predictions:
        """The winner's, for a whole fold. They are made again if they were too many to keep."""
        plan, winner = self.plan, self.winner
        if (kept := winner.result.whole(fold, winner.k, probabilities=False)) is not None:
            return Predictions(plan.rules.clip(kept.values), kept.probabilities)
        found = answer_fold(self.recipe, plan.fold_cache, fold, probabilities=False)
        plan.fold_cache.free_matrices()
        return found.predictions


def _scores(result: CVResult, at: int) -> dict[str, Any]:
    """By part and scorer, the scores at the k in place `at`."""
    return {
        part: {key: _number(values[at]) for key, values in curve.items()}
        for part, curve in result.curves.items()
    }


def _number(score: float) -> float | None:
    return None if math.isnan(score) else float(score)
