"""The winner's held-out probabilities, searched for again where the sweep did not keep them."""

from dataclasses import dataclass

import numpy as np

from knnlab.arrays import Array
from knnlab.model.answers import answer_fold
from knnlab.pipeline.fold_cache import refits_each_row
from knnlab.tune.inspection.budget import MOST_CELLS
from knnlab.tune.result import Result

_FEWEST_ROWS, _MOST_ROWS = 100, 5000  # of a sample that is searched again


@dataclass(frozen=True, eq=False)
class Probabilities:
    """The winner's probabilities for some or all of the rows of `Result.held_out`."""

    positions: Array
    of_truth: Array  # of each row's true class
    of_predicted: Array
    of_positive: Array | None  # if there are two classes
    kth: Array  # the distance of the k-th neighbour; 0 where no search was needed


def held_out_probabilities(result: Result, wrong: Array, budget: int) -> tuple[Probabilities, ...]:
    """Those of a sample of all held-out rows, and those of the `wrong` ones."""
    plan, held = result.plan, result.held_out
    order = np.random.default_rng(plan.rules.seed).permutation(len(held.data))
    if held.probabilities is not None:
        asked, probabilities = np.arange(len(order)), held.probabilities
        sample, kth = asked, np.zeros(len(asked))
    else:
        if plan.folds[0].leaves_out and refits_each_row(plan.train, result.recipe.lead.config):
            budget = 0  # each row would cost a fit
        budget = max(min(budget, MOST_CELLS // len(held.data.labels)), _FEWEST_ROWS)
        sample = order[: np.clip(budget // 2, _FEWEST_ROWS, _MOST_ROWS)]
        wrong = order[np.isin(order, wrong)][:budget]
        asked = np.union1d(sample, wrong)
        probabilities, kth = _ask_again(result, asked)

    def of(positions: Array) -> Probabilities:
        at, truth = np.searchsorted(asked, positions), held.data.targets[positions]
        known = truth < probabilities.shape[1]  # a test table may have classes of its own
        of_truth = np.where(known, probabilities[at, np.where(known, truth, 0)], 0)
        of_positive = None if plan.positive is None else probabilities[at, plan.train.positive]
        of_predicted = probabilities[at, held.predicted[positions]]
        return Probabilities(positions, of_truth, of_predicted, of_positive, kth[at])

    return of(sample), of(wrong)


def _ask_again(result: Result, positions: Array) -> tuple[Array, Array]:
    """The probabilities and k-th distances of the held-out rows at these sorted `positions`."""
    held, probabilities, kth = result.held_out, [], []
    for number in np.unique(held.folds[positions]).tolist():
        places = held.places[positions[held.folds[positions] == number]]
        answers = answer_fold(result.recipe, result.plan.fold_cache, number, True, places)
        probabilities.append(np.asarray(answers.probabilities))
        kth.append(answers.kth)
    return np.concatenate(probabilities), np.concatenate(kth)
