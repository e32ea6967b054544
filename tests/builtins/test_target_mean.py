import numpy as np
import pytest
from harness import sweep, table
from knnlab_builtins.encoders import target_mean
from sklearn.preprocessing import TargetEncoder


@pytest.mark.parametrize("labels", ["", "ab", "abcd"])
def test_it_agrees_with_scikit_learn_on_known_missing_and_unseen_categories(labels):
    random = np.random.default_rng(0)
    train = random.choice(["red", "tan", "blue", ""], 80).astype(object)
    y = random.integers(len(labels), size=80) if labels else random.normal(50, 7, 80)
    new = np.array(["tan", "", "pink", "red"], object)
    theirs = TargetEncoder(smooth=3).fit(train[:, None], y if labels else (y - y.mean()) / y.std())
    ours = target_mean(train, y, tuple(labels), smoothing=3)
    np.testing.assert_allclose(ours(new), theirs.transform(new[:, None]), atol=1e-12)


@pytest.mark.parametrize(("train", "y"), [("aaa", [0.1, 0.5, 3]), ("abb", [0.1, 0.1, 0.1])])
def test_a_constant_column_or_target_adds_nothing_to_a_distance(train, y):
    encode = target_mean(np.array(list(train), object), np.array(y), ())
    assert np.ptp(encode(np.array(["a", "b", "c"], object))) == 0


def with_many_levels(effect):
    """4,000 rows with three columns of 900 levels. The first shifts the target by `effect`."""
    random = np.random.default_rng(0)
    x, codes = random.uniform(size=(4000, 2)), random.integers(900, size=(3, 4000))
    y = 3 * x[:, 0] + np.sin(6 * x[:, 1]) + random.normal(0, 0.7, 4000)
    y += random.normal(0, effect, 900)[codes[0]]
    return table(x, y).assign(**{name: codes[i] for i, name in enumerate("abc")})


def error(frame, **data):
    spec = {"encode": {"categorical": "target_mean"}, "transform": "learned_weights", "k": 30}
    result = sweep(frame[:2000], test=frame[2000:], data=data, split="holdout", **spec)
    return result.best.test["rmse"]


@pytest.mark.parametrize(("effect", "ratio"), [(0, 1.01), (1.5, 0.8)])
def test_small_categories_cost_nothing_as_noise_and_help_where_they_matter(effect, ratio):
    frame = with_many_levels(effect)
    kept = error(frame, types=dict.fromkeys("abc", "category"))
    assert kept < ratio * error(frame, drop=list("abc"))


@pytest.mark.parametrize("labels", ["", "ab", "abcde"])
def test_noise_is_encoded_as_a_constant(labels):
    constant = 0
    for seed in range(40):
        random = np.random.default_rng(seed)
        train = random.integers(300, size=900).astype(str).astype(object)
        y = random.integers(len(labels), size=900) if labels else random.normal(size=900)
        constant += not target_mean(train, y, tuple(labels))(train).any()
    assert constant >= 38


def test_large_categories_are_smoothed_by_ten_rows():
    random = np.random.default_rng(0)
    train, y = random.choice(list("abc"), 200).astype(object), random.normal(size=200)
    fixed = target_mean(train, y, (), smoothing=10)
    assert (target_mean(train, y, ())(train) == fixed(train)).all()
