import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from harness import PENGUINS, sweep
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from knnlab.sklearn import KNNClassifier, KNNRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 4))
Y = X[:, 0] + RANDOM.normal(size=200)


@pytest.mark.parametrize("estimator", [KNNRegressor(), KNNClassifier()], ids=str)
def test_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    ("ours", "theirs", "y"),
    [
        (KNNRegressor, KNeighborsRegressor, Y),
        (KNNClassifier, KNeighborsClassifier, np.where(Y > 0, "up", "NA")),
    ],
)
def test_a_grid_search_of_a_pipeline_scores_as_scikit_learns_own(ours, theirs, y):
    def search(estimator, key):
        pipeline = make_pipeline(StandardScaler(), estimator)
        grid = {f"{pipeline.steps[1][0]}__{key}": [1, 7, 15]}
        return GridSearchCV(pipeline, grid).fit(X, y).cv_results_["mean_test_score"]

    assert search(ours(numeric="identity"), "k") == pytest.approx(search(theirs(), "n_neighbors"))


def test_a_mixed_frame_predicts_as_a_sweeps_model():
    frame = pd.read_csv(PENGUINS).dropna(subset="body_mass_g")
    features, spec = frame.drop(columns="body_mass_g"), {"k": 7, "distance": "gower"}
    estimator = KNNRegressor(**spec).fit(features, frame.body_mass_g)
    model = sweep(frame, target="body_mass_g", **spec).model
    assert (estimator.predict(features) == model.predict(features)).all()
    assert estimator.explain(features, 3) == model.explain(features, 3)


def largest_gap(a, b):
    return np.abs(a - b).max()


def test_a_plain_function_is_a_plugin_and_survives_pickling():
    ours = pickle.loads(
        pickle.dumps(KNNRegressor(distance=largest_gap, numeric="identity").fit(X, Y))
    )
    assert ours.predict(X) == pytest.approx(
        KNeighborsRegressor(metric="chebyshev").fit(X, Y).predict(X)
    )


def test_an_estimator_breaks_ties_as_a_sweeps_model_does():
    frame = pd.read_csv(PENGUINS).dropna()[["island", "sex", "year", "species"]]
    features = frame.drop(columns="species")
    estimator = KNNClassifier().fit(features, frame.species)
    assert estimator.model_.predict_frame(features).equals(
        sweep(frame, target="species").model.predict_frame(features)
    )


def test_an_estimator_blends_calibrates_and_adjusts_as_a_spec_does():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=np.where(Y > 0, "up", "down"))
    spec = {"k": [5, 25], "adjust": ["none", "additive"], "aggregator": "kriging"}
    spec |= {"select": "blend", "calibrate": True, "threshold": "f1"}
    features = frame.drop(columns="y")
    estimator = KNNClassifier(positive="up", **spec).fit(features, frame.y)
    result = sweep(frame, data={"positive": "up"}, **spec)
    assert estimator.model_.predict_frame(features).equals(result.model.predict_frame(features))
    assert estimator.expected_ == result.expected
    assert (estimator.predict_proba(features) == result.model.predict_proba(features)).all()


def test_sparse_matrices_and_arrow_tables_give_what_scikit_learn_gives():
    frame = pd.DataFrame({"town": RANDOM.integers(0, 30, 200), "size": X[:, 0]})
    encode = ColumnTransformer([("town", OneHotEncoder(), ["town"])], remainder="passthrough")
    assert sparse.issparse(encode.fit_transform(frame))
    ours = make_pipeline(encode, KNNRegressor(numeric="identity")).fit(frame, Y)
    theirs = make_pipeline(encode, KNeighborsRegressor()).fit(frame, Y)
    assert ours.predict(frame) == pytest.approx(theirs.predict(frame))
    table = pa.table(frame)
    ours = KNNRegressor(numeric="identity").fit(table, Y)
    assert ours.predict(table) == pytest.approx(KNeighborsRegressor().fit(frame, Y).predict(frame))
