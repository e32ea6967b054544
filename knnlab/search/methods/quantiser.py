"""The quantiser: rows as points in low precision, and the bound on what that costs.

A row, after the distance's mapping, is centred and scaled to x and stored as x'. For a query q
and a row r, let D = |q - r| in the declared norm, and let K be the root of their key.

*Storing.* By the triangle inequality, |q' - r'| is within e(q) + e(r) of D, where e = |x' - x|.
As whole numbers, each e is measured, and the largest stands for every row's. As floats with unit
roundoff u, e(x) <= 2u|x|, and |r| <= |q| + D, so e(q) + e(r) <= 4u|q| + 2uD.

*Computing.* Keys from whole numbers are exact. From floats, the terms are never negative, so
nothing cancels: K is within a factor 1 + (columns + 16)u of |q' - r'|, but for underflow, which
costs each term less than 2^-124. Rows too far out to rule out overflow are *outliers*, as are those
that the mapping sends to NaN. They have no key, and are always measured.

*The function.* It need not be the norm, only sort like it: of two rows, it must put the one with
the larger D farther whenever their D differ by more than 2^-24 * sqrt(columns + 8) times D plus,
under a mapping, the length of the mapped query. That allows for half of float64's digits to be
lost, as they are when a cosine is taken from 1. Its own sum of powers may underflow, too.

Together: |K - D| <= gD + slack(q), with room for the function, for a small g. If k rows have
K <= t, the k-th D is at most (t + slack) / (1 - g), so each row of the answer has

    K <= stretch * (t + 2 * slack),    stretch = (1 + g) / (1 - g).

Once k rows have been measured, the D of the k-th can be computed, and one slack is enough:

    K <= stretch * (D + slack).

Keys use the nearest power p' that vectors can raise to. The two norms differ by a factor of at
most columns^|1/p - 1/p'|, which joins the stretch.
"""

import inspect
import math
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import PluginError
from knnlab.plugins import returns
from knnlab.plugins.plugin import Step
from knnlab.search.machine.jit import inline, summing_kernel
from knnlab.search.machine.keys import MANHATTAN_UNIT, POWERS, TILE
from knnlab.search.machine.lanes import at
from knnlab.search.machine.panels import PADDING_KEY, empty_points
from knnlab.search.machine.table import Table
from knnlab.search.machine.threads import spread

LONGEST = 2**14 - 1  # of whole points: twice a value fits in an int16, and any key is below 2^30
CLIPPED = 4  # the mean squared error that clipping may cause; rounding alone causes 1/12
PLACING_ERROR = 2.0**-16  # more than float64 loses in centring and scaling a whole point
ROOM = 0.65  # beyond a sample's range, as a share of its tail
CHUNK = 2**18  # values placed at once, which stay in the cache


