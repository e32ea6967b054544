import random
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from harness import said, sweep, table, write
from reading import ROWS, Read, loaders, save
from shared_data import ROOT

from knnlab import UserError
from knnlab.io.column import sort_levels
from knnlab.io.infer import type_columns
from knnlab.io.load import load_table


@pytest.fixture
def column(tmp_path):
    """Read `cells` as the column x of a file."""

    def read(cells, separator=",", **options):
        rows = [f'"{cell}"{separator}a' for cell in ["x", *cells]]
        return Read(save(tmp_path, "\n".join(rows)), header=True, **options)

    return read


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5", "NA", "?", "", "2"], [1.5, None, None, None, 2]),
        (["+1", " .5 ", "3504.", "1E-3", "0"], [1, 0.5, 3504, 0.001, 0]),
        (["1,234.5", "12,34,567", "7"], [1234.5, 1234567, 7]),
        (["1.234,5", "1.234", "7"], [1234.5, 1234, 7]),
        (["1'234", "1 234", "１２"], [1234, 1234, 12]),  # noqa: RUF001
        (["−1", "(2.5)", "3-"], [-1, -2.5, -3]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3, -4]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["3kg", "4.5 kg", ""], [3, 4.5, None]),
        (["", "NA"], [None, None]),
        (["01.5", "2"], [1.5, 2]),
    ],
)
def test_numbers_are_read_as_people_write_them(column, cells, values):
    read = column(cells)
    assert (read["x"].kind, read.values["x"]) == ("number", values)


@pytest.mark.parametrize(
    "cells",
    [
        ["02134", "10001"],
        ["0", "1", "2", "3+", "3+", "1"],
        ["4G", "5G", "3G"],
        ["1.2.10", "1.3.11"],
        ["NA", "None", "EU"],
        ["True", "False"],
        ["hid", "hId"],
    ],
)
def test_labels_stay_categories(column, cells):
    assert column(cells).values["x"] == cells


def test_labels_stay_as_written(column):
    labels = ["01", "1", "1.0", "1.10", "1.1"]
    read = column(labels, types={"X": "category"})
    assert read.values["x"] == labels and len(read["x"].levels) == 5


def test_levels_do_not_depend_on_row_order(column):
    assert column(["b", "B", "a"])["x"].levels == column(["a", "b", "B"])["x"].levels
    assert sort_levels(["10", "9", "1.0", "1"]) == ("1", "1.0", "9", "10")
    assert sort_levels(["10", "9", "a"]) == ("10", "9", "a")


def test_invisible_differences_make_no_new_level(column):
    assert column(["é a", "e\u0301 a", " é\xa0a ", "é a\0"])["x"].levels == ("é a",)


def test_na_is_a_category_until_the_numbers_show_otherwise(tmp_path):
    text = "region,n\nNA,1\nNone,2\nEU,3\n,{}\n"
    assert Read(save(tmp_path, text.format(4))).values["region"] == ["NA", "None", "EU", None]
    path = save(tmp_path, text.format("NA"))
    read = Read(path)
    assert read.values["region"] == [None, "None", "EU", None] and "'NA' means" in read.said
    assert type_columns(load_table(path, loaders()), ["region"])[0].levels == ("EU", "None")


def test_stated_missing_words_replace_the_usual_ones(tmp_path):
    read = Read(save(tmp_path, "a,n\n?,-999.0\nunknown,2\n"), missing=["-999", "unknown"])
    assert read.values == {"a": ["?", None], "n": [None, 2]}


@pytest.mark.parametrize("bad", ["#DIV/0!", "inf", "-Infinity", "1e999", "1..5", "about 3", "2,5"])
def test_one_bad_number_is_an_error_with_its_line_and_column(column, bad):
    with pytest.raises(UserError, match=r"t.csv:4: '.*' in column 'x' is not a number"):
        column(["1.5", "2.5", bad, "3"])


def test_measurements_with_many_bad_cells_are_still_an_error(column):
    with pytest.raises(UserError, match=r"t.csv:14: 'unknown' .* 29 more"):
        column([*range(12), *["unknown"] * 30])


def test_a_late_fraction_or_code_is_seen(column):
    assert column([*[1] * 60_000, 2.7])["x"].values[-1] == 2.7
    assert column([*[1] * 60_000, "007"])["x"].levels == ("1", "007")


