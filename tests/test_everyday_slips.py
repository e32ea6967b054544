"""Files and calls as people really make them, from the table through to the prediction."""

import io

import numpy as np
import pandas as pd
import pytest
from harness import PENGUINS, PLAIN, command, said, scores, sweep, table, write

import knnlab
from knnlab import UserError
from knnlab.model import saved
from knnlab.sklearn import KNNClassifier
from knnlab.spec.experiment import read_experiment

ROWS = [(f"g{i % 3}", 20 + i * 7 % 31, 100 + i * 13 % 47 + 0.5) for i in range(60)]
BODY = "".join(f"{g},{a},{y}\n" for g, a, y in ROWS)
A, Y = (sum(row[i] for row in ROWS) for i in (1, 2))


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("", f"Total,{A},{Y}\nSource: sales,,\n"),
        ("", f"Average,{A / 60:.2f},{Y / 60:.2f}\nTotal,{A},{Y}\n"),
        ("", f"Overall total,,{Y}\n"),
        ("", f",{A},{Y}\n"),
        ("", f"Итого,,{Y}\n"),
        (",m²,GBP\n", ""),
        (",,GBP\n", ""),
    ],
)
def test_units_and_summaries_are_no_rows(tmp_path, above, below):
    clean = sweep(write(tmp_path / "clean.csv", "g,a,y\n" + BODY))
    result = sweep(write(tmp_path / "t.csv", "g,a,y\n" + above + BODY + below))
    assert scores(result) == scores(clean)
    assert said(result, "left out")


@pytest.mark.parametrize("last", ["g0,9000,99000", "total,30,120", f"g1,{A},120"])
def test_an_unusual_last_row_is_still_a_row(tmp_path, last):
    assert len(sweep(write(tmp_path / "t.csv", f"g,a,y\n{BODY}{last}\n")).plan.train) == 61


def test_the_training_files_cuts_take_no_rows_from_a_clean_file(tmp_path):
    def export(name, body):
        return write(tmp_path / name, f"Sales\nMarch\ng,a,y\n{body}checked\nby me\n")

    loader = {"csv": {"skip": 2, "footer": 2}}
    model = sweep(export("t.csv", BODY), data={"loader": loader}).model
    expected = model.predict({"g": ["g0"] * 4, "a": [21, 30, 40, 50]}).tolist()
    clean = write(tmp_path / "new.csv", "a,g\n21,g0\n30,g0\n40,g0\n50,g0\n")
    assert model.predict(clean).tolist() == expected
    assert (
        model.predict(export("same.csv", "g0,21,\ng0,30,\ng0,40,\ng0,50,\n")).tolist() == expected
    )


def test_a_csv_is_predicted_whatever_the_training_loader(tmp_path):
    frame = table(range(20), np.arange(20) / 4)
    frame.to_excel(tmp_path / "t.xlsx", index=False, sheet_name="rows")
    model = sweep(tmp_path / "t.xlsx", data={"loader": {"xlsx": {"sheet": "rows"}}}, k=1).model
    assert model.predict(write(tmp_path / "new.csv", "x0\n6\n")) == [1.5]


def test_an_unused_column_does_not_set_the_decimal_mark(tmp_path):
    rows = "".join(f'{i + 1}.125,"1,{i % 3}",{i}\n' for i in range(30))
    path = write(tmp_path / "t.csv", "a,picks,y\n" + rows)
    model = sweep(path, data={"drop": "picks"}, k=1).model
    assert model.explain(write(tmp_path / "n.csv", 'a,note\n2.125,"1,2"\n')).values == {"a": 2.125}
    assert model.predict([[2.125]]) == [1]
    with pytest.raises(UserError, match=r"the point of '1\.125'"):
        sweep(path)


