import numpy as np
import pytest
from knnlab_builtins import learned_weights as learned
from knnlab_builtins.learned_weights import learned_weights
from knnlab_builtins.transforms import pca
from scipy.optimize import approx_fprime
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

import knnlab

TASKS = pytest.mark.parametrize("task", ["regression", "classification"])


def table(rows, task, noise=0, seed=0):
    """`a` matters most, `b` less, `kind` shifts the target, and the rest is noise."""
    random = np.random.default_rng(seed)
    a, b, error = random.uniform(size=(3, rows))
    kind = random.integers(3, size=rows)
    y = 4 * a + np.sin(3 * b) + (kind == 1) + error / 2
    columns = {"a": a, "b": b, "kind": np.array(["x", "y", "z"])[kind]}
    columns |= {f"noise{i}": random.normal(size=rows) for i in range(noise)}
    return columns | {"y": y if task == "regression" else np.where(y > 3.2, "high", "low")}


def run(data, transform="learned_weights", **spec):
    spec = {"transform": transform, "distance": "manhattan", "k": [3, 8, 20]} | spec
    return knnlab.run({"data": {"target": "y"}} | spec, data=data, track=False)


def skill(result):
    """How far the winner's validated score is above the baseline's."""
    [score] = result.best.cv.values()
    return result.plan.sign * (score - result.baseline.score)


def test_column_weights_decide_which_row_is_nearest():
    data = {"a": [0, 3, 50, 60], "b": [2, 0, 50, 60], "y": [10.5, 20.5, 0, 0]}
    spec = {"k": 1, "encode": {"numeric": "identity"}, "split": "leave_one_out"}
    for weights, nearest in ({"a": 1}, 10.5), ({"b": 2}, 20.5), ({"a": 0}, 20.5):
        model = run(data, {"column_weights": {"weights": weights}}, **spec).model
        assert model.predict({"a": 0, "b": 0}) == [nearest]
        assert model.weights == {"a": 1, "b": 1} | weights


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"c": 1}}, "names 'c', and the features are 'a', 'b', 'kind'"),
        ({"weights": {"a": -1}}, "greater than or equal to 0"),
        ({"weights": {"a": 0}, "others": 0}, "every column 0"),
    ],
)
def test_column_weights_refuses(options, message):
    with pytest.raises(knnlab.UserError, match=message):
        run(table(40, "regression"), {"column_weights": options})


@pytest.mark.parametrize("shape", [(200, 6), (9, 30)])
@pytest.mark.parametrize("components", [1, 4, 0.5, 0.95])
@pytest.mark.parametrize("whiten", [False, True])
def test_pca_gives_scikit_learns_distances(shape, components, whiten):
    rows = np.random.default_rng(0).normal(size=shape) * np.arange(1, shape[1] + 1) + 1e4
    theirs = PCA(components, whiten=whiten, svd_solver="full").fit_transform(rows)
    ours = rows @ pca(rows, components=components, whiten=whiten)
    np.testing.assert_allclose(pdist(ours), pdist(theirs), atol=1e-8)


def test_pca_never_whitens_rounding_error():
    a = np.random.default_rng(0).normal(size=50)
    rows = np.column_stack([a, 2 * a, np.full(50, 0.1)])
    assert pca(rows, components=3, whiten=True).shape == (3, 1)
    assert not pca(rows[:, 2:], whiten=True).any()


@pytest.mark.parametrize(("components", "message"), [(6, "encode to 5"), (1.5, "Give a count")])
def test_pca_refuses(components, message):
    with pytest.raises(knnlab.UserError, match=message):
        run(table(40, "regression"), {"pca": {"components": components}})


def test_the_slope_is_the_gradient_of_the_soft_error():
    random = np.random.default_rng(0)
    gaps, misses = random.uniform(size=(3, 20, 8)), random.normal(size=(20, 8))

    def loss(logs):
        distances = np.tensordot(np.exp(logs[:-1]), gaps, 1)
        relative = distances / distances.mean(axis=1, keepdims=True)
        shares = (relative + learned.BLUR) ** -(learned.SHARPNESS * np.exp(logs[-1]))
        return np.log(np.mean(np.average(misses, 1, shares) ** 2) + 1e-4) / 2

    logs = random.normal(size=4) / 2
    expected = approx_fprime(logs, loss)
    np.testing.assert_allclose(learned._slope(logs, gaps, misses), expected, atol=1e-5)


