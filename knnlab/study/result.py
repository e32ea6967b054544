"""What `knnlab.run` returns for a study."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import count, listing
from knnlab.spec.study import StudySpec
from knnlab.study.contenders import Contender, Labels
from knnlab.study.verdict import ALPHA, Verdict, judge
from knnlab.tune.plan import Plan
from knnlab.tune.result import Result


@dataclass(frozen=True)
class Failure:
    table: str
    seed: int
    config: Labels | None  # None if the whole table failed
    error: str


@dataclass(eq=False, repr=False)
class Study:
    spec: StudySpec
    tables: dict[str, Result]  # of the first seed; without those that failed
    contenders: list[Contender]  # without those that have a score on no table
    by_seed: Array  # (tables, seeds, contenders): the first scorer's scores, NaN for a failure
    failures: list[Failure]
    notices: list[str]
    # Saving and tracking fill these in.
    report: str | None = None
    links: dict[str, str] = field(default_factory=dict)
    undelivered: str | None = None

    def __repr__(self) -> str:
        return f"<knnlab.Study: {self.conclusion}>"

    @property
    def plan(self) -> Plan:
        """The first table's, which has the task and the scorers of them all."""
        return next(iter(self.tables.values())).plan

    @cached_property
    def means(self) -> Array:
        """(tables, contenders). Seeds share their rows, so they never count as more tables."""
        return np.asarray(self.by_seed.mean(axis=1))

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self.plan.sign * self.means)

    @property
    def scores(self) -> list[dict[str, Any]]:
        return [
            {"table": table, "seed": seed, **_described(contender), "score": score}
            for table, seed, contender, score in self._each_score()
        ]

    @property
    def ranks(self) -> list[dict[str, Any]]:
        """Best first."""
        verdict = self.verdict
        return [
            _described(self.contenders[place])
            | {"mean_rank": float(verdict.mean_ranks[place])}
            | dict(zip(("wins", "ties", "losses"), verdict.record(place), strict=True))
            for place in verdict.order
        ]

    @property
    def friedman_p(self) -> float | None:
        return self.verdict.friedman_p

    @property
    def pairs(self) -> list[dict[str, Any]]:
        configs = [dict(contender.config) for contender in self.contenders]
        return [
            vars(pair) | {"a": configs[pair.a], "b": configs[pair.b]} for pair in self.verdict.pairs
        ]

    @property
    def summary(self) -> str:
        """In words: what was compared, on what, and by which score."""
        direction = "higher" if self.plan.sign > 0 else "lower"
        return (
            f"{count(len(self.contenders), 'contender')} on {count(len(self.tables), 'table')} × "
            f"{count(len(self.spec.seeds), 'seed')}, by {self.plan.scorer} ({direction} is better)"
        )

    @property
    def basis(self) -> str:
        """In words: what a score is."""
        plans = {name: result.plan for name, result in self.tables.items()}
        tested = [name for name, p in plans.items() if p.test is not None and p.part == "cv"]
        expected = "what new rows should score, allowing for the choice of k"
        if len(tested) == len(plans):
            return "Each score is the test table's, at the k that validation chose."
        if tested:
            return f"Each score is {expected}. For {listing(tested)} it is the test table's."
        return f"Each score is {expected}."

    @property
    def conclusion(self) -> str:
        verdict, tables = self.verdict, count(len(self.tables), "table")
        if len(self.contenders) == 1:
            return "There is only one contender, so nothing is compared."
        if not verdict.can_tell:
            return (
                f"With only {tables}, nothing can be told about which is better: comparing "
                f"{len(self.contenders):,} contenders takes at least {verdict.tables_needed}."
            )
        first, name = verdict.order[0], self.contenders[verdict.order[0]].name
        apart = [pair for pair in verdict.pairs if pair.p < ALPHA]
        beaten = [self.contenders[pair.b].name for pair in apart if pair.a == first]
        if not apart:
            return f"No two contenders can be told apart on these {tables}."
        if not beaten:
            return f"{name} ranks first, but cannot be told from any other contender."
        if len(beaten) == len(self.contenders) - 1:
            return f"{name} ranks first, and is clearly better than every other contender."
        return f"{name} ranks first, and is clearly better than {listing(beaten, 4)}."

    def to_frame(self) -> Any:
        """A pandas frame with one row for each table, seed and contender."""
        import pandas as pd

        rows = [
            {"table": table, "seed": seed, "name": contender.name, **contender.config}
            for table, seed, contender, _ in self._each_score()
        ]
        return pd.DataFrame(rows).assign(score=self.by_seed.ravel())

    def to_dict(self) -> dict[str, Any]:
        """What `knnlab run --json` prints."""
        return {
            "task": self.plan.train.task,
            "scorer": self.plan.scorer,
            "seeds": self.spec.seeds,
            "conclusion": self.conclusion,
            "ranks": self.ranks,
            "friedman_p": self.friedman_p,
            "pairs": self.pairs,
            "scores": self.scores,
            "tables": {name: result.to_dict() for name, result in self.tables.items()},
            "failures": [dict(vars(failure)) for failure in self.failures],
            "report": self.report,
            "links": self.links,
            "notices": self.notices,
        }

    def _each_score(self) -> Iterator[tuple[str, int, Contender, float | None]]:
        for table, by_seed in zip(self.tables, self.by_seed.tolist(), strict=True):
            for seed, scores in zip(self.spec.seeds, by_seed, strict=True):
                for contender, score in zip(self.contenders, scores, strict=True):
                    yield table, seed, contender, None if math.isnan(score) else score


def _described(contender: Contender) -> dict[str, Any]:
    return {"name": contender.name, "config": dict(contender.config)}
