"""Distances between two encoded rows. Each is a plain loop, which the search compiles."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

import knnlab
from knnlab import Array

Rows = Callable[[Array], Array]

# A sum of powers in this range lost nothing that matters to underflow or overflow.
TINY, HUGE = 1e-140, 1e140
EARTH_KM = 6371.0088


def _total(term: Callable[[float, float], float], a: Array, b: Array) -> float:
    """The sum of `term` over the columns. Eight running sums fill a vector register, where one
    would wait on each addition; their order is fixed, so every processor gives the same bits."""
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = 0.0
    for block in range(len(a) // 8):
        i = 8 * block
        s0, s1 = s0 + term(a[i], b[i]), s1 + term(a[i + 1], b[i + 1])
        s2, s3 = s2 + term(a[i + 2], b[i + 2]), s3 + term(a[i + 3], b[i + 3])
        s4, s5 = s4 + term(a[i + 4], b[i + 4]), s5 + term(a[i + 5], b[i + 5])
        s6, s7 = s6 + term(a[i + 6], b[i + 6]), s7 + term(a[i + 7], b[i + 7])
    total = ((s0 + s1) + (s2 + s3)) + ((s4 + s5) + (s6 + s7))
    for i in range(len(a) // 8 * 8, len(a)):
        total += term(a[i], b[i])
    return total


def _gap(x: float, y: float) -> float:
    return abs(x - y)


def _squared_gap(x: float, y: float) -> float:
    return (x - y) * (x - y)


def _product(x: float, y: float) -> float:
    return x * y


def euclidean(a: Array, b: Array) -> float:
    """The straight-line distance: sqrt(sum((a - b)²))."""
    total = _total(_squared_gap, a, b)
    return math.sqrt(total) if TINY < total < HUGE else _rescaled_norm(a, b, 2.0)


def manhattan(a: Array, b: Array) -> float:
    """The city-block distance: sum(|a - b|)."""
    return _total(_gap, a, b)


def chebyshev(a: Array, b: Array) -> float:
    """The largest difference in any column: max(|a - b|)."""
    largest = 0.0
    for i in range(len(a)):
        gap = abs(a[i] - b[i])
        largest = gap if gap > largest else largest
    return largest


def minkowski(a: Array, b: Array, *, p: Annotated[float, Field(gt=0)] = 2.0) -> float:
    """sum(|a - b|^p)^(1/p): Manhattan at p=1, Euclidean at p=2, Chebyshev at p=inf."""
    if p == 1:
        return manhattan(a, b)
    if p == 2:
        return euclidean(a, b)
    if p == math.inf:
        return chebyshev(a, b)
    total = 0.0
    for i in range(len(a)):
        total += abs(a[i] - b[i]) ** p
    return total ** (1 / p) if TINY < total < HUGE else _rescaled_norm(a, b, p)


def _rescaled_norm(a: Array, b: Array, p: float) -> float:
    largest = chebyshev(a, b)
    if largest == 0 or largest == math.inf:
        return largest
    total = 0.0
    for i in range(len(a)):
        total += (abs(a[i] - b[i]) / largest) ** p
    return float(largest * total ** (1 / p))


def cosine(a: Array, b: Array) -> float:
    """1 - cos(angle between the rows). A row of zeros is at 1 from every row."""
    ab, aa, bb = _total(_product, a, b), _total(_product, a, a), _total(_product, b, b)
    if not (TINY < aa < HUGE and TINY < bb < HUGE):
        ab, aa, bb = _products(a, b, _unit_scale(a), _unit_scale(b), False)
    return _one_minus_cosine(ab, aa, bb)


def correlation(a: Array, b: Array) -> float:
    """1 - Pearson's r of the two rows. A constant row is at 1 from every row."""
    ab, aa, bb = _products(a, b, 1.0, 1.0, True)
    if not (TINY < aa < HUGE and TINY < bb < HUGE):
        ab, aa, bb = _products(a, b, _unit_scale(a), _unit_scale(b), True)
    return _one_minus_cosine(ab, aa, bb)


