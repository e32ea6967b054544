"""Why a model predicts what it does for one row."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Rows
from knnlab.model import arithmetic
from knnlab.model.answers import Answers
from knnlab.model.contributions import Contributions, adjustments_as_shown, contributions
from knnlab.model.fitted import Fitted
from knnlab.pipeline.adjust import plain_features
from knnlab.pipeline.pipeline import QUERY_CELLS, Pipeline
from knnlab.search.index import distances_to


@dataclass(frozen=True)
class Neighbor:
    row: int  # among the training file's data rows, from 0, before any were dropped
    id: Any  # its value of `data.id`
    distance: float
    weight: float | None  # its share of the prediction; None if that is no weighted mean or vote
    target: Any
    adjustments: dict[str, float]  # by column: in the target's units, or in probability
    adjusted_target: Any  # a number, a class, or its vote for each class
    values: dict[str, Any]  # its features
    distance_shares: dict[str, float]  # how much of its distance each feature makes up


@dataclass(frozen=True)
class Explanation:
    prediction: Any
    probabilities: dict[str, float] | None
    arithmetic: str
    link: list[str]  # the steps from the weighted sum of adjusted targets to the prediction
    additive_prediction: Any  # what the additive model alone gives: a number, or probabilities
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


@dataclass(frozen=True)
class _Sum:
    """The parts of an explanation that differ between numbers and classes."""

    prediction: Any
    probabilities: dict[str, float] | None
    arithmetic: str
    link: list[str]
    additive_prediction: Any
    targets: list[Any]
    adjusted_targets: list[Any]


def explain(model: Fitted, query: Rows, answers: Answers, flags: list[str]) -> Explanation:
    """Explain the `answers` for the one row of `query`."""
    is_vote = bool(model.train.labels)
    found = contributions(model, query, int(answers.values[0]) if is_vote else 0)
    positions = model.lead.train.positions[found.rows]
    rows = model.train.take(positions)
    total = (_vote if is_vote else _mean)(model, found, rows.targets, answers)
    shares = _distance_shares(model.lead, query, positions)
    adjusted = [c.name for c in plain_features(query)] if found.additive is not None else []
    adjustments = adjustments_as_shown(model, found)
    ids = rows.ids.plain() if rows.ids else [None] * len(rows)
    neighbours = [
        Neighbor(
            int(rows.rows[i]),
            ids[i],
            float(found.distances[i]),
            None if np.isnan(found.weights).any() else float(found.weights[i]),
            total.targets[i],
            dict(zip(adjusted, adjustments[i].tolist(), strict=False)),
            total.adjusted_targets[i],
            values,
            dict(zip(model.features, shares[i].tolist(), strict=True)),
        )
        for i, values in enumerate(_values(rows))
    ]
    apart = shares[shares.any(axis=1)]
    overall = apart.mean(axis=0) if len(apart) else shares[0]
    return Explanation(
        total.prediction,
        total.probabilities,
        total.arithmetic,
        total.link,
        total.additive_prediction,
        _values(query)[0],
        neighbours,
        dict(zip(model.features, overall.tolist(), strict=True)),
        model.weights,
        flags,
    )


def _mean(model: Fitted, found: Contributions, targets: Array, answers: Answers) -> _Sum:
    scale, rules, prediction = model.lead.scale, model.recipe.rules, float(answers.values[0])
    decode = scale.decode if scale else np.asarray
    adjusted, additive = targets, None
    if found.additive is not None:
        adjusted, additive = decode(found.targets), float(decode(found.additive))
    name = scale.step.label if scale and not scale.is_linear else None
    link = [f"the inverse of {name}"] if name else []
    if np.isnan(found.weights).any():
        text = arithmetic.of_function(_aggregators(model), adjusted.tolist(), prediction)
    else:
        unclipped = float(decode(found.weights @ found.targets))
        clipped = rules.clip(np.array(unclipped)) != unclipped
        result = unclipped if clipped else prediction
        text = arithmetic.of_mean(found.weights, adjusted.tolist(), result, name)
        if clipped:
            link.append(f"the limit of {prediction:g}")
            text += f", held to the limit of {prediction:g}"
    shown = [prediction, *targets.tolist()]
    if (target := model.train.target).kind == "date":
        shown = target.with_values(np.array(shown)).plain()
        text += " days since 1970"
    return _Sum(shown[0], None, text, link, additive, shown[1:], adjusted.tolist())


def _vote(model: Fitted, found: Contributions, codes: Array, answers: Answers) -> _Sum:
    recipe, names, code = model.recipe, list(map(str, model.classes)), int(answers.values[0])
    probabilities = np.ravel(np.asarray(answers.probabilities))
    labels, [prediction] = model.classes[codes].tolist(), model.classes[[code]].tolist()

    def by_class(numbers: Array) -> dict[str, float]:
        return dict(zip(names, numbers.tolist(), strict=True))

    adjusted, link = labels, []
    if np.isnan(found.weights).any():
        text = arithmetic.of_function(_aggregators(model), list(map(str, labels)), names[code])
    elif found.additive is None and len(recipe.members) == 1:
        totals = np.bincount(codes, found.weights, len(names))
        winner = code if np.isclose(totals[code], totals.max()) else totals.argmax()
        text = arithmetic.of_vote(found.weights, list(map(str, labels)), names[winner])
        if totals.min() < 0:
            link.append("negative totals count as 0, and the others are scaled to sum to 1")
    else:
        adjusted = list(map(by_class, found.targets))
        text = arithmetic.of_adjusted_vote(found.weights, found.targets[:, code], names[code])
    if recipe.calibration:
        link.append("calibration")
        text += f" Calibrated, {names[code]} has {probabilities[code]:.4g}."
    if recipe.threshold is not None and (positive := model.train.positive) is not None:
        link.append(f"the threshold of {recipe.threshold:g} for {names[positive]}")
        text += f" {names[positive]} needs {recipe.threshold:.4g}"
        text += f" and has {probabilities[positive]:.4g}, so the class is {names[code]}."
    additive = None if found.additive is None else by_class(found.additive)
    return _Sum(prediction, by_class(probabilities), text, link, additive, labels, adjusted)


def _aggregators(model: Fitted) -> str:
    return " + ".join({member.config.aggregator.label: None for member in model.recipe.members})


def _values(rows: Rows) -> list[dict[str, Any]]:
    columns = {column.name: column.plain() for column in rows.features}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _distance_shares(pipeline: Pipeline, query: Rows, positions: Array) -> Array:
    """(neighbours, features): how far each feature alone moves the query, as a share of all.

    Under a Minkowski norm the p-th powers add up to the whole exactly.
    """
    distance, columns = pipeline.config.distance, np.array(pipeline.encoding.columns)
    own = np.asarray(pipeline.encoding(query, np.arange(1)), float)
    theirs = np.asarray(pipeline.encoding(pipeline.train.data, positions), float)
    start = pipeline.place(own)
    [still] = distances_to(start, start[0], distance)
    names = np.array([feature.name for feature in query.features])
    moved = np.empty((len(positions), len(names)))
    size = QUERY_CELLS // theirs.size + 1
    for first in range(0, len(names), size):
        some = slice(first, first + size)
        mixed = np.where(columns == names[some, None], theirs[:, None], own)
        distances = distances_to(
            pipeline.place(mixed.reshape(-1, len(columns))), start[0], distance
        )
        moved[:, some] = np.abs(distances - still).reshape(len(positions), -1)
    power = None if distance.plugin.mapping else distance.trait(distance.plugin.norm)
    largest = moved.max(axis=1, keepdims=True)
    moved = (moved / np.where(largest > 0, largest, 1)) ** (power or 1)
    return np.asarray(moved / np.maximum(moved.sum(axis=1, keepdims=True), 1))
