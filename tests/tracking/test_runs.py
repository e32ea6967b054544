"""What a sweep leaves in the store, and what resuming makes of it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from harness import command, write
from tracking import rig
from tracking.rig import assert_whole, client, leaderboard, project, runs, scores

import knnlab
from knnlab.tracking.names import safe_keys

FLAKY = """
    import os

    def flaky(near):
        if os.environ.get("BROKEN"):
            raise ZeroDivisionError("no luck")
        return near.targets.max(axis=1)

    def knnlab_register(registry):
        registry.aggregator(flaky, task="regression")
"""


def test_a_run_holds_its_chosen_k_and_its_curves(here):
    result = knnlab.run(project(here, data={"test": "test.csv"}, scorers=["rmse", "mae"]))
    assert_whole(result)
    frame = result.to_frame()
    assert len(runs()) == len(runs("FINISHED")) == 4
    for run in runs():
        own = frame[frame.run_id == run.info.run_id].set_index("k")
        k = own.cv_rmse.idxmin()
        assert run.info.run_name == f"{own.distance[k]} {own.aggregator[k]}"
        assert run.data.params["distance"] == own.distance[k]
        assert run.data.metrics["k"] == k
        for key in "cv_rmse", "cv_rmse_se", "test_rmse", "cv_mae":
            assert run.data.metrics[key] == own[key][k]
        curve = client().get_metric_history(run.info.run_id, "k_curve/cv_rmse")
        assert {point.step: point.value for point in curve} == own.cv_rmse.to_dict()
        assert run.data.tags["knnlab.data_hash"] == result.plan.data_digest
        assert {i.dataset.name for i in run.inputs.dataset_inputs} == {"train.csv", "test.csv"}
    assert len({run.data.tags["mlflow.runColor"] for run in runs()}) == 4


def test_the_winner_carries_results_and_a_spec_that_runs_the_same_sweep(here):
    result = knnlab.run(project(here))
    folder = Path(result.report).parent
    assert result.best.run_id in folder.parts
    model = client().get_logged_model(result.model_uri.removeprefix("models:/"))
    assert {m.key: m.value for m in model.metrics}["cv_rmse"] == result.best.cv["rmse"]
    assert len(client().get_metric_history(result.best.run_id, "cv_rmse")) == 1
    table = pd.read_csv(folder / "results.csv")
    pd.testing.assert_frame_equal(table, result.to_frame())
    assert yaml.safe_load((folder / "spec.yaml").read_text())["transform"] == ["none"]
    again = knnlab.run(shutil.copy(folder / "spec.yaml", here), track=False)
    assert scores(again) == scores(result)


@pytest.mark.parametrize(
    "spec",
    [
        {
            "select": "one_se",
            "k": "1..30",
            "encode": {"numeric": ["min_max", "z_score", "identity"]},
        },
        {"split": "none", "data": {"test": "test.csv"}},
        {"scorers": "r2", "k": 3},
    ],
    ids=["one_se", "no split", "higher is better"],
)
def test_a_widened_grid_computes_only_what_is_new_and_is_ranked_whole(here, spec):
    path = project(here, **spec)
    narrow = knnlab.run(path, overrides=["aggregator=median"])
    searches = []
    wide = knnlab.run(path, resume=True)
    assert set(narrow.run_ids.values()) < set(wide.run_ids.values())
    assert len(runs()) == len(wide.plan.grid)
    assert scores(wide) == scores(knnlab.run(path, track=False))
    assert_whole(wide)
    assert leaderboard(narrow)[0] == (narrow.best.run_id, "1 winner")
    assert len(leaderboard(narrow)) == len(narrow.plan.grid)
    assert {run.info.run_name for run in runs()} == {s.title for s in wide.leaderboard}

    again = knnlab.run(path, resume=True, on_progress=lambda done, total: searches.append(total))
    assert not any(searches)
    assert (again.run_ids, again.model_uri) == (wide.run_ids, wide.model_uri)


def test_only_resume_reuses_and_only_what_matches(here):
    path = project(here, aggregator="mean", distance="euclidean")
    seen = {knnlab.run(path).best.run_id, (second := knnlab.run(path)).best.run_id}
    assert len(seen) == 2
    assert knnlab.run(path, resume=True).best.run_id == second.best.run_id
    Path(second.report).with_name("scores.json").unlink()
    seen.add(knnlab.run(path, resume=True).best.run_id)
    seen.add(knnlab.run(path, resume=True, overrides=["seed=1"]).best.run_id)
    pd.read_csv("train.csv").replace({"kind": {"c": "b"}}).to_csv("train.csv", index=False)
    seen.add(knnlab.run(path, resume=True).best.run_id)
    assert len(seen) == 5


def test_finished_runs_are_reused_without_their_checkpoints(here):
    first = knnlab.run(spec := project(here))
    shutil.rmtree(here / ".knnlab")
    again = knnlab.run(spec, resume=True)
    assert "Resumed with 4 of 4 configurations." in again.notices
    assert (again.run_ids, scores(again)) == (first.run_ids, scores(first))


def test_a_failed_configuration_is_a_failed_run_and_is_tried_again(here, monkeypatch):
    write(here / "my.py", FLAKY)
    path = project(here, plugins=["my.py"], aggregator=["mean", "flaky"], distance="euclidean")
    monkeypatch.setenv("BROKEN", "1")
    result = knnlab.run(path)
    (failed,) = runs("FAILED")
    assert "failed with ZeroDivisionError" in failed.data.tags["knnlab.error"]
    logged = [here / "mlflow.db", *here.glob("mlruns/**/scores.json")]
    assert not any(b"no luck" in file.read_bytes() for file in logged)  # it might quote a cell
    assert [rank for _, rank in leaderboard(result)] == ["1 winner", "failed"]
    monkeypatch.delenv("BROKEN")
    assert_whole(knnlab.run(path, resume=True))
    assert len(runs("FINISHED")) == 2


def test_names_that_mlflow_refuses_still_log(here):
    project(here)
    names = {"length": "size (cm) / €", "depth": "size [cm] / $", "kind": "../`'" + "é" * 300}
    rows = pd.read_csv("train.csv").rename(columns=names)
    columns = {names[old]: ["min_max", "z_score"] for old in ("length", "depth")}
    columns[names["kind"]] = "one_over_n_hot"
    spec = {"name": "it's 100% <b>", "encode": {"columns": columns}, "k": "1..3"}
    within = [{"accuracy_within": {"tolerance": [0.05, 0.1]}}]
    numbers = knnlab.run(spec | {"data": {"target": "y"}, "scorers": within}, data=rows)
    assert_whole(numbers)
    run = client().get_run(numbers.best.run_id)
    assert run.data.metrics["cv_accuracy_within_tolerance_0.05"] == max(
        next(iter(candidate.cv.values())) for candidate in numbers.results
    )
    assert sum(key.startswith("encode.columns") for key in run.data.params) == 3
    classes = knnlab.run(spec | {"data": {"target": "pay"}}, data=rows)
    assert set(knnlab.load(classes.model_uri).predict(rows)) == {">50K", "<=50K"}


def test_keys_stay_apart():
    names = ["a b", "a/b", "A_b", "a_b", "..", "", "é" * 300, "é" * 301, "plain"]
    keys = safe_keys(names)
    assert len({key.casefold() for key in keys.values()}) == len(names)
    assert all(re.fullmatch(r"\w[\w.-]{0,99}", key) for key in keys.values())
    assert keys["plain"] == "plain"


def test_a_curve_longer_than_one_batch(here):
    spec = {"data": {"target": "y", "task": "regression"}, "k": "1..1100", "split": "leave_one_out"}
    result = knnlab.run(spec, data={"x": range(1200), "y": [i % 7 for i in range(1200)]})
    assert len(client().get_metric_history(result.best.run_id, "k_curve/cv_rmse")) == 1100


def test_the_users_own_mlflow_is_left_as_it_was(here, empty_store):
    project(here)
    shutil.copy(empty_store, "theirs.db")
    script = """if True:
        import logging, os, knnlab, knnlab.tracking, mlflow

        mlflow.set_tracking_uri("sqlite:///theirs.db")
        mlflow.set_experiment("theirs")
        model = mlflow.set_active_model(name="theirs")
        with mlflow.start_run() as theirs:
            def state():
                level = logging.getLogger("mlflow").level
                return dict(os.environ), mlflow.get_tracking_uri(), level
            before = state()
            for uri in "sqlite:///mlflow.db", None:
                knnlab.load(knnlab.run("exp.yaml", tracking_uri=uri).model_uri, uri)
            assert state() == before, (state(), before)
            assert mlflow.active_run().info.run_id == theirs.info.run_id
            assert mlflow.get_active_model_id() == model.model_id
            assert not mlflow.get_logged_model(model.model_id).metrics
            assert not mlflow.get_run(theirs.info.run_id).data.metrics
            assert len(mlflow.search_runs(experiment_names=["exp"])) == 4
    """
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)
    assert len(runs()) == 4


def test_telemetry_is_off_when_mlflow_is_imported_and_whenever_it_is_called(here):
    """MLflow also turns it off under pytest, so this looks at the switch and not its effect."""
    project(here)
    script = """if True:
        import os, sys, knnlab

        seen = set()
        def watch(event, details):
            if event == "sqlite3.connect" or (event, *details[:1]) == ("import", "mlflow"):
                seen.add((event, os.environ.get("MLFLOW_DISABLE_TELEMETRY")))
        sys.addaudithook(watch)
        knnlab.run("exp.yaml")
        knnlab.load("exp.yaml")
        assert seen == {("import", "true"), ("sqlite3.connect", "true")}, seen
    """
    environment = {k: v for k, v in os.environ.items() if k != "MLFLOW_DISABLE_TELEMETRY"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)


def test_the_command_prints_only_results_and_honours_the_environment(bare):
    uri = {"MLFLOW_TRACKING_URI": "sqlite:///deep/other.db"}
    done = command("run", project(bare), "--json", env=uri)
    assert json.loads(done.stdout)["model"].startswith("models:/m-")
    assert all(line.startswith(("note: ", "Compiling")) for line in done.stderr.splitlines())
    assert sorted(path.name for path in (bare / "deep").iterdir()) == [
        ".knnlab",
        "mlruns",
        "other.db",
    ]
    if rig.MLFLOW < (3, 19):  # which makes an empty folder of its own
        (bare / "mlruns").rmdir()
    assert {path.name for path in bare.iterdir()} == {"deep", "exp.yaml", "test.csv", "train.csv"}


def test_a_spec_from_python_may_hold_numpy_numbers_and_paths(here):
    project(here)
    spec = {
        "data": {"path": here / "train.csv", "target": "y", "drop": ("pay",)},
        "distance": {"minkowski": {"p": [*np.linspace(1, 2, 2)]}},
        "k": np.arange(1, 4),
    }
    result = knnlab.run(spec)
    assert_whole(result)
    again = knnlab.run(Path(result.report).with_name("spec.yaml"), track=False)
    assert scores(again) == scores(result)
