"""The spec's `baselines`, against scikit-learn's own cross-validation on the same folds."""

import json

import numpy as np
import pandas as pd
import pytest
from harness import command, run_json, said, sweep, table, write
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import knnlab

PLUGIN = """
    import os
    from sklearn.linear_model import LinearRegression, RidgeClassifier
    from sklearn.tree import DecisionTreeRegressor

    def least_squares(train, targets):
        if "FORBIDDEN" in os.environ:
            raise RuntimeError("fitted again")
        return LinearRegression().fit(train, targets)

    def memoriser(train, targets):
        return DecisionTreeRegressor(random_state=0).fit(train, targets)

    def classes_only(train, targets):
        return RidgeClassifier().fit(train, targets)

    def broken(train):
        raise KeyError("oops")

    def unfitted(train):
        return 3

    def knnlab_register(registry):
        for baseline in least_squares, memoriser, classes_only, broken, unfitted:
            registry.baseline(baseline)
    """


@pytest.fixture
def plugin(tmp_path):
    return write(tmp_path / "my.py", PLUGIN)


def plane(rows=120, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 6))
    return table(x, x.sum(axis=1) + random.normal(0, 0.1, rows))


def folds_of(result):
    train = result.plan.train
    x = np.column_stack([column.values for column in train.features])
    for fold in result.plan.choosing:
        rows = np.sort(fold.train)
        yield x[rows], train.targets[rows], x[fold.queries], train.targets[fold.queries]


def test_a_learner_is_scored_on_the_same_folds_and_on_the_test_table():
    frame, test = plane(), plane(40, seed=1)
    result = sweep(frame, test=test, baselines={"boosting": {"trees": 20}}, split="kfold")
    peer = HistGradientBoostingRegressor(max_iter=20)
    errors = [
        root_mean_squared_error(truth, peer.fit(x, y).predict(new))
        for x, y, new, truth in folds_of(result)
    ]
    predicted = peer.fit(frame.drop(columns="y"), frame.y).predict(test.drop(columns="y"))
    [found] = result.to_dict()["baselines"]
    assert found["name"] == "boosting(trees=20)"
    assert found["cv"]["rmse"] == pytest.approx(np.mean(errors))
    assert found["test"]["rmse"] == pytest.approx(root_mean_squared_error(test.y, predicted))


def test_a_better_learner_is_named_and_never_wins():
    result = sweep(plane(), k="1..9", baselines=["linear", {"forest": {"trees": 3}}])
    assert [row.title for row in result.learners] == ["linear", "forest(trees=3)"]
    assert [row.title for row in result.better_learners] == ["linear"]
    assert said(result, "The baseline linear clearly beats k-NN")
    assert result.best == sweep(plane(), k="1..9").best


def test_no_notice_where_neighbours_are_better():
    x = np.random.default_rng(0).uniform(-3, 3, 200)
    result = sweep(table(x, np.cos(x)), baselines="linear")
    assert result.learners[0].verdict == "worse"
    assert not said(result, "beats k-NN")


def test_probabilities_keep_their_classes_when_a_fold_lacks_one():
    x = np.random.default_rng(0).normal(size=(60, 2))
    labels = np.where(x[:, 0] > 0, "b", "c")
    labels[0] = "a"
    result = sweep(table(x, labels), baselines={"forest": {"trees": 5}}, scorers="accuracy")
    both = sweep(table(x, labels), baselines={"forest": {"trees": 5}}, scorers="log_loss")
    hits, losses = [], []
    for train, y, new, truth in folds_of(result):
        peer = RandomForestClassifier(5, random_state=0).fit(train, y)
        probabilities = np.zeros((len(new), 3))
        probabilities[:, peer.classes_] = peer.predict_proba(new)
        hits.append(peer.score(new, truth))
        losses.append(log_loss(truth, probabilities, labels=[0, 1, 2]))
    assert result.learners[0].score == pytest.approx(np.mean(hits))
    assert both.learners[0].score == pytest.approx(np.mean(losses), rel=0.05)  # each clips at 0


def test_without_probabilities_only_the_scores_that_need_them_are_empty(plugin):
    frame = plane().assign(y=lambda rows: np.where(rows.y > 0, "up", "down"))
    spec = {"plugins": plugin, "baselines": "classes_only"}
    [found] = sweep(frame, scorers=["accuracy", "log_loss"], **spec).to_dict()["baselines"]
    assert found["cv"]["accuracy"] > 0.8
    assert found["cv"]["log_loss"] is None
    failed = sweep(frame, scorers="log_loss", **spec).failed_learners
    assert "has no predict_proba" in failed["classes_only"]


def test_leave_one_out_fits_without_the_row_that_it_scores(plugin):
    frame = plane(40)
    spec = {"plugins": plugin, "baselines": ["least_squares", "memoriser"]}
    exact, memoriser = sweep(frame, split="leave_one_out", **spec).learners
    x = frame.drop(columns="y")
    predicted = cross_val_predict(LinearRegression(), x, frame.y, cv=LeaveOneOut())
    assert exact.score == pytest.approx(root_mean_squared_error(frame.y, predicted))
    assert memoriser.score > 1
    with pytest.raises(knnlab.UserError, match="fit each baseline 1,001 times"):
        sweep(plane(1001), split="leave_one_out", **spec)


def test_texts_and_vectors_reach_a_learner_as_numbers():
    random = np.random.default_rng(0)
    vectors, is_red = random.normal(size=(100, 4)), random.random(100) < 0.5
    titles = [f"a {'crimson' if red else 'navy'} hat, number {n}" for n, red in enumerate(is_red)]
    frame = pd.DataFrame({"title": titles, "v": list(vectors), "y": vectors[:, 0] + 3 * is_red})
    spec = {"data": {"types": {"title": "text"}}, "encode": {"text": {"tfidf": {"components": 4}}}}
    assert sweep(frame, baselines="linear", **spec).learners[0].score < 0.3
    alone = frame[["v"]].assign(y=vectors[:, 0])
    assert sweep(alone, baselines="linear").learners[0].score < 0.01


def test_a_failing_learner_fails_alone(tmp_path, plugin):
    plane().to_csv(tmp_path / "t.csv", index=False)
    spec = {"plugins": "my.py", "data": {"path": "t.csv", "target": "y"}}
    found = run_json(tmp_path, spec | {"baselines": ["broken", "linear", "unfitted"]}, status=1)
    assert [baseline["name"] for baseline in found["baselines"]] == ["linear"]
    errors = {failure["config"]["baseline"]: failure["error"] for failure in found["failures"]}
    assert "KeyError: 'oops'" in errors["broken"]
    assert "returned 3, not a fitted estimator" in errors["unfitted"]


def test_a_resumed_sweep_shows_its_learners_without_fitting_them(tmp_path, plugin):
    plane().to_csv(tmp_path / "t.csv", index=False)
    spec = {"plugins": "my.py", "data": {"path": "t.csv", "target": "y"}}
    path = write(tmp_path / "e.yaml", json.dumps(spec | {"baselines": "least_squares"}))
    args = "run", path, "--no-track", "--resume"
    first = command(*args, cwd=tmp_path).stdout
    assert "from least_squares, which clearly beats the winner" in first
    assert command(*args, cwd=tmp_path, env={"FORBIDDEN": "1"}).stdout == first


def test_a_misspelt_learner_is_refused_before_the_table_is_read():
    with pytest.raises(knnlab.UserError, match="Did you mean 'boosting'"):
        knnlab.run({"data": {"path": "absent.csv", "target": "y"}, "baselines": "bosting"})
