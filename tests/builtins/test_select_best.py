import numpy as np
import pytest
from harness import sweep, table
from knnlab_builtins.transforms import select_best
from sklearn.feature_selection import SelectKBest, f_classif, f_regression
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline


@pytest.mark.parametrize("labels", ["", "ab", "abcd"])
@pytest.mark.parametrize("rows", [30, 5000])
def test_it_keeps_the_columns_that_scikit_learns_f_tests_do(labels, rows):
    random = np.random.default_rng(rows)
    y = random.integers(len(labels), size=rows) if labels else random.normal(size=rows)
    x = random.normal(size=(rows, 80)) + np.outer(y, random.normal(size=80))
    x = x * random.uniform(0.1, 9, 80) + 1000
    theirs = SelectKBest(f_classif if labels else f_regression, k=7).fit(x, y)
    ours = select_best(x, y, labels, [f"x{i}" for i in range(80)], columns=7)
    assert (ours(x) == theirs.transform(x)).all()


def test_a_category_is_kept_whole_and_a_constant_comes_last():
    random = np.random.default_rng(0)
    code = random.integers(3, size=90)
    x = np.column_stack([np.full(90, 0.1), np.eye(3)[code], random.normal(size=90)])
    names = ["constant", "kind", "kind", "kind", "noise"]
    for columns, kept in (1, [1, 2, 3]), (2, [1, 2, 3, 4]), (9, [0, 1, 2, 3, 4]):
        found = select_best(x, (code == 0) * 1.0, (), names, columns=columns)
        assert np.flatnonzero(found.kept).tolist() == kept


@pytest.mark.parametrize("distance", ["euclidean", "correlation"])
def test_a_sweep_selects_inside_each_fold_and_searches_only_the_kept_columns(distance):
    random = np.random.default_rng(0)
    x, y, fold = random.normal(size=(60, 300)), random.integers(2, size=60), np.arange(60) % 3
    result = sweep(
        table(x, y).assign(fold=fold),
        "classification",
        encode={"numeric": "identity"},
        transform={"select_best": {"columns": 10}},
        distance=distance,
        split={"predefined": {"column": "fold"}},
    )
    peer = make_pipeline(SelectKBest(k=10), KNeighborsClassifier(metric=distance))
    theirs = cross_val_score(peer, x, y, cv=PredefinedSplit(fold))
    assert result.best.cv["accuracy"] == pytest.approx(theirs.mean())
    kept = {name for name, weight in result.model.weights.items() if weight}
    assert kept == set(peer.fit(x, y)[0].get_feature_names_out())
