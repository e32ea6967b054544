import numpy as np
import pytest
from harness import said, sweep, table
from reading import Read
from sklearn.model_selection import cross_val_score

from knnlab.data.roles import load_training
from knnlab.data.screen import missing_codes, unfit
from knnlab.draft.write import write_spec
from knnlab.sklearn import KNNRegressor
from knnlab.spec.experiment import read_experiment

RANDOM = np.random.default_rng(0)
UNIQUE = RANDOM.choice(10**6, 200, replace=False)


def verdict(name, values):
    return unfit(Read({name: values})[name])


@pytest.mark.parametrize("name", ["id", "PassengerId", "customer_ID", "userid", "Order No", "#"])
def test_unique_whole_numbers_named_as_identifiers_are_unfit(name):
    assert verdict(name, UNIQUE).startswith("an identifier: ")


@pytest.mark.parametrize("name", ["price", "lipid", "number of rooms", "atomic number", "valid"])
def test_unique_measurements_are_features(name):
    assert verdict(name, UNIQUE) is None


def test_a_running_number_is_unfit_in_any_order_and_under_any_name():
    assert verdict("x", RANDOM.permutation(200)) == "an identifier: a running number from 0 to 199"
    assert verdict("year", np.arange(1900, 2020)) is None
    assert verdict("x", np.arange(6)) is None


def test_a_group_is_a_feature_even_if_named_as_an_identifier():
    assert verdict("store_id", UNIQUE % 7) is None


def test_text_is_unfit_when_it_rarely_repeats():
    assert verdict("x", [f"note on {n}" for n in UNIQUE]).startswith("free text: ")
    assert verdict("x", [f"A{n}" for n in UNIQUE]).startswith("an identifier: ")
    assert verdict("x", [f"A{n}" for n in range(1500)] * 20) is None
    assert verdict("x", [f"A{n % 50}" for n in UNIQUE]) is None


def test_many_levels_train_when_they_recur():
    codes = RANDOM.integers(1500, size=30_000)
    frame = table(RANDOM.random(30_000), codes + 0.5).assign(zip=[f"P{code}" for code in codes])
    data = {"target": "y", "types": {"zip": "category"}}
    train = load_training(read_experiment({"data": data}), frame)
    assert len(train.features[1].levels) == 1500
    states = frame[:70].assign(zip=[f"S{n % 30}" for n in range(70)])
    assert np.isfinite(cross_val_score(KNNRegressor(), states[["x0", "zip"]], states.y)).all()


def test_a_number_that_marks_gaps_is_named_by_a_run_and_listed_by_init(tmp_path):
    cells = np.where(RANDOM.random((300, 3)) < 0.08, -200, RANDOM.uniform(1, 90, (300, 3)).round(1))
    frame = table(cells[:, :2], cells[:, 2]).assign(hue=["red", "?", "tan"] * 100)
    frame.to_csv(tmp_path / "t.csv", index=False)
    assert said(sweep(tmp_path / "t.csv"), "-200 in 'x0', 'x1', 'y' lies far")
    write_spec(tmp_path / "t.csv", "y", tmp_path / "t.yaml")
    train = load_training(read_experiment(tmp_path / "t.yaml"))
    assert len(train) == np.count_nonzero(cells[:, 2] > 0)
    assert min(np.nanmin(column.values) for column in train.features[:2]) >= 1
    assert train.features[2].levels == ("red", "tan")


@pytest.mark.parametrize(
    ("extreme", "rest", "codes"),
    [
        (-999, (1, 90), [-999]),
        (9999, (1, 90), [9999]),
        (-1, (0, 90), []),
        (99_999, (0, 41_000), []),
        (-217, (1, 90), []),
    ],
)
def test_only_a_far_and_round_extreme_is_a_code(extreme, rest, codes):
    values = np.append(RANDOM.integers(*rest, 200), [extreme] * 10)
    assert list(missing_codes(Read({"x": values}).columns)) == codes
