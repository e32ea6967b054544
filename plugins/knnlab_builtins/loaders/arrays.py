"""NumPy's files. A .npy is mapped into memory, not read."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from knnlab import Array, Cells, UserError
from knnlab_builtins.loaders.files import MAX_BYTES, MAX_COLUMNS
from knnlab_builtins.loaders.options import Words


def numpy(path: Path, *, arrays: Words | None = None, missing: Words | None = None) -> Cells:
    """A 2-D or structured .npy array, or the `arrays` of an .npz side by side. Never a pickle."""
    path.open("rb").close()  # a file that cannot be read is knnlab's to report
    try:
        if not zipfile.is_zipfile(path) or path.suffix.lower() == ".npy":
            loaded = np.load(path.absolute(), mmap_mode="r", allow_pickle=False)
            if isinstance(loaded, np.ndarray) and loaded.ndim:
                return Cells(loaded, missing=missing)
        found = _members(path, arrays)
    except UserError:
        raise
    except (ValueError, EOFError, OSError, zipfile.BadZipFile, zlib.error):
        raise UserError(
            f"{path.name} is damaged, or holds pickled objects, which could run code. "
            "Save plain arrays of numbers or text."
        ) from None
    return Cells(_side_by_side(path.name, found), missing=missing)


def _members(path: Path, wanted: list[str] | None) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        sizes = {m.filename.removesuffix(".npy"): m.file_size for m in archive.infolist()}
    for name in wanted or ():
        if name not in sizes:
            raise UserError(f"{path.name} has no array {name!r}. Choose from {list(sizes)}.")
    if sum(sizes[name] for name in wanted or sizes) > MAX_BYTES:
        raise UserError(
            f"{path.name} holds more than {MAX_BYTES >> 30} GiB, which is the limit. "
            "Save each array as a .npy file, and name them side by side."
        )
    with path.open("rb") as file, np.load(file, allow_pickle=False) as loaded:
        return {name: np.asarray(loaded[name]) for name in wanted or sizes}


def _side_by_side(file: str, found: dict[str, Array]) -> Any:
    first = next(iter(found.values()), np.empty(0))
    if len(found) == 1 and first.ndim == (1 if first.dtype.names else 2):
        return first
    if any(a.ndim not in (1, 2) or a.shape[:1] != first.shape[:1] for a in found.values()):
        shapes = ", ".join(f"{name} is {array.shape}" for name, array in found.items())
        raise UserError(
            f"{file} needs 1-D or 2-D arrays of one length, but {shapes}. "
            "Reshape them, or choose some with the loader option `arrays`."
        )
    columns: dict[str, Array] = {}
    for name, array in found.items():
        if array.ndim == 1:
            columns[name] = array
        elif array.shape[1] > MAX_COLUMNS:
            raise UserError(f"{file}: {name} has more than {MAX_COLUMNS:,} columns, the limit.")
        else:
            columns |= {f"{name}_{number}": part for number, part in enumerate(array.T, 1)}
    return columns