class Quantiser:
    """Turns rows like those of `reference` into points: floats or, for p = 1 or 2, integers."""

    def __init__(self, reference: Table, distance: Step, p: float, dtype: Any) -> None:
        self.distance, self.values = distance, np.dtype(dtype)
        self.whole, self.bytes = self.values.kind == "i", self.values.itemsize == 1
        self.p: float = p if p in POWERS else min(POWERS, key=lambda power: abs(1 / power - 1 / p))
        some = _mapped(distance, reference[sample(len(reference), 64 + len(reference) // 64)])
        with np.errstate(all="ignore"):
            self.centre, unit = _frame(some, self.values)
        self.scale = 1 / unit if 1e-300 < unit < 1e300 else 1.0
        columns, power = len(self.centre), 1 if self.p == math.inf else self.p
        self.key_scale = self.scale * (MANHATTAN_UNIT if self.whole and p == 1 else 1)
        self.leeway = 2.0**-24 * math.sqrt(columns + 8)
        growth = (columns + 20) * 2.0**-23 + self.leeway
        self.stretch = math.exp(4 * growth) * columns ** abs(1 / p - 1 / self.p)
        self.floor = (columns * 2.0**-124) ** (1 / power)
        if p != math.inf:
            self.floor += min((columns * 2.0**-1022) ** (1 / p) * self.key_scale, 2.0**50)
        if self.whole:  # a first word, then the values
            self.dtype, self.width = np.dtype(np.int32), 1 + -(-columns * self.values.itemsize // 4)
            self.ceiling = PADDING_KEY - 1
        else:
            self.dtype, self.width = np.dtype(dtype), columns
            self.ceiling = 0x7F7FFFFF  # the bits of the largest float32
            self.extent = 2.0 ** min(40, 120 / power - 1)

    def place(self, rows: Table) -> tuple[Array, Array]:
        """The points of `rows`, in whole panels, and each row's error: infinite for an outlier."""
        points, errors = empty_points(len(rows), self.width, self.dtype), np.empty(len(rows))

        def work(i: int, j: int) -> None:
            self._store(_mapped(self.distance, rows[i:j]), points[i:j], errors[i:j])

        each = 1 + CHUNK // rows.shape[1]
        spread(work, len(rows), least=each, most=each)
        return points, errors

    def place_queries(self, rows: Array, worst: float) -> tuple[Array, Array]:
        """The points and slacks of queries. `worst` is the largest error in the reference."""
        rows = _mapped(self.distance, rows)
        whole_tiles = np.zeros((len(rows) + TILE, self.width), self.dtype)  # for `dense.scan`
        points, errors = whole_tiles[: len(rows)], np.empty(len(rows))
        self._store(rows, points, errors)
        slacks = errors + (worst if self.whole else errors) + self.floor
        if self.distance.plugin.mapping:
            with np.errstate(all="ignore"):
                lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
                slacks += lengths * (self.key_scale * self.leeway)
        return points, slacks

    def limits(self, queries: Array, kth_rows: Array, slacks: Array) -> Array:
        """The limit on whole-number keys that follows from each query's k-th measured row."""
        gaps = _mapped(self.distance, queries) - _mapped(self.distance, kth_rows)
        gaps *= self.key_scale
        norms = np.sqrt(np.einsum("ij,ij->i", gaps, gaps)) if self.p == 2 else abs(gaps).sum(axis=1)
        return np.asarray((self.stretch * (norms + slacks)) ** self.p)

    def as_queries(self, points: Array) -> Array:
        """Turn points, in place, into what `keys.py` needs on the query's side of a product."""
        if self.p == 1:
            return points
        if self.bytes:
            points[:, 0] += 254 * points.view(np.int8)[:, 4:].sum(axis=1, dtype=np.int32)
            points[:, 1:] ^= 0x7F7F7F7F  # 127 - q, unsigned
        elif self.whole:
            points.view(np.int16)[:, 2:] *= -2
        return points

    def _store(self, rows: Array, points: Array, errors: Array) -> None:
        if rows.shape[1] != len(self.centre):
            raise PluginError(f"the mapping of {self.distance.plugin} must keep to one width.")
        if self.whole:
            self.round(rows, self.centre, self.scale, points, errors)
        else:
            roundoff = 2.0**-23 if self.dtype == np.float32 else 2.0**-52
            _narrow(rows, self.centre, self.scale, self.extent, roundoff, points, errors)

    def round(self, rows: Array, centre: Array, scale: float, points: Array, errors: Array) -> None:
        """Fill `points` with the whole numbers nearest to (rows - centre) * scale, and `errors`."""
        top = 127 if self.bytes else LONGEST
        _round(rows, centre, scale, top, self.p, points, points.view(self.values), errors)

    def roots(self, keys: Array) -> Array:
        """The root K of each key, as a float32. It may overwrite `keys`."""
        roots: Array = keys.astype(np.float32) if self.whole else keys.view(np.float32)
        if self.p not in (1, math.inf):
            roots **= 1 / self.p
        return roots


def _mapped(distance: Step, rows: Array) -> Array:
    if mapping := distance.plugin.mapping:
        asked = inspect.getfullargspec(mapping).kwonlyargs if distance.options else ()
        options = {name: distance.options[name] for name in asked}
        mapped = distance.guard(mapping, returns.read_only(rows), **options)
        rows = returns.shaped(distance, mapped, (len(rows), None))
    return returns.read_only(np.ascontiguousarray(rows))  # one type of array, so one kernel


def _frame(rows: Array, values: np.dtype[Any]) -> tuple[Array, float]:
    """A centre and a unit that suit a sample. They affect only how tight the bound is."""
    rows = rows[np.isfinite(rows).all(axis=1)]
    rows = rows if len(rows) else np.zeros((1, rows.shape[1]))
    if values == np.int8:
        mean = rows.mean(axis=0)
        frames = _byte_frame(rows, np.zeros_like(mean)), _byte_frame(rows - mean, mean)
        return min(frames, key=lambda frame: frame[1])
    some = np.sort(rows[:: 1 + len(rows) // 32], axis=0)
    centre = some[len(some) // 2]
    rows = rows - centre
    if values == np.int16:  # with room for longer rows; many columns make lengths alike
        longest = math.sqrt(np.einsum("ij,ij->i", rows, rows).max())
        return centre, longest * (1 + 8 / math.sqrt(rows.shape[1])) / LONGEST
    sizes = np.sort(np.abs(rows).max(axis=1))
    return centre, float(sizes[len(sizes) // 2] or sizes[-1])


def _byte_frame(rows: Array, origin: Array) -> tuple[Array, float]:
    """The centre and unit that spread the range of `rows`, taken from `origin`, over a byte.

    An end of the range that many rows share, as pixels do, is kept exact. Others get some room.
    """
    lows, highs = np.sort(rows.min(axis=1)), np.sort(rows.max(axis=1))[::-1]
    low, high = (ends[0] + ROOM * (ends[0] - ends[len(ends) // 8]) for ends in (lows, highs))
    unit = float(high - low) / 255
    return origin + (low + 128 * unit), unit


def split_outliers(errors: Array) -> tuple[Array, Array]:
    """The numbers of the rows that have a point, and of the outliers."""
    placed = errors < np.inf
    return np.flatnonzero(placed).astype(np.int32), np.flatnonzero(~placed).astype(np.int32)


def sample(size: int, count: int) -> Array:
    """Up to 2,048 distinct row numbers, in steps that no pattern in the rows is likely to share."""
    stride = int(size * 0.6180339887) + 1
    while math.gcd(stride, size) > 1:
        stride += 1
    return np.arange(min(size, count, 2048)) * stride % size


@summing_kernel
def _narrow(
    rows: Array,
    centre: Array,
    scale: float,
    extent: float,
    eps: float,
    points: Array,
    errors: Array,
) -> None:
    """Store rows as floats. A row beyond `extent` becomes an outlier."""
    for i in range(len(rows)):
        row, point, size = at(rows, i), at(points, i), 0.0
        for c in range(len(centre)):
            x = _placed(row[c], centre[c], scale)
            point[c] = x
            size += abs(x)  # no norm is larger
        errors[i] = 1.01 * eps * size
        if not size <= extent:
            errors[i] = np.inf
            for c in range(len(centre)):
                point[c] = 0


@summing_kernel
def _round(
    rows: Array,
    centre: Array,
    scale: float,
    top: int,
    p: float,
    words: Array,
    values: Array,
    errors: Array,
) -> None:
    """Round rows to whole numbers, after a first word that `keys.py` describes."""
    columns = len(centre)
    for i in range(len(rows)):
        row, point = at(rows, i), at(at(values, i), 4 // values.itemsize)
        length = total = squared_error = summed_error = 0.0
        words[i, words.shape[1] - 1] = 0
        for c in range(columns):
            x = _placed(row[c], centre[c], scale)
            whole = np.rint(x)
            whole = whole if whole < top else top
            whole = whole if whole > -1 - top else -1 - top
            point[c] = np.int32(whole)
            length += whole * whole
            total += whole
            squared_error += (x - whole) * (x - whole)
            summed_error += abs(x - whole)
        fits = length <= LONGEST**2 and squared_error <= CLIPPED * columns
        if p == 1:  # no sum of sizes exceeds sqrt(columns * length)
            fits &= MANHATTAN_UNIT * math.sqrt(columns * length) < PADDING_KEY // 4
            words[i, 0] = -MANHATTAN_UNIT * total
            errors[i] = MANHATTAN_UNIT * (summed_error + PLACING_ERROR)
        else:
            words[i, 0] = length - 254 * total if top == 127 else length
            errors[i] = math.sqrt(squared_error) + PLACING_ERROR
        if not fits:
            errors[i] = np.inf
            for c in range(words.shape[1]):
                words[i, c] = 0


@inline
def _placed(value: float, centre: float, scale: float) -> float:
    """Centre and scale a value. The kernels may reorder their own sums, but not this one."""
    return (value - centre) * scale
