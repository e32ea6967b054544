"""Make the winner from out-of-fold predictions: blend candidates, calibrate, set a threshold.

All three are choices, so each trial of `expected` makes them again without its held-out blocks.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from knnlab.arrays import Array
from knnlab.model.answers import answer_fold
from knnlab.model.recipe import Member, Recipe
from knnlab.pipeline.calibration import fit_calibration, trust_in
from knnlab.pipeline.predictions import Predictions
from knnlab.pipeline.transform import TargetScale, fit_target
from knnlab.plugins.plugin import Step
from knnlab.tune import blend, expected
from knnlab.tune.cv_result import CVResult, Sample
from knnlab.tune.plan import Plan
from knnlab.tune.ranking import LeaderboardRow, compare
from knnlab.tune.score import score, score_fold
from knnlab.tune.threshold import tune_threshold

_BLEND_ROWS = 20_000
_SMALL = 1000  # rows up to which more trials are made, since each is quick and luck is large

Picks = Mapping[tuple[int, int], float]  # (a configuration's index, the place of k) -> its weight


@dataclass(frozen=True, eq=False)
class Choice:
    """A recipe, with the place of each member's predictions among the sweep's results."""

    picks: Picks
    recipe: Recipe


def refine(
    plan: Plan, results: Sequence[CVResult], best: LeaderboardRow
) -> tuple[LeaderboardRow, Recipe, expected.Expected]:
    """The winner's row, recipe and expected scores. `best` is the best single candidate."""
    pool = _Pool(plan, results)
    # Each trial is a mask of the blocks that it chooses on. `used` has the same for their rows.
    masks = expected.trials(expected.block_count(plan), 10 if len(pool.truth) <= _SMALL else 5)
    used = [mask[pool.blocks] for mask in masks]
    tried = [pool.calibrated(pool.pick(m), rows) for m, rows in zip(masks, used, strict=True)]

    every = np.ones(len(pool.truth), bool)
    picks: Picks = {(best.result.index, best.at): 1.0}
    if plan.spec.select == "blend":
        picks = pool.blend(every)
    final = pool.calibrated(picks, every)

    trust = pool.trust(tried, used) if plan.spec.calibrate and tried else 1.0
    tried = [pool.finished(choice, trust, rows) for choice, rows in zip(tried, used, strict=True)]
    final = pool.finished(final, trust, every)

    winner = _row(plan, pool, final)
    scores = np.array([pool.scores(c, ~mask) for c, mask in zip(tried, masks, strict=True)])
    own = pool.scores(final, np.ones(expected.block_count(plan), bool))
    return winner, final.recipe, expected.of_trials(plan, winner, own, scores)


