"""Read predictions for every k off one batch of neighbours, whatever form an aggregator has."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import PluginError
from knnlab.pipeline import tally
from knnlab.pipeline.near import Near
from knnlab.pipeline.neighbours import CELLS
from knnlab.pipeline.predictions import Predictions
from knnlab.plugins import returns
from knnlab.plugins.plugin import Step
from knnlab.search.machine.threads import spread

_WORTH_A_THREAD = 100_000  # neighbours
_SHARED_CELLS = 1 << 24  # of weights that are kept for a batch's other configurations

# Some of a batch's ks and queries, the sizes that those take, and their neighbours.
Part = tuple[slice, Array | slice, Array, Near]
# The weights of one aggregator for one batch, by their shape. Each starts at its first query.
Weights = dict[tuple[int, ...], Array]


def aggregate(
    step: Step,
    near: Near,
    sizes: Array,
    vote_ties: str,
    probabilities: bool,
    known: Weights | None = None,
) -> Predictions:
    """The predictions of the aggregator `step` for one batch of neighbours, at every k.

    `sizes` is (queries, ks), or one row for all: how many neighbours each k takes. `known` keeps
    the weights for other configurations with this aggregator.
    """
    lowest = vote_ties == "lowest"

    def answer(part: Near, own_sizes: Array, queries: Array | slice) -> Predictions:
        if not step.plugin.weights:
            return _from_answers(step, part, own_sizes, lowest, probabilities)
        weights = weigh(step, part, queries, known)
        return _from_weights(step, weights, part, own_sizes, lowest, probabilities)

    if step.plugin.weights and step.trait(step.plugin.running):
        return answer(near, sizes, slice(None))
    found = Predictions.empty(sizes.shape[1], len(near.targets), near.classes, probabilities)
    for ks, queries, own_sizes, part in parts(step, near, sizes):
        found.put(answer(part, own_sizes, queries), queries, ks)
    return found


def parts(step: Step, near: Near, sizes: Array) -> Iterator[Part]:
    """Cut a batch into the parts that the aggregator can answer in one call each."""
    if step.trait(step.plugin.running):
        cells = near.targets.shape[1] * max(near.classes, 1)  # of an answer for every prefix
        stride = max(CELLS // cells, 1)
        for start in range(0, len(near.targets), stride):
            some = slice(start, start + stride)
            own_sizes = sizes if len(sizes) == 1 else sizes[some]
            yield slice(None), some, own_sizes, near.cut(int(own_sizes.max()), some)
        return
    for index, column in enumerate(sizes.T):
        for size in np.unique(column):
            queries = slice(None) if len(sizes) == 1 else np.flatnonzero(column == size)
            yield slice(index, index + 1), queries, size.reshape(1, 1), near.cut(size, queries)


def weigh(step: Step, near: Near, queries: Array | slice, known: Weights | None = None) -> Array:
    """The weights that `step` gives `near`, which holds those `queries` of a batch."""
    shareable = known is not None and isinstance(queries, slice) and not queries.start
    key = near.targets.shape
    if known and shareable and key in known:
        return known[key]
    weights = returns.shaped(step, _call(step, near), near.targets.shape)
    if not weights.flags.carray:  # the one layout that the kernels are compiled for
        weights = weights.copy()
    if known is not None and shareable and sum(w.size for w in known.values()) < _SHARED_CELLS:
        known[key] = weights
    return weights


def run_tally(step: Step, kernel: Callable[..., bool], weights: Array, *arguments: Any) -> None:
    """Run a kernel such as those in `tally` on every core, and blame `step` for bad weights."""
    least_weight = -sys.float_info.max if step.plugin.signed else 0.0
    valid: list[bool] = []

    def work(start: int, stop: int) -> None:
        valid.append(kernel(start, stop, weights, least_weight, *arguments))

    spread(work, len(weights), least=_WORTH_A_THREAD // weights.shape[1] + 1)
    if not all(valid):
        raise PluginError(
            f"{step.plugin} returned weights that are NaN, infinite, negative, or 0 for every "
            "neighbour of a query. Does it divide by a distance of 0?"
        )


def _call(step: Step, near: Near) -> Any:
    """Call an aggregator on a read-only view of `near`, which other aggregators read too."""
    fields = dict(vars(near))
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            fields[name] = returns.read_only(value)
    return step(Near(**fields))


def _from_weights(
    step: Step, weights: Array, near: Near, sizes: Array, lowest: bool, probabilities: bool
) -> Predictions:
    found = Predictions.empty(sizes.shape[1], len(weights), near.classes, probabilities)
    if not near.classes:
        run_tally(step, tally.means, weights, near.targets, sizes, found.values)
        return found
    wanted = np.empty((0, 0, near.classes)) if found.probabilities is None else found.probabilities
    run_tally(step, tally.votes, weights, near.targets, sizes, lowest, found.values, wanted)
    return found


def _from_answers(
    step: Step, near: Near, sizes: Array, lowest: bool, probabilities: bool
) -> Predictions:
    """For an aggregator that answers for all of `near` or, if it is running, for each prefix."""
    queries, width = near.targets.shape
    classes = (near.classes,) if near.classes else ()
    if step.trait(step.plugin.running):
        answers = returns.finite(step, _call(step, near), (queries, width, *classes))
        answers = answers[np.arange(queries), sizes.T - 1]
    else:
        answers = returns.finite(step, _call(step, near), (queries, *classes))[None]
    if not classes:
        return Predictions(answers)
    winners = tally.winners(np.require(answers, requirements=["C", "W"]), near.targets, lowest)
    return Predictions(winners, _as_probabilities(answers) if probabilities else None)


def _as_probabilities(scores: Array) -> Array:
    """Scores over their sum or, where some are negative or all are 0, their softmax."""
    top = scores.max(axis=-1, keepdims=True)
    plain = (scores.min(axis=-1, keepdims=True) >= 0) & (top > 0)
    if not plain.all():
        scores = np.where(plain, scores, np.exp(scores - top))
    return np.asarray(scores / scores.sum(axis=-1, keepdims=True))
