import numpy as np
import pytest
from knnlab_builtins.curves import locate
from knnlab_builtins.learned_space import learned_matrix, learned_scales, residual_scales
from knnlab_builtins.patches import slopes
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsRegressor

import knnlab

LEARNERS = [learned_scales, learned_matrix]
ROWS = np.random.default_rng(0).uniform(-1, 1, (1500, 6))
NAMES = tuple("abcdef")


def left_out_error(points, targets, noise):
    """By kriging each row from the others, one system at a time."""
    count = len(points)
    system = np.ones((count + 1, count + 1))
    system[:-1, :-1], system[-1, -1] = 1 / (1 + cdist(points, points)) + noise * np.eye(count), 0
    error = 0
    for row in range(count):
        others = np.delete(np.arange(count + 1), row)
        weights = np.linalg.solve(system[np.ix_(others, others)], system[others, row])[:-1]
        error += np.square(weights @ targets[others[:-1]] - targets[row]).sum()
    return error


def test_the_slopes_are_those_of_the_leave_one_out_error():
    random = np.random.default_rng(0)
    rows, targets = ROWS[:26, :3], random.normal(size=(26, 2)).astype(np.float32)
    knots, patches = np.array([-1, 0.2, 1, np.inf]), np.arange(26).reshape(2, 13)
    table, matrix = random.normal(size=13), random.normal(size=(3, 3)).astype(np.float32)

    def loss(flat):
        heights, further, noise = flat[:12].reshape(3, 4), flat[13:22].reshape(3, 3), flat[22]
        points = np.array([np.interp(rows[:, c], knots[:3], heights[c, :3]) for c in range(3)])
        points = points.T @ matrix @ further
        return np.log(sum(left_out_error(points[p], targets[p], noise) for p in patches))

    cells = locate(rows, np.tile(knots, 3), np.arange(0, 13, 4), np.zeros(3, bool))
    by_table, by_matrix, by_noise = slopes(patches, cells, targets, table, matrix, 0.2)
    expected = approx_fprime(np.array([*table, *np.eye(3).ravel(), 0.2]), loss)
    np.testing.assert_allclose([*by_table, *by_matrix.ravel(), by_noise], expected, atol=2e-3)


@pytest.mark.parametrize("learn", LEARNERS)
@pytest.mark.parametrize("labels", [(), "ab", "abc"])
def test_idle_columns_count_for_little(learn, labels):
    targets = np.sin(3 * ROWS[:, 0]) * ROWS[:, 1]
    if labels:
        targets = np.digitize(targets, [0, 0.3][: len(labels) - 1])
    weights = learn(ROWS, targets, labels, NAMES, 0).weights
    assert weights.max() == 1
    assert weights[2:].max() < 0.3 * weights[:2].min()


def test_a_column_is_stretched_where_the_target_changes():
    targets = np.sin(9 * ROWS[:, 0].clip(min=0)) + ROWS[:, 1]
    along = np.outer([-1, 0, 1], np.eye(6)[0])
    flat, steep = np.diff(learned_scales(ROWS, targets, (), NAMES, 0)(along)[:, 0])
    assert 0 < flat < steep / 3


def test_a_matrix_finds_a_direction_that_no_column_has():
    targets = np.sin(2 * ROWS @ [1, -1, 1, -1, 1, -1])

    def unexplained(learn):
        points = learn(ROWS[:1000], targets[:1000], (), NAMES, 0)(ROWS)
        peer = KNeighborsRegressor().fit(points[:1000], targets[:1000])
        return 1 - peer.score(points[1000:], targets[1000:])

    assert unexplained(learned_matrix) < unexplained(learned_scales) / 3


def test_residual_scales_drop_a_column_that_the_adjuster_explains():
    residuals = ROWS[:, 1] * ROWS[:, 2]
    targets = 5 * ROWS[:, 0] + residuals
    assert residual_scales(ROWS, targets, residuals, (), NAMES, 0).weights[0] < 0.2
    unadjusted = residual_scales(ROWS, targets, None, (), NAMES, 0)
    assert unadjusted.weights[0] == 1
    np.testing.assert_array_equal(
        unadjusted(ROWS), learned_scales(ROWS, targets, (), NAMES, 0)(ROWS)
    )


def test_a_row_past_the_training_range_lies_far_away():
    place = learned_scales(ROWS, ROWS[:, 0], (), NAMES, 0)
    low, high, far = place(np.outer([-1, 1, 201], np.eye(6)[0]))[:, 0]
    assert far - high == pytest.approx(100 * (high - low), rel=0.02)


@pytest.mark.parametrize("learn", LEARNERS)
@pytest.mark.parametrize("count", [2, 3, 70])
def test_degenerate_tables_give_finite_places(learn, count):
    rows = np.column_stack([np.arange(count) % 3 * 1e200, np.ones(count), np.arange(count) == 0])
    for targets in np.ones(count), np.arange(count) * 1e200:
        place = learn(rows, targets, (), "abc", 0)
        assert np.isfinite(place(rows)).all()
        assert place.weights[1] == 0
    assert learn(rows[:, 1:2], targets, (), "b", 0) is None


@pytest.mark.parametrize("learn", LEARNERS)
def test_batches_and_threads_change_nothing(learn, monkeypatch):
    given = ROWS[:500], ROWS[:500, 0] * ROWS[:500, 1], (), NAMES, 0
    together = learn(*given)(np.tile(ROWS, (10, 1)))
    monkeypatch.setenv("KNNLAB_THREADS", "1")
    np.testing.assert_array_equal(learn(*given)(ROWS[7:9]), together[7:9])


def test_a_matrix_refuses_too_many_columns():
    with pytest.raises(knnlab.UserError, match="at most 1,024 columns"):
        learned_matrix(np.eye(3, 1025), np.arange(3.0), (), ["a"] * 1025, 0)
