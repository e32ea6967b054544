"""Whole sweeps of tie-free data, held to scikit-learn on the same folds."""

import numpy as np
import pytest
from harness import sweep, table
from sklearn import metrics
from sklearn.impute import SimpleImputer
from sklearn.model_selection import LeaveOneOut, PredefinedSplit, cross_val_predict, cross_validate
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

SCALERS = {"min_max": MinMaxScaler, "z_score": StandardScaler, "robust": RobustScaler}
MACRO = {key: {"average": "macro"} for key in ("f1", "recall", "precision")}
SCORERS = {
    "regression": {
        "rmse": "neg_root_mean_squared_error",
        "mae": "neg_mean_absolute_error",
        "mape": "neg_mean_absolute_percentage_error",
        "r2": "r2",
    },
    "classification": {
        "accuracy": "accuracy",
        "balanced_accuracy": "balanced_accuracy",
        "f1": "f1_macro",
        "recall": "recall_macro",
        "precision": metrics.make_scorer(metrics.precision_score, average="macro", zero_division=0),
        "matthews": "matthews_corrcoef",
        "log_loss": "neg_log_loss",
        "brier": "neg_brier_score",
        "roc_auc": "roc_auc_ovr",
    },
}


@pytest.mark.parametrize("seed", range(8))
def test_a_sweep_scores_as_cross_validate_does(seed):
    random = np.random.default_rng(seed)
    task, rows = list(SCORERS)[seed % 2], int(random.integers(120, 300))
    x = random.normal(size=(rows, random.integers(3, 12))) * 10.0 ** random.integers(-2, 3)
    y = x[:, 0] / x.std() + random.normal(size=rows)
    if task == "classification":
        y = np.digitize(y, [0] if seed % 4 == 1 else [-0.7, 0.7])
    x[random.choice(rows, 10), 1] = np.nan
    folds = random.integers(0, 3, rows)
    result = sweep(
        table(x, y).assign(fold=folds),
        task,
        encode={"numeric": random.choice(list(SCALERS), 2, replace=False).tolist()},
        distance=["euclidean", str(random.choice(["manhattan", "cosine"]))],
        aggregator=["mean" if task == "regression" else "majority_vote", "distance_weighted"],
        k=[1, 2, int(random.integers(3, 40))],
        scorers=[{key: MACRO.get(key)} for key in SCORERS[task]],
        split={"predefined": {"column": "fold"}},
        vote_ties="lowest",
    )
    assert len(result.results) == 24
    for found in random.choice(result.results, 6, replace=False):
        weights = "distance" if found.config["aggregator"] == "distance_weighted" else "uniform"
        knn = KNeighborsRegressor if task == "regression" else KNeighborsClassifier
        peer = make_pipeline(
            SimpleImputer(strategy="median"),
            SCALERS[found.config["encode.numeric"]](),
            knn(found.k, metric=found.config["distance"], weights=weights),
        )
        theirs = cross_validate(peer, x, y, cv=PredefinedSplit(folds), scoring=SCORERS[task])
        for key, name in SCORERS[task].items():
            each = theirs[f"test_{key}"] * (-1 if str(name).startswith("neg_") else 1)
            assert found.cv[key] == pytest.approx(each.mean(), rel=1e-7), (key, found)
            assert found.cv_se[key] == pytest.approx(each.std(ddof=1) / 3**0.5, rel=1e-5, abs=1e-12)


def test_leave_one_out_scores_the_pooled_predictions():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(60, 3)), random.normal(size=60)
    result = sweep(
        table(x, y), encode={"numeric": "identity"}, k=[1, 7], split="leave_one_out", scorers="r2"
    )
    for found in result.results:
        predicted = cross_val_predict(KNeighborsRegressor(found.k), x, y, cv=LeaveOneOut())
        assert found.cv["r2"] == pytest.approx(metrics.r2_score(y, predicted))


def test_a_third_class_in_the_test_table_leaves_the_scores_those_of_two_classes():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 2))
    frame = table(x, np.where(x[:, 0] + random.normal(size=300) > 1, "yes", "no"))
    train, test = frame[:150], frame[150:].copy()
    test.loc[150, "y"] = "maybe"
    result = sweep(train, test=test, scorers=["f1", "average_precision", "cost", "brier"])
    truth, called = test.y == "yes", result.model.predict(test) == "yes"
    chance = result.model.predict_proba(test)[:, 1]
    found = dict(result.best.test)
    assert found.pop("brier") == pytest.approx(metrics.brier_score_loss(truth, chance), abs=1 / 150)
    assert found == pytest.approx(
        {
            "f1": metrics.f1_score(truth, called),
            "average_precision": metrics.average_precision_score(truth, chance),
            "cost": np.mean(truth != called),
        }
    )
