"""Parquet: one file, or a folder of them as Spark, Dask and pandas write it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from knnlab import Cells, UserError
from knnlab_builtins.loaders.options import Dates, Mark, Words

_PART = 1 << 22  # values


@dataclass(frozen=True)
class _File:
    path: Path
    partition: dict[str, Any]  # the values that folders such as `year=2024` give its rows
    schema: Any
    rows: int
    values: int


def parquet(
    path: Path,
    *,
    decimal: Mark | None = None,
    dates: Dates | None = None,
    missing: Words | None = None,
) -> Iterator[Cells]:
    """A Parquet file, or a folder of them."""
    import pyarrow as pa

    path.stat()  # a missing file is knnlab's to report
    try:
        schema, files = _contents(path)
        size = sum(file.values for file in files)
        for table in _tables(schema, files):
            yield Cells(table, decimal=decimal, dates=dates, missing=missing, size=size)
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise UserError(f"{path.name} cannot be read as Parquet: {error}") from None


def _contents(path: Path) -> tuple[Any, list[_File]]:
    """The columns of all the files together, and the files in order."""
    import pyarrow as pa

    if not path.is_dir():
        file = _described(path, {})
        return file.schema, [file]
    from pyarrow.dataset import dataset, get_partition_keys

    folder = dataset(path.absolute(), partitioning="hive")
    found = sorted(folder.get_fragments(), key=lambda fragment: _in_counting_order(fragment.path))
    files = [_described(Path(f.path), get_partition_keys(f.partition_expression)) for f in found]
    schema = pa.unify_schemas([file.schema for file in files], promote_options="permissive")
    for name in dict.fromkeys(name for file in files for name in file.partition):
        if name not in schema.names:
            schema = schema.append(folder.schema.field(name))
    return schema, files


def _described(path: Path, partition: dict[str, Any]) -> _File:
    with _opened(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        values = sum(g.column(i).num_values for g in groups for i in range(g.num_columns))
        return _File(path, partition, file.schema_arrow, file.metadata.num_rows, values)


def _opened(path: Path) -> Any:
    import pyarrow.parquet

    # In nanoseconds, Spark's INT96 timestamps would wrap around after the year 2262.
    return pyarrow.parquet.ParquetFile(
        path.absolute(), buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
    )


def _in_counting_order(name: str) -> list[Any]:
    """A sort key that puts part.2 before part.10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _tables(schema: Any, files: list[_File]) -> Iterator[Any]:
    """The rows in parts, each with every column of the `schema`."""
    import pyarrow as pa

    if not any(file.rows for file in files):
        yield schema.empty_table()
    for file in files:
        with _opened(file.path) as content:
            for batch in content.iter_batches(max(1, _PART * file.rows // max(1, file.values))):
                same = batch.schema.equals(schema)
                columns = batch.columns if same else [_column(batch, f, file) for f in schema]
                yield pa.table(columns, schema=schema)


def _column(batch: Any, field: Any, file: _File) -> Any:
    """A column that the file lacks holds what its folder's name says, or else is empty."""
    import pyarrow as pa

    if field.name in batch.schema.names:
        return batch[field.name].cast(field.type)
    if field.name in file.partition:
        return pa.repeat(file.partition[field.name], len(batch)).cast(field.type)
    return pa.nulls(len(batch), field.type)
