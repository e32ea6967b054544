"""Training rows as they are searched, and the way there for other rows."""

from collections.abc import Callable
from dataclasses import dataclass

from knnlab.arrays import Array
from knnlab.plugins import returns
from knnlab.plugins.plugin import Step

RowMap = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Reference:
    rows: Array
    columns: tuple[str, ...]  # the feature behind each column, while there is one
    maps: tuple[RowMap, ...] = ()

    def place(self, encoded: Array) -> Array:
        for apply in self.maps:
            encoded = apply(encoded)
        return encoded

    def then(self, apply: RowMap, keeps_columns: bool = False) -> "Reference":
        rows = apply(self.rows)
        unnamed = tuple(f"component {i + 1}" for i in range(rows.shape[1]))
        return Reference(rows, self.columns if keeps_columns else unnamed, (*self.maps, apply))

    def fitted_for(self, distance: Step) -> "Reference":
        if (fit := distance.plugin.fit) is None:
            return self
        apply = distance.guard(fit, returns.read_only(self.rows), self.columns, **distance.options)
        return self.then(returns.row_map(distance, apply))
