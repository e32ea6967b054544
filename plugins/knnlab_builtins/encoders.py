"""Encoders. Each sees one training column and returns the function that encodes that column.

Numbers come as floats with gaps already filled. Categories come as text, a missing one as "".
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from knnlab import Array, Registry, Scaled, UserError

Encode = Callable[[Array], Array]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_CONSTANT = Scaled(0.0, np.inf)  # a constant column must add nothing to any distance


def identity(train: Array) -> Encode:
    """Leave the numbers alone."""
    return Scaled(0.0, 1.0)


def min_max(train: Array) -> Encode:
    """Scale the training range to 0..1."""
    low, high = train.min(), train.max()
    return Scaled(low, high - low) if low < high else _CONSTANT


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
    shares = np.linspace(0, 1, min(points, len(train)))
    at = np.interp(shares * (len(train) - 1), np.arange(len(train)), np.sort(train))
    knots, same, counts = np.unique(at, return_inverse=True, return_counts=True)
    ranks = np.bincount(same, shares) / counts  # equal values share their mean rank
    return np.zeros_like if len(knots) == 1 else lambda column: np.interp(column, knots, ranks)


def log(train: Array) -> Encode:
    """Take sign(x) log(1 + |x|), then scale the training range to 0..1."""

    def squeeze(column: Array) -> Array:
        return np.asarray(np.sign(column) * np.log1p(np.abs(column)))

    scale = min_max(squeeze(train))
    return lambda column: scale(squeeze(column))


def cyclic(train: Array, *, period: Positive) -> Encode:
    """Put hours, months or angles on a circle of diameter 1, so that the ends meet."""

    def encode(column: Array) -> Array:
        angle = 2 * np.pi * (column % period) / period
        return np.column_stack([np.sin(angle) / 2, np.cos(angle) / 2])

    return encode


def one_hot(train: Array) -> Encode:
    """One 0/1 column for each category. An unseen category is all zeros."""
    known = sorted(set(train))
    if len(known) == 1:
        return lambda column: np.zeros(len(column))
    positions = {level: index for index, level in enumerate(known)}
    return lambda column: _look_up(positions, column, -1)[:, None] == np.arange(len(known))


def one_over_n_hot(train: Array) -> Encode:
    """n categories become n columns of 1/n or 0, and two become one column of 0 and 0.5.

    An unseen category is equally far from every known one.
    """
    known = sorted(set(train))
    if len(known) == 2:
        return lambda column: _look_up({known[0]: 0.0, known[1]: 0.5}, column, 0.25)
    hot = one_hot(np.array(known, dtype=object))
    return lambda column: hot(column) / len(known)


def equal_interval(
    train: Array, levels: Sequence[str], *, order: list[str] | None = None
) -> Encode:
    """The i-th of n ordered levels becomes i/(n+1); two become 0.25 and 0.75.

    The order comes from `order` or the file's schema. A missing value takes the training median.
    """
    ranked = order or list(levels)
    if not ranked or len(set(ranked)) < len(ranked):
        example = "{equal_interval: {order: [low, medium, high]}}"
        raise UserError(f"equal_interval needs each level once, in order, as in {example}.")
    steps = [0.25, 0.75] if len(ranked) == 2 else np.arange(1, len(ranked) + 1) / (len(ranked) + 1)
    places = dict(zip(ranked, steps, strict=True))
    places[""] = np.median([places[value] for value in train if value in places] or [0.5])

    def encode(column: Array) -> Array:
        for value in set(column) - places.keys():
            raise UserError(f"{value!r} is not in the order [{', '.join(ranked)}]. Add or mend it.")
        return _look_up(places, column, np.nan)

    return encode


def target_mean(
    train: Array,
    targets: Array,
    labels: Sequence[str],
    *,
    smoothing: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 10.0,
) -> Encode:
    """A category becomes its mean target, in standard deviations, or its share of each class.

    Each is pulled towards the overall figure, as if by `smoothing` more rows. An unseen category
    gets the overall figure.
    """
    places: dict[str, int] = {}
    codes = np.array([places.setdefault(level, len(places)) for level in train])
    sizes = np.bincount(codes)[:, None]
    if labels:
        cells = np.bincount(codes * len(labels) + targets, minlength=len(places) * len(labels))
        sums = cells.reshape(len(places), -1)[:, len(labels) == 2 :]  # of two, one says it all
    else:
        sums = np.bincount(codes, (targets - targets.mean()) / (targets.std() or 1))[:, None]
    overall = sums.sum(axis=0) / len(train)
    table = np.vstack([(sums + smoothing * overall) / (sizes + smoothing), overall])
    if len(places) == 1:  # a constant column must add nothing to any distance
        table[:] = 0
    return lambda column: table[[places.get(level, -1) for level in column]]


def _scaled(train: Array, centre: float, scale: float) -> Encode:
    return Scaled(centre, scale) if train.min() < train.max() else _CONSTANT


def _look_up(numbers: Mapping[str, float], column: Array, unseen: float) -> Array:
    return np.array([numbers.get(value, unseen) for value in column])


def knnlab_register(registry: Registry) -> None:
    registry.encoder(min_max, accepts="numeric", default=True)
    for numeric in identity, z_score, divide_by, robust, quantile, log, cyclic:
        registry.encoder(numeric, accepts="numeric")
    registry.encoder(one_over_n_hot, accepts="categorical", default=True)
    for categorical in one_hot, equal_interval, target_mean:
        registry.encoder(categorical, accepts="categorical")
