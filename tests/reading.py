"""Read tables the way a run does, and see their columns as plain lists."""

from functools import cache

import numpy as np
from knnlab_builtins.loaders import knnlab_register

from knnlab.io.infer import type_columns
from knnlab.io.load import load_table
from knnlab.io.schema import Schema
from knnlab.notices import collecting
from knnlab.plugins.options import step
from knnlab.plugins.registry import Registry

ROWS = [(f"g{i % 3}", 20 + i * 7 % 31, 100 + i * 13 % 47 + 0.5) for i in range(60)]
BODY = "".join(f"{g},{a},{y}\n" for g, a, y in ROWS)
ARFF = """% a comment
@RELATION r
@attribute 'the size' {small, 'very, big', NA} % another
@attribute n real
@attribute zip string
@attribute day date "dd/MM/yyyy"
@data
'very, big', 1.5, '10%', 02/01/1970
NA,?,'it\\'s',?
{1 4}
"""


@cache
def loaders():
    registry = Registry()
    knnlab_register(registry)
    return registry


def save(folder, content, name="t.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def plain(column):
    """A column's values as labels or numbers, with None for the missing ones."""
    if column.coded:
        return [column.levels[code] if code >= 0 else None for code in column.values]
    return [None if np.isnan(value) else value for value in column.values.tolist()]


class Read:
    """`source` loaded and typed or, given a training table's `schema`, read by that."""

    def __init__(self, source, loader=None, types=None, schema=None, **options):
        if loader or options:
            loader = step(loaders(), "loader", {loader or "csv": options})
        with collecting() as self.notices:
            if schema is None:
                self.table = load_table(source, loaders(), loader)
                self.columns = type_columns(self.table, self.table.names, types or {})
            else:
                self.table, self.columns = schema.read(source, loaders(), None, loader)
        self.said = "\n".join(self.notices)
        self.kinds = "".join(column.kind[0] for column in self.columns)

    def __getitem__(self, name):
        return next(column for column in self.columns if column.name == name)

    def schema(self, features=slice(None)):
        return Schema.of(self.table, self.columns[features])

    @property
    def values(self):
        return {column.name: plain(column) for column in self.columns}
