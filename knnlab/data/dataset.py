"""Typed rows with their roles: features and a target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from knnlab.arrays import Array, MappedFile
from knnlab.errors import UserError, count, listing
from knnlab.io.column import Column
from knnlab.io.schema import Schema
from knnlab.io.table import Table
from knnlab.notices import notice
from knnlab.plugins.plugin import Task

_MEDIAN = "the training median"
_IMPUTED = {"category": "a category of their own", "text": "an empty text"}


@dataclass(frozen=True, eq=False)
class Rows:
    """The features of some of a table's rows. `rows` counts its data rows from 0."""

    table: Table
    rows: Array
    features: Sequence[Column]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def width(self) -> int:
        """The number of features, where each component of a vector counts as one."""
        return sum(math.prod(column.values.shape[1:]) for column in self.features)

    def where(self, position: int) -> str:
        return self.table.where(int(self.rows[position]))

    def gaps(self) -> dict[str, Array]:
        """The empty cells of each feature that has any."""
        table = self.table
        unsure = (c for c in self.features if c.notation.missing or c.coded or not table.finite)
        return {c.name: gap for c in unsure if np.count_nonzero(gap := c.missing)}

    def report_gaps(self, gaps: dict[str, Array], missing: str) -> None:
        """`gaps` marks each feature's empty cells. They are refused, or counted as imputed."""
        if missing == "error":
            row, name = min((int(gap.argmax()), name) for name, gap in gaps.items())
            raise UserError(
                f"{self.where(row)}: column {name!r} is empty, and the spec says `missing: error`. "
                "Fill it, or use `missing: impute`."
            )
        fates = {column.name: _IMPUTED.get(column.kind, _MEDIAN) for column in self.features}
        for fate in _MEDIAN, *_IMPUTED.values():
            if names := [name for name in gaps if fates[name] == fate]:
                cells = count(sum(int(gaps[name].sum()) for name in names), "missing cell")
                notice(f"{self.table.name}: imputed {cells} in {listing(names)} with {fate}.")

    def notice_unseen(self, train: "Rows") -> None:
        """Count the categories that no row of `train` has."""
        for column, known in zip(self.features, train.features, strict=True):
            if column.kind == "category" and (new := column.values >= len(known.levels)).any():
                levels = (column.levels[code] for code in np.unique(column.values[new]))
                notice(
                    f"{self.table.name}: {count(new.sum(), 'cell')} in column {column.name!r} "
                    f"with a category unseen in training: {listing(levels)}."
                )


@dataclass(frozen=True, eq=False)
class Dataset(Rows):
    target: Column  # a category for classification
    classes: Array | None = None  # the training labels as the user's table typed them
    ids: Column | None = None  # what `data.id` names
    positive: int | None = None  # of two classes, the code of the one that is sought
    schema: Schema | None = None  # by which later tables are read; None if made by hand
    split_by: Column | None = None  # the column that the splitter goes by

    @property
    def task(self) -> Task:
        return "classification" if self.target.kind == "category" else "regression"

    @property
    def columns(self) -> list[Column]:
        return [*self.features, self.target]

    @property
    def labels(self) -> tuple[str, ...]:
        """The classes, lowest first; empty for regression."""
        return self.target.levels

    @property
    def targets(self) -> Array:
        """Numbers, or codes into `labels`."""
        return np.asarray(self.target.values)

    def take(self, positions: Array) -> "Dataset":
        return replace(
            self,
            rows=self.rows[positions],
            features=[column.take(positions) for column in self.features],
            target=self.target.take(positions),
            ids=self.ids and self.ids.take(positions),
            split_by=self.split_by and self.split_by.take(positions),
        )

    def mapped_files(self) -> list[MappedFile]:
        """The files that its vectors are mapped from."""
        bases = (column.values.base for column in self.features if column.kind == "vector")
        return [file for base in bases if (file := MappedFile.of(base))]

    def by_path(self) -> "Dataset":
        """The same rows, for a process that sees `mapped_files`: those pickle as their paths."""
        features = [
            column.with_values(column.values.by_path()) if column.kind == "vector" else column
            for column in self.features
        ]
        return replace(self, features=features)


def usable_rows(table: Table, features: Sequence[Column], target: Column, missing: str) -> Array:
    """The rows that have a target and, unless `missing` is impute, every feature."""
    usable = ~target.missing
    if absent := len(usable) - int(np.count_nonzero(usable)):
        first = table.where(int(usable.argmin()))
        notice(f"Dropped {count(absent, 'row')} with no {target.name!r}, the first at {first}.")
    gaps = {c.name: gap for c in features if (gap := c.missing & usable).any()}
    if gaps and missing == "drop":
        gapped = np.logical_or.reduce(list(gaps.values()))
        usable &= ~gapped
        notice(f"{table.name}: dropped {count(gapped.sum(), 'row')} with gaps in {listing(gaps)}.")
    elif gaps:
        Rows(table, np.arange(len(usable)), features).report_gaps(gaps, missing)
    if not usable.any():
        needed = "every feature" if gaps else f"a value of {target.name!r}"
        raise UserError(f"{table.name}: no row has {needed}.")
    return np.flatnonzero(usable)
