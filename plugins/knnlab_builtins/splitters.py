"""Splitters. `rows` holds each row's number in the file, in an order that is already shuffled."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from knnlab import Array, Registry, UserError, compiled

Folds = Annotated[int, Field(ge=2, le=1000)]
Split = list[tuple[Array, Array]]
_KM_PER_DEGREE = 111.195  # along a meridian


def kfold(rows: Array, targets: Array, labels: Sequence[str], *, folds: Folds = 5) -> Split:
    """Validate on each of `folds` parts in turn. Classes are spread evenly over the parts."""
    return _each(_deal(np.arange(len(rows)), targets, labels, folds), range(folds))


def repeated_kfold(
    rows: Array,
    targets: Array,
    labels: Sequence[str],
    seed: int,
    *,
    folds: Folds = 5,
    repeats: Annotated[int, Field(ge=1, le=100)] = 3,
) -> Split:
    """k-fold, `repeats` times over, shuffled anew each time."""
    random = np.random.default_rng(seed)
    split = []
    for _ in range(repeats):
        part = _deal(random.permutation(len(rows)), targets, labels, folds)
        split += _each(part, range(folds))
    return split


def holdout(
    rows: Array,
    targets: Array,
    labels: Sequence[str],
    *,
    fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2,
) -> Split:
    """Validate once, on that `fraction` of the rows and of each class."""
    order = _by_class(np.arange(len(rows)), targets, labels)
    size = max(round(fraction * len(rows)), 1)
    evenly_spaced = ((np.arange(size) + 0.5) * len(rows) / size).astype(int)
    held = np.zeros(len(rows), dtype=bool)
    held[order[evenly_spaced]] = True
    return _each(held, [True])


def leave_one_out(rows: Array) -> Split:
    """Predict each row from all the others, and score the pooled predictions."""
    return [(np.arange(len(rows)), np.arange(len(rows)))]


def predefined(
    rows: Array, values: Array, *, column: str, validate: list[str] | str | None = None
) -> Split:
    """Each value of `column` is a fold. `validate` limits validation to some of them."""
    names, part = np.unique(values, return_inverse=True)
    known = [f"{name:.15g}" if isinstance(name, float) else name for name in names]
    if not 2 <= len(known) <= 1000:
        raise UserError(f"{column!r} must name 2 to 1,000 folds, and has {len(known):,} values.")
    wanted = [validate] if isinstance(validate, str) else validate or known
    for name in wanted:
        if name not in known:
            raise UserError(f"{column!r} never holds {name!r}. It holds {', '.join(known[:8])}.")
    return _each(part, map(known.index, wanted))


def grouped(
    rows: Array,
    values: Array,
    targets: Array,
    labels: Sequence[str],
    *,
    column: str,
    folds: Folds = 5,
) -> Split:
    """k-fold that keeps rows with the same value of `column` together, and spreads each class."""
    names, groups = np.unique(values, return_inverse=True)
    if len(names) < folds:
        raise UserError(f"{folds} folds need {folds} groups, and {column!r} has {len(names)}.")
    return _each(_deal_groups(groups, targets, labels, folds), range(folds))


def spatial(
    rows: Array,
    features: Mapping[str, Array],
    targets: Array,
    labels: Sequence[str],
    *,
    latitude: str,
    longitude: str,
    km: Annotated[float, Field(ge=0.001, le=20_000)] = 25,
    folds: Folds = 5,
) -> Split:
    """k-fold that keeps the rows of each map cell together. Cells are `km` wide and high.

    `latitude` and `longitude` name features, in degrees. Rows that lack either form one more cell.
    """
    north = _degrees(features, latitude, "latitude", 90)
    east = _degrees(features, longitude, "longitude", 360)
    height = km / _KM_PER_DEGREE
    band = np.floor(north / height)
    middle = np.clip((band + 0.5) * height, -90, 90)
    width = height / np.cos(np.radians(middle))  # meridians draw together towards the poles
    cells = np.column_stack([band, np.floor(east % 360 / width)])
    cells[np.isnan(cells).any(axis=1)] = np.inf
    occupied, groups = np.unique(cells, axis=0, return_inverse=True)
    if len(occupied) < folds:
        raise UserError(
            f"{folds} folds need {folds} map cells, and at {km:g} km the rows lie in "
            f"{len(occupied)}. Lower km."
        )
    return _each(_deal_groups(groups, targets, labels, folds), range(folds))


def time_ordered(
    rows: Array,
    values: Array | None,
    *,
    column: str | None = None,
    folds: Annotated[int, Field(ge=1, le=1000)] = 5,
    feature: bool = False,
) -> Split:
    """Train on the past and validate on what follows, by `column` or else by file order.

    Rows with the same time stay on the same side. With `feature`, the column is also a feature.
    """
    times = rows if values is None else values
    if times.dtype == object:
        raise UserError(f"{column!r} must hold numbers or dates. Set data.types if it does.")
    if (size := len(rows) // (folds + 1)) == 0:
        raise UserError(f"{folds} folds need {folds + 1} rows, and there are {len(rows)}.")
    starts = np.sort(times)[len(rows) - size * np.arange(folds, 0, -1)]
    if len({times.min(), *starts}) <= folds:
        raise UserError(f"{column!r} has too few different times for {folds} folds. Use fewer.")
    part = np.searchsorted(starts, times, side="right")
    return [(np.flatnonzero(part < i), np.flatnonzero(part == i)) for i in range(1, folds + 1)]


def none(rows: Array) -> Split:
    """No validation: choose on `data.test`, whose score is then optimistic."""
    return []


def _by_class(order: Array, targets: Array, labels: Sequence[str]) -> Array:
    return order[np.argsort(targets[order], kind="stable")] if labels else order


def _deal(order: Array, targets: Array, labels: Sequence[str], folds: int) -> Array:
    """Each row's part, when rows are dealt out like cards, class after class."""
    if folds > len(order):
        raise UserError(f"{folds} folds need {folds} rows, and there are {len(order)}.")
    part = np.empty(len(order), dtype=np.int16)
    part[_by_class(order, targets, labels)] = np.arange(len(order)) % folds
    return part


