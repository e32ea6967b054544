"""The sum behind a prediction, written out."""

import math
from collections.abc import Sequence

import numpy as np

from knnlab.arrays import Array

_TERMS = 12  # that are spelt out


def of_function(name: str, targets: Sequence[object], result: object) -> str:
    """For an aggregator that is no weighted mean or vote."""
    return f"{name}({_joined([_shown(target) for target in targets], ', ')}) = {_shown(result)}"


def of_mean(weights: Array, targets: Sequence[float], result: float, scale: str | None) -> str:
    """A weighted mean, which is taken on the `scale` of the target's encoder if it has one."""
    texts = [f"f({_shown(t)})" if scale else _shown(t) for t in targets]
    terms = [(weight, text) for weight, text in zip(weights, texts, strict=True) if weight]
    if _are_equal(weights):
        total = f"({_joined([text for _, text in terms], ' + ')}) / {len(terms)}"
    else:
        total = _joined([f"{weight:.4g} × {text}" for weight, text in terms], " + ")
    if scale:
        return f"{total} = f({_shown(result)}), where f is the encoder {scale}"
    return f"{total} = {_shown(result)}"


def of_vote(weights: Array, labels: Sequence[str], winner: str) -> str:
    votes: dict[str, list[float]] = {winner: []}
    for weight, label in zip(weights, labels, strict=True):
        if weight:
            votes.setdefault(label, []).append(weight)
    tallies = []
    for label, own in votes.items():
        if _are_equal(weights):
            tallies.append(f"{label}: {len(own)} of {np.count_nonzero(weights)} votes")
        else:
            total = f" = {sum(own):.3g}" if len(own) > 1 else ""
            tallies.append(f"{label}: {_joined([f'{w:.3g}' for w in own], ' + ') or 0}{total}")
    tied = sum(math.isclose(sum(own), sum(votes[winner])) for own in votes.values()) > 1
    return f"{'; '.join(tallies)}. {winner} {'takes the tie' if tied else 'wins'}."


def of_adjusted_vote(weights: Array, votes: Array, label: str) -> str:
    """For one class, where each neighbour's vote for it is a number."""
    terms = [f"{w:.3g} × {vote:.3g}" for w, vote in zip(weights, votes, strict=True) if w]
    return f"{label}: {_joined(terms, ' + ')} = {weights @ votes:.4g}."


def _are_equal(weights: Array) -> bool:
    used = weights[weights != 0]
    return bool(len(used) and np.allclose(used, 1 / len(used)))


def _shown(value: object) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _joined(terms: Sequence[str], between: str) -> str:
    shown = terms if len(terms) <= _TERMS else [*terms[: _TERMS - 2], "…", terms[-1]]
    return between.join(shown).replace(" + -", " - ")
