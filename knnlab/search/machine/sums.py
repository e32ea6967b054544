"""`knnlab.column_sum` in compiled code: the same additions, eight to an instruction."""

from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from knnlab.search.column_sum import RUNNING, column_sum
from knnlab.search.machine.lanes import I32, I64, Value, llvm, load

_DOUBLE, _DOUBLES = ir.VectorType(ir.DoubleType(), 1), ir.VectorType(ir.DoubleType(), RUNNING)


@type_callable(column_sum)  # type: ignore[untyped-decorator]
def _typing(_: Any) -> Any:
    def result(term: Any, a: Any, b: Any) -> Any:
        if not (isinstance(term, types.Dispatcher) and _is_row(a) and _is_row(b)):
            return None
        scrap = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "scrap")
        zeros = _Vector(ir.IRBuilder(scrap.append_basic_block()), _DOUBLES(None))
        parts = _traced(term.dispatcher.py_func, zeros, zeros)
        return types.UniTuple(types.float64, len(parts)) if len(parts) > 1 else types.float64

    return result


def _is_row(kind: Any) -> bool:
    is_vector = isinstance(kind, types.Array) and kind.ndim == 1
    return bool(is_vector and kind.dtype == types.float64 and kind.layout == "C")


@lower_builtin(column_sum, types.Dispatcher, types.Array, types.Array)  # type: ignore[untyped-decorator]
def _lowering(context: Any, builder: Any, signature: Any, values: Any) -> Value:
    term = signature.args[0].dispatcher.py_func
    rows = [context.make_array(signature.args[i])(context, builder, values[i]) for i in (1, 2)]
    count = llvm(builder, "smin", rows[0].nitems, rows[1].nitems)
    in_eights = builder.and_(count, I64(-RUNNING))

    parts = getattr(signature.return_type, "count", 1)

    def add_terms(starts: list[Value], first: Value, stop: Value) -> list[Value]:
        lanes = starts[0].type.count
        sums = [cgutils.alloca_once_value(builder, start) for start in starts]
        with cgutils.for_range_slice(builder, first, stop, I64(lanes)) as (i, _):
            x, y = (_Vector(builder, load(builder, row.data, lanes, i)) for row in rows)
            for total, part in zip(sums, _traced(term, x, y), strict=True):
                builder.store(builder.fadd(builder.load(total), x.operand(part)), total)
        return [builder.load(total) for total in sums]

    totals = [cgutils.alloca_once_value(builder, _DOUBLE(None)) for _ in range(parts)]
    with builder.if_then(cgutils.is_true(builder, in_eights)):
        running = add_terms([_DOUBLES(None)] * parts, I64(0), in_eights)
        for total, sums in zip(totals, running, strict=True):
            builder.store(_pairwise(builder, sums), total)
    whole = add_terms([builder.load(total) for total in totals], in_eights, count)
    found = [builder.extract_element(total, I32(0)) for total in whole]
    return cgutils.pack_array(builder, found) if parts > 1 else found[0]


def _traced(term: Any, x: "_Vector", y: "_Vector") -> tuple[Any, ...]:
    """Emit the instructions of a term, and return its parts."""
    try:
        found = term(x, y)
    except Exception as error:
        raise TypeError(
            "the term of a column_sum may use only + - * /, abs and comparisons"
        ) from error
    return found if isinstance(found, tuple) else (found,)


def _pairwise(builder: Any, sums: Value) -> Value:
    """Add neighbouring lanes until one is left."""
    while sums.type.count > 1:
        lanes = list(range(sums.type.count))
        pattern = ir.VectorType(I32, len(lanes) // 2)
        left, right = (builder.shuffle_vector(sums, sums, pattern(lanes[i::2])) for i in (0, 1))
        sums = builder.fadd(left, right)
    return sums


def _arithmetic(instruction: str, reflected: bool = False) -> Any:
    def operator(self: "_Vector", other: Any) -> "_Vector":
        x, y = self.value, self.operand(other)
        emit = getattr(self.builder, instruction)
        return _Vector(self.builder, emit(y, x) if reflected else emit(x, y))

    return operator


def _comparison(sign: str) -> Any:
    def operator(self: "_Vector", other: Any) -> "_Vector":
        compare = self.builder.fcmp_unordered if sign == "!=" else self.builder.fcmp_ordered
        holds = compare(sign, self.value, self.operand(other))
        return _Vector(self.builder, self.builder.uitofp(holds, self.value.type))

    return operator


@dataclass(eq=False)
class _Vector:
    """Stands for a number in a term, and emits a vector instruction for each operation on it."""

    builder: Any
    value: Value

    __add__, __radd__ = _arithmetic("fadd"), _arithmetic("fadd", reflected=True)
    __sub__, __rsub__ = _arithmetic("fsub"), _arithmetic("fsub", reflected=True)
    __mul__, __rmul__ = _arithmetic("fmul"), _arithmetic("fmul", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv"), _arithmetic("fdiv", reflected=True)
    __eq__, __ne__ = _comparison("=="), _comparison("!=")
    __lt__, __le__ = _comparison("<"), _comparison("<=")
    __gt__, __ge__ = _comparison(">"), _comparison(">=")

    def __abs__(self) -> "_Vector":
        return _Vector(self.builder, llvm(self.builder, "fabs", self.value))

    def __neg__(self) -> "_Vector":
        return _Vector(self.builder, self.builder.fneg(self.value))

    def __bool__(self) -> bool:
        raise TypeError("lanes cannot take different branches")

    def operand(self, other: Any) -> Value:
        return other.value if isinstance(other, _Vector) else self.value.type(float(other))
