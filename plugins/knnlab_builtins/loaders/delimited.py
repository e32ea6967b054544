"""Delimited text, as programs, spreadsheets and people write it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from knnlab import Cells, UserError, notice
from knnlab_builtins.loaders.files import text_blocks
from knnlab_builtins.loaders.options import Count, Dates, Mark, Words
from knnlab_builtins.loaders.parser import Parser
from knnlab_builtins.loaders.records import Records, Scan
from knnlab_builtins.loaders.titles import SAMPLE, count_titles, has_number, notice_cuts

_ORANGE_TYPES = {"c", "d", "s", "t", "continuous", "discrete", "string", "time", "basket"}
_ORANGE_ROLES = re.compile(r"(?:(?:class|meta|ignore|weight|[cmiw]|\S+=\S+) ?)*")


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
    notice_cuts(path.name, skip, footer)
    scan = Scan(path.name, separator, skip or 0, comment, quotes)
    blocks = scan.records(text_blocks(path, encoding))
    if (first := next(blocks, None)) is None:
        raise UserError(f"{path.name} is empty.")
    first = _from_header(scan, first, find_titles=skip is None)
    parser = Parser.of(path.name, scan.dialect, first)
    blocks = chain([first], blocks)
    # A footer is cut before it is parsed, since it seldom has as many cells as a row.
    for records in _without_last(list(blocks), footer) if footer else blocks:
        yield Cells(
            partial(parser.table, records),
            records.lines,
            header,
            names,
            footer=None if footer is None else 0,
            separator=scan.dialect.separator,
            decimal=decimal,
            dates=dates,
            missing=parser.missing(records) if missing is None else missing,
            set_aside=records.set_aside,
        )


def _without_last(blocks: list[Records], rows: int) -> list[Records]:
    while len(blocks) > 1 and rows >= len(blocks[-1]):
        rows -= len(blocks.pop())
    return [*blocks[:-1], blocks[-1].first(max(1, len(blocks[-1]) - rows))]


def _from_header(scan: Scan, records: Records, find_titles: bool) -> Records:
    """The first block without the titles above its table, and with its first record mended."""
    head, lines = records.head(SAMPLE), records.lines[:SAMPLE].tolist()
    rows = scan.dialect.rows(head)
    start = count_titles(scan.name, rows, lines) if find_titles else 0
    wide = [lines[index] for index in range(start) if len(rows[index]) == len(rows[start])]
    body = start + 1 + _count_orange_rows(scan.name, rows[start + 1 :], lines[start + 1 :])
    header = head[start]
    if scan.comment is None:
        header = re.sub(r"^# (?!of\b)", "", header)
    header = _mended(scan, header, head[body:], rows[body:])
    records = records.headed(header, lines[start], body)
    return replace(records, set_aside=wide + records.set_aside)


def _mended(scan: Scan, header: str, records: list[str], rows: list[list[str]]) -> str:
    """Give the first record the others' width, where the difference is known to be harmless."""
    if len(set(map(len, rows))) != 1:
        return header
    separator, [names] = scan.dialect.separator, scan.dialect.rows([header])
    extra = len(rows[0]) - len(names)
    if extra > 0 and not any(cell for row in rows for cell in row[len(names) :]):
        return header + separator * extra
    if extra < 0 and not any(names[extra:]) and len(rows) > 1:
        return header.rsplit(separator, -extra)[0]
    # R's write.table starts each row with its number or a quoted label, and names neither.
    labels = [row[0] for row in rows]
    counted = labels == [str(number) for number in range(1, len(rows) + 1)]
    quoted = len(set(labels)) == len(rows) and all(r.startswith('"') for r in [header, *records])
    if extra == 1 and len(rows) > 1 and (counted or quoted) and not has_number(names):
        notice(f"{scan.name}: its unnamed first column is taken as 'row.names'.")
        return f"row.names{separator}{header}"
    return header


def _count_orange_rows(name: str, rows: list[list[str]], lines: list[int]) -> int:
    """Orange's .tab files give each column's type, and then its role, under the header."""
    if ".tab" not in name.lower() or len(rows) < 2:
        return 0
    types, roles = rows[:2]
    others = [cell for cell in types if cell not in _ORANGE_TYPES]
    if others == types or any(cell and " " not in cell for cell in others):  # not a list of levels
        return 0
    has_roles = all(map(_ORANGE_ROLES.fullmatch, roles))
    if not has_roles and lines[1] == lines[0] + 1:  # not even an empty row of roles
        return 0
    notice(
        f"{name}:{lines[0]}: Orange's types and roles are left out. "
        "The spec says which columns are the target and the features."
    )
    return 2 if has_roles else 1
