"""`@compiled`: Numba's compiler, without the cost of importing it until the first call."""

import functools
import importlib
import threading
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, Generic, ParamSpec, TypeVar

from knnlab.errors import UserError
from knnlab.search.machine.threads import FORK_LOCKS

P = ParamSpec("P")
R = TypeVar("R")

_IMPORTING = threading.RLock()
FORK_LOCKS.append(_IMPORTING)


@functools.cache
def late_import(name: str) -> ModuleType:
    """Import a module that needs Numba. A fork waits, or its child would find it half imported."""
    with _IMPORTING:
        return importlib.import_module(name)


class compiled(Generic[P, R]):
    """Compile a function of numbers and arrays to machine code, at its first call.

    It releases the GIL, so `spread` can run it on every core. It divides by zero as NumPy does,
    and does not check indices. It may call other `@compiled` functions by their global names.
    The code is kept on disk, unless the function is a closure, was not imported from a file
    (a local plugin), or no cache folder is writable.
    """

    def __init__(self, function: Callable[P, R]) -> None:
        functools.update_wrapper(self, function)
        self.py_func = function  # the plain one
        self._dispatcher: Any = None

    @property
    def dispatcher(self) -> Any:
        if self._dispatcher is None:
            self._dispatcher = late_import("knnlab.search.machine.jit").jit(self.py_func)
        return self._dispatcher

    @property
    def _numba_type_(self) -> Any:
        """Numba reads this attribute when compiled code calls the function."""
        return self.dispatcher._numba_type_

    def __reduce__(self) -> str:
        """Pickle it by name, as a plain function is."""
        return self.py_func.__qualname__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.dispatcher(*args, **kwargs)
        return result


def plain_function(function: object) -> FunctionType:
    """The Python function that `function` is, or that it was compiled from."""
    plain = getattr(function, "py_func", function)
    if not isinstance(plain, FunctionType):
        raise UserError(f"{function!r} has no Python code to compile. Write it with `def`.")
    return plain
