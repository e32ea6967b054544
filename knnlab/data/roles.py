"""Load an experiment's tables, and give each column and row the role that the spec means."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from knnlab.data.dataset import Dataset, usable_rows
from knnlab.data.order import fingerprints, seeded_order
from knnlab.data.screen import missing_codes, screened
from knnlab.data.target import (
    as_given,
    check_classes,
    check_target_kind,
    check_test_labels,
    infer_task,
    positive_class,
    with_levels,
    without_unused_levels,
)
from knnlab.errors import UserError, listing, suggest
from knnlab.io.categories import read_ids
from knnlab.io.column import Column, Kind
from knnlab.io.infer import type_columns
from knnlab.io.load import is_path, load_table
from knnlab.io.schema import Schema
from knnlab.io.table import Table
from knnlab.io.vectors import holds_vectors
from knnlab.notices import notice
from knnlab.spec.experiment import Experiment


def load_training(experiment: Experiment, source: Any = None, tested: bool = False) -> Dataset:
    """The training rows, in their seeded order.

    `source`, a frame or a path, stands in for the spec's `data.path`.
    """
    spec, document = experiment.spec, experiment.document
    if source is None and spec.data.path is None:
        message = "data.path is missing. It names the training table, unless `data=` gives a frame."
        raise document.error(("data",), message)
    source = _source(experiment, source, spec.data.path)
    table = load_table(source, experiment.registry, experiment.loader)
    ids = _ids(experiment, table)
    features, target, split_by = _typed_by_role(experiment, table, ids)
    rows = usable_rows(table, features, target, spec.missing)
    columns = [*features, target, split_by] if split_by else [*features, target]
    width = len(features)
    del features  # so that each column is freed as it is reordered
    hashes = fingerprints(columns if len(rows) == len(table) else [c.take(rows) for c in columns])
    rows = rows[seeded_order(hashes, spec.seed)]
    for index, column in enumerate(columns):
        columns[index] = without_unused_levels(column.take(rows))
    features, target = columns[:width], columns[width]
    ids, split_by = ids and ids.take(rows), split_by and columns[-1]
    classes = None
    if target.kind == "category":
        target = _relabelled(experiment, target, tested)
        classes = as_given(table, target, rows)
    with document.at("data", "positive"):
        positive = positive_class(target, spec.data.positive)
    schema = Schema.of(table, features, target, ids, split_by)
    table = table.without_cells()
    pa.default_memory_pool().release_unused()  # or Arrow would keep the room that the text took
    return Dataset(table, rows, features, target, classes, ids, positive, schema, split_by)


def _relabelled(experiment: Experiment, target: Column, tested: bool) -> Column:
    """A label that training lacks may be the test table's, if the run is `tested`."""
    relabel = experiment.spec.data.relabel
    for label in () if tested else relabel.keys() - {*target.levels}:
        notice(f"data.relabel: there is no class {label!r}. {suggest(label, target.levels)}")
    target = with_levels(target, (), relabel)
    with experiment.document.at("data", "target"):
        check_classes(target)
    return target


def load_test(experiment: Experiment, train: Dataset, source: Any = None) -> Dataset | None:
    """The test table, read as the training table was; None if there is none to score."""
    spec = experiment.spec
    if source is None and spec.data.test is None:
        return None
    source = _source(experiment, source, spec.data.test)
    schema = train.schema
    assert schema, "only a dataset from load_training has a test table"
    table, features = schema.read_test(source, experiment.registry, experiment.loader)
    target = schema.read_target(table)
    if target is None or target.missing.all():
        notice(
            f"{table.name} has no values of {train.target.name!r}, so it is not scored. "
            "`knnlab predict` predicts its rows."
        )
        return None
    test = Dataset(table.without_cells(), np.arange(len(table)), features, target)
    test = replace(test, ids=schema.read_ids(table), positive=train.positive, schema=schema)
    rows = usable_rows(table, features, target, spec.missing)
    hashes = fingerprints([column.take(rows) for column in test.columns])
    test = test.take(rows[seeded_order(hashes, spec.seed)])
    test.notice_unseen(train)
    if train.labels:
        test = replace(test, target=with_levels(test.target, train.labels, spec.data.relabel))
        check_test_labels(table, test.target, train.labels)
    return test


def input_files(experiment: Experiment, *sources: Any) -> list[Path]:
    """The spec's own file, the tables that it names, and those of `sources` that are files."""
    document, data = experiment.document, experiment.spec.data
    named = [_source(experiment, None, path) for path in (data.path, data.test) if path]
    found: list[Any] = []
    for source in document.path, *named, *sources:
        found += source.values() if isinstance(source, Mapping) else [source]
    return [Path(file) for file in found if is_path(file)]


