"""Build a registry from installed packages and local files, through the one pluggy hook."""

import copyreg
from collections.abc import Sequence
from dataclasses import fields, replace
from functools import cache, lru_cache
from importlib import metadata
from itertools import chain
from typing import Any

import pluggy

from knnlab.errors import UserError, crash
from knnlab.notices import notice
from knnlab.plugins.plugin import Function, Plugin
from knnlab.plugins.registry import Registry
from knnlab.plugins.source import Source

IN_MEMORY = "Python"  # the origin of a function that was passed as an argument

hookimpl = pluggy.HookimplMarker("knnlab")


class _Hooks:
    @pluggy.HookspecMarker("knnlab")
    def knnlab_register(self, registry: Registry) -> None:
        """Add plugins to `registry`."""


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        """Know hooks by their prefix: the decorator is optional, and a misspelt hook is caught."""
        if name.startswith("knnlab_") and callable(getattr(plugin, name)):
            return super().parse_hookimpl_opts(plugin, name) or {}
        return None


@cache
def installed() -> tuple[tuple[metadata.EntryPoint, str], ...]:
    """Each `knnlab` entry point with its package and version, knnlab's own first."""
    points = metadata.entry_points(group="knnlab")
    found = [(p, f"{p.dist.name} {p.dist.version}" if p.dist else p.module) for p in points]
    return tuple(sorted(found, key=lambda pair: (not _is_ours(pair[1]), pair[1])))


def load_registry(
    sources: Sequence[Source] = (), functions: Sequence[tuple[str, Function]] = ()
) -> Registry:
    """A new registry: the built-ins, other packages, `sources`, then (kind, function) pairs."""
    registry = Registry(IN_MEMORY)
    for point, origin in installed():
        try:
            registry.plugins += _plugins_of(point, origin)
        except (Exception, SystemExit) as error:
            registry.broken[origin] = f"{type(error).__name__}: {error}"
            notice(f"The plugins of {origin} did not load: {registry.broken[origin]}")
    known = len(registry.plugins)
    for source in dict.fromkeys(sources):
        try:
            registry.plugins += _plugins_in(source)
        except SyntaxError as error:
            raise UserError(f"{source.path}:{error.lineno}: {error.msg}.") from None
        except UserError as error:
            raise UserError(f"{source.path}: {error}") from None
        except pluggy.PluginValidationError as error:
            hook = "The one hook is `knnlab_register(registry)`, with both names as they are here."
            raise UserError(f"{source.path}: {str(error).splitlines()[-1]}. {hook}") from None
        except (Exception, SystemExit) as error:
            raise crash(f"the plugin file {source.path}", error) from error
    for kind, function in functions:
        getattr(registry, kind)(function)
    for plugin in registry.plugins[known:]:
        registry.find(plugin.kind, plugin.name)  # refuses a name that two outsiders use
    built_in = {(plugin.kind, plugin.name) for plugin in registry.plugins if plugin.built_in}
    for plugin in registry.plugins:
        if not plugin.built_in and (plugin.kind, plugin.name) in built_in:
            notice(f"{plugin.origin} replaces the built-in {plugin.kind} {plugin.name!r}.")
    return registry


def has_run_outside_code() -> bool:
    """Whether this process has loaded plugins other than the built-ins."""
    from_packages = not all(_is_ours(origin) for _, origin in installed())
    return from_packages or _plugins_in.cache_info().misses > 0


@cache
def _plugins_of(point: metadata.EntryPoint, origin: str) -> list[Plugin]:
    """An imported package does not change, so it is asked once."""
    return _registered(point.load(), origin, _is_ours(origin))


@lru_cache(maxsize=64)
def _plugins_in(source: Source) -> list[Plugin]:
    return [replace(plugin, source=source) for plugin in _registered(source.module(), source.path)]


def _is_ours(origin: str) -> bool:
    return origin.startswith("knnlab ")


def _registered(module: object, origin: str, built_in: bool = False) -> list[Plugin]:
    manager, registry = _Manager("knnlab"), Registry(origin, built_in)
    manager.add_hookspecs(_Hooks)
    manager.register(module)
    if not manager.hook.knnlab_register.get_hookimpls():
        raise UserError(
            "it has no function `knnlab_register(registry)`. Add one, or mend its name."
        )
    manager.check_pending()
    manager.hook.knnlab_register(registry=registry)
    return registry.plugins


def _pickled(plugin: Plugin) -> tuple[Any, ...]:
    """Functions do not travel to another process. Their source, or their package's name, does."""
    if plugin.origin == IN_MEMORY:
        return Plugin, tuple(getattr(plugin, field.name) for field in fields(plugin))
    return _unpickled, (plugin.source, plugin.origin, plugin.kind, plugin.name, plugin.use)


def _unpickled(source: Source | None, origin: str, kind: str, name: str, use: str | None) -> Plugin:
    package = origin.partition(" ")[0]
    found = [_plugins_of(*entry) for entry in installed() if entry[1].partition(" ")[0] == package]
    for plugin in _plugins_in(source) if source else chain(*found):
        if (plugin.kind, plugin.name, plugin.use) == (kind, name, use):
            return plugin
    raise UserError(f"there is no {kind} {name!r} here. Install {origin}.")


copyreg.pickle(Plugin, _pickled)
