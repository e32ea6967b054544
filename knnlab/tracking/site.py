"""MLflow's UI for a store: where its latest leaderboard is, and a lean server on loopback."""

import errno
import logging
import os
import socket
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from knnlab import shell
from knnlab.errors import UserError
from knnlab.notices import notice
from knnlab.tracking import internals
from knnlab.tracking.address import UI_PORT, Address, folder_uri
from knnlab.tracking.links import Links
from knnlab.tracking.names import spec_place
from knnlab.tracking.quiet import quietly
from knnlab.tracking.store import Store, pages


def landing(address: Address, name: str | None, spec: Path | None) -> str:
    """The path of the latest leaderboard. One of `spec`, in the experiment `name`, comes first."""
    store = Store(address)
    wanted = spec_place(spec, address.file) if spec else None
    with store.working() as client:
        experiments = [store.find_experiment(name)] if name else pages(client.search_experiments)
        found = [
            ((place == wanted, time), experiment, key)
            for experiment in filter(None, experiments)
            for key, place, time in internals.leaderboards(experiment)
        ]
        if found:
            _, experiment, key = max(found, key=lambda leaderboard: leaderboard[0])
            return "/" + Links(store, experiment).view(key)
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


def serve(address: Address, listener: socket.socket, link: str, ready: Callable[[], None]) -> None:
    """Serve the UI until Ctrl-C, in this process if MLflow's internals allow."""
    import uvicorn

    settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
    with quietly(**settings), suppress(KeyboardInterrupt):
        warnings.simplefilter("ignore")  # MLflow's deprecations are nothing that a user can mend
        if (application := internals.lean_application(address)) is None:
            _become_mlflow_server(address, listener, link)
        # The start-up tasks serve only MLflow's assistant and jobs, and call on Docker.
        config = uvicorn.Config(
            application, lifespan="off", log_level=logging.ERROR, timeout_graceful_shutdown=2
        )
        ready()
        uvicorn.Server(config).run([listener])


def _become_mlflow_server(address: Address, listener: socket.socket, link: str) -> NoReturn:
    """Replace this process with `mlflow server`, on the listener's port."""
    host, port = listener.getsockname()
    listener.close()
    notice(f"Starting `mlflow server`. Once it is up, open {link}")
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1"]
    command += ["--host", host, "--port", str(port)]
    command += ["--artifacts-destination", folder_uri(address.home / "mlartifacts")]
    secret = {"MLFLOW_BACKEND_STORE_URI": address.uri}  # others can read a command line
    os.execve(sys.executable, command, os.environ | secret)