def _degrees(features: Mapping[str, Array], name: str, role: str, limit: int) -> Array:
    if name not in features:
        some = ", ".join(map(repr, list(features)[:20]))
        raise UserError(f"the {role} {name!r} must be a feature, and these are: {some}.")
    values = features[name]
    if values.dtype == object or len(values.shape) > 1 or (np.abs(values) > limit).any():
        raise UserError(f"the {role} {name!r} must hold degrees, from -{limit} to {limit}.")
    return values


def _deal_groups(groups: Array, targets: Array, labels: Sequence[str], folds: int) -> Array:
    """Each row's part, when whole groups are dealt out so as to spread every class evenly."""
    classes = targets.astype(np.int64) if labels else np.zeros(len(groups), np.int64)
    class_sizes = np.bincount(classes)
    # A member is the rows that one group has of one class. They come sorted by group.
    members, sizes = np.unique(groups * len(class_sizes) + classes, return_counts=True)
    group_of, class_of = np.divmod(members, len(class_sizes))
    starts = np.searchsorted(group_of, np.arange(group_of[-1] + 2))
    shares = sizes / class_sizes[class_of]
    _, first_rows = np.unique(groups, return_index=True)
    heaviest_first = np.lexsort((first_rows, -np.bincount(group_of, shares**2)))
    parts = _emptiest_parts(heaviest_first, starts, class_of, sizes, class_sizes, folds)
    return np.asarray(parts[groups])


@compiled
def _emptiest_parts(
    order: Array, starts: Array, class_of: Array, sizes: Array, class_sizes: Array, folds: int
) -> Array:
    """Give each group in turn to the part with the least of its classes, then the fewest rows."""
    parts = np.empty(len(order), np.int64)
    held = np.zeros((folds, len(class_sizes)))
    rows = np.zeros(folds)
    for group in order:
        members = range(starts[group], starts[group + 1])
        best, least = 0, np.inf
        for part in range(folds):
            overlap = 0.0
            for member in members:
                code = class_of[member]
                overlap += held[part, code] * sizes[member] / class_sizes[code] ** 2
            if overlap < least or (overlap == least and rows[part] < rows[best]):
                best, least = part, overlap
        parts[group] = best
        for member in members:
            held[best, class_of[member]] += sizes[member]
            rows[best] += sizes[member]
    return parts


def _each(part: Array, held_out: Iterable[int]) -> Split:
    return [(np.flatnonzero(part != i), np.flatnonzero(part == i)) for i in held_out]


def knnlab_register(registry: Registry) -> None:
    registry.splitter(kfold, default=True)
    others = repeated_kfold, holdout, leave_one_out, predefined, grouped, spatial, time_ordered
    for splitter in *others, none:
        registry.splitter(splitter)
