"""A first-time user's mistakes in Python get a message that names their cause."""

import numpy as np
import pandas as pd
import pytest

import knnlab
from knnlab import UserError
from knnlab.notices import collecting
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


def test_names_without_brackets_are_shown_as_a_list():
    with pytest.raises(UserError, match=r"in a spec is \[rmse, mae\]"):
        knnlab.run(SPEC | {"scorers": "rmse, mae"}, data=HOUSES, track=False)


def test_a_frame_of_the_training_file_reads_its_thousands_as_the_file_did(tmp_path):
    sales = pd.DataFrame(
        {"cost": ["$1,200,000", "$178,138", "$9,500", "$2"], "price": [0.5, 1, 2, 3]}
    )
    sales.to_csv(tmp_path / "sales.csv", index=False)
    spec = SPEC | {"k": 1, "split": "leave_one_out"}
    model = knnlab.run(spec, data=tmp_path / "sales.csv", track=False).model
    assert model.predict(sales[1:3]).tolist() == [1, 2]
    assert model.explain({"cost": "$1,5"}).values == {"cost": 1.5}


def test_a_distance_that_cannot_be_compiled_names_the_call():
    def elementwise(a, b):
        return abs(a - b).sum()

    with pytest.raises(UserError, match="Numba has no `abs` for those arguments"):
        knnlab.nearest([[0.0], [1.0]], [[0.0]], k=1, distance=elementwise)


def test_tabs_are_no_news_in_a_tsv_file(tmp_path):
    for name, said in ("t.tsv", False), ("t.txt", True):
        HOUSES.to_csv(tmp_path / name, sep="\t", index=False)
        notices = knnlab.run(SPEC, data=tmp_path / name, track=False).notices
        assert any("separated by tabs" in text for text in notices) == said


def test_a_folder_with_two_models_says_which_it_opens(result, tmp_path):
    result.model.save(tmp_path / "model")
    with collecting() as notices:
        knnlab.load(tmp_path)
        assert not notices
        result.model.save(tmp_path)
        knnlab.load(tmp_path)
    assert f"another in {tmp_path / 'model'}" in notices[0]
