"""A small project to track, ways to read its store, and real servers on loopback."""

import errno
import http.client
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
import traceback
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from importlib import metadata
from pathlib import Path
from urllib.parse import parse_qs

import numpy as np
import pandas as pd
import pytest
from packaging.version import Version

import knnlab
from knnlab import UserError
from knnlab.tracking.address import embedded

MLFLOW = Version(metadata.version("mlflow")).release
SMALL = {"distance": "euclidean", "aggregator": "mean"}
GRID = {"distance": ["euclidean", "manhattan"], "aggregator": ["mean", "median"], "k": "1..9"}


def project(folder, name="exp.yaml", **spec):
    """Write 80 rows and a spec of four configurations. Gives the spec's path."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "length": random.integers(170, 230, 80).astype(float),
            "depth": random.normal(size=80).round(3),
            "kind": random.choice(["a", "b", "c"], 80),
        }
    )
    rows["y"] = (rows["length"] / 10 + rows["depth"] + random.normal(size=80)).round(3)
    rows["pay"] = np.where(rows["y"] > 20, ">50K", "<=50K")
    folder.mkdir(parents=True, exist_ok=True)
    rows[:60].to_csv(folder / "train.csv", index=False)
    rows[60:].to_csv(folder / "test.csv", index=False)
    data = {"path": "train.csv", "target": "y", "drop": ["pay"]} | spec.pop("data", {})
    (folder / name).write_text(json.dumps({"data": data} | GRID | spec))
    return folder / name


def refusal(spec, **how):
    """The whole traceback of a run that is refused before any search."""
    with pytest.raises(UserError) as caught:
        knnlab.run(spec, on_progress=lambda *_: pytest.fail("it began to work"), **how)
    return "".join(traceback.format_exception(caught.value, limit=0))


def client(uri=None):
    from mlflow import MlflowClient

    uri = uri or embedded(Path("mlflow.db")).uri
    return MlflowClient(uri, uri)


def register(model_uri, name):
    """Make a logged model of the store in this folder version 1 of a registered model."""
    uri = embedded(Path("mlflow.db")).uri
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", uri)  # MLflow 3.6 looks the model up there
        client().create_registered_model(name)
        client().create_model_version(name, model_uri)


def runs(status=None, uri=None, name="exp"):
    mlflow = client(uri)
    found = mlflow.search_runs([mlflow.get_experiment_by_name(name).experiment_id])
    return [run for run in found if status in (None, run.info.status)]


def views(uri=None, name="exp"):
    """The experiment's saved views, by key."""
    tags, prefix = client(uri).get_experiment_by_name(name).tags, "mlflow.sharedViewState."
    return {k.removeprefix(prefix): json.loads(v) for k, v in tags.items() if k.startswith(prefix)}


def shown_by(view, uri=None, name="exp"):
    """The runs that a saved view selects, in its order."""
    mlflow, state = client(uri), json.loads(view["state"])
    order = f"{state['orderByKey']} {'ASC' if state['orderByAsc'] else 'DESC'}"
    experiment = mlflow.get_experiment_by_name(name)
    return mlflow.search_runs([experiment.experiment_id], state["searchFilter"], order_by=[order])


def sweep_id(result):
    return parse_qs(result.links["leaderboard"].partition("?")[2])["viewStateShareKey"][0]


def leaderboard(result, uri=None):
    """(run's id, rank) for each row that the result's saved view selects, in its order."""
    key, name = sweep_id(result), result.plan.spec.name
    found = shown_by(views(uri, name)[key], uri, name)
    return [(run.info.run_id, run.data.tags[f"rank.{key}"]) for run in found]


def assert_whole(result, uri=None):
    """Every configuration is on the leaderboard, in order, under one winner."""
    rows = leaderboard(result, uri)
    assert [run_id for run_id, _ in rows] == [
        result.run_ids[standing.result.index] for standing in result.leaderboard
    ]
    assert len(rows) == len(result.plan.grid) + result.plan.refines
    assert ["winner" in rank for _, rank in rows] == [True] + [False] * (len(rows) - 1)
    marks = [client(uri).get_run(run_id).data.tags["knnlab.winner"] for run_id, _ in rows]
    assert marks == ["true"] + ["false"] * (len(rows) - 1)
    assert "</html>" in Path(result.report).read_text(encoding="utf-8")


def scores(result):
    return [(c.config, c.k, c.cv, c.cv_se, c.test) for c in result.results]


