"""Run a loader, and put together the parts that it yields."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from threading import Lock
from types import GeneratorType
from typing import Any

import numpy as np
import pyarrow as pa

from knnlab.errors import PluginError, UserError, suggest
from knnlab.io.column import has_fraction
from knnlab.io.frames import Grid
from knnlab.io.limits import check_values
from knnlab.io.numbers import plain_numbers
from knnlab.io.numerals import joined_chunks
from knnlab.io.table import Cells
from knnlab.notices import collecting
from knnlab.plugins.plugin import Step

# About what a value takes while it is read and typed, by what holds it.
_BYTES_IN_ARROW, _BYTES_IN_LIST = 24, 100
_HEAD = 10_000  # rows that stay text, since guesses about the header and the notation read them
_MOST_THREADS = 8


class _Parser:
    """Calls the parts that are functions, and has columns of plain fractions parsed as numbers.

    Whole numbers stay text, since only that tells the code 007 from 7. Which parts end up as
    numbers depends on the threads' timing, but no value does.
    """

    def __init__(self, loader: Step, typed: bool) -> None:
        self.loader = loader
        self.numbers: Sequence[int] | None = None if typed else ()  # None until they are chosen
        self.decimal = "."
        self.rows = 0

    def parsed(self, parts: Iterator[Cells]) -> Iterator[Cells]:
        """The parts in order. The next few are parsed meanwhile, on other threads."""
        threads = min(pa.cpu_count(), _MOST_THREADS)
        pending: deque[Future[Cells]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for part in parts:
                if not callable(part.table):
                    while pending:
                        yield pending.popleft().result()
                    yield part
                    continue
                pending.append(pool.submit(self._parse, part))
                if len(pending) > threads:
                    yield self._counted(pending.popleft().result())
            yield from (future.result() for future in pending)

    def _parse(self, part: Cells) -> Cells:
        numbers = self.numbers or ()
        table = self.loader.guard(part.table, numbers, self.decimal if numbers else ".")
        if table is None:  # so give up the columns that held something else
            table = self.loader.guard(part.table)
            self.numbers = [i for i in numbers if plain_numbers(table[i], self.decimal) is not None]
        return replace(part, table=table)

    def _counted(self, part: Cells) -> Cells:
        """Once enough rows are text, the last of them show which columns to parse as numbers."""
        self.rows += len(part.table)
        if self.numbers is None and self.rows > _HEAD:
            sample = part.table[-100:].columns
            found = {mark: _fractions(sample, mark) for mark in part.decimal or ".,"}
            self.decimal, self.numbers = max(found.items(), key=lambda item: len(item[1]))
        return part


def _fractions(columns: list[Any], mark: str) -> list[int]:
    numbers = (plain_numbers(cells, mark) for cells in columns)
    return [i for i, values in enumerate(numbers) if values is not None and has_fraction(values)]


def read_parts(path: Path, loader: Step) -> Iterator[Cells]:
    """What a loader returns, or each part that it yields. There is at least one."""
    return _Parser(loader, typed=False).parsed(_loaded(path, loader))


def read_whole(path: Path, loader: Step, typed: bool = True) -> Cells:
    """All the parts as one, within the limit on a table that is held whole."""
    version = _version(path)
    parser = _Parser(loader, typed and version is not None)
    parts, values = [], 0
    for part in parser.parsed(_loaded(path, loader)):
        parts.append(part)
        in_list = isinstance(part.table, list)
        if len(parts) > 1:
            values += sum(map(len, part.table)) if in_list else _count_values(part.table)
        check_values(part.size, _BYTES_IN_LIST if in_list else 8)
        check_values(values, _BYTES_IN_LIST if in_list else _BYTES_IN_ARROW)
    first, tables = parts[0], [part.table for part in parts]
    if len(parts) == 1:
        return first
    with blaming(loader):
        if isinstance(first.table, list):
            table: Any = [row for rows in tables for row in rows]
        elif typed and parser.rows:
            table = _with_numerals(tables, parser.decimal, partial(_reread, path, loader, version))
        else:
            tables = [t if isinstance(t, pa.Table) else pa.table(t) for t in tables]
            table = pa.concat_tables(tables)
    lines = [part.lines for part in parts if part.lines is not None]
    return replace(
        first,
        table=table,
        lines=np.concatenate(lines).astype(np.int64, copy=False) if lines else None,
        missing=first.missing if all(part.missing == first.missing for part in parts) else None,
        set_aside=[line for part in parts for line in part.set_aside],
    )


def _count_values(table: Any) -> int:
    return int(np.prod(getattr(table, "shape", 0)))


def _with_numerals(tables: list[Any], decimal: str, reread: Callable[[], Any]) -> Grid:
    lock, reread = Lock(), cache(reread)

    def text(index: int) -> Any:
        with lock:  # columns are typed on several threads
            return reread().column(index)

    def column(index: int) -> Any:
        chunks = [chunk for table in tables for chunk in table.column(index).chunks]
        return joined_chunks(chunks, decimal, partial(text, index))

    return Grid(None, list(map(column, range(tables[0].num_columns))))


def _reread(path: Path, loader: Step, version: tuple[int, int] | None) -> Any:
    if _version(path) != version:
        raise UserError(f"{path.name} changed while it was being read. Try again.")
    with collecting():  # its notices have been given
        return read_whole(path, loader, typed=False).table


def _version(path: Path) -> tuple[int, int] | None:
    """What shows whether a file has changed. None if it cannot be read twice, as a pipe cannot."""
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None


def _loaded(path: Path, loader: Step) -> Iterator[Cells]:
    try:
        result = loader(path)
        parts = result if isinstance(result, GeneratorType) else iter([result])
        part = loader.guard(next, parts, [])
        while part is not parts:
            yield part if isinstance(part, Cells) else Cells(part)
            part = loader.guard(next, parts, parts)
    except PluginError as error:
        if isinstance(error.__cause__, OSError) and (why := _unreadable(path)):
            raise UserError(f"cannot read {path}: {why}") from None
        raise


@contextmanager
def blaming(loader: Step) -> Iterator[None]:
    try:
        yield
    except (TypeError, pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise PluginError(
            f"{loader.plugin} did not return a table: {error}. "
            "Return a dict of columns, or anything else that pyarrow.table() accepts."
        ) from None


def _unreadable(path: Path) -> str | None:
    try:
        path.open("rb").close()
    except FileNotFoundError:
        hint = suggest(path.name, sorted(other.name for other in path.parent.glob("*.*")))
        return f"there is no such file. {hint if hint.startswith('Did') else ''}".rstrip()
    except OSError as error:
        return f"{(error.strerror or str(error)).lower()}."
    return None
