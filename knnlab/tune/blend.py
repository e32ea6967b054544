"""Choose a few candidates, and weights for them, whose mean has the least out-of-fold loss."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from knnlab.arrays import Array
from knnlab.search.machine.compiled import compiled

MEMBERS = 5
_STEPS = 12  # each adds an equal share of one candidate, which may be a member already
_FLOOR = 1e-4  # under a probability, so that one vote of 0 is not infinitely wrong
_CALIBRATED_FLOOR = 0.03  # about what calibration adds to a probability
_FACTORS = 32  # that are multiplied before their logarithm is taken; more could overflow

Loss = Callable[[Array], Array]  # (candidates, ..., rows) -> each one's mean loss


def squared_error(truth: Array, decode: Callable[[Array], Array]) -> Loss:
    """For predictions on the target's scale, which `decode` takes back to its own units."""
    return lambda outputs: np.square(decode(outputs) - truth).mean(axis=1)


def true_and_rival(probabilities: Array, truth: Array) -> Array:
    """From (candidates, rows, classes) to the (candidates, 2, rows) that the losses below take.

    Each row keeps its true class, and the wrong one that the candidates together favour most.
    """
    rows, favour = np.arange(len(truth)), probabilities.sum(axis=0)
    favour[rows, truth] = -1
    return np.stack([probabilities[:, rows, c] for c in (truth, favour.argmax(axis=1))], axis=1)


def log_loss(outputs: Array) -> Array:
    return np.asarray(-np.log(outputs[:, 0] + _FLOOR).mean(axis=1))


@compiled
def calibrated_log_loss(outputs: Array) -> Array:
    """The log loss between the true class and its rival, at the best of four sharpnesses.

    Calibration will sharpen a timid vote, so a candidate that is right but unsure must not lose to
    one that is surer and more often wrong. The odds are raised to the powers 1, 1.5, 2 and 3.
    """
    count = outputs.shape[2]
    losses = np.empty(len(outputs))
    for candidate in range(len(outputs)):
        true, rival = outputs[candidate, 0], outputs[candidate, 1]
        sums = np.zeros(4)
        for start in range(0, count, _FACTORS):
            plain = sharper = squared = cubed = 1.0
            for row in range(start, min(start + _FACTORS, count)):
                odds = (rival[row] + _CALIBRATED_FLOOR) / (true[row] + _CALIBRATED_FLOOR)
                plain *= 1 + odds
                sharper *= 1 + odds * np.sqrt(odds)
                squared *= 1 + odds * odds
                cubed *= 1 + odds * odds * odds
            for place, factor in enumerate((plain, sharper, squared, cubed)):
                sums[place] += np.log(factor)
        losses[candidate] = sums.min() / count
    return losses


def choose_blend(outputs: Array, loss: Loss) -> tuple[float, dict[int, float]]:
    """The loss of the blend of `outputs`, (candidates, ..., rows), and its members' weights.

    This is Caruana's greedy forward selection, with replacement.
    """
    picks: list[int] = []
    total, allowed = np.zeros(outputs.shape[1:]), np.arange(len(outputs))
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
