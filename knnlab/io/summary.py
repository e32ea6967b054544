"""Find the totals and averages that a spreadsheet keeps below its rows."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import UserError, count
from knnlab.io.cells import NotCells, is_text
from knnlab.io.column import Column
from knnlab.io.infer import starts_with_words
from knnlab.io.numbers import decimal_mark, read_numbers
from knnlab.io.numerals import unparsed
from knnlab.io.table import Table
from knnlab.notices import collecting, notice

_TAIL = 8  # rows in which a summary may start
_BEFORE = 20  # rows above those, which show the usual size of a value
_COLUMNS = 20  # that are looked at
_ENOUGH = 10  # values, for their sum to be no coincidence
_LABEL = re.compile(r"\b(totals?|sum|summe|gesamt|totale|totaal|average|avg|mean)\b", re.IGNORECASE)
_TOTAL = re.compile(r"\s*((grand|overall) )?totals?:?\s*", re.IGNORECASE)


def without_summary(table: Table) -> Table:
    """Leave off the end a summary that the rows bear out, and all that follows it."""
    rows = _summary_rows(table)
    if not rows:
        return table
    which = "row holds totals, and is" if rows == 1 else f"{rows} rows sum up, and are"
    table.guess(f"its last {which} left out", "footer: 0")
    return table.part(0, len(table) - rows)


def check_no_summary(table: Table, levels: Collection[str]) -> None:
    """A guess takes no row from a table to predict, so stop at one that says it is a summary.

    `levels` holds the training table's categories, which are no labels of a summary.
    """
    summary = 0 if table.first_row else _summary_rows(table)
    for rows, label in _labels(table):
        if label.strip() not in levels and (rows == summary or _TOTAL.fullmatch(label)):
            raise UserError(
                f"{table.where(len(table) - rows)}: this row says {label.strip()!r}, so it may be "
                f"a summary and no row to predict. Remove it; or set the loader option "
                f"`footer: {rows}` to leave out the last {count(rows, 'row')}, or `footer: 0` to "
                "predict them all."
            )
    if summary:
        notice(
            f"{table.where(len(table) - summary)}: this row holds the sums of those above it, "
            "and is predicted like any other."
        )


def _labels(table: Table) -> Iterator[tuple[int, str]]:
    """The last rows that say Total or the like, counted from the end, each with that cell."""
    end = table.part(max(0, len(table) - _TAIL - _BEFORE), len(table))
    texts = [unparsed(cells).to_pylist() for cells in end.columns[:_COLUMNS] if is_text(cells)]
    for rows in range(min(_TAIL, len(table) - 1), 0, -1):
        for cells in texts:
            if _LABEL.search(cells[-rows] or "") and cells[-rows] not in cells[:-rows]:
                yield rows, cells[-rows]


def _summary_rows(table: Table) -> int:
    """How many rows there are from the start of a summary to the end; 0 without one."""
    decimal_mark(table)  # which its first rows settle for the last ones too
    labelled = dict(_labels(table))
    sizes = np.abs(_numbers(table.part(max(0, len(table) - _TAIL - _BEFORE), len(table))))
    suspects = [
        rows
        for rows in range(min(_TAIL, len(table) - 2), 0, -1)
        if rows in labelled or (len(table) - rows >= _ENOUGH and _stands_out(sizes, rows))
    ]
    numbers = _numbers(table) if suspects else sizes
    for rows in suspects:
        row, above = numbers[:, -rows], numbers[:, :-rows]
        if rows in labelled:
            if _has_sum_or_means(row, above):
                return rows
            if _is_exact_sums(2 * row, above):
                raise UserError(
                    f"{table.where(len(table) - rows)}: this total is half the sum of the rows "
                    "above it, so they include subtotals. Remove those."
                )
        elif _is_exact_sums(row, above):
            below = numbers[:, len(table) - rows + 1 :].T
            if all(np.isnan(other).all() or _has_sum_or_means(other, above) for other in below):
                return rows
    return 0


def _stands_out(sizes: Array, rows: int) -> bool:
    """Whether the row so far from the end has a value more than twice any above it."""
    largest = np.fmax.reduce(sizes[:, :-rows], axis=1)
    return bool(((sizes[:, -rows] > 2 * largest) & (largest > 0)).any())


def _is_exact_sums(row: Array, above: Array) -> bool:
    """Whether every number of `row` is its column's sum, which a row without a label needs."""
    given = ~np.isnan(row) & (row != 0)
    terms = (np.abs(above) > 0).sum(axis=1)
    exact = np.isclose(row, np.nansum(above, axis=1), rtol=1e-6, atol=0) & (terms > 1)
    return bool((given.sum() > 1 or terms[given].sum() >= _ENOUGH) and exact[given].all())


def _has_sum_or_means(row: Array, above: Array) -> bool:
    """Whether `row` holds one column's sum or two columns' means, which do for a labelled row."""
    given = ~np.isnan(row) & (row != 0)
    sums = np.nansum(above, axis=1)
    several = (np.abs(above) > 0).sum(axis=1) > 1  # one value is its own sum
    if (np.isclose(row, sums, rtol=1e-3, atol=0) & given & several).any():
        return True
    means = sums / np.maximum((~np.isnan(above)).sum(axis=1), 1)
    varied = given & (np.fmax.reduce(above, axis=1) > np.fmin.reduce(above, axis=1))
    found = (np.isclose(row, means, rtol=1e-3, atol=0) & varied).sum()
    return bool(found >= np.clip(varied.sum(), 1, 2))


def _numbers(table: Table) -> Array:
    """(columns, rows) of the first columns, with NaN for whatever is no number."""
    found = np.full((min(len(table.names), _COLUMNS), len(table)), np.nan)
    for index in range(len(found)):
        if len(table) <= _TAIL + _BEFORE and starts_with_words(table.columns[index]):
            continue
        # Only the columns that are used deserve notices and errors.
        with collecting(), suppress(UserError, NotCells):
            found[index] = read_numbers(table, index, Column("", "category", None))[0].values
    return found
