"""`knnlab predict` and `knnlab neighbors`: the commands that write a table."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import knnlab
from knnlab.cli import terminal
from knnlab.cli.files import Files, table_files
from knnlab.cli.options import Loader, ModelName, TrackingUri
from knnlab.errors import UserError, count
from knnlab.notices import notice

if TYPE_CHECKING:
    from knnlab.model.model import Model

_TABLE_SUFFIXES = ".csv", ".tsv", ".gz", ".xlsx", ".parquet", ".npy"

Output = Annotated[
    Path | None, Option("--output", "-o", help="A .csv or .parquet file. Default: stdout.")
]


def predict(
    model: ModelName,
    table: Annotated[
        list[str] | None, Argument(help="The rows to predict: a file, or several side by side.")
    ] = None,
    output: Output = None,
    interval: Annotated[
        float | None, Option(help="Add bounds that hold this share of true values, such as 0.9.")
    ] = None,
    held_out: Annotated[
        bool, Option("--held-out", help="Predict the training rows, each without its own fold.")
    ] = False,
    loader: Loader = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Write a table's rows with a prediction for each."""
    if held_out == bool(table):
        raise UserError("give either a table to predict, or --held-out for the training rows.")
    files = table_files(table) if table else None
    _check_output(output, files)
    with terminal.working():
        fitted = open_model(model, loader, tracking_uri)
    if files:
        parts = _predicted(fitted, files, interval, with_vectors=_is_parquet(output))
    else:
        parts = _held_out(fitted, interval)
    _write(parts, output, "prediction")


def neighbors(
    model: ModelName,
    table: Annotated[
        list[str] | None, Argument(help="Default: the training rows, each with itself left out.")
    ] = None,
    output: Output = None,
    loader: Loader = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Write the neighbours of a table's rows, one to a line."""
    from knnlab.model.export import neighbour_tables

    files = table_files(table) if table else None
    _check_output(output, files)
    with terminal.working():
        fitted = open_model(model, loader, tracking_uri)
    _write(neighbour_tables(fitted, files), output, "neighbour")


def open_model(model: str, loader: str | None, tracking_uri: str | None) -> "Model":
    from knnlab.spec.document import parse

    if model.lower().endswith(_TABLE_SUFFIXES) and Path(model).is_file():
        raise UserError(f"{model} is a table. Name the model first, and then the table.")
    fitted = knnlab.load(model, tracking_uri)
    if loader:
        fitted.use_loader(parse(loader, "--loader"))
    return fitted


def _check_output(output: Path | None, files: Files | None) -> None:
    if output is None:
        return
    if output.is_dir() or output.suffix.lower() not in (".csv", ".txt", ".parquet", ""):
        raise UserError(f"cannot write {output}: give a .csv or a .parquet file.")
    inputs = files.values() if isinstance(files, dict) else [files]
    if any(path and path.resolve() == output.resolve() for path in inputs):
        raise UserError(f"{output} is the input. Write to another file.")


def _is_parquet(output: Path | None) -> bool:
    return output is not None and output.suffix.lower() == ".parquet"


def _predicted(
    model: "Model", files: Files, interval: float | None, with_vectors: bool
) -> Iterator[Any]:
    """The table's own columns, then the predictions. As text, a vector would take kilobytes."""
    from knnlab.io.table import name_key
    from knnlab.model.flags import TRAINING_ROW

    vectors = {name_key(c.name) for c in model.train.features if c.kind == "vector"}
    flagged = repeated = 0
    for rows in model.read_chunks(files):
        added, written = model.columns_for(rows, interval), rows.table.written()
        flags = added["flags"][added["flags"] != ""]
        flagged += len(flags)
        repeated += sum(TRAINING_ROW in text for text in flags)
        given = list(zip(written.column_names, written.columns, strict=True))
        if not with_vectors:
            given = [(name, cells) for name, cells in given if name_key(name) not in vectors]
        yield _joined(given, added)
    if flagged:
        notice(f"The column `flags` gives reasons to doubt {count(flagged, 'prediction')}.")
    if repeated:
        notice(
            f"The model was trained on {count(repeated, 'row')} of this table, and so has seen "
            "their targets. `knnlab predict MODEL --held-out` predicts training rows fairly."
        )


def _held_out(model: "Model", interval: float | None) -> Iterator[Any]:
    yield _joined(*model.held_out_columns(interval))


def _joined(given: list[tuple[str, Any]], added: dict[str, Any]) -> Any:
    import pyarrow as pa

    from knnlab.model.model import side_by_side

    columns = side_by_side(given, added)
    for (name, _), written in zip(given, columns, strict=False):
        if written != name:
            notice(f"The input's own column {name!r} is written as {written!r}.")
    return pa.table(columns)


def _write(parts: Iterable[Any], output: Path | None, noun: str) -> None:
    """Write each part before the next is worked out, so that memory does not grow with the rows."""
    from knnlab.io.write import whole_file, write_csv_chunks, write_parquet_chunks

    written, stdout = 0, sys.stdout.buffer
    with terminal.counting(f"{noun}s", shown=bool(output) or not stdout.isatty()) as advance:

        def counted() -> Iterator[Any]:
            nonlocal written
            for part in parts:
                yield part
                written += len(part)
                advance(written)

        if output is None:
            write_csv_chunks(counted(), stdout)
            return
        write = write_parquet_chunks if _is_parquet(output) else write_csv_chunks
        with whole_file(output) as file:
            write(counted(), file)
    terminal.err.print(terminal.text(f"Wrote {count(written, noun)} to {output}."))
