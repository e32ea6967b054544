"""Rows of units, totals and averages, which are no data."""

import pytest
from harness import said, scores, sweep, write
from reading import BODY, ROWS, Read, save

from knnlab import UserError

A, Y = (sum(row[i] for row in ROWS) for i in (1, 2))


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("", f"Total,{A},{Y}\nSource: sales,,\n"),
        ("", f"Average,{A / 60:.2f},{Y / 60:.2f}\nTotal,{A},{Y}\n"),
        ("", f"Overall total,,{Y}\n"),
        ("", f",{A},{Y}\n"),
        ("", f"Итого,,{Y}\n"),
        (",m²,GBP\n", ""),
        (",,GBP\n", ""),
    ],
)
def test_units_and_summaries_are_no_rows(tmp_path, above, below):
    clean = sweep(write(tmp_path / "clean.csv", "g,a,y\n" + BODY))
    result = sweep(write(tmp_path / "t.csv", "g,a,y\n" + above + BODY + below))
    assert scores(result) == scores(clean)
    assert said(result, "left out")


@pytest.mark.parametrize("last", ["g0,9000,99000", "total,30,120", f"g1,{A},120"])
def test_an_unusual_last_row_is_still_a_row(tmp_path, last):
    assert len(sweep(write(tmp_path / "t.csv", f"g,a,y\n{BODY}{last}\n")).plan.train) == 61


def test_subtotals_among_the_rows_are_refused(tmp_path):
    text = f"g,a,y\n{BODY}g Total,,{Y}\n{BODY}h Total,,{Y}\nGrand Total,,{2 * Y}\n"
    with pytest.raises(UserError, match=r"t.csv:124: .* subtotals"):
        sweep(write(tmp_path / "t.csv", text))


@pytest.mark.parametrize("numbers", [[*range(1, 11), 55, 2, 3, 4], [*range(1, 11), 55]])
def test_a_row_to_predict_is_no_total_for_being_a_sum(tmp_path, numbers):
    path = save(tmp_path, "x\n" + "\n".join(map(str, numbers)))
    assert Read(path, schema=Read({"x": [1.5]}).schema()).values == {"x": numbers}


def test_a_sum_among_training_rows_takes_none_of_them(tmp_path):
    numbers = [*range(1, 11), 55, 2, 3, 4]
    path = save(tmp_path, "x,y\n" + "".join(f"{n},{'ab'[n % 2]}\n" for n in numbers))
    assert Read(path).values["x"] == numbers


@pytest.mark.parametrize(
    ("text", "message", "options", "rows"),
    [
        ("n,a,b\np,1,2\nq,3,4\nTotal,4,6\n", "t.csv:4: this row says 'Total'", {"footer": 1}, 2),
        ("n,a,b\np,1,2\nq,3,4\nTotal,7,7\n", "t.csv:4: this row says 'Total'", {"footer": 0}, 3),
        ("n,a,b\np,1,2\nq,3,4\nMean,2,3\n", "t.csv:4: this row says 'Mean'", {"footer": 1}, 2),
        ("n,a,b\np,1,2\n# 7,3,4\n", "t.csv:3: this line could be a row", {"comment": ""}, 2),
        (
            "New York,,\nRome,1,2\nOslo,3,4\n",
            "t.csv:1: this line could be a row",
            {"skip": 0, "header": False},
            3,
        ),
        ("n,a,b\np,x,z\nq,1,2\nr,3,4\ns,5,6\n", "t.csv:2: 'x'", {"missing": ["x", "z"]}, 4),
    ],
)
def test_a_guess_takes_no_row_from_a_table_to_predict(tmp_path, text, message, options, rows):
    schema = Read({"n": ["p"], "a": [1.5], "b": [2.5]}).schema(slice(1, 3))
    with pytest.raises(UserError, match=message):
        Read(save(tmp_path, text), schema=schema)
    assert len(Read(tmp_path / "t.csv", schema=schema, **options).table) == rows


def test_new_rows_may_have_the_training_tables_units(tmp_path):
    schema = Read(save(tmp_path, f"g,a,y\n,m²,GBP\n{BODY}")).schema(slice(2))
    assert Read(save(tmp_path, "g,a\n,m²\ng0,7\n"), schema=schema).values == {"g": ["g0"], "a": [7]}


def test_a_first_row_of_new_words_is_no_header_where_training_had_none(tmp_path):
    schema = Read([["a", "b"], ["c", "d"]]).schema()
    assert len(Read(save(tmp_path, "x,z\na,b\n"), schema=schema).table) == 2


def test_an_empty_cell_of_a_single_column_is_a_row(tmp_path):
    path = save(tmp_path, 'x\n1\n""\n2\n')
    assert Read(path, schema=Read({"x": [1.5]}).schema()).values == {"x": [1, None, 2]}
    blank = Read(save(tmp_path, "x\n1\n\n2\n\n"))
    assert "t.csv:3: rows without any value are skipped (1 in all)" in blank.said
