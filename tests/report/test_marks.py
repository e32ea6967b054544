import numpy as np
import pytest
from report.reports import figures as read

from knnlab.report.marks import axis, band, figures, line, percent
from knnlab.report.names import short_names

UNITS = {"M": 1e6, "B": 1e9, "T": 1e12}


def test_ticks_say_where_they_are_at_any_scale():
    random = np.random.default_rng(0)
    for _ in range(1000):
        spread = 10 ** random.uniform(-12, 16)
        values = spread * (random.normal(size=2) + random.choice([0, 1, -1e3, 1e6]))
        found = axis("", values)
        assert 2 <= len(found.ticks) <= 9
        assert all(0 < at < 100 for at in found(values))
        for tick, text in found.ticks.items():
            said = read(text)[0] * UNITS.get(text[-1], 1)
            assert found(said) == pytest.approx(found(tick), abs=0.01)


@pytest.mark.parametrize("value", [0, 1, -3e9])
def test_one_value_sits_in_the_middle(value):
    assert axis("", [value, np.nan])(value) == pytest.approx(50)


def test_an_undefined_score_breaks_a_line_and_its_band():
    xs, ys = np.array([0.0, 10, 20, 30]), np.array([10, np.nan, 30, 40])
    assert line(xs, ys) == "M0.00 90.00h0M20.00 70.00h0L30.00 60.00"
    assert band(xs, ys, ys + 1).count("M") == 2


def test_figures_share_their_decimals():
    shown = map(figures([250.0, 300, np.nan]), [1234.56, -0.01, -2, np.nan])
    assert list(shown) == ["1,234.6", "0.0", "−2.0", "–"]


def test_rounding_never_hides_a_miss():
    assert [percent(n, 20_000) for n in (0, 1, 19_999, 20_000)] == ["0%", "0.1%", "99.9%", "100%"]


def test_zero_keeps_its_label_where_there_is_no_room_for_all():
    labels = {text: widths for _, text, widths in axis("", [-180_000, 180_000]).spaced}
    assert labels["0"] == "small medium large"
    assert "small" not in labels["50,000"]


def test_shortened_names_fit_and_stay_different():
    random = np.random.default_rng(0)
    for _ in range(300):
        letters = np.full((20, random.integers(1, 200)), "a")
        for row in letters:
            row[random.integers(len(row), size=2)] = random.choice(["b", "c"], 2)
        names = {"".join(row) for row in letters}
        short = short_names(names)
        assert set(short) == names
        assert len(set(short.values())) == len(names)
        assert max(map(len, short.values())) <= 40
