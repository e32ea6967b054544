"""The result of one configuration, as plain data: its scores and out-of-fold predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.pipeline.predictions import Predictions
from knnlab.tune.validation import Validation


@dataclass(frozen=True)
class Sample:
    """Which predictions a result keeps."""

    strides: tuple[int, ...] = ()  # for each fold, a power of 2: one query in so many is kept
    ks: tuple[int, ...] = ()
    probabilities: bool = False

    def covers(self, other: "Sample") -> bool:
        """Whether this sample holds every prediction that `other` does."""
        if not set(other.ks) <= set(self.ks) or other.probabilities > self.probabilities:
            return False
        return all(ours <= theirs for ours, theirs in zip(self.strides, other.strides, strict=True))


@dataclass(frozen=True, eq=False)
class CVResult:
    """One configuration at every k. An undefined score is NaN."""

    index: int  # in the grid
    ks: tuple[int, ...] = ()
    # "cv", "cv_se", "test", "test_se" or "train" -> the scorer's key -> (ks,)
    curves: Mapping[str, Mapping[str, Array]] = field(default_factory=dict)
    blocks: Array = field(default_factory=lambda: np.empty((0, 0, 0)))  # (blocks, scorers, ks)
    error: str | None = None  # a plugin failed, and there are no scores
    sample: Sample = Sample()
    predictions: Sequence[Predictions] = ()  # for each fold, those in `sample`

    @classmethod
    def of(
        cls, validation: Validation, index: int, ks: Sequence[int], scores: Sequence[Array]
    ) -> "CVResult":
        """`scores` holds what `score_fold` gave for each fold."""
        parts: dict[str, list[Array]] = {}
        for fold, found in zip(validation.folds, scores, strict=True):
            parts.setdefault(fold.part, []).append(found[0])
        # Summed one fold at a time, since NumPy's order of adding depends on the number of ks.
        means: dict[str, Any] = {part: sum(found) / len(found) for part, found in parts.items()}
        choosing = parts[validation.part]
        blocks = np.stack(choosing) if len(choosing) > 1 else scores[0][1:]
        means[f"{validation.part}_se"] = validation.standard_error(blocks)
        curves = {p: dict(zip(validation.scorers, v, strict=True)) for p, v in means.items()}
        return cls(index, tuple(ks), curves, blocks)

    def thinned(self, strides: Sequence[int], k: int | None = None) -> "CVResult":
        """This result with no more predictions than `strides` keep, and at one `k` if given."""
        sample, at = self.sample, slice(None)
        if k is not None:
            at = slice(sample.ks.index(k), sample.ks.index(k) + 1)
        wider = tuple(map(max, sample.strides, strides))
        kept = [
            predictions.take(slice(None, None, new // old), at).copy()
            for predictions, old, new in zip(self.predictions, sample.strides, wider, strict=True)
        ]
        return replace(
            self, sample=replace(sample, strides=wider, ks=sample.ks[at]), predictions=kept
        )

    def whole(self, fold: int, k: int, probabilities: bool) -> Predictions | None:
        """The predictions of all that fold's queries at `k`, if it has kept them."""
        sample = self.sample
        if k not in sample.ks or sample.strides[fold] > 1 or probabilities > sample.probabilities:
            return None
        place = sample.ks.index(k)
        return self.predictions[fold].take(ks=slice(place, place + 1))

    def to_plain(self) -> dict[str, Any]:
        """The scores as JSON, where NaN is null."""
        curves = {
            part: {key: _plain(values) for key, values in curve.items()}
            for part, curve in self.curves.items()
        }
        return {"ks": self.ks, "curves": curves, "blocks": _plain(self.blocks), "error": self.error}

    @classmethod
    def from_plain(cls, index: int, plain: Mapping[str, Any]) -> "CVResult":
        curves = {
            part: {key: np.array(values, float) for key, values in curve.items()}
            for part, curve in plain["curves"].items()
        }
        ks, scorers = tuple(plain["ks"]), max(map(len, curves.values()), default=0)
        blocks = np.array(plain["blocks"], float).reshape(len(plain["blocks"]), scorers, len(ks))
        return cls(index, ks, curves, blocks, plain["error"])


def score_name(part: str, key: str) -> str:
    """`cv_rmse`, or `cv_rmse_se` for the part "cv_se"."""
    if part.endswith("_se"):
        return f"{part.removesuffix('_se')}_{key}_se"
    return f"{part}_{key}"


def _plain(values: Array) -> Any:
    return np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
