"""A store and models made by knnlab 0.2.0 predict as they did."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import mlflow.pyfunc
import pandas as pd
import pytest
from tracking import rig

import knnlab
from knnlab import UserError

RELEASED = Path(__file__).with_name("released")
EXPECTED = json.loads((RELEASED / "expected.json").read_text(encoding="utf-8"))
MODELS = [name for name in EXPECTED if name.startswith("models:")]
TOO_OLD = rig.MLFLOW < (3, 19)


@pytest.fixture
def restored(bare):
    shutil.copytree(RELEASED, bare, dirs_exist_ok=True)
    (bare / "files").rename("mlruns")
    dump = (bare / "store.sql").read_text(encoding="utf-8")
    with closing(sqlite3.connect("mlflow.db")) as database:
        database.executescript(dump.replace("file:///FOLDER", bare.as_uri()))
    return bare


@pytest.fixture
def store(restored):
    """The store, upgraded as knnlab's message advises if the installed MLflow is newer."""
    if TOO_OLD:
        pytest.skip("MLflow cannot open a store that a later version made")
    if rig.MLFLOW >= (3, 20):
        upgrade = [sys.executable, "-m", "mlflow", "db", "upgrade", "sqlite:///mlflow.db"]
        subprocess.run(upgrade, check=True, capture_output=True)
    return restored


def assert_as_released(name, predict_frame):
    expected = pd.DataFrame(EXPECTED[name])
    found = predict_frame(pd.read_csv("new.csv"), 0.8 if "lower" in expected else None)
    pd.testing.assert_frame_equal(found[list(expected)], expected, check_dtype=False, rtol=1e-9)


def through_pyfunc(uri):
    model = mlflow.pyfunc.load_model(uri)

    def predict_frame(rows, interval):
        return model.predict(rows, {"interval": interval} if interval else {"details": True})

    return predict_frame


def test_every_spec_model_and_run_predicts_as_it_did(store, monkeypatch):
    for name in "train.csv", "mine.py":
        (store / name).unlink()
    for name in EXPECTED:
        assert_as_released(name, knnlab.load(name).predict_frame)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{store / 'mlflow.db'}")
    for uri in MODELS:
        assert_as_released(uri, through_pyfunc(uri))


def test_its_runs_still_predict_after_a_new_sweep(store):
    rig.assert_whole(knnlab.run("prices.yaml", resume=True))
    _, earlier = rig.shown_by(rig.views(name="prices")["winners"], name="prices")
    assert earlier.data.tags["knnlab.score"].startswith("cv_rmse")
    for name in set(EXPECTED) - {"prices.yaml"}:
        assert_as_released(name, knnlab.load(name).predict_frame)


def test_its_model_folders_open_with_any_mlflow(restored):
    for uri in MODELS:
        (folder,) = restored.glob(f"mlruns/*/models/{uri.removeprefix('models:/')}/artifacts")
        assert_as_released(uri, knnlab.load(folder).predict_frame)
        assert_as_released(uri, through_pyfunc(str(folder)))


@pytest.mark.skipif(not TOO_OLD, reason="the installed MLflow knows this schema")
def test_an_older_mlflow_refuses_it(restored):
    with pytest.raises(UserError, match="from a newer version of MLflow"):
        knnlab.load("prices.yaml")
