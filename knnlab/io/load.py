"""From a path or a frame to a `Table`, through the loader that suits it."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from knnlab.errors import PluginError, UserError, suggest
from knnlab.io.arrange import Layout, arrange
from knnlab.io.frames import unpack
from knnlab.io.table import IN_MEMORY, Cells, Table
from knnlab.plugins import options
from knnlab.plugins.plugin import Plugin, Step
from knnlab.plugins.registry import Registry


def load_table(
    source: Any, registry: Registry, loader: Step | None = None, trained: Layout | None = None
) -> Table:
    """Read a file, or take a frame, an array, a dict of columns or a list of rows.

    `trained` is the training table's layout, where `source` is a test file or new rows.
    """
    if isinstance(source, str | os.PathLike):
        return _from_file(Path(source), registry, loader, trained)
    try:
        names, columns = unpack(source)
    except (TypeError, pa.ArrowException) as error:
        raise UserError(
            f"cannot use the data: {error}. "
            "Give a path, a frame, a 2-D array, a dict of columns or a list of rows."
        ) from None
    kind = "values" if isinstance(source, list) else "array" if names is None else "frame"
    return arrange(f"the {kind}", names, columns, IN_MEMORY, trained)


def _from_file(
    path: Path, registry: Registry, loader: Step | None, trained: Layout | None
) -> Table:
    loader = loader or options.step(registry, "loader", by_suffix(path, registry).name)
    try:
        result = loader(path)
    except PluginError as error:
        if isinstance(error.__cause__, OSError) and (why := _unreadable(path)):
            raise UserError(f"cannot read {path}: {why}") from None
        raise
    cells = result if isinstance(result, Cells) else Cells(result)
    try:
        names, columns = unpack(cells.table)
        if cells.lines is not None and len(columns) and len(cells.lines) != len(columns[0]):
            raise TypeError("`lines` must give one line for each row")
    except (TypeError, pa.ArrowException) as error:
        raise PluginError(
            f"{loader.plugin} did not return a table: {error}. "
            "Return a dict of columns, or anything else that pyarrow.table() accepts."
        ) from None
    return arrange(path.name, names, columns, replace(cells, table=None), trained)


def by_suffix(path: Path, registry: Registry) -> Plugin:
    """The loader with the longest suffix that fits; among equals, the one registered last."""
    name = path.name.lower()
    fits = [(len(s), p) for p in registry.of_kind("loader") for s in p.suffixes if name.endswith(s)]
    return max(fits[::-1], key=lambda fit: fit[0])[1] if fits else registry.default("loader")


def _unreadable(path: Path) -> str | None:
    try:
        path.open("rb").close()
    except FileNotFoundError:
        nearby = sorted(other.name for other in path.parent.glob("*.*"))
        hint = suggest(path.name, nearby)
        return "there is no such file." + f" {hint}" * hint.startswith("Did")
    except OSError as error:
        return f"{(error.strerror or str(error)).lower()}."
    return None
