"""Find the model that a spec, a run or an MLflow URI stands for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow.artifacts import download_artifacts
from mlflow.entities import LoggedModel

from knnlab import pointer, shell
from knnlab.errors import UserError
from knnlab.pointer import Winner
from knnlab.spec.document import Document
from knnlab.tracking import tags
from knnlab.tracking.address import Address, local_folder, locate, locate_registry
from knnlab.tracking.failures import StoreError
from knnlab.tracking.names import spec_place
from knnlab.tracking.quiet import quietly
from knnlab.tracking.runs import read_scores
from knnlab.tracking.store import Store, pages
from knnlab.tune.plan import digest

_RUN = re.compile(r"runs:/+(\w+)(?:/model)?/?")
_LOGGED = re.compile(r"models:/+([^/@]+)/?")
_REGISTERED = re.compile(r"models:/+(?P<name>[^/]+?)(?:@(?P<alias>[^/@]+)|/(?P<version>[^/]+))")


@dataclass(frozen=True)
class Found:
    """An MLflow model in a local folder.

    A run that did not win has no model of its own. `candidate` then says what to fit on the rows
    of this one, its winner's.
    """

    folder: Path
    candidate: Any = None


def find_winner(experiment_name: str, spec: Document, tracking_uri: str | None) -> Winner:
    """The model that this spec's last finished sweep chose."""
    return latest_winner(Store(locate(tracking_uri)), experiment_name, spec)


def latest_winner(store: Store, experiment_name: str, spec: Document) -> Winner:
    """As `find_winner`. An SQLite store gets a pointer, which answers the next time."""
    address, path = store.address, Path(spec.path or "")
    place, settings = spec_place(path, address.file), digest(spec.data)
    stamp = pointer.stamp(address.file) if address.file else None
    with store.working() as client:
        experiment = store.find_experiment(experiment_name)
        found = pages(client.search_logged_models, [experiment.experiment_id]) if experiment else ()
        models = _latest_first(found)
        own = [model for model in models if model.tags[tags.SPEC_PLACE] == place]
        alike = [model for model in models if model.tags[tags.SPEC_DIGEST] == settings]
        moved = [model for model in alike if _is_gone(model.tags[tags.SPEC_PLACE], address)]
        model = next((model for model in own or moved if _is_active(store, model)), None)
    if model is None:
        raise _no_winner(path, address, None if own or not models else models[0])
    notice, source = None, model.tags[tags.SPEC_PLACE]
    if not own:
        notice = f"{path} has no winner. Using that of {source}, which read alike."
    elif model.tags[tags.SPEC_DIGEST] != settings:
        notice = f"The latest winner of {path.name} ran with --set, or before the file was edited."
    folder = store.folder(model.artifact_location)
    winner = Winner(model.model_uri, str(folder) if folder else None, notice)
    if own and address.file:
        pointer.write(address.file, stamp, spec, winner)
    return winner


def fetch(uri: str, tracking_uri: str | None, scratch: Path) -> Found:
    """The model at `uri`. One that is not on this machine is downloaded into `scratch`."""
    if not uri.startswith(("models:", "runs:", "mlflow-artifacts:")):
        return Found(_fetch_without_store(uri, scratch))
    registered = _REGISTERED.fullmatch(uri)
    address = (locate_registry() if registered else None) or locate(tracking_uri)
    store = Store(address)
    try:
        if run := _RUN.fullmatch(uri):
            return _model_of_run(store, run[1], scratch)
        location = _registered_location(store, **registered.groupdict()) if registered else uri
        served_elsewhere = location.startswith("mlflow-artifacts:") and not address.is_server
        in_tracking_store = served_elsewhere or location.startswith(("models:", "runs:"))
        if location == uri or not in_tracking_store:
            return Found(_download(store, location, scratch))
    except StoreError as error:
        raise UserError(
            f"cannot fetch {uri} from {address.shown}: {error.cause}. "
            f"Check the model's URI, and {address.option}."
        ) from None
    return fetch(location, tracking_uri, scratch)


