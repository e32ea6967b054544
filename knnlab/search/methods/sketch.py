"""Sketches: a lower bound for the keys of wide whole-number points, from a few columns.

Let M be any matrix that lengthens no vector. Then |v|² - |Mv|² is never negative, so its root,
rest(v), obeys the triangle inequality. For points x and y, taken from any centre,

    |x - y|² = |M(x - y)|² + rest(x - y)² >= |Mx - My|² + (rest(x) - rest(y))².

So the sketches (Mx, rest(x)) and (My, rest(y)) are no farther apart than the points. That holds
whatever M is; it is tight when M's rows span the leading principal components. Here M is a matrix
A of whole numbers over its largest singular value, so Ax comes exactly from the scan's own keys.

A sketch is multiplied by a gain and clipped to its dtype's range, which never parts two sketches
further. It is then rounded, with a measured error e. For the root K of the points' key, and the
root S of the sketches' key,

    S <= gain * K + e(q) + e(r).

A query can skip a panel in which every S is beyond that, with its radius for K.
"""

import functools
import math

import numpy as np

from knnlab.arrays import Array
from knnlab.plugins.returns import read_only
from knnlab.search.machine.jit import summing_kernel
from knnlab.search.machine.keys import TILE
from knnlab.search.machine.lanes import LANES, at
from knnlab.search.machine.threads import spread
from knnlab.search.methods.pivots import keys_to
from knnlab.search.methods.quantiser import CHUNK, LONGEST, Quantiser, sample
from knnlab.search.project import project

MOST = 96  # columns in a sketch
SAMPLED = 768  # points from which the components are found
FEWEST_ROWS = 2**15  # in a smaller table, too many panels hold a near row
CAPTURED = 0.75  # the least share of the variance with which a sketch rules out enough panels
DEVIATIONS = 4  # of a sketch's column that fit in a byte, on either side
REST_ERROR = 0.1  # more than float64 can lose in the root of a difference of two keys


def columns_for(width: int) -> int:
    return min(MOST, width // 16 * 4)


def build_cost(size: int, width: int) -> float:
    """Cycles to find the components and to sketch every point, roughly."""
    columns = columns_for(width)
    return columns * (SAMPLED * width / 2 + size * (width / 56 + 4))


class Sketcher:
    """Makes sketches of points like `points[rows]`. `helps` says whether they are worth making."""

    def __init__(self, quantiser: Quantiser, points: Array, rows: Array) -> None:
        self.quantiser = quantiser
        values = points[rows[sample(len(rows), SAMPLED)], 1:].view(quantiser.values)
        centre = np.trunc(values.mean(axis=0))
        centred = values - centre
        self.columns = columns_for(len(quantiser.centre))
        basis = _leading_basis(centred[::2], self.columns - 1)
        unseen = centred[1::2]
        along = project(unseen, basis.T)
        squares, captured = (np.einsum("ij,ij->i", rows, rows) for rows in (unseen, along))
        self.helps = bool(captured.sum() > CAPTURED * squares.sum())
        if not self.helps:
            return

        scale = 127 / np.abs(basis).max() if quantiser.bytes else LONGEST - basis.shape[1]
        axes = np.rint(basis * scale)
        self.largest = math.sqrt(np.linalg.eigvalsh(project(axes, axes.T))[-1]) * (1 + 1e-9)
        # The keys from a point x to the origin and to an axis a differ by 2 a·x - |a|².
        self.offsets = (axes * (axes / 2 - centre)).sum(axis=1)
        spare = np.zeros((1 + -(len(axes) + 2) % TILE, len(centre)))  # the origin, and a full tile
        targets = np.vstack([axes, centre, spare])
        self.targets, errors = self._rounded(targets)
        quantiser.as_queries(self.targets)
        self.helps = bool(errors.max() < 0.01)  # they are whole already, unless too long to store

        # Sketches of int16 points are at most 2 * LONGEST long, and must come out below LONGEST.
        self.gain, self.usual_rest = 0.49, 0.0
        if quantiser.bytes:
            self.gain = 127 / (DEVIATIONS * float(along.std()))
            self.usual_rest = float(np.sqrt(np.abs(squares - captured)).mean())

    def sketch(self, points: Array) -> tuple[Array, Array]:
        """The sketch of each point, and its error."""
        sketches, errors = self._empty(len(points), self.columns)
        top = 127.0 if self.quantiser.bytes else float(LONGEST)
        scaling = self.largest, self.usual_rest, self.gain, top

        def work(i: int, j: int) -> None:
            keys = keys_to(self.quantiser, points, np.arange(i, j, dtype=np.int32), self.targets)
            exact = np.empty((j - i, self.columns))
            _coordinates(keys, self.offsets, *scaling, exact)
            origin = np.zeros(self.columns)
            self.quantiser.round(read_only(exact), origin, 1.0, sketches[i:j], errors[i:j])

        each = CHUNK // self.columns // LANES * LANES
        spread(work, len(points), least=each, most=each)
        return sketches, errors + REST_ERROR * self.gain

    def _rounded(self, rows: Array) -> tuple[Array, Array]:
        points, errors = self._empty(*rows.shape)
        self.quantiser.round(read_only(rows), np.zeros(rows.shape[1]), 1.0, points, errors)
        return points, errors

    def _empty(self, count: int, columns: int) -> tuple[Array, Array]:
        words = 1 + columns * self.quantiser.values.itemsize // 4
        return np.empty((count, words), np.int32), np.empty(count)


def _leading_basis(rows: Array, count: int) -> Array:
    """Orthonormal rows that roughly span the leading components, mixed so that all vary alike.

    It takes one step of subspace iteration from the first rows, which lean that way already.
    BLAS is left out of the large products, since its threads would spin on during the scan.
    """
    basis = _orthonormal(project(project(rows[:count], rows.T), rows))
    return project(_rotation(count), basis)


@functools.cache
def _rotation(size: int) -> Array:
    return _orthonormal(np.random.default_rng(0).normal(size=(size, size)))


def _orthonormal(rows: Array) -> Array:
    """Orthonormal rows with the same span. Where `rows` span too little, some come out short."""
    gram = project(rows, rows.T)
    gram += np.eye(len(rows)) * (1e-12 * gram.trace() + 1e-100)
    return project(np.linalg.inv(np.linalg.cholesky(gram)), rows)


@summing_kernel
def _coordinates(
    keys: Array,
    offsets: Array,
    largest: float,
    usual_rest: float,
    gain: float,
    top: float,
    sketches: Array,
) -> None:
    """Fill `sketches` from the keys to each axis, to the centre and to the origin."""
    axes, shrink = len(offsets), 1 / largest
    for panel in range(len(keys)):
        first = panel * LANES
        count = len(sketches) - first if len(sketches) - first < LANES else LANES
        to_centre, to_origin = (
            at(at(keys, panel), axes * LANES),
            at(at(keys, panel), (axes + 1) * LANES),
        )
        for lane in range(count):
            sketch, squares = at(sketches, first + lane), 0.0
            to_axes = at(at(keys, panel), lane)
            for axis in range(axes):
                along = (0.5 * (to_origin[lane] - to_axes[axis * LANES]) + offsets[axis]) * shrink
                squares += along * along
                sketch[axis] = along
            rest = to_centre[lane] - squares
            sketch[axes] = math.sqrt(rest if rest > 0 else 0.0) - usual_rest
            for column in range(axes + 1):
                value = gain * sketch[column]
                sketch[column] = top if value > top else -top if value < -top else value
