import re

import numpy as np
import pandas as pd
import pytest
from report.reports import MARKUP, Page, classes, figures, numbers, plugins, read_off, sweep, text
from sklearn.metrics import confusion_matrix, precision_score, recall_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

FEATURES = ["a", "b", "c"]
FRAME, TEST = numbers().assign(fold=np.arange(150) % 5), numbers(40, seed=1)
FOLDS = PredefinedSplit(FRAME.fold)
RAW = {"encode": {"numeric": "identity"}, "split": {"predefined": {"column": "fold"}}}
DISTANCES = ["euclidean", "manhattan", "chebyshev"]
WEIGHTS = {"mean": "uniform", "distance_weighted": "distance"}


def near(expected):
    """As close as the two decimals of these scores allow, or closer."""
    return pytest.approx(expected, abs=0.00501)


def peer(distance, aggregator, k):
    return KNeighborsRegressor(k, metric=distance, weights=WEIGHTS[aggregator])


def standard_error(folds):
    return np.std(folds, ddof=1, axis=-1) / 5**0.5


@pytest.fixture(scope="module")
def page():
    return Page(sweep(FRAME, TEST, k="1..6", distance=DISTANCES, aggregator=[*WEIGHTS], **RAW))


@pytest.fixture(scope="module")
def curves():
    """scikit-learn's RMSE as (ks, folds), by configuration, with the best first."""
    data = {"X": FRAME[FEATURES], "y": FRAME.y, "cv": FOLDS}
    found = {
        (d, a): -np.array(
            [
                cross_val_score(peer(d, a, k), scoring="neg_root_mean_squared_error", **data)
                for k in range(1, 7)
            ]
        )
        for d in DISTANCES
        for a in WEIGHTS
    }
    return dict(sorted(found.items(), key=lambda item: item[1].mean(axis=1).min()))


@pytest.fixture(scope="module")
def best(curves):
    """Each configuration's best k, and its folds there."""
    at = {config: curve.mean(axis=1).argmin() for config, curve in curves.items()}
    return {config: (at[config] + 1, curve[at[config]]) for config, curve in curves.items()}


@pytest.fixture(scope="module")
def winner(best):
    config, (k, _) = next(iter(best.items()))
    return peer(*config, k)


def test_the_verdict_comes_first_with_the_scores_that_scikit_learn_finds(page, best, winner):
    config, (k, folds) = next(iter(best.items()))
    assert page.root.find("body")[0] is page["verdict"]
    assert text(page["verdict"].find("h1")) == f"Winner {' '.join(config)}, k = {k}"
    missed = winner.fit(FRAME[FEATURES], FRAME.y).predict(TEST[FEATURES]) - TEST.y
    y = FRAME.y.to_numpy()
    blind = min(
        np.mean([np.sqrt(np.mean((y[held] - rule(y[rest])) ** 2)) for rest, held in FOLDS.split()])
        for rule in (np.mean, np.median)
    )
    expected = page.result.expected["rmse"], page.result.expected_se["rmse"]
    assert list(page.tiles().items()) == [
        ("expected rmse", near(expected)),
        ("test rmse", near([np.sqrt(np.mean(missed**2))])),
        ("baseline rmse", near([blind])),
    ]
    assert figures(text(page["verdict"].find(".//dl")))[-2:] == near([36, folds.mean()])
    lower, upper = page.result.intervals.around(missed + TEST.y, 0.9)
    covered = np.mean((lower <= TEST.y) & (upper >= TEST.y))
    assert f"The 90% intervals hold {covered:.0%} of them." in page.text("verdict")
    assert "The winner clearly beats it." in page.text("verdict")


def test_on_noise_the_baseline_is_not_called_beaten():
    frame = numbers().assign(y=np.random.default_rng(1).normal(size=150))
    page = Page(sweep(frame, k="1..30", distance=DISTANCES))
    assert "The winner does not clearly beat it." in page.text("verdict")


