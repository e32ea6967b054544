"""Charts of the winner's held-out probabilities: precision against recall, and calibration."""

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import count
from knnlab.report.marks import DIAGONAL, Cell, Chart, Mark, dots, line, percent, share_axis
from knnlab.tune.inspection.probabilities import Probabilities
from knnlab.tune.result import Result

_POINTS = 400  # of the precision-recall curve
_BINS = 10
_BIN_ROWS = 20  # the fewest that a bin is meant to hold


def probability_charts(result: Result, given: Probabilities | None) -> list[Chart]:
    if given is None:
        return []
    held = result.held_out
    truth, predicted = held.data.targets[given.positions], held.predicted[given.positions]
    if given.of_positive is None:
        titles = "probability of the predicted class", "share that is right"
        return [_calibration(given.of_predicted, truth == predicted, *titles)]
    code = result.plan.train.positive
    titles = "probability of the positive class", "share that is positive"
    charts = [_calibration(given.of_positive, truth == code, *titles)]
    if (truth == code).any():
        threshold = result.recipe.threshold
        curve = _precision_recall(given.of_positive, truth == code, predicted == code, threshold)
        charts.insert(0, curve)
    return charts


def _precision_recall(
    probabilities: Array, positive: Array, called: Array, threshold: float | None
) -> Chart:
    """`positive` marks the rows that are positive, and `called` those predicted to be."""
    order = np.argsort(-probabilities, kind="stable")
    ends = np.flatnonzero(np.diff(probabilities[order], append=-1))  # of runs of equal values
    hits = np.cumsum(positive[order])[ends]
    recall, precision = hits / positive.sum(), hits / (ends + 1)
    average = float(np.diff(recall, prepend=0) @ precision)

    x, y = share_axis("recall"), share_axis("precision")
    drawn = np.union1d(np.searchsorted(recall, np.linspace(0, 1, _POINTS)), [len(recall) - 1])
    steps = np.append(0, np.repeat(recall[drawn], 2)[:-1]), np.repeat(precision[drawn], 2)
    marks = [
        Mark("dashed", line([0, 100], y([positive.mean()] * 2))),
        Mark("line c0", line(x(steps[0]), y(steps[1]))),
    ]
    legend = [Cell("guessing", "key broken")]
    caption = f"Each step is a lower threshold. The average precision is {average:.3f}."
    rule = "the likelier class" if threshold is None else f"the threshold of {threshold:.3g}"
    if called.any():
        found = int(np.count_nonzero(called & positive))
        at = np.array([found / positive.sum()]), np.array([found / called.sum()])
        marks.append(Mark("dot large c1", dots(x(at[0]), y(at[1])), rule))
        legend.insert(0, Cell(rule, "key spot c1"))
        caption += (
            f" By {rule}, recall is {percent(found, positive.sum())} and precision is "
            f"{percent(found, called.sum())}."
        )
    else:
        caption += f" By {rule}, no row is predicted to be positive."
    return Chart(x, y, marks, caption, legend)


def _calibration(probabilities: Array, happened: Array, x_title: str, y_title: str) -> Chart:
    """Group the rows by their probability, and compare it with how often the event `happened`."""
    bins = _bins(probabilities)
    sizes = np.bincount(bins)
    promised = np.bincount(bins, probabilities) / sizes
    observed = np.bincount(bins, happened) / sizes
    x, y = share_axis(x_title), share_axis(y_title)
    xs, ys = x(promised), y(observed)
    lower, upper = y(_wilson_interval(observed, sizes))
    marks = [DIAGONAL, Mark("line c0 thin", line(xs, ys))]
    for i, size in enumerate(sizes.tolist()):
        hint = f"{count(size, 'row')}: {promised[i]:.1%} predicted, {observed[i]:.1%} observed"
        marks.append(Mark("whisker c0", line(xs[[i, i]], [lower[i], upper[i]])))
        marks.append(Mark("dot small c0", dots(xs[[i]], ys[[i]]), hint))
    gap = np.abs(promised - observed) @ sizes / sizes.sum()
    caption = (
        "Each dot is a group of rows, with a 95% interval. Probabilities that hold lie on the "
        f"diagonal, and these are {100 * gap:.1f} points from it on average."
    )
    return Chart(x, y, marks, caption, [Cell("calibrated", "key broken")])


def _bins(probabilities: Array) -> Array:
    """Each row's bin. Tenths of the scale are joined, from the lowest, until they hold enough."""
    tenths = np.minimum((probabilities * _BINS + 1e-9).astype(int), _BINS - 1)
    bins, current, held = np.zeros(_BINS, int), 0, 0
    sizes = np.bincount(tenths, minlength=_BINS)
    for tenth, size in enumerate(sizes.tolist()):
        if held >= _BIN_ROWS and sizes[tenth:].sum() >= _BIN_ROWS and size:
            current, held = current + 1, 0
        bins[tenth] = current
        held += size
    return np.asarray(bins[tenths])


def _wilson_interval(shares: Array, sizes: Array, z: float = 1.96) -> tuple[Array, Array]:
    middle = shares + z**2 / (2 * sizes)
    spread = z * np.sqrt(shares * (1 - shares) / sizes + (z / (2 * sizes)) ** 2)
    scale = 1 + z**2 / sizes
    return (middle - spread) / scale, (middle + spread) / scale
