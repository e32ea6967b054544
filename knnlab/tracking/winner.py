"""What only a sweep's winner gets: its model, and tags that tell of its win."""

import filecmp
import shutil
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import LoggedModel, LoggedModelOutput, Metric, Run
from mlflow.models import Model as Manifest

from knnlab.model import saved
from knnlab.model.model import Model
from knnlab.report.marks import figures, plus_minus
from knnlab.tracking import pyfunc, tags
from knnlab.tracking.experiment import OpenExperiment
from knnlab.tracking.failures import StoreError
from knnlab.tracking.layout import CURVE, Layout
from knnlab.tracking.names import LONGEST_VALUE, as_markdown, cut, model_name, spec_place
from knnlab.tracking.store import Store
from knnlab.tracking.sweeps import Sweep
from knnlab.tune.plan import digest
from knnlab.tune.result import Result

_LINKED_SWEEPS = 5  # of those that a run has won, the latest are linked on its page


def earlier_winners(experiment: OpenExperiment) -> list[Run]:
    """Every run that has won a sweep. Those of knnlab 0.1 get the tags that they lack."""
    for run in experiment.runs(f"tags.`{tags.WINNER}` = 'true'"):
        if tags.WON not in run.data.tags:
            scores = [
                f"{key} {value:.4g}"
                for key, value in run.data.metrics.items()
                if key.startswith(("cv_", "test_")) and not key.endswith("_se")
            ]
            won = {
                tags.WON: f"Sweep {run.data.tags[tags.SWEEP]}",
                tags.WON_ON: _moment(run.info.start_time / 1000),
                tags.SCORE: ", ".join(scores),
            }
            experiment.store.log(run, tags=won)
    return experiment.runs(f"tags.`{tags.WON}` != ''")


def log_model(store: Store, layout: Layout, run: Run, result: Result) -> str:
    """Log the winner's model, and give its URI.

    A reused run that wins again keeps its model if that is the same, byte for byte. So one that
    was deleted or damaged is made again.
    """
    spec = layout.plan.experiment.document
    origin = {
        tags.SPEC_PLACE: spec_place(spec.path, store.address.file),
        tags.SPEC_DIGEST: digest(spec.data),
    }
    earlier = [model for model in store.models_of(run) if origin.items() <= model.tags.items()]
    logged = next((model for model in earlier if _holds(store, model, result.model)), None)
    if logged is None:
        logged = _create_model(store, layout, run, result, origin)
    now = int(time.time() * 1000)
    expected = layout.expected(result).items()
    store.log(run, [Metric(*score, now, 0, model_id=logged.model_id) for score in expected])
    store.client.set_logged_model_tags(logged.model_id, {tags.WON_AT: str(time.time_ns())})
    for model in earlier:
        if model.status != "READY":  # its process was killed
            store.client.delete_logged_model(model.model_id)
    return str(logged.model_uri)


def winner_tags(
    sweep: Sweep, run: Run, result: Result, description: str, report_link: str | None
) -> dict[str, str]:
    """Those that mark the run as this sweep's winner, and keep what earlier sweeps gave it."""
    score = _headline(result)
    found = {
        tags.WINNER: "true",
        tags.WON: cut(" | ".join(filter(None, [sweep.name, run.data.tags.get(tags.WON)]))),
        tags.WON_ON: _moment(time.time()),
        tags.SCORE: cut(score),
        tags.BASIS: sweep.basis,
        tags.SETTINGS: sweep.to_tag(),
    }
    lead = f"**{as_markdown(score)}** in {as_markdown(sweep.name)}."
    if report_link:
        lead += f" [Open the report]({report_link})"
    paragraphs = [lead, *description.split("\n\n")]
    leads = [paragraph for paragraph in paragraphs if "[Open the report](#" in paragraph]
    note = "\n\n".join(text for text in paragraphs if text not in leads[_LINKED_SWEEPS:])
    if len(note) <= LONGEST_VALUE:  # or the user's own words would be cut
        found[tags.NOTE] = note
    return found


def _headline(result: Result) -> str:
    """Such as "expected rmse 1.340 ± 0.050"."""
    plan = result.plan
    part, score = "expected", result.expected[plan.scorer]
    if score is None:
        part, score = plan.part, result.winner.score
    show = figures(score)
    error = plus_minus(show, result.estimate.errors[0])
    return f"{part} {plan.scorers[plan.scorer].label} {show(score)} {error}".strip()


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _create_model(
    store: Store, layout: Layout, run: Run, result: Result, origin: Mapping[str, str]
) -> LoggedModel:
    client, run_id = store.client, run.info.run_id
    name = model_name(f"{layout.plan.spec.name} {layout.sweep.number}, {result.winner.title}")
    params = run.data.params | {"k": str(result.winner.k)}
    logged: LoggedModel = client.create_logged_model(
        run.info.experiment_id, name, run_id, dict(origin), params
    )
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
    manifest = Manifest(run_id=run_id, model_uuid=logged.model_id, model_id=logged.model_id)
    upload = partial(client.log_model_artifacts, logged.model_id)
    with store.filling(logged.artifact_location, upload) as folder:
        try:
            pyfunc.save(result.model, folder, manifest)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    scores = [  # the run's own points again, now credited to the model too
        Metric(key, value, run.info.start_time, 0, model_id=logged.model_id)
        for key, value in run.data.metrics.items()
        if not key.startswith((CURVE, "expected_"))
    ]
    store.log(run, scores)
    client.finalize_logged_model(logged.model_id, "READY")
    return logged


def _holds(store: Store, logged: LoggedModel, model: Model) -> bool:
    """Whether a logged model is whole, and has the files that saving `model` gives."""
    if logged.status != "READY":
        return False
    with TemporaryDirectory() as scratch, TemporaryDirectory() as ours:
        try:
            folder = store.download(logged.artifact_location, Path(scratch))
        except StoreError:
            store.ping()
            return False
        manifest, theirs = folder / "MLmodel", saved.find(folder)
        if theirs is None or not manifest.is_file() or not manifest.stat().st_size:
            return False
        model.save(ours)
        files = Path(ours).iterdir()
        _, differing, missing = filecmp.cmpfiles(ours, theirs, [f.name for f in files], False)
        return not differing and not missing