def _one_minus_cosine(ab: float, aa: float, bb: float) -> float:
    distance = 1.0 - ab / math.sqrt(aa * bb) if aa and bb else 1.0
    return 0.0 if distance < 0 else distance


def _products(
    a: Array, b: Array, scale_a: float, scale_b: float, centred: bool
) -> tuple[float, float, float]:
    # Centring starts from the first value, so a constant row gives exact zeros.
    first_a = first_b = mean_a = mean_b = ab = aa = bb = 0.0
    if centred:
        first_a, first_b = a[0] * scale_a, b[0] * scale_b
        for i in range(len(a)):
            mean_a += a[i] * scale_a - first_a
            mean_b += b[i] * scale_b - first_b
        mean_a, mean_b = mean_a / len(a), mean_b / len(a)
    for i in range(len(a)):
        x, y = a[i] * scale_a - first_a - mean_a, b[i] * scale_b - first_b - mean_b
        ab, aa, bb = ab + x * y, aa + x * x, bb + y * y
    return ab, aa, bb


def _unit_scale(a: Array) -> float:
    """A power of two that brings the largest value near 1."""
    largest = 1e-300
    for i in range(len(a)):
        largest = abs(a[i]) if abs(a[i]) > largest else largest
    return math.ldexp(1.0, -math.frexp(largest)[1])


def _directions(rows: Array) -> Array:
    """Rows of length 1. A row of zeros has no direction, and becomes NaN."""
    with np.errstate(all="ignore"):
        squares = np.einsum("ij,ij->i", rows, rows)
        units: Array = rows * (1 / np.sqrt(squares))[:, None]
        if (odd := ~((squares > TINY) & (squares < HUGE))).any():
            scaled = rows[odd] / np.abs(rows[odd]).max(axis=1, keepdims=True)
            units[odd] = scaled / np.linalg.norm(scaled, axis=1, keepdims=True)
    return units


def _centred_directions(rows: Array) -> Array:
    with np.errstate(all="ignore"):
        shifted = rows - rows[:, :1]
        return _directions(shifted - shifted.mean(axis=1, keepdims=True))


def canberra(a: Array, b: Array) -> float:
    """sum(|a - b| / (|a| + |b|)), where 0/0 counts as 0."""
    return _total(_relative_gap, a, b)


def _relative_gap(x: float, y: float) -> float:
    size = abs(x) + abs(y)
    return abs(x - y) / (size if size else 1.0)


def hamming(a: Array, b: Array) -> float:
    """The share of columns that differ. A category counts once, whatever its encoded width."""
    differing = 0
    for i in range(len(a)):
        differing += int(a[i] != b[i])
    return differing / len(a)


def _fit_hamming(train: Array, columns: Sequence[str]) -> Rows:
    blocks = list(_blocks(train, columns))
    if not any(category for _, category in blocks):
        return lambda rows: rows

    def levels(block: Array) -> Array:
        return np.asarray(np.where(block.any(axis=1), (block != 0).argmax(axis=1), -1))

    return lambda rows: np.column_stack(
        [levels(rows[:, at]) if category else rows[:, at] for at, category in blocks]
    ).astype(np.float64)


def gower(a: Array, b: Array) -> float:
    """For mixed columns: the mean of |a - b| / range for numbers, and of 0 or 1 for categories."""
    return manhattan(a, b)


def _fit_gower(train: Array, columns: Sequence[str]) -> Rows:
    blocks = list(_blocks(train, columns))
    low, span = train.min(axis=0), np.ptp(train, axis=0)
    weights = np.divide(1 / len(blocks), span, out=np.zeros_like(span), where=span > 0)
    half = 0.5 / len(blocks)  # two levels differ in two indicator columns

    def apply(rows: Array) -> Array:
        scaled, unseen = (rows - low) * weights, []
        for at, category in blocks:
            if category:
                scaled[:, at] = (rows[:, at] != 0) * half
                unseen.append(~rows[:, at].any(axis=1) * half)
            elif len(at) > 1:
                scaled[:, at] /= len(at)
        return np.column_stack([scaled, *unseen])

    return apply


