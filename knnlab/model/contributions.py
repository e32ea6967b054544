"""What each neighbour brings to one prediction: a weight, a target, and adjustments to that."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Rows
from knnlab.errors import PluginError
from knnlab.model.answers import member_batches
from knnlab.model.predictor import Predictor
from knnlab.model.weighted import Weighted
from knnlab.pipeline.adjust import logistic, plain_features
from knnlab.pipeline.aggregate import aggregate
from knnlab.pipeline.near import Near
from knnlab.pipeline.neighbours import Neighbours
from knnlab.pipeline.pipeline import Pipeline
from knnlab.pipeline.predictions import Predictions

_PROBED = 2000  # weights are worked out for up to this many neighbours
_NUDGE = 1e-6  # the step over which the slope of the target's decoding is taken


@dataclass(frozen=True, eq=False)
class Contributions:
    """The weighted sum of `targets` is the prediction, before decoding, limits and calibration."""

    rows: Array  # (neighbours,): among the pipeline's training rows, nearest first
    distances: Array
    weights: Array  # NaN where the aggregator is no weighted mean or vote
    targets: Array  # (neighbours,) on the target's scale, or (neighbours, classes)
    adjustments: Array  # (neighbours, plain features); for classes, of the class in question
    additive: Array | None  # what the additive model alone predicts, if there is one


def contributions(model: Predictor, query: Rows, code: int) -> Contributions:
    """The contributions to the one row of `query`. For classes, `code` is the one to explain."""
    members = model.recipe.members
    batches = member_batches(model.recipe, model.search(query), range(1))
    by_number = {number: _of_member(pipeline, batch, code) for number, pipeline, batch in batches}
    parts = [by_number[number] for number in range(len(members))]
    if len(parts) == 1:
        return parts[0]
    lists = [Weighted(p.rows[None], p.distances[None], p.weights[None]) for p in parts]
    merged = model.merged(lists, query, np.arange(1))
    rows, weights = merged.rows[0], merged.weights[0]
    places = {row: place for place, row in enumerate(rows.tolist())}
    # A neighbour's target is its members' targets, averaged by the weight that each gives it.
    usable = np.isfinite(weights) & (weights != 0)
    targets = np.zeros((len(rows), *parts[0].targets.shape[1:]))
    adjustments = np.zeros((len(rows), parts[0].adjustments.shape[1]))
    for member, part in zip(members, parts, strict=True):
        at = np.array([places[row] for row in part.rows.tolist()])
        share = member.weight * part.weights / np.where(usable[at], weights[at], np.nan)
        targets[at] += (np.nan_to_num(share) * part.targets.T).T
        adjustments[at] += np.nan_to_num(share)[:, None] * part.adjustments
    targets[~usable] = _own_targets(model.lead, rows[~usable])
    additive = next((part.additive for part in parts if part.additive is not None), None)
    return Contributions(rows, merged.distances[0], weights, targets, adjustments, additive)


def _of_member(pipeline: Pipeline, batch: Neighbours, code: int) -> Contributions:
    near = pipeline.near(batch).cut(int(batch.sizes[0, 0]))
    rows, step, adjustment = near.rows[0], pipeline.config.aggregator, pipeline.adjustment
    weights = Weighted.of(pipeline, batch).weights[0]
    if not step.plugin.weights:
        weights = _probed_weights(pipeline, near)
    targets = _own_targets(pipeline, rows) if near.classes else near.targets[0]
    if adjustment is None:
        if near.classes and (weights < 0).any():
            targets = targets * _clipping(weights @ targets)
        none = np.zeros((len(rows), len(plain_features(batch.source))))
        return Contributions(rows, near.distances[0], weights, targets, none, None)

    train, [additive] = pipeline.train, pipeline.adjusters_answer(batch)
    own = adjustment.effects(batch.source, batch.positions)
    changes = own - adjustment.effects(train.data, train.positions[rows])
    if near.classes:
        targets = adjustment.votes_cast(step, weights, near, additive)
        ours, theirs = logistic(additive), adjustment.explained[rows, code]
        changes = _in_proportion(changes[:, :, code], ours[code] - theirs, theirs * (1 - theirs))
        additive = ours / ours.sum()
    return Contributions(rows, near.distances[0], weights, targets, changes, additive)


def adjustments_as_shown(model: Predictor, found: Contributions) -> Array:
    """(neighbours, plain features): in the target's own units or, for classes, in probability."""
    scale = model.lead.scale
    if scale is None or found.additive is None:
        return found.adjustments
    targets = model.train.targets[model.lead.train.positions[found.rows]]
    adjusted = scale.decode(found.targets)
    slopes = (scale.decode(found.targets + _NUDGE) - adjusted) / _NUDGE
    return _in_proportion(found.adjustments, adjusted - targets, slopes)


