"""`knnlab.load`: find the model that a spec, an MLflow URI or a folder stands for."""

import re
import shutil
import tempfile
import weakref
from os import PathLike
from pathlib import Path
from typing import Any

from knnlab import pointer, shell
from knnlab.errors import UserError
from knnlab.model import saved
from knnlab.model.model import Model
from knnlab.notices import notice
from knnlab.paths import user_path
from knnlab.spec.document import read_document
from knnlab.spec.schema import is_study, validate

_RUN = re.compile(r"(?:https?://.*#/.*/runs/)?([0-9a-f]{32})(?:[/?].*)?")
_URI = re.compile(r"[a-z][a-z0-9+-]+:/")


def load(model: str | Path, tracking_uri: str | None = None) -> Model:
    """Open a spec's latest winner, any run by its ID or page, an MLflow model URI, or a folder.

    A model runs the code of its local plugins, so load only those that you trust.
    """
    if not isinstance(model, str | PathLike):
        raise UserError(f"cannot load {model!r:.40}. An untracked run's model is `result.model`.")
    path = user_path(model)
    if path.is_dir():
        return _open(model, path)
    if path.exists():
        return _load_winner(path, tracking_uri)
    if run := _RUN.fullmatch(str(model).strip()):
        return _load_uri(f"runs:/{run[1]}", tracking_uri)
    if _URI.match(str(model)):
        return _load_uri(str(model), tracking_uri)
    raise UserError(f"there is no {model}. A model is a spec, a run ID, a URI or a folder.")


def _load_winner(path: Path, tracking_uri: str | None) -> Model:
    spec = read_document(path)
    if is_study(spec):
        raise UserError(
            f"{path} is a study, which has a winner for each table. Give the ID of a run, or run "
            "it with `-o DIR` and give DIR/tables/NAME/model."
        )
    name = validate(spec).name  # a mistake in the spec is told before MLflow loads
    if (winner := pointer.read(spec, tracking_uri)) is None:
        from knnlab.tracking.finding import find_winner

        winner = find_winner(name, spec, tracking_uri)
    if winner.notice:
        notice(winner.notice)
    remedy = f"`{shell.command('knnlab', 'run', path, '--resume')}` makes it again."
    if winner.folder:
        return _open(f"the winner of {path}", Path(winner.folder), remedy=remedy)
    return _load_uri(winner.uri, tracking_uri)


def _load_uri(uri: str, tracking_uri: str | None) -> Model:
    from knnlab.tracking.finding import fetch

    scratch = Path(tempfile.mkdtemp(prefix="knnlab-"))
    try:
        found = fetch(uri, tracking_uri, scratch)
        name = f"the winner whose rows {uri} uses" if found.candidate else uri
        remedy = "Running its spec with --resume makes it again."
        model = _open(name, found.folder, found.candidate, remedy)
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    weakref.finalize(model, shutil.rmtree, scratch, ignore_errors=True)  # it maps those files
    return model


def _open(name: str | Path, folder: Path, candidate: Any = None, remedy: str = "") -> Model:
    """`remedy` is for a logged model that has lost its files."""
    if (found := saved.find(folder)) is None:
        if (folder / "tables").is_dir():
            remedy = f"A study has one for each table, in {folder / 'tables' / 'NAME' / 'model'}."
        message = f"{name} is not a knnlab model: it has no {saved.MANIFEST}. {remedy}"
        raise UserError(message.strip())
    if found == folder and (folder / "model" / saved.MANIFEST).exists():
        notice(
            f"Using the model that was saved in {folder}. A run left another in {folder / 'model'}."
        )
    try:
        return saved.open_model(Model, found, candidate)
    except UserError as error:
        if remedy and "damaged" in str(error):
            raise UserError(f"cannot load {name}: {error} {remedy}") from None
        raise
