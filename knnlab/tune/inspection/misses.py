"""The winner's worst held-out predictions, and the neighbours behind each."""

from dataclasses import dataclass

import numpy as np

from knnlab.arrays import Array
from knnlab.model.contributions import adjustments_as_shown, contributions
from knnlab.pipeline.adjust import plain_features
from knnlab.tune.inspection.fold_model import FoldModel, in_fold_table
from knnlab.tune.inspection.probabilities import Probabilities
from knnlab.tune.result import Result

MISSES = 10
NEIGHBOURS = 5  # that are listed for each miss


@dataclass(frozen=True, eq=False)
class Miss:
    """A wrong prediction, with the neighbours that weighed most in it, nearest first."""

    position: int  # in `Result.held_out`
    probability: float  # of its true class; NaN for numbers
    neighbours: Array  # positions in the training table
    distances: Array
    weights: Array  # NaN where the aggregator is no weighted mean or vote
    neighbour_count: int  # listed or not
    # By feature, each neighbour's adjustment: in the target's units, or in the probability of the
    # predicted class. Empty if the winner has no adjuster.
    adjustments: dict[str, Array]


def worst_misses(result: Result, wrong: Array, given: Probabilities | None) -> list[Miss]:
    """Rank the `wrong` rows by the probabilities `given` to them, or else by their errors."""
    held = result.held_out
    if given is None:
        errors = np.abs(held.predicted[wrong] - held.data.targets[wrong])
        worst = wrong[np.argsort(-errors, kind="stable")[:MISSES]]
        chances = np.full(len(worst), np.nan)
    else:
        order = _surest_in_turn(result, given)[:MISSES]
        worst, chances = given.positions[order], given.of_truth[order]
    found: dict[int, Miss] = {}
    for number in np.unique(held.folds[worst]).tolist():
        ranks, model = np.flatnonzero(held.folds[worst] == number), None
        for rank in ranks.tolist():
            if model is None or result.plan.folds[number].leaves_out:
                model = FoldModel(result, number, in_fold_table(result, worst[[rank]]), MISSES)
            found[rank] = _miss(result, model, int(worst[rank]), float(chances[rank]))
    return [found[rank] for rank in sorted(found)]


def _surest_in_turn(result: Result, wrong: Probabilities) -> Array:
    """The surest mistake of each confusion, then the second of each, so that none takes all."""
    held = result.held_out
    order = np.lexsort((wrong.kth, -wrong.of_predicted, wrong.of_truth))
    positions = wrong.positions[order]
    truth = held.data.targets[positions].astype(np.int64)
    confusions = truth * len(held.data.labels) + held.predicted[positions]
    grouped = np.argsort(confusions, kind="stable")
    turns = np.empty(len(order), int)
    firsts = np.searchsorted(confusions[grouped], confusions[grouped])
    turns[grouped] = np.arange(len(order)) - firsts
    return np.asarray(order[np.argsort(turns, kind="stable")])


def _miss(result: Result, model: FoldModel, position: int, probability: float) -> Miss:
    held = result.held_out
    query = held.data.take(np.array([position]))
    found = contributions(model, query, int(held.predicted[position]) if query.labels else 0)
    sizes = np.abs(np.nan_to_num(found.weights)).round(12)
    listed = np.sort(np.argsort(-sizes, kind="stable")[:NEIGHBOURS])
    neighbours = model.lead.train.positions[found.rows[listed]]
    adjustments = {}
    if found.additive is not None:
        changes = adjustments_as_shown(model, found)[listed]
        adjustments = {c.name: changes[:, i] for i, c in enumerate(plain_features(query))}
    distances, weights = found.distances[listed], found.weights[listed]
    return Miss(position, probability, neighbours, distances, weights, len(sizes), adjustments)
