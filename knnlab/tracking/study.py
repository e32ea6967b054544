"""Log a study's verdict: a run that holds its files, and a run for each contender."""

import math
from collections.abc import Mapping

from mlflow.entities import Metric, Run

from knnlab.outputs import REPORT
from knnlab.spec.study import StudySpec
from knnlab.study.result import Study
from knnlab.tracking import internals, tags, views
from knnlab.tracking.experiment import OpenExperiment
from knnlab.tracking.names import as_markdown, colour, cut, safe_keys, spec_place
from knnlab.tune.checkpoints import Checkpoints

STUDY, RANK = "knnlab.study", "rank"  # the keys of tags
_LINKED_TABLES = 20  # in the verdict's description


class StudyTracker:
    """Each table has an experiment of its own. This one holds only what compares across them."""

    def __init__(self, spec: StudySpec, uri: str | None) -> None:
        self.experiment = OpenExperiment(uri, spec.name)
        self.store = self.experiment.store
        self.checkpoints = Checkpoints(self.store.address.home)

    def is_up(self) -> bool:
        """While the store is away, tables are swept without it."""
        with self.experiment.delivering():
            self.store.ping()
            return True
        return False

    def finish(self, study: Study, files: Mapping[str, bytes]) -> None:
        """Log the verdict, with the study's `files`."""
        with self.experiment.delivering():
            self._log(study, files)
        missing = (result.undelivered for result in study.tables.values() if result.undelivered)
        study.undelivered = next(missing, None)
        self.experiment.close(study, files)

    def _log(self, study: Study, files: Mapping[str, bytes]) -> None:
        experiment = self.experiment
        experiment.close_dead_runs()
        run = self._start(f"Verdict of study {experiment.number}", 0)
        self.store.log_files(run, files)
        experiment.name_report(study, run, REPORT)
        note = f"[Open the report]({experiment.links.file(run, REPORT)})"
        for rank, place in enumerate(study.verdict.order, 1):
            contender = study.contenders[place]
            keys = safe_keys(contender.config)
            params = {keys[key]: cut(label) for key, label in contender.config.items()}
            self._end(self._start(contender.name, rank), _metrics(study, place), params, note)
        params = {"scorer": study.plan.scorer, "tables": cut(", ".join(study.tables))}
        params["seeds"] = cut(", ".join(map(str, study.spec.seeds)))
        friedman = {} if study.friedman_p is None else {"friedman_p": study.friedman_p}
        self._end(run, friedman, params, _description(study, note))
        experiment.save_view(experiment.key, self._view(study))
        if site := self.store.address.site:
            study.links = {"ranks": f"{site}/{experiment.links.view(experiment.key)}"}

    def _start(self, name: str, rank: int) -> Run:
        own = {STUDY: self.experiment.key, RANK: f"{rank:03}"}
        own |= {tags.NAME: cut(name, 250), tags.COLOUR: colour(rank)}
        return self.experiment.start_run(own)

    def _end(
        self, run: Run, metrics: Mapping[str, float], params: Mapping[str, str], note: str
    ) -> None:
        time = run.info.start_time
        known = [Metric(key, v, time, 0) for key, v in metrics.items() if not math.isnan(v)]
        self.store.log(run, known, params, {tags.NOTE: note})
        self.store.client.set_terminated(run.info.run_id)

    def _view(self, study: Study) -> internals.View:
        keys = ["mean_rank", "friedman_p", *_metrics(study, 0)]
        return internals.View(
            f"Study {self.experiment.number}",
            f"tags.`{STUDY}` = '{self.experiment.key}'",
            order_by=f"tags.`{RANK}`",
            ascending=True,
            columns={f"metrics.`{key}`": max(views.width(key), 90) for key in keys},
            spec=spec_place(study.spec.document.path, self.store.address.file),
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