def test_every_bad_column_is_named_at_once(tmp_path):
    path = write(tmp_path / "t.csv", "a,b,y\n" + "1.5,2.5,3.5\n" * 30 + "POA,1,1\n1,tbc,n/a\n")
    with pytest.raises(UserError, match=r"(?s)t\.csv:32: 'POA'.*t\.csv:33: 'tbc'"):
        sweep(path)
    mended = sweep(path, data={"loader": {"csv": {"missing": ["POA", "tbc"]}}})
    assert len(mended.plan.train) == 31


def test_init_gets_past_a_stray_word(tmp_path):
    write(tmp_path / "t.csv", f"g,a,y\n{BODY}g0,POA,120\n")
    init = "init", "t.csv", "--target", "y"
    assert "--loader" in command(*init, cwd=tmp_path, status=2).stderr
    command(*init, "--loader", "{csv: {missing: [POA]}}", cwd=tmp_path)
    assert "61 rows" in command("run", "t.yaml", "--dry-run", cwd=tmp_path).stdout


def test_features_come_in_the_order_that_the_spec_gives():
    frame = pd.DataFrame({"lon": [-110, -111] * 5, "lat": [40, 41] * 5, "y": [0.5, 1] * 5})
    spec = {"distance": "haversine", "encode": PLAIN, "k": 1}
    model = sweep(frame, data={"features": ["lat", "lon"]}, **spec).model
    assert model.explain({"lat": 39, "lon": -110}).neighbors[0].distance == pytest.approx(
        111.195, abs=1e-3
    )


def test_an_estimator_breaks_ties_as_a_sweeps_model_does():
    frame = pd.read_csv(PENGUINS).dropna()[["island", "sex", "year", "species"]]
    features = frame.drop(columns="species")
    estimator = KNNClassifier().fit(features, frame.species)
    assert estimator.model_.predict_frame(features).equals(
        sweep(frame, target="species").model.predict_frame(features)
    )


def test_a_date_target_is_predicted_as_a_date():
    frame = table(range(20), [f"2024-03-{day + 1:02}" for day in range(20)])
    model = sweep(frame, k=2).model
    assert model.predict([[0.5]]) == [np.datetime64("2024-03-01T12:00:00")]
    assert model.explain([[0.5]]).prediction == "2024-03-01T12:00:00"


def test_predict_takes_a_loader(tmp_path):
    frame = pd.DataFrame({"day": ["2024-02-03", "2024-03-02"] * 5, "y": ["feb", "mar"] * 5})
    saved.save(sweep(frame, k=1).model, tmp_path)
    new = write(tmp_path / "new.csv", "day\n03/02/2024\n")
    assert "`dates`" in command("predict", tmp_path, new, status=2).stderr
    done = command("predict", tmp_path, new, "--loader", "{csv: {dates: day_first}}")
    assert pd.read_csv(io.StringIO(done.stdout)).prediction.tolist() == ["feb"]


def test_settings_without_effect_are_pointed_out():
    frame = pd.read_csv(PENGUINS)
    weights = {"column_weights": {"weights": {"year": 9}}}
    data = {"loader": {"csv": {"missing": -999}}, "relabel": {"adelie": "A"}}
    result = sweep(frame, target="species", data=data, distance="gower", transform=weights)
    assert said(result, "are for files")
    assert said(result, "no class 'adelie'. Did you mean 'Adelie'?")
    assert said(result, "undoes any scaling")


def test_python_values_in_a_dict_spec_and_a_row_of_a_frame():
    frame = table(np.arange(30) % 3, np.arange(30) % 3 == 0).assign(c="z")
    encode = {"columns": {"x0": {"equal_interval": {"order": [0, 1, 2]}}}}
    result = sweep(frame, encode=encode, scorers={"f1": {"positive": True}})
    assert result.best.cv == {"f1": 1}
    assert result.model.predict(frame.iloc[0]).tolist() == [True]
    for slip in lambda: knnlab.run(frame), lambda: knnlab.load(result.model_uri):
        with pytest.raises(UserError):
            slip()


