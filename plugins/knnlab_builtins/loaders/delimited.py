"""Delimited text, as programs, spreadsheets and people write it."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from knnlab import Cells
from knnlab_builtins.loaders.files import text_blocks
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
) -> Iterator[Cells]:
    """Delimited text with any suffix, compressed or not. Options left out are guessed."""
    from knnlab_builtins.loaders.scan import Scan  # which imports Arrow

    blocks = text_blocks(path, encoding)
    if footer:  # the end can be counted from only in a single block
        blocks = iter([b"".join(blocks)])
    notice_cuts(path.name, skip, footer)
    for part in Scan(path.name, separator, skip, footer, comment, quotes).parts(blocks):
        yield replace(
            part,
            header=header,
            names=names,
            decimal=decimal,
            dates=dates,
            missing=part.missing if missing is None else missing,
        )
