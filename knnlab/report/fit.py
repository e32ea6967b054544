"""The winner itself: its column weights, and how its held-out predictions meet the truth."""

import numpy as np

from knnlab.errors import count, listing
from knnlab.report import marks
from knnlab.report.marks import Cell, Chart, Mark, Row, Table, axis, bar, figures, numbers, percent
from knnlab.tune.result import HeldOut

_WEIGHTS = 1000
_DOTS = 3000
_LAYERS = 12
_BINS = 41
_MATRIX = 30  # classes that fit side by side
_LISTED = 10


def column_weights(weights: dict[str, float] | None) -> Table | None:
    if not weights:
        return None
    used = sorted(filter(weights.__getitem__, weights), key=lambda name: -weights[name])
    largest = max(weights.values())
    show = figures(largest)
    rows = [
        Row([Cell(name), *numbers(show(weights[name])), bar(weights[name] / largest)])
        for name in used[:_WEIGHTS]
    ]
    caption = (
        "Each column is multiplied by its weight before distances are measured. How much it then "
        "counts also depends on its spread as encoded."
    )
    if len(used) > _WEIGHTS:
        caption += f" These are the heaviest {_WEIGHTS:,} of {len(used):,}."
    if ignored := [name for name, weight in weights.items() if not weight]:
        caption += f" Ignored, with weight 0: {listing(ignored, 20)}."
    return Table([Cell("column"), *numbers("weight"), Cell()], rows, caption, "bars")


def against_actual(held: HeldOut) -> Chart:
    actual, predicted = held.data.targets, held.predicted
    x = axis("actual", np.append(actual, predicted))
    shown = np.linspace(0, len(actual) - 1, min(len(actual), _DOTS), dtype=int)
    worst = np.argsort(-np.abs(predicted - actual))[:_LISTED]
    shown = np.union1d(shown, worst)
    style = "cloud c0" + " dense" * (len(shown) > 1000)
    # Dots of one path do not darken each other, so density shows only across several.
    layers = (shown[i::_LAYERS] for i in range(_LAYERS))
    cloud = [Mark(style, marks.dots(x(actual[at]), x(predicted[at]))) for at in layers]
    caption = "A perfect prediction lies on the diagonal."
    if len(shown) < len(actual):
        caption += f" Drawn: a sample of {_DOTS:,} rows, and the worst misses."
    return Chart(
        x, x._replace(title="predicted"), [*cloud, Mark("dashed", "M0 100L100 0")], caption
    )


def error_histogram(held: HeldOut) -> Chart:
    errors = held.predicted - held.data.targets
    sizes = np.sort(np.abs(errors))
    half, most, nearly_all = (sizes[-(-len(sizes) * n // 100) - 1] for n in (50, 90, 99))
    # A few wild errors would squeeze all the others into one bar.
    reach = min(sizes[-1], 2 * nearly_all) or sizes[-1] or 1
    bins = min(_BINS, int(len(errors) ** 0.5) | 1)
    counts, edges = np.histogram(np.clip(errors, -reach, reach), bins, (-reach, reach))
    x = axis("predicted − actual", edges)
    y = axis("rows", [0, 1.05 * counts.max()], whole=True, margin=0)
    show = figures(most or reach, digits=3)
    bars = [
        Mark(
            "bar", f"M{left + 0.1:.2f} 100V{100 - top:.2f}H{right - 0.1:.2f}V100z", count(n, "row")
        )
        for left, right, top, n in zip(x(edges[:-1]), x(edges[1:]), y(counts), counts, strict=True)
    ]
    caption = (
        f"Half of the predictions are within {show(half)}, and 90% within {show(most)}. "
        f"The mean error is {show(errors.mean())}."
    )
    if beyond := int(np.count_nonzero(sizes > reach)):
        caption += f" The end bars take in {count(beyond, 'larger error')}."
    return Chart(x, y, [*bars, Mark("dashed", "M50 0V100")], caption)


def confusion(held: HeldOut) -> list[Table]:
    """The matrix while it fits, and lists of its worst parts once it is hard to scan."""
    classes = len(held.data.labels)
    sheets = [_matrix(held) if classes <= _MATRIX else _weakest(held)]
    if classes > 6 and (held.predicted != held.data.targets).any():
        sheets.append(_commonest(held))
    return sheets


def _matrix(held: HeldOut) -> Table:
    labels = held.data.labels
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, (held.data.targets, held.predicted), 1)
    rows = []
    for actual, found in enumerate(counts.tolist()):
        total = sum(found)
        # The root keeps a rare confusion visible.
        cells = [
            Cell(f"{n:,}", "hit" if i == actual else "miss", shade=(n / total) ** 0.5)
            if n
            else Cell("·", "none")
            for i, n in enumerate(found)
        ]
        ends = _rates(found[actual], total, counts[:, actual].sum())
        rows.append(Row([Cell(labels[actual]), *cells, *ends]))
    upright = max(map(len, labels)) * len(labels) > 60
    head = [Cell(label, "class upright" if upright else "class") for label in labels]
    head = [Cell("actual ↓  predicted →"), *head, *numbers("rows", "recall", "precision")]
    caption = f"{_right(held)} Colour shows the share of each actual class."
    return Table(head, rows, caption, "matrix" + " tight" * (len(labels) > 12))


def _weakest(held: HeldOut) -> Table:
    labels, actual = held.data.labels, held.data.targets
    sizes, called, hits = (
        np.bincount(codes, minlength=len(labels))
        for codes in (actual, held.predicted, actual[actual == held.predicted])
    )
    present = np.flatnonzero(sizes)
    order = present[np.lexsort((-sizes[present], hits[present] / sizes[present]))][:_LISTED]
    rows = [Row([Cell(labels[i]), *_rates(hits[i], sizes[i], called[i])]) for i in order]
    caption = f"{_right(held)} The hardest of {len(labels):,} classes:"
    return Table([Cell("class"), *numbers("rows", "recall", "precision")], rows, caption, "narrow")


def _commonest(held: HeldOut) -> Table:
    labels, actual = held.data.labels, held.data.targets
    wrong = np.column_stack([actual, held.predicted])[actual != held.predicted]
    pairs, counts = np.unique(wrong, axis=0, return_counts=True)
    sizes, rows = np.bincount(actual), []
    for i in np.argsort(-counts, kind="stable")[:_LISTED]:
        shares = numbers(f"{counts[i]:,}", percent(counts[i], sizes[pairs[i, 0]]))
        rows.append(Row([*(Cell(labels[code]) for code in pairs[i]), *shares]))
    head = [Cell("actual"), Cell("predicted"), *numbers("rows", "of the class")]
    return Table(head, rows, "The commonest confusions:", "narrow")


def _rates(hits: int, rows: int, called: int) -> list[Cell]:
    """A class's rows, recall and precision."""
    return numbers(f"{rows:,}", percent(hits, rows), percent(hits, called))


def _right(held: HeldOut) -> str:
    hits, rows = int(np.count_nonzero(held.predicted == held.data.targets)), len(held.data)
    return f"Right: {hits:,} of {rows:,} ({percent(hits, rows)})."
