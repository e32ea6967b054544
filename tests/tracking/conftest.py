import shutil

import pytest

from knnlab.tracking import database
from knnlab.tracking.quiet import quietly


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    file = tmp_path_factory.mktemp("empty") / "mlflow.db"
    with quietly():
        database.create(file)
    return file


@pytest.fixture(autouse=True)
def bare(tmp_path, monkeypatch):
    """An empty working folder, and no store named in the environment."""
    for name in "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def here(bare, empty_store):
    """The working folder with a store in it, copied since making one takes seconds."""
    shutil.copy(empty_store, bare)
    return bare
