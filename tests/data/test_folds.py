import numpy as np
import pytest
from harness import PLAIN, scores, sweep, table
from sklearn.model_selection import TimeSeriesSplit

from knnlab import UserError


def folds(frame, split, task="regression"):
    """As (training, validation) sets of file rows."""
    plan = sweep(frame, task, split=split, k=1).plan
    rows = plan.train.rows
    return [(set(rows[fold.train]), set(rows[fold.queries])) for fold in plan.folds], plan


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    return table(random.normal(size=(100, 2)), np.repeat([0, 1], [80, 20]))


def test_kfold_validates_each_row_once_and_stratifies(frame):
    found, _ = folds(frame, {"kfold": {"folds": 4}}, "classification")
    assert sorted(row for _, held in found for row in held) == list(range(100))
    assert all(train == set(range(100)) - held for train, held in found)
    assert [sum(row >= 80 for row in held) for _, held in found] == [5] * 4


def test_holdout_takes_that_share_of_each_class(frame):
    [(train, held)], _ = folds(frame, {"holdout": {"fraction": 0.3}}, "classification")
    assert (len(train), len(held), sum(row >= 80 for row in held)) == (70, 30, 6)


def test_repeats_differ_and_do_not_shrink_the_standard_error(frame):
    split = {"repeated_kfold": {"repeats": 10}}
    assert len({frozenset(held) for _, held in folds(frame, split)[0]}) == 50
    result = sweep(frame, "regression", split=split)
    spread = result.cv_results[0].blocks[:, 0, 0].std(ddof=1)
    assert result.best.cv_se["rmse"] == pytest.approx(spread / 5**0.5)


def test_groups_stay_together_and_are_no_feature(frame):
    frame["who"] = [f"p{i // 2}" for i in range(100)]
    found, plan = folds(frame, {"grouped": {"column": "who"}})
    assert all(
        not set(frame.who[list(train)]) & set(frame.who[list(held)]) for train, held in found
    )
    assert [len(held) for _, held in found] == [20] * 5
    assert [column.name for column in plan.train.features] == ["x0", "x1"]


def test_time_ordered_goes_by_file_order_as_scikit_learn_does(frame):
    theirs = [(set(train), set(held)) for train, held in TimeSeriesSplit(5).split(frame)]
    assert folds(frame, "time_ordered")[0] == theirs


def test_time_ordered_by_a_date_never_trains_on_the_present(frame):
    frame["day"] = [f"2024-03-{day:02}" for day in np.random.default_rng(0).integers(1, 20, 100)]
    found, _ = folds(frame, {"time_ordered": {"column": "day", "folds": 3}})
    assert len(found) == 3
    assert all(frame.day[list(train)].max() < frame.day[list(held)].min() for train, held in found)


def test_predefined_can_validate_on_one_value(frame):
    frame["part"] = ["Train"] * 60 + ["Test"] * 40
    found, _ = folds(frame, {"predefined": {"column": "part", "validate": "Test"}})
    assert found == [(set(range(60)), set(range(60, 100)))]
    frame.loc[7, "part"] = None
    with pytest.raises(UserError, match="row 7 has no 'part'"):
        folds(frame, {"predefined": {"column": "part"}})


def test_a_k_above_a_folds_size_is_refused():
    with pytest.raises(UserError, match="the largest k is 4"):
        sweep(table(range(6), np.arange(6) / 4), k=5, split={"kfold": {"folds": 3}})


def test_r2_under_leave_one_out():
    points = [0, 1, 3, 7]
    best = sweep(
        table(points, points), k="1..3", split="leave_one_out", scorers="r2", encode=PLAIN
    ).best
    assert (best.k, best.cv["r2"]) == (1, pytest.approx(27 / 115))


def test_scaling_is_fitted_on_the_training_fold_only():
    frame = table([(0, 0), (1, 1), (0, 10)], [10, 30, 30]).assign(part=[0, 0, 1])
    split = {"predefined": {"column": "part", "validate": "1"}}
    assert sweep(frame, "regression", k=1, split=split).best.cv["rmse"] == 0


def test_a_class_missing_from_a_fold():
    frame = table(range(7), list("aaabbbc"))
    result = sweep(frame, k=2, split={"kfold": {"folds": 3}}, scorers="log_loss")
    assert np.isfinite(result.best.cv["log_loss"])
    assert result.model.predict_proba(frame).shape == (7, 3)
    assert any("lack the classes 'c'" in notice for notice in result.notices)


def test_the_test_table_never_chooses_nor_changes_a_fold(frame):
    other = table(np.random.default_rng(1).normal(5, 9, (30, 2)), np.arange(30))
    alone, tested = (sweep(frame, "regression", test, k="1..20") for test in (None, other))
    assert scores(alone) == scores(tested)
    assert alone.best.k == tested.best.k


def test_leave_one_out_on_many_rows_refuses_a_step_that_learns_from_the_target():
    frame = table(np.arange(1001.0), np.arange(1001) / 7)
    with pytest.raises(UserError, match="'learned_weights' would learn from the targets"):
        sweep(frame, split="leave_one_out", transform="learned_weights")


@pytest.mark.parametrize("adjust", [["none", "additive"], ["additive", "none"]])
def test_leave_one_out_on_a_wide_table_never_lets_an_adjuster_see_the_row_it_scores(adjust):
    x = np.random.default_rng(0).normal(size=(1001, 102))
    with pytest.raises(UserError, match="'additive' would learn from the targets"):
        sweep(table(x[:, 1:], x[:, 0]), split="leave_one_out", adjust=adjust)
