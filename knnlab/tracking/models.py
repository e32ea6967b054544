"""Log a sweep's winner as a model, and find that of a spec or of any run."""

import hashlib
import re
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModel, LoggedModelOutput, Metric, Run
from mlflow.models import Model as Manifest
from mlflow.store.artifact.utils.models import get_model_name_and_version

from knnlab.errors import UserError
from knnlab.model.model import Model
from knnlab.model.saved import save
from knnlab.notices import notice
from knnlab.spec.document import Document
from knnlab.tracking import embedded
from knnlab.tracking.address import Address, locate
from knnlab.tracking.layout import ALONE, CURVE, KEY, ROWS, SCORES, spec_place
from knnlab.tracking.quiet import quietly
from knnlab.tracking.store import Store, StoreError, open_store, pages
from knnlab.tune.plan import digest

_PLACE, _SETTINGS = "knnlab.spec", "knnlab.spec_settings"
_CONTENT, _CROWNED = "knnlab.content", "knnlab.crowned"


def log_model(
    store: Store, run_id: str, model: Model, spec: Document, params: Mapping[str, str]
) -> str:
    """Its URI. A reused run that wins again with the same model keeps that model."""
    from knnlab.tracking import pyfunc

    with store.working() as client, TemporaryDirectory() as scratch:
        data, folder = Path(scratch, "knnlab"), Path(scratch, "model")
        save(model, data)
        tags = {
            _PLACE: spec_place(spec.path, store.address.file) if spec.path else "",
            _SETTINGS: digest(spec.data),
            _CONTENT: digest([_file_digest(file) for file in sorted(data.iterdir())]),
        }
        run = client.get_run(run_id)
        logged = next((m for m in _models_of(store, run) if tags.items() <= m.tags.items()), None)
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
        client.set_logged_model_tags(logged.model_id, {_CROWNED: str(time.time_ns())})
    return str(logged.model_uri)


def latest_winner(
    experiment_name: str, spec_path: Path, written: Mapping[str, Any], tracking_uri: str | None
) -> str:
    """The URI of the model that this spec's last finished sweep chose."""
    address = locate(tracking_uri)
    place, settings = spec_place(spec_path, address.file), digest(written)
    with open_store(address) as store:
        experiment = store.find_experiment(experiment_name)
        with store.working() as client:
            found = experiment and pages(client.search_logged_models, [experiment.experiment_id])
            winners = _latest_first(found or ())
            own = [model for model in winners if model.tags[_PLACE] == place]
            moved = [
                model
                for model in winners
                if model.tags[_SETTINGS] == settings and _is_gone(model.tags[_PLACE], address)
            ]
            winner = next((model for model in own or moved if _is_active(store, model)), None)
    if winner is None:
        raise _no_winner(spec_path, address, None if own or not winners else winners[0])
    if not own:
        notice(f"{spec_path} has no winner. Using that of {winner.tags[_PLACE]}, which read alike.")
    elif winner.tags[_SETTINGS] != settings:
        notice(f"The latest winner of {spec_path} ran with --set, or before the file was edited.")
    return str(winner.model_uri)


def fetch(uri: str, tracking_uri: str | None, scratch: Path) -> tuple[Path, Any]:
    """A local folder with the MLflow model at `uri`, and any candidate to fit on its rows."""
    if not uri.startswith(("models:", "runs:", "mlflow-artifacts:")):
        with quietly():
            try:
                return Path(download_artifacts(uri, dst_path=str(scratch))), None
            except Exception as error:  # each kind of artifact store raises its own
                raise UserError(Address(uri, "").scrub(f"cannot fetch {uri}: {error}")) from None
    with open_store(address := locate(tracking_uri)) as store:
        try:
            with store.working() as client:
                run = re.fullmatch(r"runs:/+(\w+)(/model)?/?", uri)
                location, candidate = _model_of_run(store, run[1]) if run else (uri, None)
                while location.startswith("models:"):  # a registered version names a logged model
                    name, *version = get_model_name_and_version(client, location)
                    if version:
                        location = client.get_model_version_download_uri(name, *version)
                    else:
                        location = client.get_logged_model(name).artifact_location
                if address.file:
                    location = embedded.present_location(address.file, location)
                found = download_artifacts(
                    location, dst_path=str(scratch), tracking_uri=client.tracking_uri
                )
                return Path(found), candidate
        except StoreError as error:
            raise UserError(
                f"cannot fetch {uri} from {address.shown}: {error.cause}. "
                "Check the model's URI, and --tracking-uri."
            ) from None


def _models_of(store: Store, run: Run) -> list[LoggedModel]:
    """Without those that the user has deleted."""
    search = store.client.search_logged_models
    return list(pages(search, [run.info.experiment_id], f"source_run_id = '{run.info.run_id}'"))


def _model_of_run(store: Store, run_id: str) -> tuple[str, Any]:
    """Only winners hold a copy of the training rows. The other runs borrow theirs."""
    run = store.client.get_run(run_id)
    if models := _latest_first(_models_of(store, run)):
        return str(models[0].model_uri), None
    if KEY not in run.data.tags:
        raise UserError(f"the run {run_id} is not one of knnlab's.")
    if "k" not in run.data.metrics:
        raise UserError(f"the run {run_id} has no score, and so no k to predict with.")
    if ROWS not in run.data.tags:
        raise UserError(
            f"the run {run_id} names no winner whose rows it could use. If its sweep was stopped, "
            f"`--resume` it. Or add this to `knnlab run`: {run.data.tags[ALONE]}"
        )
    return run.data.tags[ROWS], store.read_json(run_id, SCORES)["candidate"]


def _latest_first(models: Iterable[LoggedModel]) -> list[LoggedModel]:
    winners = [model for model in models if _CROWNED in model.tags]
    return sorted(winners, key=lambda model: -int(model.tags[_CROWNED]))


def _no_winner(spec: Path, address: Address, other: LoggedModel | None) -> UserError:
    message = f"{spec} has no winner in {address.shown}. Run `knnlab run {spec}` first"
    if other is None:
        return UserError(message + ".")
    source = other.tags[_PLACE] or "a spec given in Python"
    return UserError(
        f"{message}. Its experiment's latest winner comes from {source}; "
        f"to use that one, give {other.model_uri}."
    )


def _is_gone(place: str, address: Address) -> bool:
    """Whether a spec was renamed, or is on another machine."""
    return not ((address.file.parent if address.file else Path()) / place).exists()


def _is_active(store: Store, model: LoggedModel) -> bool:
    return bool(store.client.get_run(str(model.source_run_id)).info.lifecycle_stage == "active")


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
