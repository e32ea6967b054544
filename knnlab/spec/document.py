"""A spec as plain data that remembers where each key was written.

Scalars stay text. YAML's own guesses (`no` is false, `010` is 8) never apply: the schema, which
knows what each key means, converts them.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from knnlab.errors import UserError
from knnlab.paths import user_path
from knnlab.text import encoding_of

MAX_BYTES = 256_000
MAX_DEPTH = 20
MAX_VALUES = 200_000  # with aliases expanded

# Sections whose keys are the names of columns or classes, which may hold dots.
_BY_NAME = ("encode", "columns"), ("data", "types"), ("data", "relabel")

Keys = tuple[str | int, ...]


@dataclass
class Document:
    """A spec's plain `data`, its file, and the `places` (file and line) of its keys."""

    data: dict[str, Any] = field(default_factory=dict)
    path: Path | None = None
    places: dict[Keys, str] = field(default_factory=dict)

    @property
    def folder(self) -> Path:
        """What the spec's paths are relative to."""
        return self.path.parent if self.path else Path()

    def file(self, written: str) -> Path:
        """The file that a path in the spec stands for."""
        return self.folder / user_path(written)

    def error(self, keys: Keys, message: str) -> UserError:
        """An error at `keys`, or at the nearest enclosing key that was written."""
        for length in range(len(keys), 0, -1):
            if keys[:length] in self.places:
                return UserError(f"{self.places[keys[:length]]}: {message}")
        return UserError(f"{self.path or dotted(keys) or 'the spec'}: {message}")

    @contextmanager
    def at(self, *keys: str | int) -> Iterator[None]:
        """Blame `keys` for a mistake found inside the block."""
        try:
            yield
        except UserError as error:
            raise self.error(keys + getattr(error, "keys", ()), str(error)) from None

    def override(self, assignment: str) -> None:
        """Apply `--set key.path=value`."""
        path, equals, text = assignment.partition("=")
        place = f"--set {assignment}"
        if not equals or not path.strip():
            raise UserError(f"{place}: write it as key=value, such as k=1..9.")
        keys = tuple(path.strip().split("."))
        if keys[:2] in _BY_NAME:
            keys = tuple(path.strip().split(".", 2))
        for replaced in [known for known in self.places if known[: len(keys)] == keys]:
            del self.places[replaced]
        parent = self.data
        for length, key in enumerate(keys[:-1], 1):
            self.places.setdefault(keys[:length], place)
            parent[key] = dict(parent[key]) if isinstance(parent.get(key), Mapping) else {}
            parent = parent[key]
        parent[keys[-1]] = parse(text, place)
        self.places[keys] = place


def dotted(keys: Keys) -> str:
    """The keys as `data.drop`, without positions in lists."""
    return ".".join(key for key in keys if isinstance(key, str))


def read_document(spec: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> Document:
    if not isinstance(spec, str | PathLike | Mapping):
        raise UserError(
            f"a spec is a path or a dict, not a {type(spec).__name__}. A frame goes in `data=`."
        )
    document = Document(dict(spec)) if isinstance(spec, Mapping) else _read_file(user_path(spec))
    for assignment in overrides:
        document.override(assignment)
    return document


def _read_file(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"cannot read the spec {path}: {error.strerror}.") from None
    start = "To write a spec for a table, run `knnlab init TABLE --target COLUMN`."
    if len(raw) > MAX_BYTES:
        raise UserError(f"{path}: a spec holds at most {MAX_BYTES:,} bytes. {start}")
    places: dict[Keys, str] = {}
    encoding = encoding_of(raw)
    data = parse(raw.decode(encoding), str(path), places) if encoding else None
    if not isinstance(data, dict):
        raise UserError(f"{path}:1: this is not a spec, which has lines like `k: 5`. {start}")
    return Document(data, path, places)


def parse(text: str, name: str, noted: dict[Keys, str] | None = None) -> Any:
    """YAML as plain data. `noted` receives the place of each key."""
    places = {} if noted is None else noted
    values = 0

    def plain(node: yaml.Node, keys: Keys) -> Any:
        nonlocal values
        values += 1
        place = f"{name}:{node.start_mark.line + 1}"
        places.setdefault(keys, place)
        if len(keys) > MAX_DEPTH:
            raise RecursionError
        if values > MAX_VALUES:
            raise UserError(f"{place}: a spec holds at most {MAX_VALUES:,} values.")
        if isinstance(node, yaml.ScalarNode):
            listed = bool(keys) and isinstance(keys[-1], int)
            empty = node.style is None and node.value in ("", "~", "null") and not listed
            return None if empty else node.value
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, (*keys, index)) for index, item in enumerate(node.value)]
        mapping = {}
        for key, value in node.value:
            place = f"{name}:{key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise UserError(f"{place}: a key must be a name. Remove the brackets around it.")
            if key.value in mapping:
                first = places[*keys, key.value]
                raise UserError(f"{place}: {key.value!r} is already set at {first}. Keep one.")
            places[*keys, key.value] = place
            mapping[key.value] = plain(value, (*keys, key.value))
        return mapping

    try:
        # Text pasted from a web page has no-break spaces, which YAML takes for letters.
        root = yaml.compose(text.replace("\xa0", " "), yaml.BaseLoader)
        return None if root is None else plain(root, ())
    except RecursionError:
        raise UserError(f"{name}: a spec nests at most {MAX_DEPTH} deep.") from None
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, name) from None
    except yaml.YAMLError as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        raise UserError(f"{name}:{line}: remove the control character on this line.") from None


def _syntax_error(error: yaml.MarkedYAMLError, name: str) -> UserError:
    problem, context = error.problem or "", error.context or ""
    unclosed = "flow" in context or "quoted" in context or "simple key" in context
    mark = (error.context_mark if unclosed else None) or error.problem_mark
    if "'\\t'" in problem:
        remedy = "Use spaces, not tabs."
    elif "escape" in problem or "hexadecimal" in problem:
        remedy = "Put text that has backslashes in single quotes."
    else:
        remedy = "Check indentation, brackets and quotes, and put a space after each colon."
    line = mark.line + 1 if mark else 1
    return UserError(f"{name}:{line}: this is not valid YAML ({problem}). {remedy}")
