"""All that a model needs besides its rows: its candidates, and how their answers become one."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.pipeline.calibration import Calibration
from knnlab.pipeline.config import Config, Rules
from knnlab.pipeline.grid import USES
from knnlab.pipeline.predictions import Predictions
from knnlab.pipeline.stored import restore, store
from knnlab.pipeline.transform import TargetScale
from knnlab.plugins import options
from knnlab.plugins.discovery import load_registry
from knnlab.plugins.plugin import Step
from knnlab.plugins.registry import Registry
from knnlab.plugins.source import Source
from knnlab.spec.experiment import Experiment


@dataclass(frozen=True)
class Member:
    """A candidate, with its weight in a model. The weights of a model's members sum to 1."""

    config: Config
    k: int
    weight: float = 1.0

    def to_plain(self) -> dict[str, Any]:
        return {**self.config.to_plain(), "k": self.k, "weight": self.weight}

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any], registry: Registry, train: Dataset) -> "Member":
        uses = {column.name: USES[column.kind] for column in train.features}
        config = Config.from_plain(plain, registry, train.task, uses)
        return cls(config, plain["k"], plain.get("weight", 1.0))


@dataclass(frozen=True, eq=False)
class Recipe:
    members: tuple[Member, ...]  # the heaviest first; several make a blend
    rules: Rules
    registry: Registry
    sources: tuple[Source, ...]
    loader: Step | None
    missing: str
    calibration: Calibration | None = None
    threshold: float | None = None  # the least probability at which the class is the positive one

    @classmethod
    def of(cls, experiment: Experiment, *members: Member) -> "Recipe":
        plugins = experiment.registry, experiment.sources, experiment.loader
        return cls(members, Rules.of(experiment.spec), *plugins, experiment.spec.missing)

    @property
    def lead(self) -> Member:
        """The heaviest member, whose distances are the ones that users see."""
        return self.members[0]

    @cached_property
    def searches(self) -> list[tuple[Config, Array, dict[int, int]]]:
        """The members' different searches: a configuration, its ks, and each member's k's place."""
        sharing: dict[Hashable, dict[int, Member]] = {}
        for number, member in enumerate(self.members):
            sharing.setdefault(member.config.search, {})[number] = member
        found = []
        for members in sharing.values():
            ks = sorted({member.k for member in members.values()})
            places = {number: ks.index(member.k) for number, member in members.items()}
            found.append((members[min(members)].config, np.array(ks), places))
        return found

    @cached_property
    def needs_probabilities(self) -> bool:
        """Whether the class is read off the probabilities, rather than off one member's vote."""
        return len(self.members) > 1 or bool(self.calibration) or self.threshold is not None

    @property
    def steps(self) -> list[Step]:
        return [step for member in self.members for step in member.config.steps]

    @property
    def packages(self) -> list[str]:
        """`name==version` of each installed package whose plugins it uses."""
        steps = [*self.steps, self.loader] if self.loader else self.steps
        origins = {step.plugin.origin for step in steps if not step.plugin.source}
        return sorted(origin.replace(" ", "==") for origin in origins)

    def combine(
        self, answers: Sequence[Predictions], scale: TargetScale | None, positive: int | None
    ) -> Predictions:
        """The model's predictions, from each member's. `scale` is the members' target encoder."""
        lead = answers[0]
        if lead.values.dtype.kind == "f":
            return Predictions(self.rules.clip(self._blend_numbers(answers, scale)))
        if not self.needs_probabilities:
            return lead
        probabilities = self._mean([answer.probabilities for answer in answers])
        if self.calibration:
            probabilities = self.calibration(probabilities)
        return Predictions(self.classify(probabilities, lead.values, positive), probabilities)

    def classify(self, probabilities: Array, votes: Array, positive: int | None) -> Array:
        """The classes that these probabilities give. A tie goes to the lead member's `votes`."""
        if self.threshold is not None and positive is not None:
            found = probabilities[..., positive] >= self.threshold
            return np.where(found, positive, 1 - positive).astype(np.int32)
        voted = np.take_along_axis(probabilities, votes[..., None], axis=-1)[..., 0]
        stands = voted == probabilities.max(axis=-1)
        return np.where(stands, votes, probabilities.argmax(axis=-1)).astype(np.int32)

    def _blend_numbers(self, answers: Sequence[Predictions], scale: TargetScale | None) -> Array:
        if len(answers) == 1 or scale is None:
            return self._mean([answer.values for answer in answers])
        return scale.decode(self._mean([scale.encode(answer.values) for answer in answers]))

    def _mean(self, arrays: Sequence[Any]) -> Array:
        if len(arrays) == 1:
            return np.asarray(arrays[0])
        pairs = zip(self.members, arrays, strict=True)
        return np.asarray(sum(member.weight * array for member, array in pairs))

    def to_plain(self, arrays: dict[str, Array]) -> dict[str, Any]:
        """As JSON, with numbers added to `arrays`. A plugin file keeps its name, not its folder."""
        return {
            "plugins": [{"name": Path(s.path).name, "source": s.text} for s in self.sources],
            "loader": self.loader and self.loader.written,
            "missing": self.missing,
            "members": [member.to_plain() for member in self.members],
            "rules": store(asdict(self.rules), arrays),
            "calibration": self.calibration and store(vars(self.calibration), arrays),
            "threshold": self.threshold,
        }

    @classmethod
    def from_plain(
        cls, plain: Mapping[str, Any], arrays: Mapping[str, Array], train: Dataset
    ) -> "Recipe":
        """This runs the stored plugin files."""
        sources = tuple(_source(file["name"], file["source"]) for file in plain["plugins"])
        registry = load_registry(sources)
        return cls(
            tuple(Member.from_plain(member, registry, train) for member in plain["members"]),
            Rules(**restore(plain["rules"], arrays)),
            registry,
            sources,
            plain["loader"] and options.step(registry, "loader", plain["loader"]),
            plain["missing"],
            plain["calibration"] and Calibration(**restore(plain["calibration"], arrays)),
            plain["threshold"],
        )


def _source(name: str, text: str) -> Source:
    """A stored plugin file, in a made-up folder so that tracebacks tell two models' apart."""
    source = Source(name, text)
    return replace(source, path=f"model-{source.digest[:8]}/{name}")
