"""Find the table in a grid of cells: its names, and what is no row or column of it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow.compute as pc

from knnlab.errors import UserError, count, listing
from knnlab.io.cells import as_cells, as_text, is_plain, is_text
from knnlab.io.column import as_number
from knnlab.io.frames import Grid
from knnlab.io.header import Layout, has_header, row_of, texts, units_row
from knnlab.io.limits import check_width
from knnlab.io.numerals import unparsed
from knnlab.io.summary import check_no_summary, without_summary
from knnlab.io.table import Cells, Table, name_key
from knnlab.notices import notice


def arrange(name: str, grid: Grid, options: Cells, trained: Layout | None) -> Table:
    """The table that a grid holds, with any footer still on it.

    `options` is what its loader said. `trained` is the training table's layout, for a later one.
    """
    if not len(grid.columns):
        raise UserError(f"{name} is empty.")
    check_width(len(grid.columns))
    lines = None if options.lines is None else np.asarray(options.lines)
    header = grid.names
    units: list[str] = []
    if header is None:
        header, units = _header_rows(name, grid.columns, options.header, trained)
    columns = grid.columns
    if grid.names is None and header is not None:
        start = 2 if units else 1
        columns = [column[start:] for column in columns]
        lines = None if lines is None else lines[start:]
    if not (isinstance(columns, np.ndarray) and is_plain(columns.dtype)):
        columns = [as_cells(column) for column in columns]
    names = header
    if lines is not None:
        names, columns = _without_margins(names, columns, trained)
    own_names = names
    if options.names and (not trained or _needs_names(names, len(columns), options.names, trained)):
        names = _stated_names(name, options.names, len(columns))
    named = names is not None and names != list(range(len(names)))  # pandas's names for no names
    labels = list(_numbered(len(columns))) if names is None else _labels(name, names)
    unnamed_first = labels[:1] if names and names[0] == "" else ()
    table = Table(
        name, labels, columns, named, lines, options, grid.saved_index, unnamed_first, units, header
    )
    if options.header is None and not named and not trained:
        table.guess(f"it seems to have no header, so its columns are c1 to {labels[-1]}", "header")
    if own_names and lines is not None:
        _check_header_once(table, own_names)
    if trained and trained.keep_rows:
        _check_none_set_aside(table, header_is_here=grid.names is None and header is not None)
    return table


def without_footer(table: Table, trained: Layout | None) -> Table:
    """Leave off the rows that the option `footer` counts or, without it, a summary."""
    footer = table.options.footer
    if footer is not None:
        return table.part(0, max(0, len(table) - footer)) if footer else table
    if trained and trained.keep_rows:
        check_no_summary(table, trained.levels)
        return table
    return without_summary(table)


def side_by_side(tables: Sequence[Table]) -> Table:
    """One table from several with the same rows."""
    name = " + ".join(table.name for table in tables)
    if len(set(map(len, tables))) > 1:
        sizes = ", ".join(f"{table.name} has {len(table):,}" for table in tables)
        raise UserError(f"files side by side need the same number of rows, but {sizes}.")
    owners: dict[str, str] = {}
    for table in tables:
        if both := [column for column in table.names if column in owners]:
            raise UserError(
                f"{owners[both[0]]} and {table.name} both have a column {both[0]!r}. Rename one."
            )
        owners |= dict.fromkeys(table.names, table.name)
    with_text = next((table for table in tables if any(map(is_text, table.columns))), tables[0])
    return Table(
        name,
        list(owners),
        [column for table in tables for column in table.columns],
        options=replace(with_text.options, lines=None),
        saved_index=[column for table in tables for column in table.saved_index],
        unnamed_first=[column for table in tables for column in table.unnamed_first],
    )


def _header_rows(
    name: str, columns: Any, stated: bool | None, trained: Layout | None
) -> tuple[list[Any] | None, list[str]]:
    """The names in a grid's first row, if it has them, and any units in its second."""
    if stated is False or not len(columns[0]):
        return None, []
    if stated:
        return row_of(columns, 0), []
    if not has_header(name, columns, trained):
        return None, []
    if units := units_row(columns, trained):
        notice(
            f"{name}: the row under the header holds units, and is left out. "
            "The loader option `header: true` overrides that."
        )
    return row_of(columns, 0), units


