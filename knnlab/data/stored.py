"""A dataset as plain JSON and arrays of numbers, which is how a saved model holds it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from knnlab.arrays import Array, RowView
from knnlab.data.dataset import Dataset
from knnlab.data.target import rarer_class
from knnlab.io.column import Column, Notation
from knnlab.io.dates import USUAL_FIRST_YEAR
from knnlab.io.schema import Schema
from knnlab.io.table import Table

Plain = Mapping[str, Any]
Arrays = Mapping[str, Array]


def to_stored(dataset: Dataset) -> tuple[dict[str, Any], dict[str, Array]]:
    """The arrays are called `rows`, or start with `column_`."""
    times = dataset.split_by if dataset.split_by and not dataset.split_by.coded else None
    optional = {"ids": dataset.ids, "split_by": times}
    columns = [*dataset.columns, *filter(None, optional.values())]
    names = [column.name for column in columns]
    schema = dataset.schema or Schema.of(Table(dataset.table.name, names, []), columns)
    plain = {
        "table": schema.name,
        "width": schema.width,
        "separator": schema.separator,
        "units": list(schema.units),
        "columns": [_described(column, schema.positions[column.name]) for column in columns],
        "last_columns": [role for role, column in optional.items() if column],
        "classes": None if dataset.classes is None else dataset.classes.tolist(),
        "positive": dataset.positive,
    }
    arrays = {"rows": dataset.rows}
    for index, column in enumerate(columns):
        arrays |= _arrays(column, f"column_{index}")
    return plain, arrays


def from_stored(plain: Plain, arrays: Arrays) -> Dataset:
    columns = [
        _column(described, arrays, f"column_{index}")
        for index, described in enumerate(plain["columns"])
    ]
    optional = {role: columns.pop() for role in reversed(plain["last_columns"])}
    ids, split_by = optional.get("ids"), optional.get("split_by")
    *features, target = columns
    schema = Schema(
        plain["table"],
        plain["width"],
        plain["separator"],
        {described["name"]: described["position"] for described in plain["columns"]},
        tuple(column.without_rows() for column in features),
        target.without_rows(),
        ids.name if ids else None,
        tuple(plain["units"]),
        split_by and split_by.without_rows(),
    )
    if (classes := plain["classes"]) is not None:
        classes = np.array(classes, object if isinstance(classes[0], str) else None)
    table = Table(schema.name, [], [])
    rows, positive = arrays["rows"], plain["positive"]
    return Dataset(table, rows, features, target, classes, ids, positive, schema, split_by)


def from_format_1(manifest: Plain, arrays: Arrays) -> Dataset:
    """Format 1 repeats the table's layout in each column.

    It read two-digit years as 1969 to 2068, and a workbook's 40% as 0.4.
    """
    from_workbook = manifest["table"].lower().endswith((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"))
    columns = []
    for old in manifest["columns"]:
        notation = Notation(
            old["blanks"], old["decimal"], old["unit"], old["dates"], USUAL_FIRST_YEAR
        )
        if from_workbook and old["kind"] == "number" and not old["unit"]:
            notation = replace(notation, unit="%", percent_as_fraction=True)
        columns.append({**old, "notation": asdict(notation)})
    layout = {key: columns[0][key] for key in ("width", "separator")}
    lacking: Plain = {"units": [], "last_columns": [], "positive": None}
    dataset = from_stored({**manifest, **layout, **lacking, "columns": columns}, arrays)
    return replace(dataset, positive=rarer_class(dataset.target))


def _described(column: Column, position: int) -> dict[str, Any]:
    return {
        "name": column.name,
        "kind": column.kind,
        "position": position,
        "levels": list(column.without_rows().levels),
        "ordered": column.ordered,
        "notation": asdict(column.notation) | {"missing": list(column.notation.missing)},
    }


def _arrays(column: Column, key: str) -> dict[str, Array]:
    if column.kind == "vector":
        return {key: column.values.base, f"{key}_rows": column.values.rows}
    if column.kind == "text":  # its texts are data, and may be large
        texts = json.dumps(column.levels, ensure_ascii=False).encode()
        return {key: column.values, f"{key}_texts": np.frombuffer(texts, np.uint8)}
    return {key: column.values}


def _column(described: Plain, arrays: Arrays, key: str) -> Column:
    values: Any = arrays[key]
    kind, levels = described["kind"], described["levels"]
    if kind == "vector":
        values = RowView(values, arrays[f"{key}_rows"])
    elif kind == "text":
        levels = json.loads(arrays[f"{key}_texts"].tobytes())
    notation = Notation(**described["notation"])
    notation = replace(notation, missing=tuple(notation.missing))
    return Column(described["name"], kind, values, tuple(levels), described["ordered"], notation)
