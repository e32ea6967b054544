"""Fitted stages as JSON and arrays, for saved models and for Dask's workers. Never a pickle.

A stage can be stored if it is an array, or a module-level dataclass of arrays, numbers, text and
containers of those. Any other, such as a closure, is left out and has to be fitted again.
"""

import dataclasses
import importlib
import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from knnlab.arrays import Array

Key = TypeVar("Key")


class _NotStorable(Exception):
    pass


def store(stages: Mapping[Key, Any], arrays: dict[str, Array]) -> dict[Key, Any]:
    """The JSON of those `stages` that can be stored. Their arrays are added to `arrays`."""
    plain = {}
    for name, stage in stages.items():
        with suppress(_NotStorable):
            plain[name] = _to_plain(stage, arrays)
    return plain


def restore(plain: Mapping[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
    return {name: _from_plain(stage, arrays) for name, stage in plain.items()}


def _to_plain(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else {"float": str(value)}
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        name = f"stage_{len(arrays)}"
        arrays[name] = np.asarray(value)
        return {"array": name}
    if type(value) is list:
        return [_to_plain(item, arrays) for item in value]
    if type(value) is tuple:
        return {"tuple": _to_plain(list(value), arrays)}
    if type(value) is dict:
        return {"dict": _to_plain([list(pair) for pair in value.items()], arrays)}
    kind = type(value)
    importable = getattr(sys.modules.get(kind.__module__), kind.__name__, None) is kind
    if not (dataclasses.is_dataclass(value) and importable):
        raise _NotStorable
    names = [field.name for field in dataclasses.fields(value) if field.init]
    fields = {name: _to_plain(getattr(value, name), arrays) for name in names}
    return {"module": kind.__module__, "class": kind.__name__, "fields": fields}


def _from_plain(plain: Any, arrays: Mapping[str, Array]) -> Any:
    match plain:
        case list():
            return [_from_plain(item, arrays) for item in plain]
        case {"float": text}:
            return float(text)
        case {"array": name}:
            return arrays[name][()]
        case {"tuple": items}:
            return tuple(_from_plain(items, arrays))
        case {"dict": pairs}:
            return dict(_from_plain(pairs, arrays))
        case {"module": module, "class": name, "fields": fields}:
            kind = getattr(importlib.import_module(module), name)
            if not (isinstance(kind, type) and dataclasses.is_dataclass(kind)):
                raise TypeError(f"{module}.{name} is not a dataclass")
            return kind(**restore(fields, arrays))
    return plain
