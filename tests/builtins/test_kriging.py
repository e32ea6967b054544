import numpy as np
import pytest
from knnlab_builtins.kriging import kriging, typical_distance
from scipy.spatial.distance import cdist, pdist

import knnlab


def near(reference, queries, k):
    distances, rows = knnlab.nearest(reference, queries, k)
    rest = queries, reference, (), np.zeros(0)
    return knnlab.Near(np.zeros(rows.shape), distances, distances[:, -1], rows, *rest)


def textbook(found, noise, smoothness):
    """The bordered system of ordinary kriging, for each query."""
    unit = typical_distance(found.reference)
    for query, rows in zip(found.queries, found.rows, strict=True):
        points = np.vstack([found.reference[rows], query]) / unit
        distances = cdist(points, points)
        system = (1 - smoothness) / (1 + distances) + smoothness / (1 + distances**2)
        right = system[-1].copy()
        system += noise * np.eye(len(points))
        system[-1], system[:, -1], system[-1, -1] = 1, 1, 0
        yield np.linalg.solve(system, right)[:-1]


@pytest.mark.parametrize(("width", "k"), [(1, 1), (1, 7), (4, 4), (6, 23), (31, 50)])
@pytest.mark.parametrize(("noise", "smoothness"), [(0.1, 0), (0.01, 1), (2, 0.3)])
def test_its_weights_solve_the_textbook_system(width, k, noise, smoothness):
    random = np.random.default_rng(k)
    found = near(random.normal(size=(60, width)), random.normal(size=(37, width)), k)
    weights = kriging(found, noise=noise, smoothness=smoothness)
    np.testing.assert_allclose(weights, list(textbook(found, noise, smoothness)), atol=1e-10)


def test_the_typical_distance_is_about_the_median():
    rows = np.random.default_rng(0).normal(size=(1500, 5))
    assert typical_distance(rows) == pytest.approx(np.median(pdist(rows)), rel=0.1)


def test_a_cluster_of_copies_counts_as_one_row():
    found = near(np.array([[-1.0], [1], [1], [1]]), np.zeros((1, 1)), 4)
    assert kriging(found, noise=1e-6)[0] == pytest.approx([1 / 2, 1 / 6, 1 / 6, 1 / 6], abs=1e-4)


def test_only_the_nearest_get_weight():
    rows = np.random.default_rng(0).normal(size=(40, 3))
    weights = kriging(near(rows, rows[:5] + 0.1, 20), nearest=6)
    np.testing.assert_array_equal(weights[:, :6], kriging(near(rows, rows[:5] + 0.1, 6)))
    assert not weights[:, 6:].any()


@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0), (1e100, 0), (1, 1.7e9)])
def test_units_and_offsets_change_nothing(scale, offset):
    rows = np.random.default_rng(0).integers(1000, size=(50, 3)).astype(float)
    moved = rows * scale + offset
    expected = kriging(near(rows[5:], rows[:5], 9))
    np.testing.assert_allclose(kriging(near(moved[5:], moved[:5], 9)), expected, atol=1e-9)


def test_equal_rows_share_the_weight_even_for_a_far_query():
    weights = kriging(near(np.ones((5, 2)), np.array([[1, 1], [1e150, 0]]), 4))
    np.testing.assert_allclose(weights, 0.25)


def test_batches_and_threads_change_nothing(monkeypatch):
    random = np.random.default_rng(0)
    found = near(random.normal(size=(200, 7)), random.normal(size=(150, 7)), 30)
    together = kriging(found, smoothness=0.5)
    monkeypatch.setenv("KNNLAB_THREADS", "1")
    for some in slice(3, 4), slice(40, 47), slice(None):
        np.testing.assert_array_equal(kriging(found.cut(30, some), smoothness=0.5), together[some])
