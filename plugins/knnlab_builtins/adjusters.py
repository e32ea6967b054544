"""Adjusters: each corrects a neighbour's target for how that row differs from the query."""

from knnlab import Array, Registry
from knnlab_builtins.additive import additive


def none(train: Array) -> None:
    """Take the neighbours' targets as they are."""


def knnlab_register(registry: Registry) -> None:
    registry.adjuster(none, default=True)
    registry.adjuster(additive)
