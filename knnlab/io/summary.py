"""Find the totals and averages that a spreadsheet keeps below its rows."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import UserError
from knnlab.io.column import Column
from knnlab.io.frames import NotCells, is_text
from knnlab.io.numbers import read_numbers
from knnlab.io.table import Inferred, Table
from knnlab.notices import collecting

_TAIL = 8  # rows in which a summary may start
_BEFORE = 20  # rows above those, which show the usual size of a value
_COLUMNS = 20  # that are looked at
_LABEL = re.compile(r"\b(totals?|sum|summe|gesamt|totale|totaal|average|avg|mean)\b", re.IGNORECASE)


def summary_rows(table: Table) -> int:
    """How many rows to leave off the end: a summary that the rows bear out, and all after it."""
    rows = len(table)
    end = replace(
        table, columns=[column[-_TAIL - _BEFORE :] for column in table.columns], inferred=Inferred()
    )
    texts = [cells.to_pylist() for cells in end.columns[:_COLUMNS] if is_text(cells)]
    sizes, whole = np.abs(_numbers(end)), None
    for cut in range(min(_TAIL, rows - 2), 0, -1):
        labelled = any(_LABEL.search(c[-cut] or "") and c[-cut] not in c[:-cut] for c in texts)
        largest = np.fmax.reduce(sizes[:, :-cut], axis=1)
        if labelled or (
            rows - cut >= 10 and ((sizes[:, -cut] > 2 * largest) & (largest > 0)).any()
        ):
            whole = _numbers(table) if whole is None else whole
            if _summarises(whole[:, -cut], whole[:, :-cut], labelled):
                which = "row holds totals, and is" if cut == 1 else f"{cut} rows sum up, and are"
                table.guess(f"its last {which} left out", "footer: 0")
                return cut
            if labelled and _summarises(2 * whole[:, -cut], whole[:, :-cut], False):
                raise UserError(
                    f"{table.where(rows - cut)}: this total is half the sum of the rows above it, "
                    "so they include subtotals. Remove those."
                )
    return 0


def _summarises(row: Array, above: Array, labelled: bool) -> bool:
    """With a label, one sum or two means will do. Without, it takes exact sums alone."""
    sums, given = np.nansum(above, axis=1), ~np.isnan(row) & (row != 0)
    several = (np.abs(above) > 0).sum(axis=1) > 1  # one value is its own sum
    if not labelled:
        exact = np.isclose(row, sums, rtol=1e-6, atol=0) & several
        many = (np.abs(above[given]) > 0).sum() >= 10  # so that a lone sum is no coincidence
        return bool((given.sum() > 1 or many) and exact[given].all())
    means = sums / np.maximum((~np.isnan(above)).sum(axis=1), 1)
    varied = given & (np.fmax.reduce(above, axis=1) > np.fmin.reduce(above, axis=1))
    is_sum, is_mean = (np.isclose(row, values, rtol=1e-3, atol=0) for values in (sums, means))
    return bool(
        (is_sum & given & several).any() or (is_mean & varied).sum() >= min(max(varied.sum(), 1), 2)
    )


def _numbers(table: Table) -> Array:
    """(columns, rows) of the first columns, with NaN for whatever is no number."""
    found = np.full((min(len(table.names), _COLUMNS), len(table)), np.nan)
    for index in range(len(found)):
        # Only the columns that are used deserve notices and errors.
        with collecting(), suppress(UserError, NotCells):
            found[index] = read_numbers(table, index, Column("", "category", np.empty(0)))[0].values
    return found