def test_the_leaderboard_pairs_each_configuration_with_the_winner(page, best):
    rows, (_, won) = page.table("leaderboard"), next(iter(best.values()))
    assert [tuple(row["configuration"].split()) for row in rows] == list(best)
    for row, (k, folds) in list(zip(rows, best.values(), strict=True))[1:]:
        gap, error = (folds - won).mean(), standard_error(folds - won)
        assert row["k"] == str(k)
        assert figures(row["cv rmse"]) == near([folds.mean(), standard_error(folds)])
        assert figures(row["against the winner"]) == near([gap, error])
        assert row[4] == ("worse" if gap > 2 * error else "level")
        named = f"{row['configuration']}, k = {k}" in page.text("verdict")
        assert named == (row[4] == "level")
    assert {row[4] for row in rows} == {"winner", "level", "worse"}


def test_a_choice_is_worth_its_change_with_all_else_the_same(page, best):
    scores = {config: folds.mean() for config, (_, folds) in best.items()}
    distance, aggregator = next(iter(best))
    rows = {row["value"]: row for row in page.table("choices")}
    assert set(rows) == {*DISTANCES, *WEIGHTS}
    for other in set(DISTANCES) - {distance}:
        changes = {a: scores[other, a] - scores[distance, a] for a in WEIGHTS}
        assert figures(rows[other]["change"])[0] == near(changes[aggregator])
        assert figures(rows[other]["on average"]) == near([np.mean([*changes.values()])])
        assert rows[other]["better in"] == f"{sum(c < 0 for c in changes.values())} of 2"
        assert figures(rows[other]["best rmse"]) == near([min(scores[other, a] for a in WEIGHTS)])


def test_curves_and_the_band_read_true_against_their_own_ticks(page, curves):
    for place, curve in enumerate(curves.values()):
        ks, scores = read_off(page["curves"], f"line c{place}")
        assert ks == pytest.approx(range(1, 7), abs=0.01)
        assert scores == pytest.approx(curve.mean(axis=1), abs=0.01)
    curve = next(iter(curves.values()))
    mean, error = curve.mean(axis=1), standard_error(curve)
    outline = [*(mean - error), *(mean + error)[::-1]]
    assert read_off(page["curves"], "band c0")[1] == pytest.approx(outline, abs=0.01)


def test_predictions_are_drawn_against_actual_values(page, winner):
    predicted = cross_val_predict(winner, FRAME[FEATURES], FRAME.y, cv=FOLDS)
    scatter, histogram = page["fit"].iter("figure")
    xs, ys = read_off(scatter, "cloud c0")
    assert len(xs) == len(FRAME)
    apart = np.hypot(xs[:, None] - FRAME.y.to_numpy(), ys[:, None] - predicted)
    assert apart.min(axis=0).max() < 0.05
    errors = predicted - FRAME.y
    half, most = np.quantile(np.abs(errors), [0.5, 0.9], method="inverted_cdf")
    stated = figures(text(histogram.find("figcaption")))
    assert stated[:4] == pytest.approx([half, 90, most, abs(errors.mean())], abs=0.05)
    assert ("too high" in text(histogram.find("figcaption"))) == (errors.mean() > 0)
    assert sum(figures(hint.text)[0] for hint in histogram.iter("title")) == len(FRAME)


def test_the_worst_misses_come_with_their_true_neighbours(page, winner):
    errors = np.abs(cross_val_predict(winner, FRAME[FEATURES], FRAME.y, cv=FOLDS) - FRAME.y)
    for place, row in enumerate(errors.nlargest(10).index):
        others = FRAME[FRAME.fold != FRAME.fold[row]]
        search = NearestNeighbors(n_neighbors=min(winner.n_neighbors, 5), metric=winner.metric)
        [distances], [found] = search.fit(others[FEATURES]).kneighbors(FRAME.loc[[row], FEATURES])
        shown = page.table("misses", place)
        rows = [row, *others.index[found]]
        assert [line["row"] for line in shown] == [f"the frame, row {i}" for i in rows]
        assert [figures(line["y"])[0] for line in shown] == near(FRAME.y[rows].tolist())
        assert [float(line["distance"]) for line in shown[1:]] == near(distances)


