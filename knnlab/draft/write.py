"""Write a table's spec. The templates beside this file hold the grids and every plugin name."""

import json
import math
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import yaml

from knnlab.data.target import respellings
from knnlab.draft.codes import with_missing_codes
from knnlab.draft.survey import Survey, survey
from knnlab.errors import UserError
from knnlab.io.column import Column
from knnlab.io.load import load_table
from knnlab.io.schema import Schema
from knnlab.plugins import options
from knnlab.plugins.discovery import load_registry
from knnlab.plugins.plugin import Task
from knnlab.spec.document import parse

_PLAIN = re.compile(r"(\.\./)*[A-Za-z_][\w./-]*( [\w./-]+)*", re.ASCII)
_KEYWORDS = {"null", "true", "false", "yes", "no", "on", "off"}  # to other readers of YAML
_LISTED = 25  # columns whose type is stated
_LONGEST_KEY = 1000  # YAML allows a key 1,024 characters

Files = Path | dict[str, Path]  # one table, or several files side by side


def write_spec(
    table: Files,
    target: str,
    output: Path,
    task: Task | None = None,
    test: Files | None = None,
    drop: Sequence[str] = (),
    loader: str | None = None,
    id_column: str | None = None,
) -> Survey:
    """Write a spec for predicting `target` to `output`, which must not exist."""
    taken = UserError(f"{output} exists, and was left alone. Name another file with -o.")
    if os.path.lexists(output):
        raise taken
    registry = load_registry()
    step = options.step(registry, "loader", parse(loader, "--loader")) if loader else None
    try:
        loaded = load_table(table, registry, step)
        found = survey(loaded, target, task, drop, id_column)
        columns = [*found.features, found.target]
        if isinstance(table, Path) and (
            amended := with_missing_codes(table, registry, step, columns)
        ):
            step, loaded = amended, load_table(table, registry, amended)
            found = survey(loaded, target, task, drop, id_column)
        if test is not None:
            schema = Schema.of(loaded, found.features, found.target)
            other, _ = schema.read_test(test, registry, step)
            if (known := found.target.levels) and (theirs := schema.read_target(other)):
                found = replace(found, relabel=respellings(theirs.levels[len(known) :], known))
    except UserError as error:
        if "side by side need" in str(error):
            raise UserError(f"{error} A test table goes after --test.") from None
        if "loader option" not in str(error):
            raise
        raise UserError(
            f"{error}\n`init` takes loader options as in --loader '{{csv: {{missing: [POA]}}}}', "
            "and leaves a column out with --drop."
        ) from None
    paths = {"path": _seen_from(output, table)}
    if test is not None:
        paths["test"] = _seen_from(output, test)
    text = _render(found, paths, json.dumps(step.written, ensure_ascii=False) if step else None)
    try:
        with output.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise taken from None
    except OSError as error:
        raise UserError(f"cannot write {output}: {error.strerror}.") from None
    return found


def _render(found: Survey, paths: dict[str, Any], loader: str | None) -> str:
    typed = [column for column in found.features if len(_quoted(column.name)) < _LONGEST_KEY]
    if len(typed) > _LISTED:
        typed = [column for column in typed if column.kind != "number"][:_LISTED]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"quoted": _quoted, "described": _described}
    template = environment.get_template("spec.yaml.j2")
    return template.render(vars(found), paths=paths, loader=loader, typed=typed, width=found.width)


def _seen_from(spec: Path, table: Files) -> str | dict[str, Any]:
    """A relative path, unless it would climb to the root or be read as a home folder."""
    if isinstance(table, dict):
        return {name: _seen_from(spec, file) for name, file in table.items()}
    folder, table = spec.parent.resolve(), table.parent.resolve() / table.name
    if folder.parts[:2] != table.parts[:2]:
        return table.as_posix()
    relative = Path(os.path.relpath(table, folder)).as_posix()
    return table.as_posix() if relative.startswith("~") else relative


def _quoted(text: str) -> str:
    """Text as YAML, on one line so that it is safe in a comment too."""
    if _PLAIN.fullmatch(text) and text.lower() not in _KEYWORDS:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).rstrip("\n")


def _described(column: Column) -> str:
    """A few facts about a column, for the comment beside its type."""
    facts = []
    if column.kind == "category":
        examples = ", ".join(_quoted(_shortened(level)) for level in column.levels[:3])
        rest = len(column.levels) - 3
        facts.append(f"{examples} and {rest:,} more" if rest > 0 else examples)
    elif column.kind == "text":
        facts.append("free text that tells what no other column does")
    elif column.kind == "vector":
        facts.append(f"{column.values.shape[1]:,} numbers each")
    elif column.kind == "number":
        values = column.values[~column.missing]
        facts.append(f"{values.min():g} to {values.max():g}")
    if gaps := int(column.missing.sum()):
        facts.append(f"{gaps:,} missing")
    return "; ".join(facts)


def _shortened(text: str) -> str:
    return text if len(text) <= 15 else text[:15] + "…"
