"""The winner as an MLflow model, and finding a spec's winner."""

import gc
import json
import os
import shlex
import shutil
import sqlite3
import sys
import urllib.error
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from harness import command, write
from tracking import rig
from tracking.rig import SMALL, client, project

import knnlab
from knnlab import UserError
from knnlab.model import saved
from knnlab.notices import collecting
from knnlab.tracking.finding import fetch

PLUGIN = """
    def mine(near):
        return near.targets.mean(axis=1) + {shift}

    def knnlab_register(registry):
        registry.aggregator(mine, task="regression")
"""
# Whole numbers for a trained 215.0, an empty column, an extra one, and another order.
NEW = [
    {"note": "x", "kind": "a", "depth": None, "length": 215},
    {"note": "y", "kind": None, "depth": None, "length": 180},
]


def with_plugin(folder, shift):
    write(folder / "my.py", PLUGIN.format(shift=shift))
    result = knnlab.run(project(folder, plugins=["my.py"], distance="euclidean", aggregator="mine"))
    shutil.rmtree(folder)
    return result


def pyfunc(result, scratch):
    import mlflow.pyfunc

    return mlflow.pyfunc.load_model(str(fetch(result.model_uri, None, scratch).folder))


def test_pyfunc_predicts_as_the_model_does_and_two_plugins_of_one_name_coexist(here):
    results = [with_plugin(here / str(shift), shift) for shift in (0, 100)]
    models = [pyfunc(result, here / f"copy{i}") for i, result in enumerate(results)]
    frame = pd.DataFrame(NEW, index=[7, 3])
    low, high = (model.predict(frame) for model in models)
    assert high - low == pytest.approx([100, 100], abs=2)
    assert list(low) == list(results[0].model.predict(frame))
    assert list(models[0].predict(NEW[0])) == [low[0]]
    pd.testing.assert_frame_equal(
        models[0].predict(frame, {"interval": 0.9}).set_axis(frame.index),
        results[0].model.predict_frame(frame, 0.9),
    )
    with pytest.raises(Exception, match=r"missing inputs.*length"):
        models[0].predict(frame.drop(columns="length"))


def test_a_classifier_gives_labels_and_probabilities(here):
    spec = project(here, data={"target": "pay", "drop": ["y"]}, aggregator="majority_vote")
    result = knnlab.run(spec)
    model, frame = pyfunc(result, here / "copy"), pd.read_csv("test.csv")
    assert list(model.predict(frame)) == list(result.model.predict(frame))
    shares = model.predict(frame, {"details": True})[["probability_<=50K", "probability_>50K"]]
    assert (shares.to_numpy() == result.model.predict_proba(frame)).all()
    assert model.metadata.get_input_schema().input_names() == ["length", "depth", "kind"]


def test_pyfunc_takes_vectors_and_text(here):
    random = np.random.default_rng(0)
    titles = [" ".join(random.choice(["red", "old", "oak", "door", "lamp"], 3)) for _ in range(40)]
    rows = pd.DataFrame({"vector": random.normal(size=(40, 4)).tolist(), "title": titles})
    spec = {"data": {"target": "y", "types": {"title": "text"}}, "k": 3}
    result = knnlab.run(spec, data=rows.assign(y=random.normal(size=40)))
    assert list(pyfunc(result, here).predict(rows[:5])) == list(result.model.predict(rows[:5]))


def test_an_output_folder_keeps_its_own_model(here):
    result = knnlab.run(project(here, **SMALL), output="out")
    for name in "out/model", result.model_uri:
        assert list(knnlab.load(name).predict(NEW)) == list(result.model.predict(NEW))


def test_a_model_holds_no_pickle_and_nothing_else_from_the_working_folder(here):
    for name in "pyproject.toml", "uv.lock":
        (here / name).write_text("private = true")
    folder = fetch(knnlab.run(project(here, **SMALL)).model_uri, None, here / "copy").folder
    assert {file.name for file in folder.rglob("*") if file.is_file()} == {
        *("MLmodel", "conda.yaml", "python_env.yaml", "requirements.txt"),
        *("knnlab.json", "arrays.npz"),
    }
    requirements = (folder / "requirements.txt").read_text().splitlines()
    assert sum(line.replace(" ", "").startswith("knnlab@") for line in requirements) == 1
    assert any(line.startswith("numba==") for line in requirements)


