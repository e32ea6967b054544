"""Results go to stdout; progress, notices and errors to stderr. Users' text is never markup."""

import io
import json
import logging
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout
from itertools import accumulate
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from knnlab.errors import count

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_PIPE_WIDTH = 200

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def text(value: object, style: str = "") -> Text:
    """With control characters spelt out, so that a cell cannot steer the terminal."""
    return Text(_CONTROL.sub(lambda found: repr(found[0])[1:-1], str(value)), style)


def say(*parts: str | tuple[str, str], prose: bool = False) -> None:
    """One line on stdout, from texts and (text, style) pairs.

    Only `prose` is wrapped at words, so that paths, links and commands can be copied whole.
    """
    line = Text.assemble(*(text(p) if isinstance(p, str) else text(*p) for p in parts))
    out.print(line, soft_wrap=not (prose and out.is_terminal))


def notice(message: str) -> None:
    err.print(Text.assemble(("note: ", "yellow"), text(message)), soft_wrap=not err.is_terminal)


def error(message: str) -> None:
    err.print(Text.assemble(("error: ", "bold red"), text(message)))


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False, indent=2 if sys.stdout.isatty() else None))


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], align: str, first: str = ""
) -> int:
    """Returns the number of columns that had no room. `first` is the first row's style.

    `align` has an l or an r for each column that must be shown. Others follow as far as they fit.
    """
    widths = _widths(header, rows)
    room = out.width if out.is_terminal else _PIPE_WIDTH
    shown = max(len(align), sum(total - 2 <= room for total in accumulate(widths)))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name, side in zip(header[:shown], align.ljust(shown, "r"), strict=True):
        table.add_column(text(name), justify="right" if side == "r" else "left", overflow="fold")
    for index, row in enumerate(rows):
        table.add_row(*map(text, row[:shown]), style=None if index else first)
    if not out.is_terminal:
        out.width = sum(widths)  # so that no cell is folded
    out.print(table, soft_wrap=False)
    return len(header) - shown


def would_fold(header: Sequence[str], rows: Sequence[Sequence[object]], columns: int) -> bool:
    """Whether the terminal is too narrow for a table's first `columns`."""
    return out.is_terminal and sum(_widths(header, rows)[:columns]) - 2 > out.width


def _widths(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[int]:
    return [max(len(str(cell)) for cell in cells) + 2 for cells in zip(header, *rows, strict=True)]


def say_hidden(**counts: int) -> None:
    """What a table left out, by noun."""
    if more := " and ".join(count(n, f"more {noun}") for noun, n in counts.items() if n):
        say((f"--json has {more}", "dim"))


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:#.{digits}g}"


@contextmanager
def working() -> Iterator[Callable[[int, int], None]]:
    """Gives a progress callback. Meanwhile, what plugins print stays out of the results."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = "searches", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=err, transient=True)
    task = bar.add_task("")

    def advance(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if err.is_terminal:
            (bar.start if done < total else bar.stop)()

    try:
        with redirect_stdout(sys.stderr):
            yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


@contextmanager
def counting(noun: str, shown: bool) -> Iterator[Callable[[int], None]]:
    """As `working`, for a count whose end is not known."""
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = f"{{task.completed:,}} {noun}", BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=err, transient=True)
    task = bar.add_task("", total=None)
    with redirect_stdout(sys.stderr), bar if shown and err.is_terminal else nullcontext():
        yield lambda done: bar.update(task, completed=done)


def prepare_streams() -> None:
    """A character that a redirected stream's encoding lacks is spelt out, as in \\u0141."""
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def announce_compilation() -> None:
    class Once(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            logger.removeHandler(self)
            err.print("Compiling. Later runs reuse this, except for your own plugins.", style="dim")

    logger = logging.getLogger("knnlab.compile")
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.addHandler(Once())
