"""Notices about a score that may not mean what it seems to."""

from collections.abc import Sequence

import numpy as np

from knnlab.data.dataset import Dataset
from knnlab.data.order import comparable_fingerprints
from knnlab.errors import count, listing
from knnlab.io.column import Column
from knnlab.notices import notice
from knnlab.tune.cv_result import CVResult
from knnlab.tune.plan import Plan
from knnlab.tune.result import COVERAGE, Result

_SURE = 3  # standard errors
_NOTABLE = 0.1  # of the score, or of its lead over the baseline
_SAMPLE = 2000  # rows in which to look for a column that gives the target away
_GIVEAWAY = 0.01  # such a column alone leaves less than this share of a blind guess's error


def check_data(plan: Plan) -> None:
    _check_duplicates(plan)
    data = plan.train
    if names := [column.name for column in data.features if _gives_away(column, data)]:
        notice(
            f"{listing(names)} alone predicts {data.target.name!r} almost perfectly. If it is "
            "derived from the target, or unknown when predicting, it flatters the score: drop it."
        )


def check_result(result: Result) -> None:
    _check_undefined(result.plan, result.cv_results)
    _check_edge(result.plan, result.winner.k)
    _check_baseline(result)
    _check_test(result)


def _check_undefined(plan: Plan, results: Sequence[CVResult]) -> None:
    for key, step in plan.scorers.items():
        parts = [part for part, scorer in plan.scores if scorer == key]
        curves = [result.curves[part][key] for result in results if result.curves for part in parts]
        if undefined := int(np.isnan(np.concatenate(curves)).sum()):
            notice(
                f"{count(undefined, 'score')} from {step.plugin} came out NaN or infinite. "
                "Those are left empty, and never win."
            )


def _check_edge(plan: Plan, k: int) -> None:
    ks = plan.spec.k
    if len(ks) == 1 or plan.spec.select == "blend":
        return
    if k == ks[-1] < min(fold.largest_k for fold in plan.folds):
        notice(f"The best k, {k}, is at the edge of the grid. Try larger ones.")
    elif k == ks[0] > 1:
        notice(f"The best k, {k}, is at the edge of the grid. Try smaller ones.")


def _check_baseline(result: Result) -> None:
    plan, baseline = result.plan, result.baseline
    if baseline and not result.beats_baseline:
        expected = result.expected[plan.scorer]
        score = result.winner.score if expected is None else expected
        notice(
            f"Nothing clearly beats the baseline: always predicting {baseline.title} scores "
            f"{plan.scorer} {baseline.score:.4g}, and the winner is expected to score {score:.4g}."
        )


def _check_test(result: Result) -> None:
    """Say when the test table is harder than the folds, by more than its size explains."""
    plan = result.plan
    if plan.test is None or plan.part == "test":
        return
    expected, error = result.estimate.scores[0], result.estimate.errors[0]
    test = result.winner.of("test", plan.scorer)
    validated = sum(len(fold.queries) for fold in plan.first_round)
    chance = _SURE * error * np.sqrt(1 + validated / len(plan.test))
    room = abs(result.baseline.score - expected) if result.baseline else abs(expected)
    if plan.sign * (expected - test) > max(chance, _NOTABLE * min(room, abs(expected))):
        notice(
            f"The test table's {plan.scorer} is {test:.5g}, where {expected:.5g} was expected, so "
            "its rows differ from the training rows. If new rows will too, validate likewise: "
            "split by `spatial` for new places, `grouped` for new groups, `time_ordered` for later."
        )
    if (covered := result.test_coverage) is not None:
        rows = min(len(plan.test), validated)
        if covered < COVERAGE - 0.05 - _SURE * np.sqrt(COVERAGE * (1 - COVERAGE) / rows) / 2:
            notice(
                f"{COVERAGE:.0%} intervals hold only {covered:.0%} of the test table's targets. "
                "Do not rely on them for rows like those."
            )


def _check_duplicates(plan: Plan) -> None:
    hashes = np.concatenate([comparable_fingerprints(data.columns) for data in plan.tables])
    if np.count_nonzero(np.diff(np.sort(hashes)) == 0) < min(map(len, plan.tables)) / 200:
        return
    ids = np.unique(hashes, return_inverse=True)[1]
    parts = ("cv", "validation", ids[: len(plan.train)]), ("test", "test", ids[len(plan.train) :])
    for part, name, queried in parts[: len(plan.tables)]:
        twinned = np.zeros(len(queried), bool)
        for fold in [fold for fold in plan.folds if fold.part == part]:
            copies = np.bincount(ids[fold.train], minlength=len(ids))
            twinned[fold.queries] |= copies[queried[fold.queries]] > fold.leaves_out
        if twinned.mean() >= 0.01:
            notice(
                f"{count(twinned.sum(), f'{name} row')} ({twinned.mean():.0%} of all) had an exact "
                "duplicate among the training rows. Unless new rows repeat old ones as often, that "
                "flatters the score and small k: remove duplicates, or split by group."
            )


def _gives_away(column: Column, data: Dataset) -> bool:
    """Sort by the column, and predict each row by the one before it."""
    targets = data.targets[:_SAMPLE]
    if len(targets) < 30 or column.kind == "vector":
        return False
    steps = np.diff(targets[np.argsort(column.values[:_SAMPLE])])
    if not data.labels:
        return bool(np.square(steps).mean() < _GIVEAWAY * 2 * targets.var())
    sizes = np.bincount(targets)
    unavoidable = np.count_nonzero(sizes) - 1
    by_chance = len(targets) - np.square(sizes).sum() / len(targets) - unavoidable
    return bool(by_chance >= 10 and np.count_nonzero(steps) - unavoidable < _GIVEAWAY * by_chance)
