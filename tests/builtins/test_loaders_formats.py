import gzip
import random
import zipfile
from datetime import date, datetime, timedelta
from pathlib import Path

import dask.dataframe
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import PENGUINS, scores, sweep
from reading import Read, plain, save
from scipy.io.arff import loadarff
from shared_data import shared
from sklearn.datasets import load_iris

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


def test_parquet_keeps_types_and_order_but_not_row_labels(tmp_path):
    size = pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"x": [1.5, None], "size": size, "day": [date(1970, 1, 5), None]})
    frame.set_axis(["p", "q"]).to_parquet(tmp_path / "t.parquet")
    read = Read(tmp_path / "t.parquet")
    assert read.values == {"x": [1.5, None], "size": ["low", "high"], "day": [4, None]}
    assert (read["size"].levels, read["size"].ordered) == (("low", "mid", "high"), True)


@pytest.mark.parametrize(
    "text", ['{"a": 1.10, "b": "x"}\n\n{"a": 1.1}\n', '[{"a": 1.10,\n"b": "x"},\n{"a": "1.1"}]']
)
def test_json_rows_keep_their_lines_and_their_spelling(tmp_path, text):
    read = Read(save(tmp_path, gzip.compress(text.encode()), "t.jsonl.gz"), types={"a": "category"})
    assert read.values == {"a": ["1.10", "1.1"], "b": ["x", None]}
    assert read.table.where(1) == ("t.jsonl.gz, row 1" if text[0] == "[" else "t.jsonl.gz:3")


ARFF = """% a comment
@RELATION r
@attribute 'the size' {small, 'very, big', NA} % another
@attribute n real
@attribute zip string
@attribute day date "dd/MM/yyyy"
@data
'very, big', 1.5, '10%', 02/01/1970
NA,?,'it\\'s',?
{1 4}
"""


def test_arff_has_declared_levels_quotes_dates_and_sparse_rows(tmp_path):
    read = Read(save(tmp_path, ARFF, "t.arff"))
    assert read.values == {
        "the size": ["very, big", "NA", "small"],
        "n": [1.5, None, 4],
        "zip": ["10%", "it's", None],
        "day": [1, None, None],
    }
    assert read["the size"].levels == ("small", "very, big", "NA") and read["the size"].ordered
    assert read.table.where(2) == "t.arff:10" and not read.notices


@pytest.mark.parametrize("name", ["labor", "ionosphere", "weather.nominal", "cpu.with.vendor"])
def test_arff_agrees_with_scipy(name):
    path = shared(f"weka/{name}.arff")
    records, _ = loadarff(path)
    for column, field in zip(Read(path).columns, records.dtype.names, strict=True):
        if column.kind == "number":
            np.testing.assert_array_equal(column.values, records[field])
        else:
            assert [v or "?" for v in plain(column)] == [
                v.decode().strip("'") for v in records[field]
            ]


def test_numpy_files_hold_a_matrix_records_or_several_arrays(tmp_path):
    matrix = np.array([[1, 2], [3, 4]], ">i4")
    np.save(tmp_path / "m.npy", matrix)
    np.save(tmp_path / "r.npy", np.array([(1.5, b"a")], [("x", "f4"), ("y", "S1")]))
    np.savez(tmp_path / "t.npz", X=matrix, y=["a", "b"], other=[1, 2, 3])
    assert Read(tmp_path / "m.npy").values == {"c1": [1, 3], "c2": [2, 4]}
    assert Read(tmp_path / "r.npy").values == {"x": [1.5], "y": ["a"]}
    chosen = Read(tmp_path / "t.npz", "numpy", arrays=["X", "y"])
    assert chosen.values == {"X_1": [1, 3], "X_2": [2, 4], "y": ["a", "b"]}
    with pytest.raises(UserError, match=r"other is \(3,\)"):
        Read(tmp_path / "t.npz")


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[{}, 1]], object))
    with pytest.raises(UserError, match="pickled"):
        Read(tmp_path / "t.npy")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.arff", ARFF.replace("NA,?", "tiny,?"), "t.arff:9: 'tiny' in column 'the size'"),
        ("t.arff", ARFF.replace("1.5", "1,5"), "t.arff:8: this row has 5 values"),
        ("t.arff", "a,b\n1,2\n", "t.arff:1: expected @attribute"),
        ("t.jsonl", '{"a": 1}\n{"a": }\n', "t.jsonl:2: not valid JSON"),
        ("t.jsonl", '{"a": 1}\n[1]\n', "t.jsonl:2: a row must be an object"),
        ("t.json", '[{"a": 1},\n', "cut short"),
        ("t.jsonl", '{"a": {"b": 2}, "c": 1}\n', "column 'a' holds values of the type struct"),
        ("t.parquet", "a,b\n1,2\n", "cannot be read as Parquet"),
        ("t.xlsx", "a,b\n1,2\n", "is no workbook"),
        ("t.npz", "a,b\n1,2\n", "is damaged"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        Read(save(tmp_path, text, name))


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "xlsx", "arff", "jsonl", "npy"])
def test_a_missing_file_is_named_with_its_likely_spelling(tmp_path, suffix):
    save(tmp_path, "", f"train.{suffix}")
    with pytest.raises(UserError, match=f"no such file. Did you mean 'train.{suffix}'"):
        Read(tmp_path / f"trian.{suffix}")


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "arff", "jsonl", "npz"])
def test_damaged_files_never_give_a_traceback(tmp_path, suffix):
    frame, path = pd.DataFrame({"x": [1.5, 2], "y": ["a", "b"]}), tmp_path / f"t.{suffix}"
    {
        "parquet": frame.to_parquet,
        "xlsx": frame.to_excel,
        "arff": lambda path: path.write_text(ARFF),
        "jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
        "npz": lambda path: np.savez(path, x=frame["x"]),
    }[suffix](path)
    whole, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(100):
        at = rng.randrange(len(whole))
        path.write_bytes(whole[:at] + rng.randbytes(1) + whole[at + rng.choice([1, 1, 9, 9999]) :])
        try:
            Read(path)
        except UserError:
            refused += 1
    assert refused > 20


