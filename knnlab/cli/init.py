"""`knnlab init`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from knnlab import shell
from knnlab.cli.options import Loader
from knnlab.cli.terminal import say
from knnlab.errors import UserError, count


def init(
    table: Annotated[
        list[str],
        Argument(help="The training table, or files side by side, each as FILE or NAME=FILE."),
    ],
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="Default: the table's name with .yaml, here.")
    ] = None,
    task: Annotated[
        Literal["regression", "classification"] | None,
        Option(help="Default: what the target's values suggest."),
    ] = None,
    test: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="A table to score, and never to choose on. One for each file."),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave this one out. Repeatable.")
    ] = None,
    loader: Loader = None,
) -> None:
    """Write a commented spec that suits a table. It overwrites nothing."""
    from knnlab.draft.write import write_spec

    files = _files(table, [])
    names = list(files) if isinstance(files, dict) else []
    if output is None:
        output = Path(_stem(_named(table[0])[1]) + ".yaml")
    test_files = _files(test, names) if test else None
    found = write_spec(files, target, output, task, test_files, drop or (), loader)
    say(
        "Wrote ",
        (str(output), "bold"),
        f": {found.target.name} ({found.task}) from {count(len(found.features), 'feature')} "
        f"and {count(found.rows, 'row')}.",
    )
    say("Next: ", (shell.command("knnlab", "run", str(output)), "bold"))


def _files(arguments: list[str], names: list[str]) -> Path | dict[str, Path]:
    """One file, or several by name. Unnamed ones take `names` in order, or else their stems."""
    given = [_named(argument) for argument in arguments]
    if len(given) == 1 and given[0][0] is None:
        return given[0][1]
    files = {}
    for place, (name, path) in enumerate(given):
        name = name or (names[place] if place < len(names) else _stem(path))
        if name in files:
            raise UserError(f"two files are called {name!r}. Name each one, as in x={path}.")
        files[name] = path
    return files


def _named(argument: str) -> tuple[str | None, Path]:
    """Split NAME=FILE, unless the whole is a path."""
    name, equals, file = argument.partition("=")
    if equals and name.isidentifier() and not Path(argument).exists():
        return name, Path(file).expanduser()
    return None, Path(argument)


def _stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem
