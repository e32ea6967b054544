"""Carry a study out: plan every table, sweep each at each seed, and gather the scores."""

import contextvars
import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from knnlab.errors import PluginError, UserError, count, listing, suggest
from knnlab.notices import collecting, notice
from knnlab.spec.study import StudySpec
from knnlab.study.contenders import Scores, contenders, scores_of
from knnlab.study.progress import StudyProgress
from knnlab.study.result import Failure, Study
from knnlab.tune.diagnostics import check_data
from knnlab.tune.executor import ClusterError
from knnlab.tune.plan import Plan, make_plan
from knnlab.tune.result import Result

MAX_CONTENDERS = 100  # every pair of them is tested

# Sweeps a plan and keeps its notices. It is given the table's name only for the first seed.
Sweeper = Callable[[Plan, list[str], str | None], Result]


class Conductor:
    """Reads every table at once, so that a mistake in the last is told before any search."""

    def __init__(self, spec: StudySpec, data: Any = None, test: Any = None) -> None:
        self.spec = spec
        self.plans: dict[str, Plan] = {}  # of the first seed
        self.errors: dict[str, Exception] = {}  # that stopped a table
        self._frames = _by_table(spec, data), _by_table(spec, test)
        self._notices: dict[str, list[str]] = {}
        self._failures: list[Failure] = []
        for table in spec.tables:
            with self.guarded(table, spec.seeds[0]) as self._notices[table]:
                self.plans[table] = self._plan(table, spec.seeds[0])
                check_data(self.plans[table])
        self._require(self.plans)
        self._check_plans()

    def run(self, sweep: Sweeper, notices: list[str], progress: StudyProgress) -> Study:
        results: dict[str, Result] = {}
        scores: dict[str, list[Scores]] = {table: [] for table in self.plans}
        for table, seed in itertools.product(self.plans, self.spec.seeds):
            if table not in self.errors:
                with self.guarded(table, seed) as own:
                    if seed == self.spec.seeds[0]:
                        own[:0] = self._notices[table]
                        result = results[table] = sweep(self.plans[table], own, table)
                    else:
                        result = sweep(self._plan(table, seed), own, None)
                    scores[table].append(scores_of(result))
                    self._failures += [Failure(table, seed, *error) for error in result.errors]
            progress.next_sweep()
        results = {table: result for table, result in results.items() if table not in self.errors}
        self._require(results)
        return self._study(results, scores, notices)

    @contextmanager
    def guarded(self, table: str, seed: int) -> Iterator[list[str]]:
        """An error in the block stops only this table. Its first seed's notices are passed on."""
        outside = contextvars.copy_context()

        def pass_on(text: str) -> None:
            outside.copy().run(notice, f"{table}: {text}")

        try:
            with collecting(pass_on if seed == self.spec.seeds[0] else None) as notices:
                yield notices
        except ClusterError:
            raise
        except (UserError, PluginError, MemoryError) as error:
            self.errors[table] = error
            self._failures.append(Failure(table, seed, None, str(error) or "out of memory."))
            notice(f"The table {table!r} failed, and is left out: {self._failures[-1].error}")

    def _plan(self, table: str, seed: int) -> Plan:
        data, test = (frames.get(table) for frames in self._frames)
        return make_plan(self.spec.experiment(table, seed), data, test)

    def _require(self, tables: Mapping[str, Any]) -> None:
        if not tables:
            raise next(iter(self.errors.values()))

    def _check_plans(self) -> None:
        [(first, model), *_] = self.plans.items()
        for table, plan in self.plans.items():
            if plan.train.task != model.train.task:
                raise plan.experiment.document.error(
                    ("data", "target"),
                    f"a study's tables share one task, but {first!r} is {model.train.task} and "
                    f"{table!r} is {plan.train.task}. Set `task` for it, or make two studies.",
                )
        number = max(len(plan.grid) for plan in self.plans.values())
        if number <= MAX_CONTENDERS:  # or else matching them would take long
            number = len(contenders(list(self.plans.values())))
        if number > MAX_CONTENDERS:
            message = f"a study compares at most {MAX_CONTENDERS} contenders, not {number:,}."
            raise self.spec.document.error((), message + " Sweep fewer values at a time.")

    def _study(
        self, results: dict[str, Result], scores: Mapping[str, list[Scores]], notices: list[str]
    ) -> Study:
        every = contenders([result.plan for result in results.values()])
        by_seed = np.array(
            [[[c.score_in(found) for c in every] for found in scores[table]] for table in results]
        )
        lacking = np.isnan(by_seed).any(axis=1).sum(axis=0)
        kept = lacking < len(results)
        if not kept.any():
            raise self.spec.document.error(("scorers",), "no contender has a score on any table.")
        for contender, tables in zip(every, lacking, strict=True):
            if tables == len(results):
                notice(f"{contender.name} has no score on any table, and is left out.")
            elif tables:
                where = count(tables, "table")
                notice(f"{contender.name} has no score on {where}, and ranks last there.")
        scored = [every[place] for place in np.flatnonzero(kept)]
        return Study(self.spec, results, scored, by_seed[:, :, kept], self._failures, notices)


def _by_table(spec: StudySpec, given: Any) -> Mapping[str, Any]:
    """The frames that were passed in Python, by the name of the table that each replaces."""
    if given is None:
        return {}
    if not spec.lists_tables:
        return dict.fromkeys(spec.tables, given)
    if not isinstance(given, Mapping):
        raise UserError(f"a study takes a dict of frames, by name: {listing(spec.tables)}.")
    for name in given.keys() - spec.tables.keys():
        raise UserError(f"the study has no table {name!r}. {suggest(str(name), spec.tables)}")
    return given
