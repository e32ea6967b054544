"""Check what a plugin returned, so that its mistake is reported as its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import PluginError
from knnlab.plugins.plugin import Function, Step


def shaped(step: Step, value: Any, *shapes: tuple[int | None, ...]) -> Array:
    """`value` as floats in one of `shapes`, where None stands for any length."""
    try:
        if value is None or np.iscomplexobj(value):
            raise TypeError
        array = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        raise PluginError(f"{step.plugin} returned {value!r:.60}, not numbers.") from None
    if array.shape[1:] == (0,):
        raise PluginError(f"{step.plugin} returned an array with no columns.")
    for shape in shapes:
        if array.shape == shape or (
            array.ndim == len(shape)
            and all(want in (have, None) for want, have in zip(shape, array.shape, strict=True))
        ):
            return array
    wanted = " or ".join(str(shape).replace("None", "any") for shape in shapes)
    raise PluginError(f"{step.plugin} returned shape {array.shape}, where {wanted} is needed.")


def finite(step: Step, value: Any, *shapes: tuple[int | None, ...]) -> Array:
    array = shaped(step, value, *shapes)
    if not np.isfinite(array).all():
        raise PluginError(f"{step.plugin} returned NaN or infinity.")
    return array


def function(step: Step, value: Any) -> Any:
    if not callable(value):
        raise PluginError(f"{step.plugin} returned {value!r:.60}, where a function is needed.")
    return value


def number(step: Step, value: Any) -> float:
    return value if isinstance(value, float) else float(shaped(step, value, ()))


def mapped_rows(step: Step, apply: Function, rows: Array) -> Array:
    """`apply(rows)`, for a function from rows to rows that `step` returned."""
    mapped = finite(step, step.guard(apply, read_only(rows)), (len(rows), None))
    return np.require(mapped, requirements=["C", "W"])


def fitted_distance(step: Step, rows: Array, columns: Sequence[str]) -> Function:
    """The function from rows to rows that a distance's `fit` returns."""
    fit = function(step, step.plugin.fit)
    apply: Function = function(step, step.guard(fit, read_only(rows), columns, **step.options))
    return apply


def read_only(array: Array) -> Array:
    """A view for a plugin of data that other plugins will also see."""
    view = array.view()
    view.setflags(write=False)
    return view
