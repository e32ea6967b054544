"""Run the splitter, and check its folds before any work is spent on them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.errors import PluginError, UserError, count, listing
from knnlab.io.column import Column
from knnlab.notices import notice
from knnlab.plugins.plugin import Step
from knnlab.plugins.returns import read_only
from knnlab.spec.experiment import Experiment

Part = Literal["cv", "test", "train"]


@dataclass(frozen=True, eq=False)
class Fold:
    """The positions of the rows to search (`train`) and of the rows to predict (`queries`).

    Of two equally near rows, the earlier in `train` counts.
    `queries` index the test table for the part "test", and otherwise the training table.
    """

    part: Part
    train: Array
    queries: Array
    # Under leave-one-out, each query's own position in `train`, which is no neighbour of it.
    own: Array | None = None

    @property
    def leaves_out(self) -> bool:
        return self.own is not None

    @property
    def largest_k(self) -> int:
        return len(self.train) - self.leaves_out


def make_folds(experiment: Experiment, data: Dataset, test: Dataset | None) -> list[Fold]:
    """The validation folds, then one each for the test and training scores that are asked for."""
    spec = experiment.spec
    with experiment.document.at("split"):
        pairs = split(experiment.splitter, data, data.split_by, spec.seed)
        if not pairs and test is None:
            raise UserError("without validation there is only `data.test` to choose on. Add one.")
    if not pairs:
        notice("The winner is chosen on the test table, so its test score is optimistic.")
    folds = [make_fold(data, train, queries, spec.ties) for train, queries in pairs]
    _notice_absent_levels(data, folds)
    everything = tie_order(data, np.arange(len(data)), spec.ties)
    if test is not None:
        folds.append(Fold("test", everything, np.arange(len(test))))
    if spec.score_train:
        folds.append(Fold("train", everything, np.arange(len(data))))
    if spec.k[-1] > (largest := min(fold.largest_k for fold in folds)):
        raise experiment.document.error(
            ("k",),
            f"k={spec.k[-1]} needs more rows than the smallest training fold has: "
            f"the largest k is {largest}. Lower k, or train on more rows.",
        )
    return folds


def make_fold(data: Dataset, train: Array, queries: Array, ties: str) -> Fold:
    places = np.full(len(data), -1)
    places[train] = 0
    train = tie_order(data, np.flatnonzero(places == 0), ties)
    places[train] = np.arange(len(train))
    own = places[queries]
    return Fold("cv", train, queries, own if own.max() >= 0 else None)


def tie_order(data: Dataset, positions: Array, ties: str) -> Array:
    """`positions`, ordered so that the row which `ties` favours among equals comes first."""
    return positions[np.argsort(data.rows[positions])] if ties == "first" else positions


def split(
    splitter: Step, data: Dataset, column: Column | None, seed: int
) -> list[tuple[Array, Array]]:
    """The splitter's (training, validation) positions. `column` is what its option names."""
    values = None
    if column is not None:
        if column.missing.any():
            where = data.table.where(int(data.rows[column.missing].min()))
            raise UserError(f"{where} has no {column.name!r}, so it belongs to no fold. Fill it.")
        values = _cells(column)
    features = {}
    if "features" in splitter.plugin.asks:
        features = {feature.name: _cells(feature) for feature in data.features}
    pairs = splitter(
        read_only(data.rows),
        targets=read_only(data.targets),
        labels=data.labels,
        values=values,
        features=features,
        seed=seed,
    )
    if not isinstance(pairs, Iterable):
        raise PluginError(f"{splitter.plugin} must return (training, validation) pairs.")
    return [_checked(splitter, pair, len(data)) for pair in splitter.guard(list, pairs)]


def _cells(column: Column) -> Any:
    """A column as a splitter sees it: numbers with NaN for a gap, or text with "" for one."""
    if column.levels:
        return np.asarray(np.array([*column.levels, ""], object)[column.values])
    return column.values if column.kind == "vector" else read_only(column.values)


def _checked(splitter: Step, pair: Any, rows: int) -> tuple[Array, Array]:
    positions = np.arange(rows)
    try:
        train, validation = (positions[np.asarray(side)] if len(side) else side for side in pair)
    except (TypeError, ValueError, IndexError):
        message = f"must return (training, validation) pairs of positions below {rows}."
        raise PluginError(f"{splitter.plugin} {message}") from None
    if not len(train) or not len(validation):
        side = "validate" if len(train) else "train"
        raise UserError(f"{splitter.label} leaves a fold with no rows to {side} on. Add rows.")
    return train, np.sort(validation)


def _notice_absent_levels(data: Dataset, folds: list[Fold]) -> None:
    if data.labels and folds:
        sides = (side for fold in folds for side in (fold.train, fold.queries))
        sizes = [np.bincount(data.targets[side], minlength=len(data.labels)) for side in sides]
        least = np.min(sizes, axis=0)
        if rare := [data.labels[code] for code in np.flatnonzero(least <= folds[0].leaves_out)]:
            notice(
                f"Some folds lack the classes {listing(rare)}, which have too few rows. That "
                "sways scores that average over classes. `data.relabel` can merge them with others."
            )
    for column in data.features:
        if column.kind == "category" and (absent := _absent(column, folds)):
            notice(
                f"{count(sum(absent.values()), 'validation cell')} in column {column.name!r} "
                f"with a category unseen in the training fold: {listing(absent)}."
            )


def _absent(column: Column, folds: list[Fold]) -> dict[str, int]:
    """For each level, the validation rows that have it while their training rows do not."""
    codes, size = column.values + 1, len(column.levels) + 1
    rows = np.zeros(size, int)
    for fold in folds:
        lacking = np.bincount(codes[fold.train], minlength=size) <= fold.leaves_out
        rows += lacking * np.bincount(codes[fold.queries], minlength=size)
    return {level: int(n) for level, n in zip(column.levels, rows[1:], strict=True) if n}
