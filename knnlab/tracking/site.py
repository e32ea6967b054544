"""MLflow's UI for a store: where its latest leaderboard is, and a lean server on loopback."""

import errno
import logging
import os
import socket
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from knnlab import shell
from knnlab.errors import UserError
from knnlab.notices import notice
from knnlab.tracking import internals, views
from knnlab.tracking.address import UI_PORT, Address, folder_uri
from knnlab.tracking.names import spec_place
from knnlab.tracking.quiet import quietly
from knnlab.tracking.store import open_store, pages


def landing(address: Address, name: str | None, spec: Path | None) -> str:
    """The path of the latest leaderboard: that of the experiment `name`, or else of any."""
    store = open_store(address)
    experiment = store.find_experiment(name) if name else None
    with store.working() as client:
        among = [experiment] if name else list(pages(client.search_experiments))
    found = views.latest(filter(None, among), spec_place(spec, address.file) if spec else None)
    if found:
        experiment, key = found
        return "/" + views.Pages.of(store, experiment).view(key)
    if spec:
        command = shell.command("knnlab", "run", spec)
        raise UserError(f"{spec} has no sweep in {address.shown}. Run `{command}` first.")
    notice(f"{address.shown} holds no sweep yet.")
    return "/#/experiments"


def listen(port: int | None) -> socket.socket:
    """A socket on loopback, where connections wait until `serve` is ready."""
    port = UI_PORT if port is None else port
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        if error.errno == errno.EADDRINUSE:
            reason = "it is in use, perhaps by another `knnlab ui` or `mlflow ui`"
        raise UserError(
            f"cannot listen on port {port}: {reason}. Choose another with --port."
        ) from None


def serve(address: Address, listener: socket.socket, ready: Callable[[], None]) -> None:
    """Serve the UI until Ctrl-C, in this process if MLflow's internals allow."""
    import uvicorn

    settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
    with quietly(**settings), suppress(KeyboardInterrupt):
        warnings.simplefilter("ignore")  # MLflow's deprecations are nothing that a user can mend
        if (application := internals.lean_application(address)) is None:
            _serve_by_command(address, listener, ready)
            return
        # The start-up tasks serve only MLflow's assistant and jobs, and call on Docker.
        config = uvicorn.Config(
            application, lifespan="off", log_level=logging.ERROR, timeout_graceful_shutdown=2
        )
        ready()
        uvicorn.Server(config).run([listener])


def _serve_by_command(address: Address, listener: socket.socket, ready: Callable[[], None]) -> None:
    """Hand the listener's port to `mlflow server`."""
    import psutil

    host, port = listener.getsockname()
    listener.close()
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", host, "--port", str(port)]
    command += ["--artifacts-destination", folder_uri(address.home / "mlartifacts")]
    secret = {"MLFLOW_BACKEND_STORE_URI": address.uri}  # others can read a command line
    server = subprocess.Popen(command, env=os.environ | secret)
    try:
        while server.poll() is None and not _accepts(host, port):
            time.sleep(0.2)
        if server.poll() is None:
            ready()
        if server.wait():
            raise UserError("`mlflow server` failed, for the reason that it gives above.")
    finally:
        with suppress(psutil.NoSuchProcess):
            for worker in psutil.Process(server.pid).children(recursive=True):
                worker.terminate()
        server.terminate()
        server.wait()


def _accepts(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0
