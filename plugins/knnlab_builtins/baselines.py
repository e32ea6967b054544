"""Other learners to compare k-NN with. scikit-learn is imported only when one is fitted.

`train` holds numbers with NaN for a gap, and categories as codes. `categories` gives each
column's number of levels, or 0 for a column of numbers. Each baseline returns a fitted estimator.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from knnlab import Array, Registry

Trees = Annotated[int, Field(ge=1, le=10_000)]
_BOOSTING_LEVELS = 255  # the most that scikit-learn's boosting takes in one column


def linear(train: Array, targets: Array, labels: Sequence[str], categories: Sequence[int]) -> Any:
    """Ridge or logistic regression, on standardised numbers and one-hot categories."""
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    imputer = SimpleImputer(strategy="median", add_indicator=True)
    columns = _by_type(train, categories, make_pipeline(imputer, StandardScaler()), _one_hot(200))
    learner = LogisticRegression(max_iter=1000) if labels else RidgeCV(np.logspace(-3, 4, 8))
    return make_pipeline(columns, learner).fit(train, targets)


def forest(
    train: Array,
    targets: Array,
    labels: Sequence[str],
    categories: Sequence[int],
    seed: int,
    *,
    trees: Trees = 100,
) -> Any:
    """A random forest of that many `trees`, with one-hot categories."""
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
    from sklearn.pipeline import make_pipeline

    kind = RandomForestClassifier if labels else RandomForestRegressor
    columns = _by_type(train, categories, "passthrough", _one_hot(32))
    return make_pipeline(columns, kind(trees, random_state=seed)).fit(train, targets)


def boosting(
    train: Array,
    targets: Array,
    labels: Sequence[str],
    categories: Sequence[int],
    seed: int,
    *,
    trees: Trees = 100,
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 0.1,
) -> Any:
    """Histogram gradient boosting, which splits on categories and gaps as they are."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder

    codes = OrdinalEncoder(
        max_categories=_BOOSTING_LEVELS, handle_unknown="use_encoded_value", unknown_value=np.nan
    )
    kind = HistGradientBoostingClassifier if labels else HistGradientBoostingRegressor
    learner = kind(
        learning_rate=learning_rate,
        max_iter=trees,
        categorical_features=np.repeat([False, True], np.sum(_types(train, categories), axis=1)),
        early_stopping=False,
        random_state=seed,
    )
    columns = _by_type(train, categories, "passthrough", codes)
    return make_pipeline(columns, learner).fit(train, targets)


def _one_hot(most: int) -> Any:
    """Columns for the `most` commonest levels. Rarer and unseen levels share one."""
    from sklearn.preprocessing import OneHotEncoder

    return OneHotEncoder(max_categories=most, handle_unknown="infrequent_if_exist")


def _by_type(train: Array, categories: Sequence[int], for_numbers: Any, for_categories: Any) -> Any:
    """Prepares the columns of numbers, and puts the prepared categories after them."""
    from sklearn.compose import make_column_transformer

    numbers, codes = _types(train, categories)
    return make_column_transformer(
        (for_numbers, numbers), (for_categories, codes), sparse_threshold=0
    )


def _types(train: Array, categories: Sequence[int]) -> tuple[Array, Array]:
    """Marks the columns of numbers, and those of categories. An empty column is neither."""
    filled = ~np.isnan(train).all(axis=0)
    is_category = np.array(categories) > 0
    return filled & ~is_category, filled & is_category


def knnlab_register(registry: Registry) -> None:
    for baseline in linear, forest, boosting:
        registry.baseline(baseline)
