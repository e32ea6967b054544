"""An open tracking store, whose every failure is one plain sentence."""

import gc
import json
import os
import re
import sqlite3
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import requests
import sqlalchemy
from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.tracking._tracking_service.utils import _artifact_repos_cache
from mlflow.utils.validation import MAX_METRICS_PER_BATCH, MAX_PARAMS_TAGS_PER_BATCH

from knnlab.errors import UserError
from knnlab.tracking import embedded
from knnlab.tracking.address import Address
from knnlab.tracking.quiet import quietly

PATIENCE = 8  # seconds in which a store must give its first answer


class StoreError(UserError):
    """The store could not be reached, read or written."""

    def __init__(self, address: Address, cause: str) -> None:
        super().__init__(
            f"cannot use the tracking store {address.shown}: {cause}. "
            "Mend that, or give another with --tracking-uri."
        )
        self.cause = cause


class Store:
    client: MlflowClient

    def __init__(self, address: Address) -> None:
        self.address = address

    @contextmanager
    def working(self, **settings: str) -> Iterator[MlflowClient]:
        """Every call to MLflow goes inside this."""
        with _worded(self.address), quietly(**settings):
            yield self.client

    @contextmanager
    def writing(self) -> Iterator[MlflowClient]:
        """As `working`. An embedded store takes all of the block's writes or none."""
        whole = embedded.transaction(self._backend) if self.address.file else nullcontext()
        with self.working() as client, whole:
            yield client

    def probe(self) -> None:
        """Raise a `StoreError` within seconds, unless the store answers."""
        with self.working(
            MLFLOW_HTTP_REQUEST_MAX_RETRIES="0", MLFLOW_HTTP_REQUEST_TIMEOUT=str(PATIENCE)
        ) as client:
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
        """Find it or make it."""
        location = embedded.new_location(self.address.file) if self.address.file else None
        tags = {"mlflow.experimentKind": "custom_model_development"}
        with self.working() as client:
            create = partial(client.create_experiment, name, location, tags)
            found: Experiment = racing(
                lambda: self.find_experiment(name) or client.get_experiment(create())
            )
        if self.address.is_database and found.artifact_location.startswith("mlflow-artifacts:"):
            raise UserError(
                f"the experiment {name!r} in {self.address.shown} was made through an MLflow "
                "server, which holds its files. Give that server as --tracking-uri, or give the "
                "spec another `name:`."
            )
        return found

    def read_json(self, run_id: str, name: str) -> Any:
        with self.working() as client, TemporaryDirectory() as scratch:
            return json.loads(Path(client.download_artifacts(run_id, name, scratch)).read_bytes())

    def log(
        self,
        run_id: str,
        metrics: Sequence[Metric] = (),
        params: Mapping[str, str] = {},
        tags: Mapping[str, str] = {},
    ) -> None:
        """As the client's `log_batch`, which would credit the scores to the user's active model."""
        waiting: list[list[Any]] = [
            list(metrics),
            [Param(key, value) for key, value in params.items()],
            [RunTag(key, value) for key, value in tags.items()],
        ]
        few = MAX_PARAMS_TAGS_PER_BATCH
        sizes = MAX_METRICS_PER_BATCH - 2 * few, few, few
        while any(waiting):
            self._backend.log_batch(run_id, *(w[:n] for w, n in zip(waiting, sizes, strict=True)))
            waiting = [w[n:] for w, n in zip(waiting, sizes, strict=True)]

    @property
    def _backend(self) -> Any:
        return self.client._tracking_client.store


@contextmanager
def open_store(address: Address, *, write: bool = False) -> Iterator[Store]:
    """Only writing creates a store."""
    store = Store(address)
    with _worded(address), quietly():
        if address.file:
            _prepare_file(address, write)
        elif address.is_database:
            _knock(address)
        uri = embedded.own_uri(address.uri) if address.file else address.uri
        store.client = MlflowClient(uri, uri if address.site else None)
    try:
        if not address.is_database:
            store.probe()
        yield store
    finally:
        if address.file:  # MLflow would keep the file open, even after it is deleted or replaced
            store._backend.engine.dispose()


def racing(call: Callable[..., Any], *arguments: Any) -> Any:
    """For writes that look before they insert, and so fail once if another process was quicker."""
    try:
        return call(*arguments)
    except MlflowException:
        return call(*arguments)


def pages(search: Callable[..., Any], *arguments: Any, **options: Any) -> Iterator[Any]:
    """Everything that one of the client's searches finds."""
    token = None
    while True:
        page = search(*arguments, **options, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _prepare_file(address: Address, write: bool) -> None:
    file = address.file
    assert file
    if write:
        for path in file.parent, file, file.parent / "mlruns":
            if path.exists() and not os.access(path, os.W_OK):
                raise StoreError(address, f"{path} is read-only")
        if not embedded.exists(file):
            embedded.create(file)
    elif not embedded.exists(file):
        raise UserError(
            f"there is no tracking store at {file}. Run `knnlab run` in this folder first, "
            "or give --tracking-uri."
        )
    embedded.check(file)
    with suppress(*() if write else (sqlite3.OperationalError,)):  # a read-only copy still reads
        embedded.follow_move(file)
    _artifact_repos_cache.clear()  # in which MLflow remembers where runs' files were


def _knock(address: Address) -> None:
    """MLflow would try a database that is down for minutes."""
    options = {} if address.scheme == "mssql" else {"connect_timeout": PATIENCE}
    engine = sqlalchemy.create_engine(address.uri, connect_args=options)
    engine.connect().close()
    engine.dispose()


@contextmanager
def _worded(address: Address) -> Iterator[None]:
    """Artifact stores raise their own libraries' errors, so every kind is caught."""
    try:
        yield
    except UserError:
        raise
    except KeyboardInterrupt as error:
        # The interrupted statement's cursor locks an embedded store for as long as it is held.
        traceback.clear_frames(error.__traceback__)
        gc.collect()
        raise
    except Exception as error:
        raise StoreError(address, address.scrub(_cause(error))) from None


def _cause(error: BaseException) -> str:
    """The innermost reason that a person can act on."""
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    for link in reversed(chain):
        if isinstance(link, TimeoutError | requests.Timeout):
            return "it does not answer"
        if isinstance(link, OSError) and isinstance(link.strerror, str):
            return link.strerror.lower() + (f" ({link.filename})" if link.filename else "")
        if isinstance(link, sqlite3.Error):
            return str(link)
    if status := re.search(r"error code (\d{3})|too many (\d{3}) error", str(error)):
        code = status[1] or status[2]
        return f"it {'refuses these credentials' if code == '401' else 'answers'} with HTTP {code}"
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
