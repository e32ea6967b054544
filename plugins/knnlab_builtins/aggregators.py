"""Aggregators. Most only say what each neighbour weighs; knnlab then takes the mean or the vote."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from knnlab import Array, Near, Registry, UserError, compiled, spread

Kernel = Literal["inverse", "inverse_square", "triangular", "epanechnikov", "gaussian", "rank"]
Temperature = Annotated[float, Field(gt=0, allow_inf_nan=False)]

# Weight by distance as a share of the bandwidth: the distance to the first row that is left out.
_SHAPES: dict[str, Callable[[Array], Array]] = {
    "triangular": lambda share: 1 - share,
    "epanechnikov": lambda share: 1 - share**2,
    "gaussian": lambda share: np.exp(-2 * share**2),
}


def mean(near: Near) -> Array:
    """The mean of the neighbours' targets."""
    return np.ones(near.targets.shape)


def majority_vote(near: Near) -> Array:
    """The commonest class among the neighbours."""
    return np.ones(near.targets.shape)


def balanced_vote(near: Near) -> Array:
    """A vote in which each class has the same total weight, however few its training rows."""
    return np.asarray(1 / near.class_sizes[near.targets])


def distance_weighted(
    near: Near,
    *,
    kernel: Literal[Kernel, "softmax"] = "inverse",
    temperature: Temperature | None = None,
) -> Array:
    """A mean or vote in which nearer neighbours weigh more.

    inverse is 1/d and inverse_square 1/d²; under both, exact matches share all the weight.
    With u = d / (the distance of neighbour k+1), triangular is 1-u, epanechnikov 1-u² and
    gaussian exp(-2u²). rank gives k to the nearest and 1 to the k-th.
    softmax is exp(-d / temperature). The default temperature, 0.07, suits cosine distances.
    """
    distances = near.distances
    if kernel == "softmax":
        # Relative to the nearest, so that the weights cannot all underflow to 0.
        return np.asarray(np.exp((distances[:, :1] - distances) / (temperature or 0.07)))
    if temperature is not None:
        raise UserError(
            f"distance_weighted has a temperature, which the kernel {kernel} does not use. "
            "Write `kernel: softmax`, and list any other kernel as an aggregator of its own."
        )
    if kernel == "rank":
        return np.asarray(distances.shape[1] + 1 - _ranks(distances))
    if kernel in _SHAPES:
        bandwidth = near.beyond[:, None]
        weights = _SHAPES[kernel](distances / np.where(bandwidth > 0, bandwidth, 1))
        weights[weights[:, 0] == 0] = 1  # all are as far as the bandwidth, so none is nearer
        return weights
    # Relative to the nearest, so nothing overflows, and a match leaves the others with 0.
    with np.errstate(invalid="ignore"):
        weights = np.asarray(distances[:, :1] / distances)
    if len(matched := np.flatnonzero(distances[:, 0] == 0)):
        weights[matched] = distances[matched] == 0
    return weights if kernel == "inverse" else weights**2


def _ignores_k(kernel: str, temperature: float | None) -> bool:
    return kernel in ("inverse", "inverse_square", "softmax")


@compiled
def _ranks(distances: Array) -> Array:
    """1 for the nearest. Equally near neighbours share their mean rank."""
    ranks = np.empty(distances.shape)
    for query, row in enumerate(distances):
        start = 0
        for stop in range(1, len(row) + 1):
            if stop == len(row) or row[stop] != row[start]:
                ranks[query, start:stop] = (start + 1 + stop) / 2
                start = stop
    return ranks


def median(near: Near) -> Array:
    """The median of the neighbours' targets."""
    medians = np.empty(near.targets.shape)

    def work(start: int, stop: int) -> None:
        targets = near.targets[start:stop]
        _running_median(targets, np.argsort(targets, axis=1), medians[start:stop])

    spread(work, len(medians), least=20_000 // near.targets.shape[1] + 1)
    return medians


@compiled
def _running_median(targets: Array, orders: Array, medians: Array) -> None:
    """Chain the targets in sorted order, then unlink the farthest neighbour again and again.

    The middle of the chain moves by one link at most each time.
    """
    width = targets.shape[1]
    link_of = np.empty(width, np.int64)
    value = np.empty(width + 2)  # links count from 1, with a spare at each end
    below, above = np.empty(width + 2, np.int64), np.empty(width + 2, np.int64)
    for query in range(len(targets)):
        for link in range(1, width + 1):
            neighbour = orders[query, link - 1]
            link_of[neighbour], value[link] = link, targets[query, neighbour]
            below[link], above[link] = link - 1, link + 1
        middle = (width + 1) // 2  # the lower one, when there are two
        for size in range(width, 0, -1):
            gone = link_of[size - 1]
            if size % 2:
                medians[query, size - 1] = value[middle]
                middle = below[middle] if gone >= middle else middle
            else:
                medians[query, size - 1] = (value[middle] + value[above[middle]]) / 2
                middle = above[middle] if gone <= middle else middle
            above[below[gone]], below[above[gone]] = above[gone], below[gone]


def knnlab_register(registry: Registry) -> None:
    registry.aggregator(mean, task="regression", weights=True, running=True, default=True)
    registry.aggregator(median, task="regression", running=True)
    registry.aggregator(
        majority_vote, task="classification", weights=True, running=True, default=True
    )
    registry.aggregator(balanced_vote, task="classification", weights=True, running=True)
    registry.aggregator(distance_weighted, weights=True, running=_ignores_k)
