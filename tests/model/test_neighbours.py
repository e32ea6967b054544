"""The neighbours and the held-out predictions, as data."""

import io

import numpy as np
import pandas as pd
import pytest
from harness import PLAIN, command, sweep, table
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors

import knnlab
from knnlab.model.export import neighbour_tables
from knnlab.sklearn import KNNRegressor

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.normal(size=(200, 3)), RANDOM.normal(size=(40, 3))
FOLDS = np.arange(200) % 4
FRAME = table(X, X[:, 0] + RANDOM.normal(size=200)).assign(
    parcel=[f"P{i:03}" for i in range(200)], fold=FOLDS
)


def saved(folder, **spec):
    spec = {"encode": PLAIN, "split": {"predefined": {"column": "fold"}}} | spec
    sweep(FRAME, data={"id": "parcel"}, **spec).model.save(folder)
    table(NEW).to_csv(folder / "new.csv", index=False)
    return knnlab.load(folder)


@pytest.mark.parametrize("queries", [NEW, None], ids=["new rows", "training rows"])
@pytest.mark.parametrize("ties", ["shuffle", "first", "all"])
def test_kneighbors_equals_scikit_learns(tmp_path, queries, ties):
    peer = NearestNeighbors().fit(X)
    estimator = KNNRegressor(numeric="identity", ties=ties).fit(X, FRAME.y)
    for ours in saved(tmp_path, ties=ties), estimator:
        for k in None, 11:
            distances, rows = ours.kneighbors(queries, k)
            assert distances == pytest.approx(peer.kneighbors(queries, k)[0])
            assert (rows == peer.kneighbors(queries, k)[1]).all()
    with pytest.raises(knnlab.UserError, match="from 1 to 199"):
        estimator.kneighbors(k=200)


@pytest.mark.parametrize("select", ["best", "blend"])
def test_the_exported_weights_give_the_predictions(tmp_path, select):
    grid = {"k": [2, 20], "distance": ["euclidean", "chebyshev"], "aggregator": "distance_weighted"}
    model = saved(tmp_path, select=select, **grid)
    command("neighbors", tmp_path, tmp_path / "new.csv", "-o", tmp_path / "near.parquet")
    found = pd.read_parquet(tmp_path / "near.parquet")
    assert list(found) == ["row", "rank", "neighbor", "neighbor_id", "distance", "weight", "target"]
    assert not found.duplicated(["row", "neighbor"]).any()
    assert found.neighbor_id.tolist() == FRAME.parcel[found.neighbor].tolist()
    assert (found.weight * found.target).groupby(found.row).sum().tolist() == pytest.approx(
        model.predict(NEW)
    )
    first, explained = found[found.row == 0], model.explain(NEW).neighbors
    assert first["rank"].tolist() == list(range(1, len(explained) + 1))
    assert first.neighbor_id.tolist() == [neighbour.id for neighbour in explained]
    assert first.distance.is_monotonic_increasing


def test_without_a_table_each_training_row_leaves_itself_out(tmp_path):
    saved(tmp_path)
    found = pd.read_csv(io.StringIO(command("neighbors", tmp_path).stdout))
    assert found.neighbor.tolist() == NearestNeighbors().fit(X).kneighbors()[1].ravel().tolist()


def test_held_out_predictions_are_scikit_learns(tmp_path):
    saved(tmp_path)
    done = command("predict", tmp_path, "--held-out", "--interval", 0.9)
    found = pd.read_csv(io.StringIO(done.stdout))
    assert list(found) == ["row", "parcel", "y", "prediction", "lower", "upper", "flags"]
    assert (found.row.tolist(), found.parcel.tolist()) == (list(range(200)), FRAME.parcel.tolist())
    theirs = cross_val_predict(KNeighborsRegressor(), X, FRAME.y, cv=PredefinedSplit(FOLDS))
    assert found.prediction.tolist() == pytest.approx(theirs)


def test_predicting_the_training_table_points_to_held_out(tmp_path):
    saved(tmp_path)
    FRAME.to_csv(tmp_path / "train.csv", index=False)
    done = command("predict", tmp_path, tmp_path / "train.csv")
    assert pd.read_csv(io.StringIO(done.stdout))["flags"].str.contains("a training row").all()
    assert "--held-out" in done.stderr
    assert "--held-out" not in command("predict", tmp_path, tmp_path / "new.csv").stderr
    assert "either a table" in command("predict", tmp_path, status=2).stderr


@pytest.mark.parametrize("select", ["best", "blend"])
def test_a_table_without_rows_has_no_neighbours(select):
    x = np.random.default_rng(0).normal(size=(60, 3))
    model = sweep(table(x[:, 1:], x.sum(axis=1)), k=[1, 3, 9], select=select).model
    assert (len(model.recipe.members) > 1) == (select == "blend")
    [found] = neighbour_tables(model, table(x[:, 1:])[:0])
    assert found.num_rows == 0
    assert found.schema == next(neighbour_tables(model)).schema
