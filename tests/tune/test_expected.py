"""The winner's expected score allows for its having been chosen."""

import numpy as np
import pytest
from harness import said, sweep, table

GRID = {"k": "1..24", "distance": ["euclidean", "manhattan"]}


def noise(seed, rows=60, columns=20):
    random = np.random.default_rng(seed)
    return table(random.normal(size=(rows, columns)), random.permutation(np.arange(rows) % 2))


@pytest.mark.parametrize(
    "spec", [{}, {"split": "repeated_kfold"}, {"select": "blend", "calibrate": True}]
)
def test_on_noise_it_is_chance_and_nothing_beats_the_baseline(spec):
    results = [sweep(noise(seed), "classification", **GRID, **spec) for seed in range(20)]
    expected = np.mean([result.expected["accuracy"] for result in results])
    assert expected == pytest.approx(0.5, abs=0.03)
    assert np.mean([max(c.cv["accuracy"] for c in r.results) for r in results]) > 0.57
    assert sum(said(result, "Nothing clearly beats") for result in results) >= 18


def test_without_a_choice_it_is_the_cv_score():
    result = sweep(noise(0), "classification", scorers=["accuracy", "brier"])
    assert (result.expected, result.expected_se) == (result.best.cv, result.best.cv_se)


@pytest.mark.parametrize("split", ["kfold", "holdout", "leave_one_out", "time_ordered"])
def test_with_a_signal_it_is_what_new_rows_score(split):
    random = np.random.default_rng(0)
    x = random.uniform(size=(12_000, 2))
    frame = table(x, np.sin(6 * x[:, 0]) + random.normal(0, 0.4, len(x)))
    result = sweep(frame[:2000], test=frame[2000:], split=split, **GRID)
    expected, error = result.expected["rmse"], result.expected_se["rmse"]
    assert expected >= result.best.cv["rmse"]
    assert 0 < error < 0.03
    assert expected == pytest.approx(result.best.test["rmse"], abs=3 * error)
    assert result.beats_baseline
    assert not said(result, "was expected")
    assert result.test_coverage == pytest.approx(0.9, abs=0.04)


def test_too_few_rows_to_allow_for_a_choice_give_no_figure():
    result = sweep(noise(0, rows=12), "classification", k="1..5", split="leave_one_out")
    assert result.to_dict()["expected"] == {"accuracy": None}
    assert repr(result) == "<knnlab.Result: 5 candidates, expected accuracy unknown>"


def test_a_test_table_from_another_place_is_named_with_its_coverage():
    random = np.random.default_rng(0)
    x = random.uniform(size=(3000, 2))
    frame = table(x, np.sin(9 * x[:, 0]) + random.normal(0, 0.1, len(x)))
    result = sweep(frame[frame.x0 < 0.7], test=frame[frame.x0 >= 0.7])
    assert said(result, "`spatial`")
    assert said(result, f"90% intervals hold only {result.test_coverage:.0%}")
