"""Transforms: fitted on the encoded training rows, and applied before the search."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from knnlab import Array, Registry, Selected, UserError
from knnlab_builtins.blas import one_thread
from knnlab_builtins.learned_weights import learned_weights

Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def none(train: Array) -> None:
    """Leave the encoded rows alone."""


def column_weights(
    train: Array, columns: Sequence[str], *, weights: dict[str, Weight], others: Weight = 1.0
) -> Array:
    """Multiply each encoded column by its weight, as in `weights: {age: 2, town: 0.5}`."""
    known = dict.fromkeys(columns)
    if unknown := sorted(weights.keys() - known.keys()):
        features = ", ".join(map(repr, list(known)[:20]))
        if len(known) > 20:
            features += ", …"
        raise UserError(f"column_weights names {unknown[0]!r}, and the features are {features}.")
    found = np.array([weights.get(name, others) for name in columns])
    if not found.any():
        raise UserError("column_weights gives every column 0. Give at least one a weight.")
    return found


def pca(
    train: Array,
    *,
    components: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 0.95,
    whiten: bool = False,
) -> Array:
    """Keep that many principal components or, below 1, those that hold that share of the variance.

    `whiten` gives each the same variance. Components with no variance are never kept.
    """
    if components > 1 and components % 1:
        raise UserError(f"pca: components is {components:g}. Give a count, or a share below 1.")
    if components > train.shape[1]:
        raise UserError(
            f"pca: components is {components:g}, and the rows encode to {train.shape[1]:,} "
            "columns. Ask for no more than that."
        )
    centred = np.where(np.ptp(train, axis=0) > 0, train - train.mean(axis=0), 0)
    with one_thread():
        tall = len(centred) > 2 * centred.shape[1]
        square = np.linalg.qr(centred, mode="r") if tall else centred
        _, sizes, axes = np.linalg.svd(square, full_matrices=False)
    if not sizes[0]:
        return np.zeros((train.shape[1], 1))
    kept = int(components)
    if components < 1:
        held = np.cumsum((sizes / sizes[0]) ** 2)
        kept = 1 + int(np.searchsorted(held, components * held[-1]))
    rounding = sizes[0] * max(train.shape) * np.finfo(float).eps
    kept = min(kept, int(np.count_nonzero(sizes > rounding)))
    scales = np.sqrt(len(train) - 1) / sizes[:kept] if whiten else 1
    return np.asarray(axes[:kept].T * scales)


def select_best(
    train: Array,
    targets: Array,
    labels: Sequence[str],
    features: Sequence[str],
    *,
    columns: PositiveInt = 50,
) -> Selected:
    """Keep that many of the table's `columns`: those that an F test ties closest to the target.

    A column that is encoded as several is kept or dropped whole. It has the least of their
    p-values, multiplied by their number.
    """
    from scipy.special import fdtrc

    explained, total = _sums_of_squares(train, targets, labels)
    freedom = max(len(np.unique(targets)) - 1, 1) if labels else 1
    residual_freedom = max(len(train) - freedom - 1, 1)
    with np.errstate(all="ignore"):
        ratios = (explained / freedom) / (np.maximum(total - explained, 0) / residual_freedom)
    ratios[np.isnan(ratios) | (np.ptp(train, axis=0) == 0)] = 0
    _, first, feature_of, widths = np.unique(
        features, return_index=True, return_inverse=True, return_counts=True
    )
    best = np.zeros(len(widths))
    np.maximum.at(best, feature_of, ratios)
    p_values = fdtrc(freedom, residual_freedom, best) * widths
    ranked = np.lexsort((first, -best, p_values))  # the ratio decides where p-values round to 0
    return Selected(np.isin(feature_of, ranked[:columns]))


def _sums_of_squares(train: Array, targets: Array, labels: Sequence[str]) -> tuple[Array, Array]:
    """For each column: the sum of squares that the target explains, and the total one."""
    centred = train - train.mean(axis=0)
    total = np.einsum("ij,ij->j", centred, centred)
    if labels:
        explained = np.zeros(train.shape[1])
        for code in np.unique(targets):
            members = centred[targets == code]
            explained += members.sum(axis=0) ** 2 / len(members)
        return explained, total
    deviations = targets - targets.mean()
    products = np.einsum("i,ij->j", deviations, centred)
    return products**2 / (np.sum(deviations**2) or 1), total


def knnlab_register(registry: Registry) -> None:
    registry.transform(none, default=True)
    for transform in column_weights, pca, select_best, learned_weights:
        registry.transform(transform)
