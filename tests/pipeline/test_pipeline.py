"""The stages, against scikit-learn and plain NumPy."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from harness import PLAIN, fit, sweep, table
from scipy.spatial.distance import cdist
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(size=(300, 3))
Y = np.exp(3 * X[:, 0] + RANDOM.normal(0, 0.3, 300))


def test_a_log_target_is_averaged_in_logs_and_predicted_in_its_own_units():
    result = sweep(
        table(X[:200], Y[:200]), test=table(X[200:], Y[200:]), encode=PLAIN | {"target": "log"}
    )
    peer = TransformedTargetRegressor(KNeighborsRegressor(), func=np.log1p, inverse_func=np.expm1)
    theirs = peer.fit(X[:200], Y[:200]).predict(X[200:])
    assert result.model.predict(X[200:]) == pytest.approx(theirs)
    assert result.best.test["rmse"] == pytest.approx(np.sqrt(np.mean((theirs - Y[200:]) ** 2)))


def test_limits_hold_predictions_and_their_scores():
    frame, spec = table(X, X[:, 0].clip(min=0.3) - 0.3), {"aggregator": "local_linear", "k": 30}
    free, held = (sweep(frame, test=frame, limits=limits, **spec) for limits in (None, {"low": 0}))
    predicted = free.model.predict(frame)
    assert predicted.min() < 0
    assert (held.model.predict(frame) == predicted.clip(min=0)).all()
    assert held.best.test["rmse"] < free.best.test["rmse"]


def test_leave_one_out_refits_every_step_on_a_small_table():
    x, y = RANDOM.normal(size=(40, 60)), RANDOM.normal(size=40)
    spec = {"encode": {"numeric": "z_score"}, "transform": {"pca": {"components": 5}}}
    result = sweep(table(x, y), split="leave_one_out", **spec)
    peer = make_pipeline(StandardScaler(), PCA(5, svd_solver="full"), KNeighborsRegressor())
    theirs = cross_val_predict(peer, x, y, cv=LeaveOneOut())
    assert result.best.cv["rmse"] == pytest.approx(np.sqrt(np.mean((theirs - y) ** 2)))
    assert result.model.held_out().prediction.tolist() == pytest.approx(theirs)


def test_leave_one_out_counts_class_sizes_without_the_row():
    # Left out, each `a` has one `a` of weight 1 and two `b`s of weight 1/3 as its neighbours.
    spec = {"split": "leave_one_out", "aggregator": "balanced_vote", "k": 3}
    held = sweep(table([0, 1, 2, 3, 9], list("aabbb")), **spec).model.held_out()
    assert held.probability_a[:2].tolist() == pytest.approx([0.6, 0.6])


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("split", ["predefined", "leave_one_out"])
def test_no_held_out_target_reaches_an_adjustment(task, split):
    rows = 300 if split == "predefined" else 30
    frame = table(X[:rows], Y[:rows] if task == "regression" else Y[:rows] > 4)
    frame["town"] = RANDOM.choice(list("abc"), rows)
    held = np.arange(rows) % 3 == 0 if split == "predefined" else np.arange(rows) == 0
    spec = {"adjust": "additive", "transform": "residual_scales", "aggregator": "kriging", "k": 12}
    spec["encode"] = {"categorical": "target_mean"}
    if split == "predefined":
        frame, spec["split"] = frame.assign(fold=held), {split: {"column": "fold"}}
    model = sweep(frame, task, **{"split": split} | spec).model
    before = model.held_out()

    # The rows' order follows their content, so the targets are changed where that is settled.
    targets, changed = model.train.targets, held[model.train.rows]
    targets[changed] = 1 - targets[changed]
    after = type(model)(model.recipe, model.train, model.folds).held_out()
    column = "prediction" if task == "regression" else "probability_True"
    assert (before[column][held] == after[column][held]).all()
    assert (before[column][~held] != after[column][~held]).any()


@pytest.mark.parametrize("numeric", ["min_max", "z_score", "robust", "quantile", "log"])
def test_a_column_that_is_constant_but_for_rounding_adds_nothing(numeric):
    model = fit([(0, 0.3), (6, 0.3), (10, 0.1 + 0.2)], [0, 60, 100], encode={"numeric": numeric})
    assert model.predict([[0.5, 0.1 + 0.2]]) == [0]


def test_cosine_sees_the_numbers_as_they_are_unless_an_encoder_is_named():
    x = RANDOM.normal(size=(50, 8))
    result = sweep(table(x, x[:, 0]), distance=["euclidean", "cosine"])
    assert [c.config["encode.numeric"] for c in result.results] == ["min_max", "identity"]
    assert "numeric" not in result.plan.resolved().get("encode", {})
    own = sweep(table(x, x[:, 0]), distance="cosine").model.kneighbors(k=1)[0]
    assert own.ravel() == pytest.approx(np.sort(cdist(x, x, "cosine"))[:, 1])
    named = sweep(table(x, x[:, 0]), distance="cosine", encode={"numeric": "min_max"})
    assert named.best.config["encode.numeric"] == "min_max"


def test_predicting_wide_encodings_takes_memory_by_bytes_and_not_by_rows():
    def rows(count):
        return pd.DataFrame(RANDOM.integers(0, 300, (count, 6)), columns=list("abcdef"))

    train, new = rows(400).assign(y=RANDOM.normal(size=400)), rows(50_000)
    spec = {"data": {"types": dict.fromkeys("abcdef", "category")}, "split": "holdout"}
    model = sweep(train, transform={"pca": {"components": 2}}, **spec).model
    model.predict(new[:5000])
    tracemalloc.start()
    model.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(new) * len(model.lead.encoding.columns) / 3


def test_all_ties_on_a_coarse_table_give_each_cells_mean():
    x = RANDOM.integers(0, 2, (30_000, 2))
    frame = table(x, RANDOM.normal(size=len(x)))
    result = sweep(frame, test=frame, ties="all", k=[1, 5])
    means = frame.groupby(["x0", "x1"]).y.transform("mean")
    assert result.model.predict(frame) == pytest.approx(means)
    assert result.best.test["rmse"] == pytest.approx((frame.y - means).std(ddof=0))
