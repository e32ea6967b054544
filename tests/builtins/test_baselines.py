import numpy as np
import pytest
from knnlab_builtins import baselines
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression


def fitted(name, rows, y, labels, categories):
    seed = () if name == "linear" else (0,)
    return getattr(baselines, name)(rows, y, labels, categories, *seed)


@pytest.mark.parametrize(
    ("name", "peer"),
    [
        ("linear", LinearRegression()),
        ("forest", RandomForestRegressor(random_state=0)),
        ("boosting", HistGradientBoostingRegressor(random_state=0)),
    ],
)
def test_on_plain_numbers_each_is_scikit_learns_own(name, peer):
    random = np.random.default_rng(0)
    rows, new = random.normal(size=(2, 150, 3))
    y = rows @ [1, 2, 3] + random.normal(0, 0.1, 150)
    ours = fitted(name, rows, y, (), [0, 0, 0]).predict(new)
    assert ours == pytest.approx(peer.fit(rows, y).predict(new), abs=0.02)


@pytest.mark.parametrize("name", ["linear", "forest", "boosting"])
@pytest.mark.parametrize("labels", [(), ("no", "yes")])
def test_codes_are_categories_and_gaps_and_unseen_levels_are_answered(name, labels):
    random = np.random.default_rng(0)
    code, many, x = random.integers(6, size=600), np.arange(600) % 300, random.normal(size=600)
    x[::9] = np.nan
    rows = np.column_stack([code, x, many, np.full(600, np.nan)])
    model = fitted(name, rows, code % 2, labels, [6, 0, 300, 0])
    new = np.array([[0, np.nan, 1, 1], [3, 0, 999, np.nan], [7, 0, -1, 0], [np.nan, 0, 0, 0]])
    predicted = model.predict(new)
    assert predicted[:2] == pytest.approx([0, 1], abs=0.1)
    assert np.isfinite(predicted).all()
