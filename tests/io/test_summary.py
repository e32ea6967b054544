"""Rows of units, totals and averages, which are no data."""

import pytest
from harness import said, scores, sweep, write
from reading import BODY, ROWS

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
