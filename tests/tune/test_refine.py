"""Blends, calibration and thresholds."""

import numpy as np
import pytest
from harness import scores, sweep, table
from sklearn import metrics

import knnlab

GRID = {"k": [1, 5, 25], "distance": ["euclidean", "manhattan"]}


def two_classes(rows, seed=0, signal=2.0, shift=0.0, columns=3):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    chance = 1 / (1 + np.exp(shift - signal * x[:, 0]))
    return table(x, np.where(random.uniform(size=rows) < chance, "yes", "no"))


def numbers(rows, seed=0):
    random = np.random.default_rng(seed)
    x = random.uniform(size=(rows, 3))
    return table(x, np.exp(2 * x[:, 0] + np.sin(8 * x[:, 1]) + random.normal(0, 0.2, rows)))


def test_a_blend_is_the_weighted_mean_of_its_members():
    train, test = numbers(400), numbers(100, 1)
    result = sweep(train, test=test, select="blend", aggregator=["mean", "median"], **GRID)
    members = result.best.members
    assert 1 < len(members) <= 5
    assert result.best in result.results
    assert result.best.cv["rmse"] < min(c.cv["rmse"] for c in result.results if not c.members)
    alone = [
        sweep(train, k=m["k"], **{key: m["config"][key] for key in ("distance", "aggregator")})
        for m in members
    ]
    mean = np.average([r.model.predict(test) for r in alone], 0, [m["weight"] for m in members])
    assert result.model.predict(test) == pytest.approx(mean)
    assert result.best.test["rmse"] == pytest.approx(metrics.root_mean_squared_error(test.y, mean))


def test_a_blend_of_a_sample_is_still_scored_on_every_row(monkeypatch):
    monkeypatch.setattr("knnlab.tune.sweep.PREDICTION_BYTES", 1)
    train, test = numbers(1500), numbers(700, 1)
    result = sweep(train, test=test, select="blend", split="holdout", **GRID)
    assert result.cv_results[0].sample.strides == (2, 4)
    held = result.model.held_out()
    assert len(held) == 300
    rmse = metrics.root_mean_squared_error
    assert result.best.cv["rmse"] == pytest.approx(rmse(held.y, held.prediction))
    assert result.best.test["rmse"] == pytest.approx(rmse(test.y, result.model.predict(test)))


def test_row_order_and_threads_change_no_blend(monkeypatch):
    frame = two_classes(600)
    spec = {"select": "blend", "calibrate": True, "threshold": "f1", "adjust": ["none", "additive"]}
    first = sweep(frame, **spec, **GRID)
    monkeypatch.setenv("KNNLAB_THREADS", "1")
    second = sweep(frame.sort_values("y"), **spec, **GRID)
    assert (scores(first), first.expected) == (scores(second), second.expected)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("rows", "signal", "shift"), [(60, 0, 0), (300, 0.3, 2.5), (300, 3, 0)])
def test_calibrated_probabilities_are_never_much_worse_than_the_shares(seed, rows, signal, shift):
    frame = two_classes(rows + 4000, seed, signal, shift, columns=8)
    train, test = frame[:rows], frame[rows:]
    result = sweep(train, test=test, calibrate=True, scorers=["accuracy", "log_loss"], **GRID)
    found = metrics.log_loss(test.y, result.model.predict_proba(test))
    assert result.best.test["log_loss"] == pytest.approx(found)
    shares = metrics.log_loss(test.y, np.full(len(test), (train.y == "yes").mean()))
    assert found < shares * (0.8 if signal > 1 else 1.02)


def test_calibration_mends_the_vote_of_one_neighbour_among_several_classes():
    random = np.random.default_rng(0)
    x = random.normal(size=(6000, 2))
    frame = table(x, np.digitize(x[:, 0] + random.normal(0, 0.5, len(x)), [-1, 0, 1]))
    model = sweep(frame[:2000], "classification", k=1, calibrate=True).model
    test = frame[2000:]
    sure = model.predict_proba(test).max(axis=1).mean()
    assert sure == pytest.approx((model.predict(test) == test.y).mean(), abs=0.04)


def test_a_threshold_moves_the_class_and_never_the_probabilities():
    train, test = two_classes(1500, shift=3.5), two_classes(3000, 1, shift=3.5)
    spec = {"test": test, "k": 25, "scorers": ["f1", "recall"]}
    plain, stated, tuned = (sweep(train, threshold=t, **spec) for t in (None, 0.2, "f1"))
    probabilities = plain.model.predict_proba(test)
    assert (tuned.model.predict_proba(test) == probabilities).all()
    assert ((stated.model.predict(test) == "yes") == (probabilities[:, 1] >= 0.2)).all()
    f1 = metrics.f1_score(test.y, tuned.model.predict(test), pos_label="yes")
    assert tuned.best.test["f1"] == pytest.approx(f1)
    assert f1 > plain.best.test["f1"] + 0.05
    assert tuned.expected["f1"] <= tuned.best.cv["f1"]


@pytest.mark.parametrize(
    ("frame", "spec", "message"),
    [
        (numbers(30), {"calibrate": True}, "calibrate is for classes"),
        (numbers(30), {"threshold": 0.5}, "for two classes"),
        (numbers(30), {"encode": {"target": "quantile"}}, "no `inverse`"),
        (two_classes(30), {"threshold": 30}, "from 0 to 1"),
        (two_classes(30), {"threshold": "roc_auc"}, "no threshold changes"),
        (two_classes(30), {"encode": {"target": "log"}}, "is for numbers"),
        (two_classes(30), {"limits": {"low": 0}}, "limits are for numbers"),
    ],
)
def test_a_setting_for_another_task_is_refused(frame, spec, message):
    with pytest.raises(knnlab.UserError, match=message):
        sweep(frame, **spec)


def test_false_is_not_taken_for_a_threshold_of_zero():
    with pytest.raises(knnlab.UserError, match="False is no threshold"):
        sweep(two_classes(30), threshold=False)


def test_a_stage_that_members_share_is_saved_once(tmp_path):
    train = numbers(200)
    model = sweep(train, select="blend", transform="learned_weights", **GRID).model
    assert len(model.recipe.members) > 1
    model.save(tmp_path)
    with np.load(tmp_path / "arrays.npz") as arrays:
        assert sum(np.array_equal(array, model.lead.learned) for array in arrays.values()) == 1
    assert (knnlab.load(tmp_path).predict(train) == model.predict(train)).all()
