"""A study: a spec whose `data` lists several tables, or whose `seed` lists several seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from knnlab.spec.document import Document, Keys, read_document
from knnlab.spec.experiment import Experiment, read_experiment
from knnlab.spec.schema import is_study, read_ranges, validate

MAX_SEEDS = 1000
_LONGEST_NAME = 100


@dataclass(frozen=True)
class StudySpec:
    name: str
    document: Document
    tables: dict[str, Experiment]  # by name, each with the first seed
    seeds: list[int]

    @property
    def lists_tables(self) -> bool:
        return _lists_tables(self.document)

    def experiment(self, table: str, seed: int) -> Experiment:
        """The ordinary sweep of one table at one seed."""
        first = self.tables[table]
        return replace(first, spec=first.spec.model_copy(update={"seed": seed}))

    def settings(self) -> dict[str, Any]:
        """The spec as plain data that may be stored."""
        each = {name: experiment.settings() for name, experiment in self.tables.items()}
        data = [{"name": name, **settings["data"]} for name, settings in each.items()]
        return next(iter(each.values())) | {"name": self.name, "data": data, "seed": self.seeds}


def read_spec(
    spec: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()
) -> Experiment | StudySpec:
    """Read a sweep or a study. In a study, an override under `data` changes every table."""
    document, of_tables = read_document(spec), []
    for assignment in overrides:
        if _lists_tables(document) and assignment.strip().startswith("data."):
            of_tables.append(assignment)
        else:
            document.override(assignment)
    if not is_study(document):
        return read_experiment(document)

    seeds, tables, name = _seeds(document), {}, ""
    for table, own in _tables(document).items():
        for assignment in of_tables:
            own.override(assignment)
        own.data["seed"] = seeds[0]
        experiment = read_experiment(own)
        name = experiment.spec.name
        table = table or _name_of_lone_table(experiment)
        # Each table is tracked apart, since its scores cannot be compared with another's.
        renamed = experiment.spec.model_copy(update={"name": f"{name}: {table}"})
        tables[table] = replace(experiment, spec=renamed)
    return StudySpec(name, document, tables, seeds)


def name_of(document: Document) -> str:
    """The name of a sweep or a study, whose plugins are not loaded for this."""
    if is_study(document):
        document = next(iter(_tables(document).values()))
        document.data.pop("seed", None)
    return validate(document).name


def _lists_tables(document: Document) -> bool:
    return isinstance(document.data.get("data"), list | tuple)


def _tables(document: Document) -> dict[str, Document]:
    """For each table, a spec of its own that still knows its lines. A lone table has no name."""
    if not _lists_tables(document):
        return {"": Document(dict(document.data), document.path, dict(document.places))}
    if not document.data["data"]:
        raise document.error(("data",), "data is empty. List the study's tables under it.")
    found: dict[str, Document] = {}
    for index, entry in enumerate(document.data["data"]):
        name = _table_name(document, index, entry)
        if name in found:
            message = f"two tables are named {name!r}. Give each a name of its own."
            raise document.error(("data", index, "name"), message)
        data = {key: value for key, value in entry.items() if key != "name"}
        places = _places(document, ("data", index))
        found[name] = Document(document.data | {"data": data}, document.path, places)
    return found


def _table_name(document: Document, index: int, entry: Any) -> str:
    name = entry.get("name") if isinstance(entry, Mapping) else None
    if not isinstance(name, str | Integral) or not str(name).strip():
        raise document.error(
            ("data", index),
            "each table of a study needs a name, as in `- {name: a, path: a.csv, target: y}`.",
        )
    if len(str(name)) > _LONGEST_NAME:
        message = f"a table's name has at most {_LONGEST_NAME} characters."
        raise document.error(("data", index, "name"), message)
    return str(name)


def _places(document: Document, entry: Keys) -> dict[Keys, str]:
    """The document's places, with those of one entry standing for `data`."""
    places = {keys: place for keys, place in document.places.items() if keys[:1] != ("data",)}
    if ("data",) in document.places:
        places["data",] = document.places["data",]
    for keys, place in document.places.items():
        if keys[:2] == entry:
            places["data", *keys[2:]] = place
    return places


def _name_of_lone_table(experiment: Experiment) -> str:
    path = experiment.settings()["data"].get("path")
    name = Path(path).name.partition(".")[0] if isinstance(path, str) else ""
    return name[:_LONGEST_NAME] or "data"


def _seeds(document: Document) -> list[int]:
    """The different seeds, in the order that they were written."""
    written = document.data.get("seed")
    if written is None:
        return [0]
    try:
        seeds = read_ranges(written, "seed", 0, MAX_SEEDS)
    except ValueError as error:
        raise document.error(("seed",), f"seed: {error}.") from None
    if not seeds:
        raise document.error(("seed",), "seed is empty. Give a value, or remove the key.")
    return seeds
