"""An experiment that a sweep or a study is logged to, in a store that may fail at any time."""

import os
import socket
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial

from mlflow.entities import Experiment, Run

from knnlab.errors import UserError
from knnlab.notices import notice
from knnlab.outputs import REPORT
from knnlab.study.result import Study
from knnlab.tracking import internals, tags
from knnlab.tracking.address import locate
from knnlab.tracking.failures import StoreError
from knnlab.tracking.links import Links
from knnlab.tracking.store import Store, pages, retry
from knnlab.tune.checkpoints import local_folder
from knnlab.tune.result import Result

_KIND = "mlflow.experimentKind"
# Seconds. A run is open only while it is written, so another machine's is dead after this long.
_ABANDONED = 3600
_CLOCK_SLACK = 5  # seconds by which a process's recorded start may be off


class OpenExperiment:
    def __init__(self, uri: str | None, name: str) -> None:
        """Find or make the experiment, or raise a `UserError` if it could not take the results."""
        self.address = address = locate(uri)
        if address.scheme == "databricks" and not name.startswith("/"):
            raise UserError(
                f"Databricks names an experiment by its path in the workspace, and {name!r} is not "
                f"one. Add a line such as `name: /Users/YOU/{name}` to the spec."
            )
        self.store = Store(address, write=True)
        if address.is_server:
            _require_logged_models(self.store)
        with self.store.working():
            experiment = _find_or_create(self.store, name)
            self.links = Links(self.store, experiment)
        self.id = experiment.experiment_id
        # These two name what is being logged: for the store, and for people.
        self.key = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        self.number = len(list(internals.leaderboards(experiment))) + 1
        self.failure: str | None = None  # why the store lacks something

    @contextmanager
    def delivering(self) -> Iterator[None]:
        """A block of calls to the store. One that fails ends it, and is kept in `failure`."""
        try:
            with self.store.working():
                yield
        except StoreError as error:
            self.failure = error.cause
        except UserError as error:  # from saving a model into it
            self.failure = str(error).rstrip(".")

    def runs(self, *conditions: str) -> list[Run]:
        """The runs that meet all the conditions, newest first."""
        return list(pages(self.store.client.search_runs, [self.id], " AND ".join(conditions)))

    def start_run(self, own_tags: Mapping[str, str]) -> Run:
        owner = f"{os.getpid()}@{socket.gethostname()}"
        return self.store.client.create_run(self.id, tags={**own_tags, tags.OWNER: owner})

    def close_dead_runs(self) -> None:
        """Mark as KILLED the open runs that nobody is writing."""
        for run in self.runs("attributes.status = 'RUNNING'"):
            if tags.OWNER in run.data.tags and _is_dead(run):
                self.store.client.set_terminated(run.info.run_id, "KILLED")

    def save_view(self, key: str, view: internals.View) -> None:
        """If the store is up but refuses the view, only that is lost."""
        try:
            with self.store.working() as client:
                retry(client.set_experiment_tag, self.id, *internals.view_tag(key, view))
        except StoreError as error:
            self.store.ping()
            notice(f"MLflow did not save the view {view.name!r}: {error.cause}.")

    def name_report(self, result: Result | Study, run: Run, path: str) -> None:
        """Point a result at the report that `run` has, if the store is a file on this machine."""
        if self.address.file and (files := self.store.folder(run.info.artifact_uri)):
            result.report = result.report or str(files / path)

    def close(self, result: Result | Study, files: Mapping[str, bytes]) -> None:
        """Tell the result of any failure, and see that it has a report on this machine."""
        if self.failure:
            result.undelivered = (
                f"The tracking store {self.address.shown} does not have all of the results: "
                f"{self.failure}. Once it works, run again from this folder with --resume "
                "to deliver the rest."
            )
        if not result.report:
            with suppress(OSError):
                copy = local_folder(self.address.home) / f"report-{self.key}.html"
                copy.write_bytes(files[REPORT])
                result.report = str(copy)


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


def _find_or_create(store: Store, name: str) -> Experiment:
    client, address = store.client, store.address
    kind = {_KIND: "custom_model_development"}
    create = partial(client.create_experiment, name, address.new_location(), kind)
    found: Experiment = retry(
        lambda: store.find_experiment(name) or client.get_experiment(create())
    )
    if address.is_database and found.artifact_location.startswith("mlflow-artifacts:"):
        raise UserError(
            f"the experiment {name!r} in {address.shown} was made through an MLflow "
            "server, which holds its files. Give that server as --tracking-uri, or give the "
            "spec another `name:`."
        )
    # This changes nothing, but fails for a user who may only read.
    retry(client.set_experiment_tag, found.experiment_id, _KIND, (kind | found.tags)[_KIND])
    return found


def _is_dead(run: Run) -> bool:
    import psutil

    pid, _, host = run.data.tags[tags.OWNER].partition("@")
    opened = run.info.start_time / 1000
    if host != socket.gethostname():
        return bool(time.time() - opened > _ABANDONED)
    if int(pid) == os.getpid():  # whose threads take turns at the store, a whole run at a time
        return True
    try:
        process = psutil.Process(int(pid))
        another = process.create_time() > opened + _CLOCK_SLACK  # which was given the same number
        return bool(another or process.status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
