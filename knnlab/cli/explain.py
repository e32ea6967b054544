"""`knnlab explain`."""

import os
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from knnlab.cli import terminal
from knnlab.cli.files import table_files
from knnlab.cli.options import AsJson, Loader, ModelName, TrackingUri
from knnlab.cli.predict import open_model
from knnlab.cli.terminal import number, say
from knnlab.errors import UserError, listing, suggest

if TYPE_CHECKING:
    from knnlab.model.explain import Explanation, Neighbor

_NEIGHBOURS = 15  # in the table; --json has them all
_ADJUSTED = 5  # neighbours whose adjustments are spelt out
_STEPS = 3  # adjustments that are named for each
_WIDEST = 60  # characters of a cell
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
        is_table = any(map(os.path.exists, query))  # `Path.exists` raises for a long text
        data = table_files(query) if is_table else _typed(query, fitted.features)
        found = fitted.explain(data, row)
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
            raise UserError(
                f"there is no file {pair!r}. To type a row, give each feature as NAME=VALUE: "
                f"{listing(features)}."
            )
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
        say(("Flags: ", "yellow"), "; ".join(found.flags), prose=True)
    say()
    _print_neighbours(found, target)
    say()
    if found.additive_prediction is not None:
        _print_adjustments(found)
        say()
    if shares := _largest(found.distance_shares, "{:.0%}", 0.005):
        say(("The distance comes from: ", "bold"), shares, prose=True)
    if found.column_weights:
        say(("Column weights: ", "bold"), _largest(found.column_weights, "{:.3g}", 0), prose=True)


def _print_neighbours(found: "Explanation", target: str) -> None:
    """The heaviest, nearest first."""
    heaviest = _heaviest(found, _NEIGHBOURS)
    shown = [neighbour for neighbour in found.neighbors if neighbour in heaviest]
    names = sorted(found.values, key=lambda name: -found.distance_shares[name])
    columns = {"data row": [str(n.row) for n in shown]}
    if shown[0].id is not None:
        columns["id"] = [_cell(n.id) for n in shown]
    columns["distance"] = [number(n.distance) for n in shown]
    columns["weight"] = ["-" if n.weight is None else f"{n.weight:.1%}" for n in shown]
    header, cells = [*columns, target], [*columns.values(), [_cell(n.target) for n in shown]]
    if isinstance(found.additive_prediction, float):
        header.append("adjusted")
        cells.append([number(n.adjusted_target) for n in shown])
    rows = [["query", *[""] * (len(header) - 1), *(_cell(found.values[name]) for name in names)]]
    for neighbour, *own in zip(shown, *cells, strict=True):
        rows.append([*own, *(_cell(neighbour.values[name]) for name in names)])
    hidden = terminal.print_table([*header, *names], rows, "r" * len(header), "bold")
    say(("Data rows count from 0, below the header.", "dim"))
    terminal.say_hidden(neighbour=len(found.neighbors) - len(shown), column=hidden)


def _print_adjustments(found: "Explanation") -> None:
    alone, final, unit = found.additive_prediction, found.prediction, ""
    if found.probabilities:
        label = str(found.prediction)
        alone, final = alone[label], found.probabilities[label]
        unit = f", in the probability of {label}"
    say((f"The heaviest neighbours, adjusted for how they differ from the query{unit}:", "bold"))
    for neighbour in _heaviest(found, _ADJUSTED):
        name = f"row {neighbour.row}" if neighbour.id is None else _cell(neighbour.id)
        say(f"  {name}: ", "; ".join([_cell(neighbour.target), *_steps(neighbour)]), prose=True)
    line = f"The additive model alone gives {number(alone)}"
    if isinstance(final, float):
        line += f", and the neighbours add {_signed(final - alone)}"
    say(line + ".")


def _steps(neighbour: "Neighbor") -> list[str]:
    """Its largest adjustments, the rest as one, and what they come to."""
    amounts = neighbour.adjustments
    names = sorted(filter(amounts.__getitem__, amounts), key=lambda name: -abs(amounts[name]))
    steps = [f"{_signed(amounts[name])} for {name}" for name in names[:_STEPS]]
    if rest := names[_STEPS:]:
        steps.append(f"{_signed(sum(amounts[name] for name in rest))} for {len(rest)} more")
    if isinstance(neighbour.adjusted_target, float):
        steps.append(f"counts as {number(neighbour.adjusted_target)}")
    return steps


def _heaviest(found: "Explanation", most: int) -> list["Neighbor"]:
    return sorted(found.neighbors, key=lambda neighbour: -abs(neighbour.weight or 0))[:most]


def _signed(amount: float) -> str:
    return ("-" if amount < 0 else "+") + number(abs(amount), 3)


def _largest(numbers: dict[str, float], form: str, least: float) -> str:
    ranked = sorted((name for name in numbers if numbers[name] >= least), key=lambda n: -numbers[n])
    rest = f" and {len(ranked) - _LISTED:,} more" if len(ranked) > _LISTED else ""
    return ", ".join(f"{name} {form.format(numbers[name])}" for name in ranked[:_LISTED]) + rest


def _cell(value: Any) -> str:
    if value is None:
        return "?"
    if isinstance(value, list):
        return f"[{len(value):,} numbers]"
    text = f"{value:.10g}" if isinstance(value, float) else " ".join(str(value).split())
    return text if len(text) <= _WIDEST else text[: _WIDEST - 1] + "…"
