"""`knnlab init`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from knnlab import shell
from knnlab.cli.files import name_and_path, stem, table_files
from knnlab.cli.options import Loader
from knnlab.cli.terminal import say
from knnlab.errors import count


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
    id_column: Annotated[
        str | None,
        Option("--id", metavar="COLUMN", help="The column that names the rows. Default: a guess."),
    ] = None,
    loader: Loader = None,
) -> None:
    """Write a commented spec that suits a table. It overwrites nothing."""
    from knnlab.draft.write import write_spec

    files = table_files(table)
    names = list(files) if isinstance(files, dict) else []
    if output is None:
        output = Path(stem(name_and_path(table[0])[1]) + ".yaml")
    test_files = table_files(test, names) if test else None
    found = write_spec(files, target, output, task, test_files, drop or (), loader, id_column)
    say(
        "Wrote ",
        (str(output), "bold"),
        f": {found.target.name} ({found.task}) from {count(len(found.features), 'feature')} "
        f"and {count(found.rows, 'row')}.",
    )
    say("Next: ", (shell.command("knnlab", "run", str(output)), "bold"))
