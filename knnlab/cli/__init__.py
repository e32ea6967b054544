"""The `knnlab` command. Each subcommand imports what it needs when it runs, so help is instant."""

import atexit
import gc
import os
import signal
import sys
from typing import Annotated

import typer

from knnlab import __version__
from knnlab.cli import explain, init, plugins, predict, run, terminal, ui
from knnlab.errors import PluginError, UserError
from knnlab.notices import collecting

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(init.init)
app.command()(run.run)
app.command()(ui.ui)
app.command()(predict.predict)
app.command()(explain.explain)
app.command()(predict.neighbors)
app.command()(plugins.plugins)
app.command()(plugins.schema)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"knnlab {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show it.")] = False,
) -> None:
    """Exact, fast and explainable k-nearest-neighbour experiments.

    Start with `knnlab init data.csv --target COLUMN`, then `knnlab run` the spec that it writes.
    """


def _skip_last_collections() -> None:
    """Only a user's plugin can need the collections at exit, to flush a file that it left open."""
    discovery = sys.modules.get("knnlab.plugins.discovery")
    if not (discovery and discovery.has_run_outside_code()):
        gc.freeze()


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that runs are closed
    # Arrow's allocator would reserve 1 GiB at once, all of which counts against `ulimit -d`.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    # MLflow and Numba import many objects that never die, and each full collection walks them all.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(_skip_last_collections)
    terminal.prepare_streams()
    terminal.announce_compilation()
    try:
        with collecting(terminal.notice):
            app(prog_name="knnlab")
    except (UserError, PluginError) as error:
        terminal.error(str(error))
        sys.exit(2 if isinstance(error, UserError) else 1)
    except MemoryError as error:
        terminal.error(f"out of memory. {error} Use fewer rows or columns, or a larger machine.")
        sys.exit(1)
