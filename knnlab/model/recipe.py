"""One candidate with the rules that it ran under: all that a model needs besides its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from knnlab.pipeline.config import AFTER_ENCODING, Configuration
from knnlab.plugins import options
from knnlab.plugins.discovery import IN_MEMORY, Source, load_registry
from knnlab.plugins.plugin import Function, Step, Task
from knnlab.plugins.registry import Registry
from knnlab.spec.experiment import Experiment

_RULES = "k", "ties", "vote_ties", "missing", "seed"


@dataclass(frozen=True, eq=False)
class Recipe:
    registry: Registry
    sources: tuple[Source, ...]
    loader: Step | None
    encoders: Mapping[str, Step]
    transform: Step
    distance: Step
    aggregator: Step
    k: int
    ties: str
    vote_ties: str
    missing: str
    seed: int

    @classmethod
    def of(cls, experiment: Experiment, configuration: Configuration, k: int) -> "Recipe":
        steps = [getattr(configuration, kind) for kind in ("encoders", *AFTER_ENCODING)]
        rules: dict[str, Any] = {rule: getattr(experiment.spec, rule) for rule in _RULES} | {"k": k}
        return cls(experiment.registry, experiment.sources, experiment.loader, *steps, **rules)

    def __reduce__(self) -> tuple[Any, ...]:
        passed = {s.plugin: None for s in self.steps if s.plugin.origin == IN_MEMORY}
        functions = [(plugin.kind, plugin.function) for plugin in passed]
        return Recipe.from_plain, (self.to_plain(), self.aggregator.plugin.task, functions)

    @property
    def steps(self) -> list[Step]:
        loader = [self.loader] if self.loader else []
        return [*loader, *self.encoders.values(), self.transform, self.distance, self.aggregator]

    @property
    def packages(self) -> list[str]:
        """`name==version` of each installed package whose plugins it uses."""
        origins = {step.plugin.origin for step in self.steps} - {s.path for s in self.sources}
        return sorted(origin.replace(" ", "==") for origin in origins)

    def candidate(self) -> dict[str, Any]:
        """The part of `to_plain` in which the candidates of one sweep differ."""
        encoders = {name: options.in_full(step) for name, step in self.encoders.items()}
        steps = {kind: options.in_full(getattr(self, kind)) for kind in AFTER_ENCODING}
        return {"encoders": encoders, **steps, "k": self.k}

    def to_plain(self) -> dict[str, Any]:
        """As JSON. Only a plugin file's name is kept, not the folders above it."""
        return {
            "plugins": [{"name": Path(s.path).name, "source": s.text} for s in self.sources],
            "loader": self.loader and self.loader.written,
            **self.candidate(),
            **{rule: getattr(self, rule) for rule in _RULES},
        }

    @classmethod
    def from_plain(
        cls,
        plain: Mapping[str, Any],
        task: Task | None,
        functions: Sequence[tuple[str, Function]] = (),
    ) -> "Recipe":
        """This runs the stored plugin files."""
        sources = tuple(
            Source(f"model-{Source('', file['source']).digest[:8]}/{file['name']}", file["source"])
            for file in plain["plugins"]
        )
        registry = load_registry(sources, functions)
        loader = plain["loader"] and options.step(registry, "loader", plain["loader"])
        encoders = {n: options.step(registry, "encoder", e) for n, e in plain["encoders"].items()}
        steps: list[Any] = [
            options.step(registry, kind, plain[kind], task) for kind in AFTER_ENCODING
        ]
        return cls(registry, sources, loader, encoders, *steps, *(plain[rule] for rule in _RULES))
