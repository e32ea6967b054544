"""What only a sweep's winner gets: its model, the sweep's files, and its headline figure."""

import filecmp
import shutil
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import LoggedModel, LoggedModelOutput, Metric, Run
from mlflow.models import Model as Manifest

from knnlab.model import saved
from knnlab.outputs import MODEL, REPORT, RESULTS, SPEC
from knnlab.tracking import tags
from knnlab.tracking.failures import StoreError
from knnlab.tracking.layout import CURVE, Layout
from knnlab.tracking.names import LONGEST_VALUE, as_markdown, cut, model_name, spec_place
from knnlab.tracking.store import Store
from knnlab.tracking.sweeps import Sweep
from knnlab.tune.plan import digest
from knnlab.tune.result import Result

_LINKED_SWEEPS = 5  # of those that a run has won, the latest are linked on its page


def earlier_winners(store: Store, experiment_id: str) -> list[Run]:
    """Every run that has won a sweep. Those of knnlab 0.2 get the tags that they lack."""
    for run in store.search_runs(experiment_id, f"tags.`{tags.WINNER}` = 'true'"):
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
            with store.working():
                store.log(run.info.run_id, tags=won)
    return store.search_runs(experiment_id, f"tags.`{tags.WON}` != ''")


def log_model(store: Store, layout: Layout, run: Run, result: Result, folder: Path) -> str:
    """Log the model in `folder`, and give its URI.

    A reused run that wins again keeps its model if that is the same, byte for byte. So one that
    was deleted or damaged is made again.
    """
    spec = layout.plan.experiment.document
    origin = {
        tags.SPEC_PLACE: spec_place(spec.path, store.address.file),
        tags.SPEC_DIGEST: digest(spec.data),
    }
    earlier = [model for model in store.models_of(run) if origin.items() <= model.tags.items()]
    logged = next((model for model in earlier if _holds(store, model, folder / MODEL)), None)
    if logged is None:
        logged = _create_model(store, layout, run, result, folder / MODEL, origin)
    now = int(time.time() * 1000)
    scores = [
        Metric(key, value, now, 0, model_id=logged.model_id)
        for key, value in layout.expected(result).items()
    ]
    with store.working() as client:
        store.log(run.info.run_id, scores)
        client.set_logged_model_tags(logged.model_id, {tags.WON_AT: str(time.time_ns())})
        for model in earlier:
            if model.status != "READY":  # its process was killed
                client.delete_logged_model(model.model_id)
    return str(logged.model_uri)


def log_files(store: Store, sweep: Sweep, run: Run, folder: Path) -> str:
    """Log the sweep's report, results and spec. Gives the report's path among the run's files.

    A run that has won before keeps those files, and these go in a folder of their own.
    """
    inside = f"sweep-{sweep.id}" if tags.WON in run.data.tags else None
    with store.uploading() as client:
        for name in SPEC, REPORT, RESULTS:
            client.log_artifact(run.info.run_id, str(folder / name), inside)
    return f"{inside}/{REPORT}" if inside else REPORT


def winner_tags(sweep: Sweep, run: Run, result: Result, report_link: str | None) -> dict[str, str]:
    """Those that mark the run as this sweep's winner, and keep what earlier sweeps gave it."""
    before, score = run.data.tags, _headline(result)
    found = {
        tags.WON: cut(" | ".join(filter(None, [sweep.name, before.get(tags.WON)]))),
        tags.WON_ON: _moment(time.time()),
        tags.SCORE: cut(score),
        tags.BASIS: sweep.basis,
        tags.SETTINGS: sweep.to_tag(),
    }
    lead = f"**{as_markdown(score)}** in {as_markdown(sweep.name)}."
    if report_link:
        lead += f" [Open the report]({report_link})"
    paragraphs = [lead, *before.get(tags.NOTE, "").split("\n\n")]
    leads = [paragraph for paragraph in paragraphs if "[Open the report](#" in paragraph]
    note = "\n\n".join(text for text in paragraphs if text not in leads[_LINKED_SWEEPS:])
    if len(note) <= LONGEST_VALUE:  # or the user's own words would be cut
        found[tags.NOTE] = note
    return found


def _headline(result: Result) -> str:
    """Such as "expected rmse 1.34 ± 0.05"."""
    plan, winner = result.plan, result.winner
    part, score, error = "expected", result.expected[plan.scorer], result.expected_se[plan.scorer]
    if score is None:
        part, score = plan.part, winner.score
    text = f"{part} {plan.scorers[plan.scorer].label} {_figure(score, 4)}"
    return text if error is None else f"{text} ± {_figure(error, 2)}"


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def _figure(number: float, digits: int) -> str:
    return f"{number:,.0f}" if 10**digits <= abs(number) < 1e12 else f"{number:.{digits}g}"


def _create_model(
    store: Store, layout: Layout, run: Run, result: Result, data: Path, origin: Mapping[str, str]
) -> LoggedModel:
    from knnlab.tracking import pyfunc

    run_id, winner = run.info.run_id, result.winner
    name = model_name(f"{layout.plan.spec.name} {layout.sweep.number}, {winner.title}")
    is_staged = result.report is None  # rather than in an output folder that the user keeps
    params = run.data.params | {"k": str(winner.k)}
    with store.uploading() as client, TemporaryDirectory() as scratch:
        logged: LoggedModel = client.create_logged_model(
            run.info.experiment_id, name, run_id, dict(origin), params
        )
        client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
        manifest = Manifest(run_id=run_id, model_uuid=logged.model_id, model_id=logged.model_id)
        if in_place := store.folder(logged.artifact_location):  # which saves a copy of its rows
            try:
                pyfunc.save(result.model, data, in_place, manifest, move=is_staged)
            except BaseException:
                shutil.rmtree(in_place, ignore_errors=True)
                raise
        else:
            pyfunc.save(result.model, data, Path(scratch), manifest, move=is_staged)
            client.log_model_artifacts(logged.model_id, scratch)
        scores = [  # the run's own points again, now credited to the model too
            Metric(key, value, run.info.start_time, 0, model_id=logged.model_id)
            for key, value in run.data.metrics.items()
            if not key.startswith((CURVE, "expected_"))
        ]
        store.log(run_id, scores)
        client.finalize_logged_model(logged.model_id, "READY")
    return logged


def _holds(store: Store, logged: LoggedModel, data: Path) -> bool:
    """Whether a logged model is whole, and has the same files as the folder `data`."""
    if logged.status != "READY":
        return False
    with TemporaryDirectory() as scratch:
        try:
            folder = store.download(logged.artifact_location, Path(scratch))
        except StoreError:
            store.ping()
            return False
        manifest, theirs = folder / "MLmodel", saved.find(folder)
        if theirs is None or not manifest.is_file() or not manifest.stat().st_size:
            return False
        names = [file.name for file in data.iterdir()]
        filecmp.clear_cache()
        same, _, _ = filecmp.cmpfiles(data, theirs, names, shallow=False)
        return len(same) == len(names)
