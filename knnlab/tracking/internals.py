"""The niceties for which MLflow has no public interface.

They are the paths in a new or moved store, a lean server for the UI, and saved views. Any version
of MLflow may break one of them, which then costs only that nicety. Tests guard each.
"""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from mlflow import MlflowClient

from knnlab.tracking.address import LOCK_WAIT, Address, folder_uri

_PATH_COLUMNS = [  # where MLflow keeps absolute paths
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]
_HEAD = (  # start in the mode for model training, and without the assistant
    """<script>localStorage['mlflow.workflowType_v1'] ??= '"machine_learning"'</script>"""
    "<script>localStorage['mlflow.assistant.fab.autoOpenedOnFirstLoad_v1'] = 'true'</script>"
    "<style>button[data-assistant-ui] {display: none !important}</style>"
)


def create_tables(uri: str, home: Path) -> None:
    """Make a store whose default experiment has its files under `home`.

    The client would take the working folder, and fail if that has a quote or a colon in its name.
    """
    try:
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        SqlAlchemyStore(uri, folder_uri(home / "mlruns"))
    except (ImportError, TypeError):
        MlflowClient(uri).search_experiments(max_results=1)


def follow_move(address: Address) -> None:
    """Update the paths in an SQLite store that has moved, for MLflow's own UI and loaders.

    knnlab reads a moved store without this, so a read-only copy works.
    """
    with suppress(sqlite3.Error):
        connection = sqlite3.connect(str(address.file), timeout=LOCK_WAIT)
        with closing(connection), connection:
            locations = connection.execute("SELECT artifact_location FROM experiments").fetchall()
            for (old,) in locations:
                if old and (new := address.present_location(old)) != old:
                    for table, column in _PATH_COLUMNS:
                        update = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
                        connection.execute(update, (old, new))
    with suppress(ImportError, AttributeError):
        from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

        _artifact_repos_cache.clear()  # where this process last saw each run's files


def lean_application(address: Address) -> Any | None:
    """MLflow's web application for this store, to serve in this process. None if that fails.

    It lacks the chat assistant, which would open over a quarter of the leaderboard.
    """
    try:
        from mlflow import server

        os.environ.update(  # what `mlflow server` hands to its workers
            {
                server.BACKEND_STORE_URI_ENV_VAR: address.uri,
                server.REGISTRY_STORE_URI_ENV_VAR: address.uri,
                server.SERVE_ARTIFACTS_ENV_VAR: "true",
                server.ARTIFACT_ROOT_ENV_VAR: folder_uri(address.home / "mlruns"),
                server.ARTIFACTS_DESTINATION_ENV_VAR: folder_uri(address.home / "mlartifacts"),
            }
        )
        from mlflow.server.fastapi_app import app
        from starlette.responses import HTMLResponse, Response
        from starlette.routing import Mount, Route

        page = Path(str(server.app.static_folder), "index.html").read_text(encoding="utf-8")
        page = page.replace("<head>", f"<head>{_HEAD}", 1)
        app.router.routes[:0] = [
            Route("/", lambda request: HTMLResponse(page)),
            Mount("/ajax-api/3.0/mlflow/assistant", Response(status_code=404)),
        ]
    except Exception:
        return None
    return app