@TASKS
def test_twenty_noise_columns_barely_move_the_score(task):
    clean, noisy = table(3000, task), table(3000, task, noise=20)
    result = run(noisy)
    assert skill(result) > 0.98 * skill(run(clean)) > skill(run(noisy, "none"))
    weights = result.model.weights
    assert weights["a"] == 1 > weights["b"]
    assert sum(weights[f"noise{i}"] == 0 for i in range(20)) >= 10


@TASKS
def test_shuffled_targets_score_no_better_than_the_baseline(task):
    """A small, wide table with many categories, where a leak would show most."""
    gains = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        data = table(120, task, noise=30, seed=seed)
        data["kind"] = np.array([f"k{i}" for i in random.integers(40, size=120)])
        data["y"] = random.permutation(data["y"])
        result = run(data, k=20, encode={"categorical": "target_mean"}, aggregator="local_linear")
        gains.append(skill(result))
    assert np.mean(gains) < 0


def test_a_small_table_whose_columns_count_alike_is_not_overfitted():
    ratios = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        x = random.uniform(size=(60, 6))
        data = {f"x{i}": x[:, i] for i in range(6)} | {"y": x.sum(1) + random.normal(0, 0.5, 60)}
        ratios.append(run(data).best.cv["rmse"] / run(data, "none").best.cv["rmse"])
    assert np.mean(ratios) < 1.06


def test_a_category_has_one_weight_and_a_constant_none():
    random = np.random.default_rng(0)
    kind, x = random.integers(3, size=200), random.uniform(size=200)
    rows = np.column_stack([np.eye(3)[kind], np.full(200, 0.1), x])
    weights = learned_weights(rows, kind + x, (), ["kind"] * 3 + ["constant", "x"])
    assert weights[0] == weights[1] == weights[2] > weights[3] == 0


def test_units_change_nothing_but_the_weights_own_units():
    random = np.random.default_rng(0)
    rows, units = random.uniform(size=(300, 3)), np.array([2.0**-300, 1, 2.0**300])
    y = rows @ [3, 2, 1]
    plain = learned_weights(rows, y, (), "abc")
    scaled = learned_weights(rows * units, y * 2.0**600, (), "abc") * units
    np.testing.assert_allclose(scaled / scaled.max(), plain)


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 100])
@pytest.mark.parametrize("levels", [1, 2, 1000])
@pytest.mark.parametrize("labels", [(), ("a", "b")])
def test_degenerate_tables_get_usable_weights(rows, levels, labels):
    random = np.random.default_rng(rows)
    train = random.integers(levels, size=(rows, 2)).astype(float)
    targets = random.integers(2, size=rows)
    with np.errstate(all="raise", under="ignore"):
        weights = learned_weights(train, targets if labels else targets * 0.1, labels, "ab")
    assert weights.min() >= 0 and weights.max() == 1


def test_a_large_table_is_sampled():
    rows = np.random.default_rng(0).uniform(size=(2 * learned.MAX_ROWS, 2))
    y, some = rows @ [3, 1], slice(learned.MAX_ROWS)
    assert (
        learned_weights(rows, y, (), "ab") == learned_weights(rows[some], y[some], (), "ab")
    ).all()


def test_threads_and_row_order_change_no_weight(monkeypatch):
    data, found = table(2000, "regression", noise=3), []
    for threads, order in ("1", slice(None)), ("3", slice(None, None, -1)):
        monkeypatch.setenv("KNNLAB_THREADS", threads)
        reordered = {name: column[order] for name, column in data.items()}
        found.append(run(reordered, split="holdout").model.weights)
    assert found[0] == found[1]


def test_leave_one_out_refuses_to_learn_from_the_rows_that_it_scores():
    with pytest.raises(knnlab.UserError, match="learn from the targets"):
        run(table(1200, "regression"), split="leave_one_out")
