import numpy as np
import pytest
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
