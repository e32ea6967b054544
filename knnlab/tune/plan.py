"""Everything that a sweep will do, settled and checked before any search."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import yaml

from knnlab import __version__
from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.data.folds import Fold, make_folds
from knnlab.data.roles import load_test, load_training
from knnlab.errors import count
from knnlab.notices import notice
from knnlab.pipeline.config import Configuration, expand, scorers_by_key
from knnlab.plugins.plugin import Step
from knnlab.spec.experiment import Experiment
from knnlab.spec.schema import Spec


@dataclass(frozen=True, eq=False)
class Plan:
    experiment: Experiment
    train: Dataset
    test: Dataset | None
    folds: list[Fold]

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker derives the grid again, from its own registry."""
        return Plan, (self.experiment, self.train, self.test, self.folds)

    @property
    def spec(self) -> Spec:
        return self.experiment.spec

    @property
    def tables(self) -> list[Dataset]:
        return [self.train] if self.test is None else [self.train, self.test]

    @cached_property
    def grid(self) -> list[Configuration]:
        return expand(self.experiment, self.train)

    @cached_property
    def scorers(self) -> dict[str, Step]:
        """By key. The first one chooses."""
        return scorers_by_key(self.experiment, self.train.task)

    @property
    def scorer(self) -> str:
        """The key of the score that chooses."""
        return next(iter(self.scorers))

    @property
    def needs_shares(self) -> bool:
        """Whether some scorer takes probabilities."""
        return any(step.plugin.probabilities for step in self.scorers.values())

    @property
    def sign(self) -> int:
        """The choosing score times this is higher when better."""
        return 1 if self.scorers[self.scorer].plugin.best == "max" else -1

    @property
    def part(self) -> str:
        """What the choice is made on: "cv", or "test" when there is no validation."""
        return self.folds[0].part

    @cached_property
    def choosing(self) -> list[Fold]:
        return [fold for fold in self.folds if fold.part == self.part]

    @cached_property
    def scores(self) -> list[tuple[str, str]]:
        """The part and the key of each score that a candidate gets. The first one chooses."""
        parts = dict.fromkeys(fold.part for fold in self.folds)
        return [(part, key) for key in self.scorers for part in parts]

    def queried(self, fold: Fold) -> Dataset:
        """The table that `fold.queries` index."""
        return self.test if fold.part == "test" and self.test is not None else self.train

    @cached_property
    def varying(self) -> list[str]:
        """The keys of `Configuration.config` that the grid sweeps."""
        return [key for key in self.grid[0].config if len({c.config[key] for c in self.grid}) > 1]

    @property
    def naming(self) -> list[str]:
        """The keys that name a configuration: those that vary, or else these two."""
        return self.varying or ["distance", "aggregator"]

    def summary(self) -> tuple[str, str]:
        """In words: what is predicted from what, and what is tried."""
        train, ks, splitter = self.train, len(self.spec.k), self.experiment.splitter
        task = f"{len(train.labels):,} classes" if train.labels else "regression"
        folds = len(self.choosing)
        split = splitter.label + f", {folds:,} folds" * (1 < folds != splitter.given.get("folds"))
        return (
            f"{train.target.name} ({task}) from {count(len(train.features), 'feature')} and "
            f"{count(len(train), 'row')}",
            f"{count(len(self.grid), 'configuration')} × {count(ks, 'value')} of k = "
            f"{count(len(self.grid) * ks, 'candidate')}; "
            + (split if self.part == "cv" else "no validation"),
        )

    def title(self, index: int) -> str:
        """A configuration's name."""
        configuration = self.grid[index]
        keys = self.naming
        if len(keys) > 1 and configuration.transform.plugin.default:
            keys = [key for key in keys if key != "transform"]  # no transform goes without saying
        return " ".join(configuration.config[key] for key in keys)

    def resolved(self) -> dict[str, Any]:
        """The spec with every default filled in, as plain data that runs the same sweep."""
        spec = self.spec.model_dump(exclude_none=True)
        spec["encode"], spec["data"]["task"] = {}, self.train.task
        for key in self.grid[0].choices:
            steps = {c.config[key]: c.choices[key].written for c in self.grid}
            *parents, last = key.split(".", 2)
            section = spec
            for parent in parents:
                section = section.setdefault(parent, {})
            section[last] = list(steps.values())
        spec["scorers"] = [step.written for step in self.scorers.values()]
        spec["split"] = self.experiment.splitter.written
        return {key: spec[key] for key in Spec.model_fields}

    def to_yaml(self) -> str:
        plain = self.resolved()
        return yaml.safe_dump(plain, sort_keys=False, default_flow_style=None, allow_unicode=True)

    @cached_property
    def data_digest(self) -> str:
        """A hash of the typed rows, which does not depend on how their files were saved."""
        columns = [column for data in self.tables for column in data.columns]
        described = [(column.name, column.levels, column.ordered) for column in columns]
        return digest(described, (column.values for column in columns))

    def key(self, index: int) -> str:
        """A hash of all that one configuration's scores depend on. `--resume` matches on it."""
        configuration = self.grid[index]
        steps = configuration.transform, configuration.distance, configuration.aggregator
        encoders = {name: self._identity(step) for name, step in configuration.encoders.items()}
        return digest([self._protocol, encoders, *map(self._identity, steps)])

    @cached_property
    def _protocol(self) -> str:
        rules = self.spec.model_dump(include={"k", "select", "ties", "vote_ties", "seed"})
        scorers = {key: self._identity(step) for key, step in self.scorers.items()}
        folds = [(fold.part, len(fold.train)) for fold in self.folds]
        described = [__version__, self.data_digest, rules, list(scorers.items()), folds]
        return digest(described, (rows for f in self.folds for rows in (f.train, f.queries)))

    def _identity(self, step: Step) -> list[Any]:
        code = {source.path: source.digest for source in self.experiment.sources}
        return [step.written, code.get(step.plugin.origin, step.plugin.origin)]


def make_plan(experiment: Experiment, data: Any = None, test: Any = None) -> Plan:
    """`data` and `test`, frames or paths, stand in for the spec's tables."""
    tested = test is not None or bool(experiment.spec.data.test)
    train, split_by = load_training(experiment, data, tested)
    held_back = load_test(experiment, train, test)
    plan = Plan(experiment, train, held_back, make_folds(experiment, train, split_by, held_back))
    _ = plan.scorers
    for kind in "numeric", "categorical":
        swept = len(getattr(plan.spec.encode, kind) or ()) > 1
        if swept and f"encode.{kind}" not in plan.grid[0].config:
            notice(f"encode.{kind} is not swept, since no column takes it.")
    for configuration in plan.grid:
        if configuration.distance.plugin.fit and not configuration.transform.plugin.default:
            notice(
                f"{configuration.distance.plugin.name} fits itself to the rows after "
                f"{configuration.transform.plugin.name}, which undoes any scaling of columns."
            )
    supervised = [step for configuration in plan.grid for step in configuration.supervised]
    if supervised and any(fold.leaves_out for fold in plan.folds):
        raise experiment.document.error(
            ("split",),
            f"{experiment.splitter.label} fits once on all rows, so {supervised[0].plugin} would "
            "learn from the targets that it is scored on. Use a k-fold split with it.",
        )
    return plan


def digest(plain: Any, arrays: Iterable[Array] = ()) -> str:
    hashed = hashlib.sha256(json.dumps(plain, default=str).encode())
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:32]
