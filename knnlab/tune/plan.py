"""Everything that a sweep will do, settled and checked before any search."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from knnlab import __version__
from knnlab.arrays import Array
from knnlab.data.folds import make_folds
from knnlab.data.order import content
from knnlab.data.roles import input_files, load_test, load_training
from knnlab.errors import UserError, count
from knnlab.notices import notice
from knnlab.pipeline.config import Config, Rules, words_for
from knnlab.pipeline.encode import Encoding
from knnlab.pipeline.fold_cache import SMALL, refits_each_row
from knnlab.pipeline.grid import expand
from knnlab.plugins import options
from knnlab.plugins.plugin import Step, Task
from knnlab.plugins.source import Source, code_digest
from knnlab.spec.experiment import Experiment
from knnlab.spec.schema import Spec
from knnlab.tune.validation import Validation


@dataclass(frozen=True, eq=False)
class Plan(Validation):
    """A validation, with the spec that it comes from and the grid to score on it."""

    experiment: Experiment
    grid: list[Config]
    threshold: float | Step | None  # a number, or the scorer to tune it for
    inputs: list[Path]  # the files that no output may replace

    @property
    def spec(self) -> Spec:
        return self.experiment.spec

    @property
    def candidates(self) -> int:
        return len(self.grid) * len(self.spec.k)

    @property
    def refines(self) -> bool:
        """Whether the winner is made from out-of-fold predictions, and not simply picked."""
        return self.spec.select == "blend" or self.spec.calibrate or self.threshold is not None

    @property
    def positive(self) -> str | None:
        """Of two classes, the one that scores such as recall are about."""
        return None if self.train.positive is None else self.train.labels[self.train.positive]

    @cached_property
    def baselines(self) -> list[Step]:
        """The other learners that are scored on the same folds."""
        if not self.spec.baselines:
            return []
        return self.experiment.steps("baseline", "baselines", task=self.train.task)

    @cached_property
    def varying(self) -> list[str]:
        """The keys of `Config.labels` that the grid sweeps."""
        return [key for key in self.grid[0].labels if len({c.labels[key] for c in self.grid}) > 1]

    @property
    def naming(self) -> list[str]:
        """The keys that name a configuration: those that vary, or else these two."""
        return self.varying or ["distance", "aggregator"]

    def summary(self) -> tuple[str, str]:
        """In words: what is predicted from what, and what is tried."""
        train, ks, splitter = self.train, len(self.spec.k), self.experiment.splitter
        task = f"{len(train.labels):,} classes" if train.labels else "regression"
        if self.positive is not None:
            task += f", positive: {self.positive}"
        split, folds = splitter.label, len(self.choosing)
        if self.part != "cv":
            split = "no validation"
        elif 1 < folds != splitter.given.get("folds"):
            split += f", {folds:,} folds"
        return (
            f"{train.target.name} ({task}) from {count(len(train.features), 'feature')} and "
            f"{count(len(train), 'row')}",
            f"{count(len(self.grid), 'configuration')} × {count(ks, 'value')} of k = "
            f"{count(self.candidates, 'candidate')}; {split}",
        )

    def title(self, index: int) -> str:
        """A configuration's name, which leaves out a transform or an adjuster of `none`."""
        return " ".join(words_for(self.grid[index].choices, self.naming)) or "none"

    def resolved(self) -> dict[str, Any]:
        """The spec with every default filled in, as plain data that runs the same sweep."""
        spec = self.experiment.settings()
        spec["encode"], spec["data"]["task"] = {}, self.train.task
        for key in self.grid[0].choices:
            if key == "encode.numeric" and key in self.varying and not self.spec.encode.numeric:
                continue  # each distance brings its own
            *parents, last = key.split(".", 2)
            section = spec
            for parent in parents:
                section = section.setdefault(parent, {})
            steps = {config.labels[key]: config.choices[key] for config in self.grid}
            section[last] = [step.written for step in steps.values()]
        spec["scorers"] = [step.written for step in self.scorers.values()]
        spec["split"] = self.experiment.splitter.written
        return {key: spec[key] for key in Spec.model_fields if spec.get(key, {}) != {}}

    def to_yaml(self, plain: dict[str, Any] | None = None) -> str:
        plain = plain or self.resolved()
        return yaml.safe_dump(plain, sort_keys=False, default_flow_style=None, allow_unicode=True)

    def check_encodings(self) -> None:
        """Fit the encoders on the first fold, to find what only they can refuse."""
        train = self.folds[0].train
        for encoders in {config.encoders for config in self.grid}:
            Encoding(self.train, train, self.train.targets[train], dict(encoders), self.rules)

    @cached_property
    def data_digest(self) -> str:
        """A hash of the typed rows, which does not depend on how their files were saved."""
        columns = [column for data in self.tables for column in data.columns]
        described = [(column.name, column.levels, column.ordered) for column in columns]
        return digest(described, map(content, columns))

    def key(self, index: int) -> str:
        """A hash of all that one configuration's scores depend on. `--resume` matches on it."""
        config = self.grid[index]
        return digest([self._protocol, config.to_plain(), self._code(config.steps)])

    def key_of_steps(self, steps: list[Step]) -> str:
        """As `key`, for a baseline and the encoders that it needs."""
        return digest([self._protocol, list(map(options.in_full, steps)), self._code(steps)])

    @cached_property
    def _protocol(self) -> str:
        """A hash of all that the configurations share."""
        scorers = [(key, step.written) for key, step in self.scorers.items()]
        folds = [(fold.part, len(fold.train)) for fold in self.folds]
        choice = self.spec.k, self.spec.select == "one_se"
        scoring = scorers, self._code(self.scorers.values()), self.positive, choice
        described = [__version__, self.data_digest, vars(self.rules), scoring, folds]
        return digest(described, (rows for f in self.folds for rows in (f.train, f.queries)))

    def _code(self, steps: Iterable[Step]) -> list[str]:
        """Hashes of the code behind those of `steps` that are not built in."""
        return [self._code_digests[code] for code in _outside_code(steps)]

    @cached_property
    def _code_digests(self) -> dict[Source | str, str]:
        steps = [step for config in self.grid for step in config.steps]
        steps += [*self.scorers.values(), *self.baselines]
        return {code: code_digest(code) for code in set(_outside_code(steps))}


