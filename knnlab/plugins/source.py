"""A local plugin file, and a fingerprint of the code behind any plugin."""

import ast
import hashlib
import importlib.util
import linecache
import sys
import sysconfig
import tokenize
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from types import ModuleType

from knnlab.errors import UserError

_OURS = "knnlab", "knnlab_builtins"  # knnlab's version stands for these


@dataclass(frozen=True)
class Source:
    """A local plugin file. Its text travels to workers and into saved models."""

    path: str
    text: str

    @classmethod
    def read(cls, path: Path) -> "Source":
        try:
            with tokenize.open(path) as file:
                return cls(str(path), file.read())
        except (OSError, SyntaxError, UnicodeError) as error:
            reason = getattr(error, "strerror", error)
            raise UserError(f"cannot read the plugin file {path}: {reason}.") from None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def module(self) -> ModuleType:
        """Import it under a name made from its content, so that two `my.py` never collide."""
        name = f"knnlab_local_{self.digest[:16]}"
        # Tracebacks and the compiler read the source from here, whatever is on disk by now.
        linecache.cache[self.path] = (len(self.text), None, self.text.splitlines(True), self.path)
        if name not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = self.path
            try:
                exec(compile(self.text, self.path, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def code_digest(origin: Source | str) -> str:
    """A hash of a local file or of the package with this module name, and of what they import.

    Imports are followed through all code that a user may edit. A library that pip installed
    counts by its first file and its version.
    """
    hashed, seen = hashlib.sha256(), set(_OURS) | sys.stdlib_module_names
    own_package = None
    if isinstance(origin, Source):
        hashed.update(origin.text.encode())
        waiting = list(_imports(origin.text))
    else:
        own_package = origin.partition(".")[0]
        waiting = [own_package]
    while waiting:
        if (package := waiting.pop()) in seen:
            continue
        seen.add(package)
        first, folders = _locate(package)
        if package != own_package and first and _is_installed(first):
            hashed.update(first.read_bytes() + _version(package).encode())
            continue
        files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
        for file in files or filter(None, [first]):
            hashed.update(code := file.read_bytes())
            waiting += _imports(code)
    return hashed.hexdigest()


def _imports(code: str | bytes) -> Iterator[str]:
    """The top-level packages that `code` imports, also inside its functions."""
    with suppress(SyntaxError, ValueError):  # a compiled module, say
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _locate(package: str) -> tuple[Path | None, list[Path]]:
    """The package's first file, and its folders."""
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(package):
            first = Path(spec.origin) if spec.origin and Path(spec.origin).is_file() else None
            return first, [Path(folder) for folder in spec.submodule_search_locations or ()]
    return None, []


def _is_installed(file: Path) -> bool:
    """Whether it is in a package, as opposed to a lone module, among those that pip installed."""
    in_library = any(file.is_relative_to(sysconfig.get_path(n)) for n in ("purelib", "platlib"))
    return in_library and file.stem == "__init__"


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:  # it is installed under another name
        return ""
