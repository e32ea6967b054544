"""Kills, Ctrl-C, a full disk and a server that goes away lose nothing."""

import errno
import os
import shutil
import signal
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from tracking import rig
from tracking.rig import assert_whole, client, project, runs, scores

import knnlab


def assert_resumes(spec, uri=None):
    result = knnlab.run(spec, resume=True, tracking_uri=uri)
    assert scores(result) == scores(knnlab.run(spec, track=False))
    assert_whole(result, uri)
    assert sorted(run.info.run_id for run in runs("FINISHED", uri)) == sorted(
        result.run_ids.values()
    )
    assert not runs("RUNNING", uri)
    assert list(knnlab.load(spec, uri).predict("test.csv")) == list(
        result.model.predict("test.csv")
    )
    return result


def test_killed_while_the_store_is_made(bare):
    spec = project(bare)
    for table in 2, 30:
        assert rig.finish(rig.start(rig.run_until, bare, "CREATE TABLE", table)) == -signal.SIGKILL
        assert not (bare / "mlflow.db").exists()
    assert_resumes(spec)
    assert [path.name for path in bare.glob("mlflow.db*")] == ["mlflow.db"]


@pytest.mark.parametrize(
    ("statement", "number", "finished"),
    [
        ("INSERT INTO experiments", 1, 0),
        ("INSERT INTO metrics", 1, 1),
        ("INSERT INTO runs", 2, 2),
        ("INSERT INTO inputs", 3, 3),
        ("UPDATE runs", 4, 4),
        ("INSERT INTO logged_models", 1, 4),
        ("UPDATE logged_models", 1, 4),
        ("UPDATE tags", 3, 4),
    ],
)
def test_killed_in_the_middle_of_a_write(here, statement, number, finished):
    spec = project(here)
    assert rig.finish(rig.start(rig.run_until, here, statement, number)) == -signal.SIGKILL
    assert f"Resumed with {finished} of 4 configurations." in assert_resumes(spec).notices


def test_ctrl_c_in_the_middle_of_a_write_leaves_no_open_run_and_keeps_its_result(here):
    spec = project(here)
    assert rig.finish(rig.start(rig.run_until, here, "INSERT INTO params", 2, signal.SIGINT)) == 1
    assert [run.info.status for run in runs()] == ["FINISHED"]
    assert "Resumed with 2 of 4 configurations." in assert_resumes(spec).notices


def test_only_the_runs_of_dead_processes_are_closed(here):
    spec = project(here)
    other = rig.start(time.sleep, 600)
    experiment = client().create_experiment("exp", (here / "files").as_uri())

    def opened(process, **how):
        tags = {"knnlab.key": "x", "knnlab.sweep": "x", "knnlab.process": process}
        return client().create_run(experiment, tags=tags, **how).info.run_id

    local = f"{other.pid}@{socket.gethostname()}"
    alive = {opened(local), opened("1@elsewhere"), client().create_run(experiment).info.run_id}
    dead = {opened(local, start_time=1), opened("1@elsewhere", start_time=1)}
    dead.add(opened(f"{os.getpid()}@{socket.gethostname()}"))
    try:
        knnlab.run(spec, resume=True)
    finally:
        other.kill()
    assert {run.info.run_id for run in runs("RUNNING")} == alive
    assert {run.info.run_id for run in runs("KILLED")} == dead


def test_a_disk_that_fills_up(here):
    spec = project(here)
    assert rig.finish(rig.start(rig.run_limited, here, 4000)) == 0
    said = (here / "said.txt").read_text()
    assert "disk I/O error" in said
    assert "--resume" in said
    assert "Resumed with 4 of 4 configurations." in assert_resumes(spec).notices


def test_a_disk_with_room_for_the_runs_but_not_the_model(here, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    spec = project(here)
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", full)
        result = knnlab.run(spec)
    assert "No space left" in result.undelivered
    assert Path(result.report).exists()
    assert not list(here.glob("mlruns/**/MLmodel"))
    assert "Resumed with 4 of 4 configurations." in assert_resumes(spec).notices


def test_a_server_that_stops_and_restarts(bare, empty_store, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    (bare / "server").mkdir()
    shutil.copy(empty_store, bare / "server")
    spec = project(bare, distance=["euclidean", "manhattan", "chebyshev"])

    def at_searches(actions):
        return lambda done, total: actions.get(done, lambda: None)()

    with rig.mlflow_server(bare / "server") as server:
        uri = server.url.replace("://", "://ann:s3cret@")
        # Each distance takes five searches, so the outage covers the second one's results.
        outage = at_searches({6: server.stop, 11: server.start})
        first = knnlab.run(spec, tracking_uri=uri, on_progress=outage)
        assert "failed during the sweep (connection" in str(first.notices)
        assert first.undelivered is None
        assert_whole(first, uri)
        assert len(runs(uri=uri)) == 6
        assert first.links["leaderboard"].startswith(server.url)

        client(uri).rename_experiment(runs(uri=uri)[0].info.experiment_id, "earlier")
        killed = rig.start(rig.run_until_request, bare, uri, "runs/update")
        assert rig.finish(killed) == -signal.SIGKILL
        (left_open,) = runs("RUNNING", uri)
        second = knnlab.run(spec, tracking_uri=uri, on_progress=at_searches({6: server.stop}))
        assert "--resume" in second.undelivered
        assert scores(second) == scores(first)
        assert (second.model_uri, second.links) == (None, {})
        assert Path(second.report).exists()
        server.start()
        third = assert_resumes(spec, uri)
        assert "Resumed with 6 of 6 configurations." in third.notices
        assert [run.info.run_id for run in runs("KILLED", uri)] == [left_open.info.run_id]

    told = [str(result.to_dict()) + str(result.undelivered) for result in (first, second, third)]
    assert "s3cret" not in "".join(told)
    assert not [
        file for file in bare.rglob("*") if file.is_file() and b"s3cret" in file.read_bytes()
    ]