def test_it_is_served_over_http_without_its_data_and_plugin_files(here):
    result = with_plugin(here / "gone", 5)
    expected = result.model.predict(NEW).tolist()
    tools = here / "tools"  # MLflow starts its server through bash
    tools.mkdir()
    (tools / "bash").symlink_to(shutil.which("bash"))
    with rig.Server(
        here,
        *("mlflow", "models", "serve", "-m", result.model_uri, "--env-manager", "local"),
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{tools}",
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_TRACKING_URI="sqlite:///mlflow.db",
    ) as server:

        def ask(**body):
            return json.loads(rig.request(f"{server.url}/invocations", body))["predictions"]

        split = pd.DataFrame(NEW).to_json(orient="split")
        assert ask(dataframe_records=NEW) == expected
        assert ask(dataframe_split=json.loads(split)) == expected
        rows = ask(dataframe_records=NEW, params={"interval": 0.8})
        with pytest.raises(urllib.error.HTTPError) as refused:
            ask(dataframe_records=[NEW[0] | {"length": "abc"}])
        assert refused.value.code == 400
        cause = json.load(refused.value)["message"].partition("Error: ")[2]
        assert "length" in cause
        assert "abc" in cause
    assert [row["prediction"] for row in rows] == expected
    assert all(row["lower"] < row["prediction"] < row["upper"] for row in rows)


def test_every_kind_of_model_uri(here):
    result = knnlab.run(project(here, **SMALL))
    rig.register(result.model_uri, "best")
    client().set_registered_model_alias("best", "live", "1")
    location = (
        client().get_logged_model(result.model_uri.removeprefix("models:/")).artifact_location
    )
    run = f"runs:/{result.best.run_id}/model"
    for uri in "models:/best/1", "models:/best@live", "models:/best/latest", run, location:
        assert list(knnlab.load(uri).predict(NEW)) == list(result.model.predict(NEW))
    for uri in "models:/m-0", "models:/best/2", "models:/", "runs:/0/model", location + "x":
        with pytest.raises(UserError, match="cannot fetch"):
            knnlab.load(uri)


def test_reading_makes_no_store(bare):
    for model in project(bare), "models:/m-0":
        with pytest.raises(UserError, match="there is no tracking store"):
            knnlab.load(model)
    assert len(list(bare.iterdir())) == 3


def test_specs_of_one_name_keep_their_own_winners(here):
    one, two = (project(here / name, **SMALL, k=k) for name, k in [("one", 1), ("two", 2)])
    with pytest.raises(UserError, match="has no winner"):
        knnlab.load(one)
    uri = knnlab.run(one).model_uri
    twin = project(here / "twin", **SMALL, k=1)
    for spec in two, twin:
        with pytest.raises(UserError, match=f"comes from one/exp.yaml.*{uri}"):
            knnlab.load(spec)
    knnlab.run(two)
    with collecting() as notices:
        assert [knnlab.load(spec).recipe.lead.k for spec in (one, two)] == [1, 2]
    assert not notices


def test_the_latest_winner_and_what_is_said_about_it(here):
    spec = project(here / "old", **SMALL, k=1)
    knnlab.run(spec)
    later = knnlab.run(spec, overrides=["k=3"])
    with collecting() as notices:
        assert knnlab.load(spec).recipe.lead.k == 3
        client().delete_run(later.best.run_id)
        assert knnlab.load(spec).recipe.lead.k == 1
        spec.parent.rename("new")
        assert knnlab.load("new/exp.yaml").recipe.lead.k == 1
    assert "--set" in notices[0]
    assert "Using that of old/exp.yaml" in notices[1]


def test_every_run_predicts_as_it_would_if_it_had_won(here):
    encode = {"numeric": ["min_max", "robust"], "columns": {"Depth": "log"}}
    grid = {"distance": {"minkowski": {"p": 3}}, "transform": ["none", "learned_weights"]}
    spec = project(here, encode=encode, aggregator="median", **grid)
    result, new = knnlab.run(spec), pd.read_csv(here / "test.csv")
    answers = set()
    for standing in result.leaderboard:
        run_id = result.run_ids[standing.result.index]
        settings = shlex.split(client().get_run(run_id).data.tags["knnlab.alone"])[1::2]
        alone = knnlab.run(spec, overrides=settings, track=False)
        assert (alone.best.k, alone.best.cv["rmse"]) == (standing.k, standing.score)
        found = knnlab.load(run_id).predict(new).tolist()
        assert found == alone.model.predict(new).tolist()
        answers.add(tuple(found))
    assert len(answers) > 2
    intervals = knnlab.load(run_id).predict_frame(new, interval=0.5)
    pd.testing.assert_frame_equal(intervals, alone.model.predict_frame(new, interval=0.5))


