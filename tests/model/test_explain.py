import json

import numpy as np
import pandas as pd
import pytest
from harness import PENGUINS, command, fit, sweep, table, write
from shared_data import ROOT

import knnlab
from knnlab.plugins.discovery import load_registry


def test_rows_are_the_files_own_after_a_drop(tmp_path):
    path = write(
        tmp_path / "t.csv",
        "x,day,y\n0,2024-01-01,\n1,2024-01-02,\n2,2024-01-03,2.5\n9,2024-01-04,7\n",
    )
    model = sweep(path, test=path, k=2, split="none").model
    found = model.explain({"x": 0, "day": "2024-01-01"})
    assert [(n.row, n.values) for n in found.neighbors] == [
        (2, {"x": 2, "day": "2024-01-03"}),
        (3, {"x": 9, "day": "2024-01-04"}),
    ]


@pytest.mark.parametrize(
    ("aggregator", "weights", "arithmetic"),
    [
        ("mean", [0.25] * 4, "(10 + 40 + 20 + 30) / 4 = 25"),
        ("median", [0, 0, 0.5, 0.5], "(20 + 30) / 2 = 25"),
        (
            "distance_weighted",
            [0.48, 0.24, 0.16, 0.12],
            "0.48 × 10 + 0.24 × 40 + 0.16 × 20 + 0.12 × 30 = 21.2",
        ),
        ({"trimmed_mean": {"cut": 0.25}}, [0, 0, 0.5, 0.5], "(20 + 30) / 2 = 25"),
    ],
)
def test_weights_and_arithmetic(aggregator, weights, arithmetic):
    plugin = ROOT / "experiments" / "trimmed.py"
    found = fit([1, 2, 3, 4], [10, 40, 20, 30], k=4, aggregator=aggregator, plugins=plugin).explain(
        [[0]]
    )
    assert [n.weight for n in found.neighbors] == pytest.approx(weights)
    assert found.arithmetic == arithmetic


def test_an_aggregator_that_is_no_weighted_mean_gets_no_weights(tmp_path):
    code = "def root(near): return near.targets.prod(axis=1) ** 0.5\n"
    code += "def knnlab_register(registry): registry.aggregator(root)"
    found = fit(
        [1, 2], [4, 9], k=2, aggregator="root", plugins=write(tmp_path / "p.py", code)
    ).explain([[0]])
    assert [n.weight for n in found.neighbors] == [None, None]
    assert found.arithmetic == "root(4, 9) = 6"


def test_votes():
    rows = [1, 2, 4], ["pear", "fig", "fig"], "classification"
    assert (
        fit(*rows, k=2).explain([[0]]).arithmetic
        == "pear: 1 of 2 votes; fig: 1 of 2 votes. pear takes the tie."
    )
    found = fit(*rows, k=3, aggregator="distance_weighted").explain([[0]])
    assert found.arithmetic == "pear: 0.571; fig: 0.286 + 0.143 = 0.429. pear wins."
    assert found.probabilities == pytest.approx({"fig": 3 / 7, "pear": 4 / 7})


@pytest.mark.parametrize(
    ("distance", "share"), [("euclidean", 9 / 25), ("manhattan", 3 / 7), ("chebyshev", 0)]
)
def test_which_columns_make_up_the_distance(distance, share):
    found = fit([(3, 4), (50, 50)], [1, 2], distance=distance).explain(table([(0, 0)]))
    assert found.distance_shares == pytest.approx({"x0": share, "x1": 1 - share})


def test_every_explanation_agrees_with_its_prediction_and_the_file():
    frame = pd.read_csv(PENGUINS)
    spec = {
        "k": 6,
        "ties": "all",
        "aggregator": "distance_weighted",
        "transform": "learned_weights",
    }
    model = sweep(PENGUINS, target="body_mass_g", **spec).model
    queries = frame[::30].assign(bill_length_mm=44.44)
    for row, predicted in enumerate(model.predict(queries)):
        found = json.loads(json.dumps(model.explain(queries, row).to_dict(), allow_nan=False))
        rows, weights = zip(*((n["row"], n["weight"]) for n in found["neighbors"]), strict=True)
        assert found["prediction"] == predicted
        assert np.dot(weights, frame.body_mass_g[list(rows)]) == pytest.approx(predicted)
        assert list(found["column_weights"]) == model.features


def test_a_local_linear_vote_is_explained_by_signed_weights():
    found = fit(
        [1, 2, 3, 4],
        list("aabb"),
        "classification",
        k=4,
        aggregator={"local_linear": {"ridge": 0.01, "kernel": "rank"}},
    ).explain([[0]])
    weights = np.array([n.weight for n in found.neighbors])
    assert weights.min() < 0
    assert (weights.sum(), weights @ [1, 2, 3, 4]) == pytest.approx((1, 0), abs=0.05)
    assert found.probabilities == {"a": 1, "b": 0}


