"""Compile a distance's plain Python, with its helpers and options, into one of the `loops`."""

import dis
import hashlib
import re
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba import typeof, types
from numba.core.compiler_lock import global_compiler_lock

from knnlab.errors import UserError
from knnlab.plugins.plugin import Step
from knnlab.search.column_sum import column_sum
from knnlab.search.machine import loops
from knnlab.search.machine.compiled import compiled, plain_function
from knnlab.search.machine.jit import code_fingerprint, digest, global_names, jit
from knnlab.search.machine.table import Table

_NUMBER = types.Float | types.Integer | types.Boolean

_loops: dict[str, tuple[int, Any]] = {}  # address, and the dispatcher that keeps it valid


def loop_address(distance: Step, table: Table) -> int:
    """The address of the loop that measures this distance, with its options, on such a table."""
    plugin, function = distance.plugin, plain_function(distance.plugin.function)
    # Compiling freezes every value that a function reads, so each set of values has its own loop.
    identity = function.__qualname__ if plugin.built_in else _fingerprint(function, (), set())
    options = _fingerprint(dict(distance.options), (), set())
    key = digest((identity, options, plugin.block, table.base.dtype.char))
    if key not in _loops:
        with global_compiler_lock:
            try:
                _loops[key] = _loops.get(key) or _compile(function, distance, table.element, key)
            except Exception as error:
                raise _refusal(distance, function, error) from error
    return _loops[key][0]


def _compile(function: FunctionType, distance: Step, element: Any, key: str) -> tuple[int, Any]:
    code, plugin = function.__code__, distance.plugin
    # An option that only `fit` reads may be of any type.
    read = _local_names(function)
    names = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    options = tuple(_frozen(distance.options[n]) if n in read else None for n in names)
    by_position = code.replace(co_argcount=code.co_argcount + len(names), co_kwonlyargcount=0)
    inner = FunctionType(by_position, function.__globals__, closure=function.__closure__)
    jitted = _jitted(inner, not plugin.built_in, {})
    if not plugin.built_in:
        _check_result(jitted, plugin.block, options)

    template = loops.measure_blocks if plugin.block else loops.measure_pairs
    values = {"FUNCTION": jitted, "OPTIONS": options, "ELEMENT": element}
    values["ITEMSIZE"] = element.itemsize
    loop = FunctionType(template.__code__, vars(loops) | values)
    loop.__qualname__ = f"measure_{key}"  # names its symbol and its cache file
    dispatcher = jit(loop, keep=plugin.built_in, no_cpython_wrapper=True)
    dispatcher.compile(loops.ARGUMENTS)
    result = dispatcher.overloads[loops.ARGUMENTS]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name), dispatcher


def _check_result(jitted: Any, block: bool, options: tuple[Any, ...]) -> None:
    kinds = (loops.ROW, loops.PANEL if block else loops.ROW, *map(typeof, options))
    jitted.compile(kinds)
    returned = jitted.overloads[kinds].signature.return_type
    is_vector = isinstance(returned, types.Array) and returned.ndim == 1
    if block and not (is_vector and isinstance(returned.dtype, _NUMBER)):
        raise TypeError(
            f"it must always return an array of one number for each row, not {returned}"
        )
    if not block and not isinstance(returned, _NUMBER):
        raise TypeError(f"it must always return one number, not {returned}")


def _jitted(function: FunctionType, checked: bool, done: dict[Any, Any]) -> Any:
    """A compiled copy of `function` that calls compiled copies of its plain helpers."""

    def prepared(value: Any) -> Any:
        helper = _helper(value)
        return _jitted(helper, checked, done) if helper else _frozen(value)

    if function not in done:
        code, namespace = function.__code__, dict(function.__globals__)
        cells = tuple(CellType() for _ in code.co_freevars)
        copy = FunctionType(code, namespace, None, function.__defaults__, cells or None)
        copy.__kwdefaults__ = function.__kwdefaults__
        options = {"boundscheck": checked, "no_cpython_wrapper": True, "forceinline": True}
        done[function] = jit(copy, keep=False, **options)
        for name in namespace.keys() & global_names(code):
            namespace[name] = prepared(namespace[name])
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = prepared(original.cell_contents)
    return done[function]


def _helper(value: Any) -> FunctionType | None:
    """`value` as a plain function, unless Numba has its own version of it."""
    value = value.py_func if isinstance(value, compiled) else value
    if isinstance(value, FunctionType) and value is not column_sum:
        package = (value.__module__ or "").partition(".")[0]
        return None if package in ("numpy", "numba") else value
    return None


def _frozen(value: Any) -> Any:
    """`value` with its lists as arrays or tuples, which compiled code can hold as constants."""
    if not isinstance(value, list):
        return value
    if all(isinstance(item, int | float) for item in value):
        return np.array(value)
    return tuple(map(_frozen, value))


def _fingerprint(value: Any, names: tuple[str, ...], seen: set[Any]) -> Any:
    """All that compiling `value` would freeze. Of a module, that is the attributes in `names`."""
    value = getattr(value, "py_func", value) if callable(value) else value
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple):
        return [_fingerprint(item, names, seen) for item in value]
    if isinstance(value, ModuleType) and value is not np and (id(value), names) not in seen:
        seen.add((id(value), names))
        found = [vars(value).get(name) for name in names]
        return value.__name__, _fingerprint(found, names, seen)
    if (function := _helper(value)) and id(value) not in seen:
        seen.add(id(value))
        code, names = function.__code__, tuple(global_names(function.__code__))
        reads = [function.__globals__.get(name) for name in names]
        reads += [cell.cell_contents for cell in function.__closure__ or ()]
        reads += [function.__defaults__, function.__kwdefaults__]
        return code_fingerprint(code), _fingerprint(reads, names, seen)
    return repr(value)


def _local_names(function: FunctionType) -> set[str]:
    """The names that a function's instructions mention. Some instructions mention two."""
    values = (instruction.argval for instruction in dis.get_instructions(function))
    groups = (value if isinstance(value, tuple) else (value,) for value in values)
    return {name for group in groups for name in group if isinstance(name, str)}


def _refusal(distance: Step, function: FunctionType, error: Exception) -> UserError:
    """Numba's message, cut down to its cause and the line in the plugin's own file."""
    text, code = re.sub(r"\x1b\[[\d;]*m", "", str(error)), function.__code__
    places = re.findall(r'File "(.+?)", line (\d+)', text)
    lines = [line for file, line in places if Path(file).name == Path(code.co_filename).name]
    causes = [line for line in text.splitlines() if line.strip() and "Failed in" not in line]
    cause = causes[0].strip().rstrip(".:") if causes else type(error).__name__
    if called := re.search(r"No implementation of .*<[\w -]*?function (\w+)", cause):
        cause = f"Numba has no `{called[1]}` for those arguments"
    shape = "the two rows that changes neither and returns a number"
    if distance.plugin.block:
        shape = "the row and the panel that changes neither and returns an array"
    return UserError(
        f"{code.co_filename}:{lines[0] if lines else code.co_firstlineno}: the distance "
        f"{distance.plugin.name!r} cannot be compiled: {cause}. Write it as a loop over {shape}, "
        "using only arithmetic, `math` and NumPy."
    )
