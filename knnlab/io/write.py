"""Write tables and files: whole or not at all, and so that a spreadsheet keeps text as text."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc

from knnlab.errors import UserError, count
from knnlab.notices import notice

_FORMULA = r"^\s*[=+@-]|^[\t\r]"
_HARMLESS = r"^\s*[+-]?[$€£]?(\.?\d[\d.,' ]*([eE][+-]?\d+)?[%€\pL]{0,3}|-*)\s*$"  # -3.5, +, --


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """What is written appears at `path` only once the block has ended well."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}.") from None
    finally:
        with suppress(OSError):
            partial.unlink()


def write_csv(table: Any, file: BinaryIO) -> None:
    """Write a `pyarrow.Table` as UTF-8, quoting only the cells that need it."""
    write_csv_chunks([table], file)


def write_csv_chunks(tables: Iterable[Any], file: BinaryIO) -> None:
    """Write tables with the same columns as one, each before the next is asked for."""
    defused: Counter[str] = Counter()
    for number, table in enumerate(tables):
        if number == 0:
            header = _cells(pa.array(table.column_names, pa.string()), "the header", defused)
            file.write(",".join(header.to_pylist()).encode() + b"\n")
        for batch in table.to_batches(1 << 16):
            named = zip(table.column_names, batch.columns, strict=True)
            _write_lines([_cells(c, f"column {name!r}", defused) for name, c in named], file)
    for where, cells in defused.items():
        notice(
            f"Put ' before {count(cells, 'cell')} in {where} that a spreadsheet would run as a "
            "formula."
        )


def write_parquet_chunks(tables: Iterable[Any], file: BinaryIO) -> None:
    """Write tables with the same columns as one. The first one sets the columns' types."""
    import pyarrow.parquet

    tables = iter(tables)
    first = next(tables)
    # A column that starts empty has no type yet, and text can hold whatever follows.
    schema = pa.schema(
        [f.with_type(pa.string()) if pa.types.is_null(f.type) else f for f in first.schema]
    )
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for table in chain([first], tables):
            try:
                writer.write_table(table.cast(schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise UserError(
                    f"a column changes its type partway, which Parquet cannot hold: {error}. "
                    "Write a .csv file."
                ) from None


def _write_lines(columns: list[Any], file: BinaryIO) -> None:
    lines = pc.binary_join_element_wise(*columns, ",")
    if len(lines):
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0]
        file.write(text.as_buffer().to_pybytes() + b"\n")


def _cells(column: Any, where: str, defused: Counter[str]) -> Any:
    """A column as CSV text. `defused` counts the cells that a spreadsheet would have run."""
    if pa.types.is_nested(column.type) or pa.types.is_binary(column.type):
        column = pa.array([v if v is None else str(v) for v in column.to_pylist()], pa.string())
    text = column.cast(pa.string()).fill_null("")
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return text
    different = pc.unique(text)
    risky = different.filter(pc.match_substring_regex(different, _FORMULA))
    if len(risky := risky.filter(pc.invert(pc.match_substring_regex(risky, _HARMLESS)))):
        found = pc.is_in(text, risky)
        text = pc.if_else(found, pc.binary_join_element_wise("'", text, ""), text)
        defused[where] += pc.sum(found).as_py()
    # A semicolon or tab is quoted too, since some spreadsheets split there.
    if pc.any(pc.match_substring_regex(different, '[,";\t\r\n]')).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(pc.match_substring_regex(text, '[,";\t\r\n]'), quoted, text)
    return text
