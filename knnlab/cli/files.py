"""Arguments that name a table: one file, or several side by side, each as FILE or NAME=FILE."""

from collections.abc import Sequence
from pathlib import Path

from knnlab.errors import UserError
from knnlab.paths import user_path

Files = Path | dict[str, Path]


def table_files(arguments: Sequence[str], names: Sequence[str] = ()) -> Files:
    """One file, or several by name. Unnamed ones take `names` in order, or else their stems."""
    given = [name_and_path(argument) for argument in arguments]
    if len(given) == 1 and given[0][0] is None:
        return given[0][1]
    files = {}
    for place, (name, path) in enumerate(given):
        name = name or (names[place] if place < len(names) else stem(path))
        if name in files:
            raise UserError(f"two files are called {name!r}. Name each one, as in x={path}.")
        files[name] = path
    return files


def name_and_path(argument: str) -> tuple[str | None, Path]:
    """Split NAME=FILE, unless the whole is a path."""
    name, equals, file = argument.partition("=")
    if equals and name.isidentifier() and not Path(argument).exists():
        return name, user_path(file)
    return None, Path(argument)


def stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem
