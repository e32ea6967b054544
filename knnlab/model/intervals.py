"""Prediction intervals, from the errors of out-of-fold predictions.

An error is measured in units of the usual error near its prediction: the mean over the rows with
the nearest predictions. An interval reaches as many such units as the conformal quantile of those
ratios does, among the fifth of the rows around it. So it widens where predictions are hard.
Errors that are lopsided, as those of prices often are, are measured between logarithms.
"""

import math
from dataclasses import dataclass

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import UserError, count
from knnlab.pipeline.config import Rules

MAX_ROWS = 20_000
_USUAL_ROWS = 100  # that give the usual error
_TAIL_ROWS = 20  # that a local quantile leaves beyond it, at least
_KNOTS = 201
_CAPPED = 0.02  # a target has a limit where this share of its rows lie exactly on its end


@dataclass(frozen=True, eq=False)
class Intervals:
    predicted: Array  # sorted
    errors: Array  # the size of each one's error
    low: float = -math.inf  # the limits that the target clearly has
    high: float = math.inf
    logged: bool = False  # whether the errors are of log(1 + x)

    @classmethod
    def of(cls, predicted: Array, truth: Array, targets: Array, rules: Rules) -> "Intervals":
        """`predicted` and `truth` are out of fold. `targets` are all the training rows'."""
        stride = math.ceil(len(truth) / MAX_ROWS)
        predicted, truth = predicted[::stride], truth[::stride]
        order = np.argsort(predicted, kind="stable")
        low = rules.low if rules.low > -math.inf else _lower_limit(targets)
        high = rules.high if rules.high < math.inf else _upper_limit(targets)
        errors, log_errors = truth - predicted, _log(truth) - _log(predicted)
        logged = bool(targets.min() >= 0 and _skew(errors) > max(1, 2 * abs(_skew(log_errors))))
        sizes = np.abs(log_errors if logged else errors)
        return cls(predicted[order], sizes[order], low, high, logged)

    def around(self, predictions: Array, coverage: float) -> tuple[Array, Array]:
        """The lower and upper ends of intervals that hold that share of true values."""
        if not 0 < coverage < 1:
            raise UserError(f"an interval's coverage is a share such as 0.9, not {coverage:g}.")
        if _rank(rows := len(self.errors), coverage) > rows:
            raise UserError(
                f"{count(rows, 'out-of-fold error')} support an interval of at most "
                f"{math.floor(1000 * rows / (rows + 1)) / 1000:g}. Ask for less, or add rows."
            )
        margins = np.interp(predictions, *self._margins(coverage))
        predictions = predictions.clip(self.low, self.high)  # one far past a limit keeps its width
        if self.logged:
            lower, upper = (np.expm1(_log(predictions) + way * margins) for way in (-1, 1))
        else:
            lower, upper = predictions - margins, predictions + margins
        return lower.clip(self.low, self.high), upper.clip(self.low, self.high)

    def _margins(self, coverage: float) -> tuple[Array, Array]:
        """Some predictions, and half the width of an interval at each."""
        rows, (usual, ratios) = len(self.errors), self._ratios()
        knots = np.unique(self.predicted[np.linspace(0, rows - 1, _KNOTS).astype(int)])
        firsts = np.searchsorted(self.predicted, knots, "left")
        ends = np.searchsorted(self.predicted, knots, "right")
        size = min(max(rows // 5, round(_TAIL_ROWS / (1 - coverage))), rows)
        margins = []
        for first, end in zip(firsts, ends, strict=True):
            if end - first >= size:  # equal predictions, which are enough by themselves
                margins.append(_quantile(self.errors[first:end], coverage))
            else:
                start = np.clip((first + end - size) // 2, 0, rows - size)
                ratio = _quantile(ratios[start : start + size], coverage)
                margins.append(ratio * usual[first:end].mean())
        return knots, np.array(margins)

    def _ratios(self) -> tuple[Array, Array]:
        """Each row's usual error, which leaves its own out, and its own error in that unit."""
        rows = len(self.errors)
        size = min(_USUAL_ROWS, max(rows // 4, 30), rows)
        starts = np.clip(np.arange(rows) - size // 2, 0, rows - size)
        sums = np.append(0, self.errors.cumsum())
        usual = (sums[starts + size] - sums[starts] - self.errors) / max(size - 1, 1)
        usual = usual.clip(min=self.errors.mean() / 1000 or 1)
        return usual, self.errors / usual


def _log(values: Array) -> Array:
    return np.asarray(np.log1p(values.clip(min=0)))


def _skew(errors: Array) -> float:
    centred = errors - errors.mean()
    if not centred.any():
        return 0.0
    centred /= np.abs(centred).max()  # so that no cube overflows
    return float(np.mean(centred**3) / np.mean(centred**2) ** 1.5)


def _rank(rows: int, coverage: float) -> int:
    """Of the conformal quantile, from 1."""
    return max(math.ceil((rows + 1) * coverage - 1e-9), 1)


def _quantile(values: Array, coverage: float) -> float:
    place = _rank(len(values), coverage) - 1
    return float(np.partition(values, place)[place])


def _lower_limit(targets: Array) -> float:
    least = float(targets.min())
    if np.count_nonzero(targets == least) >= max(10, _CAPPED * len(targets)):
        return least
    return 0.0 if least >= 0 else -math.inf


def _upper_limit(targets: Array) -> float:
    """Shares and percentages stop at 1 and 100, if they come close to that and never pass it."""
    limit = -_lower_limit(-targets)
    for whole in 1.0, 100.0:
        if targets.min() >= 0 and 0.98 * whole <= targets.max() <= whole:
            return min(limit, whole)
    return limit