def mixed(task, rows=240, seed=0):
    random = np.random.default_rng(seed)
    x, town = random.uniform(size=(rows, 3)), random.integers(0, 3, rows)
    signal = 2 * x[:, 0] + np.sin(7 * x[:, 1] * x[:, 2]) + town / 2 + random.normal(0, 0.2, rows)
    y = np.exp(signal) if task == "regression" else np.digitize(signal, [1.5, 2.3])
    x[random.choice(rows, 9), 0] = np.nan
    return table(x, y).assign(town=np.array(["ash", "elm", "oak"])[town])


def assert_rule_9(model, queries):
    """The weights and adjusted targets give the prediction, through the stated link."""
    for row, predicted in enumerate(model.predict(queries)):
        found = json.loads(json.dumps(model.explain(queries, row).to_dict(), allow_nan=False))
        neighbours, link = found["neighbors"], " ".join(found["link"])
        weights = np.array([n["weight"] for n in neighbours])
        assert len({n["row"] for n in neighbours}) == len(neighbours)
        assert (weights.sum(), found["prediction"]) == (pytest.approx(1), predicted)
        adjusted = [n["adjusted_target"] for n in neighbours]
        if model.task == "regression":
            sums = [n["target"] + sum(n["adjustments"].values()) for n in neighbours]
            assert adjusted == pytest.approx(sums)
            if "log" in link:
                total = weights @ (np.sign(adjusted) * np.log1p(np.abs(adjusted)))
                assert np.sign(total) * np.expm1(abs(total)) == pytest.approx(predicted)
            else:
                assert weights @ adjusted == pytest.approx(predicted)
            continue
        labels = list(found["probabilities"])
        votes = [a if isinstance(a, dict) else {str(a): 1} for a in adjusted]
        totals = weights @ [[vote.get(label, 0) for label in labels] for vote in votes]
        if "negative" in link:
            totals = totals.clip(min=0) / totals.clip(min=0).sum()
        if "calibration" in link:
            totals = model.recipe.calibration(totals.clip(min=0))
        assert totals == pytest.approx(model.predict_proba(queries)[row], abs=1e-8)


AGGREGATORS = [p for p in load_registry().of_kind("aggregator") if p.built_in]


@pytest.mark.parametrize("adjust", ["none", "additive"])
@pytest.mark.parametrize("aggregator", AGGREGATORS, ids=lambda plugin: plugin.name)
def test_a_prediction_is_its_explanation(aggregator, adjust):
    for task in [aggregator.task] if aggregator.task else ["regression", "classification"]:
        for target in ["identity", "log"] if task == "regression" else [None]:
            spec = {"adjust": adjust, "aggregator": aggregator.name, "encode": {"target": target}}
            model = sweep(mixed(task), task, k=12, split="holdout", **spec).model
            assert_rule_9(model, mixed(task, 12, seed=1))


@pytest.mark.parametrize("seed", range(4))
def test_a_blends_prediction_is_its_explanation(seed, tmp_path):
    task = ["regression", "classification"][seed % 2]
    spec = {"adjust": ["none", "additive"], "transform": ["none", "learned_matrix"], "k": [4, 30]}
    spec |= {"aggregator": ["kriging", "distance_weighted"], "select": "blend"}
    spec |= [{}, {}, {"encode": {"target": "log"}}, {"calibrate": True}][seed]
    result = sweep(mixed(task, seed=seed), task, **spec)
    assert len(result.best.members) > 1
    result.model.save(tmp_path)
    assert_rule_9(knnlab.load(tmp_path), mixed(task, 12, seed=9))


def test_the_command_shows_adjustments_in_the_targets_units(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"area": random.uniform(50, 150, 400), "age": random.uniform(0, 40, 400)})
    model = sweep(frame.assign(y=2000 * frame.area - 500 * frame.age), adjust="additive").model
    found = model.explain({"area": 100, "age": 20})
    for neighbour in found.neighbors:
        area, age = 100 - neighbour.values["area"], 20 - neighbour.values["age"]
        exact = {"area": 2000 * area, "age": -500 * age}
        assert neighbour.adjustments == pytest.approx(exact, rel=0.05, abs=50)
    model.save(tmp_path)
    printed = command("explain", tmp_path, "area=100", "age=20").stdout
    assert f"{found.neighbors[0].adjustments['area']:+,.0f} for area" in printed
    assert f"The additive model alone gives {found.additive_prediction:,.0f}" in printed


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_an_adjuster_with_only_vectors_to_go_by_is_explained(task):
    x = np.random.default_rng(0).normal(size=(40, 3))
    frame = pd.DataFrame({"v": list(x), "y": (x[:, 0] > 0).astype(int)})
    model = sweep(frame, task, adjust="additive").model
    found = model.explain(frame, 3)
    assert found.prediction == model.predict(frame)[3]
    assert [neighbor.adjustments for neighbor in found.neighbors] == [{}] * 5
    if task == "regression":
        total = sum(neighbor.weight * neighbor.adjusted_target for neighbor in found.neighbors)
        assert total == pytest.approx(found.prediction)
