import numpy as np
import pandas as pd
import pytest
from harness import sweep, table, write
from reading import BODY, Read, save

from knnlab import UserError

TRAIN = (
    "id,Species,Flipper Length,grade,y\n1,Adelie,215.0,1,0.5\n2,Gentoo,NA,2,0.7\n3,NA,190.5,2,1\n"
)
ROW = {"Species": ["Gentoo"], "Flipper Length": [215], "grade": ["1"]}


@pytest.fixture
def schema(tmp_path):
    return Read(save(tmp_path, TRAIN), types={"grade": "category"}).schema(slice(1, 4))


@pytest.mark.parametrize(
    "text",
    [
        "Species,Flipper Length,grade\nGentoo,215,1\n",
        "note, GRADE ,flipper_length,species\nhi,1,215,Gentoo\n",
        "Gentoo,215,1\n",
        "9,Gentoo,215,1,0.5\n",
        "9,Gentoo,215,1,\n",
        "Gentoo;215,0;1;\n",
    ],
)
def test_a_file_is_matched_by_name_or_else_by_position(tmp_path, schema, text):
    assert Read(save(tmp_path, text), schema=schema).values == ROW


@pytest.mark.parametrize(
    "rows",
    [
        pd.DataFrame({"grade": [1], "Species": ["Gentoo"], "Flipper Length": [215]}),
        pd.DataFrame([["Gentoo", 215, 1.0]]),
        [{"grade": 1.0, "Species": "Gentoo", "Flipper Length": "215"}],
        [["Gentoo", 215, 1]],
        np.array([[9, "Gentoo", 215, 1, None]], object),
    ],
)
def test_rows_in_memory_are_matched_whatever_their_types(schema, rows):
    read = Read(rows, schema=schema)
    assert (read.values, read.notices) == (ROW, [])


def test_empty_columns_are_missing_values(tmp_path, schema):
    missing = {name: [None] for name in ROW}
    assert Read(missing, schema=schema).values == missing
    assert Read(pd.DataFrame(missing, dtype=float), schema=schema).values == missing
    text = "id,Species,Flipper Length,grade\n1,NA,,\n"
    assert Read(save(tmp_path, text), schema=schema).values == missing


def test_a_header_without_rows_gives_empty_columns(tmp_path, schema):
    read = Read(save(tmp_path, "Species,Flipper Length,grade\n"), schema=schema)
    assert read.values == {name: [] for name in ROW}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"Specie": ["a"], "x": [1]}, "'Species'.* Did you mean 'Specie'.* also lacks .*'grade'"),
        ([[1, 2]], "2 columns.* the 3 features .* or all 5"),
        ([["Adelie", "long", 1]], "the values, row 0: 'long' in column 'c2' is not a number"),
        (np.array([[1, 2, 1], [1, np.inf, 1]]), "row 1: 'inf'"),
    ],
)
def test_rows_that_do_not_fit_are_refused(schema, rows, message):
    with pytest.raises(UserError, match=message):
        Read(rows, schema=schema)


def test_one_column_never_stands_in_for_two():
    with pytest.raises(UserError, match="no column 'X'"):
        Read({"x": [1]}, schema=Read({"x": [1], "X": [2]}).schema())


def test_near_misses_are_known_levels_and_the_unseen_follow_them():
    schema = Read({"x": ["Adelie", "hid", "hId", ">50K"]}).schema()
    read = Read({"x": ["pink", " adelie", "hId", "HID", ">50K.", "Adelie"]}, schema=schema)
    assert read["x"].levels == (*schema.features[0].levels, ">50K.", "HID", "pink")
    assert read.values["x"] == ["pink", "Adelie", "hId", "HID", ">50K.", "Adelie"]
    assert read.notices == ["the frame: in column 'x', read 'adelie' as 'Adelie'."]


def test_codes_that_lost_their_zeros_are_recognised():
    schema = Read({"zip": ["02134", "10001"]}).schema()
    assert Read({"zip": [2134]}, schema=schema).values == {"zip": ["02134"]}
    schema = Read({"x": [str(2**60)]}, types={"x": "category"}).schema()
    others = [str(2**60 + 1), "1e-999999999999999999999"]
    assert Read({"x": others}, schema=schema).values == {"x": others}


def test_the_training_levels_settle_whether_text_has_a_header(tmp_path):
    schema = Read({"hue": ["red", "tan"], "size": ["big", "size"]}).schema()
    rows = {"hue": ["red", "tan"], "size": ["size", "big"]}
    assert Read(save(tmp_path, "red,size\ntan,big\n"), schema=schema).values == rows
    assert Read(save(tmp_path, "hue,size\nred,size\ntan,big\n"), schema=schema).values == rows


