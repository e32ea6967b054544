"""`knnlab.load`: find the model that a spec, an MLflow URI or a folder stands for."""

import re
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from knnlab.errors import UserError
from knnlab.model import saved
from knnlab.model.model import Model
from knnlab.spec.document import read_document
from knnlab.spec.schema import validate


def load(model: str | Path, tracking_uri: str | None = None) -> Model:
    """Open a spec's latest winner, an MLflow model URI, a winner's run ID, or a model folder.

    A model runs the code of its local plugins, so load only those that you trust.
    """
    if not isinstance(model, str | PathLike):
        raise UserError(f"cannot load {model!r:.40}. An untracked run's model is `result.model`.")
    if re.fullmatch("[0-9a-f]{32}", str(model)) and not Path(model).exists():
        model = f"runs:/{model}"
    path = Path(model)
    if path.is_dir():
        return _open(path, model)
    if not (is_uri := re.match(r"[a-z][a-z0-9+-]+:/", str(model))) and not path.exists():
        raise UserError(f"there is no {model}. A model is a spec, a `models:/` URI or a folder.")
    name = None if is_uri else validate(read_document(path)).name

    from knnlab.tracking.models import fetch, latest_winner

    uri = str(model) if name is None else latest_winner(name, path, tracking_uri)
    with TemporaryDirectory() as scratch:
        return _open(fetch(uri, tracking_uri, Path(scratch)), model)


def _open(folder: Path, name: str | Path) -> Model:
    if (found := saved.find(folder)) is None:
        raise UserError(f"{name} is not a knnlab model: it has no {saved.MANIFEST}.")
    return saved.open_model(found)
