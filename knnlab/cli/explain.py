"""`knnlab explain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from knnlab.cli import terminal
from knnlab.cli.options import AsJson, Loader, ModelName, TrackingUri
from knnlab.cli.predict import open_model
from knnlab.cli.terminal import number, say
from knnlab.errors import UserError, suggest

if TYPE_CHECKING:
    from knnlab.model.explain import Explanation

_NEIGHBOURS = 30  # in the table; --json has them all
_LISTED = 8  # columns in a line of shares or weights


def explain(
    model: ModelName,
    query: Annotated[
        list[str], Argument(metavar="TABLE | NAME=VALUE...", help="A file, or one row's values.")
    ],
    row: Annotated[int, Option(min=0, help="Which of the file's data rows, from 0.")] = 0,
    as_json: AsJson = False,
    loader: Loader = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Show the neighbours and the arithmetic behind one prediction."""
    with terminal.working():
        fitted = open_model(model, loader, tracking_uri)
        is_file = len(query) == 1 and ("=" not in query[0] or Path(query[0]).exists())
        found = fitted.explain(query[0] if is_file else _typed(query, fitted.features), row)
    if as_json:
        terminal.print_json(found.to_dict())
    else:
        _print(found, fitted.train.target.name)


def _typed(pairs: list[str], features: list[str]) -> dict[str, str]:
    from knnlab.io.table import name_key

    values = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"{pair!r} is not NAME=VALUE. Give one file, or each column's value.")
        if name_key(name) not in map(name_key, features):
            raise UserError(f"the model has no feature {name!r}. {suggest(name, features)}")
        if name in values:
            raise UserError(f"{name!r} is given twice. Keep one.")
        values[name] = value
    return values


def _print(found: "Explanation", target: str) -> None:
    say((f"{target} = {_cell(found.prediction)}", "bold green"))
    say(found.arithmetic, prose=True)
    if found.flags:
        say(("Doubts: ", "yellow"), "; ".join(found.flags), prose=True)
    say()
    shown = found.neighbors[:_NEIGHBOURS]
    names = sorted(found.values, key=lambda name: -found.distance_shares[name])
    rows = [["query", "", "", "", *(_cell(found.values[name]) for name in names)]]
    for n in shown:
        values = map(_cell, (n.target, *(n.values[name] for name in names)))
        rows.append([str(n.row), number(n.distance), _share(n.weight), *values])
    columns = terminal.print_table(
        ["data row", "distance", "weight", target, *names], rows, "rrrr", "bold"
    )
    say(("Data rows count from 0, below the header.", "dim"))
    terminal.say_hidden(neighbour=len(found.neighbors) - len(shown), column=columns)
    say()
    if shares := _largest(found.distance_shares, "{:.0%}", 0.005):
        say(("The distance comes from: ", "bold"), shares, prose=True)
    if found.column_weights:
        say(("Column weights: ", "bold"), _largest(found.column_weights, "{:.3g}", 0), prose=True)


def _largest(numbers: dict[str, float], form: str, least: float) -> str:
    ranked = sorted((name for name in numbers if numbers[name] >= least), key=lambda n: -numbers[n])
    rest = f" and {len(ranked) - _LISTED:,} more" if len(ranked) > _LISTED else ""
    return ", ".join(f"{name} {form.format(numbers[name])}" for name in ranked[:_LISTED]) + rest


def _share(weight: float | None) -> str:
    return "-" if weight is None else f"{weight:.1%}"


def _cell(value: Any) -> str:
    return "?" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
