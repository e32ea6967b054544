from dataclasses import replace

import numpy as np
import pytest
from knnlab_builtins.local_linear import local_linear
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

import knnlab


def near(reference, targets, queries, k, labels=()):
    distances = cdist(queries, reference)
    rows = np.argsort(distances, axis=1, kind="stable")[:, : k + 1]
    distances = np.take_along_axis(distances, rows, 1)
    rest = queries, reference, labels, np.zeros(len(labels))
    return knnlab.Near(targets[rows], distances, distances[:, -1], rows, *rest).cut(k)


def predicted(found, **options):
    return (local_linear(found, **options) * found.targets).sum(axis=1)


def ridge_fits(found, targets, ridge):
    for query, rows, distances, beyond in zip(
        found.queries, found.rows, found.distances, found.beyond, strict=True
    ):
        weights = (beyond - distances) / (beyond - distances).sum()
        fit = Ridge(ridge * (weights @ distances**2) / len(rows))
        yield fit.fit(found.reference[rows], targets[rows], weights).predict([query])[0]


@pytest.mark.parametrize(("width", "k"), [(1, 1), (1, 7), (5, 5), (6, 23), (9, 3), (30, 10)])
def test_it_is_scikit_learns_weighted_ridge_regression(width, k):
    random = np.random.default_rng(k)
    reference, queries = random.normal(size=(60, width)), random.normal(size=(5, width))
    y, codes = random.normal(size=60), random.integers(3, size=60)
    found = near(reference, y, queries, k)
    np.testing.assert_allclose(predicted(found, ridge=0.3), list(ridge_fits(found, y, 0.3)))
    found = near(reference, codes, queries, k, ("a", "b", "c"))
    votes = np.einsum("qn,qnc->qc", local_linear(found, ridge=0.3), np.eye(3)[found.targets])
    np.testing.assert_allclose(votes, list(ridge_fits(found, np.eye(3)[codes], 0.3)), atol=1e-10)


def test_it_follows_a_line_past_the_last_row_despite_a_large_offset():
    x = np.arange(10.0)[:, None]
    found = near(x + 1.7e9, 2 * x[:, 0], np.array([[1.7e9 + 11]]), 5)
    assert predicted(found, ridge=1e-6) == pytest.approx([22], abs=1e-3)


def test_a_far_query_gets_about_the_mean():
    x = np.arange(10.0)[:, None]
    assert 5 < predicted(near(x, x[:, 0], np.array([[1e9]]), 5))[0] < 9


def test_identical_neighbours_give_their_mean():
    found = near(np.ones((5, 2)), np.arange(5.0), np.array([[1.0, 1], [3, 1]]), 4)
    assert predicted(found) == pytest.approx([1.5, 1.5])


def test_batches_and_threads_change_no_bit(monkeypatch):
    random = np.random.default_rng(0)
    reference = random.normal(size=(300, 12))
    found = near(reference, random.normal(size=300), random.normal(size=(900, 12)), 40)
    monkeypatch.setenv("KNNLAB_THREADS", "3")
    together = local_linear(replace(found, reference=np.asfortranarray(reference)))
    assert [local_linear(found.cut(40, [i]))[0].tolist() for i in range(900)] == together.tolist()


def test_a_prediction_is_explained_as_a_weighted_sum_of_its_neighbours():
    x = np.arange(30.0)
    spec = {"data": {"target": "y"}, "aggregator": "local_linear", "k": 6}
    model = knnlab.run(spec, data={"x": x, "y": x**1.5}, track=False).model
    why = model.explain({"x": 29.5})
    assert sum(n.weight * n.target for n in why.neighbors) == pytest.approx(why.prediction)
