"""Tables of the classes that the winner mistakes for each other."""

import numpy as np

from knnlab.report.marks import Cell, Row, Table, name_cells, numbers, percent
from knnlab.tune.result import HeldOut

_MATRIX = 30  # classes that fit side by side
_AT_A_GLANCE = 6  # with more classes, the commonest confusions are listed too
_ROOMY = 12  # with more, the matrix is set in small type
_HEADING_WIDTH = 60  # characters of class names that fit across, before they are turned upright
_LISTED = 10


def confusion(held: HeldOut) -> list[Table]:
    """The confusion matrix if it fits, and lists of its worst parts if it is large."""
    names = name_cells(held.data.labels)
    classes = [names[label] for label in held.data.labels]
    tables = [_matrix(held, classes) if len(classes) <= _MATRIX else _hardest(held, classes)]
    if len(classes) > _AT_A_GLANCE and (held.predicted != held.data.targets).any():
        tables.append(_commonest(held, classes))
    return tables


def _matrix(held: HeldOut, classes: list[Cell]) -> Table:
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (held.data.targets, held.predicted), 1)
    rows = []
    for actual, found in enumerate(counts.tolist()):
        total = sum(found)
        cells = [_count(n, total, predicted == actual) for predicted, n in enumerate(found)]
        rates = _rates(found[actual], total, counts[:, actual].sum())
        rows.append(Row([classes[actual], *cells, *rates]))
    longest = max(len(cell.text) for cell in classes)
    style = "class upright" if longest * len(classes) > _HEADING_WIDTH else "class"
    head = [Cell("actual ↓ predicted →", "corner")]
    head += [cell._replace(style=style) for cell in classes]
    head += numbers("rows", "recall", "precision")
    caption = f"{_share_right(held)} Colour shows the share of each actual class."
    return Table(head, rows, caption, "matrix tight" if len(classes) > _ROOMY else "matrix")


def _count(rows: int, class_size: int, right: bool) -> Cell:
    if not rows:
        return Cell("·", "none")
    shade = (rows / class_size) ** 0.5  # the root keeps a rare confusion visible
    return Cell(f"{rows:,}", "hit" if right else "miss", shade=shade)


def _hardest(held: HeldOut, classes: list[Cell]) -> Table:
    actual = held.data.targets
    sizes = np.bincount(actual, minlength=len(classes))
    predicted = np.bincount(held.predicted, minlength=len(classes))
    hits = np.bincount(actual[actual == held.predicted], minlength=len(classes))
    present = np.flatnonzero(sizes)
    order = present[np.lexsort((-sizes[present], hits[present] / sizes[present]))]
    rows = [Row([classes[i], *_rates(hits[i], sizes[i], predicted[i])]) for i in order[:_LISTED]]
    caption = f"{_share_right(held)} The hardest of {len(classes):,} classes:"
    return Table([Cell("class"), *numbers("rows", "recall", "precision")], rows, caption, "narrow")


def _commonest(held: HeldOut, classes: list[Cell]) -> Table:
    actual = held.data.targets
    wrong = np.column_stack([actual, held.predicted])[actual != held.predicted]
    pairs, counts = np.unique(wrong, axis=0, return_counts=True)
    sizes, rows = np.bincount(actual), []
    for i in np.argsort(-counts, kind="stable")[:_LISTED]:
        truth, predicted = pairs[i]
        shares = numbers(f"{counts[i]:,}", percent(counts[i], sizes[truth]))
        rows.append(Row([classes[truth], classes[predicted], *shares]))
    head = [Cell("actual"), Cell("predicted"), *numbers("rows", "of the class")]
    return Table(head, rows, "The commonest confusions:", "narrow")


def _rates(hits: int, rows: int, predicted: int) -> list[Cell]:
    """A class's rows, recall and precision."""
    return numbers(f"{rows:,}", percent(hits, rows), percent(hits, predicted))


def _share_right(held: HeldOut) -> str:
    hits, rows = int(np.count_nonzero(held.predicted == held.data.targets)), len(held.data)
    return f"Right: {hits:,} of {rows:,} ({percent(hits, rows)})."