def test_a_forgotten_abs_is_caught_and_rounding_below_zero_is_not():
    with pytest.raises(knnlab.PluginError, match="negative"):
        knnlab.nearest([[0], [3], [9]], [[0]], 2, lambda a, b: a[0] - b[0])
    distances, _ = knnlab.nearest([[0], [3]], [[0]], 1, lambda a, b: abs(a[0] - b[0]) - 1e-16)
    assert distances.tolist() == [[0]]


def test_set_takes_a_column_name_with_a_dot():
    experiment = read_experiment({"data": {"target": "y"}}, ["encode.columns.Age.Years=log"])
    assert experiment.spec.encode.columns == {"Age.Years": ["log"]}


def test_annotations_that_are_no_business_of_a_spec(tmp_path):
    code = """
        from __future__ import annotations
        import numpy as np

        def first(near: NeverImported, *, at: int = 0, w: np.ndarray = None):
            return near.targets[:, at]

        def knnlab_register(registry):
            registry.aggregator(first)
        """
    spec = {"target": "body_mass_g", "plugins": write(tmp_path / "p.py", code)}
    assert (
        sweep(PENGUINS, aggregator={"first": {"at": "1"}}, **spec).best.config["aggregator"]
        == "first(at=1)"
    )
    with pytest.raises(UserError, match="annotates 'w' with a type that a spec cannot hold"):
        sweep(PENGUINS, aggregator={"first": {"w": [1]}}, **spec)


def test_two_formats_packed_alike_are_told_apart(tmp_path):
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5, 3.5, 4.5], "y": [1.5, 2.5, 3.5, 4.5, 5.5]})
    frame.to_csv(tmp_path / "t.csv.gz", sep="|", index=False)
    frame.to_json(tmp_path / "new.jsonl.gz", orient="records", lines=True)
    data = {"loader": {"csv": {"separator": "|"}}}
    model = sweep(tmp_path / "t.csv.gz", data=data, k=1).model
    assert model.predict(tmp_path / "new.jsonl.gz").tolist() == frame.y.tolist()


def test_subtotals_among_the_rows_are_refused(tmp_path):
    text = f"g,a,y\n{BODY}g Total,,{Y}\n{BODY}h Total,,{Y}\nGrand Total,,{2 * Y}\n"
    with pytest.raises(UserError, match=r"t.csv:124: .* subtotals"):
        sweep(write(tmp_path / "t.csv", text))


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "again.csv"])
def test_saved_row_labels_do_not_give_a_sorted_target_away(tmp_path, name):
    frame = pd.read_csv(PENGUINS).dropna()
    frame.to_csv(tmp_path / "t.csv")
    frame.to_excel(tmp_path / "t.xlsx")
    pd.read_csv(tmp_path / "t.csv").to_csv(tmp_path / "again.csv", index=False)
    result = sweep(tmp_path / name, target="island")
    assert scores(result) == scores(sweep(frame, target="island"))
    assert said(result, "the saved row labels")
    command("init", name, "--target", "island", "-o", "exp.yaml", cwd=tmp_path)
    assert len(read_experiment(tmp_path / "exp.yaml").spec.data.drop) == 1


def test_an_unnamed_column_that_is_no_index_is_a_feature(tmp_path):
    assert sweep(write(tmp_path / "t.csv", ",a,y\n" + BODY)).model.features == ["c1", "a"]
    rows = write(tmp_path / "u.csv", ",a,y\n" + "".join(f"{i},{i % 7},{i}.5\n" for i in range(30)))
    assert sweep(rows, data={"types": {"c1": "number"}}).model.features == ["c1", "a"]


