"""What the template can show: tables and charts, as plain values that hold no markup."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from knnlab.arrays import Array

BLANK = "–"  # in place of an undefined score
_SUFFIXES = (1e12, "T"), (1e9, "B"), (1e6, "M")
_TICK_TEXT = 42  # characters that fit along a chart of half the page's width


class Mark(NamedTuple):
    style: str  # CSS classes
    path: str  # SVG path data, in a square from 0 to 100 that is stretched to fit
    hint: str = ""


class Cell(NamedTuple):
    text: str = ""
    style: str = ""
    aside: str = ""  # follows the text, in grey
    marks: Sequence[Mark] = ()
    shade: float = 0  # from 0 to 1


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
        """Percentages along the axis. Far-off values are drawn nearer, still out of sight."""
        warp = np.log if self.log else np.asarray
        low, high = warp(self.low), warp(self.high)
        return np.asarray(np.clip(100 * (warp(values) - low) / (high - low), -1e4, 1e4))

    @property
    def placed(self) -> list[tuple[float, str]]:
        return [(round(float(self(tick)), 2), text) for tick, text in self.ticks.items()]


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
    shortest = (high - low) / 8
    power = 10.0 ** math.floor(math.log10(shortest))
    step = max(next(n * power for n in (1, 2, 5, 10) if n * power >= shortest), whole)
    unit, suffix = next(((unit, s) for unit, s in _SUFFIXES if step >= unit / 10), (1, ""))
    show = figures(step / unit, digits=1)
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    texts = {n: show(n * step / unit) + suffix if n else "0" for n in multiples}
    stride = min(1 + sum(map(len, texts.values())) // _TICK_TEXT, 2)
    return Axis(title, low, high, {n * step: texts[n] for n in multiples if n % stride == 0})


def line(xs: ArrayLike, ys: ArrayLike) -> str:
    """Through points given as percentages, upwards. A NaN breaks it."""
    parts, drawing = [], False
    for x, y in zip(np.asarray(xs).tolist(), np.asarray(ys).tolist(), strict=True):
        if not math.isnan(y):
            # A stretch starts with a stroke of no length, so that a lone point shows.
            parts.append(f"L{x:.2f} {100 - y:.2f}" if drawing else f"M{x:.2f} {100 - y:.2f}h0")
        drawing = not math.isnan(y)
    return "".join(parts)


def dots(xs: Array, ys: Array) -> str:
    pairs = zip(xs.tolist(), ys.tolist(), strict=True)
    return "".join(f"M{x:.2f} {100 - y:.2f}h0" for x, y in pairs)


def band(xs: Array, lower: Array, upper: Array) -> str:
    known = np.flatnonzero(~np.isnan(lower))
    stretches = np.split(known, np.flatnonzero(np.diff(known) > 1) + 1)
    return "".join(
        line(np.append(xs[at], xs[at][::-1]), np.append(lower[at], upper[at][::-1]))
        for at in stretches
    )


def bar(share: float) -> Cell:
    return Cell(marks=[Mark("bar", f"M0 15H{100 * share:.1f}V85H0z")])


def figures(scale: ArrayLike, digits: int = 4) -> Callable[[float], str]:
    """One way to write numbers, which gives a typical one of `scale` that many digits."""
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
    """Never 100% while some are left, nor 0% while there are some."""
    if not whole:
        return BLANK
    share = part / whole
    return f"{min(max(share, 0.001), 0.999):.1%}" if 0 < share < 1 else f"{share:.0%}"


def numbers(*texts: str) -> list[Cell]:
    return [Cell(text, "number") for text in texts]
