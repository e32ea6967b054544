"""`@compiled`: Numba's compiler, without the cost of importing it until the first call."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

from knnlab.errors import UserError

P = ParamSpec("P")
R = TypeVar("R")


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

    @functools.cached_property
    def dispatcher(self) -> Any:
        from knnlab.search.machine.jit import jit

        return jit(self.py_func)

    @property
    def _numba_type_(self) -> Any:
        """What Numba asks of a global that compiled code refers to."""
        return self.dispatcher._numba_type_

    def __reduce__(self) -> str:
        """Pickled by name, like the function."""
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
