"""MLflow's UI for a store: where its latest leaderboard is, and a lean server on loopback."""

import errno
import logging
import os
import socket
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from knnlab.errors import UserError
from knnlab.notices import notice
from knnlab.tracking import views
from knnlab.tracking.address import UI_PORT, Address
from knnlab.tracking.layout import spec_place
from knnlab.tracking.quiet import quietly
from knnlab.tracking.store import open_store, pages

_HEAD = (  # start in the mode for model training, and without the assistant
    """<script>localStorage['mlflow.workflowType_v1'] ??= '"machine_learning"'</script>"""
    "<script>localStorage['mlflow.assistant.fab.autoOpenedOnFirstLoad_v1'] = 'true'</script>"
    "<style>button[data-assistant-ui] {display: none !important}</style>"
)


def landing(address: Address, name: str | None, spec: Path | None) -> str:
    """The path of the latest leaderboard: that of the experiment `name`, or else of any."""
    with open_store(address) as store:
        experiment = store.find_experiment(name) if name else None
        with store.working() as client:
            among = [experiment] if name else list(pages(client.search_experiments))
    found = views.latest(filter(None, among), spec_place(spec, address.file) if spec else None)
    if found:
        return views.leaderboard("", *found)
    if spec:
        raise UserError(f"{spec} has no sweep in {address.shown}. Run `knnlab run {spec}` first.")
    notice(f"{address.shown} holds no sweep yet.")
    return "/#/experiments"


def listen(port: int | None) -> socket.socket:
    """Connections wait on it until `serve` is ready."""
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
    """Until Ctrl-C. It runs in this process, so nothing is left behind however that ends."""
    import uvicorn

    home = address.file.parent if address.file else Path.cwd()
    os.environ.update(  # what `mlflow server` hands to its workers
        _MLFLOW_SERVER_FILE_STORE=address.uri,
        _MLFLOW_SERVER_REGISTRY_STORE=address.uri,
        _MLFLOW_SERVER_SERVE_ARTIFACTS="true",
        _MLFLOW_SERVER_ARTIFACT_ROOT=(home / "mlruns").as_uri(),
        _MLFLOW_SERVER_ARTIFACT_DESTINATION=(home / "mlartifacts").as_uri(),
    )
    settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
    with quietly(**settings), suppress(KeyboardInterrupt):
        warnings.simplefilter("ignore")  # MLflow's deprecations are nothing that a user can mend
        # The start-up tasks serve only MLflow's assistant and jobs, and call on Docker.
        config = uvicorn.Config(
            _application(), lifespan="off", log_level=logging.ERROR, timeout_graceful_shutdown=2
        )
        ready()
        uvicorn.Server(config).run([listener])


def _application() -> Any:
    """MLflow's, without its chat assistant, which would open over a quarter of the leaderboard."""
    from mlflow.server import app as pages_app
    from mlflow.server.fastapi_app import app
    from starlette.responses import HTMLResponse, Response
    from starlette.routing import Mount, Route

    page = Path(str(pages_app.static_folder), "index.html").read_text(encoding="utf-8")
    page = page.replace("<head>", f"<head>{_HEAD}", 1)
    app.router.routes[:0] = [
        Route("/", lambda request: HTMLResponse(page)),
        Mount("/ajax-api/3.0/mlflow/assistant", Response(status_code=404)),
    ]
    return app
