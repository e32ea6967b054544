"""The configurations that a spec stands for, once the table's columns and task are known."""

import itertools
import math
from collections.abc import Mapping

from knnlab.data.dataset import Dataset
from knnlab.errors import count
from knnlab.pipeline.config import Config
from knnlab.plugins import options
from knnlab.plugins.options import MAX_CANDIDATES
from knnlab.plugins.plugin import Step
from knnlab.spec.experiment import Experiment

MAX_CONFIGURATIONS = 5_000  # each is an MLflow run
# For each type of column, the key under `encode` that names its encoder.
USES = {
    "number": "numeric",
    "date": "numeric",
    "category": "categorical",
    "text": "text",
    "vector": "vector",
}
# The types of column that each sort of encoder can take. One of numbers takes each component of a
# vector in turn, and one of categories or text takes numbers as they are written.
_TAKES = {
    "numeric": {"numeric", "vector"},
    "categorical": {"categorical", "text", "numeric"},
    "text": {"categorical", "text", "numeric"},
    "vector": {"vector"},
}
_HOLDS = {"numeric": "numbers", "categorical": "categories", "text": "text", "vector": "vectors"}
_NUMERIC = "encode.numeric"

Axes = dict[str, list[Step]]  # the steps that the spec sweeps, by its dotted keys


def expand(experiment: Experiment, data: Dataset) -> list[Config]:
    """Every configuration, ordered so that those which share work are next to each other."""
    keys, axes = _encoder_axes(experiment, data)
    axes |= _other_axes(experiment, data)
    _check_size(experiment, math.prod(map(len, axes.values())))
    encodings: dict[tuple[Step, ...], frozenset[tuple[str, Step]]] = {}
    used = list(dict.fromkeys(keys.values()))
    grid = []
    for steps in itertools.product(*axes.values()):
        choices = _with_encoder_of_distance(experiment, dict(zip(axes, steps, strict=True)))
        encoding = tuple(choices[key] for key in used)
        if encoding not in encodings:  # shared, since a wide table has thousands of encoders
            encodings[encoding] = frozenset((name, choices[key]) for name, key in keys.items())
        config = Config(
            encodings[encoding],
            choices["transform"],
            choices["distance"],
            choices["aggregator"],
            choices.get("encode.target"),
            choices.get("adjust"),
            choices,
        )
        _check_adjustable(experiment, data, config)
        grid.append(config)
    return grid


def _encoder_axes(experiment: Experiment, data: Dataset) -> tuple[dict[str, str], Axes]:
    """The key that names each feature's encoder, and the encoders at those keys."""
    uses = {column.name: USES[column.kind] for column in data.features}
    paths: dict[str, tuple[str, ...]] = {name: ("encode", use) for name, use in uses.items()}
    for name in experiment.spec.encode.columns:
        paths[data.table.find(name)] = "encode", "columns", name
    used = sorted(set(paths.values()), key=lambda path: (len(path), path[-1] != "numeric", path))
    use_at = {path: uses[name] for name, path in paths.items()}
    axes = {".".join(path): experiment.steps("encoder", *path, use=use_at[path]) for path in used}
    for name, path in paths.items():
        for step in axes[".".join(path)]:
            accepts = step.plugin.accepts
            if accepts and uses[name] not in _TAKES[accepts]:
                raise experiment.document.error(
                    path,
                    f"{step.plugin} takes {_HOLDS[accepts]}, and column {name!r} holds "
                    f"{_HOLDS[uses[name]]}. Choose another encoder.",
                )
    return {name: ".".join(path) for name, path in paths.items()}, axes


def _other_axes(experiment: Experiment, data: Dataset) -> Axes:
    spec, axes = experiment.spec, {}
    if spec.encode.target:
        if data.labels:
            message = "encode.target is for numbers, and the target holds classes. Remove it."
            raise experiment.document.error(("encode", "target"), message)
        axes["encode.target"] = experiment.steps("encoder", "encode", "target")
    if spec.adjust:
        axes["adjust"] = experiment.steps("adjuster", "adjust", task=data.task)
    for kind in "transform", "distance", "aggregator":
        axes[kind] = experiment.steps(kind, kind, task=data.task)
    return axes


def _with_encoder_of_distance(experiment: Experiment, choices: dict[str, Step]) -> dict[str, Step]:
    """A distance may declare the encoder of numbers, for specs that name none."""
    name = choices["distance"].plugin.encoder
    if name and _NUMERIC in choices and experiment.spec.encode.numeric is None:
        return choices | {_NUMERIC: options.step(experiment.registry, "encoder", name, "numeric")}
    return choices


def _check_adjustable(experiment: Experiment, data: Dataset, config: Config) -> None:
    adjusts = config.adjust and not config.adjust.plugin.default
    if adjusts and data.labels and not config.aggregator.plugin.weights:
        raise experiment.document.error(
            ("adjust",),
            f"adjusting classes needs each neighbour's weight, and {config.aggregator.plugin} "
            "gives none. Use one that is registered with weights=True.",
        )


def _check_size(experiment: Experiment, configurations: int) -> None:
    sizes: Mapping[str, tuple[int, int]] = {
        "configuration": (configurations, MAX_CONFIGURATIONS),
        "candidate": (configurations * len(experiment.spec.k), MAX_CANDIDATES),
    }
    for noun, (number, most) in sizes.items():
        if number > most:
            message = f"this grid has {count(number, noun)}, and the limit is {most:,}."
            raise experiment.document.error((), message + " Sweep fewer values at a time.")