class _Pool:
    """Every candidate's predictions for one sample of held-out rows, sorted by block."""

    def __init__(self, plan: Plan, results: Sequence[CVResult]) -> None:
        self.plan, self.results = plan, {result.index: result for result in results}
        folds, stride = plan.first_round, results[0].sample.strides[0]
        self.data = plan.queried(folds[0])
        self.truth = np.concatenate([plan.truth(fold)[::stride] for fold in folds])
        sizes = [len(fold.queries[::stride]) for fold in folds]
        self.blocks = np.repeat(np.arange(len(folds)), sizes)
        if plan.cuts:
            ends = [cut.stop for cut in plan.cuts]
            self.blocks = np.searchsorted(ends, stride * np.arange(len(self.truth)), "right")
        self._chooser = expected.Chooser(plan, results)
        self._scales: dict[Step | None, TargetScale | None] = {None: None}

    def pick(self, blocks: Array) -> Picks:
        """What the spec's `select` picks on these blocks."""
        if self.plan.spec.select == "blend":
            return self.blend(blocks[self.blocks])
        result, at = self._chooser(blocks)
        return {(result.index, at): 1.0}

    def blend(self, rows: Array) -> Picks:
        """The best blend on `rows`. Its members share one target encoder, to make one mean."""
        at = np.flatnonzero(rows)[:: math.ceil(len(rows) / _BLEND_ROWS)]
        blends = []
        for target, (candidates, outputs) in self._outputs.items():
            loss: blend.Loss = blend.log_loss
            if self.plan.spec.calibrate:
                loss = blend.calibrated_log_loss
            if not self.data.labels:
                scale = self.scale(target)
                loss = blend.squared_error(self.truth[at], scale.decode if scale else np.asarray)
            least, weights = blend.choose_blend(outputs.take(at, axis=-1), loss)
            blends.append((least, {candidates[i]: weight for i, weight in weights.items()}))
        return min(blends, key=lambda pair: pair[0])[1]

    def calibrated(self, picks: Picks, rows: Array) -> Choice:
        """The choice of `picks`, with a calibration fitted on `rows` if the spec asks for one."""
        plan = self.plan
        members = [Member(plan.grid[i], plan.spec.k[at], w) for (i, at), w in picks.items()]
        choice = Choice(picks, Recipe.of(plan.experiment, *members))
        if not plan.spec.calibrate:
            return choice
        rows = rows & self._known
        probabilities = self._probabilities(choice)[rows]
        calibration = fit_calibration(probabilities, self.truth[rows], self._class_shares)
        return Choice(picks, replace(choice.recipe, calibration=calibration))

    def trust(self, tried: Sequence[Choice], used: Sequence[Array]) -> float:
        """How far calibrated probabilities hold on rows that had no say in the choice."""
        truth = self.truth * self._known
        sums, times = np.zeros((2, len(truth)))
        for choice, rows in zip(tried, used, strict=True):
            given = self._probabilities(choice)[np.arange(len(truth)), truth]
            sums += given * ~rows
            times += ~rows
        rows = (times > 0) & self._known
        wide = self.data.width > len(self.plan.train)
        return trust_in(sums[rows] / times[rows], self._class_shares[truth[rows]], wide)

    def finished(self, choice: Choice, trust: float, rows: Array) -> Choice:
        """`choice` with that `trust` in its calibration, and a threshold that suits `rows`."""
        recipe = choice.recipe
        if recipe.calibration:
            recipe = replace(recipe, calibration=replace(recipe.calibration, trust=trust))
        threshold = self.plan.threshold
        if isinstance(threshold, Step):
            positive = self._probabilities(Choice(choice.picks, recipe))[:, self.data.positive]
            threshold = tune_threshold(threshold, self.data, positive[rows], self.truth[rows])
        return Choice(choice.picks, replace(recipe, threshold=threshold))

    def scores(self, choice: Choice, blocks: Array) -> Array:
        """(blocks, scorers), with NaN for those that are not among `blocks`."""
        edges = np.searchsorted(self.blocks, np.arange(len(blocks) + 1))
        blocks = blocks & (np.diff(edges) > 0)
        groups = [slice(edges[block], edges[block + 1]) for block in np.flatnonzero(blocks)]
        found = np.full((len(blocks), len(self.plan.scorers)), np.nan)
        predictions = self.combine(choice, self._members(choice))
        found[blocks] = score(self.plan, self.data, self.truth, predictions, groups)[:, :, 0]
        return found

    def combine(self, choice: Choice, members: Sequence[Predictions]) -> Predictions:
        scale = self.scale(choice.recipe.lead.config.target)
        return choice.recipe.combine(members, scale, self.plan.train.positive)

    def scale(self, target: Step | None) -> TargetScale | None:
        if target not in self._scales:
            self._scales[target] = fit_target(target, self.plan.train.targets, self.plan.rules.seed)
        return self._scales[target]

    def _members(self, choice: Choice) -> list[Predictions]:
        return [self._joined(index, slice(at, at + 1)) for index, at in choice.picks]

    def _joined(self, index: int, ks: slice) -> Predictions:
        folds = self.results[index].predictions[: len(self.plan.first_round)]
        return Predictions.join([fold.take(ks=ks) for fold in folds], axis=1)

    def _probabilities(self, choice: Choice) -> Array:
        """(rows, classes)."""
        found = self.combine(choice, self._members(choice)).probabilities
        assert found is not None
        return np.asarray(found[0])

    @cached_property
    def _outputs(self) -> dict[Step | None, tuple[list[tuple[int, int]], Array]]:
        """By the target's encoder: its candidates, and what the blend's loss needs of each."""
        groups: dict[Step | None, list[int]] = {}
        for index in self.results:
            groups.setdefault(self.plan.grid[index].target, []).append(index)
        found = {}
        for target, indices in groups.items():
            joined = Predictions.join([self._joined(i, slice(None)) for i in indices], axis=0)
            if joined.probabilities is not None:
                outputs = blend.true_and_rival(joined.probabilities, self.truth * self._known)
                outputs *= self._known
            else:
                scale = self.scale(target)
                outputs = scale.encode(joined.values) if scale else joined.values
            found[target] = list(product(indices, range(len(self.plan.spec.k)))), outputs
        return found

    @cached_property
    def _known(self) -> Array:
        """The rows whose class training has. A test table may have others."""
        return np.asarray(self.truth < len(self.plan.train.labels))

    @cached_property
    def _class_shares(self) -> Array:
        train = self.plan.train
        sizes = np.bincount(train.targets, minlength=len(train.labels)).clip(min=0.5)
        return np.asarray(sizes / sizes.sum())


def _row(plan: Plan, pool: _Pool, final: Choice) -> LeaderboardRow:
    """Score the winner on every fold, from its members' predictions where those were kept."""
    recipe, classes = final.recipe, bool(plan.train.labels)
    predictions = []
    for number in range(len(plan.folds)):
        kept = [pool.results[i].whole(number, plan.spec.k[at], classes) for i, at in final.picks]
        members = [found for found in kept if found is not None]
        if len(members) == len(kept):
            predictions.append(pool.combine(final, members))
        else:
            predictions.append(answer_fold(recipe, plan.fold_cache, number, classes).predictions)
    scores = [score_fold(plan, *pair) for pair in zip(plan.folds, predictions, strict=True)]
    ks = (recipe.lead.k,)
    result = CVResult.of(plan, len(plan.grid), ks, scores)
    sample = Sample((1,) * len(plan.folds), ks, classes)
    result = replace(result, sample=sample, predictions=predictions)
    return compare(plan, result, *_names(plan, final), 0, None)


def _names(plan: Plan, final: Choice) -> tuple[str, dict[str, str]]:
    """The winner's title, and its `config`: for each key, the choices among its members."""
    recipe, [(index, _), *_] = final.recipe, final.picks
    config = {
        key: " + ".join({member.config.labels[key]: None for member in recipe.members})
        for key in plan.grid[index].labels
    }
    words = [f"blend of {len(recipe.members)}" if len(recipe.members) > 1 else plan.title(index)]
    if plan.spec.select == "blend":
        config["select"] = "blend"
    if recipe.calibration:
        config["calibrate"] = "true"
        words.append("calibrated")
    if recipe.threshold is not None:
        config["threshold"] = f"{recipe.threshold:.4g}"
        words.append(f"threshold {recipe.threshold:.3g}")
    if len(words) == len(recipe.members) == 1:
        words[0] = "blend of 1"
    return ", ".join(words), config
