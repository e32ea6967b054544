"""An open tracking store: MLflow's client, behind checks that come before any work."""

import contextvars
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.entities import Experiment, LoggedModel, Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from packaging.version import Version

from knnlab.errors import UserError
from knnlab.tracking import database, internals
from knnlab.tracking.address import Address, local_folder
from knnlab.tracking.failures import StoreError, translate_errors
from knnlab.tracking.quiet import quietly

PATIENCE = 8  # seconds in which a store must give its first answer
_KIND = "mlflow.experimentKind"
_BUSY = 429, 502, 503, 504  # HTTP statuses that may pass in a moment
_SENDS_FILES_ASTRAY = Version(mlflow.__version__) < Version("3.19")


class Store:
    def __init__(self, address: Address, client: MlflowClient) -> None:
        self.address, self.client = address, client

    @contextmanager
    def working(self, **settings: str) -> Iterator[MlflowClient]:
        """Every call to MLflow goes inside this."""
        with translate_errors(self.address), quietly(**settings):
            yield self.client

    @contextmanager
    def uploading(self) -> Iterator[MlflowClient]:
        """As `working`, for calls that log files.

        An older MLflow sends them to the process's tracking server, whatever the client's is.
        """
        uri = self.address.client_uri
        with self.working(MLFLOW_TRACKING_URI=uri) as client, ExitStack() as restore:
            theirs = mlflow.get_tracking_uri()
            if self.address.is_server and theirs != uri and _SENDS_FILES_ASTRAY:
                mlflow.set_tracking_uri(uri)
                restore.callback(mlflow.set_tracking_uri, theirs)
            yield client

    def ping(self) -> None:
        """Raise a `StoreError` within seconds, unless the store answers."""
        timeout = {"MLFLOW_HTTP_REQUEST_TIMEOUT": str(PATIENCE)}
        try:
            with self.working(MLFLOW_HTTP_REQUEST_MAX_RETRIES="0", **timeout) as client:
                client.search_experiments(max_results=1)
        except StoreError as error:
            if error.status not in _BUSY:
                raise
            with self.working(**timeout) as client:
                client.search_experiments(max_results=1)

    def find_experiment(self, name: str) -> Experiment | None:
        with self.working() as client:
            found = client.get_experiment_by_name(name)
        if found and found.lifecycle_stage != "active":
            raise UserError(
                f"the experiment {name!r} was deleted from {self.address.shown}, and MLflow keeps "
                "its name. Give the spec another `name:`, or bring it back with "
                f"`mlflow experiments restore --experiment-id {found.experiment_id}`."
            )
        return found

    def experiment(self, name: str) -> Experiment:
        """Find or make the experiment, and check that this user may write to it."""
        address = self.address
        tags = {_KIND: "custom_model_development"}
        with self.working() as client:
            create = partial(client.create_experiment, name, address.new_location(), tags)
            found: Experiment = retry(
                lambda: self.find_experiment(name) or client.get_experiment(create())
            )
        if address.is_database and found.artifact_location.startswith("mlflow-artifacts:"):
            raise UserError(
                f"the experiment {name!r} in {address.shown} was made through an MLflow "
                "server, which holds its files. Give that server as --tracking-uri, or give the "
                "spec another `name:`."
            )
        with self.working() as client:  # a write that changes nothing
            retry(client.set_experiment_tag, found.experiment_id, _KIND, (tags | found.tags)[_KIND])
        return found

    def workspace_of(self, experiment: Experiment) -> str | None:
        """Its workspace, if the server has workspaces."""
        if name := getattr(experiment, "workspace", None):
            with suppress(StoreError), self.working(MLFLOW_HTTP_REQUEST_MAX_RETRIES="0") as client:
                return str(client.get_workspace(name).name)
        return None

    def search_runs(self, experiment_id: str, *conditions: str) -> list[Run]:
        """The runs that meet all the conditions, newest first."""
        with self.working() as client:
            return list(pages(client.search_runs, [experiment_id], " AND ".join(conditions)))

    def models_of(self, run: Run) -> list[LoggedModel]:
        """The models that a run has logged, without those that the user has deleted."""
        condition = f"source_run_id = '{run.info.run_id}'"
        with self.working() as client:
            return list(pages(client.search_logged_models, [run.info.experiment_id], condition))

    def folder(self, location: str) -> Path | None:
        """The folder of an artifact location, if it is on this machine."""
        return local_folder(self.address.present_location(location))

    def download(self, location: str, scratch: Path) -> Path:
        """The file or folder at an artifact location: in place if it is local, else a copy."""
        with self.working():
            if path := self.folder(location):
                path.stat()
                return path
            uri = self.address.client_uri
            return Path(download_artifacts(location, dst_path=str(scratch), tracking_uri=uri))

    def read_json(self, run: Run, name: str) -> Any:
        with self.working(), TemporaryDirectory() as scratch:
            file = self.download(f"{run.info.artifact_uri}/{name}", Path(scratch))
            return json.loads(file.read_bytes())

    def log(
        self,
        run_id: str,
        metrics: Sequence[Metric] = (),
        params: Mapping[str, str] = {},
        tags: Mapping[str, str] = {},
    ) -> None:
        """As the client's `log_batch`, but no score is credited to the user's active model."""
        log_batch = partial(
            self.client.log_batch,
            run_id,
            metrics,
            [Param(key, value) for key, value in params.items()],
            [RunTag(key, value) for key, value in tags.items()],
            synchronous=True,
        )
        if mlflow.get_active_model_id():
            # A new thread has no active model, unless the environment names one.
            with quietly(MLFLOW_ACTIVE_MODEL_ID=None), ThreadPoolExecutor(1) as thread:
                thread.submit(contextvars.copy_context().run, log_batch).result()
        else:
            log_batch()


