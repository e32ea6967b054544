"""Tables and charts as plain values, which macros.html turns into markup."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from knnlab.arrays import Array
from knnlab.report.names import short_names

BLANK = "–"  # in place of an undefined score
_SUFFIXES = (1e12, "T"), (1e9, "B"), (1e6, "M")
# The least width in pixels of a plot in each of the style sheet's three ranges.
_PLOT_WIDTHS = {"small": 200, "medium": 380, "large": 700}
_CHARACTER = 7.5  # pixels that one character of a tick's label may take
_OVERHANG = 20  # pixels that a label may reach past the end of its axis


class Mark(NamedTuple):
    """One shape in a chart or a cell."""

    style: str  # CSS classes
    path: str  # SVG path data, in a square from 0 to 100 that is stretched to fit
    hint: str = ""  # shown under the pointer


DIAGONAL = Mark("dashed", "M0 100L100 0")


class Cell(NamedTuple):
    text: str = ""
    style: str = ""
    aside: str = ""  # follows the text, in grey
    marks: Sequence[Mark] = ()
    shade: float = 0  # the strength of its background, from 0 to 1
    hint: str = ""  # the whole of a text that was shortened


class Row(NamedTuple):
    cells: Sequence[Cell]
    style: str = ""


class Table(NamedTuple):
    head: Sequence[Cell]
    rows: Sequence[Row]
    caption: str = ""
    style: str = ""


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    log: bool = False

    def __call__(self, values: ArrayLike) -> Array:
        """Where `values` lie, in percent of the axis. Those far outside it are clipped."""
        warp = np.log if self.log else np.asarray
        low, high = warp(self.low), warp(self.high)
        return np.asarray(np.clip(100 * (warp(values) - low) / (high - low), -1e4, 1e4))

    @property
    def placed(self) -> list[tuple[float, str]]:
        """Each tick's place in percent, and its label."""
        return [(round(float(self(tick)), 2), text) for tick, text in self.ticks.items()]

    @property
    def spaced(self) -> list[tuple[float, str, str]]:
        """For a horizontal axis: the same, with the widths of plot at which each label has room."""
        placed = self.placed
        shown = {name: _with_room(placed, width) for name, width in _PLOT_WIDTHS.items()}
        widths = [[name for name in shown if tick in shown[name]] for tick in placed]
        return [
            (*tick, " ".join(names)) for tick, names in zip(placed, widths, strict=True) if names
        ]


class Chart(NamedTuple):
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    caption: str
    legend: Sequence[Cell] = ()


def axis(title: str, values: ArrayLike, whole: bool = False, margin: float = 0.04) -> Axis:
    """A linear axis around the finite `values`, with ticks at round numbers."""
    finite = np.asarray(values, float)[np.isfinite(values)]
    low, high = float(finite.min()), float(finite.max())
    if high - low <= 1e-12 * abs(high):
        low, high = low - (abs(low) or 1) / 20, high + (abs(high) or 1) / 20
    low, high = low - margin * (high - low), high + margin * (high - low)
    step = _round_step((high - low) / 8)
    if whole:
        step = max(step, 1)
    unit, suffix = next(((unit, s) for unit, s in _SUFFIXES if step >= unit / 10), (1, ""))
    show = figures(step / unit, digits=1)
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    ticks = {n * step: show(n * step / unit) + suffix if n else "0" for n in multiples}
    return Axis(title, low, high, ticks)


def _with_room(ticks: list[tuple[float, str]], width: int) -> list[tuple[float, str]]:
    """The ticks whose labels fit side by side, working outwards from 0 or else from the first."""
    room = _CHARACTER * max((len(text) for _, text in ticks), default=0)
    origin = next((at for at, text in ticks if text == "0"), 0)
    kept: list[tuple[float, str]] = []
    for at, text in sorted(ticks, key=lambda tick: abs(tick[0] - origin)):
        is_apart = all(abs(at - other) * width / 100 >= room + _CHARACTER for other, _ in kept)
        if is_apart and at * width / 100 + room / 2 <= width + _OVERHANG:
            kept.append((at, text))
    return kept


def share_axis(title: str) -> Axis:
    """An axis from 0% to 100%."""
    return Axis(title, -0.02, 1.02, {n / 4: f"{25 * n}%" for n in range(5)})


def _round_step(least: float) -> float:
    """The first of 1, 2 or 5 times a power of ten that is not below `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(n * power for n in (1, 2, 5, 10) if n * power >= least)


def line(xs: ArrayLike, ys: ArrayLike) -> str:
    """A path through points given in percent from the lower left. A NaN leaves a gap."""
    parts, drawing = [], False
    for x, y in zip(np.asarray(xs).tolist(), np.asarray(ys).tolist(), strict=True):
        if not math.isnan(y):
            # A stretch starts with a stroke of no length, so that a lone point shows.
            parts.append(f"L{x:.2f} {100 - y:.2f}" if drawing else f"M{x:.2f} {100 - y:.2f}h0")
        drawing = not math.isnan(y)
    return "".join(parts)


def dots(xs: Array, ys: Array) -> str:
    """A path of strokes without length, which round ends turn into dots."""
    pairs = zip(xs.tolist(), ys.tolist(), strict=True)
    return "".join(f"M{x:.2f} {100 - y:.2f}h0" for x, y in pairs)


def band(xs: Array, lower: Array, upper: Array) -> str:
    """The outline of the area between two lines."""
    known = np.flatnonzero(~np.isnan(lower))
    stretches = np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)
    return "".join(
        line(np.append(xs[at], xs[at][::-1]), np.append(lower[at], upper[at][::-1]))
        for at in stretches
    )


def bar(share: float) -> Cell:
    """A cell with a bar across that share of its width."""
    return Cell(marks=[Mark("bar", f"M0 15H{100 * share:.1f}V85H0z")])


def figures(scale: ArrayLike, digits: int = 4) -> Callable[[float], str]:
    """A formatter with fixed decimals: enough to give the median of `scale` that many digits."""
    sizes = np.sort(np.abs(np.ravel(scale)))
    sizes = sizes[sizes > 0]
    power = math.floor(math.log10(sizes[len(sizes) // 2]) + 1e-9) if len(sizes) else 0
    decimals = digits - 1 - power

    def show(value: float) -> str:
        if math.isnan(value):
            return BLANK
        if power > -7 and abs(value) < 1e15:
            return f"{value:z,.{max(decimals, 0)}f}".replace("-", "−")
        return f"{round(float(value), decimals):z.12g}".replace("-", "−")

    return show


def percent(part: float, whole: float) -> str:
    """A percentage that is rounded to 0% or 100% only if it is exactly that."""
    if not whole:
        return BLANK
    share = part / whole
    return f"{min(max(share, 0.001), 0.999):.1%}" if 0 < share < 1 else f"{share:.0%}"


def signed(show: Callable[[float], str], change: float) -> str:
    """A difference, with its sign even if it is positive."""
    sign = "+" if change > 0 else "−" if change < 0 else ""
    return sign + show(abs(change))


def plus_minus(show: Callable[[float], str], error: float) -> str:
    return "" if math.isnan(error) else f"± {show(error)}"


def name_cells(names: Iterable[str]) -> dict[str, Cell]:
    """A cell for each of the user's names, shortened so that all stay different."""
    return {
        name: Cell(short, "name", hint="" if short == name else name)
        for name, short in short_names(names).items()
    }


def numbers(*texts: str) -> list[Cell]:
    """Cells that are aligned to the right."""
    return [Cell(text, "number") for text in texts]
