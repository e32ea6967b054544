"""How candidates are scored: on which tables and folds, by which scorers, under which rules."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.data.folds import Fold
from knnlab.pipeline.config import Rules
from knnlab.pipeline.fold_cache import FoldCache
from knnlab.plugins.plugin import Step

_BLOCKS = 10  # a lone fold is cut into this many, of ten rows or more


@dataclass(frozen=True, eq=False)
class Validation:
    train: Dataset
    test: Dataset | None
    folds: list[Fold]  # those that choose come first
    scorers: dict[str, Step]  # by key; the first one chooses
    rules: Rules

    def alone(self) -> "Validation":
        """A copy without the rest of a `Plan`, whose plugins a Dask worker need not have."""
        return Validation(self.train, self.test, self.folds, self.scorers, self.rules)

    @cached_property
    def fold_cache(self) -> FoldCache:
        return FoldCache(self.train, self.test, self.folds, self.rules)

    @property
    def tables(self) -> list[Dataset]:
        return [self.train] if self.test is None else [self.train, self.test]

    @property
    def scorer(self) -> str:
        """The key of the score that chooses."""
        return next(iter(self.scorers))

    @property
    def sign(self) -> int:
        """The choosing score times this is higher when better."""
        return self.scorers[self.scorer].plugin.sign

    @property
    def scores_probabilities(self) -> bool:
        return any(step.plugin.probabilities for step in self.scorers.values())

    @property
    def part(self) -> str:
        """What the choice is made on: "cv", or "test" when there is no validation."""
        return self.folds[0].part

    @cached_property
    def choosing(self) -> list[Fold]:
        """The folds whose scores choose the winner."""
        return [fold for fold in self.folds if fold.part == self.part]

    @cached_property
    def first_round(self) -> list[Fold]:
        """The first choosing folds, which hold no row out twice: one repeat of a repeated split."""
        seen = np.zeros(len(self.queried(self.folds[0])), bool)
        for number, fold in enumerate(self.choosing):
            if seen[fold.queries].any():
                return self.choosing[:number]
            seen[fold.queries] = True
        return self.choosing

    @cached_property
    def cuts(self) -> list[slice]:
        """The blocks that a lone choosing fold is cut into. Several folds are blocks themselves.

        Standard errors, paired comparisons and `expected` all come from the scores of blocks.
        """
        rows = len(self.folds[0].queries)
        blocks = min(_BLOCKS, rows // 10)
        if len(self.choosing) > 1 or blocks < 2:
            return []
        return [slice(i * rows // blocks, (i + 1) * rows // blocks) for i in range(blocks)]

    @cached_property
    def scores(self) -> list[tuple[str, str]]:
        """The part and the key of each score that a candidate gets. The first one chooses."""
        parts = dict.fromkeys(fold.part for fold in self.folds)
        return [(part, key) for key in self.scorers for part in parts]

    def queried(self, fold: Fold) -> Dataset:
        """The table that `fold.queries` index."""
        return self.test if fold.part == "test" and self.test is not None else self.train

    def truth(self, fold: Fold) -> Array:
        return self.queried(fold).targets[fold.queries]

    def standard_error(self, blocks: Array) -> Array:
        """The standard error of the mean of `blocks`. Repeats of a split do not shrink it."""
        count = len(blocks)
        if count < 2:
            return np.full(blocks.shape[1:], np.nan)
        repeats = 1.0
        if count == len(self.choosing):
            validated = sum(len(fold.queries) for fold in self.choosing)
            repeats = max(validated / len(self.queried(self.folds[0])), 1)
        spread = np.hypot.reduce(blocks - sum(blocks) / count)  # no square overflows
        return np.asarray(spread * np.sqrt(repeats / count / (count - 1)))