def test_the_training_file_settles_dates_marks_and_units(tmp_path):
    schema = Read(save(tmp_path, "day;n;mass\n13/01/1970;0,5;1 kg\n14/01/1970;2;2 kg\n")).schema()
    read = Read(save(tmp_path, "day;n;mass\n01/02/1970;1,234;3kg\n"), schema=schema)
    assert read.values == {"day": [31], "n": [1.234], "mass": [3]}
    read = Read(save(tmp_path, "day,n,mass\n1970-01-02,1.234,3\n"), schema=schema)
    assert read.values == {"day": [1], "n": [1.234], "mass": [3]}
    with pytest.raises(UserError, match="'3 lb' in column 'mass'"):
        Read({"day": [None] * 2, "n": [1, 1], "mass": ["3 lb", "4 lb"]}, schema=schema)


def test_stated_missing_words_carry_over(tmp_path):
    schema = Read(save(tmp_path, "a,n\nx,1\n"), missing=["-999", "unknown"]).schema()
    assert Read([["unknown", -999]], schema=schema).values == {"a": [None], "n": [None]}


def test_stated_names_do_not_overwrite_a_later_files_own(tmp_path):
    names = ["a", "b", "y"]
    schema = Read(save(tmp_path, "1,2,3\n"), names=names).schema(slice(2))
    for text in ("4,5,6\n", "4,5\n", "y,b,a\n6,5,4\n"):
        assert Read(save(tmp_path, text), schema=schema, names=names).values == {"a": [4], "b": [5]}
    with pytest.raises(UserError, match="no column 'a'"):
        Read(save(tmp_path, "y,b,other\n6,5,4\n"), schema=schema, names=names)


def test_rows_that_the_training_options_cut_from_a_later_file_are_announced(tmp_path):
    read = Read(save(tmp_path, "1\n2\n3\n"), schema=Read([[0]]).schema(), skip=1, footer=1)
    assert read.values == {"c1": [2]} and "`skip`" in read.said and "`footer: 1`" in read.said


def test_names_are_passed_over_when_training_had_none():
    read = Read({"p": [3], "q": [4]}, schema=Read(np.ones((2, 2))).schema())
    assert read.values == {"c1": [3], "c2": [4]} and "by position" in read.said


def test_the_training_files_cuts_take_no_rows_from_a_clean_file(tmp_path):
    def export(name, body):
        return write(tmp_path / name, f"Sales\nMarch\ng,a,y\n{body}checked\nby me\n")

    loader = {"csv": {"skip": 2, "footer": 2}}
    model = sweep(export("t.csv", BODY), data={"loader": loader}).model
    expected = model.predict({"g": ["g0"] * 4, "a": [21, 30, 40, 50]}).tolist()
    clean = write(tmp_path / "new.csv", "a,g\n21,g0\n30,g0\n40,g0\n50,g0\n")
    assert model.predict(clean).tolist() == expected
    assert (
        model.predict(export("same.csv", "g0,21,\ng0,30,\ng0,40,\ng0,50,\n")).tolist() == expected
    )


def test_a_csv_is_predicted_whatever_the_training_loader(tmp_path):
    frame = table(range(20), np.arange(20) / 4)
    frame.to_excel(tmp_path / "t.xlsx", index=False, sheet_name="rows")
    model = sweep(tmp_path / "t.xlsx", data={"loader": {"xlsx": {"sheet": "rows"}}}, k=1).model
    assert model.predict(write(tmp_path / "new.csv", "x0\n6\n")) == [1.5]


def test_two_formats_packed_alike_are_told_apart(tmp_path):
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5, 4.5], "y": [1.5, 2.5, 3.5, 4.5, 5.5]})
    frame.to_csv(tmp_path / "t.csv.gz", sep="|", index=False)
    frame.to_json(tmp_path / "new.jsonl.gz", orient="records", lines=True)
    data = {"loader": {"csv": {"separator": "|"}}}
    model = sweep(tmp_path / "t.csv.gz", data=data, k=1).model
    assert model.predict(tmp_path / "new.jsonl.gz").tolist() == frame.y.tolist()


def test_an_unused_column_does_not_set_the_decimal_mark(tmp_path):
    rows = "".join(f'{i + 1}.125,"1,{i % 3}",{i}\n' for i in range(30))
    path = write(tmp_path / "t.csv", "a,picks,y\n" + rows)
    model = sweep(path, data={"drop": "picks"}, k=1).model
    assert model.explain(write(tmp_path / "n.csv", 'a,note\n2.125,"1,2"\n')).values == {"a": 2.125}
    assert model.predict([[2.125]]) == [1]
    with pytest.raises(UserError, match=r"the point of '1\.125'"):
        sweep(path)


def test_a_workbook_of_one_sheet_needs_no_name_for_it(tmp_path):
    frame = table(np.arange(9.0), np.arange(9.0) + 0.5)
    frame.to_excel(tmp_path / "t.xlsx", sheet_name="train", index=False)
    frame.to_excel(tmp_path / "new.xlsx", index=False)
    model = sweep(tmp_path / "t.xlsx", data={"loader": {"xlsx": {"sheet": "train"}}}, k=1).model
    assert model.predict(tmp_path / "new.xlsx").tolist() == frame.y.tolist()
