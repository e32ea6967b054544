"""Charts of how the winner's held-out numbers meet the truth."""

import numpy as np

from knnlab.errors import count
from knnlab.report.marks import DIAGONAL, Chart, Mark, axis, dots, figures
from knnlab.tune.result import HeldOut

_DOTS = 3000
_DENSE = 1000  # dots from which they are drawn smaller
_WORST = 10  # misses that are drawn whether or not the sample has them
_LAYERS = 12
_BINS = 41


def against_actual(held: HeldOut) -> Chart:
    actual, predicted = held.data.targets, held.predicted
    unit = " (days since 1970)" if held.data.target.kind == "date" else ""
    x = axis(f"actual{unit}", np.append(actual, predicted))
    sample = np.linspace(0, len(actual) - 1, min(len(actual), _DOTS), dtype=int)
    shown = np.union1d(sample, np.argsort(-np.abs(predicted - actual))[:_WORST])
    style = "cloud c0 dense" if len(shown) > _DENSE else "cloud c0"
    # Dots of one path do not darken each other, so density shows only across several.
    layers = (shown[start::_LAYERS] for start in range(_LAYERS))
    cloud = [Mark(style, dots(x(actual[at]), x(predicted[at]))) for at in layers]
    caption = "A perfect prediction lies on the diagonal."
    if len(shown) < len(actual):
        caption += f" Drawn: a sample of {_DOTS:,} rows, and the worst misses."
    return Chart(x, x._replace(title="predicted"), [*cloud, DIAGONAL], caption)


def error_histogram(held: HeldOut) -> Chart:
    errors = held.predicted - held.data.targets
    sizes = np.abs(errors)
    half, most, nearly_all = np.quantile(sizes, [0.5, 0.9, 0.99], method="inverted_cdf")
    # A few wild errors would squeeze all the others into one bar.
    limit = min(sizes.max(), 2 * nearly_all) or sizes.max() or 1
    bins = min(_BINS, int(len(errors) ** 0.5) | 1)  # odd, so that one is centred on 0
    counts, edges = np.histogram(np.clip(errors, -limit, limit), bins, (-limit, limit))
    x = axis("predicted − actual", edges)
    y = axis("rows", [0, 1.05 * counts.max()], whole=True, margin=0)
    bars = []
    for left, right, top, rows in zip(x(edges[:-1]), x(edges[1:]), y(counts), counts, strict=True):
        outline = f"M{left + 0.1:.2f} 100V{100 - top:.2f}H{right - 0.1:.2f}V100z"
        bars.append(Mark("bar", outline, count(rows, "row")))
    show = figures(most or limit, digits=3)
    bias = errors.mean()
    caption = (
        f"Half of the predictions are within {show(half)}, and 90% within {show(most)}. "
        f"On average they are {show(abs(bias))} too {'high' if bias > 0 else 'low'}."
    )
    if beyond := int(np.count_nonzero(sizes > limit)):
        caption += f" The end bars take in {count(beyond, 'larger error')}."
    return Chart(x, y, [*bars, Mark("dashed", "M50 0V100")], caption)
