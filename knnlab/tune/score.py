"""Score predictions, and gather a configuration's folds into curves with standard errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.data.folds import Fold
from knnlab.pipeline.aggregate import Predictions
from knnlab.plugins import returns
from knnlab.tune.plan import Plan

_GROUPS = 10  # a lone fold is cut into this many, of ten rows or more, to estimate its error


@dataclass(frozen=True, eq=False)
class CVResult:
    """One configuration at every k. An undefined score is NaN."""

    index: int  # in the plan's grid
    # "cv", "cv_se", "test" or "train" -> score's key -> (ks,)
    curves: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)
    # (folds, ks): the choosing score on each fold, for paired comparisons
    folds: Array = field(default_factory=lambda: np.empty((0, 0)))
    error: str | None = None  # a plugin failed, and there are no scores

    def to_plain(self) -> dict[str, Any]:
        """As JSON, where NaN is null."""
        curves = {p: {k: _plain(v) for k, v in curve.items()} for p, curve in self.curves.items()}
        return {"curves": curves, "folds": _plain(self.folds), "error": self.error}

    @classmethod
    def from_plain(cls, index: int, plain: Mapping[str, Any]) -> "CVResult":
        curves = {
            part: {key: np.array(values, float) for key, values in curve.items()}
            for part, curve in plain["curves"].items()
        }
        return cls(index, curves, np.array(plain["folds"], float), plain["error"])


def score_name(part: str, key: str) -> str:
    """`cv_rmse`, or `cv_rmse_se` for the part "cv_se"."""
    return f"{part.removesuffix('_se')}_{key}" + "_se" * part.endswith("_se")


def score_fold(plan: Plan, fold: Fold, predictions: Predictions) -> Array:
    """(groups, scorers, ks). Group 0 is the whole fold; only a lone choosing fold has others."""
    data = plan.queried(fold)
    truth = returns.read_only(data.targets[fold.queries])
    values, shares = returns.read_only(predictions.values), predictions.shares
    if shares is not None:
        if strangers := len(data.labels) - shares.shape[2]:  # classes of the test table alone
            shares = np.pad(shares, [(0, 0), (0, 0), (0, strangers)])
        shares = returns.read_only(shares)
    groups = [slice(None)]
    lone = fold.part == plan.part and len(plan.choosing) == 1
    if lone and (cuts := min(_GROUPS, len(truth) // 10)) > 1:
        groups += [slice(i * len(truth) // cuts, (i + 1) * len(truth) // cuts) for i in range(cuts)]
    scores = np.empty((len(groups), len(plan.scorers), len(values)))
    with np.errstate(all="ignore"):
        for column, step in enumerate(plan.scorers.values()):
            given = shares if step.plugin.probabilities and shares is not None else values
            for row, rows in enumerate(groups):
                scorer = partial(step.bound(labels=data.labels), truth[rows])
                found = step.guard(list, map(scorer, given[:, rows]))
                scores[row, column] = [
                    score if isinstance(score, float) else returns.shaped(step, score, ())
                    for score in found
                ]
    scores[np.isinf(scores)] = np.nan
    return scores


def gather(plan: Plan, index: int, scores: Sequence[Array]) -> CVResult:
    """`scores` holds what `score_fold` gave for each of the plan's folds."""
    parts: dict[str, list[Array]] = {}
    for fold, found in zip(plan.folds, scores, strict=True):
        parts.setdefault(fold.part, []).append(found)
    # Summed one fold at a time, since NumPy's order of adding depends on the number of ks.
    means: dict[str, Any] = {
        part: sum(fold[0] for fold in found) / len(found) for part, found in parts.items()
    }
    chooses = parts[plan.part]
    samples = np.stack([fold[0] for fold in chooses]) if len(chooses) > 1 else chooses[0][1:]
    means[f"{plan.part}_se"] = standard_error(plan, samples)
    curves = {part: dict(zip(plan.scorers, values, strict=True)) for part, values in means.items()}
    return CVResult(index, curves, samples[:, 0])


def standard_error(plan: Plan, samples: Array) -> Array:
    """Of the mean over the first axis. Validating the same rows again does not shrink it."""
    count = len(samples)
    if count < 2:
        return np.full(samples.shape[1:], np.nan)
    validated = sum(len(fold.queries) for fold in plan.choosing)
    repeats = max(validated / len(plan.queried(plan.folds[0])), 1)
    spread = np.hypot.reduce(samples - sum(samples) / count)  # no square overflows
    return np.asarray(spread * np.sqrt(repeats / count / (count - 1)))


def _plain(values: Array) -> Any:
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
