"""An open tracking store: MLflow's client, behind checks that come before any work."""

import contextvars
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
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
_BUSY = 429, 502, 503, 504  # HTTP statuses that may pass in a moment
# An older MLflow sends files to the process's tracking server, whatever the client's is.
_SENDS_FILES_ASTRAY = Version(mlflow.__version__) < Version("3.19")


class Store:
    """Every call to MLflow, and so every use of `client`, goes inside `working`."""

    def __init__(self, address: Address, *, write: bool = False) -> None:
        """Check the store and connect to it. Only writing creates one."""
        self.address = address
        with translate_errors(address), quietly(MLFLOW_SQLALCHEMYSTORE_POOLCLASS="QueuePool"):
            if address.is_database:
                _prepare_database(address, write)
            # For Databricks, MLflow chooses the registry itself.
            registry = address.client_uri if address.site else None
            self.client = MlflowClient(address.client_uri, registry)
        if not address.is_database:
            self.ping()

    @contextmanager
    def working(self, **settings: str) -> Iterator[MlflowClient]:
        """Apply knnlab's settings, and turn any failure into a `StoreError`."""
        address, uri = self.address, self.address.client_uri
        settings["MLFLOW_TRACKING_URI"] = uri
        with translate_errors(address), quietly(**settings), ExitStack() as afterwards:
            if address.file:
                afterwards.callback(internals.disconnect, self.client)
            theirs = mlflow.get_tracking_uri()
            if address.is_server and theirs != uri and _SENDS_FILES_ASTRAY:
                mlflow.set_tracking_uri(uri)
                afterwards.callback(mlflow.set_tracking_uri, theirs)
            yield self.client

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
        found = self.client.get_experiment_by_name(name)
        if found and found.lifecycle_stage != "active":
            raise UserError(
                f"the experiment {name!r} was deleted from {self.address.shown}, and MLflow keeps "
                "its name. Give the spec another `name:`, or bring it back with "
                f"`mlflow experiments restore --experiment-id {found.experiment_id}`."
            )
        return found

    def models_of(self, run: Run) -> list[LoggedModel]:
        """The models that a run has logged, without those that the user has deleted."""
        condition = f"source_run_id = '{run.info.run_id}'"
        return list(pages(self.client.search_logged_models, [run.info.experiment_id], condition))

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

    @contextmanager
    def filling(self, location: str, upload: Callable[[str], object]) -> Iterator[Path]:
        """A folder for an artifact location's files: its own, or else one to `upload` after."""
        if folder := self.folder(location):
            yield folder
            return
        with TemporaryDirectory() as scratch:
            yield Path(scratch)
            upload(scratch)

    def log_files(self, run: Run, files: Mapping[str, bytes]) -> None:
        """Give a run these files, by their paths among its artifacts."""
        upload = partial(self.client.log_artifacts, run.info.run_id)
        with self.filling(run.info.artifact_uri, upload) as folder:
            for path, content in files.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)

    def log(
        self,
        run: Run,
        metrics: Sequence[Metric] = (),
        params: Mapping[str, str] = {},
        tags: Mapping[str, str] = {},
    ) -> None:
        """As the client's `log_batch`, but no score is credited to the user's active model."""
        log_batch = partial(
            self.client.log_batch,
            run.info.run_id,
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
