"""Log one sweep: each result as it ends, then the winner. The store may be away for a while."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlflow.entities import Experiment

from knnlab.errors import UserError, count
from knnlab.notices import notice
from knnlab.outputs import REPORT
from knnlab.tracking import finding, internals, owner, views, winner
from knnlab.tracking.address import locate
from knnlab.tracking.failures import StoreError
from knnlab.tracking.layout import Entry, Layout
from knnlab.tracking.names import spec_place
from knnlab.tracking.runs import Runs
from knnlab.tracking.store import Store, open_experiment
from knnlab.tracking.sweeps import Sweep
from knnlab.tune.checkpoints import Checkpoints, local_folder
from knnlab.tune.cv_result import CVResult
from knnlab.tune.plan import Plan
from knnlab.tune.result import Result

_PAUSE = 10  # a store that failed is left alone for this many times as long as the attempt took


@contextmanager
def tracking(plan: Plan, uri: str | None) -> Iterator["Tracker"]:
    """Open the store, or raise a `UserError` if it could not take this sweep."""
    tracker = Tracker(plan, *open_experiment(locate(uri), plan.spec.name))
    owner.live_sweeps.add(tracker.sweep.id)
    try:
        yield tracker
    finally:
        owner.live_sweeps.discard(tracker.sweep.id)
        tracker.close()


class Tracker:
    """Its user calls `resume` if wanted, `record` for each result, `record_winner` and `finish`."""

    def __init__(self, plan: Plan, store: Store, experiment: Experiment) -> None:
        self.plan, self.store, self.experiment_id = plan, store, experiment.experiment_id
        self.home = store.address.home
        self.checkpoints = Checkpoints(self.home)
        if not store.address.file:
            _check_writable(self.home)
        number = len(list(internals.leaderboards(experiment))) + 1
        self.sweep = Sweep.start(plan, number, winner.earlier_winners(store, self.experiment_id))
        self.layout = Layout(plan, self.sweep)
        self.runs = Runs(store, self.layout, self.experiment_id)
        self.pages = views.Pages.of(store, experiment)
        self._waiting: list[Entry] = []  # not in the store yet
        self._failure: StoreError | None = None
        self._next_try = 0.0
        self._has_view = False

    def resume(self) -> list[CVResult]:
        """The scores of the finished runs, which join this sweep."""
        self.runs.close_dead()
        return self.runs.reuse()

    def record(self, result: CVResult) -> None:
        if result.index not in self.runs.ids:
            self._waiting.append(self.layout.entry(result))
        if time.monotonic() >= self._next_try:
            self._deliver()

    def record_winner(self, result: Result) -> dict[int, str]:
        """Record the baselines, and a winner that is not in the grid. Returns every run's id."""
        for row in result.learners:
            self._waiting.append(self.layout.baseline_entry(row, row in result.better_learners))
        if self.plan.refines:
            self._waiting.append(self.layout.refined_entry(result))
        self._deliver()
        return dict(self.runs.ids)

    @contextmanager
    def staging(self) -> Iterator[None]:
        """Around the writing of files that only the store gets. A full disk then loses no score."""
        try:
            yield
        except UserError as error:
            self._failure = StoreError(self.store.address, str(error).rstrip("."))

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
                copy = local_folder(self.home) / f"report-{self.sweep.id}.html"
                result.report = str(shutil.copyfile(folder / REPORT, copy))

    def close(self) -> None:
        """If the sweep was stopped in the middle of a write, remove that run."""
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
                self._save_leaderboard(ranked=False)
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
        store, site, sweep = self.store, self.store.address.site, self.sweep
        with store.working() as client:
            run = client.get_run(self.runs.ids[result.winner.result.index])
        result.model_uri = winner.log_model(store, self.layout, run, result, folder)
        report = winner.log_files(store, sweep, run, folder)
        link = self.pages.file(run.info.run_id, report) if site else None
        self.runs.rank(
            result.leaderboard, result.model_uri, winner.winner_tags(sweep, run, result, link)
        )
        self._save_leaderboard(ranked=True)
        every = winner.earlier_winners(store, self.experiment_id)
        views.save(store, self.experiment_id, views.winners(self.layout, every))
        if site:
            result.links = {
                "leaderboard": f"{site}/{self.pages.view(sweep.id)}",
                "charts": f"{site}/{self.pages.view(sweep.id, compareRunsMode='CHART')}",
            }
        if store.address.file:
            if not result.report and (files := store.folder(run.info.artifact_uri)):
                result.report = str(files / report)
            if (spec := self.plan.experiment.document).path:
                with suppress(UserError):  # looking the winner up leaves a pointer to it
                    finding.latest_winner(store, self.plan.spec.name, spec)

    def _save_leaderboard(self, ranked: bool) -> None:
        place = spec_place(self.plan.experiment.document.path, self.store.address.file)
        view = views.leaderboard(self.layout, place, ranked)
        views.save(self.store, self.experiment_id, {self.sweep.id: view})

    def _undelivered(self, failure: StoreError) -> str:
        lost = sum(entry.result.index in self.checkpoints.unsaved for entry in self._waiting)
        state = "No score is lost"
        if lost:
            state = f"{count(lost, 'configuration')} could not be kept and will be computed again"
        return (
            f"The tracking store {self.store.address.shown} does not have all of this sweep: "
            f"{failure.cause}. {state}. Once it works, run again from this folder with --resume "
            "to deliver the rest."
        )


def _check_writable(home: Path) -> None:
    try:
        local_folder(home)
    except OSError as error:
        raise UserError(
            f"cannot write in {home}, where the report and the results that the tracking store "
            f"misses are kept: {error.strerror}. Run from a folder that you can write to."
        ) from None
