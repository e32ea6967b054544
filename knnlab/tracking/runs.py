"""One sweep's runs in a store: write them, take over earlier ones, close dead ones, rank them."""

import time
from collections.abc import Mapping, Sequence

from mlflow.entities import Run

from knnlab import shell
from knnlab.tracking import owner, tags
from knnlab.tracking.failures import StoreError
from knnlab.tracking.layout import SCORES, Entry, Layout
from knnlab.tracking.names import as_code, colour
from knnlab.tracking.store import Store, retry
from knnlab.tune.cv_result import CVResult
from knnlab.tune.ranking import LeaderboardRow

_BASELINE_COLOUR = "#b0b0b0"


class Runs:
    def __init__(self, store: Store, layout: Layout, experiment_id: str) -> None:
        self.store, self.layout, self.experiment_id = store, layout, experiment_id
        self.ids: dict[int, str] = {}  # of the complete runs, by their result's index
        self._datasets = layout.datasets()
        self._reusable: dict[str, list[Run]] = {}  # finished runs by their key, newest first
        self._earlier_winners: set[str] = set()  # among those reused

    def write(self, entry: Entry) -> None:
        """Log a run. It is FINISHED only once it is whole."""
        layout, result, now = self.layout, entry.result, int(time.time() * 1000)
        in_grid = 0 <= result.index < len(layout.plan.grid)  # `reuse` has seen to those
        if not in_grid and (earlier := self._reusable.get(entry.key)):
            self._take_over(earlier[0], entry)
            return
        is_baseline = result.index < 0
        shade = _BASELINE_COLOUR if is_baseline else self._colour(result.index)
        own = {tags.OWNER: owner.signature(), tags.COLOUR: shade}
        with self.store.uploading() as client:
            run = client.create_run(self.experiment_id, now, layout.tags(entry) | own)
            run_id = run.info.run_id
            note = {} if result.error or is_baseline else {tags.NOTE: self._predict_command(run_id)}
            self.store.log(run_id, layout.metrics(result, now), layout.params(entry), note)
            retry(client.log_inputs, run_id, self._datasets)
            client.log_text(run_id, entry.scores_file(), SCORES)
            client.set_terminated(run_id, "FAILED" if result.error else "FINISHED")
        self.ids[result.index] = run_id

    def reuse(self) -> list[CVResult]:
        """Bring the newest finished run of each configuration into this sweep. Gives its scores."""
        plan, results = self.layout.plan, []
        same_data = f"tags.`{tags.DATA}` = '{plan.data_digest}'"
        for run in self._search("attributes.status = 'FINISHED'", same_data):
            self._reusable.setdefault(run.data.tags[tags.KEY], []).append(run)
        for index in range(len(plan.grid)):
            # Two configurations may do the same thing, and each needs a run to itself.
            found = self._reusable.get(plan.key(index))
            if found and (result := self._read(run := found.pop(0), index)):
                self._take_over(run, self.layout.entry(result))
                results.append(result)
        return results

    def close_dead(self) -> None:
        """Mark as KILLED the open runs whose process is gone."""
        with self.store.working() as client:
            for run in self._search("attributes.status = 'RUNNING'"):
                if tags.OWNER in run.data.tags and owner.is_dead(run):
                    client.set_terminated(run.info.run_id, "KILLED")

    def discard_partial(self) -> None:
        """Remove what a broken-off `write` left, even if only the last reply was lost."""
        kept = {run.info.run_id for runs in self._reusable.values() for run in runs}
        kept |= set(self.ids.values())
        with self.store.working() as client:
            for run in self._search(f"tags.`{tags.SWEEP}` = '{self.layout.sweep.id}'"):
                if run.info.run_id not in kept:
                    client.set_terminated(run.info.run_id, "KILLED")
                    client.delete_run(run.info.run_id)

    def rank(
        self, leaderboard: Sequence[LeaderboardRow], model_uri: str, winner_tags: Mapping[str, str]
    ) -> None:
        """Tag each run with its place. The winner goes last, and so seals the sweep."""
        digits = len(str(len(leaderboard)))  # the UI sorts text
        with self.store.working():
            for place, row in reversed(list(enumerate(leaderboard))):
                run_id, rank = self.ids[row.result.index], f"{place + 1:0{digits}}"
                found = {tags.ROWS: model_uri}
                if place == 0:
                    found |= {**winner_tags, tags.WINNER: "true"}
                    rank += " winner"
                elif row.level:
                    rank += " level with 1st"
                if run_id not in self._earlier_winners:
                    found[tags.COLOUR] = self._colour(place)
                self.store.log(run_id, tags=found | {self.layout.rank: rank})

    def _colour(self, place: int) -> str:
        """Each sweep starts one colour further on, so that no two winners look alike."""
        return colour(self.layout.sweep.number - 1 + place)

    def _predict_command(self, run_id: str) -> str:
        """As Markdown, for the description on the run's page."""
        store = "--tracking-uri", self.store.address.shareable
        return as_code(shell.command("knnlab", "predict", run_id, "NEW.csv", *store))

    def _take_over(self, run: Run, entry: Entry) -> None:
        params = self.layout.params(entry)
        new = {key: value for key, value in params.items() if key not in run.data.params}
        with self.store.working():
            self.store.log(run.info.run_id, params=new, tags=self.layout.tags(entry))
        self.ids[entry.result.index] = run.info.run_id
        if tags.WON in run.data.tags:
            self._earlier_winners.add(run.info.run_id)

    def _search(self, *conditions: str) -> list[Run]:
        found = self.store.search_runs(self.experiment_id, *conditions)
        return [run for run in found if tags.KEY in run.data.tags]

    def _read(self, run: Run, index: int) -> CVResult | None:
        """None if its file is gone or damaged, so that it is logged again."""
        try:
            return CVResult.from_plain(index, self.store.read_json(run, SCORES))
        except StoreError:
            self.store.ping()  # unless the whole store is gone
            return None
