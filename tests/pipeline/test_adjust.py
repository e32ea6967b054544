import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import knnlab


@pytest.mark.parametrize("aggregator", ["distance_weighted", "kriging"])
def test_neighbours_move_the_log_odds_by_one_damped_newton_step(aggregator):
    random = np.random.default_rng(0)
    rows = random.normal(size=(200, 2))
    codes = np.digitize(rows[:, 0] * rows[:, 1] + rows[:, 0], [-0.3, 0.3])
    frame = pd.DataFrame({"a": rows[:, 0], "b": rows[:, 1], "y": np.array(list("xyz"))[codes]})
    spec = {"data": {"target": "y"}, "aggregator": aggregator, "k": 20}
    plain = knnlab.run(spec, data=frame, track=False).model
    adjusted = knnlab.run(spec | {"adjust": "additive"}, data=frame, track=False).model
    query, g = {"a": 0.1, "b": -0.4}, adjusted.lead.adjustment.fitted.total

    neighbours = plain.explain(query).neighbors
    at, weights = [n.row for n in neighbours], np.array([n.weight for n in neighbours])
    p = expit(g(rows[at]))
    slope = weights @ (np.eye(3)[codes[at]] - p)
    curvature = np.average(p * (1 - p), axis=0, weights=np.abs(weights))
    moved = expit(g(np.array([[0.1, -0.4]])) + slope / (curvature + 0.03))
    np.testing.assert_allclose(adjusted.predict_proba(query), moved / moved.sum())
