"""Write tables and files: whole or not at all, and so that a spreadsheet keeps text as text."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
    header = _cells(pa.array(table.column_names, pa.string()), "the header")
    file.write(",".join(header.to_pylist()).encode() + b"\n")
    columns = [
        _cells(c, f"column {n!r}") for n, c in zip(table.column_names, table.columns, strict=True)
    ]
    for batch in pa.table(columns, names=table.column_names).to_batches(1 << 16):
        if batch.num_rows:
            lines = pc.binary_join_element_wise(*batch.columns, ",")
            text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0]
            file.write(text.as_buffer().to_pybytes() + b"\n")


def _cells(column: Any, what: str) -> Any:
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
        cells = count(pc.sum(found).as_py(), "cell")
        notice(f"Put ' before {cells} in {what} that a spreadsheet would run as a formula.")
    # A semicolon or tab is quoted too, since some spreadsheets split there.
    if pc.any(pc.match_substring_regex(different, '[,";\t\r\n]')).as_py():
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
        text = pc.if_else(pc.match_substring_regex(text, '[,";\t\r\n]'), quoted, text)
    return text
