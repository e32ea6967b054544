"""`knnlab plugins` and `knnlab schema`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from knnlab.cli import terminal
from knnlab.cli.options import AsJson
from knnlab.cli.terminal import say

if TYPE_CHECKING:
    from knnlab.plugins.plugin import Plugin
    from knnlab.plugins.registry import Registry

Extra = Annotated[
    Path | None, Argument(help="A spec or a .py file, whose local plugins are included.")
]


def plugins(file: Extra = None, as_json: AsJson = False) -> None:
    """List every plugin with its options, help and origin."""
    from knnlab.plugins.registry import KINDS

    registry = _registry(file)
    if as_json:
        every = [plugin for kind in KINDS for plugin in registry.of_kind(kind)]
        terminal.print_json([_described(plugin) for plugin in every])
        return
    for kind in KINDS:
        say((f"{kind.capitalize()}s", "bold underline"))
        for plugin in registry.of_kind(kind):
            say("  ", (plugin.name, "bold"), _signature(plugin), (f"  {_traits(plugin)}", "dim"))
            for line in filter(None, plugin.help.splitlines()):
                say("      ", line)
        say()


def schema(file: Extra = None) -> None:
    """Print the spec's JSON Schema, for completion in editors."""
    from knnlab.spec.json_schema import json_schema

    print(json.dumps(json_schema(_registry(file)), indent=2))


def _registry(file: Path | None) -> "Registry":
    from knnlab.plugins.discovery import load_registry
    from knnlab.plugins.source import Source
    from knnlab.spec.study import StudySpec, read_spec

    with terminal.working():
        if file is None or file.suffix == ".py":
            return load_registry([Source.read(file)] if file else [])
        spec = read_spec(file)
        return (next(iter(spec.tables.values())) if isinstance(spec, StudySpec) else spec).registry


def _signature(plugin: "Plugin") -> str:
    """The options and their defaults, such as `(column, folds=5)`."""
    options = [
        name if option.default is option.empty else f"{name}={option.default!r}"
        for name, option in plugin.parameters.items()
    ]
    return f"({', '.join(options)})" if options else ""


def _traits(plugin: "Plugin") -> str:
    default = "default" if plugin.default else None
    return "; ".join(filter(None, (plugin.use, " ".join(plugin.suffixes), default, plugin.origin)))


def _described(plugin: "Plugin") -> dict[str, Any]:
    from knnlab.spec.json_schema import option_schema

    keys = "kind", "name", "origin", "help", "task", "accepts", "default"
    options = {name: option_schema(plugin, name) for name in plugin.parameters}
    return {key: getattr(plugin, key) for key in keys} | {"options": options}
