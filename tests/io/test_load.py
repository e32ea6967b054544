from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reading import Read, plain, save
from shared_data import ROOT

from knnlab import Cells, PluginError, UserError
from knnlab.io.infer import type_columns
from knnlab.io.load import load_table
from knnlab.plugins.registry import Registry

COLUMNS = {
    "n": ([1, None], [1, None]),
    "x": ([0.5, float("nan")], [0.5, None]),
    "word": (["a", None], ["a", None]),
    "flag": ([True, False], ["True", "False"]),
    "day": ([date(1970, 1, 2), None], [1, None]),
    "time": ([datetime(1970, 1, 1, 12, tzinfo=UTC), None], [0.5, None]),
    "span": ([timedelta(minutes=1), None], [60, None]),
    "money": ([Decimal("1.25"), None], [1.25, None]),
}
HOLDERS = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "nullable pandas": lambda data: pd.DataFrame(data).convert_dtypes(),
    "arrow pandas": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars series": lambda data: pl.DataFrame(data).to_dict(),
    "arrow": pa.table,
    "batch": pa.record_batch,
    "dicts": lambda data: pa.table(data).to_pylist(),
}


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize("holder", HOLDERS)
def test_every_kind_of_frame_gives_the_same_columns(holder, repeats):
    read = Read(HOLDERS[holder]({name: cells * repeats for name, (cells, _) in COLUMNS.items()}))
    assert read.values == {name: values * repeats for name, (_, values) in COLUMNS.items()}
    assert (read.kinds, read.notices) == ("nnccddnn", [])
    assert read.table.where(1) == ("the values" if holder == "dicts" else "the frame") + ", row 1"
    assert read.table.written()["word"].to_pylist()[:2] == ["a", None]


@pytest.mark.parametrize("holder", ["pandas", "nullable pandas", "arrow pandas"])
def test_a_few_new_rows_of_a_frame_read_as_many_do(holder):
    columns = {name: cells * 50 for name, (cells, _) in COLUMNS.items()}
    columns |= {"code": [2**60, 2**60 + 1] * 50, "half": np.float32([0.1, 0.5] * 50)}
    frame = HOLDERS[holder](columns)
    for types in {}, {"half": "category"}:
        whole = Read(frame, types=types)
        for rows in slice(0, 1), slice(1, 2), slice(0, 3):
            expected = {name: values[rows] for name, values in whole.values.items()}
            assert Read(frame[rows], schema=whole.schema()).values == expected


def test_infinity_in_one_new_row_of_a_mixed_frame_is_a_stop():
    schema = Read({"x": [1.5], "word": ["a"]}).schema()
    with pytest.raises(UserError, match="'inf' in column 'x'"):
        Read(pd.DataFrame({"x": [np.inf], "word": ["a"]}), schema=schema)


def test_arrays_and_lists_have_numbered_columns():
    rows = [[1, 2.5], [3, 4]]
    for source in (rows, np.array(rows), np.array(rows, np.float16), np.array(rows, str)):
        assert Read(source).values == {"c1": [1, 3], "c2": [2.5, 4]}
    assert Read(np.ma.masked_equal(rows, 3)).values["c1"] == [1, None]


def test_only_a_declared_order_is_an_order():
    levels, cells = ["low", "mid", "high"], ["low", "high"]
    for ordered in (pd.Categorical(cells, levels, True), pl.Series(cells, dtype=pl.Enum(levels))):
        column = Read({"x": ordered})["x"]
        assert (column.levels, column.ordered, plain(column)) == (tuple(levels), True, cells)
    for loose in (pd.Categorical(cells, levels), pl.Series(cells, dtype=pl.Categorical)):
        column = Read({"x": loose})["x"]
        assert (column.levels, column.ordered) == (("high", "low"), False)
    assert Read(pd.DataFrame({"x": pd.Categorical([10, 9])}))["x"].levels == ("9", "10")


def test_intervals_and_periods_are_read_as_they_print():
    months = pd.period_range("1970-01", periods=2, freq="M")
    read = Read(pd.DataFrame({"bin": pd.cut([15, 5], [2, 10, 20]), "month": months}))
    assert read.values == {"bin": ["(10, 20]", "(2, 10]"], "month": [0, 31]}
    assert read["bin"].levels == ("(2, 10]", "(10, 20]") and read["bin"].ordered


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.ones(3), r"shape is \(3,\)"),
        ([1, 2], "row 0 is 1"),
        ([[1, 2], [3]], "row 1 has 1 value, not 2"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        ({"a": 1}, "holds one value"),
        (pd.Series([1]), "cannot use the data"),
        (None, "NoneType is not a table"),
        ([], "is empty"),
        (pd.DataFrame(), "is empty"),
    ],
)
def test_what_is_no_table_is_refused(source, message):
    with pytest.raises(UserError, match=message):
        Read(source)


def test_a_name_is_found_exactly_then_loosely_then_guessed():
    table = Read({" Price ": [1], "hid": [1], "hId": [1]}).table
    assert [table.find(name) for name in ("PRICE ", "hId")] == ["Price", "hId"]
    with pytest.raises(UserError, match="could be 'hid', 'hId'"):
        table.find("HID")
    with pytest.raises(UserError, match="Did you mean 'Price'"):
        table.find("prize")
    with pytest.raises(UserError, match="its columns are c1 to c2"):
        Read([[1, 2]]).table.find("y")


def test_the_longest_suffix_picks_the_loader(tmp_path):
    def short(path):
        return {"short": [1]}

    def long(path):
        return Cells([["x"], ["1,5"]], lines=[4, 7], header=True, decimal=",")

    registry = Registry()
    registry.loader(long, suffixes=[".tab.gz"])
    registry.loader(short, suffixes=[".gz"])
    assert load_table(tmp_path / "a.gz", registry).names == ["short"]
    table = load_table(tmp_path / "A.TAB.GZ", registry)
    assert (table.where(0), plain(type_columns(table, ["x"])[0])) == ("A.TAB.GZ:7", [1.5])


@pytest.mark.parametrize("result", [None, "text", {"a": [1], "b": []}, Cells({"a": [1]}, [1, 2])])
def test_a_loader_that_returns_no_table_is_named(tmp_path, result):
    def mine(path):
        return result

    registry = Registry()
    registry.loader(mine, default=True)
    with pytest.raises(PluginError, match=r"the loader 'mine'.* did not return a table"):
        load_table(save(tmp_path, ""), registry)


def test_a_folder_is_not_a_table(tmp_path):
    with pytest.raises(UserError, match="cannot read"):
        Read(tmp_path)


def test_the_documented_loader_works(tmp_path):
    page = (ROOT / "docs" / "tables.md").read_text(encoding="utf-8")
    registry, plugin = Registry(), {}
    exec(page.split("```python")[1].split("```")[0], plugin)
    plugin["knnlab_register"](registry)
    table = load_table(save(tmp_path, "name       price\nfig         1.50\n", "t.fw"), registry)
    assert [plain(column) for column in type_columns(table, ["name", "price"])] == [["fig"], [1.5]]
    assert table.where(0) == "t.fw:2"
