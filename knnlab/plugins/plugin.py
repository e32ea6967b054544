"""A registered function (`Plugin`), and one use of it with its options filled in (`Step`)."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal

from knnlab.errors import PluginError, UserError, crash
from knnlab.plugins.masking import is_masked, variable_for, without_secrets
from knnlab.plugins.source import Source

Task = Literal["regression", "classification"]
Accepts = Literal["numeric", "categorical", "text", "vector"]
Function = Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Plugin:
    """A function and what its registration declared; `Registry` documents each trait."""

    kind: str
    function: Function
    name: str
    origin: str
    built_in: bool
    asks: tuple[str, ...]  # the context that it takes by name, after its inputs
    source: Source | None = None  # the local file that it comes from
    task: Task | None = None
    default: bool = False
    suffixes: tuple[str, ...] = ()
    accepts: Accepts | None = None
    norm: float | Function | None = None
    mapping: Function | None = None
    fit: Function | None = None
    block: bool = False
    encoder: str | None = None
    running: bool | Function = False
    weights: bool = False
    signed: bool = False
    best: Literal["min", "max"] = "max"
    probabilities: bool = False
    per_row: bool = False

    def __str__(self) -> str:
        return f"the {self.kind} {self.name!r}" + ("" if self.built_in else f" ({self.origin})")

    @property
    def use(self) -> str | None:
        """The task or the type of column that the plugin is for, if it is for only one."""
        return self.task or self.accepts

    @property
    def changes_nothing(self) -> bool:
        """Whether this is the built-in default transform or vector encoder, which do nothing."""
        idle = self.kind == "transform" or self.accepts == "vector"
        return idle and self.built_in and self.default

    @property
    def sign(self) -> int:
        """A scorer's score times this is higher when better."""
        return 1 if self.best == "max" else -1

    @property
    def help(self) -> str:
        return inspect.getdoc(self.function) or ""

    @cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        """Its options: the keyword-only parameters."""
        every = inspect.signature(self.function).parameters
        return {name: self._evaluated(p) for name, p in every.items() if p.kind is p.KEYWORD_ONLY}

    def _evaluated(self, option: inspect.Parameter) -> inspect.Parameter:
        """Only options' annotations are evaluated: the others may name what is never imported."""
        if not isinstance(option.annotation, str):
            return option
        try:
            names = getattr(inspect.unwrap(self.function), "__globals__", {})
            return option.replace(annotation=eval(option.annotation, names))
        except NameError as error:
            raise UserError(f"{self} cannot check its option {option.name!r}: {error}.") from None


@dataclass(frozen=True, eq=False)
class Step:
    """A plugin with validated options.

    `given` holds those that the user wrote, as plain data with every secret masked. Whatever is
    stored or shown comes from it, through `written` or `label`, and never from `options`.
    """

    plugin: Plugin
    options: Mapping[str, Any] = field(default_factory=dict)
    given: Mapping[str, Any] = field(default_factory=dict)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @cached_property
    def _identity(self) -> str:
        plugin = self.plugin
        return repr((plugin.kind, plugin.name, plugin.use, plugin.origin, self.options))

    @property
    def _secrets(self) -> list[Any]:
        """The true values of the options that `given` masks."""
        return [self.options[option] for option, shown in self.given.items() if is_masked(shown)]

    @cached_property
    def _withheld(self) -> list[str]:
        """The options that were read back from storage without their secrets."""
        given = () if self.plugin.built_in else self.given
        return [option for option in given if is_masked(self.options[option])]

    @property
    def is_supervised(self) -> bool:
        """Whether it learns from the target."""
        return "targets" in self.plugin.asks or "residuals" in self.plugin.asks

    def __call__(self, *inputs: Any, **context: Any) -> Any:
        return self.guard(self.bound(**context), *inputs)

    def bound(self, **context: Any) -> Function:
        """The function, with its options and the context that it asks for. Call it guarded."""
        if self._withheld:
            option = self._withheld[0]
            variable = variable_for(self.plugin.name, option)
            raise UserError(
                f"{self.plugin} needs its option {option!r}, which holds a secret and so was not "
                f"stored. Put it in the environment variable {variable}."
            )
        asked = {name: context[name] for name in self.plugin.asks}
        return partial(self.plugin.function, **asked, **self.options)

    def guard(self, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        """Call code of this plugin, so that a crash names it."""
        try:
            return function(*args, **kwargs)
        except (UserError, PluginError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            message = str(crash(str(self.plugin), error))
            raise PluginError(without_secrets(message, self._secrets)) from error

    def trait(self, declared: Any) -> Any:
        """The value of a trait that may have been declared as a function of the options."""
        return self.guard(declared, **self.options) if callable(declared) else declared

    @cached_property
    def label(self) -> str:
        """`euclidean`, `minkowski(p=3)`."""
        options = ", ".join(f"{name}={_short(value)}" for name, value in self.given.items())
        return f"{self.plugin.name}({options})" if options else self.plugin.name

    @property
    def written(self) -> str | dict[str, Any]:
        """This step as a spec writes it."""
        return {self.plugin.name: dict(self.given)} if self.given else self.plugin.name


def _short(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_short, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_short(item)}" for key, item in value.items()) + "}"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
