"""A model as a folder: `knnlab.json`, and its numbers in `arrays.npz`. No pickle.

Encoders are fitted again from the stored rows, which is quick. What a transform learned is stored.
"""

import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from knnlab import __version__
from knnlab.arrays import Array
from knnlab.data.stored import from_format_1, from_stored, to_stored
from knnlab.errors import UserError
from knnlab.model.model import Model
from knnlab.model.recipe import Recipe
from knnlab.notices import notice

FORMAT = 1
MANIFEST, ARRAYS = "knnlab.json", "arrays.npz"


def save(model: Model, folder: Path) -> None:
    dataset, arrays = to_stored(model.train)
    manifest = {
        "format": FORMAT,
        "knnlab": __version__,
        "recipe": model.recipe.to_plain(),
        "dataset": dataset,
    }
    optional = {"learned": model.learned, "errors": model.errors}
    arrays |= {"probe": _probe(model)}
    arrays |= {name: a for name, a in optional.items() if a is not None}
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / ARRAYS, allow_pickle=False, **arrays)
    # Last, since a folder without it is not taken for a model.
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")


def find(folder: Path) -> Path | None:
    """The model's own folder: `folder`, or the one inside an MLflow model."""
    found = [*folder.glob(MANIFEST), *folder.glob(f"data/*/{MANIFEST}")]
    return found[0].parent if found else None


def open_model(folder: Path, candidate: Mapping[str, Any] | None = None) -> Model:
    """This runs the source of the model's local plugins.

    Given the `Recipe.candidate()` of another run of its sweep, that is fitted on its rows instead.
    """
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        if manifest["format"] > FORMAT:
            raise UserError(
                f"{folder} has model format {manifest['format']}, from knnlab "
                f"{manifest['knnlab']}. This is knnlab {__version__}: upgrade it."
            )
        with np.load(folder / ARRAYS, allow_pickle=False) as archive:
            arrays = dict(archive)
        train = (
            from_stored(manifest["dataset"], arrays)
            if "dataset" in manifest
            else from_format_1(manifest, arrays)
        )
        recipe = Recipe.from_plain({**manifest["recipe"], **(candidate or {})}, train.task)
    except UserError:
        raise
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{folder} is a damaged model ({error!r}). Copy or fit it again.") from None
    if candidate:
        return Model(recipe, train)
    model = Model(recipe, train, arrays.get("learned"), arrays.get("errors"))
    now = _probe(model)
    then = arrays.get("probe", now)
    if now.shape != then.shape or not np.allclose(now, then):
        notice(
            "This model's plugins, fitted again, give other rows than when it was saved, so its "
            "predictions differ too. One that is random must ask for `seed`, and use it."
        )
    return model


def _probe(model: Model) -> Array:
    return model.searcher.reference.rows[:5]