def test_bundled_sets_need_no_file():
    read, iris = Read(Path("anywhere/iris"), "sklearn"), load_iris()
    np.testing.assert_array_equal(np.transpose([c.values for c in read.columns[:4]]), iris.data)
    assert read.values["target"] == list(iris.target_names[iris.target])
    others = ("wine", "breast_cancer", "digits", "diabetes")
    assert [Read(Path(name), "sklearn").kinds[-1] for name in others] == ["c", "c", "n", "n"]
    with pytest.raises(UserError, match="no bundled set 'mnist'"):
        Read(Path("mnist"), "sklearn")


def test_synthetic_tables_are_seeded_and_share_one_network():
    train, test = (pd.DataFrame(Read(Path(p), "synthetic").values) for p in ("train", "test"))
    assert (train.shape, test.shape) == ((200, 6), (40, 6))
    assert train.equals(pd.DataFrame(Read(Path("train"), "synthetic", seed=0).values))
    assert not train.equals(pd.DataFrame(Read(Path("train"), "synthetic", seed=1).values))
    assert train.merge(test).empty
    weights = np.linalg.lstsq(train.drop(columns="y"), train["y"] - train["y"].mean())[0]
    assert np.corrcoef(test.drop(columns="y") @ weights, test["y"])[0, 1] > 0.8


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


@pytest.mark.parametrize("index", [None, "key"])
def test_a_saved_index_is_no_feature(tmp_path, index):
    frame = pd.DataFrame({"x": np.random.default_rng(0).random(60), "y": ["a"] * 30 + ["b"] * 30})
    frame = frame.mask(frame.x < 0.1).dropna().rename_axis(index)
    dask.dataframe.from_pandas(frame, npartitions=12).to_parquet(tmp_path / "t.parquet")
    assert Read(tmp_path / "t.parquet").values["x"] == frame.x.tolist()
    for source in tmp_path / "t.parquet", pa.table(frame):
        assert sweep(source).model.features == ["x"]
    if index:
        assert (
            "key" in sweep(tmp_path / "t.parquet", data={"types": {"key": "number"}}).model.features
        )


def test_a_parquet_folder_keeps_late_columns_numbered_partitions_and_far_dates(tmp_path):
    far = pa.array([datetime(9999, 12, 31)], pa.timestamp("us"))
    for v, columns in (1, {"x": [1]}), (10, {"x": [2.5], "until": far}):
        (folder := tmp_path / "t.parquet" / f"v={v}").mkdir(parents=True)
        pq.write_table(
            pa.table(columns), folder / "0.parquet", use_deprecated_int96_timestamps=True
        )
    (tmp_path / "t.parquet" / "_SUCCESS").touch()
    read = {column.name: column.plain() for column in Read(tmp_path / "t.parquet").columns}
    assert read == {"x": [1, 2.5], "until": [None, "9999-12-31"], "v": [1, 10]}


def test_each_arff_date_is_read_by_its_own_pattern(tmp_path):
    dates = {
        "yy/MM/dd": ("03/02/01", "2003-02-01"),
        "yyyyMMdd": ("20030201", "2003-02-01"),
        "dd/MM/yyyy": ("01/02/2003", "2003-02-01"),
        "MM/dd/yyyy": ("01/02/2003", "2003-01-02"),
        "yyyy-dd-MM'T'HH:mm:ssZ": ("2003-01-02T10:00:00+0100", "2003-02-01T09:00:00"),
        "d MMM yy h:mm a": ("1 Feb 45 1:30 PM", "1945-02-01T13:30:00"),
    }
    head = "".join(f'@attribute d{n} date "{pattern}"\n' for n, pattern in enumerate(dates))
    row = ",".join(f"'{written}'" for written, _ in dates.values())
    read = Read(save(tmp_path, f"{head}@data\n{row}\n", "t.arff"))
    assert [column.plain() for column in read.columns] == [[iso] for _, iso in dates.values()]
    with pytest.raises(UserError, match=r"t\.arff:8: '03/22/01' .* 'yy/MM/dd'"):
        Read(save(tmp_path, f"{head}@data\n{row.replace('03/02', '03/22')}\n", "t.arff"))


def test_arff_rows_may_have_tabs_comments_and_neutral_weights(tmp_path):
    head = "@attribute x real\n@attribute p {5%,10%}\n@attribute y {a,b}\n@data\n"
    rows = "1,5%\ta\n2\t10%, b%comment\n3,5%,a, {1}\n{0 4}, {1}\n"
    assert Read(save(tmp_path, head + rows.replace("5%\t", "'5%'\t"), "t.arff")).values == {
        "x": [1, 2, 3, 4],
        "p": ["5%", "10%", "5%", "5%"],
        "y": ["a", "b", "a", "a"],
    }
    for row in "1,5%,a,{5}", "{0 1}, {0.5}":
        with pytest.raises(UserError, match=r"t\.arff:5: this row has the weight"):
            Read(save(tmp_path, head + row, "t.arff"))


@pytest.mark.parametrize("row", [r'{"a": "x\ud800"}', r'{"\udc00": 1}'])
def test_half_a_surrogate_pair_is_a_stop(tmp_path, row):
    with pytest.raises(UserError, match="half of a surrogate pair"):
        Read(save(tmp_path, row, "t.jsonl"))