def open_experiment(address: Address, name: str) -> tuple[Store, Experiment]:
    """Open a store for writing, and find or make an experiment in it."""
    if address.scheme == "databricks" and not name.startswith("/"):
        raise UserError(
            f"Databricks names an experiment by its path in the workspace, and {name!r} is not "
            f"one. Add a line such as `name: /Users/YOU/{name}` to the spec."
        )
    store = open_store(address, write=True)
    return store, store.experiment(name)


def open_store(address: Address, *, write: bool = False) -> Store:
    """Check a store and connect to it. Only writing creates one."""
    with translate_errors(address), quietly():
        if address.is_database:
            _prepare_database(address, write)
        # For Databricks, MLflow chooses the registry itself.
        registry = address.client_uri if address.site else None
        store = Store(address, MlflowClient(address.client_uri, registry))
    if not address.is_database:
        store.ping()
    if address.is_server and write:
        _require_logged_models(store)
    return store


def retry(call: Callable[..., Any], *arguments: Any) -> Any:
    """For writes that look before they insert, and so fail once if another process was quicker."""
    try:
        return call(*arguments)
    except MlflowException as error:
        if error.error_code not in ("RESOURCE_ALREADY_EXISTS", "BAD_REQUEST"):
            raise
        return call(*arguments)


def pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    """Everything that one of the client's searches finds."""
    token = None
    while True:
        page = search(*arguments, **options, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _prepare_database(address: Address, write: bool) -> None:
    file = address.file
    if file and write:
        for path in file.parent, file, file.parent / "mlruns":
            if path.exists() and not os.access(path, os.W_OK):
                raise StoreError(address, f"{path} is read-only")
    if database.holds_store(address, PATIENCE):
        if file:
            internals.follow_move(address)
    elif not write:
        raise UserError(
            f"there is no {address.role} at {address.shown}. Run `knnlab run` first, "
            f"or give another with {address.option}."
        )
    elif file:
        database.create(file)
    else:
        internals.create_tables(address.uri, address.home)


def _require_logged_models(store: Store) -> None:
    """Refuse a server from before MLflow 3, which could not take the winner's model."""
    try:
        with store.working() as client:
            client.search_logged_models(["0"], max_results=1)
    except StoreError as error:
        if error.cause.endswith(("HTTP 404", "HTTP 405")) or "ENDPOINT_NOT_FOUND" in error.cause:
            raise UserError(
                f"the server {store.address.shown} is too old to store models: knnlab needs "
                "MLflow 3.0 or later there. Upgrade it, give another store with --tracking-uri, "
                "or run with --no-track."
            ) from None
