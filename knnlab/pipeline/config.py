"""The configurations that a spec stands for, once the table's columns and task are known."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from knnlab.data.dataset import Dataset
from knnlab.errors import count
from knnlab.plugins.options import MAX_CANDIDATES
from knnlab.plugins.plugin import Step, Task
from knnlab.spec.experiment import Experiment

MAX_CONFIGURATIONS = 5_000  # each is an MLflow run
AFTER_ENCODING = "transform", "distance", "aggregator"


@dataclass(frozen=True, eq=False)
class Configuration:
    """One combination of everything but k. Those of one grid share the steps they have alike."""

    encoders: Mapping[str, Step]  # by feature
    transform: Step
    distance: Step
    aggregator: Step
    choices: Mapping[str, Step]  # by the spec's dotted key

    @cached_property
    def config(self) -> dict[str, str]:
        return {key: step.label for key, step in self.choices.items()}

    @property
    def supervised(self) -> list[Step]:
        """The steps that learn from the target."""
        return [step for step in self.choices.values() if "targets" in step.plugin.asks]


def expand(experiment: Experiment, data: Dataset) -> list[Configuration]:
    """Every configuration, ordered so that those which share work are next to each other."""
    features = {c.name: "categorical" if c.kind == "category" else "numeric" for c in data.features}
    keys: dict[str, tuple[str, ...]] = {name: ("encode", kind) for name, kind in features.items()}
    for name in experiment.spec.encode.columns:
        keys[data.table.find(name)] = "encode", "columns", name
    used = sorted(set(keys.values()), key=lambda key: (len(key), key[-1] != "numeric", key))
    axes = {".".join(key): experiment.steps("encoder", *key) for key in used}
    for name, key in keys.items():
        for step in axes[".".join(key)]:
            if step.plugin.accepts == "numeric" and features[name] == "categorical":
                message = f"{step.plugin} takes numbers, and column {name!r} holds categories."
                raise experiment.document.error(key, message + " Choose another encoder.")
    rest = {kind: experiment.steps(kind, kind, task=data.task) for kind in AFTER_ENCODING}
    _check_size(experiment, math.prod(map(len, (axes | rest).values())))
    grid = []
    for encoding in itertools.product(*axes.values()):
        chosen = dict(zip(axes, encoding, strict=True))
        encoders = {name: chosen[".".join(key)] for name, key in keys.items()}
        for combination in itertools.product(*rest.values()):
            steps = dict(zip(rest, combination, strict=True))
            grid.append(Configuration(encoders, **steps, choices=chosen | steps))
    return grid


def _check_size(experiment: Experiment, configurations: int) -> None:
    for number, noun, most in (
        (configurations, "configuration", MAX_CONFIGURATIONS),
        (configurations * len(experiment.spec.k), "candidate", MAX_CANDIDATES),
    ):
        if number > most:
            message = f"this grid has {count(number, noun)}, and the limit is {most:,}."
            raise experiment.document.error((), message + " Sweep fewer values at a time.")


def scorers_by_key(experiment: Experiment, task: Task) -> dict[str, Step]:
    """A score's key is its scorer's name, with options only to tell two uses apart."""
    steps = experiment.steps("scorer", "scorers", task=task)
    names = [step.plugin.name for step in steps]
    return {s.label if names.count(s.plugin.name) > 1 else s.plugin.name: s for s in steps}
