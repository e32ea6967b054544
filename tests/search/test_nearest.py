"""`knnlab.nearest` as its callers meet it."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import cKDTree
from shared_data import shared

import knnlab


def test_large_offsets():
    t = 1.7e9
    distances, rows = knnlab.nearest([[t], [t + 3], [t + 10]], [[t + 9]], k=3)
    assert (distances.tolist(), rows.tolist()) == ([[1, 6, 9]], [[2, 1, 0]])


@pytest.mark.parametrize("batch", [1, 30, 100_000])
def test_places_closer_than_float32_can_tell(batch):
    others = np.random.default_rng(0).uniform(-40, 40, (500, 2))
    reference = np.vstack([[[48.8500, 2.35], [48.8503, 2.35], [48.8510, 2.35]], others])
    assert (knnlab.nearest(reference, [[48.8509, 2.35]] * batch, k=3)[1] == [2, 1, 0]).all()


def test_equal_distances_go_to_the_lower_row():
    assert knnlab.nearest([[1], [-1], [1]], [[0]], k=3)[1].tolist() == [[0, 1, 2]]
    assert (knnlab.nearest(np.ones((2000, 3)), np.zeros((500, 3)), k=200)[1] == range(200)).all()


def test_a_small_k_is_the_start_of_a_larger_one():
    rows = np.random.default_rng(0).integers(3, size=(2000, 4))
    alone, within = (knnlab.nearest(rows, rows, k)[1] for k in (5, 25))
    np.testing.assert_array_equal(alone, within[:, :5])


@pytest.mark.parametrize("columns", [2, 12, 200])
def test_against_scipy(columns):
    rows = np.random.default_rng(0).normal(size=(5500, columns))
    distances, numbers = knnlab.nearest(rows[500:], rows[:500], k=20)
    expected = cKDTree(rows[500:]).query(rows[:500:5], k=20)
    np.testing.assert_allclose(distances[::5], expected[0], rtol=1e-14)
    np.testing.assert_array_equal(numbers[::5], expected[1])


def test_the_regression_articles_neighbours():
    folder = shared("synthetic")
    train, test = (
        np.loadtxt(next(folder.glob(f"*{part}*")), delimiter=",") for part in ("train", "test")
    )
    assert knnlab.nearest(train[:, :-1], test[:1, :-1], k=4)[1].tolist() == [[120, 180, 46, 146]]


def test_any_layout_gives_the_same_answer_and_is_left_alone():
    rows = np.random.default_rng(0).integers(100, size=(900, 6)).astype(float)
    expected, frozen = knnlab.nearest(rows, rows), rows.copy()
    frozen.flags.writeable = False
    strided = np.repeat(rows, 2, axis=1)[:, ::2]
    forms = [rows.tolist(), pd.DataFrame(rows), np.asfortranarray(rows), frozen, strided]
    for form in [*forms, rows.astype(">f4"), rows.astype(np.uint8)]:
        np.testing.assert_array_equal(knnlab.nearest(form, form), expected)
    np.testing.assert_array_equal(rows, frozen)


def test_no_queries_get_no_answers():
    assert knnlab.nearest([[1, 2]], np.empty((0, 2)), k=1)[1].shape == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1], [np.nan]], [[0]], 1), r"reference\[1, 0\] is nan"),
        (([[1]], [[np.inf]], 1), r"queries\[0, 0\] is inf"),
        ((np.float16([[1, 2], [3, -np.inf]]), [[0, 0]], 1), r"reference\[1, 1\] is -inf"),
        (([[1]], np.float32([[0], [np.nan]]), 1), r"queries\[1, 0\] is nan"),
        (([[1], [None]], [[0]], 1), r"reference\[1, 0\] is nan"),
        ((np.ma.masked_equal([[1], [9]], 9), [[0]], 1), r"reference\[1, 0\] is nan"),
        (([1, 2], [[0]], 1), r"reference has shape \(2,\)"),
        (([[1, 2], [3]], [[0]], 1), "table of real numbers"),
        (([["a"]], [[0]], 1), "table of real numbers"),
        (([[1j]], [[0]], 1), "complex"),
        (([[1, 2]], [[0]], 1), "2 columns and queries has 1"),
        ((np.empty((0, 1)), [[0]], 1), "has 0 rows"),
        *[(([[1], [2]], [[0]], k), "whole number from 1") for k in (0, 3, 1.5, True, "1")],
        (([[1]], [[0]], 1, "euclidian"), "Did you mean 'euclidean'"),
        (([[1]], [[0]], 1, {"minkowski": {"p": 0}}), "greater than 0"),
        (([[1]], [[0]], 1, {"minkowski": {"p": [1, 2]}}), "one value"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(knnlab.UserError, match=message):
        knnlab.nearest(*arguments)


def test_frames_with_their_columns_in_another_order_are_refused():
    frame = pd.DataFrame({"x": [0, 1], "y": [5, 9]})
    with pytest.raises(knnlab.UserError, match="another order"):
        knnlab.nearest(frame, frame[["y", "x"]], k=1)


def test_a_forgotten_abs_is_caught_and_rounding_below_zero_is_not():
    with pytest.raises(knnlab.PluginError, match="negative"):
        knnlab.nearest([[0], [3], [9]], [[0]], 2, lambda a, b: a[0] - b[0])
    distances, _ = knnlab.nearest([[0], [3]], [[0]], 1, lambda a, b: abs(a[0] - b[0]) - 1e-16)
    assert distances.tolist() == [[0]]
