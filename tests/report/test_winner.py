"""Winners that are blended, adjusted, calibrated or given a threshold, and other learners."""

import re

import numpy as np
import pandas as pd
import pytest
from report.reports import Page, churners, classes, figures, houses, read_off, sweep, text
from sklearn.calibration import calibration_curve
from sklearn.metrics import average_precision_score, precision_recall_curve
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import knnlab

BY_FOLD = {"split": {"predefined": {"column": "fold"}}}
RAW = {"encode": {"numeric": "identity"}, **BY_FOLD}
GRID = {"k": [5, 20], "distance": ["euclidean", "manhattan"], "adjust": ["none", "additive"]}


def with_folds(frame):
    return frame.assign(fold=np.arange(len(frame)) % 5)


def peer_probabilities(frame, k):
    features, folds = frame.drop(columns=["y", "fold"]), PredefinedSplit(frame.fold)
    peer = KNeighborsClassifier(k)
    return cross_val_predict(peer, features, frame.y, cv=folds, method="predict_proba")


@pytest.fixture(scope="module")
def blend():
    spec = {"select": "blend", "calibrate": True, "threshold": "f1", "scorers": ["log_loss", "f1"]}
    return Page(sweep(churners(), baselines=["linear"], **GRID, **spec))


def test_a_blend_shows_its_members_calibration_and_threshold(blend):
    result = blend.result
    assert len(result.best.members) > 1
    for row, member in zip(blend.table("winner"), result.best.members, strict=True):
        assert member["config"]["distance"] in row["member"]
        assert ("additive" in row["member"]) == (member["config"]["adjust"] == "additive")
        assert int(row["k"]) == member["k"]
        assert figures(row["weight"]) == pytest.approx([100 * member["weight"]], abs=0.051)
    assert "calibrated on out-of-fold predictions" in blend.text("winner")
    threshold = f"{result.recipe.threshold:.3g}"
    assert f"of {threshold}. That threshold was tuned for f1." in blend.text("winner")
    assert f"the threshold of {threshold}" in blend.text("probabilities")


def test_a_blend_leads_the_leaderboard_and_has_no_curve_or_choices_of_its_own(blend):
    first, *swept = blend.table("leaderboard")
    assert first["configuration"].startswith("blend of") and first["k"] == "–"
    legend = [text(entry) for entry in blend["curves"].iter("li")]
    assert legend[:5] == [f"{row['configuration']} k = {row['k']}" for row in swept] + [
        "the winner"
    ]
    keys = [row[0].get("class") for row in blend["leaderboard"].find(".//tbody")]
    assert keys == ["key", "key c0", "key c1", "key c2", "key c3"]
    best, *others = (row.score for row in blend.result.leaderboard[1:])
    for row in blend.table("choices"):
        if row[3] != "best":
            assert min(abs(best + figures(row["change"])[0] - np.array(others))) < 1e-4


def test_every_heading_names_the_positive_class(blend):
    headings = [text(node) for node in blend.root.iter() if node.tag in ("h1", "h2")]
    assert len(headings) > 8
    assert all(heading.endswith("positive: left") for heading in headings)
    assert "positive" not in Page(sweep(classes(list("abc")), k=3)).text("verdict")


def test_every_scorer_and_learner_stands_beside_the_expected_score(blend):
    result = blend.result
    shown = {row["scorer"]: figures(row["expected"])[0] for row in blend.table("scores")}
    assert shown == pytest.approx(result.expected, abs=1e-4)
    shown = {row["learner"]: figures(row["log_loss"])[0] for row in blend.table("learners")}
    wanted = {"the winner": result.expected["log_loss"], "linear": result.learners[0].score}
    assert shown == pytest.approx(wanted, abs=1e-4)


def test_a_learner_that_beats_the_winner_is_called_better():
    frame = houses().assign(y=lambda frame: frame.area - frame.age + frame.y / 1e7)
    page = Page(sweep(frame, k=5, baselines=["linear"]))
    assert page.table("learners")[1][2] == "better"


@pytest.mark.parametrize("scorer", ["accuracy", "log_loss"])  # only the second keeps probabilities
def test_precision_recall_and_calibration_are_scikit_learns(scorer):
    frame = with_folds(churners())
    page = Page(sweep(frame, k=9, scorers=scorer, **RAW))
    given, truth = peer_probabilities(frame, 9)[:, 0], frame.y == "left"
    curve, calibration = page["probabilities"].iter("figure")
    assert f"average precision is {average_precision_score(truth, given):.3f}" in text(curve)
    precision, recall, _ = precision_recall_curve(truth, given)
    xs, ys = read_off(curve, "line c0")
    for x, y in zip(xs[1::2], ys[1::2], strict=True):
        assert np.hypot(x - 100 * recall, y - 100 * precision).min() < 0.02

    observed, promised = calibration_curve(truth, given, n_bins=10)
    xs, ys = read_off(calibration, "dot small c0")
    assert xs[:4] == pytest.approx(100 * promised[:4], abs=0.02)  # higher tenths may be joined
    assert ys[:4] == pytest.approx(100 * observed[:4], abs=0.02)
    sizes = [figures(hint.text)[0] for hint in calibration.iter("title")]
    assert sum(sizes) == len(frame) and min(sizes) >= 20


