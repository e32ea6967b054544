"""Spreadsheets, through calamine."""

from io import BytesIO
from pathlib import Path
from typing import Any

from knnlab import Cells, UserError, notice
from knnlab_builtins.loaders.options import Count, Dates, Mark, Words
from knnlab_builtins.loaders.titles import SAMPLE, count_titles, notice_cuts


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

    content = BytesIO(path.read_bytes())
    merges = path.suffix.lower() != ".ods"  # calamine has none to give for OpenDocument
    try:
        book = calamine.CalamineWorkbook.from_filelike(content)
        found = _sheet(path.name, book, sheet, merges)
        grid = found.to_python(False, preserve_errors=True) if found.height else []
    except calamine.CalamineError as error:
        raise UserError(
            f"{path.name} is no workbook: {error}. Save it again, or name its `loader`."
        ) from None

    for (top, left), (bottom, right) in found.merged_cell_ranges if merges else ():
        for row in grid[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = grid[top][left : left + 1]

    def value(cell: Any) -> Any:
        if isinstance(cell, float):  # a workbook has no other kind of number
            return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
        if isinstance(cell, calamine.CellError):
            return cell.value
        return None if isinstance(cell, str) and not cell.strip() else cell

    numbered = {line: list(map(value, row)) for line, row in enumerate(grid, 1)}
    lines = [n for n, row in numbered.items() if n > (skip or 0) and row.count(None) < len(row)]
    if skip is None and lines:
        head = [numbered[line] for line in lines[:SAMPLE]]
        texts = [["" if cell is None else str(cell).strip() for cell in row] for row in head]
        lines = lines[count_titles(path.name, texts, lines[:SAMPLE]) :]
    notice_cuts(path.name, skip, footer)
    margin = found.start[1] if found.start else 0
    rows = [numbered[line][margin:] for line in lines]
    return Cells(rows, lines, header, names, footer, decimal=decimal, dates=dates, missing=missing)


def _sheet(name: str, book: Any, wanted: str | int | None, merges: bool) -> Any:
    """Unless one is `wanted`, the visible sheet with the most cells: others tend to be notes."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    every = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        known = {str(number): sheet.name for number, sheet in enumerate(every, 1)}
        known |= {sheet.name.strip().casefold(): sheet.name for sheet in every}
        if (key := str(wanted).strip().casefold()) in known:
            return book.get_sheet_by_name(known[key], load_merged_cells=merges)
        listed = ", ".join(repr(sheet.name) for sheet in every)
        if len(every) != 1:
            raise UserError(f"{name} has no sheet {wanted!r}. Choose from {listed}.")
        notice(f"{name} has no sheet {wanted!r}, so its only one is read: {listed}.")
    visible = [sheet for sheet in every if sheet.visible == SheetVisibleEnum.Visible]
    sheets = [book.get_sheet_by_name(s.name, load_merged_cells=merges) for s in visible or every]
    if not sheets:
        raise UserError(f"{name} has no sheet of cells.")
    largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if sum(sheet.height > 0 for sheet in sheets) > 1:
        notice(
            f"{name}: read its largest sheet, {largest.name!r}. "
            "The loader option `sheet` chooses another."
        )
    return largest
