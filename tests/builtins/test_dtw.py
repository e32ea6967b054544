"""Dynamic time warping, against the textbook's recurrence and the UCR archive's error rates."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from searching import distance
from shared_data import shared

import knnlab
from knnlab.search.index import distances_to


def textbook(a, b, band):
    costs = np.full((len(a) + 1, len(b) + 1), np.inf)
    costs[0, 0] = 0
    for i, j in np.ndindex(len(a), len(b)):
        if abs(i - j) <= band:
            before = min(costs[i, j], costs[i, j + 1], costs[i + 1, j])
            costs[i + 1, j + 1] = (a[i] - b[j]) ** 2 + before
    return np.sqrt(costs[-1, -1])


@pytest.mark.parametrize(
    ("length", "window", "band"),
    [
        (1, 1, 1),
        (2, 1, 2),
        (3, 0.07, 1),
        (31, 1, 31),
        (30, 0.07, 3),
        (100, 0.07, 7),
        (101, 0.07, 8),
    ],
)
def test_against_the_recurrence(length, window, band):
    rows = np.random.default_rng(length).normal(size=(6, length)).cumsum(axis=1)
    found = distances_to(rows, rows[0], distance({"dtw": {"window": window}}))
    np.testing.assert_allclose(found, [textbook(rows[0], row, band) for row in rows], 1e-14)


@pytest.mark.parametrize(("shift", "expected"), [(7, 0), (8, 2**0.5)])
def test_seven_percent_of_a_hundred_points_is_seven(shift, expected):
    spikes = np.eye(100)[[40, 40 + shift]]
    assert knnlab.nearest(spikes[:1], spikes[1:], 1, {"dtw": {"window": 0.07}})[0] == expected


def test_a_window_of_zero_is_euclidean():
    rows = np.random.default_rng(0).normal(size=(150, 20))
    distances, _ = knnlab.nearest(rows, rows[:9], 150, {"dtw": {"window": 0}})
    np.testing.assert_allclose(distances, np.sort(cdist(rows[:9], rows)), 1e-14)


def test_compiled_dtw_keeps_the_bits_of_python_whatever_the_other_rows():
    rows, chosen = np.random.default_rng(0).normal(size=(70, 13)), distance("dtw")
    alone = [chosen(rows[0], row[:, None])[0] for row in rows]
    np.testing.assert_array_equal(distances_to(rows, rows[0], chosen), alone)


@pytest.mark.parametrize("window", [-0.1, 7])
def test_a_window_is_a_share_of_the_length(window):
    with pytest.raises(knnlab.UserError, match="window"):
        distance({"dtw": {"window": window}})


@pytest.mark.parametrize(
    ("name", "window", "errors"),
    [
        ("GunPoint", 0, (0.0867, 0.0867, 0.0933)),
        ("ArrowHead", 0, (0.2000, 0.2000, 0.2971)),
        ("ItalyPowerDemand", 0, (0.0447, 0.0447, 0.0496)),
        ("OSULeaf", 0.07, (0.4793, 0.3884, 0.4091)),
        ("ACSF1", 0.04, (0.4600, 0.3800, 0.3600)),
    ],
)
def test_the_ucr_archives_error_rates(name, window, errors):
    train, test = (
        np.loadtxt(shared("ucr") / f"{name}_{part}.tsv.gz") for part in ("TRAIN", "TEST")
    )
    found = []
    for written in ("euclidean", {"dtw": {"window": window}}, "dtw"):
        _, rows = knnlab.nearest(train[:, 1:], test[:, 1:], 1, written)
        found.append(np.mean(train[rows[:, 0], 0] != test[:, 0]))
    assert found == pytest.approx(errors, abs=5e-5)