def _source(experiment: Experiment, given: Any, path: str | dict[str, str] | None) -> Any:
    """What was `given` in Python, or else the spec's file or files."""
    if given is None and isinstance(path, dict):
        return {name: experiment.document.file(file) for name, file in path.items()}
    if given is None:
        return experiment.document.file(str(path))
    files = given.values() if isinstance(given, dict) else [given]
    if experiment.loader and experiment.loader.given and not all(map(is_path, files)):
        notice(f"The options of {experiment.loader.label} are for files, and a frame was given.")
    return given


def _ids(experiment: Experiment, table: Table) -> Column | None:
    """The column that `data.id` names."""
    data = experiment.spec.data
    if data.id is None:
        return None
    with experiment.document.at("data", "id"):
        name = table.find(data.id)
        return read_ids(table, table.positions[name], name)


def _typed_by_role(
    experiment: Experiment, table: Table, ids: Column | None
) -> tuple[list[Column], Column, Column | None]:
    """The features, the target, and the splitter's column if it has one."""
    spec, document = experiment.spec, experiment.document
    with document.at("data", "target"):
        target_name = table.find(spec.data.target)
    with document.at("split"):
        wanted = experiment.splitter.options.get("column")
        split_names = [] if wanted is None else [table.find(wanted)]
    if ids and ids.name == target_name:
        raise document.error(("data", "id"), f"{ids.name!r} is the target, so it cannot be the id.")
    others = [] if experiment.splitter.options.get("feature") is True else split_names
    if ids:
        others = [*others, ids.name]
    names = _feature_names(experiment, table, target_name, others)
    named = {}
    for name in spec.encode.columns:
        with document.at("encode", "columns", name):
            if table.find(name) not in names:
                raise UserError(f"{name!r} is not a feature, so it takes no encoder.")
            named[table.find(name)] = name
    types = _stated_types(experiment, table, named)
    table.take_decimal_mark_from(
        table.positions[n] for n in (*names, target_name) if types.get(n) != "category"
    )
    features = type_columns(table, names, types)
    target = _type_target(experiment, table, target_name, types)
    split_by = type_columns(table, split_names, types)[0] if split_names else None
    if split_by and split_by.kind == "vector":
        raise document.error(("split",), f"{split_by.name!r} holds vectors, not groups.")
    for code, holders in missing_codes([*features, target]).items():
        notice(
            f"{table.name}: {code:.10g} in {listing(holders)} lies far from all other values. "
            f"If it marks a missing value, set the loader option `missing: [{code:.10g}]`."
        )
    features = screened(table, features, {*types}, {*(names if spec.data.features else named)})
    return features, target, split_by


def _feature_names(
    experiment: Experiment, table: Table, target: str, others: list[str]
) -> list[str]:
    data, document = experiment.spec.data, experiment.document
    key = "drop" if data.features is None else "features"
    listed = {}
    for index, name in enumerate(getattr(data, key)):
        with document.at("data", key, index):
            listed[table.find(name)] = index
            if key == "features" and target in listed:
                raise UserError(f"{target!r} is the target, and would give itself away. Remove it.")
    chosen = listed if key == "features" else (name for name in table.names if name not in listed)
    names = [name for name in chosen if name not in (target, *others)]
    if not names:
        raise document.error(("data", key), f"no column of {table.name} is left as a feature.")
    return names


def _stated_types(experiment: Experiment, table: Table, named: dict[str, str]) -> dict[str, Kind]:
    """`data.types`, and category or text for a column whose own encoders all take that."""
    types: dict[str, Kind] = {}
    for name, spelling in named.items():
        steps = experiment.steps("encoder", "encode", "columns", spelling)
        if all(step.plugin.accepts == "categorical" for step in steps):
            types[name] = "category"
        elif all(step.plugin.accepts == "text" for step in steps):
            types[name] = "text"
    for name, kind in experiment.spec.data.types.items():
        with experiment.document.at("data", "types", name):
            types[table.find(name)] = kind
    return types


def _type_target(experiment: Experiment, table: Table, name: str, types: dict[str, Kind]) -> Column:
    task = experiment.spec.data.task
    if holds_vectors(table.columns[table.positions[name]]) or types.get(name) in ("text", "vector"):
        with experiment.document.at("data", "target"):
            check_target_kind(type_columns(table, [name], types)[0])
    if task != "classification":
        stated: dict[str, Kind] = {name: "number"} if task and name not in types else types
        [target] = type_columns(table, [name], stated)
        with experiment.document.at("data", "target"):
            task = task or infer_task(target, experiment.implied_tasks())
    if task == "classification":
        return type_columns(table, [name], {name: "category"})[0]
    if experiment.spec.data.relabel or target.kind == "category":
        key = "relabel" if experiment.spec.data.relabel else "types"
        raise experiment.document.error(("data", key), "a regression target has no classes.")
    return target