def start(target, *arguments):
    """Call `target` in another process, one that has done the slow imports beforehand."""
    context = multiprocessing.get_context("forkserver")
    slow = ["knnlab.tracking.tracker", "knnlab.runner", "numba"]
    context.set_forkserver_preload(slow)
    process = context.Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def finish(process):
    process.join(180)
    return process.exitcode


def run_until(folder, event, number, sign=signal.SIGKILL):
    """Run the folder's spec, and signal this process at that occurrence of a database event."""
    import sqlalchemy

    seen = []

    def count(*details):
        seen.append(event)
        if len(seen) == number:
            signal.raise_signal(sign)

    def count_writes(connection, cursor, statement, *details):
        if statement.lstrip().startswith(event):
            count()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    sqlalchemy.event.listen(sqlalchemy.Engine, "after_cursor_execute", count_writes)
    os.chdir(folder)
    knnlab.run("exp.yaml")


def run_until_request(folder, uri, path):
    """Run the folder's spec against a server, and die just before the first request for `path`."""

    def watch(event, details):
        if event == "http.client.send" and path.encode() in bytes(details[1])[:200]:
            os.kill(os.getpid(), signal.SIGKILL)

    os.chdir(folder)
    sys.addaudithook(watch)
    knnlab.run("exp.yaml", tracking_uri=uri)


def run_limited(folder, limit):
    """Run with no file allowed past `limit` bytes once the sweep starts, as on a full disk."""
    import resource

    def fill(done, total):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    os.chdir(folder)
    sys.dont_write_bytecode = True  # Python would keep a truncated file, and fail on it later
    knnlab.run("exp.yaml", track=False, output="out")  # whatever is compiled gets cached first
    Path("said.txt").write_text(knnlab.run("exp.yaml", on_progress=fill).undelivered)


def open_unprivileged(folder, answer):
    """Root may write anywhere, so it steps down first."""
    from knnlab.tracking.store import Store

    with Path(answer).open("w") as file:
        if os.geteuid() == 0:
            os.setuid(65534)
        try:
            Store(embedded(Path(folder, "mlflow.db")), write=True)
        except UserError as error:
            file.write(str(error))


@contextmanager
def reserved_port():
    """A port that refuses connections until a server listens on it, and that no one else is given.

    Only Linux lets a server share a port with the socket that holds it.
    """
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]
        if sys.platform != "linux":
            holder.close()
        yield port


def eventually(check):
    """Call `check` until its assertions hold, for what another process does in its own time."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(AssertionError):
            return check()
        time.sleep(0.05)
    return check()


def request(url, body=None):
    data = None if body is None else json.dumps(body).encode()
    asking = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(asking, None, 60) as got:
        return got.read().decode()


class Server:
    """`python -m ARGUMENTS --port N`. PATH holds only Python's folder, so no Docker is called."""

    def __init__(self, folder, *arguments, **environment):
        self._held = ExitStack()
        self.folder, self.port = folder, self._held.enter_context(reserved_port())
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [sys.executable, "-m", *map(str, arguments), "--port", str(self.port)]
        self.environment = os.environ | {"PATH": str(Path(sys.executable).parent)} | environment
        self.log = folder / "server.log"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        with self._held:
            self.stop()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=self.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):
                return request(f"{self.url}/health")
            time.sleep(0.1)
        self.stop()
        raise AssertionError(self.log.read_text())

    def stop(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        eventually(self._refuses)  # its workers die a little later

    def _refuses(self):
        with socket.socket() as probe:
            assert probe.connect_ex(("127.0.0.1", self.port)) == errno.ECONNREFUSED


def mlflow_server(folder, command="server", *options):
    return Server(
        folder,
        *("mlflow", command, "--workers", 1, "--backend-store-uri", "sqlite:///mlflow.db"),
        *options,
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_MODEL_CATALOG_URI="",
    )


class Forward(BaseHTTPRequestHandler):
    """Pass a request on, unless the proxy's `rule(method, path)` gives a status to answer with."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = self.server.rule(self.command, self.path), b"<html>No.</html>"
        if self.path == "/version" and self.server.version:
            status, answer = 200, self.server.version.encode()
        if not status:
            upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
            upstream.request(self.command, self.path, body, dict(self.headers))
            with upstream.getresponse() as response:
                status, answer = response.status, response.read()
            upstream.close()
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    def log_message(self, *details):
        pass