def test_na_is_missing_where_all_other_text_is_quoted(tmp_path):
    body = "".join(f'{a},"{g}"\n' for g, a, _ in ROWS)
    from_r = sweep(write(tmp_path / "r.csv", f'"a","y"\n{body}30,NA\n'))
    assert from_r.model.classes.tolist() == ["g0", "g1", "g2"]
    namibia = sweep(write(tmp_path / "t.csv", f'"a","y"\n{body}30,"NA"\n'))
    assert namibia.model.classes.tolist() == ["NA", "g0", "g1", "g2"]
    assert said(namibia, "'NA' is a category")
    both = sweep(write(tmp_path / "b.csv", f'"a","y"\n{body}30,"NA"\n31,NA\n'))
    assert scores(both) == scores(namibia)


@pytest.mark.parametrize(
    "form",
    [
        "{},-",
        "€ {},–",
        "{}.- CHF",
        "{} m²",
        "{}m²",
        "{} sq ft",
        "{}円",
        "R$ {}",
        "Rs. {}",
        "{} лв.",
    ],
)
def test_amounts_as_they_are_written_around_the_world(tmp_path, form):
    text = "g;y\n" + "".join(f"{g};{form.format(a)}\n" for g, a, _ in ROWS)
    train = sweep(write(tmp_path / "t.csv", text)).plan.train
    assert sorted(train.targets) == sorted(a for _, a, _ in ROWS)


def test_merged_cells_hold_their_value_in_every_row(tmp_path):
    frame = pd.read_csv(PENGUINS).dropna()
    frame.set_index(["species", "island", "sex"]).to_excel(tmp_path / "t.xlsx")
    assert scores(sweep(tmp_path / "t.xlsx", target="species")) == scores(
        sweep(frame, target="species")
    )


def test_a_workbook_of_one_sheet_needs_no_name_for_it(tmp_path):
    frame = table(np.arange(9.0), np.arange(9.0) + 0.5)
    frame.to_excel(tmp_path / "t.xlsx", sheet_name="train", index=False)
    frame.to_excel(tmp_path / "new.xlsx", index=False)
    model = sweep(tmp_path / "t.xlsx", data={"loader": {"xlsx": {"sheet": "train"}}}, k=1).model
    assert model.predict(tmp_path / "new.xlsx").tolist() == frame.y.tolist()


def test_seasons_are_labels_and_months_are_dates():
    seasons = sweep(table(np.arange(30.0), ["2007-08", "2008-09", "2009-10"] * 10))
    months = sweep(table(np.arange(30.0), ["2007-08", "2007-09", "2007-10"] * 10))
    assert (seasons.task, months.task) == ("classification", "regression")


def test_the_positive_class_of_a_column_that_pandas_saved_as_floats(tmp_path):
    text = "a,y\n" + "".join(f"{a},{int(y) % 2}{{0}}\n" for _, a, y in ROWS)
    whole, floats = (
        sweep(write(tmp_path / "t.csv", text.format(end)), scorers={"f1": {"positive": 1}})
        for end in ("", ".0")
    )
    assert scores(floats) == scores(whole)


def test_init_matches_the_test_tables_spelling_of_the_classes(tmp_path):
    write(tmp_path / "t.csv", "y,a,b\n" + BODY)
    write(tmp_path / "test.csv", "y,a,b\ng0.,21,101.5\nG1,22,111.5\n")
    command("init", "t.csv", "--target", "y", "--test", "test.csv", cwd=tmp_path)
    test = knnlab.run(tmp_path / "t.yaml", track=False).plan.test
    assert sorted(test.target.plain()) == ["g0", "g1"]


def test_every_slip_in_a_categorys_spelling_is_listed():
    frame = table(["USA", "usa", "Japan", "japan.", "Peru"] * 4, np.arange(20) + 0.5)
    assert said(sweep(frame), "'Japan/japan.', 'USA/usa'")


def test_a_gap_is_no_doubt_where_most_rows_have_one():
    frame = table(np.arange(20.0), np.arange(20) + 0.5).assign(note=["late"] * 2 + [None] * 18)
    flags = sweep(frame).model.predict_frame(pd.DataFrame({"x0": [3, None], "note": [None] * 2}))
    assert flags["flags"].tolist() == ["", "imputed: x0"]
