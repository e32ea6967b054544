"""Check a plugin's options against its signature, and expand a list of values into a sweep."""

import itertools
import json
import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from numbers import Real
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from knnlab.errors import UserError, suggest
from knnlab.plugins.masking import is_masked, masked, variable_for
from knnlab.plugins.plugin import Plugin, Step
from knnlab.plugins.registry import Registry

MAX_CANDIDATES = 100_000


class OptionError(UserError):
    """A mistake at `keys` below a plugin's entry in a spec."""

    def __init__(self, message: str, keys: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.keys = keys


def steps(registry: Registry, kind: str, written: Any, use: str | None = None) -> list[Step]:
    """The steps that `name` or `{name: {option: value}}` means: one for each swept combination."""
    name, options = _name_and_options(kind, written)
    plugin = registry.find(kind, name, use)
    if not isinstance(options, Mapping):
        raise OptionError(f"the options of {name} need names: {{{name}: {{option: {options}}}}}.")
    for option in options:
        if option not in plugin.parameters:
            hint = suggest(str(option), plugin.parameters)
            raise OptionError(f"{name} has no option {option!r}. {hint}", (name, option))
    for option, parameter in plugin.parameters.items():
        if parameter.default is parameter.empty and option not in options:
            example = f"{{{name}: {{{option}: ...}}}}"
            raise OptionError(f"{name} needs the option {option!r}. Write the {kind} as {example}.")
    given = [option for option in plugin.parameters if option in options]
    choices = {option: _choices(plugin, option, options[option]) for option in given}
    if math.prod(map(len, choices.values())) > MAX_CANDIDATES:
        raise OptionError(f"the options of {name} sweep more than {MAX_CANDIDATES:,} values.")
    defaults = {option: parameter.default for option, parameter in plugin.parameters.items()}
    found = []
    for values in itertools.product(*choices.values()):
        chosen = dict(zip(choices, values, strict=True))
        found.append(Step(plugin, defaults | chosen, _plain(plugin, chosen)))
    return found


def step(registry: Registry, kind: str, written: Any, use: str | None = None) -> Step:
    """The one step that `written` means. A sweep is refused."""
    first, *others = steps(registry, kind, written, use)
    if others:
        raise OptionError(f"this {kind} cannot be swept. Give each of its options one value.")
    return first


def in_full(step: Step) -> dict[str, Any]:
    """The step as a spec writes it. A built-in's defaults are spelt out, since they may change."""
    plugin = step.plugin
    return {plugin.name: _plain(plugin, step.options) if plugin.built_in else dict(step.given)}


def _plain(plugin: Plugin, values: Mapping[str, Any]) -> dict[str, Any]:
    """The options as JSON, without their secrets. Built-in plugins have none."""
    plain = {}
    for option, value in values.items():
        if isinstance(value, float) and math.isinf(value):
            value = str(value)  # JSON has no infinity, and pydantic reads it back from text
        elif not is_masked(value):
            value = adapter(plugin, option).dump_python(value, mode="json")
        plain[option] = value if plugin.built_in else masked(option, value)
    return plain


def _name_and_options(kind: str, written: Any) -> tuple[str, Any]:
    if isinstance(written, str):
        return written, {}
    if not isinstance(written, Mapping) or len(written) != 1:
        raise OptionError(f"write a {kind} as `name` or as `{{name: {{option: value}}}}`.")
    [(name, options)] = written.items()
    return str(name), {} if options is None else options


def adapter(plugin: Plugin, option: str) -> TypeAdapter[Any]:
    """The validator of one option. Without an annotation, its default gives its type."""
    parameter = plugin.parameters[option]
    if parameter.annotation is not parameter.empty:
        try:
            return _adapter(parameter.annotation)
        except PydanticUserError:
            raise OptionError(
                f"{plugin} annotates {option!r} with a type that a spec cannot hold. "
                "Use numbers, text, lists and dicts, as in `list[float]`."
            ) from None
    kind = type(parameter.default)
    return _adapter({bool: bool, int: int | float, float: float, str: str}.get(kind, Any))


@lru_cache(maxsize=256)
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)


def _choices(plugin: Plugin, option: str, value: Any) -> list[Any]:
    """A list is one value if the option takes a list, and otherwise a sweep."""
    if is_masked(value) and not plugin.built_in:
        secret = os.environ.get(variable_for(plugin.name, option))
        if secret is None:
            return [value]  # `Step.bound` asks for it, if the plugin is ever called
        with suppress(ValueError):
            secret = secret if isinstance(value, str) else json.loads(secret)
        value = secret
    try:
        return [_validate(plugin, option, value)]
    except OptionError:
        if not isinstance(value, list) or not value:
            raise
        with suppress(OptionError):
            return [_validate(plugin, option, item) for item in value]
        if "array" in str(adapter(plugin, option).json_schema()):
            raise
    return [_validate(plugin, option, item) for item in value]


def _validate(plugin: Plugin, option: str, value: Any) -> Any:
    """The value in the option's type.

    A YAML file gives 1 as text, and a Python dict gives it as a number, so both readings are tried.
    """
    validator = adapter(plugin, option)
    untyped = validator.core_schema["type"] == "any"
    try:
        valid = validator.validate_python(_converted(value, _as_number) if untyped else value)
    except ValidationError as error:
        for scalar in _as_number, str:
            with suppress(ValidationError):
                return validator.validate_python(_converted(value, scalar))
        cause = error.errors()[0]["msg"].removeprefix("Value error, ").partition(", unable")[0]
        message = f"{option}: {value!r} does not suit {plugin.name}. {cause}."
        raise OptionError(message, (plugin.name, option)) from None
    if isinstance(valid, float) and math.isnan(valid):
        raise OptionError(f"{option} of {plugin.name} must be a number.", (plugin.name, option))
    return valid


def _converted(value: Any, scalar: Callable[[Any], Any]) -> Any:
    if isinstance(value, list):
        return [_converted(item, scalar) for item in value]
    if isinstance(value, dict):
        return {key: _converted(item, scalar) for key, item in value.items()}
    return scalar(value) if isinstance(value, str | Real) else value


def _as_number(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    for number in (int, float):
        with suppress(ValueError):
            return number(value)
    return {"true": True, "false": False}.get(value.lower(), value)
