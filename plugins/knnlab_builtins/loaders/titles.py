"""Tell a table from the titles and notes that people put above it."""

from collections.abc import Sequence

import knnlab  # its `cell_kind` imports Arrow, and so is looked up only when it is needed
from knnlab import notice

SAMPLE = 100  # rows that show a file's layout
_MOST_TITLES = 30


def has_number(row: Sequence[str]) -> bool:
    return any(knnlab.cell_kind(cell) == "number" for cell in row)


def count_titles(name: str, rows: Sequence[Sequence[str]], lines: Sequence[int]) -> int:
    """How many of a file's first `rows` (of trimmed cells) precede its table."""
    filled = [[cell for cell in row if cell] for row in rows]
    usual = sorted(map(len, filled))[len(rows) * 3 // 4]
    start = 0
    for index, cells in enumerate(filled[: min(_MOST_TITLES, len(rows) - 1)]):
        if len(cells) >= max(2, usual - 1) and _could_be_header(cells):
            widest = max(map(len, filled[:index]), default=0)
            # Notes such as `Year,2024` can be as wide as a narrow table, but a gap follows them.
            set_off = widest < len(cells) or lines[index] > lines[index - 1] + 1
            notes = widest <= 2 and set_off and has_number(rows[index + 1])
            if (notes or 2 * widest <= len(cells)) and all(map(_could_be_title, rows[:index])):
                start = index
        elif index == start and len(cells) == 1 and _could_be_title(rows[index]):
            # `red,,` could as well be a row with two values missing.
            prose = " " in cells[0] or lines[index + 1] > lines[index] + 1
            if len(rows[index]) < usual or (usual > 2 and prose):
                start += 1
    if start:
        notice(
            f"{name}:{lines[start]}: the table is taken to start here, below "
            f"{''.join(filled[0][:1])[:40]!r}. The loader option `skip` overrides that."
        )
    return start


def _could_be_header(cells: Sequence[str]) -> bool:
    return all(knnlab.cell_kind(cell) in ("text", "date") for cell in cells)


def _could_be_title(row: Sequence[str]) -> bool:
    """Not if it starts with a number, or is `,price`, as pandas heads an index and one column."""
    return not has_number([cell for cell in row if cell][:1]) and (len(row) != 2 or bool(row[0]))


def notice_cuts(name: str, skip: int | None, footer: int | None) -> None:
    """These options also apply to test files and new rows, where they may cut off real rows."""
    if skip:
        notice(f"{name}: it is read from line {skip + 1}, as the loader option `skip` says.")
    if footer:
        notice(f"{name}: rows at its end are left out, as the option `footer: {footer}` says.")