def test_a_doubtful_comma_is_settled_by_the_file_or_the_user(column, tmp_path):
    with pytest.raises(UserError, match=r"t.csv:3: .*'1,234'.*`decimal`"):
        column(["7", "1,234"], ";")
    assert column(["1,234"], ";", decimal=",").values["x"] == [1.234]
    assert column(["1,234"], ";", decimal=".").values["x"] == [1234]
    with pytest.raises(UserError, match=r"t\.csv:3: the point of '1\.050'"):
        column(["950", "1.050"], ";")
    read = Read(save(tmp_path, "a;b;c\n1,234;1.234;0,5\n"))
    assert read.values == {"a": [1.234], "b": [1234], "c": [0.5]}


def test_types_override_the_guess(column):
    assert column(["007", "8"], types={"x": "number"}).values["x"] == [7, 8]
    with pytest.raises(UserError, match=r"t.csv:2: 'p' in column 'x' is not a date"):
        column(["p", "q"], types={"x": "date"})


def test_a_column_that_is_not_asked_for_causes_no_error():
    table = load_table({"bad": [1, np.inf], "nested": [[1], {}], "x": [1, 2]}, loaders())
    assert type_columns(table, ["x"])[0].values.tolist() == [1, 2]


FORMATS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y"]
FORMATS += ["%Y-%m-%dT%H:%M:%SZ", "%m/%d/%y %I:%M %p", "%a, %d %b %Y %H:%M:%S +0530"]


@pytest.mark.parametrize("form", FORMATS)
def test_dates_agree_with_strptime(column, form):
    rng, epoch = random.Random(form), datetime(1970, 1, 1)
    cells = [(epoch + timedelta(rng.uniform(0, 30_000))).strftime(form) for _ in range(80)]
    days = [(datetime.strptime(cell, form) - epoch) / timedelta(1) for cell in cells]
    read = column([*cells, "NA"])
    assert read["x"].kind == "date"
    expected = np.array([*days, np.nan]) - 5.5 / 24 * form.endswith("0530")
    np.testing.assert_allclose(read["x"].values, expected, rtol=0, atol=1e-9)


def test_dates_that_fit_both_orders_need_the_option(column):
    cells = ["01/01/1970", "01/02/1970"]
    with pytest.raises(UserError, match=r"t.csv:3: '01/02/1970' .*`dates`"):
        column(cells)
    assert column(cells, dates="day_first").values["x"] == [0, 31]
    assert column(cells, dates="month_first").values["x"] == [0, 1]


@pytest.mark.parametrize("bad", ["30/02/2024", "01/13/2024", "soon"])
def test_one_bad_date_is_an_error(column, bad):
    with pytest.raises(UserError, match=f"t.csv:4: '{bad}' in column 'x' is not a date"):
        column(["13/01/2024", "14/01/2024", bad, "15/01/2024"])


def test_every_bad_column_is_named_at_once(tmp_path):
    path = write(tmp_path / "t.csv", "a,b,y\n" + "1.5,2.5,3.5\n" * 30 + "POA,1,1\n1,tbc,n/a\n")
    with pytest.raises(UserError, match=r"(?s)t\.csv:32: 'POA'.*t\.csv:33: 'tbc'"):
        sweep(path)
    mended = sweep(path, data={"loader": {"csv": {"missing": ["POA", "tbc"]}}})
    assert len(mended.plan.train) == 31


@pytest.mark.parametrize(
    "form",
    [
        "{},-",
        "€ {},–",
        "{}.- CHF",
        "{} m²",
        "{}m²",
        "{} sq ft",
        "{}円",
        "R$ {}",
        "Rs. {}",
        "{} лв.",
    ],
)
def test_amounts_as_they_are_written_around_the_world(tmp_path, form):
    text = "g;y\n" + "".join(f"{g};{form.format(a)}\n" for g, a, _ in ROWS)
    train = sweep(write(tmp_path / "t.csv", text)).plan.train
    assert sorted(train.targets) == sorted(a for _, a, _ in ROWS)


def test_seasons_are_labels_and_months_are_dates():
    seasons = sweep(table(np.arange(30.0), ["2007-08", "2008-09", "2009-10"] * 10))
    months = sweep(table(np.arange(30.0), ["2007-08", "2007-09", "2007-10"] * 10))
    assert (seasons.task, months.task) == ("classification", "regression")


def test_every_slip_in_a_categorys_spelling_is_listed():
    frame = table(["USA", "usa", "Japan", "japan.", "Peru"] * 4, np.arange(20) + 0.5)
    assert said(sweep(frame), "'Japan/japan.', 'USA/usa'")


