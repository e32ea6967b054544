"""The winner's worst held-out predictions, each beside the neighbours that led to it.

A row is named by its id or its line, and shows only its target, unless the spec says
`report: {rows: true}`.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.errors import count
from knnlab.io.column import Column
from knnlab.report.marks import BLANK, Cell, Row, Table, figures, name_cells, numbers, signed
from knnlab.report.names import short_names
from knnlab.tune.inspection.misses import Miss
from knnlab.tune.inspection.winner import Inspection
from knnlab.tune.result import Result

_COLUMNS = 30
_ADJUSTMENTS = 3  # that are named for each neighbour


class ShownMiss(NamedTuple):
    row: str
    actual: str
    predicted: str
    remark: str
    table: Table


class Misses:
    """Writes all the misses with the same names, columns and decimals."""

    def __init__(self, result: Result, inspection: Inspection) -> None:
        held, train = result.held_out, result.plan.train
        self._misses = inspection.misses or []
        self._shows_cells = result.plan.spec.report.rows
        places = _most_important(train, inspection) if self._shows_cells else []
        self._predicted, self._feature_count = held.predicted, len(train.features)
        self._held, self._train = _narrowed(held.data, places), _narrowed(train, places)
        self._names = name_cells(column.name for column in train.columns)
        self._classes = short_names(held.data.labels)

    def shown(self) -> list[ShownMiss]:
        if not self._misses:
            return []
        at = [miss.position for miss in self._misses]
        amount = figures(self._predicted[at] - self._held.targets[at])
        distance = figures(np.concatenate([miss.distances for miss in self._misses]), digits=3)
        return [self._shown(miss, amount, distance) for miss in self._misses]

    def _shown(
        self, miss: Miss, amount: Callable[[float], str], distance: Callable[[float], str]
    ) -> ShownMiss:
        own, near = self._held.take(np.array([miss.position])), self._train.take(miss.neighbours)
        predicted = self._predicted[[miss.position]]
        [name], [actual] = self._row_names(own), self._targets(own.targets, amount)
        if not own.labels:
            remark = f"off by {amount(abs(predicted[0] - own.targets[0]))}"
        elif math.isnan(miss.probability):
            remark = "wrong"
        else:
            remark = f"{miss.probability:.1%} for its true class"

        # Each column of the table: its heading, the miss's own cell, and those of the neighbours.
        style = "name" if own.labels else "number"
        columns = [
            [Cell(text, "name") for text in ("row", name, *self._row_names(near))],
            [
                self._names[near.target.name]._replace(style=style),
                *(Cell(text, style) for text in (actual, *self._targets(near.targets, amount))),
            ],
        ]
        if not np.isnan(miss.weights).all():
            columns.append(numbers("weight", "", *map(_weight, miss.weights)))
        columns.append(numbers("distance", "", *map(distance, miss.distances)))
        if miss.adjustments:
            columns += self._adjustment_columns(miss, near, amount, int(predicted[0]))
        for ours, theirs in zip(own.features, near.features, strict=True):
            cells = _cells(ours) + _cells(theirs)
            heading = self._names[theirs.name]._replace(style=cells[0].style)
            columns.append([heading, *cells])

        head, first, *others = zip(*columns, strict=True)
        table = Table(head, [Row(first, "chosen"), *map(Row, others)], self._caption(miss))
        return ShownMiss(name, actual, self._targets(predicted, amount)[0], remark, table)

    def _adjustment_columns(
        self, miss: Miss, near: Dataset, amount: Callable[[float], str], predicted: int
    ) -> list[list[Cell]]:
        names, changes = list(miss.adjustments), np.column_stack([*miss.adjustments.values()])
        if near.labels:
            title = f"adjustments to the chance of {self._classes[near.labels[predicted]]}"
            texts = [self._adjustments(names, row, _points) for row in changes]
            return [[Cell(text, "prose") for text in (title, "", *texts)]]
        texts = [self._adjustments(names, row, amount) for row in changes]
        adjusted = self._targets(near.targets + changes.sum(axis=1), amount)
        return [
            numbers("adjusted", "", *adjusted),
            [Cell(text, "prose") for text in ("adjustments", "", *texts)],
        ]

    def _adjustments(self, names: list[str], changes: Array, show: Callable[[float], str]) -> str:
        """`+12,000 for area; −5,000 for age; +300 for the rest`."""
        largest = np.argsort(-np.abs(changes), kind="stable")
        parts = [(changes[i], self._names[names[i]].text) for i in largest[:_ADJUSTMENTS]]
        parts.append((changes[largest[_ADJUSTMENTS:]].sum(), "the rest"))
        visible = [(change, name) for change, name in parts if show(abs(change)) != show(0)]
        return "; ".join(f"{signed(show, change)} for {name}" for change, name in visible) or "none"

    def _row_names(self, rows: Dataset) -> list[str]:
        """Each row's id if it has one, and otherwise its place in its file."""
        names = [rows.where(position) for position in range(len(rows))]
        # Frames have no names of their own, so a test row could pass for a training row.
        if rows.table is not self._train.table and rows.table.name == self._train.table.name:
            names = [f"test: {name}" for name in names]
        if rows.ids is None:
            return names
        pairs = zip(names, rows.ids.plain(), strict=True)
        return [name if given is None else str(given) for name, given in pairs]

    def _targets(self, values: Array, amount: Callable[[float], str]) -> list[str]:
        target = self._held.target
        if target.kind == "number":
            return [amount(value) for value in values]
        if target.kind == "date":
            return list(target.with_values(values).plain())
        return [self._classes[target.levels[code]] for code in values]

    def _caption(self, miss: Miss) -> str:
        sentences = []
        if (listed := len(miss.neighbours)) < miss.neighbour_count:
            which = "nearest" if np.isnan(miss.weights).all() else "heaviest"
            sentences.append(f"The {listed} {which} of its {miss.neighbour_count:,} neighbours.")
        if 0 < (shown := len(self._train.features)) < self._feature_count:
            sentences.append(f"The {shown} most important of {self._feature_count:,} columns.")
        return " ".join(sentences)


def _most_important(train: Dataset, inspection: Inspection) -> list[int]:
    """The places of the features to show. Those that were measured in a group come last."""
    losses = {}
    if importance := inspection.importance:
        pairs = zip(importance.groups, np.nan_to_num(importance.losses), strict=True)
        losses = {group[0]: loss for group, loss in pairs if len(group) == 1}
    ranks = [-losses.get(column.name, -math.inf) for column in train.features]
    return [int(place) for place in np.argsort(ranks, kind="stable")[:_COLUMNS]]


def _narrowed(data: Dataset, places: list[int]) -> Dataset:
    """The same rows, with only the features that may be shown."""
    return replace(data, features=[data.features[place] for place in places])


def _cells(column: Column) -> list[Cell]:
    if column.kind == "vector":
        return [Cell(count(column.values.shape[1], "number"), "word")] * len(column.values)
    style = {"number": "number", "text": "prose"}.get(column.kind, "")
    return [Cell("" if value is None else str(value), style) for value in column.plain()]


def _weight(weight: float) -> str:
    return BLANK if math.isnan(weight) else f"{weight:z.1%}".replace("-", "−")


def _points(probability: float) -> str:
    return f"{probability:.1%}"
