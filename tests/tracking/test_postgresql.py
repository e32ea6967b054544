"""A PostgreSQL store, on a server that these tests start on loopback."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import mlflow
import pytest
import sqlalchemy
from alembic import command as alembic
from alembic.config import Config
from mlflow.store.tracking.dbmodels.initial_models import Base as FirstTables
from tracking import rig
from tracking.rig import assert_whole, project

import knnlab
from knnlab import UserError
from knnlab.cli.ui import ui

SCHEMA_OF_MLFLOW_3_1 = "bda7b8c39065"
NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def server():
    pytest.importorskip("psycopg")
    found = shutil.which("initdb") or max(
        Path("/usr/lib").glob("postgresql/*/bin/initdb"), default=0
    )
    if not found:
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder, rig.reserved_port() as port:

        def call(program, *arguments):
            command = [Path(found).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        call("initdb", "--auth=trust", "--username=ann", "--encoding=UTF8", "--no-sync")
        call("pg_ctl", "start", "-l", "log", "-o", f"-F -h 127.0.0.1 -p {port} -k ''")
        yield f"postgresql+psycopg://ann:s3cret@127.0.0.1:{port}"
        call("pg_ctl", "stop", "-m", "immediate")


def engine(uri):
    return sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)


@pytest.fixture
def uri(server):
    """That of an empty database."""
    name = f"store{next(NUMBERS)}"
    with engine(f"{server}/postgres").connect() as connection:
        connection.execution_options(isolation_level="AUTOCOMMIT")
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return f"{server}/{name}"


def contents(uri):
    tables = sqlalchemy.MetaData()
    with engine(uri).connect() as connection:
        tables.reflect(connection)
        return {
            name: (table.columns.keys(), connection.execute(table.select()).all())
            for name, table in tables.tables.items()
        }


def migrate(uri, revision):
    """Build the tables as the MLflow of that schema did."""
    migrations = Path(mlflow.__file__).parent / "store" / "db_migrations"
    config = Config(migrations / "alembic.ini")
    config.set_main_option("script_location", str(migrations))
    config.set_main_option("sqlalchemy.url", uri)
    FirstTables.metadata.create_all(engine(uri))
    with engine(uri).begin() as connection:
        config.attributes["connection"] = connection
        alembic.upgrade(config, revision)


def readers(spec, uri):
    yield lambda: ui(spec, tracking_uri=uri, browser=False)
    for model in spec, "models:/m-0", "models:/best/1", "0" * 32:
        yield lambda model=model: knnlab.load(model, uri)


def test_a_sweep_is_logged_resumed_and_loaded(bare, uri):
    result = knnlab.run(spec := project(bare), tracking_uri=uri)
    assert_whole(result, uri)
    assert knnlab.run(spec, tracking_uri=uri, resume=True).run_ids == result.run_ids
    predicted = knnlab.load(spec, uri).predict("test.csv")
    assert list(predicted) == list(result.model.predict("test.csv"))
    assert "s3cret" not in str(contents(uri))


def test_reading_creates_no_tables(bare, uri):
    for read in readers(project(bare), uri):
        with pytest.raises(UserError, match="there is no tracking store"):
            read()
    assert contents(uri) == {}


@pytest.mark.parametrize("age", ["an older", "a newer"])
def test_a_store_of_another_version_is_refused_and_untouched(bare, uri, monkeypatch, age):
    migrate(uri, SCHEMA_OF_MLFLOW_3_1)
    if age == "a newer":
        with engine(uri).begin() as connection:
            connection.exec_driver_sql("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    before, spec = contents(uri), project(bare)

    def as_registry():
        monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
        knnlab.load("models:/best/1")

    for use in *readers(spec, uri), lambda: knnlab.run(spec, tracking_uri=uri), as_registry:
        with pytest.raises(UserError, match=f"from {age} version of MLflow") as caught:
            use()
        assert "s3cret" not in str(caught.value)
    assert contents(uri) == before
