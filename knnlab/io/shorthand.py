"""The short ways to give new rows: one row alone, or the bare values of the only feature."""

import re
from collections.abc import Mapping, Sequence
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from knnlab.io.column import Column
from knnlab.io.table import name_key

_FILE_NAME = re.compile(r"\w\.[a-z]\w+$", re.IGNORECASE)


def as_table(source: Any, features: Sequence[Column]) -> Any:
    """`source` in a form that `load_table` takes."""
    only = features[0]
    if len(features) == 1 and only.kind in ("vector", "text") and _is_column(source, only):
        return {only.name: [source] if _is_vector(source) else source}
    if _is_series(source):
        return [source.to_dict()]
    if isinstance(source, dict) and not _are_files(source, features) and _is_row(source, features):
        return [source]
    return source


def _is_column(source: Any, feature: Column) -> bool:
    """Whether `source` is the values of a vector or text feature, with no table around them."""
    if isinstance(source, str | PathLike):
        return feature.kind == "vector" and Path(source).suffix.lower() == ".npy"
    if _is_series(source):
        return feature.name not in source
    if not isinstance(source, list | tuple | np.ndarray) or _is_scalar(source) or not len(source):
        return False
    if feature.kind == "text":
        return isinstance(source[0], str)
    return _is_vector(source) or _is_vector(np.ravel(source[0]) if _is_image(source) else source[0])


def _is_row(source: dict[Any, Any], features: Sequence[Column]) -> bool:
    """Whether a dict holds one value for each key, where a vector feature's value is a list."""
    lists = {key: value for key, value in source.items() if not _is_scalar(value)}
    if not lists:
        return True
    vectors = {name_key(column.name) for column in features if column.kind == "vector"}
    return all(name_key(str(key)) in vectors and _is_vector(value) for key, value in lists.items())


def _are_files(source: dict[Any, Any], features: Sequence[Column]) -> bool:
    """Whether a dict names files side by side. A feature's own text is not taken for a path."""
    if not source or not all(isinstance(value, str | PathLike) for value in source.values()):
        return False
    kinds = {name_key(column.name): column.kind for column in features}

    def is_file(key: Any, text: str) -> bool:
        kind = kinds.get(name_key(str(key)))
        if kind in (None, "vector"):
            return bool(_FILE_NAME.search(text))
        return kind != "text" and text.lower().endswith(".npy")

    return all(isinstance(value, PathLike) or is_file(key, value) for key, value in source.items())


def _is_series(source: Any) -> bool:
    return getattr(source, "ndim", 0) == 1 and hasattr(source, "to_dict")


def _is_image(source: Any) -> bool:
    return getattr(source, "ndim", 0) > 2


def _is_scalar(value: Any) -> bool:
    if isinstance(value, str | bytes) or not hasattr(value, "__len__"):
        return True
    return getattr(value, "ndim", 1) == 0


def _is_vector(value: Any) -> bool:
    """Whether this is one vector, as opposed to a column of them."""
    if _is_scalar(value) or isinstance(value, Mapping):
        return False
    return isinstance(next(iter(value), None), Real | np.bool_)
