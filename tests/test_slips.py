"""A first-time user's mistakes in Python get a message that names their cause."""

import numpy as np
import pandas as pd
import pytest

import knnlab
from knnlab import UserError
from knnlab.sklearn import KNNClassifier

ROWS = np.arange(60)
HOUSES = pd.DataFrame({"rooms": ROWS % 7, "bedrooms": ROWS % 3, "price": ROWS * 1000})
SPEC = {"data": {"target": "price"}}


@pytest.fixture(scope="module")
def result():
    return knnlab.run(SPEC, data=HOUSES, track=False)


@pytest.mark.parametrize(
    ("spec", "arguments", "message"),
    [
        ({"data": HOUSES}, {}, "cannot hold a frame"),
        ({"data": {"path": HOUSES, "target": "price"}}, {}, "cannot hold a frame"),
        ({"data": {"path": ["a.csv", "b.csv"], "target": "price"}}, {}, "path names one file"),
        (SPEC, {}, "unless `data=` gives a frame"),
        (SPEC, {"data": HOUSES, "overrides": "k=3"}, "is a list of texts"),
        (SPEC, {"data": HOUSES, "overrides": {"k": 3}}, "is a list of texts"),
        (SPEC | {"scorers": "accuracy"}, {"data": HOUSES}, "look like amounts"),
    ],
)
def test_a_run_that_is_asked_for_wrongly(spec, arguments, message):
    with pytest.raises(UserError, match=message):
        knnlab.run(spec, track=False, **arguments)


def test_a_lacking_feature_is_not_taken_for_a_misspelling_of_another(result):
    with pytest.raises(UserError, match=r"no column 'rooms', which training used\.$"):
        result.model.predict(HOUSES[["bedrooms"]])
    with pytest.raises(UserError, match="Did you mean 'room'"):
        result.model.predict(HOUSES.rename(columns={"rooms": "room"}))


@pytest.mark.parametrize("row", ["P1", 0.5, 60])
def test_a_row_is_explained_by_its_position(result, row):
    with pytest.raises(UserError, match="it has 60, from 0"):
        result.model.explain(HOUSES, row)


def test_a_result_prints_as_one_short_line(result):
    assert repr(result).endswith(f"expected rmse {result.expected['rmse']:.4g}>")


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_an_estimator_counts_the_gaps_in_its_target(gap):
    with pytest.raises(UserError, match="missing in 20 rows"):
        KNNClassifier().fit(HOUSES, pd.Series(["a", "b", gap] * 20, dtype=object))
