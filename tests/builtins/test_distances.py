"""The built-in distances against SciPy, scikit-learn and worked examples."""

import numpy as np
import pandas as pd
import pytest
from harness import PLAIN, scores, sweep
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances
from threadpoolctl import threadpool_limits

import knnlab
from knnlab.plugins.discovery import load_registry
from knnlab.plugins.options import step
from knnlab.search.index import distances_to

REGISTRY = load_registry()


def matrix(reference, queries, distance):
    """Every distance, in the order of the rows."""
    distances, rows = knnlab.nearest(reference, queries, len(reference), distance)
    return np.take_along_axis(distances, np.argsort(rows), axis=1)


def fitted_distances(name, train, columns, query):
    chosen, train = step(REGISTRY, "distance", name), np.array(train, float)
    apply = chosen.plugin.fit(train, tuple(columns))
    return distances_to(apply(train), apply(np.array([query], float))[0], chosen)


@pytest.mark.parametrize("columns", [2, 8, 27])
@pytest.mark.parametrize(
    ("ours", "theirs", "options"),
    [
        *[(name, name, {}) for name in ("euclidean", "chebyshev", "cosine", "correlation")],
        *[(name, name, {}) for name in ("canberra", "hamming", "minkowski")],
        ("manhattan", "cityblock", {}),
        *[({"minkowski": {"p": p}}, "minkowski", {"p": p}) for p in (0.5, 1, 2.75, 3, np.inf)],
    ],
    ids=str,
)
def test_against_scipy(ours, theirs, options, columns):
    rows = np.random.default_rng(0).normal(size=(60, columns))
    rows[:, 1:] = rows[:, 1:].round()
    expected = cdist(rows[50:], rows[:50], theirs, **options)
    np.testing.assert_allclose(matrix(rows[:50], rows[50:], ours), expected, 1e-13, 1e-14)


@pytest.mark.parametrize("columns", [3, 8, 21, 128])
def test_sums_round_as_numpy_does_so_ties_fall_alike(columns):
    rows = np.random.default_rng(0).integers(16, size=(50, columns)) / 15
    gaps = rows[:5, None] - rows
    np.testing.assert_array_equal(matrix(rows, rows[:5], "manhattan"), abs(gaps).sum(axis=2))
    np.testing.assert_array_equal(matrix(rows, rows[:5], "euclidean"), (gaps**2).sum(axis=2) ** 0.5)


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e160, 1e300])
def test_extreme_values_neither_overflow_nor_underflow(scale):
    a, b = np.array([[3.0, 0, 1]]) * scale, np.array([[0, 4.0, 1]]) * scale
    assert matrix(a, b, "euclidean") / scale == pytest.approx(5)
    assert matrix(a, b, {"minkowski": {"p": 3}}) / scale == pytest.approx(91 ** (1 / 3))
    for name in ("cosine", "correlation"):
        assert matrix(a, b, name) == pytest.approx(cdist(a / scale, b / scale, name))


def test_a_large_p_does_not_overflow():
    distances, rows = knnlab.nearest([[9000], [5000], [7000]], [[0]], 3, {"minkowski": {"p": 100}})
    assert (distances.tolist(), rows.tolist()) == ([[5000, 7000, 9000]], [[1, 2, 0]])


def test_a_row_without_a_direction_is_at_one_from_every_row():
    rows = [[0, 0, 0], [1, 2, 3], [0.1, 0.1, 0.1]]
    assert matrix(rows, rows[:1], "cosine").tolist() == [[1, 1, 1]]
    assert matrix(rows, rows[1:2], "cosine")[0, :2].tolist() == [1, 0]
    assert matrix(rows, rows[2:], "correlation").tolist() == [[1, 1, 1]]


def test_mahalanobis_uses_the_covariance_of_the_reference_alone():
    random = np.random.default_rng(0)
    rows = random.normal(size=(90, 4)) @ random.normal(size=(4, 4))
    expected = cdist(rows[80:], rows[:80], "mahalanobis", VI=np.linalg.inv(np.cov(rows[:80].T)))
    rescaled = rows * [1e-9, 1, 1e9, 1] + [0, 1e4, 0, 0]
    constant_and_repeated = np.column_stack([rows, np.ones(90), rows[:, 0] + rows[:, 1]])
    for form in (rows, rescaled, constant_and_repeated):
        np.testing.assert_allclose(matrix(form[:80], form[80:], "mahalanobis"), expected, 1e-8)