def test_the_threshold_is_marked_where_it_puts_precision_and_recall():
    frame = with_folds(churners())
    page = Page(sweep(frame, k=9, threshold=0.3, **RAW))
    called, truth = peer_probabilities(frame, 9)[:, 0] >= 0.3, frame.y == "left"
    [recall], [precision] = read_off(page["probabilities"].find(".//figure"), "dot large c1")
    assert recall == pytest.approx(100 * called[truth].mean(), abs=0.02)
    assert precision == pytest.approx(100 * truth[called].mean(), abs=0.02)


def test_many_classes_are_calibrated_by_the_predicted_one():
    frame = with_folds(classes(list("abcd")))
    page = Page(sweep(frame, k=7, vote_ties="lowest", **RAW))
    given = peer_probabilities(frame, 7)
    [chart] = page["probabilities"].iter("figure")
    sizes = [figures(hint.text)[0] for hint in chart.iter("title")]
    means = [np.average(side, weights=sizes) / 100 for side in read_off(chart, "dot small c0")]
    right = given.argmax(axis=1) == pd.factorize(frame.y, sort=True)[0]
    assert means == pytest.approx([given.max(axis=1).mean(), right.mean()], abs=2e-4)


@pytest.mark.parametrize("target", ["identity", "log"])
@pytest.mark.parametrize("split", ["kfold", "leave_one_out"])
def test_adjusted_neighbours_add_up_to_the_miss_in_the_targets_units(target, split):
    frame = houses(400 if split == "kfold" else 60)
    page = Page(sweep(frame, k=4, adjust="additive", encode={"target": target}, split=split))
    for place, summary in enumerate(page["misses"].iter("summary")):
        _, *neighbours = page.table("misses", place)
        adjusted = np.array([figures(row["adjusted"])[0] for row in neighbours])
        for row, total in zip(neighbours, adjusted, strict=True):
            assert re.fullmatch(
                r"([+−][\d,.]+ for (area|age|east|north|the rest)(; )?)+", row["adjustments"]
            )
            assert figures(row["y"])[0] + sum(figures(row["adjustments"])) == pytest.approx(
                total, abs=4
            )
        mean = np.exp(np.log(adjusted).mean()) if target == "log" else adjusted.mean()
        assert figures(text(summary))[2] == pytest.approx(mean, abs=2)


def test_the_additive_model_alone_is_scored_on_rows_that_it_has_not_seen():
    frame = with_folds(houses())
    page = Page(sweep(frame, k=5, adjust="additive", **BY_FOLD))
    errors = []
    for _, held in frame.groupby("fold"):
        rest = frame.drop(index=held.index, columns="fold")
        model = sweep(rest, k=5, adjust="additive").model
        rows = held.drop(columns=["y", "fold"])
        alone = [model.explain(rows.iloc[[i]]).additive_prediction for i in range(len(rows))]
        errors.append(np.sqrt(np.mean((alone - held.y) ** 2)))
    shown, winner, gain, _ = figures(page.text("additive"))
    assert shown == pytest.approx(np.mean(errors), rel=0.02)
    assert winner == pytest.approx(page.result.best.cv["rmse"], abs=0.51)
    assert gain == pytest.approx(shown - winner, abs=1.01)
    assert "better by" in page.text("additive")
    assert Page(sweep(frame, k=5, **BY_FOLD))["additive"] is None


def test_a_date_is_missed_as_a_date():
    frame = houses(80).assign(y=lambda f: pd.to_datetime(f.y // 100, unit="D"))
    page = Page(knnlab.run({"data": {"target": "y"}, "k": 3}, data=frame, track=False))
    shown = page.table("misses")[0]
    assert shown["y"] == str(frame.y[int(shown["row"].split()[-1])].date())


def test_a_calibration_on_noise_is_called_weak():
    frame = churners()
    frame["y"] = np.random.default_rng(0).permutation(frame.y.to_numpy())
    page = Page(sweep(frame, k=9, calibrate=True, threshold=0.3))
    share = f"{1 - page.result.recipe.calibration.trust:.0%}"
    assert f"The evidence is weak, so the class shares make up {share}" in page.text("winner")
    assert "of 0.3. That threshold is the spec’s." in page.text("winner")
