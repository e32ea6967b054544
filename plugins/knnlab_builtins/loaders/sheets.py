"""Spreadsheets, through calamine."""

from bisect import bisect
from datetime import timedelta
from io import BytesIO
from numbers import Real
from pathlib import Path
from typing import Any

from knnlab import Cells, UserError, notice
from knnlab_builtins.loaders.options import Count, Dates, Mark, Words
from knnlab_builtins.loaders.percent import as_percentage
from knnlab_builtins.loaders.titles import SAMPLE, count_titles, notice_cuts
from knnlab_builtins.loaders.workbook import check_area, no_workbook, prepared


def xlsx(
    path: Path,
    *,
    sheet: str | int | None = None,
    header: bool | None = None,
    names: Words | None = None,
    decimal: Mark | None = None,
    dates: Dates | None = None,
    missing: Words | None = None,
    skip: Count | None = None,
    footer: Count | None = None,
) -> Cells:
    """One sheet of an Excel or OpenDocument workbook, by name or by number from 1."""
    import python_calamine as calamine

    workbook = prepared(path)
    try:
        book = calamine.load_workbook(BytesIO(workbook.content))
        marked = workbook.marked and calamine.load_workbook(BytesIO(workbook.marked))
        sheets = _sheets(path.name, book, sheet)
        filled = {name: _rows(path, book, marked, name) for name in sheets}
    except calamine.CalamineError as error:
        raise no_workbook(path, error) from None
    largest, *others = [name for name in sheets if filled[name]] or sheets[:1]
    if others:
        largest = max(filled, key=lambda name: _count_values(filled[name]))
        notice(
            f"{path.name}: read its largest sheet, {largest!r}. "
            "The loader option `sheet` chooses another."
        )
    by_line = {workbook.lines[index]: row for index, row in filled[largest].items()}
    lines = [line for line in by_line if line > (skip or 0)]
    titles = 0
    if skip is None and lines:
        head = [["" if c is None else str(c).strip() for c in by_line[n]] for n in lines[:SAMPLE]]
        titles = count_titles(path.name, head, lines)
    notice_cuts(path.name, skip, footer)
    rows = [by_line[line] for line in lines[titles:]]
    options: Any = {"decimal": decimal, "dates": dates, "missing": missing}
    return Cells(rows, lines[titles:], header, names, footer, set_aside=lines[:titles], **options)


def _sheets(name: str, book: Any, wanted: str | int | None) -> list[str]:
    """The sheet that is `wanted`, or else the visible ones."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    every = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if not every:
        raise UserError(f"{name} has no sheet of cells.")
    if wanted is not None:
        known = {str(number): sheet.name for number, sheet in enumerate(every, 1)}
        known |= {sheet.name.strip().casefold(): sheet.name for sheet in every}
        if (key := str(wanted).strip().casefold()) in known:
            return [known[key]]
        listed = ", ".join(repr(sheet.name) for sheet in every)
        if len(every) != 1:
            raise UserError(f"{name} has no sheet {wanted!r}. Choose from {listed}.")
        notice(f"{name} has no sheet {wanted!r}, so its only one is read: {listed}.")
    visible = [sheet for sheet in every if sheet.visible == SheetVisibleEnum.Visible]
    return [sheet.name for sheet in visible or every]


def _rows(path: Path, book: Any, marked: Any, name: str) -> dict[int, list[Any]]:
    """A sheet's rows that hold anything, by their index, from its first column that does."""
    from python_calamine import CellError

    def value(cell: Any) -> Any:
        kind = type(cell)
        if kind is float:  # a workbook has no other kind of number
            return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
        if kind is str:
            return cell if cell.strip() else None
        return cell.value if kind is CellError else cell

    merges = path.suffix.lower() != ".ods"  # calamine has none to give for OpenDocument
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    if not sheet.height:
        return {}
    check_area(path, sheet.height, sheet.width)
    first_row, first_column = sheet.start
    grid = enumerate(sheet.to_python(preserve_errors=True), first_row)
    rows = {index: list(map(value, row)) for index, row in grid if _has_other_than("", row)}
    rows = {index: row for index, row in rows.items() if _has_other_than(None, row)}
    marks = marked.get_sheet_by_name(name, load_merged_cells=False).to_python() if marked else ()
    for index, row in enumerate(marks, first_row):
        for column, cell in enumerate(row):
            if type(cell) is timedelta and isinstance(held := rows[index][column], Real):
                rows[index][column] = as_percentage(float(held))
    indices = list(rows)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if merges else ():
        column = left - first_column
        if left == right and top in rows and 0 <= column < sheet.width:
            for index in indices[bisect(indices, top) : bisect(indices, bottom)]:
                rows[index][column] = rows[top][column]
    return rows


def _has_other_than(empty: str | None, row: list[Any]) -> bool:
    return any(row) or row.count(empty) < len(row)


def _count_values(rows: dict[int, list[Any]]) -> int:
    return sum(len(row) - row.count(None) for row in rows.values())
