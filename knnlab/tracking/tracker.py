"""Track one sweep: record each configuration, ride out a store's absence, crown the winner."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
from mlflow.utils.file_utils import local_file_uri_to_path

from knnlab.errors import count
from knnlab.io.write import write_csv
from knnlab.notices import notice
from knnlab.report.page import render
from knnlab.tracking import owner, views
from knnlab.tracking.address import locate
from knnlab.tracking.failures import StoreError
from knnlab.tracking.kept import Kept
from knnlab.tracking.layout import REPORT, RESULTS, SPEC, Layout, spec_place
from knnlab.tracking.models import log_model
from knnlab.tracking.runs import Runs
from knnlab.tracking.store import Store, open_experiment
from knnlab.tune.plan import Plan
from knnlab.tune.result import Result
from knnlab.tune.score import CVResult

_PAUSE = 10  # a store that failed is left alone for this many times as long as the attempt took


@contextmanager
def tracking(plan: Plan, uri: str | None) -> Iterator["Tracker"]:
    tracker = Tracker(plan, open_experiment(locate(uri), plan.spec.name)[0])
    owner.live_sweeps.add(tracker.sweep)
    try:
        yield tracker
    finally:
        owner.live_sweeps.discard(tracker.sweep)
        tracker.leave()


class Tracker:
    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store = plan, store
        self.sweep = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        self.layout = Layout(plan, self.sweep)
        file = store.address.file
        self.kept = Kept(file.parent if file else Path.cwd())
        if not file:
            self.kept.prepare()
        self.experiment_id: str = store.experiment(plan.spec.name).experiment_id
        self.runs = Runs(store, self.layout, self.experiment_id)
        self._waiting: list[CVResult] = []  # not in the store yet
        self._unkept: set[int] = set()  # nor on disk
        self._failure: StoreError | None = None
        self._next_try = 0.0
        self._has_view = False

    def resume(self) -> list[CVResult]:
        """The configurations that need no computing: finished runs, and results that were kept."""
        self.runs.close_dead()
        outcomes = self.runs.reuse()
        for index in range(len(self.plan.grid)):
            if index in self.runs.ids:
                self.kept.drop(self.plan.key(index))
            elif outcome := self.kept.get(self.plan.key(index), index):
                outcomes.append(outcome)
                self.record(outcome)
        notice(f"Resumed with {len(outcomes):,} of {count(len(self.plan.grid), 'configuration')}.")
        return outcomes

    def record(self, outcome: CVResult) -> None:
        self._waiting.append(outcome)
        if self._failure:
            self._keep(outcome)
        if time.monotonic() >= self._next_try:
            self._deliver()

    def crown(self, result: Result) -> None:
        """Rank the runs, and give the winner its model, spec, results and report."""
        self._deliver()
        result.run_ids, page = dict(self.runs.ids), render(result)
        if not self._failure:
            try:
                self._crown(result, page)
            except StoreError as error:
                self._failure = error
        if self._failure:
            result.undelivered = self._undelivered(self._failure)
        if not result.report:
            result.report = self.kept.write(f"report-{self.sweep}.html", page)

    def leave(self) -> None:
        """If the sweep was stopped in the middle of a write, keep the result and close the run."""
        if self._waiting and not self._failure:
            for outcome in self._waiting:
                self._keep(outcome)
            with suppress(StoreError):
                self.store.ping()
                self.runs.discard_partial()

    def _deliver(self) -> None:
        start = time.monotonic()
        try:
            if self._failure:
                self.store.ping()
                self.runs.discard_partial()
                self._failure = None
            while self._waiting:
                self.runs.write(self._waiting[0])
                self.kept.drop(self.plan.key(self._waiting.pop(0).index))
                start = time.monotonic()
            if not self._has_view:  # so that a sweep can be watched while it runs
                self._save_views(ranked=False)
                self._has_view = True
        except StoreError as error:
            self._next_try = start + _PAUSE * (time.monotonic() - start)
            if not self._failure:
                for outcome in self._waiting:
                    self._keep(outcome)
                notice(
                    f"The tracking store failed during the sweep ({error.cause}). Results wait "
                    f"in {'memory' if self._unkept else self.kept.folder} until it is back."
                )
            self._failure = error

    def _keep(self, outcome: CVResult) -> None:
        if not outcome.error and not self.kept.put(self.plan.key(outcome.index), outcome):
            self._unkept.add(outcome.index)

    def _crown(self, result: Result, page: str) -> None:
        winner, address = result.standings[0], self.store.address
        run_id, spec = self.runs.ids[winner.outcome.index], self.plan.experiment.document
        params = self.layout.params(winner.outcome.index) | {"k": str(winner.k)}
        result.model_uri = log_model(self.store, run_id, result.model, spec, params)
        table = pa.Table.from_pandas(result.to_frame(), preserve_index=False)
        with self.store.working() as client, TemporaryDirectory() as scratch:
            Path(scratch, SPEC).write_bytes(self.plan.to_yaml().encode())
            Path(scratch, REPORT).write_bytes(page.encode())
            with Path(scratch, RESULTS).open("wb") as file:
                write_csv(table, file)
            client.log_artifacts(run_id, scratch)
            location = client.get_run(run_id).info.artifact_uri
        self.runs.rank(result.standings, result.model_uri)
        self._save_views(ranked=True)
        if address.site:
            result.links = views.links(address.site, self.experiment_id, self.sweep)
        if address.file and location.startswith(("file:", "/")):
            result.report = str(Path(local_file_uri_to_path(location), REPORT))

    def _save_views(self, ranked: bool) -> None:
        path = self.plan.experiment.document.path
        place = spec_place(path, self.store.address.file) if path else ""
        views.save(self.store, self.experiment_id, self.layout, place, ranked)

    def _undelivered(self, failure: StoreError) -> str:
        lost = sum(outcome.index in self._unkept for outcome in self._waiting)
        state = "No score is lost"
        if lost:
            state = f"{count(lost, 'configuration')} could not be kept and will be computed again"
        return (
            f"The tracking store {self.store.address.shown} does not have all of this sweep: "
            f"{failure.cause}. {state}. Once it works, run again from this folder with --resume "
            "to deliver the rest."
        )
