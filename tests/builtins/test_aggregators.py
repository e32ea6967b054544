from types import SimpleNamespace

import numpy as np
import pytest
from harness import fit, table
from knnlab_builtins import aggregators
from scipy.special import softmax

from knnlab import UserError


@pytest.mark.parametrize(
    ("kernel", "weights"),
    [
        ("inverse", [1, 1 / 2, 1 / 3]),
        ("inverse_square", [1, 1 / 4, 1 / 9]),
        ("triangular", [3 / 4, 2 / 4, 1 / 4]),
        ("epanechnikov", [15 / 16, 12 / 16, 7 / 16]),
        ("gaussian", np.exp([-2 / 16, -8 / 16, -18 / 16])),
        ("rank", [3, 2, 1]),
    ],
)
def test_kernels_on_a_worked_example(kernel, weights):
    spec = {"k": 3, "aggregator": {"distance_weighted": {"kernel": kernel}}}
    query, shares = table([0]), np.divide(weights, np.sum(weights))
    assert fit([1, 2, 3, 4], [10, 20, 60, 0], **spec).predict(query) == pytest.approx(
        shares @ [10, 20, 60]
    )
    classes = fit([1, 2, 3, 4], list("abca"), "classification", **spec)
    assert classes.predict_proba(query)[0] == pytest.approx(shares)
    assert fit([1, 1, 1, 1], [5, 5, 5, 5], **spec).predict(table([0, 1])) == pytest.approx([5, 5])


def test_balanced_votes_let_a_rare_class_win():
    rows = range(10), list("aab" + "a" * 7), "classification"
    assert fit(*rows, k=3).predict(table([0])) == ["a"]
    shares = fit(*rows, k=3, aggregator="balanced_vote").predict_proba(table([0]))
    assert shares[0] == pytest.approx([2 / 11, 9 / 11])


@pytest.mark.parametrize("width", [1, 2, 3, 8, 33])
def test_the_running_median_matches_numpy(width):
    targets = np.random.default_rng(width).integers(0, 9, (200, width)).astype(float)
    found = aggregators.median(SimpleNamespace(targets=targets))
    for size in range(1, width + 1):
        assert (found[:, size - 1] == np.median(targets[:, :size], axis=1)).all()


@pytest.mark.parametrize("far", [0, 1e6])
def test_the_softmax_vote_is_scipys_however_far_the_neighbours_are(far):
    aggregator = {"distance_weighted": {"kernel": "softmax", "temperature": 0.5}}
    model = fit([1, 2, 3, 9], list("abca"), "classification", k=3, aggregator=aggregator)
    assert model.predict_proba(table([-far]))[0] == pytest.approx(softmax([-2, -4, -6]))


def test_a_temperature_without_softmax_is_refused():
    with pytest.raises(UserError, match="Write `kernel: softmax`"):
        fit([1, 2], [1, 2], aggregator={"distance_weighted": {"temperature": 0.5}})
