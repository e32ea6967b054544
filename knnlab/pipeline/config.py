"""What a pipeline is made of (`Config`), and the rules that it runs under (`Rules`)."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from knnlab.arrays import Array
from knnlab.plugins import options
from knnlab.plugins.plugin import Step, Task
from knnlab.plugins.registry import Registry
from knnlab.spec.schema import Spec

# The stages that have one step each, with the kind of plugin that fills them.
STAGES = {
    "target": "encoder",
    "adjust": "adjuster",
    "transform": "transform",
    "distance": "distance",
    "aggregator": "aggregator",
}


@dataclass(frozen=True)
class Rules:
    """The settings that all configurations of a sweep share."""

    ties: str = "shuffle"
    vote_ties: str = "nearest"
    seed: int = 0
    low: float = -math.inf  # predictions are clipped to these two limits
    high: float = math.inf
    rounding: float = 1e-15  # a column that varies by less than this share of its size is constant

    @classmethod
    def of(cls, spec: Spec) -> "Rules":
        low = -math.inf if spec.limits.low is None else spec.limits.low
        high = math.inf if spec.limits.high is None else spec.limits.high
        return cls(spec.ties, spec.vote_ties, spec.seed, low, high)

    @property
    def is_limited(self) -> bool:
        return self.low > -math.inf or self.high < math.inf

    def clip(self, predictions: Array) -> Array:
        return predictions.clip(self.low, self.high) if self.is_limited else predictions


@dataclass(frozen=True)
class Config:
    """A configuration: one step for each stage. With a k it is a candidate."""

    encoders: frozenset[tuple[str, Step]]  # each feature's name and encoder
    transform: Step
    distance: Step
    aggregator: Step
    target: Step | None = None  # the target's encoder
    adjust: Step | None = None
    choices: Mapping[str, Step] = field(default_factory=dict, compare=False)  # by the spec's key

    @cached_property
    def labels(self) -> dict[str, str]:
        """What users see as its `config`, such as {"distance": "minkowski(p=3)"}."""
        return {key: step.label for key, step in self.choices.items()}

    @cached_property
    def steps(self) -> list[Step]:
        """Its different steps."""
        encoders = sorted({step for _, step in self.encoders}, key=lambda step: step.label)
        others = [getattr(self, stage) for stage in STAGES]
        return [step for step in (*encoders, *others) if step]

    @cached_property
    def prefixes(self) -> dict[str, Hashable]:
        """For each stage, the steps that it depends on. Equal prefixes share one fitted stage."""
        supervised = any(step.is_supervised for _, step in self.encoders)
        target = "target", self.target
        adjust = target, self.adjust
        encode = "encode", self.encoders, target if supervised else None
        learns_from: Hashable = None
        if "residuals" in self.transform.plugin.asks:
            learns_from = adjust
        elif self.transform.is_supervised:
            learns_from = target
        transform = encode, self.transform, learns_from
        return {
            "target": target,
            "encode": encode,
            "adjust": adjust,
            "transform": transform,
            "distance": (transform, self.distance),
        }

    @property
    def search(self) -> Hashable:
        """Equal for the configurations that find the same neighbours."""
        return self.prefixes["distance"]

    @cached_property
    def for_search(self) -> "Config":
        """This configuration without an adjuster or a target encoder that its search ignores."""
        for simpler in replace(self, target=None, adjust=None), replace(self, adjust=None):
            if simpler != self and simpler.search == self.search:
                return simpler
        return self

    def to_plain(self) -> dict[str, Any]:
        """As JSON, with every option of the built-ins spelt out."""
        written = {step: options.in_full(step) for step in self.steps}
        encoders = dict(self.encoders)
        plain = {"encoders": {name: written[encoders[name]] for name in sorted(encoders)}}
        for stage in STAGES:
            if step := getattr(self, stage):
                plain[stage] = written[step]
        return plain

    @classmethod
    def from_plain(
        cls, plain: Mapping[str, Any], registry: Registry, task: Task, uses: Mapping[str, str]
    ) -> "Config":
        """`uses` says which sort of encoder each feature takes, such as "numeric"."""
        encoders = frozenset(
            (name, options.step(registry, "encoder", written, uses[name]))
            for name, written in plain["encoders"].items()
        )
        steps: dict[str, Any] = {
            stage: options.step(
                registry, kind, plain[stage], "numeric" if stage == "target" else task
            )
            for stage, kind in STAGES.items()
            if stage in plain
        }
        return cls(encoders, **steps)


def words_for(choices: Mapping[str, Step], keys: Iterable[str]) -> list[str]:
    """The words that name the `choices` at these keys. A step that does nothing has none."""
    words = []
    for key in keys:
        step = choices[key]
        if key == "encode.target" or key.startswith("encode.columns."):
            words.append(f"{key.split('.', 2)[-1]}={step.label}")
        elif not (key in ("adjust", "transform") and step.plugin.default):
            words.append(step.label)
    return words
