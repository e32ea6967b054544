"""scikit-learn estimators on knnlab's plugins and its own `Model`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from knnlab.arrays import Array
from knnlab.data.dataset import Dataset
from knnlab.data.roles import load_training
from knnlab.errors import UserError, count, listing
from knnlab.model.explain import Explanation
from knnlab.model.model import Model
from knnlab.model.recipe import Member, Recipe
from knnlab.pipeline.grid import expand
from knnlab.pipeline.vectors import MAX_CELLS
from knnlab.plugins.plugin import Function, Task
from knnlab.spec.experiment import Experiment, read_experiment
from knnlab.tune.plan import make_plan
from knnlab.tune.select import select
from knnlab.tune.sweep import sweep

Written = str | Mapping[str, Any] | Function | Sequence[Any] | None

_AS_IN_A_SPEC = "k", "select", "calibrate", "limits", "ties", "vote_ties", "seed", "plugins"
# The parameters that name plugins, with the spec's key and the kind of plugin.
_PLUGINS = {
    "adjust": ("adjust", "adjuster"),
    "transformer": ("transform", "transform"),
    "distance": ("distance", "distance"),
    "aggregator": ("aggregator", "aggregator"),
    "scorers": ("scorers", "scorer"),
    "split": ("split", "splitter"),
    "threshold": ("threshold", "scorer"),
}


class _KNN(BaseEstimator):  # type: ignore[misc]
    """Each parameter means what that key of a spec means.

    `numeric`, `categorical`, `target` and `columns` are those under `encode`. `transformer` is
    `transform`, a name that scikit-learn keeps for a method. A plugin may also be given as a plain
    function. With `select`, lists are swept inside `fit`; without it they are refused.
    """

    def __init__(
        self,
        k: Any = 5,
        *,
        distance: Written = None,
        aggregator: Written = None,
        numeric: Written = None,
        categorical: Written = None,
        target: Written = None,
        columns: Mapping[str, Written] | None = None,
        adjust: Written = None,
        transformer: Written = None,
        select: str | None = None,
        scorers: Written = None,
        split: Written = None,
        calibrate: bool = False,
        threshold: float | Written = None,
        positive: Any = None,
        limits: Mapping[str, float] | None = None,
        ties: str = "shuffle",
        vote_ties: str = "nearest",
        seed: int = 0,
        plugins: Sequence[str] | None = None,
    ) -> None:
        self.k, self.distance, self.aggregator = k, distance, aggregator
        self.numeric, self.categorical = numeric, categorical
        self.target, self.columns = target, columns
        self.adjust, self.transformer = adjust, transformer
        self.select, self.scorers, self.split = select, scorers, split
        self.calibrate, self.threshold, self.positive = calibrate, threshold, positive
        self.limits, self.ties, self.vote_ties = limits, ties, vote_ties
        self.seed, self.plugins = seed, plugins

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def predict(self, X: Any) -> Array:
        X = self._checked(X)
        return self.model_.predict(X)

    def explain(self, X: Any, row: int = 0) -> Explanation:
        """The neighbours behind one prediction."""
        X = self._checked(X)
        return self.model_.explain(X, row)

    def kneighbors(self, X: Any = None, k: int | None = None) -> tuple[Array, Array]:
        """Distances and training rows. Without `X`, each training row's, itself left out."""
        check_is_fitted(self, "model_")
        return self.model_.kneighbors(None if X is None else self._checked(X), k)

    def _fit(self, X: Any, targets: Array, task: Task) -> Self:
        X = self._checked(X, reset=True)
        check_consistent_length(X, targets)
        if isinstance(X, np.ndarray):
            table = {f"c{i}": column for i, column in enumerate(X.T, 1)}
        else:
            table = {str(name): X[name] for name in X.columns}
        name = "target"
        while name in table:
            name += "_"
        table[name] = targets
        experiment = self._experiment({"target": name, "task": task, "positive": self._positive()})
        if (k := experiment.spec.k[-1]) > len(targets):
            raise UserError(f"k={k} needs as many rows, and n_samples = {len(targets)}.")
        validates = self.select or self.calibrate or self.threshold is not None
        self.model_ = (self._winner if validates else self._candidate)(experiment, table)
        return self

    def _candidate(self, experiment: Experiment, table: Mapping[str, Any]) -> Model:
        train = load_training(experiment, table)
        grid = expand(experiment, train)
        self._check_single(len(grid) * len(experiment.spec.k))
        recipe = Recipe.of(experiment, Member(grid[0], experiment.spec.k[0]))
        return Model(recipe, self._labelled(train))

    def _winner(self, experiment: Experiment, table: Mapping[str, Any]) -> Model:
        plan = make_plan(experiment, table)
        self._check_single(len(plan.grid) * len(plan.spec.k))
        result = select(plan, sweep(plan), [])
        self.expected_ = result.expected
        return Model(result.recipe, self._labelled(plan.train), plan.first_round, result.intervals)

    def _check_single(self, candidates: int) -> None:
        if candidates > 1 and not self.select:
            raise UserError("an estimator is one candidate, unless `select` says how to choose.")

    def _labelled(self, train: Dataset) -> Dataset:
        """The table holds the classes' codes, and the model must answer with the classes."""
        return replace(train, classes=getattr(self, "classes_", None))

    def _positive(self) -> str | None:
        """The code of the positive class."""
        if self.positive is None:
            return None
        classes = getattr(self, "classes_", np.empty(0)).tolist()
        if self.positive not in classes:
            raise UserError(
                f"positive={self.positive!r} is none of the classes {listing(classes)}."
            )
        return str(classes.index(self.positive))

    def _experiment(self, data: Mapping[str, Any]) -> Experiment:
        functions: dict[tuple[str, Function], None] = {}

        def named(kind: str, written: Any) -> Any:
            if isinstance(written, list | tuple):
                return [named(kind, item) for item in written]
            if not callable(written):
                return written
            functions[kind, written] = None
            return getattr(written, "__name__", None)

        spec = {key: getattr(self, key) for key in _AS_IN_A_SPEC}
        for parameter, (key, kind) in _PLUGINS.items():
            spec[key] = named(kind, getattr(self, parameter))
        keys = "numeric", "categorical", "target"
        encode = {key: named("encoder", getattr(self, key)) for key in keys}
        encode["columns"] = {name: named("encoder", e) for name, e in (self.columns or {}).items()}
        return read_experiment(spec | {"data": data, "encode": encode}, functions=list(functions))

    def _checked(self, X: Any, reset: bool = False) -> Any:
        """A frame keeps its column types. Anything else must be numbers."""
        named = hasattr(self, "feature_names_in_")
        if not reset:
            if not named and self._is_plain(X):  # scikit-learn's checks take as long as a row does
                return X
            check_is_fitted(self, "model_")
        if hasattr(X, "column_names"):  # an Arrow table, whose `columns` are not its names
            X = X.to_pandas()
        frame = hasattr(X, "columns")
        options = {"accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
        X = validate_data(self, X, reset=reset, skip_check_array=frame, **options)
        if hasattr(X, "toarray"):
            return _dense(X)
        # Where the columns had no names in `fit`, scikit-learn goes by position.
        return X.to_numpy() if frame and not reset and not named else X

    def _is_plain(self, X: Any) -> bool:
        if not (hasattr(self, "model_") and type(X) is np.ndarray and X.dtype == float):
            return False
        return X.shape[1:] == (self.n_features_in_,) and len(X) > 0 and not np.isinf(X).any()

    def _targets(self, y: Any, dtype: Any) -> Array:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
        if gaps := int(np.count_nonzero(pd.isna(np.asarray(y)))):
            raise UserError(f"y is NaN or missing in {count(gaps, 'row')}. Leave those rows out.")
        return np.asarray(column_or_1d(check_array(y, ensure_2d=False, dtype=dtype), warn=True))


class KNNRegressor(RegressorMixin, _KNN):  # type: ignore[misc]
    __doc__ = f"k-nearest-neighbour regression.\n\n    {_KNN.__doc__}"

    def fit(self, X: Any, y: Any) -> Self:
        return self._fit(X, self._targets(y, np.float64), "regression")


class KNNClassifier(ClassifierMixin, _KNN):  # type: ignore[misc]
    __doc__ = f"k-nearest-neighbour classification.\n\n    {_KNN.__doc__}"

    def fit(self, X: Any, y: Any) -> Self:
        check_classification_targets(y := self._targets(y, None))
        self.classes_, codes = np.unique(y, return_inverse=True)
        return self._fit(X, codes, "classification")

    def predict_proba(self, X: Any) -> Array:
        X = self._checked(X)
        answers = self.model_.answer(self.model_.read(X), probabilities=True)
        found = np.asarray(answers.probabilities)
        # scikit-learn takes the first largest probability to be the prediction, so in a tied vote
        # the winner gains the last bit.
        winners = found[np.arange(len(found)), answers.values]
        tied = (found.argmax(axis=1) != answers.values) & (winners == found.max(axis=1))
        found[tied, answers.values[tied]] = np.nextafter(winners[tied], 1)
        return found


def _dense(matrix: Any) -> Array:
    rows, columns = matrix.shape
    if rows * columns > MAX_CELLS:
        raise UserError(
            f"a sparse matrix is made dense, and {rows:,} × {columns:,} is over the limit of "
            f"{MAX_CELLS:,} cells. Reduce its columns first, as TruncatedSVD does."
        )
    return np.asarray(matrix.toarray())
