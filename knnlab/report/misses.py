"""The winner's worst held-out predictions, each beside the neighbours that led to it."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.io.column import Column
from knnlab.report.marks import Cell, Row, Table, figures, numbers
from knnlab.tune.result import Result

_MISSES = 10
_COLUMNS = 30
SHOWN = 5  # neighbours of each miss


class Miss(NamedTuple):
    where: str
    actual: str
    predicted: str
    remark: str
    sheet: Table


def worst_misses(result: Result) -> list[Miss]:
    held, train = result.held_out, result.plan.train
    data, labels = held.data, held.data.labels
    wrong = np.flatnonzero(held.predicted != data.targets)
    errors = held.predicted - data.targets
    wrong = (
        wrong[:1000]
        if labels
        else wrong[np.argsort(-np.abs(errors[wrong]), kind="stable")[:_MISSES]]
    )
    neighbours, distances = held_out_neighbours(result, wrong)
    if labels:
        agreeing = (train.targets[neighbours] == held.predicted[wrong, None]).sum(axis=1)
        order = np.lexsort((distances.mean(axis=1), -agreeing))
        kinds = data.targets[wrong].astype(np.int64) * len(labels) + held.predicted[wrong]
        order = order[_in_turn(kinds[order].tolist())]
    else:
        order = np.arange(len(wrong))
    if not len(worst := wrong[order[:_MISSES]]):
        return []
    near, distances = neighbours[order[:_MISSES]], distances[order[:_MISSES]]
    columns = _columns(result, near.ravel())
    own, theirs = _cells(data, worst, columns), _cells(train, near.ravel(), columns)
    head = [Cell("row"), *numbers("distance")]
    head += [Cell(c.name, _style(c)) for c in (train.target, *(train.features[i] for i in columns))]
    caption = ""
    if len(columns) < len(train.features):
        which = "heaviest" if result.model.weights else "most varied"
        caption = f"The {len(columns)} {which} of {len(train.features):,} columns."
    distance = figures(distances, digits=3)
    misses = []
    for place, at in enumerate(worst):
        # Frames have no names of their own, so a test row could pass for a training row.
        alike = data.table is not train.table and data.table.name == train.table.name
        where = "test: " * alike + data.where(at)
        rows = [Row([Cell(where), *numbers("the miss"), *own[place]], "chosen")]
        for i, position in enumerate(near[place]):
            lead = [Cell(train.where(position)), *numbers(distance(distances[place, i]))]
            rows.append(Row([*lead, *theirs[place * near.shape[1] + i]]))
        if labels:
            actual, predicted = labels[data.targets[at]], labels[held.predicted[at]]
            remark = f"backed by {agreeing[order[place]]} of the nearest {near.shape[1]}"
            remark = remark if near.shape[1] > 1 else "the class of its neighbour"
        else:
            show = figures(errors[worst])
            actual, predicted = show(data.targets[at]), show(held.predicted[at])
            remark = f"off by {show(abs(errors[at]))}"
        misses.append(Miss(where, actual, predicted, remark, Table(head, rows, caption)))
    return misses


def held_out_neighbours(result: Result, rows: Array) -> tuple[Array, Array]:
    """The nearest few of those held-out rows: positions among the training rows, and distances."""
    held, lead = result.held_out, result.recipe.lead
    shown = min(lead.k, SHOWN)
    found, distances = np.empty((len(rows), shown), int), np.empty((len(rows), shown))
    for fold in np.unique(held.folds[rows]).tolist():
        at = np.flatnonzero(held.folds[rows] == fold)
        places, ks = held.places[rows[at]], np.array([shown])
        for batch, pipelines in result.plan.fold_cache.search(fold, lead.config, ks, places):
            found[at[batch.places]] = pipelines(lead.config).train.positions[batch.rows[:, :shown]]
            distances[at[batch.places]] = batch.distances[:, :shown]
    return found, distances


def _in_turn(kinds: list[int]) -> Array:
    """The first of each kind, then the second of each, so that one confusion cannot take all."""
    seen: Counter[int] = Counter()
    turns = []
    for kind in kinds:
        turns.append(seen[kind])
        seen[kind] += 1
    return np.argsort(turns, kind="stable")


def _columns(result: Result, shown: Array) -> list[int]:
    """Places among the features: the heaviest first, and of many, those that tell rows apart."""
    features, weights = result.plan.train.features, result.model.weights or {}
    places = sorted(range(len(features)), key=lambda i: -weights.get(features[i].name, 0))
    if len(places) > _COLUMNS and not weights:
        varied = sorted(places, key=lambda i: -len(set(features[i].values[shown].tolist())))
        return sorted(varied[:_COLUMNS])
    return places[:_COLUMNS]


def _cells(data: Dataset, positions: Array, places: list[int]) -> list[tuple[Cell, ...]]:
    """For each row, the target and then those features."""
    columns = (
        [Cell("" if v is None else str(v), _style(c)) for v in c.take(positions).plain()]
        for c in (data.target, *(data.features[i] for i in places))
    )
    return list(zip(*columns, strict=True))


def _style(column: Column) -> str:
    return "number" * (column.kind == "number")
