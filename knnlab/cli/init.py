"""`knnlab init`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from knnlab.cli.options import Loader
from knnlab.cli.terminal import say
from knnlab.errors import count


def init(
    table: Annotated[Path, Argument(help="The training table.")],
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="Default: the table's name with .yaml, here.")
    ] = None,
    task: Annotated[
        Literal["regression", "classification"] | None,
        Option(help="Default: what the target's values suggest."),
    ] = None,
    test: Annotated[Path | None, Option(help="A table to score, and never to choose on.")] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave this one out. Repeatable.")
    ] = None,
    loader: Loader = None,
) -> None:
    """Write a commented spec that suits a table. It overwrites nothing."""
    from knnlab.draft.write import write_spec

    if output is None:
        output = Path(Path(table.name.removesuffix(".gz")).stem + ".yaml")
    found = write_spec(table, target, output, task, test, drop or (), loader)
    say(
        "Wrote ",
        (str(output), "bold"),
        f": {found.target.name} ({found.task}) from {count(len(found.features), 'feature')} "
        f"and {count(found.rows, 'row')}.",
    )
    say("Next: ", (f"knnlab run {shlex.quote(str(output))}", "bold"))
