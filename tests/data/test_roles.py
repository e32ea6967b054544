"""Tasks, labels, gaps and the columns that are no features."""

import numpy as np
import pandas as pd
import pytest
from harness import PENGUINS, PLAIN, command, said, scores, sweep, table, write
from reading import BODY, ROWS

from knnlab import UserError
from knnlab.spec.experiment import read_experiment

NOISE = np.random.default_rng(0).normal(size=(200, 2))


@pytest.mark.parametrize(
    ("y", "spec", "task"),
    [
        (["a", "b"] * 100, {}, "classification"),
        ([0.5, 1.0] * 100, {}, "regression"),
        (range(200), {}, "regression"),
        ([0, 1] * 100, {"scorers": "f1"}, "classification"),
        ([0, 1] * 100, {"aggregator": ["distance_weighted", "median"]}, "regression"),
    ],
)
def test_the_task_is_inferred(y, spec, task):
    assert sweep(table(NOISE, y), **spec).task == task


def test_few_whole_numbers_ask_for_the_task():
    with pytest.raises(UserError, match="task: classification"):
        sweep(table(NOISE, [0, 1] * 100), aggregator="distance_weighted")


def test_labels_stay_as_written(tmp_path):
    labels = ["01", "1", "1.0", "1.10", "1.1"]
    path = write(
        tmp_path / "t.csv", "x,y\n" + "".join(f"{i % 5},{labels[i % 5]}\n" for i in range(25))
    )
    assert sweep(path, "classification", k=1).model.predict({"x": range(5)}).tolist() == labels


def test_na_as_r_writes_it_is_no_class():
    result = sweep(PENGUINS, target="sex")
    assert result.model.classes.tolist() == ["female", "male"]
    assert said(result, "Dropped 11 rows with no 'sex'")


def test_missing_cells_are_imputed_dropped_or_refused():
    assert said(sweep(PENGUINS, target="species"), "imputed 8 missing cells")
    dropped = sweep(PENGUINS, target="species", missing="drop")
    assert scores(dropped) == scores(sweep(pd.read_csv(PENGUINS).dropna(), target="species"))
    assert said(dropped, "dropped 11 rows")
    with pytest.raises(UserError, match=r"penguins\.csv:5: column '\w+' is empty"):
        sweep(PENGUINS, target="species", missing="error")


def test_a_running_number_is_pointed_out():
    frame = table(NOISE, ["a"] * 100 + ["b"] * 100).assign(nr=range(200))
    assert said(sweep(frame), "Column 'nr' is an identifier")
    assert scores(sweep(frame, data={"drop": "nr"})) == scores(sweep(frame.drop(columns="nr")))


def test_a_run_obeys_the_spec_and_points_out_free_text():
    frame = table(NOISE, NOISE[:, 0]).assign(remark=[f"it was no. {i}" for i in range(200)])
    guessed, stated = sweep(frame), sweep(frame, data={"types": {"remark": "category"}})
    assert said(guessed, "'remark' is free text") and not said(stated, "free text")
    assert scores(guessed) == scores(stated)


def test_the_target_cannot_be_a_feature():
    with pytest.raises(UserError, match="'y' is the target"):
        sweep(table(NOISE, NOISE[:, 0]), data={"features": ["x0", "y"]})


def test_test_labels_in_another_spelling_are_refused_until_relabelled():
    train = table(NOISE, np.where(NOISE[:, 0] > 0, ">50K", "<=50K"))
    test = train.assign(y=train.y + ".")
    with pytest.raises(UserError, match=r"'>50K\.' where training has .*'>50K'"):
        sweep(train, test=test)
    mended = sweep(train, test=test, k=1, data={"relabel": {">50K.": ">50K", "<=50K.": "<=50K"}})
    assert mended.best.test == {"accuracy": 1}


def test_a_new_test_class_is_a_miss_with_a_notice():
    train = table(NOISE, ["a", "b"] * 100)
    test = train[:4].assign(y=["a", "b", "a", "z"])
    result = sweep(train, test=test, k=1, scorers=["accuracy", "log_loss", "f1"])
    assert result.best.test["accuracy"] == 0.75
    assert said(result, "scored as wrong: 'z'")


def test_relabelling_merges_classes():
    result = sweep(
        table(NOISE, [1, 2, 3, 4] * 50), "classification", data={"relabel": {3: 2, 4: "x"}}
    )
    assert result.model.classes.tolist() == ["1", "2", "x"]


def test_features_come_in_the_order_that_the_spec_gives():
    frame = pd.DataFrame({"lon": [-110, -111] * 5, "lat": [40, 41] * 5, "y": [0.5, 1] * 5})
    spec = {"distance": "haversine", "encode": PLAIN, "k": 1}
    model = sweep(frame, data={"features": ["lat", "lon"]}, **spec).model
    assert model.explain({"lat": 39, "lon": -110}).neighbors[0].distance == pytest.approx(
        111.195, abs=1e-3
    )


def test_settings_without_effect_are_pointed_out():
    frame = pd.read_csv(PENGUINS)
    weights = {"column_weights": {"weights": {"year": 9}}}
    data = {"loader": {"csv": {"missing": -999}}, "relabel": {"adelie": "A"}}
    result = sweep(frame, target="species", data=data, distance="gower", transform=weights)
    assert said(result, "are for files")
    assert said(result, "no class 'adelie'. Did you mean 'Adelie'?")
    assert said(result, "undoes any scaling")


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


def test_the_positive_class_of_a_column_that_pandas_saved_as_floats(tmp_path):
    text = "a,y\n" + "".join(f"{a},{int(y) % 2}{{0}}\n" for _, a, y in ROWS)
    whole, floats = (
        sweep(write(tmp_path / "t.csv", text.format(end)), scorers={"f1": {"positive": 1}})
        for end in ("", ".0")
    )
    assert scores(floats) == scores(whole)