LONG_IDS = [123456789012345670 + n for n in range(10)] * 3


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl", "t.arff", "frame"])
def test_long_codes_do_not_merge(tmp_path, name):
    source, frame = tmp_path / name, pd.DataFrame({"x": LONG_IDS, "y": 0.5})
    rows = frame.to_csv(index=False, header=False)
    match name:
        case "t.csv":
            source.write_text(f"x,y\n{rows}")
        case "t.parquet":
            frame.to_parquet(source)
        case "t.jsonl":
            frame.to_json(source, orient="records", lines=True)
        case "t.arff":
            source.write_text(f"@attribute x numeric\n@attribute y real\n@data\n{rows}")
        case _:
            source = frame
    for types in {}, {"x": "category"}:
        assert Read(source, types=types).values["x"] == list(map(str, LONG_IDS))
    assert Read({"x": [10**18, 2 * 10**18]}).kinds == "n"


@pytest.mark.parametrize(
    ("usual", "odd", "every"),
    [
        ("{}", "<{}", 10),
        ("{}", "{} - 800", 10),
        ("{}.5 kg", "{}00 g", 10),
        ("{} kg", "{}00 g", 2),
        ("{}", "ca. {}", 4),
        ("${}", "€{}", 3),
        ("{}.25", "see note {} again", 10),
    ],
)
def test_measurements_in_another_form_stop_at_the_odd_cell(column, usual, odd, every):
    cells = [(usual if n % every else odd).format(n) for n in range(1, 202)]
    with pytest.raises(UserError, match=rf"t.csv:{every + 1}: .* is not a number"):
        column(cells)


@pytest.mark.parametrize(
    ("years", "later", "expected"),
    [
        (range(1945, 2000), "03", 2003),
        (range(1945, 1961), "75", 1975),
        (range(1950, 2011), "30", 1930),
        (range(2015, 2025), "70", 1970),
        ([1970, 2024], "30", 2030),
    ],
)
def test_two_digit_years_stay_in_one_run(column, years, later, expected):
    read = column([f"15/03/{year % 100:02}" for year in years])
    assert read["x"].plain() == [f"{year}-03-15" for year in years]
    for schema in read.schema(slice(1)), Read({"x": read["x"].plain()}).schema():
        assert Read({"x": f"15/03/{later}"}, schema=schema)["x"].plain() == [f"{expected}-03-15"]


def test_a_date_saved_as_its_serial_number_is_recognised():
    with pytest.raises(UserError, match="serial number for 2024-01-03"):
        Read({"x": 45294}, schema=Read({"x": ["2024-01-01"]}).schema())


def test_a_bare_share_among_percentages_is_doubted(column):
    schema = column(["10%", "40%", "95%"]).schema(slice(1))
    assert Read({"x": [40, 0.5]}, schema=schema).values == {"x": [40, 0.5]}
    with pytest.raises(UserError, match=r"could be 0\.4% or 40%"):
        Read(np.array([[0.4]]), schema=schema)
    with pytest.raises(UserError, match=r"t\.csv:4: 0\.4"):
        column(["10%", "20%", "0.4", "95%"])
    small = column(["0.5%", "4%", "9%"]).schema(slice(1))
    assert Read({"x": 0.4}, schema=small).values == {"x": [0.4]}


@pytest.mark.parametrize("frequency", ["D", "W", "M", "Q", "Y"])
def test_periods_are_dates_in_a_frame_and_in_parquet(tmp_path, frequency):
    periods = pd.Series(pd.period_range("2020-01-01", periods=3, freq=frequency)).reindex(range(4))
    expected = [*periods[:3].dt.start_time.dt.strftime("%Y-%m-%d"), None]
    periods.to_frame("x").to_parquet(tmp_path / "t.parquet")
    assert Read(periods.to_frame("x"))["x"].plain() == expected
    code = "from reading import Read; import sys; print(Read(sys.argv[1])['x'].plain())"
    if frequency == "Q":  # in a new process, where pandas has not told Arrow of its types
        argv = [sys.executable, "-c", f"import sys; sys.path[0] = {str(ROOT / 'tests')!r}; {code}"]
        printed = subprocess.check_output([*argv, tmp_path / "t.parquet"], text=True)
        assert printed.strip() == str(expected)
    assert Read(tmp_path / "t.parquet")["x"].plain() == expected
