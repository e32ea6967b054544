import json

import numpy as np
import pandas as pd
import pytest
from harness import PENGUINS, said, sweep, table, write
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import PredefinedSplit, cross_val_score

from knnlab import UserError

RANDOM = np.random.default_rng(0)
X = RANDOM.uniform(size=(400, 2))
SIGNAL = table(X, np.sin(6 * X[:, 0]) + X[:, 1] + RANDOM.normal(0, 0.4, 400))


def test_the_best_score_wins_in_either_direction():
    for scorer, best in ("rmse", min), ("r2", max):
        result = sweep(SIGNAL, k="1..40", scorers=[scorer, "mae"], aggregator=["mean", "median"])
        assert result.best == best(result.results, key=lambda found: found.cv[scorer])
        assert result.notices == []


def test_one_se_takes_the_largest_k_within_one_standard_error():
    best, result = sweep(SIGNAL, k="1..80").best, sweep(SIGNAL, k="1..80", select="one_se")
    limit = best.cv["rmse"] + best.cv_se["rmse"]
    assert best.k < result.best.k == max(c.k for c in result.results if c.cv["rmse"] <= limit)


def test_only_close_configurations_are_level_with_the_winner():
    result = sweep(SIGNAL, k=10, distance=["euclidean", {"minkowski": {"p": 2}}, "cosine"])
    assert [row.level for row in result.leaderboard] == [True, True, False]


def test_the_baseline_is_scikit_learns_dummy():
    folds = np.arange(400) % 4
    result = sweep(SIGNAL.assign(f=folds), split={"predefined": {"column": "f"}}, scorers="r2")
    theirs = [
        cross_val_score(
            DummyRegressor(strategy=rule), X, SIGNAL.y, cv=PredefinedSplit(folds)
        ).mean()
        for rule in ("mean", "median")
    ]
    assert result.baseline.score == pytest.approx(max(theirs))


def test_a_lone_fold_has_a_standard_error_of_the_right_size():
    noise = table(RANDOM.normal(size=(10_000, 1)), RANDOM.integers(0, 2, 10_000))
    errors = [
        sweep(noise, "classification", split="holdout", seed=s).best.cv_se["accuracy"]
        for s in range(8)
    ]
    assert np.mean(errors) == pytest.approx(0.5 / 2000**0.5, rel=0.25)


def test_notices_of_doubt():
    assert said(sweep(SIGNAL, k="1..3"), "The best k, 3, is at the edge")
    assert said(sweep(SIGNAL, k="100..120"), "The best k, 100, is at the edge")
    assert said(sweep(table(X, RANDOM.normal(size=400))), "Nothing clearly beats the baseline")
    assert said(sweep(SIGNAL.iloc[[*range(400), *range(100)]]), "had an exact duplicate")
    assert said(sweep(SIGNAL.assign(cents=100 * SIGNAL.y)), "'cents' alone predicts 'y'")
    classes = table(X, np.where(SIGNAL.y > 0.5, "in", "out"))
    assert said(sweep(classes.assign(code=classes.y.str[0])), "'code' alone predicts 'y'")
    assert not said(sweep(PENGUINS, target="species"), "alone predicts")
    assert said(sweep(SIGNAL, test=SIGNAL, split="none"), "optimistic")


def test_a_nan_score_never_wins_and_is_null_in_json(tmp_path):
    plugin = write(
        tmp_path / "p.py",
        """
        def picky(truth, predicted):
            return predicted.std() if predicted.std() < 0.6 else float("nan")

        def knnlab_register(registry):
            registry.scorer(picky, task="regression", best="max")
        """,
    )
    result = sweep(SIGNAL, plugins=plugin, scorers="picky", k=[1, 200])
    assert result.best.k == 200
    assert said(result, "the scorer 'picky'")
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["results"][0]["cv"] == {
        "picky": None
    }
    with pytest.raises(UserError, match="NaN for every candidate"):
        sweep(SIGNAL, plugins=plugin, scorers="picky", k=1)


def test_the_frame_has_a_row_for_each_candidate():
    result = sweep(SIGNAL, test=SIGNAL, k=[1, 2], distance=["euclidean", "manhattan"])
    frame = result.to_frame()
    assert list(frame.columns)[-4:] == ["k", "cv_rmse", "cv_rmse_se", "test_rmse"]
    assert frame.cv_rmse.tolist() == [found.cv["rmse"] for found in result.results]


def test_test_rows_that_are_training_rows_are_counted():
    frame = pd.read_csv(PENGUINS).dropna()
    assert said(sweep(frame[:200], target="sex", test=frame[190:240]), "10 test rows (20%")
    assert not said(sweep(frame[:200], target="sex", test=frame[200:]), "test row")
