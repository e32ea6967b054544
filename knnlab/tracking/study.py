"""Log a study's verdict: a run that holds its files, and a run for each contender."""

import math
import shutil
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mlflow.entities import Metric

from knnlab.outputs import REPORT, RESULTS, SPEC
from knnlab.spec.study import StudySpec
from knnlab.study.exports import EXPORTS
from knnlab.study.result import Study
from knnlab.tracking import internals, owner, tags, views
from knnlab.tracking.address import locate
from knnlab.tracking.failures import StoreError
from knnlab.tracking.names import as_markdown, colour, cut, safe_keys, spec_place
from knnlab.tracking.store import open_experiment
from knnlab.tune.checkpoints import Checkpoints, local_folder

STUDY, RANK = "knnlab.study", "rank"  # the keys of tags
_LINKED_TABLES = 20  # in the verdict's description


class StudyTracker:
    """Each table has an experiment of its own. This one holds only what compares across them."""

    def __init__(self, spec: StudySpec, uri: str | None) -> None:
        self.spec, self.id = spec, f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"
        self.store, experiment = open_experiment(locate(uri), spec.name)
        self.pages = views.Pages.of(self.store, experiment)
        self.checkpoints = Checkpoints(self.store.address.home)
        self._number = len(list(internals.leaderboards(experiment))) + 1
        self._failure: StoreError | None = None

    def is_up(self) -> bool:
        """While the store is away, tables are swept without it."""
        try:
            self.store.ping()
        except StoreError as error:
            self._failure = error
            return False
        return True

    def finish(self, study: Study, folder: Path) -> None:
        """Log the verdict, with the files in `folder`."""
        try:
            self._log(study, folder)
        except StoreError as error:
            self._failure = error
        missing = [result.undelivered for result in study.tables.values() if result.undelivered]
        if self._failure:
            study.undelivered = (
                f"The tracking store {self.store.address.shown} does not have all of this study: "
                f"{self._failure.cause}. Once it works, run again from this folder with --resume "
                "to deliver the rest."
            )
        elif missing:
            study.undelivered = missing[0]
        if not study.report:
            with suppress(OSError):
                copy = local_folder(self.store.address.home) / f"report-{self.id}.html"
                study.report = str(shutil.copyfile(folder / REPORT, copy))

    def _log(self, study: Study, folder: Path) -> None:
        store, verdict = self.store, study.verdict
        with store.uploading() as client:
            self._close_dead()
            run_id = self._start(f"Verdict of study {self._number}", 0)
            for name in REPORT, RESULTS, SPEC, *EXPORTS:
                client.log_artifact(run_id, str(folder / name))
            note = f"[Open the report]({self.pages.file(run_id, REPORT)})"
            for rank, place in enumerate(verdict.order, 1):
                contender = study.contenders[place]
                keys = safe_keys(contender.config)
                params = {keys[key]: cut(label) for key, label in contender.config.items()}
                self._end(self._start(contender.name, rank), _metrics(study, place), params, note)
            params = {"scorer": study.plan.scorer, "tables": cut(", ".join(study.tables))}
            params["seeds"] = cut(", ".join(map(str, study.spec.seeds)))
            friedman = {} if study.friedman_p is None else {"friedman_p": study.friedman_p}
            self._end(run_id, friedman, params, _description(study, note))
            files = store.folder(client.get_run(run_id).info.artifact_uri)
        views.save(store, self.pages.experiment_id, {self.id: self._view(study)})
        if site := store.address.site:
            study.links = {"ranks": f"{site}/{self.pages.view(self.id)}"}
        if store.address.file and files and not study.report:
            study.report = str(files / REPORT)

    def _close_dead(self) -> None:
        """Mark as KILLED the runs of an earlier verdict that was broken off."""
        for run in self.store.search_runs(
            self.pages.experiment_id, "attributes.status = 'RUNNING'"
        ):
            own = run.data.tags
            if STUDY in own and (own[tags.OWNER] == owner.signature() or owner.is_dead(run)):
                self.store.client.set_terminated(run.info.run_id, "KILLED")

    def _start(self, name: str, rank: int) -> str:
        own = {STUDY: self.id, RANK: f"{rank:03}", tags.OWNER: owner.signature()}
        own |= {tags.NAME: cut(name, 250), tags.COLOUR: colour(rank)}
        return str(self.store.client.create_run(self.pages.experiment_id, tags=own).info.run_id)

    def _end(
        self, run_id: str, metrics: Mapping[str, float], params: Mapping[str, str], note: str
    ) -> None:
        now = int(time.time() * 1000)
        known = [Metric(key, v, now, 0) for key, v in metrics.items() if not math.isnan(v)]
        self.store.log(run_id, known, params, {tags.NOTE: note})
        self.store.client.set_terminated(run_id)

    def _view(self, study: Study) -> internals.View:
        keys = ["mean_rank", "friedman_p", *_metrics(study, 0)]
        return internals.View(
            f"Study {self._number}",
            f"tags.`{STUDY}` = '{self.id}'",
            order_by=f"tags.`{RANK}`",
            ascending=True,
            columns={f"metrics.`{key}`": max(views.width(key), 90) for key in keys},
            spec=spec_place(self.spec.document.path, self.store.address.file),
        )


def _metrics(study: Study, place: int) -> dict[str, float]:
    """A contender's. Each table's score has a key of its own, so that no column mixes tables."""
    verdict = study.verdict
    against = (p.p for p in verdict.pairs if (p.a, p.b) == (verdict.order[0], place))
    metrics = {"mean_rank": verdict.mean_ranks[place], "p_against_1st": next(against, math.nan)}
    metrics |= zip(("wins", "ties", "losses"), verdict.record(place), strict=True)
    [scorer], tables = safe_keys([study.plan.scorer]).values(), safe_keys(study.tables)
    for table, scores in zip(study.tables, study.means, strict=True):
        metrics[f"{scorer}/{tables[table]}"] = scores[place]
    return {key: float(value) for key, value in metrics.items()}


def _description(study: Study, report: str) -> str:
    links = [
        f"[{as_markdown(cut(table, 30))}](#{link.partition('#')[2]})"
        for table, result in list(study.tables.items())[:_LINKED_TABLES]
        if (link := result.links.get("leaderboard"))
    ]
    paragraphs = [f"**{as_markdown(cut(study.conclusion, 300))}** {report}"]
    paragraphs.append(as_markdown(study.summary))
    if links:
        paragraphs.append(f"Each table's leaderboard: {', '.join(links)}")
    return cut("\n\n".join(paragraphs))
