"""How knnlab drives Numba: its options, and a disk cache that notices edits.

The cache extends classes that are not Numba's public interface. Its own `cache=True` would miss
edits to a callee, and cost each process 0.3 s.
"""

import hashlib
import logging
import pickle
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.cpython import hashing  # noqa: F401 (it defines symbols that cached code may need)

from knnlab.errors import UserError
from knnlab.plugins.plugin import Function
from knnlab.search.machine import sums  # noqa: F401 (it teaches Numba `column_sum`)
from knnlab.search.machine.threads import FORK_LOCKS

if numba.config.DISABLE_JIT:
    raise UserError(
        "NUMBA_DISABLE_JIT is set, and knnlab's search cannot run as plain Python. Unset it. "
        "To debug a distance, call the function itself on two rows."
    )
FORK_LOCKS.append(global_compiler_lock)


def jit(function: Function, *, keep: bool = True, **options: Any) -> Any:
    """Numba's dispatcher for `function`. With `keep`, its code is cached where that is safe."""
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**options)(function)
    dispatcher._cache = _NoCache()
    imported = getattr(sys.modules.get(function.__module__), "__spec__", None)
    if keep and imported and not function.__closure__:
        with suppress(RuntimeError):  # no folder is writable
            dispatcher._cache = _DiskCache(function)
    return dispatcher


def kernel(function: Function) -> Any:
    """Compile a loop that Python calls, and that allocates nothing.

    It counts no references, since threads that share an array would contend for the counter.
    """
    return jit(function, _nrt=False)


def summing_kernel(function: Function) -> Any:
    """Compile a kernel whose own sums may be taken in any order, and so in vectors."""
    return jit(function, _nrt=False, fastmath={"reassoc"})


def routine(function: Function, **options: Any) -> Any:
    """Compile a function that only kernels call. Every integer reaches it as an int64."""
    dispatcher = jit(function, _nrt=False, no_cpython_wrapper=True, fastmath=False, **options)
    resolve = dispatcher.get_call_template

    def resolve_widened(kinds: Any, named: Any) -> Any:
        """Spare Numba from compiling it again for each constant and each width of integer.

        This method is not public either. Without it, a first run compiles for a fifth longer.
        """
        widened = (
            numba.int64 if isinstance(k, numba.types.Integer) else numba.types.unliteral(k)
            for k in kinds
        )
        return resolve(tuple(widened), named)

    dispatcher.get_call_template = resolve_widened
    return dispatcher


def inline(function: Function) -> Any:
    """Compile a routine that is called too often to pay for passing its arguments."""
    return routine(function, forceinline=True)


def global_names(code: CodeType) -> Iterator[str]:
    """The names that `code` may look up, with those of the functions nested in it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)


def code_fingerprint(code: CodeType) -> Any:
    """The instructions, names and constants of `code`, without its file or line numbers."""
    constants = [code_fingerprint(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    return code.co_code, code.co_names, code.co_varnames, constants


def digest(text: object) -> str:
    return hashlib.sha256(repr(text).encode()).hexdigest()[:20]


def _announce() -> None:
    logging.getLogger("knnlab.compile").info("Compiling for this processor.")


class _NoCache(NullCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> None:
        _announce()


class _DiskCache(FunctionCache):  # type: ignore[misc]
    """A cache that also notices edits to callees, and compiles again where a file is damaged.

    Numba's own watches only a function's file. It also numbers its entries in a way that lets two
    processes swap them, so this one gives each entry an index file of its own.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        entry = digest((tuple(signature), context.codegen().magic_tuple()))
        stamp = _content(__file__), *sorted(map(_stamp, _reachable(self._py_func, set())))
        name = f"{self._impl.filename_base}.{entry}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, stamp)
        # Numba's own method first imports its whole compiler, and SciPy, which loading can skip.
        rtsys.initialize(context)
        try:
            found = self._load_overload(signature, context)
        except Exception:  # unpickling a damaged file may raise anything
            found = None
            with suppress(OSError):
                self._cache_file.flush()
        if found is None:
            _announce()
        return found

    def save_overload(self, signature: Any, result: Any) -> None:
        # A full disk, or a damaged index that cannot be replaced, costs only the next compilation.
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, result)


def _reachable(function: Any, seen: set[Function]) -> set[Function]:
    """Add `function` to `seen`, with every compiled function that it may call."""
    seen.add(function)
    for name in global_names(function.__code__):
        value = function.__globals__.get(name)
        while hasattr(value, "__wrapped__"):
            value = value.__wrapped__
            if hasattr(value, "__globals__") and value not in seen:
                _reachable(value, seen)
    return seen


def _stamp(function: Any) -> str:
    """A digest of a function's file and of its loaded code, which differ after a recent edit."""
    code = function.__code__
    values = (function.__globals__.get(name) for name in global_names(code))
    numbers = [value for value in values if isinstance(value, int | float)]
    return digest((_content(code.co_filename), code_fingerprint(code), numbers))


@cache
def _content(file: str) -> str:
    try:
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    except OSError:
        return ""
