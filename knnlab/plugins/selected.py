"""What a transform returns to keep only some of the encoded columns."""

from dataclasses import dataclass

from knnlab.arrays import Array


@dataclass(frozen=True, eq=False)
class Selected:
    """Keeps the encoded columns that `kept` marks. They still count as their features' columns."""

    kept: Array  # one bool for each encoded column

    @property
    def weights(self) -> Array:
        return self.kept.astype(float)

    def __call__(self, rows: Array) -> Array:
        return rows.compress(self.kept, axis=1)
