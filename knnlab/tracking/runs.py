"""One sweep's runs in a store: write them, take over earlier ones, and rank them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow.entities import Run

from knnlab import shell
from knnlab.tracking import tags
from knnlab.tracking.experiment import OpenExperiment
from knnlab.tracking.failures import StoreError
from knnlab.tracking.layout import SCORES, Entry, Layout
from knnlab.tracking.names import as_code, colour
from knnlab.tracking.store import Store, retry
from knnlab.tune.cv_result import CVResult
from knnlab.tune.ranking import LeaderboardRow

_BASELINE_COLOUR = "#b0b0b0"


class Runs:
    def __init__(self, experiment: OpenExperiment, layout: Layout) -> None:
        self.experiment, self.store, self.layout = experiment, experiment.store, layout
        self.complete: dict[int, Run] = {}  # by their result's index, as each joined this sweep
        self._datasets = layout.datasets()
        self._reusable: dict[str, list[Run]] = {}  # finished runs by their key, newest first

    def find_reusable(self) -> list[CVResult]:
        """Let `write` take over the experiment's finished runs. Gives the grid's scores in them."""
        plan, results = self.layout.plan, []
        same_data = f"tags.`{tags.DATA}` = '{plan.data_digest}'"
        for run in self.experiment.runs("attributes.status = 'FINISHED'", same_data):
            self._reusable.setdefault(run.data.tags.get(tags.KEY, ""), []).append(run)
        for index in range(len(plan.grid)):
            if found := self._reusable.get(plan.key(index)):
                try:
                    results.append(CVResult.from_plain(index, read_scores(self.store, found[0])))
                except StoreError:
                    self.store.ping()  # the store is there, so the file is gone or damaged
                    found.clear()
        return results

    def write(self, entry: Entry) -> None:
        """Take a run over, or else log a new one, which is FINISHED only once it is whole."""
        store, layout, result = self.store, self.layout, entry.result
        params, marks = layout.params(entry), layout.tags(entry)
        if earlier := self._reusable.get(entry.key):
            new = {key: value for key, value in params.items() if key not in earlier[0].data.params}
            store.log(earlier[0], params=new, tags=marks)
            # Two configurations may do the same thing, and each needs a run to itself.
            self.complete[result.index] = earlier.pop(0)
            return
        shade = _BASELINE_COLOUR if result.index < 0 else self._colour(result.index)
        run = self.experiment.start_run(marks | {tags.COLOUR: shade})
        store.log(run, layout.metrics(result, run.info.start_time), params)
        retry(store.client.log_inputs, run.info.run_id, self._datasets)
        store.log_files(run, {SCORES: entry.scores_file()})
        store.client.set_terminated(run.info.run_id, "FAILED" if result.error else "FINISHED")
        self.complete[result.index] = run

    def discard_partial(self) -> None:
        """Remove what a broken-off `write` left, even if only the last reply was lost."""
        self.store.ping()
        kept = {run.info.run_id for run in self.complete.values()}
        kept |= {run.info.run_id for runs in self._reusable.values() for run in runs}
        for run in self.experiment.runs(f"tags.`{tags.SWEEP}` = '{self.layout.sweep.id}'"):
            if run.info.run_id not in kept:
                self.store.client.set_terminated(run.info.run_id, "KILLED")
                self.store.client.delete_run(run.info.run_id)

    def rank(
        self, leaderboard: Sequence[LeaderboardRow], model_uri: str, winner_tags: Mapping[str, str]
    ) -> None:
        """Tag each run with its place. The winner goes last, and so seals the sweep."""
        digits = len(str(len(leaderboard)))  # the UI sorts text
        for place, row in reversed(list(enumerate(leaderboard))):
            run, rank = self.complete[row.result.index], f"{place + 1:0{digits}}"
            found = {tags.ROWS: model_uri}
            if tags.NOTE not in run.data.tags:
                found[tags.NOTE] = self.description(run)
            if tags.WON not in run.data.tags:  # an earlier winner keeps its colour
                found[tags.COLOUR] = self._colour(place)
            if place == 0:
                found |= winner_tags
                rank += " winner"
            elif row.level:
                rank += " level with 1st"
            self.store.log(run, tags=found | {self.layout.rank: rank})

    def description(self, run: Run) -> str:
        """The Markdown on a run's page. At first, that is the command that predicts with it."""
        store = "--tracking-uri", self.store.address.shareable
        command = shell.command("knnlab", "predict", run.info.run_id, "NEW.csv", *store)
        return str(run.data.tags.get(tags.NOTE, as_code(command)))

    def _colour(self, place: int) -> str:
        """Each sweep starts one colour further on, so that its winner differs from the last."""
        return colour(self.experiment.number - 1 + place)


def read_scores(store: Store, run: Run) -> Any:
    with store.working(), TemporaryDirectory() as scratch:
        file = store.download(f"{run.info.artifact_uri}/{SCORES}", Path(scratch))
        return json.loads(file.read_bytes())
