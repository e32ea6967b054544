"""A model as a folder: `knnlab.json`, and its numbers in `arrays.npz`. No pickle.

An array too large to copy has a `.npy` file of its own, which is mapped when the model loads.
"""

import json
import math
import zipfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numpy as np

from knnlab import __version__
from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.data.folds import Fold, make_fold
from knnlab.data.stored import from_format_1, from_stored, to_stored
from knnlab.errors import UserError
from knnlab.model.answers import answer
from knnlab.model.fitted import Fitted
from knnlab.model.intervals import Intervals
from knnlab.model.recipe import Member, Recipe
from knnlab.notices import notice
from knnlab.pipeline.stored import restore, store
from knnlab.plugins.discovery import IN_MEMORY

FORMAT = 2
MANIFEST, ARRAYS = "knnlab.json", "arrays.npz"
_MAPPED_BYTES = 1 << 24
_PROBED_ROWS = 32
_DAMAGE = OSError, ValueError, LookupError, TypeError, AttributeError, EOFError, zipfile.BadZipFile

M = TypeVar("M", bound=Fitted)


def save(model: Fitted, folder: Path) -> None:
    """Replace any model in `folder`. An interrupted save never leaves a mixture of the two."""
    for step in model.recipe.steps:
        if step.plugin.origin == IN_MEMORY:
            raise UserError(f"{step.plugin} cannot be saved. Give its file in `plugins` instead.")
    manifest, arrays = _contents(model)
    manifest["mapped"] = [name for name, array in arrays.items() if array.nbytes > _MAPPED_BYTES]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=folder) as name:
            staged = Path(name)
            for mapped in manifest["mapped"]:
                np.save(staged / f"knnlab_{mapped}.npy", arrays.pop(mapped), allow_pickle=False)
            np.savez(staged / ARRAYS, allow_pickle=False, **arrays)
            (staged / MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
            for old in folder / MANIFEST, *folder.glob("knnlab_*.npy"):
                old.unlink(missing_ok=True)
            # The manifest goes last, since a folder without it is not taken for a model.
            for file in sorted(staged.iterdir(), key=lambda file: file.name == MANIFEST):
                file.replace(folder / file.name)
    except OSError as error:
        raise UserError(f"cannot save the model in {folder}: {error.strerror or error}.") from None


def find(folder: Path) -> Path | None:
    """The model's own folder: `folder`, or the one inside an output folder or an MLflow model."""
    for pattern in MANIFEST, f"model/{MANIFEST}", f"data/*/{MANIFEST}":
        for found in folder.glob(pattern):
            return found.parent
    return None


def open_model(kind: type[M], folder: Path, candidate: Mapping[str, Any] | None = None) -> M:
    """Load the model in `folder` as a `kind`. This runs the source of its local plugins.

    Given the `Member.to_plain()` of another run of its sweep, that is fitted on its rows instead.
    """
    try:
        manifest, arrays, train = _read(folder)
        recipe = Recipe.from_plain(manifest["recipe"], arrays, train)
        folds = [_fold(train, bits, recipe.rules.ties) for bits in arrays.get("folds", ())]
        stages = [restore(own, arrays) for own in manifest["stages"]]
        intervals = manifest["intervals"] and Intervals(**restore(manifest["intervals"], arrays))
    except UserError:
        raise
    except (*_DAMAGE, ImportError) as error:
        raise UserError(f"{folder} is a damaged model ({error!r}). Copy or fit it again.") from None
    if candidate:
        members = (Member.from_plain(candidate, recipe.registry, train),)
        return kind(
            replace(recipe, members=members, calibration=None, threshold=None), train, folds
        )
    model = kind(recipe, train, folds, intervals, stages)
    _check_answers(model, arrays)
    return model


def _contents(model: Fitted) -> tuple[dict[str, Any], dict[str, Array]]:
    dataset, arrays = to_stored(model.train)
    manifest = {
        "format": FORMAT,
        "knnlab": __version__,
        "recipe": model.recipe.to_plain(arrays),
        "dataset": dataset,
        "stages": model.stored_stages(arrays),
        "intervals": model.known_intervals and store(vars(model.known_intervals), arrays),
    }
    if model.folds:
        arrays["folds"] = np.array([_bits(fold, len(model.train)) for fold in model.folds])
    if not all(step.plugin.built_in for step in model.recipe.steps):
        arrays["answers"] = _probe(model)
    return manifest, arrays


def _read(folder: Path) -> tuple[dict[str, Any], dict[str, Array], Dataset]:
    manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
    if manifest["format"] > FORMAT:
        raise UserError(
            f"{folder} has model format {manifest['format']}, from knnlab "
            f"{manifest['knnlab']}. This is knnlab {__version__}: upgrade it."
        )
    with np.load(folder / ARRAYS, allow_pickle=False) as archive:
        arrays = dict(archive)
    if manifest["format"] == 1:
        return _upgraded(manifest, arrays), arrays, from_format_1(manifest, arrays)
    for name in manifest["mapped"]:
        arrays[name] = np.load(folder / f"knnlab_{name}.npy", mmap_mode="r", allow_pickle=False)
    return manifest, arrays, from_stored(manifest["dataset"], arrays)


def _upgraded(manifest: Mapping[str, Any], arrays: dict[str, Array]) -> dict[str, Any]:
    """Format 1 has one member, stores no stage but the transform, and has one margin for all."""
    old = manifest["recipe"]
    rules = {name: old[name] for name in ("ties", "vote_ties", "seed")} | {"rounding": 0.0}
    recipe = old | {"members": [old], "rules": rules, "calibration": None, "threshold": None}
    stages = {"transform": arrays["learned"]} if "learned" in arrays else {}
    intervals = None
    if (errors := arrays.get("errors")) is not None:
        intervals = store(vars(Intervals(np.zeros(len(errors)), errors, -math.inf)), arrays)
    return {"recipe": recipe, "stages": [store(stages, arrays)], "intervals": intervals}


def _bits(fold: Fold, rows: int) -> Array:
    """One bit for each row that the fold trains on, and one for each that it holds out."""
    sides = np.zeros((2, rows), bool)
    sides[0, fold.train] = True
    sides[1, fold.queries] = True
    return np.packbits(sides, axis=1)


def _fold(train: Dataset, bits: Array, ties: str) -> Fold:
    trained, held_out = map(np.flatnonzero, np.unpackbits(bits, axis=1))
    return make_fold(train, trained, held_out, ties)


def _probe(model: Fitted) -> Array:
    """The whole pipeline's answers for a few training rows, each without itself if k allows."""
    train, recipe = model.train, model.recipe
    own = all(member.k < len(train) for member in recipe.members)
    rows = min(len(train), _PROBED_ROWS)
    found = answer(recipe, train, model.search(train, own=own), rows, probabilities=True)
    return np.column_stack([array for array in vars(found).values() if array is not None])


def _check_answers(model: Fitted, arrays: Mapping[str, Array]) -> None:
    if "answers" in arrays:
        then, now = arrays["answers"], _probe(model)
    elif "probe" in arrays:  # format 1 kept a few rows as they are searched
        then, now = arrays["probe"], model.lead.reference[:5]
    else:
        return
    if now.shape != then.shape or not np.allclose(now, then, rtol=1e-6, atol=0):
        notice(
            "This model no longer gives the answers that it gave when it was saved. One of its "
            "plugins, or code that one imports, has changed, or is random. Restore that code or "
            "run the spec again. A random plugin must ask for `seed`, and use it."
        )