def _fetch_without_store(uri: str, scratch: Path) -> Path:
    if (folder := local_folder(uri)) and folder.exists():
        return folder
    try:
        with quietly():
            return Path(download_artifacts(uri, dst_path=str(scratch)))
    except Exception as error:  # each kind of artifact store raises its own
        raise UserError(Address(uri, "").scrub(f"cannot fetch {uri}: {error}")) from None


def _download(store: Store, uri: str, scratch: Path) -> Path:
    if logged := _LOGGED.fullmatch(uri):
        with store.working() as client:
            uri = client.get_logged_model(logged[1]).artifact_location
    elif uri.startswith("models:"):
        raise StoreError(store.address, "it is not models:/ID, NAME/VERSION or NAME@ALIAS")
    return store.download(uri, scratch)


def _registered_location(store: Store, name: str, alias: str | None, version: str | None) -> str:
    """Where the registry has that version's files. `version` may be a stage, or `latest`."""
    with store.working() as client:
        if version is None:
            version = client.get_model_version_by_alias(name, str(alias)).version
        elif not version.isdigit():
            versions = client.get_registered_model(name).latest_versions
            stage = version.lower()
            numbers = [v.version for v in versions if stage in ("latest", v.current_stage.lower())]
            if not numbers:
                raise StoreError(store.address, f"{name!r} has no version {version!r}")
            version = max(numbers, key=int)
        return str(client.get_model_version_download_uri(name, version))


def _model_of_run(store: Store, run_id: str, scratch: Path) -> Found:
    """Only winners hold a copy of the training rows. The other runs borrow theirs."""
    with store.working() as client:
        run = client.get_run(run_id)
        own = _latest_first(store.models_of(run))
    marks = run.data.tags
    if own:
        uri = own[0].model_uri
    elif tags.KEY not in marks:
        raise UserError(f"the run {run_id} is not one of knnlab's.")
    elif "baseline" in run.data.params:
        raise UserError(f"the run {run_id} is a baseline, which is scored and never saved.")
    elif "k" not in run.data.metrics:
        raise UserError(f"the run {run_id} has no score, and so no k to predict with.")
    elif tags.ROWS not in marks:
        raise UserError(
            f"the run {run_id} names no winner whose rows it could use. If its sweep was stopped, "
            f"`--resume` it. Or add this to `knnlab run`: {marks.get(tags.ALONE, '')}"
        )
    else:
        uri = marks[tags.ROWS]
    try:
        folder = _download(store, uri, scratch)
    except StoreError as error:
        store.ping()
        raise UserError(
            f"the run {run_id} predicts from the training rows in {uri}, the model of its sweep's "
            f"winner, which was deleted or has lost its files ({error.cause}). "
            "Run the spec again with --resume to make it again."
        ) from None
    return Found(folder, None if own else read_scores(store, run)["candidate"])


def _latest_first(models: Iterable[LoggedModel]) -> list[LoggedModel]:
    winners = [model for model in models if tags.WON_AT in model.tags]
    return sorted(winners, key=lambda model: -int(model.tags[tags.WON_AT]))


def _no_winner(spec: Path, address: Address, other: LoggedModel | None) -> UserError:
    command = shell.command("knnlab", "run", spec)
    message = f"{spec} has no winner in {address.shown}. Run `{command}` first"
    if other is None:
        return UserError(
            f"{message}, with --resume if its winner's model was deleted. After a run with "
            "--no-track, give its -o folder in place of the spec."
        )
    source = other.tags[tags.SPEC_PLACE] or "a spec given in Python"
    return UserError(
        f"{message}. Its experiment's latest winner comes from {source}; "
        f"to use that one, give {other.model_uri}."
    )


def _is_gone(place: str, address: Address) -> bool:
    """Whether a spec was renamed, or is on another machine."""
    return not (address.home / place).exists()


def _is_active(store: Store, model: LoggedModel) -> bool:
    return bool(store.client.get_run(str(model.source_run_id)).info.lifecycle_stage == "active")
