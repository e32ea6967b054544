"""How knnlab drives Numba: its options, and a disk cache that notices edits."""

import hashlib
import logging
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.runtime import rtsys
from numba.cpython import hashing  # noqa: F401 (it defines symbols that cached code may need)

from knnlab.plugins.plugin import Function


def jit(function: Function, *, keep: bool = True, **options: Any) -> Any:
    """The dispatcher for `function`. With `keep`, its code goes to disk where that is safe."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**options)(function)
    dispatcher._cache = _NoCache()
    imported = getattr(sys.modules.get(function.__module__), "__spec__", None)
    if keep and imported and not function.__closure__:
        with suppress(RuntimeError):  # no folder is writable
            dispatcher._cache = _DiskCache(function)
    return dispatcher


def kernel(function: Function) -> Any:
    """A search loop that Python calls. It allocates nothing, so it counts no references: threads
    that share an array would contend for the counter."""
    return jit(function, _nrt=False)


def summing_kernel(function: Function) -> Any:
    """A kernel whose own sums may be taken in any order, and so in vectors."""
    return jit(function, _nrt=False, fastmath={"reassoc"})


def routine(function: Function, **options: Any) -> Any:
    """A part that only kernels call. Every integer reaches it as an int64."""
    dispatcher = jit(function, _nrt=False, no_cpython_wrapper=True, fastmath=False, **options)
    resolve = dispatcher.get_call_template

    def resolve_widened(kinds: Any, named: Any) -> Any:
        """Numba would compile it anew for each constant and each width that it is given."""
        widened = (
            numba.int64 if isinstance(k, numba.types.Integer) else numba.types.unliteral(k)
            for k in kinds
        )
        return resolve(tuple(widened), named)

    dispatcher.get_call_template = resolve_widened
    return dispatcher


def inline(function: Function) -> Any:
    """A routine that is called too often to pay for passing its arguments."""
    return routine(function, forceinline=True)


def global_names(code: CodeType) -> Iterator[str]:
    """The names that `code` may look up, with those of the functions nested in it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)


def code_print(code: CodeType) -> Any:
    """What `code` does, apart from where it stands."""
    constants = [code_print(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    return code.co_code, code.co_names, code.co_varnames, constants


def digest(text: object) -> str:
    return hashlib.sha256(repr(text).encode()).hexdigest()[:20]


def _announce() -> None:
    logging.getLogger("knnlab.compile").info("Compiling for this processor.")


class _NoCache(NullCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> None:
        _announce()


class _DiskCache(FunctionCache):  # type: ignore[misc]
    """Numba's cache watches only a function's own file, and numbers its entries in a way that
    lets two processes swap them. This one watches callees too, and names each entry."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        entry = digest((tuple(signature), context.codegen().magic_tuple()))
        stamp = _content(__file__), *sorted(map(_stamp, _reachable(self._py_func, set())))
        name = f"{self._impl.filename_base}.{entry}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, stamp)
        # Numba's own method first imports its whole compiler, and SciPy, which loading can skip.
        rtsys.initialize(context)
        found = None
        with suppress(OSError):
            found = self._load_overload(signature, context)
        if found is None:
            _announce()
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # a full disk costs only the next compilation
            super().save_overload(signature, result)


def _reachable(function: Any, seen: set[Function]) -> set[Function]:
    seen.add(function)
    for name in global_names(function.__code__):
        value = function.__globals__.get(name)
        while hasattr(value, "__wrapped__"):
            value = value.__wrapped__
            if hasattr(value, "__globals__") and value not in seen:
                _reachable(value, seen)
    return seen


def _stamp(function: Any) -> str:
    """Its file may have been edited since it was imported, so what it holds now counts too."""
    code = function.__code__
    values = (function.__globals__.get(name) for name in global_names(code))
    numbers = [value for value in values if isinstance(value, int | float)]
    return digest((_content(code.co_filename), code_print(code), numbers))


@cache
def _content(file: str) -> str:
    try:
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    except OSError:
        return ""