def test_a_reused_run_borrows_the_rows_of_its_latest_sweep(here):
    spec = project(here, data={"target": "pay", "drop": ["y"]}, aggregator="majority_vote")
    first = knnlab.run(spec)
    last = first.run_ids[first.leaderboard[-1].result.index]
    expected = knnlab.load(last).predict_proba(here / "test.csv")
    again = knnlab.run(spec, overrides=["distance=[cosine, euclidean, manhattan]"], resume=True)
    assert client().get_run(last).data.tags["knnlab.rows_from"] == again.model_uri
    (here / "train.csv").unlink()
    assert (knnlab.load(last).predict_proba(here / "test.csv") == expected).all()


def test_a_run_of_an_unfinished_sweep_says_how_to_get_its_model(here):
    def stop(done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        knnlab.run(project(here), on_progress=stop)
    [run, _] = client().search_runs([client().get_experiment_by_name("exp").experiment_id])
    with pytest.raises(UserError, match=r"--resume.* --set distance=euclidean"):
        knnlab.load(run.info.run_id)


def model_folder(result):
    return fetch(result.model_uri, None, Path("unused")).folder


def empty_its_arrays(result):
    next(model_folder(result).rglob("arrays.npz")).write_bytes(b"")


def remove_its_files(result):
    shutil.rmtree(model_folder(result))


def delete_it(result):
    client().delete_logged_model(result.model_uri.removeprefix("models:/"))


@pytest.mark.parametrize("spoil", [empty_its_arrays, remove_its_files, delete_it])
def test_a_lost_model_is_named_as_the_cause_and_made_again(here, spoil):
    first = knnlab.run(spec := project(here))
    loser = first.run_ids[first.leaderboard[-1].result.index]
    expected = {name: list(knnlab.load(name).predict(NEW)) for name in (spec, loser)}
    spoil(first)
    for name in spec, loser:
        with pytest.raises(UserError, match=r"winner.*--resume") as caught:
            knnlab.load(name)
        assert "URI" not in str(caught.value)
    assert knnlab.run(spec, resume=True).run_ids == first.run_ids
    assert {name: list(knnlab.load(name).predict(NEW)) for name in expected} == expected


def predict_imports_mlflow(spec, *options):
    done = command("predict", spec, "test.csv", *options, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert len(done.stdout.splitlines()) == 21
    return "mlflow" in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_predicting_needs_mlflow_only_once_after_the_store_has_changed(here):
    result = knnlab.run(spec := project(here, **SMALL))
    assert not predict_imports_mlflow(spec)
    client().set_tag(result.best.run_id, "seen", "yes")
    assert predict_imports_mlflow(spec)
    assert not predict_imports_mlflow(spec, "--tracking-uri", "sqlite:///mlflow.db")


def test_a_pointer_is_not_trusted_while_the_store_keeps_a_write_ahead_log(here):
    with closing(sqlite3.connect("mlflow.db")) as database:  # whose changes stay in the log
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("SELECT * FROM runs").fetchall()
        knnlab.run(spec := project(here, **SMALL, k=1))
        later = knnlab.run(spec, overrides=["k=3"])
        assert knnlab.load(spec).recipe.lead.k == 3
        client().delete_run(later.best.run_id)
        assert knnlab.load(spec).recipe.lead.k == 1


def test_a_local_model_is_mapped_where_it_lies(here, monkeypatch):
    monkeypatch.setattr(saved, "_MAPPED_BYTES", 100)
    result = knnlab.run(spec := project(here, **SMALL))
    for name in spec, result.model_uri, result.best.run_id:
        model = knnlab.load(name)
        mapped = [Path(region.path) for region in psutil.Process().memory_maps()]
        assert any(path.is_relative_to(here / "mlruns") for path in mapped)
        del model
        gc.collect()
