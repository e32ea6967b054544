"""A study: a spec whose `data` lists several tables, or whose `seed` lists several seeds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from knnlab.spec.document import Document, Keys, read_document
from knnlab.spec.experiment import Experiment, read_experiment
from knnlab.spec.schema import is_study, validate

MAX_SEEDS = 1000
_LONGEST_NAME = 100
_SEEDS = re.compile(r"(\d{1,10})(?: *\.\. *(\d{1,10})(?: +step +([1-9]\d{0,9}))?)?")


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
    items = [written] if isinstance(written, str) or not hasattr(written, "__len__") else written
    seeds: dict[int, None] = {}
    for part in (part.strip() for item in items for part in str(item).split(",")):
        found = _SEEDS.fullmatch(part)
        if not found or not int(found[1]) <= int(found[2] or found[1]) < 2**32:
            raise document.error(
                ("seed",),
                f"{part!r} is not a seed. Write 4, [1, 3, 5] or 0..4, each below {2**32:,}.",
            )
        several = range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))
        seeds |= dict.fromkeys(several[: MAX_SEEDS + 1])
        if len(seeds) > MAX_SEEDS:
            raise document.error(("seed",), f"a study has at most {MAX_SEEDS:,} seeds.")
    if not seeds:
        raise document.error(("seed",), "seed is empty. Give a value, or remove the key.")
    return list(seeds)
