"""A checked spec together with its plugins: all that can be known without the data."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from knnlab.errors import listing
from knnlab.plugins import options
from knnlab.plugins.discovery import load_registry
from knnlab.plugins.masking import masked_paths
from knnlab.plugins.plugin import Function, Step, Task
from knnlab.plugins.registry import Registry
from knnlab.plugins.source import Source
from knnlab.spec.document import Document, Keys, read_document
from knnlab.spec.schema import SWEPT_KINDS, Spec, validate

_ENCODER_USES = {"target": "numeric", "columns": "numeric"}  # to choose among namesakes


@dataclass(frozen=True)
class Experiment:
    document: Document
    spec: Spec
    sources: tuple[Source, ...]
    registry: Registry

    @property
    def loader(self) -> Step | None:
        if self.spec.data.loader is None:
            return None
        with self.document.at("data", "loader"):
            return options.step(self.registry, "loader", self.spec.data.loader)

    @property
    def splitter(self) -> Step:
        with self.document.at("split"):
            written = self.spec.split or self.registry.default("splitter").name
            return options.step(self.registry, "splitter", written)

    def steps(
        self, kind: str, *keys: str, task: Task | None = None, use: str | None = None
    ) -> list[Step]:
        """The different steps that the spec sweeps at `keys`, or else the default one.

        `task`, or for an encoder the type of column that it will `use`, chooses among namesakes.
        """
        written: Any = self.spec
        for key in keys:
            written = written[key] if isinstance(written, dict) else getattr(written, key)
        use = use or (_ENCODER_USES.get(keys[1], keys[1]) if kind == "encoder" else task)
        if written is None:
            written = [self.registry.default(kind, use).name]
        found: list[Step] = []
        for index, entry in enumerate(written):
            at: Keys = (*keys, index) if (*keys, index) in self.document.places else keys
            with self.document.at(*at):
                steps = options.steps(self.registry, kind, entry, use)
            plugin = steps[0].plugin
            if task and plugin.task not in (task, None):
                suitable = {p.name for p in self.registry.of_kind(kind) if p.task in (task, None)}
                raise self.document.error(
                    at,
                    f"{plugin} is for {plugin.task}, and this task is {task}. "
                    f"Set data.task, or choose from {listing(sorted(suitable), 20)}.",
                )
            found += steps
        return list(dict.fromkeys(found))

    def settings(self) -> dict[str, Any]:
        """The spec as plain data that may be stored: every secret in it is masked."""
        spec = self.spec.model_dump(exclude_none=True)
        for key in spec["data"].keys() & {"path", "test"}:
            spec["data"][key] = masked_paths(spec["data"][key])
        if self.loader:
            spec["data"]["loader"] = self.loader.written
        for kind, keys in self.sweeps():
            section = reduce(getitem, keys[:-1], spec)
            section[keys[-1]] = [step.written for step in self.steps(kind, *keys)]
        if "split" in spec:
            spec["split"] = self.splitter.written
        if isinstance(self.spec.threshold, Mapping):
            with self.document.at("threshold"):
                scorer = options.step(self.registry, "scorer", self.spec.threshold)
            spec["threshold"] = scorer.written
        return spec

    def sweeps(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        """The kind of plugin and the keys of each list of plugins that the spec has."""
        for key, written in self.spec.encode:
            if written and key != "columns":
                yield "encoder", ("encode", key)
        for name in self.spec.encode.columns:
            yield "encoder", ("encode", "columns", name)
        for key, kind in SWEPT_KINDS.items():
            if getattr(self.spec, key):
                yield kind, (key,)

    def implied_tasks(self) -> set[Task]:
        """The tasks that the spec's own aggregators and scorers are tied to."""
        tasks: set[Task] = set()
        for kind, key in ("aggregator", "aggregator"), ("scorer", "scorers"):
            for step in self.steps(kind, key) if getattr(self.spec, key) else []:
                same = [p for p in self.registry.of_kind(kind) if p.name == step.plugin.name]
                if len(same) == 1 and step.plugin.task:
                    tasks.add(step.plugin.task)
        return tasks


def read_experiment(
    spec: str | Path | Mapping[str, Any] | Document,
    overrides: Sequence[str] = (),
    functions: Sequence[tuple[str, Function]] = (),
) -> Experiment:
    """Read a spec and check every plugin name and option in it, before any data is touched."""
    document = spec if isinstance(spec, Document) else read_document(spec, overrides)
    checked = validate(document)
    sources = []
    for index, name in enumerate(checked.plugins):
        with document.at("plugins", index):
            sources.append(Source.read(document.file(name)))
    experiment = Experiment(document, checked, tuple(sources), load_registry(sources, functions))
    experiment.settings()  # this reads every plugin's entry
    return experiment
