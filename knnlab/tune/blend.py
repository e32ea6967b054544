"""Choose a few candidates, and weights for them, whose mean has the least out-of-fold loss."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from knnlab.arrays import Array

MEMBERS = 5
_STEPS = 12  # each adds an equal share of one candidate, which may be a member already
_FLOOR = 1e-4  # under a probability, which calibration would lift from 0

Loss = Callable[[Array], Array]  # (candidates, rows) -> each one's mean loss


def squared_error(truth: Array, decode: Callable[[Array], Array]) -> Loss:
    """For predictions on the target's scale, which `decode` takes back to its own units."""
    return lambda outputs: np.square(decode(outputs) - truth).mean(axis=1)


def log_loss(outputs: Array) -> Array:
    """For the probabilities of the true classes."""
    return np.asarray(-np.log(outputs + _FLOOR).mean(axis=1))


def choose_blend(outputs: Array, loss: Loss) -> tuple[float, dict[int, float]]:
    """The loss of the blend of `outputs`, (candidates, rows), and its members' weights.

    This is Caruana's greedy forward selection, with replacement.
    """
    picks: list[int] = []
    total, allowed = np.zeros(outputs.shape[1]), np.arange(len(outputs))
    least, steps = np.inf, 1
    for step in range(1, _STEPS + 1):
        losses = loss((total + outputs[allowed]) / step)
        picks.append(int(allowed[losses.argmin()]))
        total += outputs[picks[-1]]
        if losses.min() < least * (1 - 1e-9):
            least, steps = float(losses.min()), step
        if len(set(picks)) == MEMBERS:
            allowed = np.unique(picks)
    return least, {pick: times / steps for pick, times in Counter(picks[:steps]).most_common()}
