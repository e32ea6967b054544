"""`knnlab predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import knnlab
from knnlab.cli import terminal
from knnlab.cli.options import Loader, ModelName, TrackingUri
from knnlab.errors import UserError, count
from knnlab.notices import notice

if TYPE_CHECKING:
    from knnlab.model.model import Model


def open_model(model: str, loader: str | None, tracking_uri: str | None) -> "Model":
    from knnlab.spec.document import parse

    fitted = knnlab.load(model, tracking_uri)
    if loader:
        fitted.use_loader(parse(loader, "--loader"))
    return fitted


def predict(
    model: ModelName,
    table: Annotated[Path, Argument(help="The rows to predict.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .csv or .parquet file. Default: stdout.")
    ] = None,
    interval: Annotated[
        float | None, Option(help="Add bounds that hold this share of true values, such as 0.9.")
    ] = None,
    loader: Loader = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Write a table's rows with a prediction for each."""
    import pyarrow.parquet

    from knnlab.io.write import whole_file, write_csv

    if output and (
        output.is_dir() or output.suffix.lower() not in (".csv", ".txt", ".parquet", "")
    ):
        raise UserError(f"cannot write {output}: give a .csv or a .parquet file.")
    if output and output.resolve() == table.resolve():
        raise UserError(f"{output} is the input. Write the predictions to another file.")
    with terminal.working():
        fitted = open_model(model, loader, tracking_uri)
        rows = fitted.read(table)
        added = fitted.columns_for(rows, interval)
    if flagged := int((added["flags"] != "").sum()):
        notice(f"The column `flags` gives reasons to doubt {count(flagged, 'prediction')}.")
    joined = _joined(rows.table.written(), added)
    if output is None:
        write_csv(joined, sys.stdout.buffer)
        return
    with whole_file(output) as file:
        parquet = output.suffix.lower() == ".parquet"
        (pyarrow.parquet.write_table if parquet else write_csv)(joined, file)
    terminal.err.print(terminal.text(f"Wrote {count(len(rows), 'prediction')} to {output}."))


def _joined(written: Any, added: dict[str, Any]) -> Any:
    import pyarrow as pa

    names = written.column_names
    for index, name in enumerate(names):
        if name in added:
            while names[index] in added or names.count(names[index]) > 1:
                names[index] = f"input_{names[index]}"
            notice(f"The input's own column {name!r} is written as {names[index]!r}.")
    return pa.table([*written.columns, *map(pa.array, added.values())], [*names, *added])
