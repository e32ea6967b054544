"""The distance between places on a globe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

import knnlab
from knnlab import Array

EARTH_KM = 6371.0088


def haversine(a: Array, b: Array, *, radius: Annotated[float, Field(gt=0)] = EARTH_KM) -> float:
    """The great-circle distance, by default in km, between (latitude, longitude) in degrees."""
    north = math.sin(math.radians(a[0] - b[0]) / 2)
    east = math.sin(math.radians(a[1] - b[1]) / 2)
    narrowing = math.cos(math.radians(a[0])) * math.cos(math.radians(b[0]))
    share = north * north + narrowing * east * east
    return 2 * radius * math.asin(math.sqrt(1.0 if share > 1 else share))


@dataclass(frozen=True)
class Degrees:
    """Puts the latitude first, and refuses values that cannot be degrees."""

    positions: list[int]  # of the latitude and the longitude
    names: list[str]

    def __call__(self, rows: Array) -> Array:
        rows = rows[:, self.positions]
        for values, name, limit in zip(rows.T, self.names, (90, 360), strict=True):
            outside = np.abs(values) > limit
            if outside.any():
                raise knnlab.UserError(
                    f"haversine needs latitude, then longitude, in degrees, and {name!r} holds "
                    f"{values[outside][0]:g}. Write `features: [latitude, longitude]`."
                )
        return rows


def fit_haversine(train: Array, columns: Sequence[str], *, radius: float) -> Degrees:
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
    positions = [1, 0] if second and not first else [0, 1]
    return Degrees(positions, [columns[position] for position in positions])


def on_sphere(rows: Array) -> Array:
    """Places as points in space, whose straight-line distance grows with the great circle."""
    north, east = np.radians(rows.T)
    ring = np.cos(north)
    return np.column_stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)])