def test_mahalanobis_of_one_training_row_is_zero():
    assert matrix([[1, 2]], [[3, 4]], "mahalanobis") == 0


@pytest.mark.parametrize("on", [1, 1 / 3], ids=["one-hot", "1/n-hot"])
def test_gower_and_hamming_count_a_category_once(on):
    columns = ["age", "colour", "colour", "colour", "sex", "constant"]
    train = [[20, on, 0, 0, 0, 7], [30, 0, on, 0, 0.5, 7], [60, 0, 0, on, 0, 7]]
    known, unseen = [30, on, 0, 0, 0.5, 7], [100, 0, 0, 0, 0, 9]
    for name, query, sums in [
        ("gower", known, [0.25 + 0 + 1, 0 + 1 + 0, 0.75 + 1 + 1]),
        ("gower", unseen, [2 + 1 + 0, 1.75 + 1 + 1, 1 + 1 + 0]),
        ("hamming", known, [2, 1, 3]),
        ("hamming", unseen, [3, 4, 3]),
    ]:
        assert 4 * fitted_distances(name, train, columns, query) == pytest.approx(sums)


def test_gower_counts_a_number_once_however_wide_its_encoding():
    train = [[0, 1, 0], [1, 0, 5], [-0.6, -0.8, 10]]
    found = fitted_distances("gower", train, ["hour", "hour", "size"], train[0])
    assert found[1] == pytest.approx(((1 / 1.6 + 1 / 1.8) / 2 + 0.5) / 2)


def test_haversine_against_scikit_learn():
    places = np.random.default_rng(0).uniform((-90, -180), (90, 180), (3300, 2))
    angles = haversine_distances(np.radians(places[:300]), np.radians(places[300:]))
    distances, rows = knnlab.nearest(places[300:], places[:300], 4, {"haversine": {"radius": 1}})
    np.testing.assert_array_equal(rows, np.argsort(angles)[:, :4])
    np.testing.assert_allclose(distances, np.sort(angles)[:, :4], 1e-10)


def test_haversine_gives_kilometres_across_the_date_line():
    assert matrix([[0, 179.5]], [[0, -179.5]], "haversine") == pytest.approx(111.195, abs=1e-3)


def test_haversine_takes_places_around_the_origin():
    cross = [[0, 0], [0, 10], [10, 0], [-10, 0], [0, -10]]
    assert matrix(cross, cross[:1], "haversine")[0] == pytest.approx([0] + [1111.95] * 4, abs=0.01)


PLACES = np.array([[48.9, 2.4], [37.8, -122.4], [-33.9, 151.2], [35.7, 139.7], [6.5, 3.4]])
QUARTILES = np.percentile(PLACES, [25, 50, 75], axis=0)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (PLACES[:, ::-1], "latitude, then longitude"),
        (PLACES[:, :1], "needs two columns"),
        ((PLACES - PLACES.min(axis=0)) / np.ptp(PLACES, axis=0), "identity"),
        ((PLACES - PLACES.mean(axis=0)) / PLACES.std(axis=0), "identity"),
        ((PLACES - QUARTILES[1]) / (QUARTILES[2] - QUARTILES[0]), "identity"),
    ],
)
def test_haversine_refuses_what_is_not_degrees(rows, message):
    with pytest.raises(knnlab.UserError, match=message):
        knnlab.nearest(rows, rows, 1, "haversine")


def test_haversine_finds_the_latitude_by_its_name():
    places = np.random.default_rng(0).uniform([55, 5], [70, 30], (50, 2))
    frame = pd.DataFrame(places, columns=["Lat", "Lon"]).assign(y=places.sum(axis=1))
    spec = {"distance": "haversine", "encode": PLAIN}
    assert scores(sweep(frame[["Lon", "Lat", "y"]], **spec)) == scores(sweep(frame, **spec))


def test_mahalanobis_does_not_depend_on_the_threads_of_blas():
    rows, found = np.random.default_rng(0).normal(size=(2000, 300)), []
    for threads in (1, 4):
        with threadpool_limits(threads, "blas"):
            found.append(knnlab.nearest(rows, rows[:5] + 1, 3, "mahalanobis")[0])
    np.testing.assert_array_equal(*found)