def _blocks(train: Array, columns: Sequence[str]) -> Iterator[tuple[list[int], bool]]:
    """The encoded positions of each original column, and whether they indicate a category."""
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(columns):
        positions.setdefault(name, []).append(position)
    for at in positions.values():
        yield at, len(at) > 1 and np.count_nonzero(train[:, at], axis=1).max() <= 1


def mahalanobis(a: Array, b: Array) -> float:
    """Euclidean, after undoing the training rows' covariance. Flat directions are ignored."""
    return euclidean(a, b)


def _fit_mahalanobis(train: Array, columns: Sequence[str]) -> Rows:
    # In units of each column's range, so that what counts as flat does not depend on its unit.
    low, span = train.min(axis=0), np.ptp(train, axis=0)
    scale = np.divide(1, span, out=np.zeros_like(span), where=span > 0)
    centred = (train - low) * scale
    centred -= centred.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / max(len(train) - 1, 1))
    kept = variances > variances[-1] * 1e-12
    if not kept.any():
        return lambda rows: np.zeros((len(rows), 1))
    whitening = axes[:, kept] / np.sqrt(variances[kept])
    return lambda rows: knnlab.project((rows - low) * scale, whitening)


def haversine(a: Array, b: Array, *, radius: Annotated[float, Field(gt=0)] = EARTH_KM) -> float:
    """The great-circle distance, by default in km, between (latitude, longitude) in degrees."""
    north = math.sin(math.radians(a[0] - b[0]) / 2)
    east = math.sin(math.radians(a[1] - b[1]) / 2)
    share = (
        north * north + math.cos(math.radians(a[0])) * math.cos(math.radians(b[0])) * east * east
    )
    return 2 * radius * math.asin(math.sqrt(1.0 if share > 1 else share))


def _fit_haversine(train: Array, columns: Sequence[str], *, radius: float) -> Rows:
    if len(columns) != 2:
        raise knnlab.UserError(
            f"haversine needs two columns, and there are {len(columns)}. "
            "Write `features: [latitude, longitude]`."
        )
    low, lower, middle, upper, high = np.percentile(train, [0, 25, 50, 75, 100], axis=0)
    scalings = (low, high), (train.mean(axis=0), train.std(axis=0)), (middle, upper - lower)
    if any(np.allclose(zero, 0) and np.allclose(one, 1, rtol=0.2) for zero, one in scalings):
        raise knnlab.UserError(
            "haversine needs degrees, and these columns have been rescaled. "
            "Write `encode: {numeric: identity}`."
        )

    first, second = ("lat" in name.casefold() for name in columns)
    order = slice(None, None, -1 if second and not first else 1)  # the latitude goes first

    def checked(rows: Array) -> Array:
        rows = rows[:, order]
        for values, name, limit in zip(rows.T, columns[order], (90, 360), strict=True):
            if (outside := np.abs(values) > limit).any():
                raise knnlab.UserError(
                    f"haversine needs latitude, then longitude, in degrees, and {name!r} holds "
                    f"{values[outside][0]:g}. Write `features: [latitude, longitude]`."
                )
        return rows

    return checked


def _on_sphere(rows: Array) -> Array:
    north, east = np.radians(rows.T)
    ring = np.cos(north)
    return np.column_stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)])


def knnlab_register(registry: knnlab.Registry) -> None:
    registry.distance(euclidean, norm=2, default=True)
    registry.distance(manhattan, norm=1)
    registry.distance(chebyshev, norm=math.inf)
    registry.distance(minkowski, norm=lambda p: p)
    registry.distance(cosine, norm=2, mapping=_directions)
    registry.distance(correlation, norm=2, mapping=_centred_directions)
    registry.distance(canberra)
    registry.distance(hamming, fit=_fit_hamming)
    registry.distance(gower, norm=1, fit=_fit_gower)
    registry.distance(mahalanobis, norm=2, fit=_fit_mahalanobis)
    registry.distance(haversine, norm=2, mapping=_on_sphere, fit=_fit_haversine)
