"""Checks of the plugin contracts, for plugin authors' own tests. Every built-in passes them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from knnlab.arrays import Array, RowView
from knnlab.data.dataset import Dataset
from knnlab.data.folds import split
from knnlab.io.column import Column
from knnlab.io.load import load_table
from knnlab.io.table import Table
from knnlab.pipeline.adjust import Adjustment, fit_on_raw_rows, raw_matrix
from knnlab.pipeline.aggregate import aggregate
from knnlab.pipeline.config import Rules
from knnlab.pipeline.encode import Encoding
from knnlab.pipeline.near import Near
from knnlab.pipeline.transform import apply_transform, fit_transform
from knnlab.plugins import returns
from knnlab.plugins.options import steps
from knnlab.plugins.plugin import Step
from knnlab.plugins.registry import Registry
from knnlab.plugins.source import Source
from knnlab.search.index import build_index

_ROWS, _K = 120, 7
_LABELS = "a", "b", "c"
_TEXTS = "Where is my card?", "my card is lost", "A fee of 5 €", "Is there a fee for a new card"


def check_plugins(
    source: str | Path | ModuleType | Callable[[Registry], None],
    *,
    options: Mapping[str, Mapping[str, Any]] | None = None,
    files: Mapping[str, str | Path] | None = None,
    columns: int = 2,
) -> list[str]:
    """Check all that a plugin file, a module or a `knnlab_register` function registers.

    By plugin name, `options` holds options as a spec writes them, and `files` a file for each
    loader. Sample rows have that many `columns`. Returns the names that were checked. A broken
    contract is an AssertionError; a crash, a wrong shape or a NaN is a `knnlab.PluginError`.
    """
    if isinstance(source, str | Path):
        source = Source.read(Path(source)).module()
    registry = Registry(source.__name__)
    (source if callable(source) else source.knnlab_register)(registry)
    for plugin in registry.plugins:
        written = {plugin.name: (options or {}).get(plugin.name)}
        for step in steps(registry, plugin.kind, written, plugin.use):
            if plugin.kind == "loader":
                _check_loader(step, registry, (files or {}).get(plugin.name))
                continue
            for task in [plugin.task] if plugin.task else ["regression", "classification"]:
                _CHECKS[plugin.kind](step, _sample(task, columns))
    return [plugin.name for plugin in registry.plugins]


def _sample(task: str, width: int) -> Dataset:
    """Positive numbers, so that logarithms and ratios are defined."""
    values = np.random.default_rng(0).uniform(0.1, 1, (width, _ROWS))
    features = [Column(f"x{i}", "number", column) for i, column in enumerate(values)]
    target = Column("y", "number", values.sum(axis=0))
    if task == "classification":
        target = Column("y", "category", (values[0] * 3).astype(np.int32), _LABELS)
    return Dataset(Table("the sample", [], []), np.arange(_ROWS), features, target)


def _rows(data: Dataset) -> Array:
    return raw_matrix(data.features, data.rows)


def _columns(data: Dataset) -> tuple[str, ...]:
    return tuple(column.name for column in data.features)


def _require(holds: Any, step: Step, rule: str) -> None:
    if not holds:
        raise AssertionError(f"{step.plugin} {rule}.")


def _check_rowwise(step: Step, apply: Callable[[Array], Any]) -> None:
    """`apply` takes the positions of sample rows."""
    together = apply(np.arange(_ROWS))
    alone = np.concatenate([apply(np.array([row])) for row in range(10)])
    same = together[:10].shape == alone.shape and np.allclose(together[:10], alone, rtol=1e-12)
    _require(same, step, "must give a row the same answer alone as in a batch")


def _check_loader(step: Step, registry: Registry, file: str | Path | None) -> None:
    _require(file, step, f"needs a file to read: pass files={{{step.plugin.name!r}: path}}")
    first, second = (load_table(file, registry, step).written() for _ in range(2))
    _require(first.num_rows and first.equals(second), step, "must return the same rows each time")


def _check_splitter(step: Step, data: Dataset) -> None:
    groups = Column("group", "number", np.arange(_ROWS) // 12.0)
    first, second = (
        split(step, data, groups if step.options.get("column") else None, 0) for _ in range(2)
    )
    sides = [[side.tolist() for fold in folds for side in fold] for folds in (first, second)]
    _require(sides[0] == sides[1], step, "must give the same folds for the same seed")
    for train, validation in first:
        shared = np.isin(validation, train)
        _require(shared.all() or not shared.any(), step, "trains on some of its validation rows")


def _check_encoder(step: Step, data: Dataset) -> None:
    column = data.features[0]
    if step.plugin.accepts == "categorical":
        column = Column(column.name, "category", np.arange(_ROWS) % 4 - 1, _LABELS, ordered=True)
    elif step.plugin.accepts == "text":
        column = Column(column.name, "text", np.arange(_ROWS) % 5 - 1, _TEXTS)
    elif step.plugin.accepts == "vector":
        column = Column(column.name, "vector", RowView(_rows(data), data.rows))
    data = replace(data, features=[column])
    train = data.rows[20:], data.targets[20:]
    first, second = (Encoding(data, *train, {column.name: step}, Rules()) for _ in range(2))
    _require(
        np.array_equal(first(data, data.rows), second(data, data.rows)), step, "must be repeatable"
    )
    _check_rowwise(step, lambda rows: first(data, rows))


def _check_adjuster(step: Step, data: Dataset) -> None:
    fits = [fit_on_raw_rows(step, data, data.rows, data.targets, 0) for _ in range(2)]
    if fits[0] is None:
        return
    first, second = (Adjustment(step, fit, data, data.rows, data.targets) for fit in fits)
    effects = first.effects(data, data.rows)
    _require(np.array_equal(effects, second.effects(data, data.rows)), step, "must be repeatable")
    totals = first.totals(data, data.rows)
    _require(np.allclose(totals, effects.sum(axis=1)), step, "must give a `total` of its effects")
    _check_rowwise(step, lambda rows: first.effects(data, rows))


def _check_baseline(step: Step, data: Dataset) -> None:
    estimator = fit_on_raw_rows(step, data, data.rows, data.targets, 0)
    _require(hasattr(estimator, "predict"), step, "must return a fitted estimator")
    returns.finite(step, step.guard(estimator.predict, _rows(data)), (_ROWS,))


def _check_transform(step: Step, data: Dataset) -> None:
    encoded = _rows(data)
    context = {"targets": data.targets, "labels": data.labels, "columns": _columns(data), "seed": 0}
    fits = [fit_transform(step, encoded, data.rows, residuals=None, **context) for _ in range(2)]
    first, second = (apply_transform(step, learned, encoded) for learned in fits)
    _require(np.array_equal(first, second), step, "must be repeatable")
    _check_rowwise(step, lambda rows: apply_transform(step, fits[0], encoded[rows]))


def _check_distance(step: Step, data: Dataset) -> None:
    rows = encoded = _rows(data)
    if step.plugin.fit:
        apply = returns.fitted_distance(step, encoded, _columns(data))
        _check_rowwise(step, lambda some: returns.mapped_rows(step, apply, encoded[some]))
        rows = returns.mapped_rows(step, apply, encoded)
    if step.plugin.block:
        measured = [step(query, rows.T.copy()) for query in rows[:20]]
        _check_rowwise(
            step, lambda some: returns.shaped(step, step(rows[0], rows[some].T), (None,))
        )
    else:
        measured = [[step(query, row) for row in rows] for query in rows[:20]]
    plain = returns.finite(step, measured, (20, _ROWS))
    _require((plain >= 0).all(), step, "must not be negative")
    found, _ = build_index(rows, step).query(rows[:20], _K)
    _require(np.allclose(found, np.sort(plain)[:, :_K]), step, "must give the same once compiled")
    if (norm := step.trait(step.plugin.norm)) is not None:
        mapped = step.plugin.mapping(rows) if step.plugin.mapping else rows
        order = np.argsort(np.linalg.norm(mapped[:20, None] - mapped, norm, axis=2), axis=1)
        rises = np.diff(np.take_along_axis(plain, order, axis=1)) >= -1e-9 * plain.max()
        _require(rises.all(), step, f"must grow with the norm that it declares, {norm}")


def _check_aggregator(step: Step, data: Dataset) -> None:
    rows = _rows(data)
    distances = np.linalg.norm(rows[:, None] - rows, axis=2)
    found = np.argsort(distances, axis=1)[:, : _K + 1]  # each query has an exact match
    found[::2] = np.argsort(distances, axis=1)[::2, 1 : _K + 2]  # except these
    distances = np.take_along_axis(distances, found, axis=1)
    sizes = np.bincount(data.targets) if data.labels else np.zeros(0)
    near = Near(
        data.targets[found], distances, distances[:, -1], found, rows, rows, data.labels, sizes
    )

    def answers(some: Near, ks: list[int]) -> Array:
        predictions = aggregate(step, some, np.array([ks]), "nearest", True)
        return (
            predictions.values if predictions.probabilities is None else predictions.probabilities
        )

    ks = list(range(1, _K + 1))
    alone = [answers(near.cut(k), [k])[0] for k in ks]
    _require(
        np.allclose(answers(near, ks), alone), step, "must answer for a k as it does for it alone"
    )
    _check_rowwise(step, lambda queries: answers(near.cut(_K, queries), [_K])[0])


def _check_scorer(step: Step, data: Dataset) -> None:
    positive = None
    if "positive_class" in step.plugin.asks and data.labels:
        two = replace(data.target, values=data.targets % 2, levels=_LABELS[:2])
        data, positive = replace(data, target=two), 1

    def score(rows: Array, predicted: Array) -> float:
        given = np.eye(len(data.labels))[predicted] if step.plugin.probabilities else predicted
        found = step(data.targets[rows], given[rows], labels=data.labels, positive_class=positive)
        return float(returns.finite(step, found, (_ROWS,) if step.plugin.per_row else ()).mean())

    wrong = np.roll(data.targets, 1)
    perfect, poor = score(data.rows, data.targets), score(data.rows, wrong)
    right_way = perfect > poor if step.plugin.best == "max" else perfect < poor
    _require(right_way, step, f"must prefer perfect predictions, with best={step.plugin.best!r}")
    _require(np.isclose(poor, score(data.rows[::-1], wrong)), step, "must not depend on row order")


_CHECKS = {
    "splitter": _check_splitter,
    "encoder": _check_encoder,
    "adjuster": _check_adjuster,
    "baseline": _check_baseline,
    "transform": _check_transform,
    "distance": _check_distance,
    "aggregator": _check_aggregator,
    "scorer": _check_scorer,
}
