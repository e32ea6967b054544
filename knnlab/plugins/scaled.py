"""The commonest thing for an encoder to return."""

import math
from dataclasses import dataclass

from knnlab.arrays import Array


@dataclass(frozen=True)
class Scaled:
    """Maps a column to (column - centre) / scale. knnlab scales all such columns in one step.

    An infinite scale sends every number to 0, which suits a column that is always `centre`.
    """

    centre: float
    scale: float

    def __call__(self, column: Array) -> Array:
        return (column - self.centre) / self.scale

    def inverse(self, encoded: Array) -> Array:
        """The numbers that encode to `encoded`."""
        scale = 0.0 if math.isinf(self.scale) else self.scale
        return encoded * scale + self.centre
