"""Compile a distance's plain Python into a loop that measures listed rows.

Kernels call that loop by its address, once for many rows. So they are compiled once for all
distances, and a new distance costs only its own loop.
"""

import dis
import hashlib
import re
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, typeof, types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from knnlab.errors import UserError
from knnlab.plugins.plugin import Step
from knnlab.search.machine.compiled import compiled, plain_function
from knnlab.search.machine.jit import code_print, digest, global_names, jit

_ROW = types.Array(types.float64, 1, "C", readonly=True)
# Of `_measure`: addresses of the query and the reference, columns, rows, count, out, trace.
_NUMBER, _ROWS, _OUT = types.int64, types.CPointer(types.int32), types.CPointer(types.float64)
_ARGUMENTS = (_NUMBER, _NUMBER, _NUMBER, _ROWS, _NUMBER, _OUT, types.CPointer(types.int64))
_ROUNDING = 1e-7  # as far below 0 as a formula such as 1 - cosine may land for equal rows

_loops: dict[str, tuple[int, Any]] = {}  # address, and the dispatcher that keeps it valid

FUNCTION: Any = None  # each copy of `_measure` has its own values of these two
OPTIONS: tuple[Any, ...] = ()


def _measure(query: int, table: int, width: int, rows: Any, n: int, out: Any, trace: Any) -> None:
    a = _row_at(query, width)
    trace[0] = query
    for i in range(n):
        trace[1] = rows[i]  # the pair to blame, if this fails
        out[i] = FUNCTION(a, _row_at(table + 8 * width * rows[i], width), *OPTIONS)
        if not out[i] >= 0:
            if not out[i] > -_ROUNDING:
                raise FloatingPointError("it returned NaN or a negative number")
            out[i] = 0


@intrinsic  # type: ignore[untyped-decorator]
def _row_at(_: Any, address: Any, width: Any) -> Any:
    """A read-only array over memory that Python keeps alive."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row, size = context.make_array(_ROW)(context, builder), values[1].type(8)
        data = builder.inttoptr(values[0], row.data.type)
        layout = {"shape": [values[1]], "strides": [size], "itemsize": size}
        context.populate_array(row, data=data, meminfo=None, **layout)
        return row._getvalue()

    return _ROW(address, width), generate


@intrinsic  # type: ignore[untyped-decorator]
def call_loop(_: Any, address: Any, arguments: Any) -> Any:
    """Call the copy of `_measure` at `address`. What it raises, the caller raises."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        convention = context.call_conv
        kind = ir.PointerType(convention.get_function_type(types.none, _ARGUMENTS))
        loop, given = builder.inttoptr(values[0], kind), cgutils.unpack_tuple(builder, values[1])
        status, _ = convention.call_function(builder, loop, types.none, _ARGUMENTS, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(address, types.Tuple(_ARGUMENTS)), generate


def loop_address(distance: Step) -> int:
    """Where the compiled `_measure` of this distance, with these options, starts."""
    function = plain_function(distance.plugin.function)
    # Compiling freezes every value that a function reads, so each set of values has its own loop.
    built_in = distance.plugin.built_in
    identity = function.__qualname__ if built_in else _fingerprint(function, (), set())
    key = digest((identity, _fingerprint(dict(distance.options), (), set())))
    if key not in _loops:
        with global_compiler_lock:
            try:
                _loops[key] = _loops.get(key) or _compile(function, distance, key)
            except Exception as error:
                raise _refusal(distance, function, error) from error
    return _loops[key][0]


def _compile(function: FunctionType, distance: Step, key: str) -> tuple[int, Any]:
    code, built_in = function.__code__, distance.plugin.built_in
    # An option that only `fit` reads may be of any type.
    read = _local_names(function)
    names = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    options = tuple(_frozen(distance.options[n]) if n in read else None for n in names)
    by_position = code.replace(co_argcount=code.co_argcount + len(names), co_kwonlyargcount=0)
    inner = FunctionType(by_position, function.__globals__, closure=function.__closure__)
    jitted = _jitted(inner, not built_in, {})
    if not built_in:
        kinds = (_ROW, _ROW, *map(typeof, options))
        jitted.compile(kinds)
        returned = jitted.overloads[kinds].signature.return_type
        if not isinstance(returned, types.Float | types.Integer | types.Boolean):
            raise TypeError(f"it must always return one number, not {returned}")
    space = globals() | {"FUNCTION": jitted, "OPTIONS": options}
    loop = FunctionType(_measure.__code__, space)
    loop.__qualname__ = f"measure_{key}"  # names its symbol and its cache file
    dispatcher = jit(loop, keep=built_in, no_cpython_wrapper=True)
    # This pass puts sums that stand side by side into one vector. Numba has only a global switch.
    before, config.SLP_VECTORIZE = config.SLP_VECTORIZE, 1
    try:
        dispatcher.compile(_ARGUMENTS)
    finally:
        config.SLP_VECTORIZE = before
    result = dispatcher.overloads[_ARGUMENTS]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name), dispatcher


def _jitted(function: FunctionType, checked: bool, done: dict[Any, Any]) -> Any:
    """A compiled copy of `function` that calls compiled copies of its plain helpers."""

    def prepared(value: Any) -> Any:
        helper = _helper(value)
        return _jitted(helper, checked, done) if helper else _frozen(value)

    if function not in done:
        code, space = function.__code__, dict(function.__globals__)
        cells = tuple(CellType() for _ in code.co_freevars)
        copy = FunctionType(code, space, None, function.__defaults__, cells or None)
        copy.__kwdefaults__ = function.__kwdefaults__
        options = {"boundscheck": checked, "no_cpython_wrapper": True, "forceinline": True}
        done[function] = jit(copy, keep=False, **options)
        space.update({name: prepared(space[name]) for name in global_names(code) if name in space})
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = prepared(original.cell_contents)
    return done[function]


def _helper(value: Any) -> FunctionType | None:
    """`value` as a plain function, unless Numba has its own version of it."""
    value = value.py_func if isinstance(value, compiled) else value
    if isinstance(value, FunctionType):
        package = (value.__module__ or "").partition(".")[0]
        return None if package in ("numpy", "numba") else value
    return None


def _frozen(value: Any) -> Any:
    """Compiled code can hold arrays and tuples as constants, but no lists."""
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
        return code_print(code), _fingerprint(reads, names, seen)
    return repr(value)


def _local_names(function: FunctionType) -> set[str]:
    """The names that its instructions mention; some mention two."""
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
    return UserError(
        f"{code.co_filename}:{lines[0] if lines else code.co_firstlineno}: the distance "
        f"{distance.plugin.name!r} cannot be compiled: {cause}. Write it as a loop over the two "
        "rows that changes neither and returns a number, using only arithmetic, `math` and NumPy."
    )
