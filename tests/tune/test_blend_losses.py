import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import log_loss

from knnlab.tune import blend


def candidates(*chances):
    """Each candidate's (rows, 2) probabilities, from those of the second class."""
    return np.array([np.column_stack([1 - chance, chance]) for chance in chances])


def test_the_calibrated_loss_is_the_log_loss_at_the_best_sharpness():
    random = np.random.default_rng(0)
    odds = random.normal(0, 2, 1000)
    truth = (random.random(1000) < expit(odds)).astype(int)
    chances = [expit(odds / timidity) for timidity in (0.5, 1.4, 2, 5)]
    found = blend.calibrated_log_loss(blend.true_and_rival(candidates(*chances), truth))
    for chance, loss in zip(chances, found, strict=True):
        floored = logit((chance + 0.03) / 1.06)
        losses = [log_loss(truth, expit(power * floored)) for power in (1, 1.5, 2, 3)]
        assert loss == pytest.approx(min(losses))


def test_a_timid_candidate_that_is_always_right_wins_only_if_it_will_be_calibrated():
    truth = np.ones(100, int)
    outputs = blend.true_and_rival(candidates(np.full(100, 0.8), np.r_[[0.1] * 4, [1] * 96]), truth)
    assert blend.log_loss(outputs).argmin() == 1
    assert blend.calibrated_log_loss(outputs).argmin() == 0


def test_the_rival_is_the_wrong_class_that_the_candidates_favour_most():
    probabilities = np.array([[[0.5, 0.3, 0.2]], [[0.4, 0.1, 0.5]]])
    assert blend.true_and_rival(probabilities, np.array([0])).tolist() == [
        [[0.5], [0.2]],
        [[0.4], [0.5]],
    ]
