"""Log a sweep's winner as a model."""

import hashlib
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import LoggedModel, LoggedModelOutput, Metric, Run
from mlflow.models import Model as Manifest

from knnlab.model.model import Model
from knnlab.spec.document import Document
from knnlab.tracking.layout import CURVE, spec_place
from knnlab.tracking.store import Store, pages
from knnlab.tune.plan import digest

PLACE, SETTINGS = "knnlab.spec", "knnlab.spec_settings"
_CONTENT, WON_AT = "knnlab.content", "knnlab.crowned"


def log_model(
    store: Store, run_id: str, model: Model, saved: Path, spec: Document, params: Mapping[str, str]
) -> str:
    """Its URI. A reused run that wins again with the same model keeps that model."""
    from knnlab.tracking import pyfunc

    with store.working() as client, TemporaryDirectory() as scratch:
        data, folder = Path(scratch, "knnlab"), Path(scratch, "model")
        shutil.copytree(saved, data)
        tags = {
            PLACE: spec_place(spec.path, store.address.file) if spec.path else "",
            SETTINGS: digest(spec.data),
            _CONTENT: digest([_file_digest(file) for file in sorted(data.iterdir())]),
        }
        run = client.get_run(run_id)
        logged = next((m for m in models_of(store, run) if tags.items() <= m.tags.items()), None)
        if logged is None:
            experiment_id = run.info.experiment_id
            logged = client.create_logged_model(experiment_id, "model", run_id, tags, dict(params))
            client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
        if logged.status != "READY":
            manifest = Manifest(run_id=run_id, model_uuid=logged.model_id, model_id=logged.model_id)
            pyfunc.save(model, data, folder, manifest)
            client.log_model_artifacts(logged.model_id, str(folder))
            scores = [  # the run's own points again, now credited to the model too
                Metric(key, value, run.info.start_time, 0, model_id=logged.model_id)
                for key, value in run.data.metrics.items()
                if not key.startswith(CURVE)
            ]
            store.log(run_id, scores)
            client.finalize_logged_model(logged.model_id, "READY")
        client.set_logged_model_tags(logged.model_id, {WON_AT: str(time.time_ns())})
    return str(logged.model_uri)


def models_of(store: Store, run: Run) -> list[LoggedModel]:
    """The models that a run has logged, without those that the user has deleted."""
    search = store.client.search_logged_models
    return list(pages(search, [run.info.experiment_id], f"source_run_id = '{run.info.run_id}'"))


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
