"""scikit-learn estimators on knnlab's plugins and its own `Model`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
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
from knnlab.data.roles import load_training
from knnlab.errors import UserError
from knnlab.model.explain import Explanation
from knnlab.model.model import Model
from knnlab.model.recipe import Member, Recipe
from knnlab.pipeline.grid import expand
from knnlab.plugins.plugin import Function, Task
from knnlab.spec.experiment import read_experiment

Written = str | Mapping[str, Any] | Function | None


class _KNN(BaseEstimator):  # type: ignore[misc]
    """Each parameter means what that key of a spec means, for one candidate.

    `numeric`, `categorical` and `columns` are those under `encode`. `transformer` is `transform`,
    a name that scikit-learn keeps for a method. A plugin may also be given as a plain function.
    """

    def __init__(
        self,
        k: int = 5,
        *,
        distance: Written = None,
        aggregator: Written = None,
        numeric: Written = None,
        categorical: Written = None,
        columns: Mapping[str, Written] | None = None,
        transformer: Written = None,
        ties: str = "shuffle",
        vote_ties: str = "nearest",
        seed: int = 0,
        plugins: Sequence[str] | None = None,
    ) -> None:
        self.k, self.distance, self.aggregator = k, distance, aggregator
        self.numeric, self.categorical, self.columns = numeric, categorical, columns
        self.transformer, self.ties, self.vote_ties = transformer, ties, vote_ties
        self.seed, self.plugins = seed, plugins

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def predict(self, X: Any) -> Array:
        X = self._checked(X)
        return self.model_.predict(X)

    def explain(self, X: Any, row: int = 0) -> Explanation:
        """The neighbours behind one prediction."""
        X = self._checked(X)
        return self.model_.explain(X, row)

    def _fit(self, X: Any, targets: Array, task: Task) -> Self:
        X = self._checked(X, reset=True)
        check_consistent_length(X, targets)
        if isinstance(X, np.ndarray):
            table = {f"c{i}": column for i, column in enumerate(X.T, 1)}
        else:
            table = {str(name): X[name] for name in X.columns}
        target = "target"
        while target in table:
            target += "_"
        spec, functions = self._spec(target, task)
        experiment = read_experiment(spec, functions=functions)
        train, _ = load_training(experiment, table | {target: targets})
        train = replace(train, classes=getattr(self, "classes_", None))
        grid = expand(experiment, train)
        if len(grid) * len(experiment.spec.k) > 1:
            raise UserError("an estimator is one candidate. Sweep with knnlab.run or GridSearchCV.")
        if (k := experiment.spec.k[0]) > len(targets):
            raise UserError(f"k={k} needs as many rows, and n_samples = {len(targets)}.")
        self.model_ = Model(Recipe.of(experiment, Member(grid[0], k)), train)
        return self

    def _spec(self, target: str, task: Task) -> tuple[dict[str, Any], list[tuple[str, Function]]]:
        functions: list[tuple[str, Function]] = []

        def named(kind: str, written: Written) -> Any:
            if not callable(written):
                return written
            functions.append((kind, written))
            return getattr(written, "__name__", None)

        encode = {key: named("encoder", getattr(self, key)) for key in ("numeric", "categorical")}
        encode["columns"] = {name: named("encoder", e) for name, e in (self.columns or {}).items()}
        spec = {key: getattr(self, key) for key in ("k", "ties", "vote_ties", "seed", "plugins")}
        spec |= {kind: named(kind, getattr(self, kind)) for kind in ("distance", "aggregator")}
        spec |= {"transform": named("transform", self.transformer), "encode": encode}
        return spec | {"data": {"target": target, "task": task}}, functions

    def _checked(self, X: Any, reset: bool = False) -> Any:
        """A frame keeps its column types. Anything else must be numbers."""
        if not reset:
            named = hasattr(self, "feature_names_in_")
            plain = (
                type(X) is np.ndarray and X.dtype == float and not named and hasattr(self, "model_")
            )
            # scikit-learn's checks take as long as predicting a row, and this needs none of them.
            if plain and X.shape[1:] == (self.n_features_in_,) and len(X) and not np.isinf(X).any():
                return X
            check_is_fitted(self, "model_")
        frame = hasattr(X, "columns")
        X = validate_data(
            self, X, reset=reset, skip_check_array=frame, ensure_all_finite="allow-nan"
        )
        # Where the columns had no names in `fit`, scikit-learn goes by position.
        return X.to_numpy() if frame and not reset and not named else X

    def _targets(self, y: Any, dtype: Any) -> Array:
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None.")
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
        # scikit-learn takes the first largest probability to be the prediction, so in a tied vote
        # the winner gains the last bit.
        probabilities = np.asarray(answers.probabilities)
        tied = np.flatnonzero(probabilities.argmax(axis=1) != answers.values)
        probabilities[tied, answers.values[tied]] = np.nextafter(probabilities[tied].max(axis=1), 1)
        return probabilities
