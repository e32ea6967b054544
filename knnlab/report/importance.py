"""The table of how much each column matters to the winner's held-out predictions."""

import numpy as np

from knnlab.errors import count
from knnlab.report.marks import Cell, Row, Table, bar, figures, name_cells, numbers, plus_minus
from knnlab.tune.inspection.importance import Importance


def importance_table(importance: Importance | None, scorer: str) -> Table | None:
    if importance is None:
        return None
    names = name_cells(name for group in importance.groups for name in group)
    losses = np.nan_to_num(importance.losses)
    show = figures(np.abs(losses).max(), digits=3)
    rows = []
    is_group = np.array([len(group) > 1 for group in importance.groups])
    for i in np.lexsort((-losses, is_group)):
        first, *others = importance.groups[i]
        name = names[first]
        if others:
            listed = ", ".join(importance.groups[i])
            name = name._replace(aside=f"and {count(len(others), 'other')}", hint=listed)
        loss = Cell(show(importance.losses[i]), "number", plus_minus(show, importance.errors[i]))
        share = losses[i] / losses.max() if losses[i] > 0 else 0
        is_clear = losses[i] > 2 * importance.errors[i]
        rows.append(Row([name, loss, bar(share)], "" if is_clear else "unclear"))
    return Table([Cell("column"), *numbers(f"{scorer} worse by"), Cell()], rows, style="bars")
