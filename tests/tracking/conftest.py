import shutil
import threading
from http.server import ThreadingHTTPServer

import pytest
from tracking import rig

from knnlab.tracking import database, store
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
    monkeypatch.setattr(store, "PATIENCE", 100)  # a loaded machine's servers are slow
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def here(bare, empty_store):
    """The working folder with a store in it, copied since making one takes seconds."""
    shutil.copy(empty_store, bare)
    return bare


@pytest.fixture(scope="session")
def server(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("server")
    shutil.copy(empty_store, folder)
    with rig.mlflow_server(folder) as server:
        yield server


@pytest.fixture
def proxy(server):
    """In front of the shared server. Its `rule` and `version` make that look otherwise."""
    with ThreadingHTTPServer(("127.0.0.1", 0), rig.Forward) as proxy:
        proxy.upstream, proxy.url = server.port, f"http://127.0.0.1:{proxy.server_port}"
        proxy.rule, proxy.version = lambda method, path: None, None
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        yield proxy
        proxy.shutdown()
