"""A model's neighbours as a table, with one row for each query and neighbour."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from knnlab.data.dataset import Rows
from knnlab.errors import UserError
from knnlab.model.model import Model

_PAIRS = 1 << 20  # in one part of the table


def neighbour_tables(model: Model, data: Any = None) -> Iterator[Any]:
    """The table in parts, as `pyarrow.Table`s. Without `data`, the training rows' neighbours."""
    train, own = model.train, data is None
    if own and any(member.k >= len(train) for member in model.recipe.members):
        raise UserError(f"with a row left out, {len(train):,} training rows are too few for k.")
    searched = train.take(model.lead.train.positions)
    ids = pa.array(searched.ids.plain()) if searched.ids else pa.nulls(len(train), pa.string())
    targets = pa.array(model.decoded(searched.targets))
    size = _PAIRS // sum(member.k for member in model.recipe.members) + 1

    def table(rows: Rows, positions: Any) -> Any:
        found = model.weighted_neighbours(rows, positions, own)
        listed = found.rows >= 0
        queries, ranks = np.nonzero(listed)
        neighbours = found.rows[listed]
        return pa.table(
            {
                "row": rows.table.first_row + rows.rows[positions][queries],
                "rank": (ranks + 1).astype(np.int32),
                "neighbor": searched.rows[neighbours],
                "neighbor_id": ids.take(neighbours),
                "distance": found.distances[listed],
                "weight": pa.array(found.weights[listed], from_pandas=True),  # NaN is no weight
                "target": targets.take(neighbours),
            }
        )

    for rows in [train] if own else model.read_chunks(data):
        in_file_order = np.argsort(rows.rows)
        for start in range(0, max(len(rows), 1), size):
            yield table(rows, in_file_order[start : start + size])
