"""Column importance and the worst misses, against answers that are known beforehand."""

import numpy as np
import pandas as pd
import pytest
from report.reports import Page, classes, figures, numbers, sweep, text
from sklearn.inspection import permutation_importance
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from knnlab.tune.inspection.winner import inspect_winner

RAW = {"encode": {"numeric": "identity"}, "split": {"predefined": {"column": "fold"}}}
CHOOSY = """
import numpy as np

def choosy(train):
    def check(rows):
        if not np.allclose(rows[:, 0], rows[:, 1]):
            raise ValueError("a and b always agree")
        return rows
    return check

def knnlab_register(registry):
    registry.transform(choosy)
"""


def importance(page):
    return {row["column"]: figures(list(row.values())[1])[0] for row in page.table("importance")}


def test_importance_is_scikit_learns_permutation_importance():
    frame = numbers(1500).assign(fold=np.arange(1500) % 2)
    shown = importance(Page(sweep(frame, k=5, **RAW)))
    found = []
    for _, held in frame.groupby("fold"):
        rest = frame.drop(index=held.index)
        peer = KNeighborsRegressor(5).fit(rest[list("abc")], rest.y)
        options = {"scoring": "neg_root_mean_squared_error", "random_state": 0}
        found.append(permutation_importance(peer, held[list("abc")], held.y, **options))
    assert list(shown) == ["b", "c", "a"]
    wanted = np.mean([fold.importances_mean for fold in found], axis=0)
    assert [shown[name] for name in "abc"] == pytest.approx(wanted, rel=0.08, abs=0.3)


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"transform": "learned_matrix", "aggregator": "kriging"},
        {"adjust": ["none", "additive"], "select": "blend", "k": [3, 10]},
        {"split": "leave_one_out"},
        {"split": "holdout"},
        {"distance": "cosine"},
    ],
    ids=str,
)
def test_any_winner_has_importances_and_they_are_repeatable(spec):
    result = sweep(numbers(200), **{"k": 10} | spec)
    page = Page(result)
    assert list(importance(page)) == ["b", "c", "a"]
    assert Page(result).html == page.html


def test_a_column_counts_by_its_effect_whatever_its_weight(tmp_path):
    (tmp_path / "tiny.py").write_text(
        "import numpy as np\n"
        "def tiny(train):\n    return np.array([1, 1e-4, 1e-4])\n"
        "def knnlab_register(registry):\n    registry.transform(tiny)\n"
    )
    frame = numbers(300).assign(b=lambda f: f.b * 1e5, c=lambda f: f.c * 1e5)
    spec = {"plugins": [str(tmp_path / "tiny.py")], "encode": {"numeric": "identity"}}
    assert list(importance(Page(sweep(frame, k=5, transform="tiny", **spec)))) == ["b", "c", "a"]


def test_of_600_columns_the_few_that_matter_are_measured_alone_and_none_is_left_out():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 600)) / 20).add_prefix("x")
    frame[["x77", "x431"]] *= 20
    result = sweep(frame.assign(y=frame.x77**2 + frame.x431), k=5, encode={"numeric": "identity"})
    found = inspect_winner(result).importance
    assert sorted(name for group in found.groups for name in group) == sorted(frame.columns)
    assert found.rows * len(found.groups) < 2000
    assert set(list(importance(page := Page(result)))[:2]) == {"x77", "x431"}
    assert "shuffled in groups" in page.text("importance")


def test_a_plugin_that_refuses_shuffled_rows_costs_only_the_importances(tmp_path):
    (tmp_path / "choosy.py").write_text(CHOOSY)
    frame = numbers().assign(a=lambda frame: frame.b)
    page = Page(sweep(frame, k=3, plugins=[str(tmp_path / "choosy.py")], transform="choosy"))
    assert page["importance"] is None
    assert len(page["misses"].findall("details")) == 10


def test_five_outliers_among_100_000_rows_are_the_worst_misses_and_go_by_their_ids():
    frame = numbers(100_000).assign(parcel=lambda frame: "P" + frame.index.astype(str))
    planted = [3, 20_011, 49_999, 77_777, 99_998]
    frame.loc[planted, "y"] += [9000, 8000, 7000, 6000, 5000]
    data = {"target": "y", "id": "parcel"}
    page = Page(sweep(frame, data=data, k=[10, 20], report={"rows": True}))
    named = [text(summary[0]) for summary in page["misses"].iter("summary")]
    assert named[:5] == [f"P{row}" for row in planted]


@pytest.mark.parametrize("scorer", ["accuracy", "log_loss"])
def test_the_worst_wrong_class_has_the_least_probability_of_all(scorer):
    frame = classes(list("pq"), 3000).assign(fold=np.arange(3000) % 5)
    spec = {"k": 41, "aggregator": "distance_weighted", "scorers": scorer}
    page = Page(sweep(frame, **spec, **RAW))
    peer, folds = KNeighborsClassifier(41, weights="distance"), PredefinedSplit(frame.fold)
    given = cross_val_predict(
        peer, frame.filter(like="x"), frame.y, cv=folds, method="predict_proba"
    )
    of_truth = np.where(frame.y == "p", given[:, 0], given[:, 1])
    shown = [figures(text(summary)) for summary in page["misses"].iter("summary")]
    for label in "pq":
        own = [(int(row), share) for row, share in shown if frame.y[row] == label]
        least = np.sort(of_truth[frame.y == label])[:5]
        assert [of_truth[row] for row, _ in own] == pytest.approx(least)
        assert [share for _, share in own] == pytest.approx(100 * least, abs=0.051)


@pytest.mark.parametrize("rows", [50, 1200])  # only the small table is fitted again for each row
def test_under_leave_one_out_a_miss_is_not_its_own_neighbour(rows):
    page = Page(sweep(numbers(rows), k=3, split="leave_one_out"))
    for place, summary in enumerate(page["misses"].iter("summary")):
        own, *neighbours = page.table("misses", place)
        assert own["row"] not in [row["row"] for row in neighbours]
        mean = np.mean([figures(row["y"]) for row in neighbours])
        assert figures(text(summary))[2] == pytest.approx(mean, abs=0.011)


def test_importance_holds_where_most_rows_repeat_and_all_ties_count():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 2, (300, 3)), columns=list("abc"))
    frame["y"] = 10 * frame.b + random.normal(size=300)
    found = inspect_winner(sweep(frame, ties="all")).importance
    # Shuffling b makes half of the predictions wrong by 10, on top of the noise of 1.
    assert found.losses == pytest.approx([0, np.sqrt(51) - 1, 0], abs=0.7)