def _outside_code(steps: Iterable[Step]) -> list[Source | str]:
    """The local file or the package of each of `steps` that is not built in."""
    plugins = [step.plugin for step in steps if not step.plugin.built_in]
    return [plugin.source or plugin.function.__module__.partition(".")[0] for plugin in plugins]


def make_plan(experiment: Experiment, data: Any = None, test: Any = None) -> Plan:
    """`data` and `test`, frames or paths, stand in for the spec's tables."""
    tested = test is not None or bool(experiment.spec.data.test)
    train = load_training(experiment, data, tested)
    held_back = load_test(experiment, train, test)
    plan = Plan(
        train,
        held_back,
        make_folds(experiment, train, held_back),
        _scorers_by_key(experiment, train.task),
        Rules.of(experiment.spec),
        experiment,
        expand(experiment, train),
        _threshold(experiment),
        input_files(experiment, data, test),
    )
    _check_task(plan)
    _check_leave_one_out(plan)
    _check_baselines(plan)
    _notice_idle_settings(plan)
    return plan


def digest(plain: Any, arrays: Iterable[Array] = ()) -> str:
    hashed = hashlib.sha256(json.dumps(plain, default=str).encode())
    for array in arrays:
        hashed.update(np.ascontiguousarray(array).data)
    return hashed.hexdigest()[:32]


def _scorers_by_key(experiment: Experiment, task: Task) -> dict[str, Step]:
    """A score's key is its scorer's name, with options only to tell two uses apart."""
    steps = experiment.steps("scorer", "scorers", task=task)
    names = [step.plugin.name for step in steps]
    return {s.label if names.count(s.plugin.name) > 1 else s.plugin.name: s for s in steps}


def _threshold(experiment: Experiment) -> float | Step | None:
    written = experiment.spec.threshold
    if written is None or isinstance(written, float):
        return written
    with experiment.document.at("threshold"):
        step = options.step(experiment.registry, "scorer", written, "classification")
        if step.plugin.probabilities or step.plugin.task == "regression":
            raise UserError(
                f"no threshold changes {step.plugin}. Name a scorer of classes, as f1 is."
            )
    return step


def _check_task(plan: Plan) -> None:
    error, classes = plan.experiment.document.error, len(plan.train.labels)
    has = f"{classes:,} classes" if classes else "numbers"
    if plan.threshold is not None and classes != 2:
        raise error(("threshold",), f"a threshold is for two classes, and the target holds {has}.")
    if plan.spec.calibrate and not classes:
        raise error(("calibrate",), "calibrate is for classes, and the target holds numbers.")
    if plan.rules.is_limited and classes:
        raise error(("limits",), f"limits are for numbers, and the target holds {has}.")
    if plan.rules.low > plan.rules.high:
        raise error(("limits",), "limits.low is above limits.high.")


def _check_leave_one_out(plan: Plan) -> None:
    if not any(fold.leaves_out for fold in plan.folds):
        return
    for config in plan.grid:
        supervised = [step for step in config.steps if step.is_supervised]
        if supervised and not refits_each_row(plan.train, config):
            raise plan.experiment.document.error(
                ("split",),
                f"past {SMALL:,} rows {plan.experiment.splitter.label} fits once on them all, so "
                f"{supervised[0].plugin} would learn from the targets that it is scored on. "
                "Use a k-fold split with it.",
            )


def _check_baselines(plan: Plan) -> None:
    refits = sum(len(fold.queries) for fold in plan.folds if fold.leaves_out)
    if plan.baselines and refits > SMALL:
        raise plan.experiment.document.error(
            ("baselines",),
            f"{plan.experiment.splitter.label} would fit each baseline {refits:,} times, and the "
            f"limit is {SMALL:,}. Use a k-fold split, or remove `baselines`.",
        )


def _notice_idle_settings(plan: Plan) -> None:
    for use in "numeric", "categorical", "text", "vector":
        swept = len(getattr(plan.spec.encode, use) or ()) > 1
        if swept and f"encode.{use}" not in plan.grid[0].labels:
            notice(f"encode.{use} is not swept, since no column takes it.")
    for config in plan.grid:
        if config.distance.plugin.fit and not config.transform.plugin.default:
            notice(
                f"{config.distance.plugin.name} fits itself to the rows after "
                f"{config.transform.plugin.name}, which undoes any scaling of columns."
            )
