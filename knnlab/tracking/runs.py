"""One sweep's runs in a store: write them, take over earlier ones, close dead ones, rank them."""

import time
from collections.abc import Iterator, Sequence

from mlflow.entities import Run

from knnlab.tracking import owner
from knnlab.tracking.failures import StoreError
from knnlab.tracking.layout import DATA, KEY, SCORES, SWEEP, Layout
from knnlab.tracking.store import Store, pages, retry
from knnlab.tune.cv_result import CVResult
from knnlab.tune.ranking import LeaderboardRow

_NOTE = "mlflow.note.content"  # the description on a run's page
_Update = tuple[str, dict[str, str], dict[str, str]]  # a run's id, params and tags


class Runs:
    def __init__(self, store: Store, layout: Layout, experiment_id: str) -> None:
        self.store, self.layout, self.experiment_id = store, layout, experiment_id
        self.ids: dict[int, str] = {}  # of the complete runs, by place in the grid
        self._datasets = layout.datasets()

    def write(self, outcome: CVResult) -> None:
        """A run is FINISHED only once it is whole."""
        layout, index, now = self.layout, outcome.index, int(time.time() * 1000)
        tags = layout.tags(outcome) | {owner.OWNER: owner.signature()}
        with self.store.working() as client:
            run_id = client.create_run(self.experiment_id, now, tags).info.run_id
            note = {} if outcome.error else {_NOTE: f"`knnlab predict {run_id} NEW.csv`"}
            self.store.log(run_id, layout.metrics(outcome, now), layout.params(index), note)
            retry(client.log_inputs, run_id, self._datasets)
            client.log_text(run_id, layout.scores_file(outcome), SCORES)
            client.set_terminated(run_id, "FAILED" if outcome.error else "FINISHED")
        self.ids[index] = run_id

    def reuse(self) -> list[CVResult]:
        """Bring the newest finished run of each configuration into this sweep."""
        layout, outcomes, updates = self.layout, [], []
        same_data = f"tags.`{DATA}` = '{layout.plan.data_digest}'"
        finished: dict[str, list[Run]] = {}
        with self.store.working():
            for run in self._search("attributes.status = 'FINISHED'", same_data):
                finished.setdefault(run.data.tags[KEY], []).append(run)
        for index in range(len(layout.plan.grid)):
            # Two configurations may do the same thing, and each needs a run to itself.
            found = finished.get(layout.plan.key(index))
            if found and (outcome := self._read(run := found.pop(0), index)):
                new = {k: v for k, v in layout.params(index).items() if k not in run.data.params}
                updates.append((run.info.run_id, new, layout.tags(outcome)))
                self.ids[index] = run.info.run_id
                outcomes.append(outcome)
        self._update(updates)
        return outcomes

    def close_dead(self) -> None:
        with self.store.working() as client:
            for run in self._search("attributes.status = 'RUNNING'"):
                if owner.OWNER in run.data.tags and owner.is_dead(run):
                    client.set_terminated(run.info.run_id, "KILLED")

    def discard_partial(self) -> None:
        """Remove what a broken-off `write` left, even if only the last reply was lost."""
        complete = set(self.ids.values())
        with self.store.working() as client:
            for run in self._search(f"tags.`{SWEEP}` = '{self.layout.sweep}'"):
                if run.info.run_id not in complete:
                    client.set_terminated(run.info.run_id, "KILLED")
                    client.delete_run(run.info.run_id)

    def rank(self, leaderboard: Sequence[LeaderboardRow], model_uri: str) -> None:
        """The winner goes last, to seal the sweep."""
        ranks = zip(leaderboard, self.layout.ranks(leaderboard, model_uri), strict=True)
        self._update([(self.ids[s.result.index], {}, tags) for s, tags in ranks][::-1])

    def _update(self, updates: Sequence[_Update]) -> None:
        with self.store.working():
            for run_id, params, tags in updates:
                self.store.log(run_id, params=params, tags=tags)

    def _search(self, *conditions: str) -> list[Run]:
        """Newest first."""
        search = self.store.client.search_runs
        found: Iterator[Run] = pages(search, [self.experiment_id], " AND ".join(conditions))
        return [run for run in found if KEY in run.data.tags]

    def _read(self, run: Run, index: int) -> CVResult | None:
        """None if its file is gone, so that it is computed again."""
        try:
            return CVResult.from_plain(index, self.store.read_json(run, SCORES))
        except StoreError:
            self.store.ping()  # unless the whole store is
            return None
