"""Finding, making and refusing a store."""

import contextlib
import shutil
import socket
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path, PureWindowsPath

import psutil
import pytest
import sqlalchemy
from tracking import rig
from tracking.rig import SMALL, assert_whole, client, project, refusal, runs

import knnlab
from knnlab.tracking import address, store


def test_four_runs_at_once_share_one_new_store(bare):
    project(bare)
    processes = [rig.start(rig.run_until, bare, "nothing", 0) for _ in range(4)]
    assert [rig.finish(process) for process in processes] == [0] * 4
    assert len(runs()) == len(runs("FINISHED")) == 16
    assert sum(run.data.tags["knnlab.winner"] == "true" for run in runs()) == 4
    assert [path.name for path in bare.glob("mlflow.db*")] == ["mlflow.db"]


def test_any_folder_name_works(bare, monkeypatch):
    folder = bare / 'a?b a%20b #1 [é] it\'s "x" :y;z'
    if sqlalchemy.__version__.startswith("2.0."):
        uri = "sqlite:///mlflow.db"
        with contextlib.chdir(project(folder).parent):
            assert "Upgrade SQLAlchemy" in refusal("exp.yaml", tracking_uri=uri)
        shutil.rmtree(folder)
        folder = bare / folder.name.replace("?", "")
    spec = project(folder, **SMALL)
    monkeypatch.chdir(folder)
    result = knnlab.run(spec)
    assert_whole(result)
    assert knnlab.run(spec, resume=True).run_ids == result.run_ids
    assert knnlab.load(spec).predict("test.csv") == pytest.approx(result.model.predict("test.csv"))
    assert list(bare.iterdir()) == [folder]
    assert (folder / "mlflow.db").exists()
    assert Path(result.report).is_relative_to(folder)


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_a_moved_or_copied_folder_uses_its_own_files(bare, empty_store, monkeypatch, carry):
    old, new = bare / "old", bare / "new 50%"
    project(old, **SMALL)
    shutil.copy(empty_store, old)
    monkeypatch.chdir(old)
    first = knnlab.run("exp.yaml")
    rig.register(first.model_uri, "best")
    expected = list(first.model.predict("test.csv"))
    carry(old, new)
    left = sorted(old.rglob("*"))
    monkeypatch.chdir(new)
    for name in "exp.yaml", first.model_uri, "models:/best/1":
        assert list(knnlab.load(name).predict("test.csv")) == expected
    second = knnlab.run("exp.yaml", resume=True, overrides=["aggregator=[mean, median]"])
    assert first.best.run_id in second.run_ids.values()
    assert Path(second.report).is_relative_to(new)
    assert all(run.info.artifact_uri.startswith(new.as_uri()) for run in runs())
    assert sorted(old.rglob("*")) == left


def test_a_store_deleted_between_two_runs_of_one_process(here, empty_store):
    knnlab.run(spec := project(here, **SMALL))
    (here / "mlflow.db").unlink()
    shutil.copy(empty_store, here)
    result = knnlab.run(spec)
    with closing(sqlite3.connect("mlflow.db")) as database:
        assert database.execute("SELECT run_uuid FROM runs").fetchall() == [(result.best.run_id,)]


def test_no_file_of_the_store_stays_open(here):
    knnlab.load(knnlab.run(project(here, **SMALL)).best.run_id)
    assert not [file for file in psutil.Process().open_files() if str(here) in file.path]


def test_a_deleted_experiment(here):
    client().delete_experiment(number := client().create_experiment("exp"))
    assert f"restore --experiment-id {number}" in refusal(project(here))


def test_an_experiment_whose_files_a_server_holds(here):
    client().create_experiment("exp", "mlflow-artifacts:/1")
    assert "through an MLflow server" in refusal(project(here))


def test_a_store_of_another_version_is_not_touched(here):
    with closing(sqlite3.connect("mlflow.db")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '867495a8f9d4'")
        database.execute("DROP TABLE logged_model_tags")
    before = (here / "mlflow.db").read_bytes()
    assert "mlflow db upgrade" in refusal(project(here))
    assert (here / "mlflow.db").read_bytes() == before


def test_a_file_that_is_no_store(bare):
    (bare / "mlflow.db").write_text("notes, not a database")
    assert "file is not a database" in refusal(project(bare))
    (bare / "mlflow.db").unlink()
    with closing(sqlite3.connect("mlflow.db")) as database:
        database.execute("CREATE TABLE experiments (name)")
    assert "creation was interrupted" in refusal(project(bare))


def test_a_read_only_folder(bare):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o555)
        assert rig.finish(rig.start(rig.open_unprivileged, folder, bare / "said.txt")) == 0
    assert "is read-only" in (bare / "said.txt").read_text()


@pytest.mark.parametrize(
    ("uri", "cause"),
    [
        ("http://ann:s3cret@HOST", "connection refused"),
        ("http://ann:s3cret%40x@HOST/mlflow?token=s3cret", "connection refused"),
        ("http://ann:s3cret@x@HOST", "connection refused"),
        ("http://ann:s3cret/x@HOST", "malformed"),
        ("http://ann:s3cret#x@HOST", "malformed"),
        ("postgresql://ann:s3cret@HOST/runs", "postgresql://127.0.0.1"),
        ("postgresql://ann:x@s3cret@HOST/runs", "malformed"),
        ("htp://ann:s3cret@HOST", "htp://127.0.0.1"),
        ("ann:s3cret@HOST", "no database or server"),
        ("./mlruns", "no database or server"),
    ],
)
def test_a_uri_that_does_not_work_is_reported_without_its_password(bare, uri, cause):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = uri.replace("HOST", f"127.0.0.1:{closed.getsockname()[1]}")
        said = refusal(project(bare), tracking_uri=uri)
    assert cause in said
    assert "s3cret" not in said
    assert len(list(bare.iterdir())) == 3


def test_a_server_that_never_answers(bare, monkeypatch):
    monkeypatch.setattr(store, "PATIENCE", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        uri = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert "does not answer" in refusal(project(bare), tracking_uri=uri)


def test_databricks_wants_an_absolute_name(bare, monkeypatch):
    monkeypatch.setattr(store, "MlflowClient", lambda *_: pytest.fail("it tried to connect"))
    said = refusal(project(bare), tracking_uri="databricks")
    assert "`name: /Users/YOU/exp`" in said


def test_a_folder_on_a_windows_share_is_a_location_that_mlflow_takes(bare, monkeypatch):
    from mlflow.utils import uri

    monkeypatch.setattr(uri, "is_windows", lambda: True)
    share = PureWindowsPath(r"\\server\team\mlruns\knnlab-0123abcd")
    with pytest.raises(Exception, match="not a valid remote uri"):
        uri.resolve_uri_if_local(share.as_uri())
    location = uri.resolve_uri_if_local(address.folder_uri(share))
    run = uri.append_to_uri_path(location, "run", "artifacts")
    assert PureWindowsPath(run) == share / "run" / "artifacts"
    copied_here = address.embedded(bare / "mlflow.db").present_location(run)
    assert copied_here == f"{bare.as_uri()}/mlruns/knnlab-0123abcd/run/artifacts"
