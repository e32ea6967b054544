"""Equal distances, tied votes and exact matches."""

import tracemalloc

import numpy as np
import pytest
from harness import PLAIN, fit, scores, sweep, table, write

import knnlab.pipeline.neighbours


def predict(model, *query):
    return model.predict(table([query]))[0]


def test_large_offsets():
    model = fit(1.7e9 + np.array([0, 3, 10]), [1.0, 2.0, 3.0], k=3, aggregator="median")
    found = model.explain(table([1.7e9 + 9])).neighbors
    assert [(n.target, n.distance) for n in found] == [(3, 1), (2, 6), (1, 9)]


def test_a_large_power_does_not_overflow():
    assert predict(fit([9000, 5000, 7000], [1, 2, 3], distance={"minkowski": {"p": 100}}), 0) == 2


def test_equal_distances():
    assert predict(fit([-1, 1], [10, 30], ties="first"), 0) == 10
    assert predict(fit([1, -1], [30, 10], ties="first"), 0) == 30
    assert predict(fit([-1, 1], [10, 30], ties="all"), 0) == 20
    assert predict(fit([-1, 1], [10, 30]), 0) == predict(fit([1, -1], [30, 10]), 0)


def test_a_huge_tie(monkeypatch):
    x, y = np.zeros(2000), np.repeat([0, 1], 1000)
    assert predict(fit(x, y, k=200), 0) == pytest.approx(0.5, abs=0.1)
    model = fit(x, y, ties="all")
    monkeypatch.setattr(knnlab.pipeline.neighbours, "CELLS", 20_000)
    tracemalloc.start()
    predicted = model.predict(table(x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (predicted == 0.5).all()
    assert peak < 2000 * 2000  # an eighth of one float for each pair


def test_tied_votes():
    rows = [1, 5], ["pear", "fig"], "classification"
    assert predict(fit(*rows, k=2), 0) == "pear"
    assert predict(fit(*rows, k=2, vote_ties="lowest"), 0) == "fig"
    numbered = [1, 5], [10, 9], "classification"
    assert predict(fit(*numbered, k=2, vote_ties="lowest"), 0) == 9


def test_a_tie_goes_to_the_nearest_of_the_tied_classes():
    assert predict(fit(range(5), list("acbbc"), "classification", k=5), 0) == "c"


def test_a_plain_vote():
    colours = ["red", *["green"] * 3, *["blue"] * 4, "green", "green"]
    assert predict(fit(range(10), colours, "classification", k=8), 0) == "blue"


def test_exact_matches_share_all_the_weight():
    model = fit([2, 2, 2, 3], [10, 20, 60, 90], k=4, aggregator="distance_weighted")
    assert predict(model, 2) == 30


def test_duplicates_under_leave_one_out():
    spec = {"k": 1, "split": "leave_one_out", "ties": "first", "encode": PLAIN}
    found = sweep(table([5, 5, 9], [10, 20, 60]), "regression", **spec).held_out
    assert found.predicted[np.argsort(found.data.rows)].tolist() == [20, 10, 10]


def levels(task, rows=600):
    random = np.random.default_rng(1)
    y = random.normal(size=rows) if task == "regression" else random.integers(0, 4, rows)
    return table(random.integers(0, 3, (rows, 4)), y)


def every_aggregator(task):
    kernels = ["inverse", "inverse_square", "triangular", "epanechnikov", "gaussian", "rank"]
    own = ["mean", "median"] if task == "regression" else ["majority_vote", "balanced_vote"]
    return [*own, {"distance_weighted": {"kernel": kernels}}]


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("ties", ["shuffle", "first", "all"])
def test_a_k_in_a_sweep_equals_that_k_alone(task, ties):
    spec = {"ties": ties, "aggregator": every_aggregator(task)}
    spec["scorers"] = "rmse" if task == "regression" else ["accuracy", "brier"]
    swept = sweep(levels(task), task, k="1..25", **spec)
    alone = sweep(levels(task), task, k=5, **spec)
    assert [found for found in scores(swept) if found[1] == 5] == scores(alone)


@pytest.mark.parametrize("ties", ["shuffle", "all"])
@pytest.mark.parametrize("split", ["kfold", "holdout", "leave_one_out", "repeated_kfold"])
def test_row_and_column_order_do_not_matter(ties, split):
    frame = levels("classification")
    forms = frame, frame.sort_values("y"), frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    spec = {"k": "1..9", "ties": ties, "split": split}
    first, *others = (scores(sweep(form, "classification", **spec)) for form in forms)
    assert all(other == first for other in others)
    assert ties == "all" or scores(sweep(frame, "classification", seed=1, **spec)) != first


@pytest.mark.parametrize("ties", ["shuffle", "all"])
def test_threads_batches_blocks_and_passes_change_nothing(monkeypatch, ties):
    random = np.random.default_rng(2)
    frame = table(random.integers(0, 2, (2000, 16)), random.integers(0, 3, 2000))
    spec = {"k": "1..6", "ties": ties, "scorers": ["accuracy", "log_loss"]}
    spec["aggregator"] = ["majority_vote", {"distance_weighted": {"kernel": "rank"}}]
    monkeypatch.setenv("KNNLAB_THREADS", "2")
    whole = scores(sweep(frame, "classification", **spec))
    monkeypatch.setenv("KNNLAB_THREADS", "1")
    monkeypatch.setattr("knnlab.pipeline.neighbours.CELLS", 500)
    monkeypatch.setattr("knnlab.tune.evaluate._CHUNK", 150)
    monkeypatch.setattr("knnlab.tune.evaluate.PREDICTION_BYTES", 60_000)
    monkeypatch.setattr("knnlab.pipeline.cache.CACHE_BYTES", 1)
    assert scores(sweep(frame, "classification", **spec)) == whole


@pytest.mark.parametrize("aggregator", ["mean", "median"])
def test_all_ties_against_a_plain_scan(aggregator):
    frame = levels("regression", 200)
    x, y = frame.to_numpy()[:, :4], frame.y.to_numpy()
    spec = {"ties": "all", "split": "leave_one_out", "encode": PLAIN, "aggregator": aggregator}
    distances = np.linalg.norm(x[:, None] - x, axis=2) + np.diag(np.full(200, np.inf))
    for found in sweep(frame, k=[1, 4, 30, 199], **spec).results:
        taken = distances <= np.sort(distances)[:, [found.k - 1]]
        predicted = [getattr(np, aggregator)(y[row]) for row in taken]
        assert found.cv["rmse"] == pytest.approx(np.sqrt(np.mean((predicted - y) ** 2)))


@pytest.mark.parametrize("vote_ties", ["nearest", "lowest"])
@pytest.mark.parametrize("ties", ["shuffle", "all"])
def test_the_three_forms_of_an_aggregator_agree(tmp_path, vote_ties, ties):
    plugin = write(
        tmp_path / "votes.py",
        """
        import numpy as np

        def plain(near):
            return np.eye(near.classes)[near.targets].sum(axis=1)

        def running(near):
            return np.eye(near.classes)[near.targets].cumsum(axis=1)

        def knnlab_register(registry):
            registry.aggregator(plain, task="classification")
            registry.aggregator(running, task="classification", running=True)
        """,
    )
    spec = {"plugins": plugin, "aggregator": ["majority_vote", "plain", "running"], "k": "1..8"}
    spec |= {"ties": ties, "vote_ties": vote_ties, "scorers": ["accuracy", "log_loss"]}
    found = [candidate.cv for candidate in sweep(levels("classification"), **spec).results]
    assert found[:8] == found[8:16] == found[16:]