def _in_proportion(changes: Array, totals: Array, slopes: Array) -> Array:
    """Scale each row of `changes` to sum to its total, or by its slope where they cancel out."""
    sums = changes.sum(axis=1)
    cancels = np.abs(sums) <= 1e-9 * np.abs(changes).sum(axis=1)
    factors = np.where(cancels, slopes, totals / np.where(cancels, 1, sums))
    return np.asarray(changes * factors[:, None])


def _own_targets(pipeline: Pipeline, rows: Array) -> Array:
    """The unadjusted targets of `rows`. A class is a vote of 1 for it, and 0 for the others."""
    targets, classes = pipeline.targets[rows], len(pipeline.train.data.labels)
    return (targets[:, None] == np.arange(classes)).astype(float) if classes else targets


def _clipping(totals: Array) -> Array:
    """The factors that make a negative class total 0, and the others sum to 1."""
    return np.asarray((totals > 0) / totals.clip(min=0).sum())


def _probed_weights(pipeline: Pipeline, near: Near) -> Array:
    """Ask the aggregator about altered neighbours, so that any plugin can be explained.

    The weights stand only if they give its real answer.
    """
    targets = near.targets[0]
    found = np.full(len(targets), np.nan)
    if len(targets) > _PROBED:
        return found
    real = _ask(pipeline, near)
    for probe in (_by_own_classes, _by_nudging) if near.classes else (_by_nudging,):
        with suppress(PluginError):  # a plugin need not bear such a question
            weights = probe(pipeline, near)
            if real.probabilities is None:
                tolerance = 1e-8 * np.abs(targets).max()
                holds = abs(weights @ targets - real.values[0, 0]) <= tolerance
            else:
                votes = np.bincount(targets, weights, near.classes).clip(min=0)
                again = votes / (votes.sum() or 1)
                holds = np.allclose(again, real.probabilities[0, 0], rtol=0, atol=1e-8)
            if holds:
                found = weights
                if found.all():  # otherwise a probability of 0 may hide a negative weight
                    break
    return found


def _ask(pipeline: Pipeline, near: Near) -> Predictions:
    sizes = np.array([[near.targets.shape[1]]])
    vote_ties = pipeline.train.rules.vote_ties
    return aggregate(pipeline.config.aggregator, near, sizes, vote_ties, probabilities=True)


def _by_own_classes(pipeline: Pipeline, near: Near) -> Array:
    """With a class to itself, each neighbour's probability is its weight."""
    targets = near.targets[0]
    labels = tuple(near.labels[code] for code in targets)
    codes = np.arange(len(targets), dtype=targets.dtype)[None]
    probe = replace(near, targets=codes, labels=labels, class_sizes=near.class_sizes[targets])
    return np.ravel(np.asarray(_ask(pipeline, probe).probabilities))


def _by_nudging(pipeline: Pipeline, near: Near) -> Array:
    """Raise one target at a time, keeping their order, which a median depends on."""
    size = near.targets.shape[1]
    ranks = np.argsort(np.argsort(near.targets[0], kind="stable")).astype(float)
    nudged = np.vstack([ranks, ranks + np.eye(size) / 2])
    probe = replace(near.cut(size, np.zeros(size + 1, int)), targets=nudged, labels=())
    [answers] = _ask(pipeline, probe).values
    return np.asarray(2 * (answers[1:] - answers[0])).round(12)
