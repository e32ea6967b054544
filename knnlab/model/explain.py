"""Why a model predicts what it does for one row."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Rows
from knnlab.errors import PluginError
from knnlab.model.fitted import Fitted
from knnlab.model.flags import Doubter
from knnlab.pipeline.near import Near

_TERMS = 12  # the arithmetic spells out this many
_PROBED = 2000  # weights are found for up to this many neighbours


@dataclass(frozen=True)
class Neighbor:
    row: int  # among the training file's data rows, from 0, before any were dropped
    distance: float
    weight: float | None  # its share of the prediction; None if that is no weighted mean or vote
    target: Any
    values: dict[str, Any]  # its features
    distance_shares: dict[str, float]  # how much of its distance each feature makes up


@dataclass(frozen=True)
class Explanation:
    prediction: Any
    probabilities: dict[str, float] | None
    arithmetic: str
    values: dict[str, Any]  # the query's features
    neighbors: list[Neighbor]  # nearest first
    distance_shares: dict[str, float]  # the mean over the neighbours
    column_weights: dict[str, float] | None  # the transform's
    flags: list[str]

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def to_dict(self) -> dict[str, Any]:
        """What `knnlab explain --json` prints."""
        return asdict(self)


def explain(model: Fitted, query: Rows, doubter: Doubter) -> Explanation:
    train, labels = model.train, model.train.labels
    encoded = model.encoding(query, np.arange(1))
    [batch] = model.batches(encoded)
    found = model.aggregate(batch.near, batch.sizes)
    near = batch.near.cut(int(batch.sizes[0, 0]))
    [flags] = doubter.flags(query, near.distances[:, model.recipe.k - 1])
    positions = model.searcher.train[near.rows[0]]
    answer = found.values[0, 0] if found.shares is None else found.shares[0, 0]
    weights = _weights(model, near, answer)
    shares = _distance_shares(model, encoded, model.encoding(train, positions))
    coded = np.append(found.values[0], near.targets[0])
    prediction, *targets = (model.classes[coded] if labels else coded).tolist()
    aggregator = model.recipe.aggregator.label
    arithmetic = _arithmetic(aggregator, targets, weights, prediction, bool(labels))
    if train.target.kind == "date":
        arithmetic += " days since 1970"
        prediction, *targets = train.target.with_values(coded).plain()
    neighbours = [
        Neighbor(
            int(train.rows[positions[i]]),
            float(near.distances[0, i]),
            None if weights is None else float(weights[i]),
            targets[i],
            values,
            dict(zip(model.features, shares[i].tolist(), strict=True)),
        )
        for i, values in enumerate(_values(train.take(positions)))
    ]
    apart = shares[shares.any(axis=1)]
    overall = apart.mean(axis=0) if len(apart) else shares[0]
    return Explanation(
        prediction,
        dict(zip(map(str, model.classes), answer.tolist(), strict=True)) if labels else None,
        arithmetic,
        _values(query)[0],
        neighbours,
        dict(zip(model.features, overall.tolist(), strict=True)),
        model.weights,
        flags.split("; ") if flags else [],
    )


def _values(rows: Rows) -> list[dict[str, Any]]:
    columns = {column.name: column.plain() for column in rows.features}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _weights(model: Fitted, near: Near, answer: Array) -> Array | None:
    """Ask the aggregator about altered neighbours, so that any plugin can be explained.

    The weights stand only if they give the real answer.
    """
    targets = near.targets[0]
    if len(targets) > _PROBED:
        return None
    found = None
    for probe in (_by_own_classes, _by_nudging) if near.classes else (_by_nudging,):
        with suppress(PluginError):  # a plugin need not bear such a question
            weights = probe(model, near)
            if near.classes:
                votes = np.bincount(targets, weights, near.classes).clip(min=0)
                again, scale = votes / (votes.sum() or 1), 1
            else:
                again, scale = weights @ targets, np.abs(targets).max()
            if np.allclose(again, answer, rtol=0, atol=1e-8 * scale):
                found = weights
                if found.all():  # a probability of 0 may hide a negative weight
                    break
    return found


def _by_own_classes(model: Fitted, near: Near) -> Array:
    """With a class to itself, each neighbour's probability is its weight."""
    targets = near.targets[0]
    labels = tuple(near.labels[code] for code in targets)
    codes = np.arange(len(targets), dtype=targets.dtype)[None]
    probe = replace(near, targets=codes, labels=labels, class_sizes=near.class_sizes[targets])
    return np.asarray(model.aggregate(probe, np.array([[len(targets)]])).shares)[0, 0]  # type: ignore[no-any-return]


