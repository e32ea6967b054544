"""Signs in a table that call for another split, scale or score than the usual ones.

Each looks at a bounded sample of rows, or makes one pass, so that `init` stays quick.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from knnlab.arrays import Array
from knnlab.io.column import Column

_RARE = 0.1  # of two classes, one with a smaller share of the rows is rare
_SKEWED = 1.5  # below this skewness a log target seldom repays the time that it takes
_PERIODS = 12
_SAMPLE = 3000  # rows for a linear model
_CLASSES = 20  # the commonest classes stand in for all
_LATITUDE = re.compile(r"(?<![a-z])lat(itude)?(?![a-z])|latitude", re.IGNORECASE)
_LONGITUDE = re.compile(r"(?<![a-z])(long?|lng)(?![a-z])|longitude", re.IGNORECASE)
_BIRTH = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Drift:
    """A date column that the target moves with."""

    column: str
    share: float  # of the target's variance, explained by the period alone
    folds: int
    least_training: int  # rows in the first training fold


@dataclass(frozen=True)
class Coordinates:
    latitude: str
    longitude: str
    km: float  # a cell's width, for some hundreds of cells


@dataclass(frozen=True)
class RareClass:
    label: str
    share: float


@dataclass(frozen=True)
class Signs:
    drift: Drift | None
    coordinates: Coordinates | None
    rare: RareClass | None
    never_negative: bool
    skewed: bool
    lengths: dict[str, float]  # the typical length of each vector or encoded text
    equal_lengths: bool  # whether each of those columns has one length in all its rows

    @classmethod
    def of(cls, features: Sequence[Column], target: Column) -> "Signs":
        """Every row must have a target."""
        never_negative = target.kind == "number" and 0 <= target.values.min() < target.values.max()
        lengths = {c.name: _lengths(c) for c in features if c.kind in ("vector", "text")}
        return cls(
            _drift(features, target),
            _coordinates(features),
            _rare_class(target),
            never_negative,
            never_negative and _skewness(target.values) > _SKEWED,
            {name: float(np.median(own)) or 1.0 for name, own in lengths.items()},
            all(np.ptp(own) <= 0.01 * own.max() for own in lengths.values()),
        )


def _drift(features: Sequence[Column], target: Column) -> Drift | None:
    """The date that explains most of the target, if that is clearly more than chance would."""
    found = []
    for column in features:
        if column.kind != "date" or column.missing.any() or _BIRTH.search(column.name):
            continue
        folds, least_training = _time_folds(column.values)
        share = _explained_by_period(column.values, target)
        if not folds or share < 0.05:
            continue
        # Classes may come in waves and still be known by their other columns. Numbers that
        # drift leave the range that neighbours can give, whatever explains them.
        if target.kind == "category":
            rows = _sample(target)
            others = [other for other in features if other.kind != "date"]
            if _gain(_coarse(column.take(rows)), others, target, rows) < 0.02:
                continue
        found.append(Drift(column.name, share, folds, least_training))
    return max(found, key=lambda one: one.share, default=None)


def _coordinates(features: Sequence[Column]) -> Coordinates | None:
    """A latitude and a longitude, known by their names and ranges."""
    north, east = _degrees(features, _LATITUDE, 90), _degrees(features, _LONGITUDE, 360)
    if north is None or east is None:
        return None
    low, high = np.nanpercentile(north.values, [2, 98])
    km = float(f"{111 * (high - low) / 30:.1g}")
    return Coordinates(north.name, east.name, km) if km >= 0.001 else None


def _skewness(values: Array) -> float:
    scaled = values / values.max()  # so that no power overflows
    return float(np.mean(((scaled - scaled.mean()) / scaled.std()) ** 3))


def _lengths(column: Column) -> Array:
    """The lengths of some of a column's vectors. Text is encoded to a length of 1."""
    if column.kind == "text":
        return np.ones(1)
    some = column.values[:: -(-len(column.values) // 1000)]
    return np.asarray(np.linalg.norm(some.astype(float), axis=1))


def _rare_class(target: Column) -> RareClass | None:
    """The rare one of two classes, and its share of the rows."""
    sizes = np.bincount(target.values) if target.kind == "category" else np.zeros(0)
    present = np.flatnonzero(sizes)
    if len(present) != 2:
        return None
    code = present[sizes[present].argmin()]
    share = float(sizes[code] / sizes.sum())
    return RareClass(target.levels[code], share) if share < _RARE else None


def text_matters(text: Column, others: Sequence[Column], target: Column) -> bool:
    """Whether a linear model explains a tenth more of the target once it has the text's words."""
    from sklearn.feature_extraction.text import HashingVectorizer

    rows = _sample(target)
    texts = [cell or "" for cell in text.take(rows).plain()]
    words = HashingVectorizer(n_features=2**14, binary=True).transform(texts)
    return _gain(words, others, target, rows) > 0.1


def _sample(target: Column) -> Array:
    return np.random.default_rng(0).permutation(len(target.values))[:_SAMPLE]


def _gain(extra: Any, others: Sequence[Column], target: Column, rows: Array) -> float:
    """How much more of the target a linear model explains with `extra` columns beside `others`."""
    from scipy import sparse

    constant = sparse.csr_array(np.ones((len(rows), 1)))
    rest = sparse.hstack([constant, *(_coarse(column.take(rows)) for column in others)], "csr")
    outcomes = _outcomes(target.take(rows))
    with_extra = _explained_by_ridge(sparse.hstack([rest, extra], "csr"), outcomes)
    return with_extra - max(_explained_by_ridge(rest, outcomes), 0)


def _time_folds(dates: Array) -> tuple[int, int]:
    """The most validation periods that suit these dates, and the rows before the first."""
    ordered = np.sort(dates)
    for folds in range(5 if len(dates) < 1000 else 3, 1, -1):
        size = len(dates) // (folds + 1)
        if size < 4:
            continue
        starts = ordered[len(dates) - size * np.arange(folds, 0, -1)]
        before = int(np.searchsorted(ordered, starts[0]))
        if len(np.unique(starts)) == folds and before >= size / 2:
            return folds, before
    return 0, 0


def _explained_by_period(dates: Array, target: Column) -> float:
    """The share of the variance that lies between periods, or 0 if chance may explain it."""
    from scipy.special import fdtrc

    periods = _bins(dates, min(_PERIODS, len(dates) // 4))
    sizes = np.bincount(periods)
    outcomes = _outcomes(target)
    between = sum(np.sum(np.bincount(periods, outcome) ** 2 / sizes) for outcome in outcomes.T)
    total = np.sum(outcomes**2)
    if len(sizes) < 2 or total == 0:
        return 0.0
    share = min(between / total, 1 - 1e-12)
    freedom, residual_freedom = len(sizes) - 1, len(dates) - len(sizes)
    ratio = (share / freedom) / ((1 - share) / residual_freedom)
    return float(share) if fdtrc(freedom, residual_freedom, ratio) < 0.001 else 0.0


def _explained_by_ridge(rows: Any, outcomes: Array) -> float:
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import cross_val_predict

    predicted = cross_val_predict(Ridge(tol=0.01), rows, outcomes, cv=3).reshape(outcomes.shape)
    return float(1 - np.sum((outcomes - predicted) ** 2) / (np.sum(outcomes**2) or 1))


def _outcomes(target: Column) -> Array:
    """The target as centred columns: its numbers, or a 0/1 column for each common class."""
    if target.kind == "category":
        common = np.argsort(-np.bincount(target.values), kind="stable")[:_CLASSES]
        columns = (target.values[:, None] == common).astype(np.float32)
    else:
        columns = target.values[:, None] / (np.abs(target.values).max() or 1)
    return np.asarray(columns - columns.mean(axis=0, dtype=float))


def _coarse(column: Column) -> Any:
    """Sparse columns for a linear model: one for each category, or each tenth of the numbers."""
    from scipy import sparse

    if column.kind == "vector":
        vectors = np.asarray(column.values, float)
        return sparse.csr_array(vectors / (np.linalg.norm(vectors, axis=1).mean() or 1))
    codes = column.values + 1 if column.coded else _bins(np.nan_to_num(column.values), 10)
    return sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))


def _bins(values: Array, count: int) -> Array:
    """Each value's bin, of at most `count` that hold about equally many. None is empty."""
    edges = np.quantile(values, np.arange(1, count) / count, method="lower")
    edges = np.unique(edges[edges < values.max()])
    return np.searchsorted(edges, values)


def _degrees(features: Sequence[Column], name: re.Pattern[str], limit: int) -> Column | None:
    for column in features:
        named = column.kind == "number" and name.search(column.name)
        if named and np.nanmax(np.abs(column.values)) <= limit:
            return column
    return None
