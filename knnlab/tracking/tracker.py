"""Log one sweep: each result as it ends, then the winner.

Once the store has failed, it is left alone until the sweep ends, and is then given what it lacks.
If it is still away, the checkpoints let `--resume` deliver that without computing it again.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from knnlab.errors import UserError
from knnlab.notices import notice
from knnlab.outputs import REPORT
from knnlab.tracking import finding, tags, views, winner
from knnlab.tracking.experiment import OpenExperiment
from knnlab.tracking.layout import Entry, Layout
from knnlab.tracking.names import spec_place
from knnlab.tracking.runs import Runs
from knnlab.tracking.sweeps import Sweep
from knnlab.tune.checkpoints import Checkpoints
from knnlab.tune.cv_result import CVResult
from knnlab.tune.plan import Plan
from knnlab.tune.result import Result


class Tracker:
    """Its user calls `resume` if wanted, `record` for each result, `record_rest` and `finish`."""

    def __init__(self, plan: Plan, uri: str | None) -> None:
        self.experiment = experiment = OpenExperiment(uri, plan.spec.name)
        self.plan, self.store = plan, experiment.store
        self.checkpoints = Checkpoints(experiment.address.home)
        with self.store.working():
            winners = winner.earlier_winners(experiment)
        self.layout = Layout(plan, Sweep.start(plan, experiment.key, experiment.number, winners))
        self.runs = Runs(experiment, self.layout)
        self._has_view = False

    def resume(self) -> list[CVResult]:
        """The scores of the finished runs, which will join this sweep."""
        with self.store.working():
            self.experiment.close_dead_runs()
            return self.runs.find_reusable()

    def record(self, result: CVResult) -> None:
        if self.experiment.failure:
            return
        self._deliver([self.layout.entry(result)])
        if failure := self.experiment.failure:
            notice(
                f"The tracking store failed during the sweep ({failure}). The results "
                "will be delivered when the sweep ends."
            )

    def record_rest(self, result: Result) -> dict[int, str]:
        """Log each run that the store lacks, such as a blend's. Returns every run's id."""
        layout, swept = self.layout, result.cv_results[: len(self.plan.grid)]
        entries = [layout.entry(one) for one in swept if one.index not in self.runs.complete]
        for row in result.learners:
            entries.append(layout.baseline_entry(row, row in result.better_learners))
        if self.plan.refines:
            entries.append(layout.refined_entry(result))
        self._deliver(entries)
        return {index: run.info.run_id for index, run in self.runs.complete.items()}

    def finish(self, result: Result, files: Mapping[str, bytes]) -> None:
        """Rank the runs, and give the winner its model and the sweep's `files`."""
        if not self.experiment.failure:
            with self.experiment.delivering():
                self._log_winner(result, files)
        self.experiment.close(result, files)

    def _deliver(self, entries: Iterable[Entry]) -> None:
        experiment = self.experiment
        try:
            with experiment.delivering():
                if experiment.failure:
                    self.runs.discard_partial()
                    experiment.failure = None
                for entry in entries:
                    self.runs.write(entry)
                if not self._has_view:  # so that a sweep can be watched while it runs
                    self._save_leaderboard(ranked=False)
        except KeyboardInterrupt:
            with experiment.delivering():
                self.runs.discard_partial()
            raise

    def _log_winner(self, result: Result, files: Mapping[str, bytes]) -> None:
        experiment, store, sweep = self.experiment, self.store, self.layout.sweep
        links, site = experiment.links, store.address.site
        run = store.client.get_run(result.run_ids[result.winner.result.index])
        result.model_uri = winner.log_model(store, self.layout, run, result)
        # A run that has won before keeps that sweep's files.
        inside = f"sweep-{sweep.id}/" if tags.WON in run.data.tags else ""
        store.log_files(run, {inside + name: content for name, content in files.items()})
        experiment.name_report(result, run, inside + REPORT)

        report = links.file(run, inside + REPORT) if site else None
        marks = winner.winner_tags(sweep, run, result, self.runs.description(run), report)
        self.runs.rank(result.leaderboard, result.model_uri, marks)
        self._save_leaderboard(ranked=True)
        for key, view in views.winners(self.layout, winner.earlier_winners(experiment)).items():
            experiment.save_view(key, view)
        if site:
            result.links = {
                "leaderboard": f"{site}/{links.view(sweep.id)}",
                "charts": f"{site}/{links.view(sweep.id, compareRunsMode='CHART')}",
            }
        if store.address.file and (spec := self.plan.experiment.document).path:
            with suppress(UserError):  # looking the winner up leaves a pointer to it
                finding.latest_winner(store, self.plan.spec.name, spec)

    def _save_leaderboard(self, ranked: bool) -> None:
        place = spec_place(self.plan.experiment.document.path, self.store.address.file)
        view = views.leaderboard(self.layout, place, ranked)
        self.experiment.save_view(self.experiment.key, view)
        self._has_view = True