def _check_header_once(table: Table, header: list[Any]) -> None:
    """Files that were joined end to end repeat their header among the rows."""
    header = list(map(str, header))
    may_be_a_row = all(map(str.isdecimal, header))  # `0,1,2` may recur by chance
    if len(header) < 2 or not len(table) or may_be_a_row or not all(map(is_text, table.columns)):
        return
    words = [index for index, name in enumerate(header) if name and as_number(name) is None]
    index = words[0] if words else len(header) - 1
    cells = unparsed(table.columns[index]) if words else as_text(table.columns[index])
    repeats = pc.indices_nonzero(pc.equal(cells, header[index]))
    for row in repeats[:100].to_pylist():
        if row_of(table.columns, row) == header:
            raise UserError(
                f"{table.where(row)}: the header is repeated here. Remove this line or, if the "
                "file has no header, set the loader option `header: false`."
            )


def _check_none_set_aside(table: Table, header_is_here: bool) -> None:
    """Only above a header is a line as wide as a row surely no row to predict."""
    lines = table.options.lines
    start = lines[0] if header_is_here and lines is not None else 0
    if doubtful := [line for line in table.options.set_aside if line > start]:
        raise UserError(
            f"{table.name}:{doubtful[0]}: this line could be a row to predict, or a title or a "
            "comment. Remove it, or say which with the loader option `skip` or `comment`."
        )


def _stated_names(table: str, names: Sequence[str], width: int) -> list[Any]:
    if len(names) != width:
        given = count(len(names), "name")
        raise UserError(f"{table} has {count(width, 'column')}, but `names` has {given}.")
    return list(names)


def _needs_names(own: list[Any] | None, width: int, stated: Sequence[str], trained: Layout) -> bool:
    """A later file takes the training file's stated names, unless it has them or other columns."""
    places = {name_key(str(name)): index for index, name in enumerate(own or ())}
    moved = any(places.get(name_key(name), index) != index for index, name in enumerate(stated))
    has_them = all(name_key(column.name) in places for column in trained.features)
    return width == len(stated) and not (moved or has_them)


@lru_cache(maxsize=8)
def _numbered(width: int) -> tuple[str, ...]:
    return tuple(f"c{number}" for number in range(1, width + 1))


def _labels(table: str, names: list[Any]) -> list[str]:
    """Trimmed names, with `c3` for a third column that has none, and `x_2` for a second `x`."""
    labels = [str(name).strip() or f"c{number}" for number, name in enumerate(names, 1)]
    "".join(labels).encode()  # half of a surrogate pair fails here, and not in some later message
    taken = set(labels)
    if len(taken) == len(labels):
        return labels
    last_number: dict[str, int] = {}
    for index, label in enumerate(labels):
        number = last_number.get(label, 0) + 1
        if number > 1:
            while f"{label}_{number}" in taken:
                number += 1
            labels[index] = f"{label}_{number}"
            taken.add(labels[index])
        last_number[label] = number
    repeated = [label for label, number in last_number.items() if number > 1]
    notice(f"{table} repeats the names {listing(repeated)}. Later ones end in _2, _3 and so on.")
    return labels


def _without_margins(
    names: list[Any] | None, columns: Any, trained: Layout | None
) -> tuple[list[Any] | None, Any]:
    """Drop columns with neither a name nor a value, which trailing separators leave behind."""
    if names is not None:
        keep = [i for i, name in enumerate(names) if name != "" or not _is_empty(columns[i])]
        return ([names[i] for i in keep], [columns[i] for i in keep]) if keep else (names, columns)
    widths = (1, len(trained.features), trained.width) if trained else (1,)
    width = len(columns)
    while width not in widths and _is_empty(columns[width - 1]):
        width -= 1
    return None, columns[:width]


def _is_empty(cells: Any) -> bool:
    if not is_text(cells):
        return getattr(cells, "null_count", 0) == len(cells)
    return not any(texts(cells[:9])) and not any(texts(pc.unique(as_text(cells))))