def _by_nudging(model: Fitted, near: Near) -> Array:
    """Raise one target at a time, keeping their order, which a median depends on."""
    size = near.targets.shape[1]
    ranks = np.argsort(np.argsort(near.targets[0], kind="stable")).astype(float)
    nudged = np.vstack([ranks, ranks + np.eye(size) / 2])
    probe = replace(near.cut(size, np.zeros(size + 1, int)), targets=nudged, labels=())
    [answers] = model.aggregate(probe, np.array([[size]])).values
    return np.asarray(2 * (answers[1:] - answers[0])).round(12)


def _distance_shares(model: Fitted, query: Array, neighbours: Array) -> Array:
    """(neighbours, features): how far each feature alone moves the query, as a share of all.

    Under a Minkowski norm the p-th powers add up to the whole exactly.
    """
    from knnlab.search.index import distances_to

    distance, columns = model.recipe.distance, np.array(model.encoding.columns)
    place = model.searcher.reference.place
    moved, start = np.empty((len(neighbours), len(model.features))), place(query)
    [still] = distances_to(start, start[0], distance)
    for index, name in enumerate(model.features):
        mixed = place(np.where(columns == name, neighbours, query))
        moved[:, index] = np.abs(distances_to(mixed, start[0], distance) - still)
    power = None if distance.plugin.mapping else distance.trait(distance.plugin.norm)
    largest = moved.max(axis=1, keepdims=True)
    moved = (moved / np.where(largest > 0, largest, 1)) ** (power or 1)
    return np.asarray(moved / np.maximum(moved.sum(axis=1, keepdims=True), 1))


def _arithmetic(
    aggregator: str, targets: list[Any], weights: Array | None, prediction: Any, classes: bool
) -> str:
    shown = [str(t) if classes else f"{t:.10g}" for t in (*targets, prediction)]
    result = shown.pop()
    if weights is None:
        return f"{aggregator}({_joined(shown, ', ')}) = {result}"
    terms = [(w, t) for w, t in zip(weights, shown, strict=True) if w]
    equal = np.allclose([w for w, _ in terms], 1 / len(terms)) if terms else False
    if not classes:
        if equal:
            return f"({_joined([t for _, t in terms], ' + ')}) / {len(terms)} = {result}"
        return f"{_joined([f'{w:.4g} × {t}' for w, t in terms], ' + ')} = {result}"
    votes: dict[str, list[float]] = {result: []}
    for weight, label in terms:
        votes.setdefault(label, []).append(weight)
    tallies = [
        f"{label}: {len(own)} of {len(terms)} votes"
        if equal
        else f"{label}: {_joined([f'{w:.3g}' for w in own], ' + ')}"
        + f" = {sum(own):.3g}" * (len(own) > 1)
        for label, own in votes.items()
    ]
    tied = sum(math.isclose(sum(own), sum(votes[result])) for own in votes.values()) > 1
    return f"{'; '.join(tallies)}. {result} {'takes the tie' if tied else 'wins'}."


def _joined(terms: Sequence[str], between: str) -> str:
    shown = terms if len(terms) <= _TERMS else [*terms[: _TERMS - 2], "…", terms[-1]]
    return between.join(shown).replace(" + -", " - ")
