"""Encoders. Each sees one training column and returns the object that encodes that column.

Numbers come as floats with gaps already filled. Categories come as text, a missing one as "".
The dataclasses are stored in saved models, so their names and fields are part of that format.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from knnlab import Array, Registry, Scaled, UserError

Encode = Callable[[Array], Array]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_LEAST_SMOOTHING = 10.0
_AMPLE_ROWS = 30  # with this many rows to a category, a row's own target hardly moves its mean


@dataclass(frozen=True, eq=False)
class Interpolated:
    """Maps each of `knots` to its rank, and the values between two knots along a straight line."""

    knots: Array
    ranks: Array

    def __call__(self, column: Array) -> Array:
        return np.asarray(np.interp(column, self.knots, self.ranks))


@dataclass(frozen=True)
class Logged:
    """Takes sign(x) log(1 + |x|), and scales the result."""

    scaled: Scaled

    def __call__(self, column: Array) -> Array:
        return self.scaled(_signed_log(column))

    def inverse(self, encoded: Array) -> Array:
        logs = self.scaled.inverse(encoded)
        return np.asarray(np.sign(logs) * np.expm1(np.abs(logs)))


@dataclass(frozen=True)
class Circle:
    """Puts numbers on a circle of diameter 1, with one turn for each `period`."""

    period: float

    def __call__(self, column: Array) -> Array:
        angle = 2 * np.pi * (column % self.period) / self.period
        return np.column_stack([np.sin(angle) / 2, np.cos(angle) / 2])


@dataclass(frozen=True, eq=False)
class Indicators:
    """Gives each category a column, which holds `height` for its rows and 0 for all others."""

    positions: dict[str, int]
    height: float

    def __call__(self, column: Array) -> Array:
        hot = _positions(self.positions, column)[:, None] == np.arange(len(self.positions))
        return np.asarray(hot * self.height)


@dataclass(frozen=True, eq=False)
class Lookup:
    """Replaces each category by its row of `table`. The last row is for unseen categories."""

    positions: dict[str, int]
    table: Array

    def __call__(self, column: Array) -> Array:
        return np.asarray(self.table[_positions(self.positions, column)])


@dataclass(frozen=True, eq=False)
class Ordered:
    """Replaces each level by its place, and refuses any other value."""

    order: list[str]
    places: dict[str, float]

    def __call__(self, column: Array) -> Array:
        for value in column:
            if value not in self.places:
                order = ", ".join(self.order)
                raise UserError(f"{value!r} is not in the order [{order}]. Add or mend it.")
        return np.array([self.places[value] for value in column])


def identity(train: Array) -> Encode:
    """Leave the numbers alone."""
    return Scaled(0.0, 1.0)


def min_max(train: Array) -> Scaled:
    """Scale the training range to 0..1."""
    return _scaled(train, train.min(), np.ptp(train))


def z_score(train: Array) -> Encode:
    """Subtract the mean and divide by the standard deviation."""
    return _scaled(train, train.mean(), train.std())


def divide_by(train: Array, *, constant: Positive) -> Encode:
    """Divide by `constant`."""
    return _scaled(train, 0.0, constant)


def robust(train: Array) -> Encode:
    """Subtract the median and divide by the interquartile range (the whole range, if that is 0)."""
    low, middle, high = np.percentile(train, [25, 50, 75])
    return _scaled(train, middle, high - low or np.ptp(train))


def quantile(train: Array, *, points: Annotated[int, Field(ge=2, le=100_000)] = 1000) -> Encode:
    """Replace a value by its rank among the training values, from 0 to 1."""
    fractions = np.linspace(0, 1, min(points, len(train)))
    values = np.interp(fractions * (len(train) - 1), np.arange(len(train)), np.sort(train))
    knots, knot_of, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(knots) == 1:
        return _constant(train)
    ranks = np.bincount(knot_of, fractions) / counts  # equal values share their mean rank
    return Interpolated(knots, ranks)


def log(train: Array) -> Encode:
    """Take sign(x) log(1 + |x|), then scale the training range to 0..1."""
    return Logged(min_max(_signed_log(train)))


def cyclic(train: Array, *, period: Positive) -> Encode:
    """Put hours, months or angles on a circle of diameter 1, so that the ends meet."""
    return Circle(period)


def one_hot(train: Array) -> Encode:
    """One 0/1 column for each category. An unseen category is all zeros."""
    positions = _numbered(sorted(set(train)))
    return Indicators(positions, 1.0 if len(positions) > 1 else 0.0)


def one_over_n_hot(train: Array) -> Encode:
    """n categories become n columns of 1/n or 0, and two become one column of 0 and 0.5.

    An unseen category is equally far from every known one.
    """
    positions = _numbered(sorted(set(train)))
    if len(positions) == 2:
        return Lookup(positions, np.array([0.0, 0.5, 0.25]))
    return Indicators(positions, 1 / len(positions) if len(positions) > 1 else 0.0)


def equal_interval(
    train: Array, levels: Sequence[str], *, order: list[str] | None = None
) -> Encode:
    """The i-th of n ordered levels becomes i/(n+1); two become 0.25 and 0.75.

    The order comes from `order` or the file's schema. A missing value takes the training median.
    """
    order = order or list(levels)
    size = len(order)
    if size == 0 or len(set(order)) < size:
        example = "{equal_interval: {order: [low, medium, high]}}"
        raise UserError(f"equal_interval needs each level once, in order, as in {example}.")
    steps = [0.25, 0.75] if size == 2 else [(index + 1) / (size + 1) for index in range(size)]
    places = dict(zip(order, steps, strict=True))
    seen = [places[value] for value in train if value in places]
    places[""] = float(np.median(seen)) if seen else 0.5
    return Ordered(order, places)


def target_mean(
    train: Array,
    targets: Array,
    labels: Sequence[str],
    *,
    smoothing: Annotated[float, Field(ge=0, allow_inf_nan=False)] | Literal["auto"] = "auto",
) -> Encode:
    """A category becomes its mean target, in standard deviations, or its share of each class.

    Each is pulled towards the overall figure, as if by `smoothing` more rows. An unseen category
    gets the overall figure. `auto` is 10, or more where categories have few rows each and differ
    by little more than chance.
    """
    positions: dict[str, int] = {}
    codes = np.array([positions.setdefault(level, len(positions)) for level in train])
    sizes = np.bincount(codes)[:, None]
    if labels:
        cells = np.bincount(codes * len(labels) + targets, minlength=len(positions) * len(labels))
        sums = cells.reshape(len(positions), -1)
        if len(labels) == 2:
            sums = sums[:, 1:]
    else:
        sums = np.bincount(codes, (targets - targets.mean()) / (targets.std() or 1))[:, None]
    overall = sums.sum(axis=0) / len(train)
    if smoothing == "auto":
        variance = np.sum(overall * (1 - overall)) if labels else float(targets.std() > 0)
        smoothing = _smoothing(sums, sizes, variance)
    if len(positions) == 1 or np.isinf(smoothing):  # it must add nothing to any distance
        return Lookup({}, np.zeros((1, len(overall))))
    table = np.vstack([(sums + smoothing * overall) / (sizes + smoothing), overall])
    return Lookup(positions, table)


def _smoothing(sums: Array, sizes: Array, variance: float) -> float:
    """How many rows the overall mean should count for, given each category's sums and size.

    A row's own target is part of its category's mean, so small categories seem to predict the
    training targets even if they are noise. An analysis of variance tells how much they truly
    differ, and the best pull is the variance within categories over that between them.
    """
    rows, levels = int(sizes.sum()), len(sizes)
    if levels - 1 <= rows / _AMPLE_ROWS:
        return _LEAST_SMOOTHING
    if levels == rows:
        return np.inf
    explained = np.sum(sums**2 / sizes) - np.sum(sums.sum(axis=0) ** 2) / rows
    between = explained / (levels - 1)
    within = (rows * variance - explained) / (rows - levels)
    # For noise, between / within is 1 with this standard error. Three of them are put to chance.
    error = np.sqrt(2 / (levels - 1) + 2 / (rows - levels))
    excess = between - within * (1 + 3 * error)
    if excess <= 0:
        return np.inf
    return max(_LEAST_SMOOTHING, float(rows / levels * within / excess))


def _scaled(train: Array, centre: float, scale: float) -> Scaled:
    if train.min() == train.max():
        return _constant(train)
    return Scaled(float(centre), float(scale))


def _constant(train: Array) -> Scaled:
    """Sends every number to 0, since a constant column must add nothing to any distance."""
    return Scaled(float(train.flat[0]), np.inf)


def _signed_log(column: Array) -> Array:
    return np.asarray(np.sign(column) * np.log1p(np.abs(column)))


def _numbered(levels: Sequence[str]) -> dict[str, int]:
    return {level: position for position, level in enumerate(levels)}


def _positions(positions: dict[str, int], column: Array) -> Array:
    """Each value's position, or -1 if it has none."""
    return np.array([positions.get(value, -1) for value in column], np.intp)


def knnlab_register(registry: Registry) -> None:
    registry.encoder(identity, accepts="vector", default=True)
    registry.encoder(min_max, accepts="numeric", default=True)
    for numeric in identity, z_score, divide_by, robust, quantile, log, cyclic:
        registry.encoder(numeric, accepts="numeric")
    registry.encoder(one_over_n_hot, accepts="categorical", default=True)
    for categorical in one_hot, equal_interval, target_mean:
        registry.encoder(categorical, accepts="categorical")
