"""Formats that name their own columns: Parquet, JSON Lines and NumPy's."""

import json
import zipfile
import zlib
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from knnlab import Cells, UserError
from knnlab_builtins.loaders.files import read_utf8
from knnlab_builtins.loaders.options import Dates, Mark, Words

# Numbers stay as written, like those of any text file: 1.10 and 1.1 may be two labels.
_JSON = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def parquet(
    path: Path,
    *,
    decimal: Mark | None = None,
    dates: Dates | None = None,
    missing: Words | None = None,
) -> Cells:
    """A Parquet file, or a folder of them."""
    import pyarrow as pa
    import pyarrow.parquet

    path.stat()  # a missing file is knnlab's to report
    try:
        table = pyarrow.parquet.read_table(path.absolute())
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path.name} cannot be read as Parquet: {error}") from None
    row_labels = [name for name in table.column_names if name.startswith("__index_level_")]
    return Cells(table.drop_columns(row_labels), decimal=decimal, dates=dates, missing=missing)


def jsonl(
    path: Path,
    *,
    decimal: Mark | None = None,
    dates: Dates | None = None,
    missing: Words | None = None,
    encoding: str | None = None,
) -> Cells:
    """JSON objects, one to a line or in one array. A key that an object lacks is missing."""
    text = read_utf8(path, encoding).decode()
    rows, lines, line, end = [], [], 1, 0
    while (start := _next_value(text, end)) < len(text):
        line += text.count("\n", end, start)
        try:
            row, end = _JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UserError(f"{path.name}:{error.lineno}: not valid JSON: {error.msg}.") from None
        except RecursionError:
            raise UserError(f"{path.name}:{line}: this row is nested too deeply.") from None
        if not isinstance(row, dict):
            raise UserError(f'{path.name}:{line}: a row must be an object, such as {{"x": 1}}.')
        rows.append(row)
        lines.append(line)
        line += text.count("\n", start, end)
    if text.lstrip().startswith("[") != text.rstrip().endswith("]"):
        raise UserError(f"{path.name}:{line}: the array of rows lacks a bracket. Is it cut short?")
    if len(rows) == 1 and rows[0] and all(isinstance(cells, dict) for cells in rows[0].values()):
        raise UserError(f'{path.name} is one nested object. Save it with orient="records".')
    return Cells(rows, lines, separator=",", decimal=decimal, dates=dates, missing=missing)


def _next_value(text: str, start: int) -> int:
    while start < len(text) and text[start] in " \t\n,[]":
        start += 1
    return start


def numpy(path: Path, *, arrays: Words | None = None, missing: Words | None = None) -> Cells:
    """A 2-D or structured .npy array, or the `arrays` of an .npz side by side. Never a pickle."""
    content = BytesIO(path.read_bytes())
    try:
        loaded = np.load(content, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            found = {path.stem: loaded}
        else:
            found = {name: np.asarray(loaded[name]) for name in arrays or loaded.files}
    except KeyError as error:
        raise UserError(f"{path.name}: {error.args[0]}. Choose from {loaded.files}.") from None
    except (ValueError, EOFError, OSError, zipfile.BadZipFile, zlib.error):
        raise UserError(
            f"{path.name} is damaged, or holds pickled objects, which could run code. "
            "Save plain arrays of numbers or text."
        ) from None
    first = next(iter(found.values()), np.empty(0))
    if len(found) == 1 and first.ndim == (1 if first.dtype.names else 2):
        return Cells(first, missing=missing)
    if any(a.ndim not in (1, 2) or a.shape[:1] != first.shape[:1] for a in found.values()):
        shapes = ", ".join(f"{name} is {array.shape}" for name, array in found.items())
        raise UserError(
            f"{path.name} needs 1-D or 2-D arrays of one length, but {shapes}. "
            "Reshape them, or choose some with the loader option `arrays`."
        )
    columns: dict[str, Any] = {}
    for name, array in found.items():
        parts = {f"{name}_{n}": part for n, part in enumerate(array.T, 1)} if array.ndim > 1 else {}
        columns |= parts or {name: array}
    return Cells(columns, missing=missing)
