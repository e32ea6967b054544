"""Find identical queries, so that each is searched once.

Under `ties: all` a row of a coarse table has a share of all rows as its neighbours, and as many
queries repeat it. Searching for each would take time by the square of the rows.
"""

from dataclasses import dataclass

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Rows
from knnlab.pipeline.config import Rules


@dataclass(frozen=True, eq=False)
class Repeats:
    firsts: Array  # the place of the first of each set of identical queries, or kind
    kinds: Array  # for each query, its place in `firsts`

    @classmethod
    def among(cls, rows: Rows, positions: Array | slice, rules: Rules) -> "Repeats | None":
        """The repeats among the queries at `positions`, or None if they would save little."""
        if rules.ties != "all" or len(rows) < 2:
            return None
        if any(column.kind == "vector" for column in rows.features):
            return None
        cells = np.column_stack([column.values[positions] for column in rows.features])
        whole_rows = cells.view((np.void, cells[0].nbytes)).ravel()
        _, firsts, kinds = np.unique(whole_rows, return_index=True, return_inverse=True)
        return cls(firsts, kinds) if 2 * len(firsts) < len(kinds) else None

    def of(self, kinds: Array) -> tuple[Array, Array]:
        """The places of the queries of these sorted `kinds`, and each one's place in `kinds`."""
        places = np.flatnonzero(np.isin(self.kinds, kinds))
        return places, np.searchsorted(kinds, self.kinds[places])
