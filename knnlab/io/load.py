"""From a path or a frame to a `Table`, through the loader that suits it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from knnlab.errors import UserError, listing
from knnlab.io.arrange import arrange, side_by_side, without_footer
from knnlab.io.frames import Grid, unpack
from knnlab.io.header import Layout
from knnlab.io.limits import TooLarge, check_values
from knnlab.io.parts import blaming, read_parts, read_whole
from knnlab.io.table import IN_MEMORY, Cells, Table
from knnlab.notices import notice
from knnlab.plugins import options
from knnlab.plugins.plugin import Plugin, Step
from knnlab.plugins.registry import Registry


def load_table(
    source: Any, registry: Registry, loader: Step | None = None, trained: Layout | None = None
) -> Table:
    """Read a file or a dict of files, or take a frame, an array, or a dict or list of values.

    `trained` is the training table's layout, where `source` is a test file or new rows.
    """
    if is_path(source):
        return _from_file(Path(source), registry, loader, trained)
    if isinstance(source, Mapping) and source and all(map(is_path, source.values())):
        return _from_files(source, registry, loader, trained)
    with _worded("the data"):
        try:
            grid = unpack(source, by_value=bool(trained and trained.by_value))
        except (TypeError, pa.ArrowException) as error:
            raise UserError(
                f"cannot use the data: {error}. "
                "Give a path, a frame, a 2-D array, a dict of columns or a list of rows."
            ) from None
        kind = "values" if isinstance(source, list) else "array" if grid.names is None else "frame"
        return arrange(f"the {kind}", grid, IN_MEMORY, trained)


def load_parts(
    path: Path, registry: Registry, loader: Step | None, trained: Layout
) -> Iterator[Table]:
    """A file's table in the parts that its loader yields, each with the first part's columns."""
    loader = loader or _usual_loader(path, registry)
    with _worded(path.name):
        parts = read_parts(path, loader)
        first = table = _arranged(path, loader, next(parts), trained)
        for cells in parts:
            yield table
            first_row = table.first_row + len(table)
            table = _continued(first, loader, cells, trained, first_row)
        yield without_footer(table, trained)


def is_path(source: Any) -> bool:
    return isinstance(source, str | PathLike)


def by_suffix(path: Path, registry: Registry) -> Plugin:
    """The loader with the longest suffix that fits; among equals, the one registered last."""
    name = path.name.lower()
    fits = [(len(s), p) for p in registry.of_kind("loader") for s in p.suffixes if name.endswith(s)]
    return max(fits[::-1], key=lambda fit: fit[0])[1] if fits else registry.default("loader")


def _usual_loader(path: Path, registry: Registry) -> Step:
    return options.step(registry, "loader", by_suffix(path, registry).name)


def _from_file(
    path: Path,
    registry: Registry,
    loader: Step | None,
    trained: Layout | None,
    array_name: str | None = None,
) -> Table:
    """With `array_name`, a file that holds one array is one column of that name."""
    loader = loader or _usual_loader(path, registry)
    with _worded(path.name):
        cells = read_whole(path, loader)
        if _is_array(cells.table) and array_name:
            cells = replace(cells, table={array_name: cells.table})
        elif isinstance(cells.table, np.ndarray):
            check_values(cells.table.size)  # only vectors can stay in their file
        return without_footer(_arranged(path, loader, cells, trained), trained)


def _from_files(
    files: Mapping[Any, Any], registry: Registry, loader: Step | None, trained: Layout | None
) -> Table:
    """Files side by side. The loader is for those that no other loader claims by their suffix."""
    tables = []
    for name, file in files.items():
        usual = by_suffix(Path(file), registry)
        suits = loader and (
            usual is loader.plugin or not (usual.suffixes or loader.plugin.suffixes)
        )
        table = _from_file(Path(file), registry, loader if suits else None, trained, str(name))
        if len(table.names) == 1 and not table.named:
            table = replace(table, names=[str(name)])
        tables.append(table)
    return side_by_side(tables)


def _unpacked(loader: Step, cells: Cells) -> Grid:
    with blaming(loader):
        grid = unpack(cells.table)
        rows = len(grid.columns[0]) if len(grid.columns) else None
        if cells.lines is not None and rows not in (None, len(cells.lines)):
            raise TypeError("`lines` must give one line for each row")
    return grid


def _is_array(table: Any) -> bool:
    return isinstance(table, np.ndarray) and table.ndim > 0 and not table.dtype.names


def _arranged(path: Path, loader: Step, cells: Cells, trained: Layout | None) -> Table:
    if _is_array(cells.table) and cells.table.ndim == 1:
        cells = replace(cells, table={path.stem: cells.table})
    elif _is_array(cells.table) and cells.table.ndim != 2:
        raise UserError(
            f"{path.name} holds an array of the shape {cells.table.shape}, which is no table. To "
            "make each row a vector, name it beside its targets: "
            f"`path: {{x: {path.name}, y: ...}}`."
        )
    return arrange(path.name, _unpacked(loader, cells), replace(cells, table=None), trained)


def _continued(first: Table, loader: Step, cells: Cells, trained: Layout, first_row: int) -> Table:
    """A later part of the table that starts with `first`."""
    grid = _unpacked(loader, cells)
    grid = replace(grid, names=grid.names or first.header)
    table = arrange(first.name, grid, replace(cells, table=None, header=False), trained)
    if table.named and table.names != first.names:
        if new := [name for name in table.names if name not in first.positions]:
            notice(f"{first.name}: {listing(new)}, which its first rows lack, is left out.")
        found = dict(zip(table.names, table.columns, strict=True))
        columns = [found.get(name, pa.nulls(len(table))) for name in first.names]
        table = replace(table, names=first.names, columns=columns)
    return replace(table, first_row=first_row)


@contextmanager
def _worded(name: str) -> Iterator[None]:
    """Word the failures that a table of any format can meet."""
    try:
        yield
    except TooLarge as error:
        raise UserError(f"{name} {error}") from None
    except MemoryError:
        raise UserError(f"{name} does not fit in memory. Take a sample of its rows.") from None
    except UnicodeEncodeError as error:
        text = error.object[max(0, error.start - 20) : error.end + 20]
        raise UserError(
            f"{name}: the text {text!a} holds half of a surrogate pair, which is no character. "
            "Correct or remove it."
        ) from None
