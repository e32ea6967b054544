"""The niceties for which MLflow has no public interface.

They are the paths in a new or moved store, closing a store's file, a lean server for the UI, and
saved views. Any version of MLflow may break one, which then costs only itself. Tests guard each.
"""

import importlib
import json
import logging
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Experiment

from knnlab import shell
from knnlab.errors import UserError
from knnlab.tracking import tags
from knnlab.tracking.address import LOCK_WAIT, Address, embedded, folder_uri, local_folder

_PATH_COLUMNS = [  # where MLflow keeps absolute paths
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
]
_VIEW = "mlflow.sharedViewState."  # and a key: the experiment's tag that holds a saved view
_NAME = "attributes.`Run Name`"  # which a narrow window does not pin to the left
_LONGEST_VIEW = 5000  # characters that such a tag holds
_BLANK_STATE: dict[str, Any] = {  # which an older UI needs spelt out
    "startTime": "ALL",
    "lifecycleFilter": "Active",
    "modelVersionFilter": "All Runs",
    "datasetsFilter": [],
    "runsExpanded": {},
    "runsPinned": [],
    "runsHidden": [],
    "runsVisibilityMap": {},
    "groupBy": None,
    "groupsExpanded": {},
}


@dataclass(frozen=True)
class View:
    """A way to show an experiment's runs. Columns are written as in a search: metrics.`k`."""

    name: str
    filter: str
    order_by: str
    ascending: bool
    columns: dict[str, int]  # -> the width in pixels; the last are left out if there are too many
    curve: str | None = None  # the metric to chart first, against its steps
    spec: str | None = None  # for a sweep's leaderboard: where its spec is


def create_tables(uri: str, home: Path) -> None:
    """Make a store whose default experiment has its files under `home`.

    The client would take the working folder, and fail if that has a quote or a colon in its name.
    """
    disabled = logging.root.manager.disable
    logging.disable(max(disabled, logging.INFO))  # an older MLflow tells of each migration
    try:
        from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

        SqlAlchemyStore(uri, folder_uri(home / "mlruns"))
    except (ImportError, TypeError):
        MlflowClient(uri).search_experiments(max_results=1)
    finally:
        logging.disable(disabled)


def disconnect(client: MlflowClient) -> None:
    """Close the client's connections to an SQLite store, which may then be moved or deleted."""
    with suppress(AttributeError):
        client._tracking_client.store.engine.dispose()


def follow_move(address: Address) -> None:
    """Update the paths in an SQLite store that has moved, for MLflow's own UI and loaders.

    knnlab reads a moved store without this, so a read-only copy works.
    """
    with suppress(sqlite3.Error, UserError):
        connection = sqlite3.connect(str(address.file), timeout=LOCK_WAIT)
        with closing(connection), connection:
            locations = connection.execute("SELECT artifact_location FROM experiments").fetchall()
            for (old,) in locations:
                if old and (new := address.present_location(old)) != old:
                    _replace_location(connection, address, old, new)
    with suppress(ImportError, AttributeError):
        from mlflow.tracking._tracking_service.utils import _artifact_repos_cache

        _artifact_repos_cache.clear()  # where this process last saw each run's files


def _replace_location(connection: sqlite3.Connection, address: Address, old: str, new: str) -> None:
    for table, column in _PATH_COLUMNS:
        connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))
    if address.file and (folder := local_folder(old)):  # the command on each run's page names it
        uris = embedded(folder.parents[1] / address.file.name).shareable, address.shareable
        update = "UPDATE tags SET value = replace(value, ?, ?) WHERE key = ?"
        connection.execute(update, (*map(shell.command, uris), tags.NOTE))


def lean_application(address: Address) -> Any | None:
    """MLflow's web application for this store, to serve in this process. None if that fails.

    It lacks the chat assistant, which would open over a quarter of the leaderboard.
    """
    try:
        server = importlib.import_module("mlflow.server")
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
        head = Path(__file__).with_name("head.html").read_text(encoding="utf-8")
        page = re.sub("<head>(<meta charset[^>]*>)?", lambda found: found[0] + head, page, count=1)
        app.router.routes[:0] = [
            Route("/", lambda request: HTMLResponse(page)),
            Mount("/ajax-api/3.0/mlflow/assistant", Response(status_code=404)),
        ]
    except Exception:
        return None
    return app


def server_version(address: Address) -> tuple[int, int] | None:
    """The major and minor version of a server's MLflow, if it tells."""
    try:
        from mlflow.utils.credentials import get_default_host_creds
        from mlflow.utils.rest_utils import http_request

        answer = http_request(get_default_host_creds(address.uri), "/version", "GET", max_retries=0)
        major, minor = answer.text.split(".")[:2]
        return int(major), int(minor)
    except Exception:
        return None


def view_tag(key: str, view: View) -> tuple[str, str]:
    """The experiment's tag that saves a view: its key and its value."""
    columns = dict(view.columns)
    while True:
        state = _view_state(view, columns)
        named = {
            "name": view.name,
            "createdAt": int(time.time() * 1000),
            "state": _json(state | {"columnOrder": [_NAME, *columns], "columnWidths": columns}),
        }
        if view.spec is not None:
            named["spec"] = view.spec
        value = _json(_BLANK_STATE | state | named)  # an older UI reads the state bare
        if len(value) <= _LONGEST_VIEW or not columns:
            return _VIEW + key, value
        columns.popitem()


def leaderboards(experiment: Experiment) -> Iterator[tuple[str, str, int]]:
    """The key, the spec's place and the time of each sweep's view."""
    for key, value in experiment.tags.items():
        if key.startswith(_VIEW) and '"spec":' in value and "spec" in (view := json.loads(value)):
            yield key.removeprefix(_VIEW), view["spec"], view["createdAt"]


def view_as_query(experiment: Experiment, key: str) -> dict[str, str]:
    """As much of a saved view as a page's address can hold: its filter and its order."""
    if not (value := experiment.tags.get(_VIEW + key)):
        return {}
    state = json.loads(json.loads(value)["state"])
    query = {name: state[name] for name in ("searchFilter", "orderByKey")}
    return query | {"orderByAsc": _json(state["orderByAsc"])}


def _view_state(view: View, columns: dict[str, int]) -> dict[str, Any]:
    state = {
        "selectedColumns": [*columns],
        "searchFilter": view.filter,
        "orderByKey": view.order_by,
        "orderByAsc": view.ascending,
        "runsHiddenMode": "FIRST_10_RUNS",  # in charts
    }
    if view.curve is None:
        return state
    # The curves come first, at full width. The UI adds its own charts below.
    section = {"uuid": "choice", "name": "The score against k", "columns": 1, "cardHeight": 400}
    chart = {
        "uuid": "curves",
        "type": "LINE",
        "metricSectionId": section["uuid"],
        "metricKey": view.curve,
        "xAxisKey": "step",
        "scaleType": "linear",
        "xAxisScaleType": "linear",
        "lineSmoothness": 0,
        "displayPoints": True,
    }
    return state | {
        "compareRunCharts": [chart],
        "compareRunSections": [section | {"display": True, "isReordered": True}],
        "isAccordionReordered": True,
    }


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
