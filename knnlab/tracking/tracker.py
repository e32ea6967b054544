"""Track one sweep: record each configuration, ride out a store's absence, crown the winner."""

import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlflow.utils.file_utils import local_file_uri_to_path

from knnlab.errors import UserError, count
from knnlab.notices import notice
from knnlab.outputs import MODEL, REPORT, RESULTS, SPEC
from knnlab.tracking import owner, views
from knnlab.tracking.address import locate
from knnlab.tracking.failures import StoreError
from knnlab.tracking.layout import Layout, spec_place
from knnlab.tracking.models import log_model
from knnlab.tracking.runs import Runs
from knnlab.tracking.store import Store, open_experiment
from knnlab.tune.checkpoints import Checkpoints, local_folder
from knnlab.tune.cv_result import CVResult
from knnlab.tune.plan import Plan
from knnlab.tune.result import Result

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
        self.home = file.parent if file else Path.cwd()
        self.checkpoints = Checkpoints(self.home)
        if not file:
            _prepare(self.home)
        self.experiment_id: str = store.experiment(plan.spec.name).experiment_id
        self.runs = Runs(store, self.layout, self.experiment_id)
        self._waiting: list[CVResult] = []  # not in the store yet
        self._failure: StoreError | None = None
        self._next_try = 0.0
        self._has_view = False

    def resume(self) -> list[CVResult]:
        """The scores of the finished runs, which join this sweep."""
        self.runs.close_dead()
        return self.runs.reuse()

    def record(self, result: CVResult) -> None:
        if result.index not in self.runs.ids:
            self._waiting.append(result)
        if time.monotonic() >= self._next_try:
            self._deliver()

    def record_winner(self, result: Result) -> dict[int, str]:
        """Record a winner that is no configuration of the grid. Returns every run's id."""
        self.layout.result = result
        if self.plan.refines:
            self._waiting.append(result.winner.result)
        self._deliver()
        return dict(self.runs.ids)

    def finish(self, result: Result, folder: Path) -> None:
        """Rank the runs, and give the winner the model, spec, results and report in `folder`."""
        if not self._failure:
            try:
                self._log_winner(result, folder)
            except StoreError as error:
                self._failure = error
        if self._failure:
            result.undelivered = self._undelivered(self._failure)
        if not result.report:
            with suppress(OSError):
                copy = local_folder(self.home) / f"report-{self.sweep}.html"
                result.report = str(shutil.copyfile(folder / REPORT, copy))

    def leave(self) -> None:
        """If the sweep was stopped in the middle of a write, close that run."""
        if self._waiting and not self._failure:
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
                self._waiting.pop(0)
                start = time.monotonic()
            if not self._has_view:  # so that a sweep can be watched while it runs
                self._save_views(ranked=False)
                self._has_view = True
        except StoreError as error:
            self._next_try = start + _PAUSE * (time.monotonic() - start)
            if not self._failure:
                place = "memory" if self.checkpoints.unsaved else self.checkpoints.folder
                notice(
                    f"The tracking store failed during the sweep ({error.cause}). Results wait "
                    f"in {place} until it is back."
                )
            self._failure = error

    def _log_winner(self, result: Result, folder: Path) -> None:
        winner, address = result.winner, self.store.address
        run_id, spec = self.runs.ids[winner.result.index], self.plan.experiment.document
        params = self.layout.params(winner.result.index) | {"k": str(winner.k)}
        result.model_uri = log_model(self.store, run_id, result.model, folder / MODEL, spec, params)
        with self.store.working() as client:
            for name in SPEC, REPORT, RESULTS:
                client.log_artifact(run_id, str(folder / name))
            location = client.get_run(run_id).info.artifact_uri
        self.runs.rank(result.leaderboard, result.model_uri)
        self._save_views(ranked=True)
        if address.site:
            result.links = views.links(address.site, self.experiment_id, self.sweep)
        if not result.report and address.file and location.startswith(("file:", "/")):
            result.report = str(Path(local_file_uri_to_path(location), REPORT))

    def _save_views(self, ranked: bool) -> None:
        path = self.plan.experiment.document.path
        place = spec_place(path, self.store.address.file) if path else ""
        views.save(self.store, self.experiment_id, self.layout, place, ranked)

    def _undelivered(self, failure: StoreError) -> str:
        lost = sum(outcome.index in self.checkpoints.unsaved for outcome in self._waiting)
        state = "No score is lost"
        if lost:
            state = f"{count(lost, 'configuration')} could not be kept and will be computed again"
        return (
            f"The tracking store {self.store.address.shown} does not have all of this sweep: "
            f"{failure.cause}. {state}. Once it works, run again from this folder with --resume "
            "to deliver the rest."
        )


def _prepare(home: Path) -> None:
    try:
        local_folder(home)
    except OSError as error:
        raise UserError(
            f"cannot write in {home}, where the report and the results that the tracking store "
            f"misses are kept: {error.strerror}. Run from a folder that you can write to."
        ) from None
