"""Read predictions for every k off one batch of neighbours, whatever form an aggregator has."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.errors import PluginError
from knnlab.pipeline import tally
from knnlab.pipeline.near import Near
from knnlab.pipeline.neighbours import CELLS
from knnlab.plugins import returns
from knnlab.plugins.plugin import Step
from knnlab.search.machine.threads import spread

_CHUNK = 100_000  # neighbours that are worth handing to another thread
_Part = tuple[slice, Array | slice, Array]  # some ks, some queries, and their sizes


@dataclass(frozen=True, eq=False)
class Predictions:
    values: Array  # (ks, queries): numbers, or class codes
    shares: Array | None  # (ks, queries, classes): probabilities, where they are wanted

    @classmethod
    def empty(cls, ks: int, queries: int, classes: int, shares: bool) -> "Predictions":
        values = np.empty((ks, queries), np.int32 if classes else np.float64)
        return cls(values, np.empty((ks, queries, classes)) if classes and shares else None)

    @classmethod
    def join(cls, parts: Sequence["Predictions"]) -> "Predictions":
        """Those of consecutive blocks of queries."""
        if len(parts) == 1:
            return parts[0]
        shares = [part.shares for part in parts if part.shares is not None]
        values = np.concatenate([part.values for part in parts], axis=1)
        return cls(values, np.concatenate(shares, axis=1) if shares else None)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + (0 if self.shares is None else self.shares.nbytes)

    def put(self, at: tuple[Array | slice, Array | slice], part: "Predictions") -> None:
        self.values[at] = part.values
        if self.shares is not None:
            self.shares[at] = part.shares


def aggregate(step: Step, near: Near, sizes: Array, vote_ties: str, shares: bool) -> Predictions:
    """`sizes` is (queries, ks), or one row for all: how many neighbours each k takes."""
    lowest, running = vote_ties == "lowest", step.trait(step.plugin.running)
    answer = _weighed if step.plugin.weights else _prefixes
    if running and step.plugin.weights:
        return answer(step, near, sizes, lowest, shares)
    found = Predictions.empty(sizes.shape[1], len(near.targets), near.classes, shares)
    for ks, queries, own in _blocks(near, sizes) if running else _each_size(sizes):
        part = near.cut(int(own.max()), queries)
        found.put((ks, queries), answer(step, part, own, lowest, shares))
    return found


def _blocks(near: Near, sizes: Array) -> Iterator[_Part]:
    """Few enough queries at a time for an answer to every prefix and class."""
    stride = max(CELLS // (near.targets.shape[1] * max(near.classes, 1)), 1)
    for start in range(0, len(near.targets), stride):
        some = slice(start, start + stride)
        yield slice(None), some, sizes if len(sizes) == 1 else sizes[some]


def _each_size(sizes: Array) -> Iterator[_Part]:
    for index, column in enumerate(sizes.T):
        for size in np.unique(column):
            queries = slice(None) if len(sizes) == 1 else np.flatnonzero(column == size)
            yield slice(index, index + 1), queries, size.reshape(1, 1)


def _call(step: Step, near: Near) -> Any:
    """Other aggregators read the same neighbours, so this one must not change them."""
    arrays: dict[str, Any] = {
        n: returns.read_only(v) for n, v in vars(near).items() if isinstance(v, np.ndarray)
    }
    return step(Near(**vars(near) | arrays))


def _weighed(step: Step, near: Near, sizes: Array, lowest: bool, shares: bool) -> Predictions:
    weights = returns.shaped(step, _call(step, near), near.targets.shape)
    weights = np.require(weights, requirements=["C", "W"])
    found = Predictions.empty(sizes.shape[1], len(weights), near.classes, shares)
    kernel: Callable[..., bool] = tally.means
    results: tuple[Array | bool, ...] = (found.values,)
    if near.classes:
        wanted = np.empty((0, 0, near.classes)) if found.shares is None else found.shares
        kernel, results = tally.votes, (lowest, found.values, wanted)
    valid: list[bool] = []
    arguments, least = (weights, near.targets, sizes, *results), _CHUNK // weights.shape[1] + 1
    spread(lambda i, j: valid.append(kernel(i, j, *arguments)), len(weights), least=least)
    if not all(valid):
        raise PluginError(
            f"{step.plugin} returned weights that are NaN, infinite, negative, or 0 for every "
            "neighbour of a query. Does it divide by a distance of 0?"
        )
    return found


def _prefixes(step: Step, near: Near, sizes: Array, lowest: bool, shares: bool) -> Predictions:
    """From an aggregator that answers for all of `near` or, if running, for each prefix of it."""
    queries, width = near.targets.shape
    classes = (near.classes,) if near.classes else ()
    if step.trait(step.plugin.running):
        answers = returns.finite(step, _call(step, near), (queries, width, *classes))
        answers = answers[np.arange(queries), sizes.T - 1]
    else:
        answers = returns.finite(step, _call(step, near), (queries, *classes))[None]
    if not classes:
        return Predictions(answers, None)
    return Predictions(_winners(answers, near, lowest), _probabilities(answers) if shares else None)


def _winners(scores: Array, near: Near, lowest: bool) -> Array:
    if lowest:
        return np.asarray(scores.argmax(axis=-1))
    queries, width = near.targets.shape
    first = np.full((queries, near.classes), width)  # where each class is first met
    np.minimum.at(first, (np.arange(queries)[:, None], near.targets), np.arange(width))
    tied = scores == scores.max(axis=-1, keepdims=True)
    return np.asarray(np.where(tied, first, width + 1).argmin(axis=-1))


def _probabilities(scores: Array) -> Array:
    """Scores as shares of their sum or, where some are negative or all are 0, their softmax."""
    top = scores.max(axis=-1, keepdims=True)
    plain = (scores.min(axis=-1, keepdims=True) >= 0) & (top > 0)
    scores = scores if plain.all() else np.where(plain, scores, np.exp(scores - top))
    return np.asarray(scores / scores.sum(axis=-1, keepdims=True))
