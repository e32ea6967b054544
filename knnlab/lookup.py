"""`knnlab.load`: find the model that a spec, an MLflow URI or a folder stands for."""

import re
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from knnlab.errors import UserError
from knnlab.model import saved
from knnlab.model.model import Model
from knnlab.spec.document import read_document
from knnlab.spec.schema import validate

_RUN = re.compile(r"(?:https?://.*#/.*/runs/)?([0-9a-f]{32})(?:[/?].*)?")


def load(model: str | Path, tracking_uri: str | None = None) -> Model:
    """Open a spec's latest winner, any run by its ID or page, an MLflow model URI, or a folder.

    A model runs the code of its local plugins, so load only those that you trust.
    """
    if not isinstance(model, str | PathLike):
        raise UserError(f"cannot load {model!r:.40}. An untracked run's model is `result.model`.")
    if (run := _RUN.fullmatch(str(model).strip())) and not Path(model).exists():
        model = f"runs:/{run[1]}"
    path = Path(model)
    if path.is_dir():
        return _open(model, path)
    if not (is_uri := re.match(r"[a-z][a-z0-9+-]+:/", str(model))) and not path.exists():
        raise UserError(f"there is no {model}. A model is a spec, a run ID, a URI or a folder.")
    spec = None if is_uri else read_document(path)
    name = validate(spec).name if spec else ""  # a mistake in it is told before MLflow loads

    from knnlab.tracking.finding import fetch, latest_winner

    uri = latest_winner(name, path, spec.data, tracking_uri) if spec else str(model)
    with TemporaryDirectory() as scratch:
        found = fetch(uri, tracking_uri, Path(scratch))
        return _open(model, found.folder, found.candidate)


def _open(name: str | Path, folder: Path, candidate: Any = None) -> Model:
    if (found := saved.find(folder)) is None:
        raise UserError(f"{name} is not a knnlab model: it has no {saved.MANIFEST}.")
    return saved.open_model(found, candidate)
