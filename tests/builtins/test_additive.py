import numpy as np
import pytest
from knnlab_builtins.additive import additive
from scipy.special import expit, softmax
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression
from sklearn.metrics import log_loss


def table(count, seed=0):
    """Two numbers, a category and an idle number; and the true effect of each."""
    random = np.random.default_rng(seed)
    codes = random.integers(4, size=count)
    rows = np.column_stack([*random.uniform(-2, 2, (2, count)), codes, random.normal(size=count)])
    levels = np.array([0.0, 1, -1, 2])[codes]
    return rows, np.column_stack([np.sin(2 * rows[:, 0]), rows[:, 1], levels, np.zeros(count)])


def test_it_recovers_each_columns_effect():
    (rows, effects), (new, expected) = table(3000), table(500, seed=1)
    targets = 100 + effects.sum(axis=1) + np.random.default_rng(2).normal(0, 0.3, 3000)
    model = additive(rows, targets, (), [0, 0, 4, 0])
    assert (model(new) - expected).std(axis=0).max() < 0.04
    assert model.total(rows).mean() == pytest.approx(targets.mean())
    np.testing.assert_allclose(model(new).sum(axis=1), model.total(new))


def test_levels_are_shrunk_as_by_scikit_learns_evidence_maximisation():
    random = np.random.default_rng(0)
    codes = random.integers(80, size=400)
    targets = random.normal(0, 0.5, 80)[codes] + random.normal(size=400)
    expected = BayesianRidge().fit(np.eye(80)[codes], targets).predict(np.eye(80))
    model = additive(codes[:, None].astype(float), targets, (), [80])
    np.testing.assert_allclose(model.total(np.arange(80.0)[:, None]), expected, atol=0.02)


def test_it_tells_correlated_columns_apart():
    random = np.random.default_rng(0)
    rows = random.uniform(size=(2000, 1)) + random.uniform(0, 0.1, (2000, 3))
    targets = rows @ [10, -10, 1] + random.normal(0, 0.1, 2000)
    line = LinearRegression().fit(rows, targets).predict(rows)
    assert (additive(rows, targets, (), [0] * 3).total(rows) - line).std() < 0.04


@pytest.mark.parametrize("offset", [0, -6])
def test_two_classes_get_their_log_odds_even_if_one_is_rare(offset):
    rows, effects = table(8000)
    truth = expit(effects.sum(axis=1) + offset)
    codes = (np.random.default_rng(1).random(8000) < truth).astype(int)
    odds = additive(rows, codes, ("no", "yes"), [0, 0, 4, 0]).total(rows)
    np.testing.assert_array_equal(odds[:, 0], -odds[:, 1])
    assert np.abs(expit(odds[:, 1]) - truth).mean() < 0.02


def test_many_classes_score_as_well_as_logistic_regression():
    random = np.random.default_rng(0)
    rows = random.normal(size=(3000, 3))
    codes = (softmax(rows, axis=1).cumsum(axis=1) < random.random((3000, 1))).sum(axis=1)
    model = additive(rows[:2000], codes[:2000], "abc", [0] * 3)
    assert model(rows[:7]).shape == (7, 3, 3)
    shares = expit(model.total(rows[2000:]))
    peer = LogisticRegression().fit(rows[:2000], codes[:2000]).predict_proba(rows[2000:])
    loss = log_loss(codes[2000:], shares / shares.sum(axis=1, keepdims=True))
    assert loss == pytest.approx(log_loss(codes[2000:], peer), rel=0.01)


def test_a_gap_has_an_effect_of_its_own():
    column = np.random.default_rng(0).uniform(size=500)
    column[::5] = np.nan
    model = additive(column[:, None], np.nan_to_num(column, nan=7), (), [0])
    assert model.total(np.array([[np.nan], [0.5]])) == pytest.approx([7, 0.5], abs=0.01)


def test_what_training_never_saw_gets_a_middling_effect_and_curves_end_flat():
    rows, effects = table(2000)
    model = additive(rows, effects.sum(axis=1), (), [0, 0, 4, 0])
    new = np.array([[0, np.nan, 99, 0], [0, 1e300, np.nan, 0], [0, rows[:, 1].max(), 4, 0]])
    found, means = model(new), model(rows).mean(axis=0)
    assert found[0, 1] == pytest.approx(means[1])
    assert found[:, 2] == pytest.approx([means[2]] * 3, abs=0.1)
    assert found[1, 1] == found[2, 1]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_units_change_nothing(scale):
    rows, effects = table(300)
    targets = effects.sum(axis=1) + np.random.default_rng(1).normal(size=300)
    scaled = rows * [scale, 1, 1, 1]
    found = additive(scaled, targets * scale, (), [0, 0, 4, 0]).total(scaled) / scale
    np.testing.assert_allclose(found, additive(rows, targets, (), [0, 0, 4, 0]).total(rows), 1e-4)


@pytest.mark.parametrize("count", [1, 2, 30])
def test_degenerate_tables_give_finite_effects(count):
    rows = np.column_stack([np.arange(count), np.ones(count), np.full((count, 2), np.nan)])
    categories = [0, 0, 0, 3]
    assert additive(rows, np.full(count, 5.0), (), categories).total(rows) == pytest.approx(5)
    for labels in "ab", "abc":
        odds = additive(rows, np.zeros(count, int), labels, categories).total(rows)
        assert np.isfinite(odds).all()
        assert not odds.argmax(axis=1).any()
    assert additive(rows[:, :0], rows[:, 0], (), []).total(rows[:, :0]).shape == (count,)


def test_batches_and_threads_change_nothing(monkeypatch):
    rows, effects = table(15_000)
    given = rows[:900], np.digitize(effects[:900].sum(axis=1), [0, 1]), "abc", [0, 0, 4, 0]
    together = additive(*given).total(rows)
    monkeypatch.setenv("KNNLAB_THREADS", "1")
    np.testing.assert_array_equal(additive(*given).total(rows[7:9]), together[7:9])
