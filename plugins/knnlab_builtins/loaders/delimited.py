"""Delimited text, as programs, spreadsheets and people write it."""

from pathlib import Path

from knnlab import Cells
from knnlab_builtins.loaders.files import read_utf8
from knnlab_builtins.loaders.options import Count, Dates, Mark, Words
from knnlab_builtins.loaders.titles import notice_cuts


def csv(
    path: Path,
    *,
    header: bool | None = None,
    names: Words | None = None,
    separator: str | None = None,
    decimal: Mark | None = None,
    dates: Dates | None = None,
    missing: Words | None = None,
    encoding: str | None = None,
    skip: Count | None = None,
    footer: Count | None = None,
    comment: str | None = None,
    quotes: bool = True,
) -> Cells:
    """Delimited text with any suffix, compressed or not. Options left out are guessed."""
    from knnlab_builtins.loaders.dialect import cells_and_blanks, table_records

    records = table_records(path.name, read_utf8(path, encoding), separator, skip, comment, quotes)
    notice_cuts(path.name, skip, footer)
    if footer:  # cut here, since a footer seldom has as many cells as a row
        records = records[: max(1, len(records) - footer)]
    table, blanks = cells_and_blanks(records)
    missing = blanks if missing is None else missing
    totals = None if footer is None else 0
    return Cells(
        table, records.lines, header, names, totals, records.separator, decimal, dates, missing
    )
