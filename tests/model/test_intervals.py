"""Intervals hold what they promise, for easy rows and for hard ones."""

import numpy as np
import pandas as pd
import pytest
from harness import sweep, table
from shared_data import shared

SUITE = {
    "airfoil": "y",
    "compactiv": "y",
    "ames": "Sale_Price",
    "deliveries": "time_to_delivery",
    "insurance": "charges",
    "grid": "stab",
    "fish": "y",
    "cps1988": "wage",
}


def assert_each_fifth_is_covered(found, truth, calibrated_on):
    covered = ((found.lower <= truth) & (truth <= found.upper)).to_numpy()
    for fifth in np.array_split(np.argsort(found.prediction.to_numpy()), 5):
        chance = 2 * np.sqrt(0.09 / len(fifth) + 0.09 / (calibrated_on / 5))
        assert 0.85 - chance <= covered[fifth].mean() <= 0.95 + chance


@pytest.mark.parametrize("target", ["identity", "log"])
def test_intervals_on_prices_widen_and_stay_above_zero(target):
    random = np.random.default_rng(0)
    x = random.uniform(size=(20_000, 2))
    frame = table(x, np.exp(8 + 4 * x[:, 0] + random.normal(0, 0.6, len(x))))
    train, test = frame[:5000], frame[5000:]
    found = sweep(train, k=30, encode={"target": target}).model.predict_frame(test, 0.9)
    assert_each_fifth_is_covered(found, test.y, len(train))
    assert found.lower.min() > 0
    too_low, too_high = (test.y < found.lower).mean(), (test.y > found.upper).mean()
    assert min(too_low, too_high) > 0.015


def test_intervals_on_shares_stay_under_one():
    random = np.random.default_rng(0)
    x = random.uniform(size=(1000, 1))
    frame = table(x, random.beta(1 + 9 * x[:, 0], 1))
    assert sweep(frame).model.predict_frame(x, 0.95).upper.max() == 1


@pytest.mark.parametrize("name", SUITE)
def test_each_fifth_of_a_public_table_is_covered(name):
    [path] = shared("suite").glob(f"{name}.csv*")
    frame = pd.read_csv(path).sample(frac=1, random_state=0)
    train, test = frame[: len(frame) // 2], frame[len(frame) // 2 :]
    model = sweep(train, "regression", target=SUITE[name], k=[3, 10, 30]).model
    assert_each_fifth_is_covered(model.predict_frame(test, 0.9), test[SUITE[name]], len(train))


def test_rows_past_the_period_that_was_validated_are_flagged(tmp_path):
    random = np.random.default_rng(0)
    frame = table(random.uniform(size=300), random.normal(size=300)).assign(
        year=np.arange(300) // 10
    )
    new = pd.DataFrame({"x0": [0.5, 0.5], "year": [29, 30]})
    model = sweep(frame, split={"time_ordered": {"column": "year"}}).model
    assert model.predict_frame(new)["flags"].tolist() == ["", "after the validated period: year"]
    assert model.predict_frame(new[["x0"]])["flags"].tolist() == ["", ""]
    by_group = sweep(frame, split={"grouped": {"column": "year"}}).model
    assert by_group.predict_frame(new)["flags"].tolist() == ["", ""]


def test_a_prediction_far_below_the_targets_limit_still_gets_an_interval_with_a_width():
    x = np.random.default_rng(0).uniform(size=(2000, 6))
    model = sweep(table(x, x.sum(axis=1) ** 2), k=50, adjust="additive").model
    found = model.predict_frame(table(np.zeros((1, 6))), interval=0.9)
    assert found.prediction[0] < found.lower[0] == 0 < found.upper[0]


@pytest.mark.filterwarnings("error")
def test_errors_that_are_all_equal_give_no_warning():
    frame = table(np.arange(60), np.full(60, 1.1))
    found = sweep(frame, limits={"high": 0.3}).model.predict_frame(table([5]), interval=0.9)
    assert found.upper[0] == found.prediction[0] == 0.3