@pytest.mark.parametrize("header", ["y,size,price", "Y,SIZE,Price", None])
def test_misses_show_file_lines_and_typed_values(tmp_path, header):
    lines = ["price,size,y", "$9.00,9,", *(f"${i}.50,{i}.10,{i}.5" for i in range(8))]
    (tmp_path / "train.csv").write_text("\n".join(lines))
    rows = (
        ["99.50,2.00,$2.40", "4.5,4.10,$4.50"] if header else ["$2.40,2.00,99.50", "$4.50,4.1,4.5"]
    )
    (tmp_path / "test.csv").write_text("\n".join([header, *rows] if header else rows))
    data = {"path": tmp_path / "train.csv", "test": tmp_path / "test.csv", "target": "y"}
    shown = Page(sweep(data=data, split="none", k=1, report={"rows": True})).table("misses")
    assert [[line[key] for key in ("row", "y", "price", "size")] for line in shown] == [
        [f"test.csv:{2 if header else 1}", "99.50", "2.4", "2"],
        ["train.csv:5", "2.50", "2.5", "2.1"],
    ]


def test_the_confusion_matrix_of_26_classes_is_scikit_learns():
    labels = list("ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    frame = classes(labels, 520).assign(fold=np.arange(520) % 5)
    page = Page(sweep(frame, k=3, vote_ties="lowest", **RAW))
    features, folds = frame.filter(like="x"), PredefinedSplit(frame.fold)
    predicted = cross_val_predict(KNeighborsClassifier(3), features, frame.y, cv=folds)
    rows, expected = page.table("fit"), confusion_matrix(frame.y, predicted)
    assert [[int(row[c].replace("·", "0")) for c in labels] for row in rows] == expected.tolist()
    for name, score in ("recall", recall_score), ("precision", precision_score):
        shares = 100 * score(frame.y, predicted, average=None)
        assert [figures(row[name])[0] for row in rows] == pytest.approx(shares, abs=0.0501)
    commonest = np.sort(expected[~np.eye(26, dtype=bool)])[::-1][:10]
    assert [int(row["rows"]) for row in page.table("fit", 1)] == commonest.tolist()
    assert page["curves"] is None


def test_each_confusion_gets_its_turn_among_the_misses():
    train = pd.DataFrame({"a": [0, 1, 2, 100, 101, 102], "y": list("pppqqq")})
    test = pd.DataFrame({"a": [*np.linspace(1, 9, 12), 150], "y": [*"q" * 12, "p"]})
    page = Page(sweep(train, test, split="none", k=3))
    assert [text(summary) for summary in page["misses"].iter("summary")][:3] == [
        "test: the frame, row 0 is q, predicted p (0.0% for its true class)",
        "test: the frame, row 12 is p, predicted q (0.0% for its true class)",
        "test: the frame, row 1 is q, predicted p (0.0% for its true class)",
    ]


def test_a_thousand_classes_and_800_columns_make_a_small_page():
    frame = classes([f"c{i}" for i in range(1000)], 2000, 800).assign(y=lambda f: sorted(f.y))
    page = Page(sweep(frame, k=1, split="holdout", report={"rows": True}))
    assert len(page.html) < 500_000
    assert "The hardest of 1,000 classes" in page.text("fit")
    assert len(page.table("importance")) <= 100
    assert "The 30 most important of 800 columns." in page.text("misses")


def test_every_validation_row_is_shown(page):
    assert "The winner on 150 validation rows" in page.text("fit")


def test_without_a_standard_error_nothing_is_called_level_or_worse():
    page = Page(sweep(numbers(12), split="leave_one_out", k="1..3", distance=DISTANCES))
    assert "no telling whether its lead is real" in page.text("verdict")
    assert [row[4] for row in page.table("leaderboard")] == ["winner", "unknown", "unknown"]
    assert "±" not in page.text("verdict") + page.text("leaderboard")
    assert page.tiles()["expected rmse"] == []


def test_a_choice_on_the_test_table_is_allowed_for():
    page = Page(sweep(numbers(), TEST, split="none", k="1..3"))
    assert list(page.tiles()) == ["expected rmse", "baseline rmse"]
    assert "on the test rows that chose it" in page.text("verdict")
    assert page.table("misses")[0]["row"].startswith("test: ")


def test_undefined_scores_failures_and_notices_are_shown_for_what_they_are(tmp_path):
    result = sweep(
        numbers().assign(y=lambda frame: frame.y.round()),
        data={"target": "y", "task": "regression"},
        plugins=plugins(tmp_path),
        k=[1, 3, 5],
        distance=DISTANCES,
        aggregator=["mean", "median", "broken"],
        scorers="patchy",
        report={"rows": True},
    )
    page = Page(result)
    assert not re.search(r"\b(nan|inf)\b", page.html)
    assert read_off(page["curves"], "line c0")[0] == pytest.approx([3, 5], abs=0.01)
    assert "no score at any k: 3 configurations" in page.text("leaderboard")
    assert [text(item) for item in page["failures"].iter("li")] == [
        f"{d} broken" for d in DISTANCES
    ]
    assert "ValueError: </pre><script>alert(1)</script>" in page.text("failures")
    assert {text(item) for item in page["notices"].iter("li")} == set(result.notices) != set()


def test_a_perfect_winner_has_no_misses():
    frame = pd.DataFrame({"a": [0.0, 1.0] * 20, "y": [0.5, 2.5] * 20})
    page = Page(sweep(frame, k="1..3", distance=DISTANCES))
    assert page["misses"] is None
    assert {figures(row["cv rmse"])[0] for row in page.table("leaderboard")} == {0}
    assert not re.search(r"\b(nan|inf)\b", page.html)


@pytest.mark.parametrize("markup", MARKUP)
def test_users_text_changes_no_tag_or_attribute(tmp_path, markup):
    def report(word):
        frame = classes([f"1{word}", f"2{word}{'long' * 50}"], 60)
        frame = frame.assign(x2=np.where(frame.x2 > 0, f"1{word}", f"2{word}"))
        frame.loc[0, "x1"] = np.nan
        frame.columns = ["x0", f"1{word}", f"2{word}", f"3{word}"]
        encode = {"columns": {f"1{word}": ["min_max", "z_score"]}}
        data = {"target": f"3{word}"}
        spec = {"plugins": plugins(tmp_path), "transform": "by_place", "report": {"rows": True}}
        return Page(sweep(frame, name=word, data=data, encode=encode, k="1..3", **spec))

    def vocabulary(page):
        return {(node.tag, name) for node in page.root.iter() for name in ("", *node.attrib)}

    page = report(markup)
    assert vocabulary(page) == vocabulary(report("plain"))
    assert page.root.find(".//title").text == f"{markup} · knnlab report"
    for part in "verdict", "notices", "importance", "fit", "misses":
        assert markup in page.text(part)


def test_the_page_has_no_script_and_refers_to_nothing(page):
    assert not re.search(r"<script|<link|href=|src=|url\(|@import|https?:", page.html)


def test_a_clear_win_and_a_crowd_of_rivals_are_both_said():
    clear = Page(sweep(numbers(600), k=10, distance=["euclidean", "hamming"]))
    assert "Every other configuration is clearly worse." in clear.text("verdict")
    alike = {"numeric": {"divide_by": {"constant": list(range(1, 261))}}}
    crowd = Page(sweep(numbers(60), k="1..2", encode=alike, select="one_se"))
    assert len(crowd.table("leaderboard")) == 250
    assert "These are the first 250 of 260." in crowd.text("leaderboard")
    assert "The chosen k is the largest within one standard error" in crowd.text("leaderboard")
    assert "and 255 more" in crowd.text("verdict")
