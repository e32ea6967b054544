import zipfile
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from harness import PENGUINS, scores, sweep
from reading import Read, save

from knnlab import UserError
from knnlab.data.stored import from_format_1


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def test_a_sheet_is_found_among_notes_titles_margins_and_totals(tmp_path):
    rows = [[None, "Sales"], [], [None, "label", "n", "day"], [None, 1, 1.5, date(1970, 1, 2)], []]
    rows += [[None, "b", "2", datetime(1970, 1, 3, 12)], [None, "Total", 3.5]]
    path = workbook(tmp_path, Notes=[["x"], [7]], Data=rows)
    read = Read(path, types={"label": "category"})
    assert read.values == {"label": ["1", "b"], "n": [1.5, 2], "day": [1, 2.5]}
    assert read.table.where(1) == "t.xlsx:6" and "'Data'" in read.said
    assert Read(path, "xlsx", sheet="notes").values == {"x": [7]}
    assert Read(path, "xlsx", sheet="1").values == {"x": [7]}
    with pytest.raises(UserError, match="Choose from 'Notes', 'Data'"):
        Read(path, "xlsx", sheet="Other")


@pytest.mark.parametrize(
    ("cells", "message"),
    [([1.5, "#DIV/0!"], "'#DIV/0!'"), ([date(2024, 1, 1), 45000, date(2024, 1, 2)], "'45000'")],
)
def test_a_bad_cell_of_a_sheet_is_not_taken_for_a_value(tmp_path, cells, message):
    with pytest.raises(UserError, match=f"t.xlsx:3: {message}"):
        Read(workbook(tmp_path, Data=[["x", "y"], *([cell, 1] for cell in cells)]))


def test_merged_cells_hold_their_value_in_every_row(tmp_path):
    frame = pd.read_csv(PENGUINS).dropna()
    frame.set_index(["species", "island", "sex"]).to_excel(tmp_path / "t.xlsx")
    assert scores(sweep(tmp_path / "t.xlsx", target="species")) == scores(
        sweep(frame, target="species")
    )


def percent_workbook(folder, form):
    path = workbook(folder, Data=[["p", "y"], *([n / 100, n + 0.5] for n in range(0, 100, 5))])
    book = openpyxl.load_workbook(path)
    for [cell] in book.active["A2:A21"]:
        cell.number_format = form
    book.save(path)
    return path


@pytest.mark.parametrize("form", ["0%", "0.00%", "0.0%;[Red]-0.0%"])
def test_a_percentage_is_the_same_in_a_workbook_and_in_its_csv(tmp_path, form):
    text = save(tmp_path, "p,y\n" + "".join(f"{n}%,{n + 0.5}\n" for n in range(0, 100, 5)))
    sheet = percent_workbook(tmp_path, form)
    for trained, asked in (text, sheet), (sheet, text):
        assert sweep(trained, k=1).model.predict(asked)[8] == 40.5


@pytest.mark.parametrize("name", ["percent.xls", "excel_95.xls", "percent.xlsb"])
def test_binary_workbooks_show_their_percentages_too(name):
    # SheetJS wrote these, with the formats 0%, 0.0%;[Red]-0.0%, 0.0"%" and General.
    assert Read(Path(__file__).with_name("workbooks") / name).values == {
        "p": list(range(0, 100, 5)),
        "custom": pytest.approx([1.234 * (n - 3) for n in range(20)]),
        "quoted": [n / 100 for n in range(20)],
        "plain": [n / 100 for n in range(20)],
        "y": [n + 0.5 for n in range(20)],
    }


def test_a_duration_beside_percentages_stays_one(tmp_path):
    book = openpyxl.load_workbook(path := percent_workbook(tmp_path, "0%"))
    for row in range(2, 22):
        book.active.cell(row, 2, timedelta(hours=30))
    book.save(path)
    assert [values[8] for values in Read(path).values.values()] == [40, 30 * 3600]


def test_a_quoted_percent_sign_does_not_scale(tmp_path):
    assert Read(percent_workbook(tmp_path, '0.0"%"')).values["p"][8] == 0.4


def test_a_format_1_model_reads_a_workbooks_percentages_as_it_did(tmp_path):
    old = {"levels": [], "ordered": False, "width": 2, "blanks": [], "unit": "", "kind": "number"}
    old |= dict.fromkeys(["decimal", "separator", "dates"])
    columns = [old | {"name": name, "position": index} for index, name in enumerate("py")]
    arrays = dict.fromkeys(["column_0", "column_1"], np.zeros(1)) | {"rows": np.arange(1)}
    data = from_format_1({"table": "t.xlsx", "columns": columns, "classes": None}, arrays)
    assert Read(percent_workbook(tmp_path, "0%"), schema=data.schema).values["p"][8] == 0.4


def opendocument(folder, *rows):
    spaces = (
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"'
        for n in ("office", "table", "text")
    )
    with zipfile.ZipFile(folder / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {' '.join(spaces)}><office:body><office:spreadsheet>"
            f'<table:table table:name="S">{"".join(rows)}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return folder / "t.ods"


def test_opendocument_has_percentages_and_far_stray_cells_too(tmp_path):
    cell = "<table:table-cell {}><text:p>{}</text:p></table:table-cell>"
    row = f"<table:table-row>{cell}</table:table-row>"
    shares = (f'office:value-type="percentage" office:value="{n}"' for n in (0.07, 0.4))
    gap = '<table:table-row table:number-rows-repeated="1048570">'
    gap += "<table:table-cell/></table:table-row>"
    text = 'office:value-type="string"'
    rows = (
        row.format(text, "p"),
        *(row.format(s, "shown") for s in shares),
        gap,
        row.format(text, " "),
    )
    assert Read(opendocument(tmp_path, *rows)).values == {"p": [7, 40]}


def test_a_far_stray_cell_moves_no_line_and_no_merge(tmp_path):
    path = workbook(tmp_path, Data=[[], ["g", None, "x"], ["a", None, 1], [], [None, None, 2]])
    book = openpyxl.load_workbook(path)
    book.active.merge_cells("A3:A5")
    book.active["XFD1048576"] = " "
    book.save(path)
    read = Read(path)
    assert (read.values, read.table.where(1)) == ({"g": ["a", "a"], "x": [1, 2]}, "t.xlsx:5")
