"""Results on disk, one file for each configuration. They are how a sweep is resumed."""

import json
import time
import zipfile
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from knnlab.errors import UserError
from knnlab.io.write import whole_file
from knnlab.pipeline.predictions import Predictions
from knnlab.tune.cv_result import CVResult, Sample

FOLDER = ".knnlab"
_KEPT_DAYS = 30


def local_folder(home: Path) -> Path:
    """Make the folder in `home` where knnlab keeps its own files, which git is told to ignore."""
    folder = home / FOLDER
    folder.mkdir(exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    return folder


class Checkpoints:
    """A result's key is a hash of all that it depends on, so a stale one is never found."""

    def __init__(self, home: Path) -> None:
        self._home, self.folder = home, home / FOLDER / "checkpoints"
        self._written: list[Path] = []

    def save(self, key: str, result: CVResult) -> None:
        """A full disk or a read-only folder costs only the checkpoint."""
        described = result.to_plain() | {"sample": asdict(result.sample)}
        arrays = {"json": np.frombuffer(json.dumps(described).encode(), np.uint8)}
        for fold, predictions in enumerate(result.predictions):
            arrays[f"values_{fold}"] = predictions.values
            if predictions.probabilities is not None:
                arrays[f"probabilities_{fold}"] = predictions.probabilities
        with suppress(OSError, UserError):
            if not self.folder.is_dir():
                local_folder(self._home)
                self.folder.mkdir(exist_ok=True)
            with whole_file(path := self.folder / f"{key}.npz") as file:
                np.savez(file, allow_pickle=False, **arrays)
            self._written.append(path)

    def load(self, key: str, index: int) -> CVResult | None:
        """None if there is none, or it is damaged."""
        try:
            with np.load(self.folder / f"{key}.npz", allow_pickle=False) as archive:
                arrays = dict(archive)
            described = json.loads(arrays["json"].tobytes())
        except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
            return None
        kept = described["sample"]
        sample = Sample(tuple(kept["strides"]), tuple(kept["ks"]), kept["probabilities"])
        predictions = [
            Predictions(arrays[f"values_{fold}"], arrays.get(f"probabilities_{fold}"))
            for fold in range(len(sample.strides))
        ]
        return replace(
            CVResult.from_plain(index, described), sample=sample, predictions=predictions
        )

    def remove_old(self) -> None:
        with suppress(OSError):
            for path in self.folder.glob("*.npz"):
                if time.time() - path.stat().st_mtime > _KEPT_DAYS * 86_400:
                    path.unlink()

    def remove_own(self) -> None:
        """Remove what this run wrote, and the folders if nothing else is in them."""
        with suppress(OSError):
            for path in self._written:
                path.unlink(missing_ok=True)
            self.folder.rmdir()
            if [path.name for path in self.folder.parent.iterdir()] == [".gitignore"]:
                (self.folder.parent / ".gitignore").unlink()
                self.folder.parent.rmdir()
