import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from harness import PENGUINS, fit, sweep, table, write
from shared_data import ROOT, shared

import knnlab
from knnlab import UserError
from knnlab.model import saved
from knnlab.plugins.discovery import load_registry

FRAME = pd.read_csv(PENGUINS).dropna(subset="body_mass_g")
TRAIN, TEST = FRAME[::2], FRAME[1::2]
FORMAT_1 = ROOT / "tests" / "model" / "format_1"


@pytest.fixture(scope="module")
def penguins():
    return sweep(PENGUINS, target="species", k=5, data={"drop": ["year"]}).model


def reopened(model, folder):
    model.save(folder)
    return knnlab.load(folder)


@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"ties": "all", "aggregator": "median", "encode": {"numeric": "quantile"}},
        {
            "ties": "first",
            "distance": "gower",
            "aggregator": {"distance_weighted": {"kernel": "gaussian"}},
        },
        {"transform": "learned_weights", "distance": {"minkowski": {"p": "inf"}}},
        {"transform": "pca", "distance": "mahalanobis"},
    ],
)
def test_a_saved_models_test_score_equals_the_sweeps(tmp_path, spec):
    result = sweep(TRAIN, "regression", TEST, "body_mass_g", k="1..9", **spec)
    predicted = reopened(result.model, tmp_path).predict(TEST)
    assert np.sqrt(np.mean((predicted - TEST.body_mass_g) ** 2)) == pytest.approx(
        result.best.test["rmse"], rel=1e-13
    )
    assert predicted.tolist()[:20] == [result.model.predict(TEST[i : i + 1])[0] for i in range(20)]


def test_a_model_of_format_1_opens():
    model = knnlab.load(FORMAT_1)
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    found = model.predict_frame(expected["rows"], interval=0.8)
    assert found.prediction.tolist() == pytest.approx(expected["prediction"], rel=1e-12)
    assert found.upper.tolist() == pytest.approx(expected["upper"], rel=1e-12)
    assert [n.row for n in model.explain(expected["rows"]).neighbors] == expected["neighbours"]


def test_a_newer_or_damaged_model_gets_a_message(tmp_path):
    folder = shutil.copytree(FORMAT_1, tmp_path / "model")
    (folder / saved.ARRAYS).write_bytes((folder / saved.ARRAYS).read_bytes()[:500])
    with pytest.raises(knnlab.UserError, match="damaged"):
        knnlab.load(folder)
    (folder / saved.MANIFEST).write_text('{"format": 99, "knnlab": "9.0"}')
    with pytest.raises(knnlab.UserError, match="upgrade"):
        knnlab.load(folder)


def test_loading_does_not_fit_a_transform_again(tmp_path, capsys):
    code = """
        def loud(train):
            print("fitting")
            return [2.0] * train.shape[1]

        def knnlab_register(registry):
            registry.transform(loud)
        """
    model = fit(range(9), range(9), plugins=write(tmp_path / "p.py", code), transform="loud")
    assert capsys.readouterr().out == "fitting\n"
    (tmp_path / "p.py").unlink()
    assert reopened(model, tmp_path / "model").weights == {"x0": 2}
    assert capsys.readouterr().out == ""


def test_two_models_keep_their_own_plugin_of_one_name(tmp_path):
    for factor in 1, 2:
        code = f"def mine(near): return near.targets[:, 0] * {factor}\n"
        code += "def knnlab_register(registry): registry.aggregator(mine)"
        plugin = write(tmp_path / "my.py", code)
        fit([0, 1], [5, 7], plugins=plugin, aggregator="mine").save(tmp_path / str(factor))
    plugin.unlink()
    models = [knnlab.load(tmp_path / name) for name in "12"]
    assert [model.predict([[0]])[0] for model in models] == [5, 10]


def test_columns_are_matched_by_name_and_a_missing_one_is_named(penguins):
    shuffled = TEST.iloc[:, ::-1].rename(columns=str.upper).assign(extra="x")
    assert (penguins.predict(shuffled) == penguins.predict(TEST)).all()
    assert (pickle.loads(pickle.dumps(penguins)).predict(TEST) == penguins.predict(TEST)).all()
    assert penguins.predict_frame(TEST).index.equals(TEST.index)
    assert penguins.predict_proba(TEST[:0]).shape == (0, 3)
    with pytest.raises(knnlab.UserError, match="no column 'island'"):
        penguins.predict(TEST.drop(columns="island"))


def test_whole_numbers_and_an_empty_column_predict(tmp_path):
    model = fit([(215.0, 1.5), (180.5, 2.5)], [1, 2])
    found = model.predict_frame(write(tmp_path / "new.csv", "x0,x1\n215,\n"))
    assert found.to_dict("records") == [{"prediction": 1, "flags": "imputed: x1"}]


def test_a_frames_labels_keep_their_type(tmp_path):
    for labels in [3, 10], [False, True], ["1", "2"]:
        model = reopened(fit([0, 1], labels, "classification"), tmp_path)
        assert repr(model.predict([[0], [1]]).tolist()) == repr(labels)


def test_flags(penguins):
    rows = pd.concat([TRAIN[:1]] * 6, ignore_index=True)
    rows.loc[0, "body_mass_g"] += 1
    rows.loc[1, "island"] = "Atlantis"
    rows.loc[2, "bill_depth_mm"] = None
    rows.loc[3, "flipper_length_mm"] /= 10
    rows.loc[4, ["bill_length_mm", "bill_depth_mm", "body_mass_g"]] = 59, 13.1, 2700
    assert penguins.predict_frame(rows)["flags"].tolist() == [
        "",
        "unseen category: island",
        "imputed: bill_depth_mm",
        "out of range: flipper_length_mm; neighbours far away",
        "neighbours far away",
        "same as a training row",
    ]
    held_out = sweep(TRAIN, target="species").model.predict_frame(TEST.dropna())
    assert (held_out["flags"] != "").mean() < 0.02


@pytest.mark.parametrize(
    ("path", "target"),
    [
        ("california/housing.csv", "median_house_value"),
        ("abalone/abalone.data", "c9"),
        ("ccpp/Folds5x2_pp.xlsx", "EP"),
    ],
)
def test_intervals_cover_what_they_promise(path, target):
    if path.endswith("data"):
        frame = pd.read_csv(shared(path), names=[f"c{i}" for i in range(1, 10)])
    else:
        frame = (
            pd.read_csv(shared(path))
            if path.endswith("csv")
            else pd.read_excel(shared(path), engine="calamine")
        )
    test = frame.sample(frac=0.3, random_state=0)
    model = sweep(frame.drop(test.index), target=target, k="1..20").model
    found = model.predict_frame(test, interval=0.9)
    assert test[target].between(found.lower, found.upper).mean() == pytest.approx(0.9, abs=0.025)


def test_an_interval_that_the_data_cannot_support_is_refused(penguins):
    model = sweep(table(range(20), np.arange(20) / 3)).model
    for subject, coverage, message in (
        (model, 0.99, r"at most 0\.952"),
        (model, 90, "such as 0.9"),
        (penguins, 0.9, "regression"),
    ):
        with pytest.raises(knnlab.UserError, match=message):
            subject.predict_frame(TEST if subject is penguins else [[0]], coverage)


def test_a_saved_model_says_when_its_plugin_is_not_repeatable(tmp_path, caplog):
    plugin = write(
        tmp_path / "p.py",
        """
        import numpy as np
        def mix(train, seed, *, seeded: bool):
            matrix = np.random.default_rng(seed if seeded else None).normal(size=(1, 2))
            return lambda rows: rows @ matrix
        def knnlab_register(registry): registry.transform(mix)
        """,
    )
    for seeded in True, False:
        frame, transform = table(np.arange(9.0), np.arange(9.0) + 0.5), {"mix": {"seeded": seeded}}
        sweep(frame, plugins=plugin, transform=transform).model.save(tmp_path / "model")
        knnlab.load(tmp_path / "model")
        assert ("must ask for `seed`" in caplog.text) != seeded


def test_a_date_target_is_predicted_as_a_date():
    frame = table(range(20), [f"2024-03-{day + 1:02}" for day in range(20)])
    model = sweep(frame, k=2).model
    assert model.predict([[0.5]]) == [np.datetime64("2024-03-01T12:00:00")]
    assert model.explain([[0.5]]).prediction == "2024-03-01T12:00:00"


def test_a_gap_is_no_doubt_where_most_rows_have_one():
    frame = table(np.arange(20.0), np.arange(20) + 0.5).assign(note=["late"] * 2 + [None] * 18)
    flags = sweep(frame).model.predict_frame(pd.DataFrame({"x0": [3.5, None], "note": [None] * 2}))
    assert flags["flags"].tolist() == ["", "imputed: x0"]


def test_python_values_in_a_dict_spec_and_a_row_of_a_frame():
    frame = table(np.arange(30) % 3, np.arange(30) % 3 == 0).assign(c="z")
    encode = {"columns": {"x0": {"equal_interval": {"order": [0, 1, 2]}}}}
    result = sweep(frame, encode=encode, scorers={"f1": {"positive": True}})
    assert result.best.cv == {"f1": 1}
    assert result.model.predict(frame.iloc[0]).tolist() == [True]
    for slip in lambda: knnlab.run(frame), lambda: knnlab.load(result.model_uri):
        with pytest.raises(UserError):
            slip()


def test_flags_are_only_for_what_moves_the_prediction():
    random = np.random.default_rng(0)
    frame = table(random.lognormal(0, 0.5, (80, 2000)), random.normal(size=80))
    model = sweep(frame[:60]).model
    assert (model.predict_frame(frame[60:])["flags"] != "").sum() <= 2
    assert "out of range: x7" in model.predict_frame(frame[60:].assign(x7=500))["flags"][60]
    ignored = {"column_weights": {"weights": {"x0": 0}}}
    model = sweep(frame.iloc[:60, [0, 1, -1]], transform=ignored).model
    assert model.predict_frame({"x0": [500, None], "x1": [1, 1]})["flags"].tolist() == ["", ""]


STORED = {
    "encoder": {"divide_by": {"constant": 9}, "cyclic": {"period": 7}},
    "transform": {"column_weights": {"weights": {"year": 2}}, "select_best": {"columns": 3}},
}


def built_in_specs():
    for plugin in load_registry().plugins:
        written = {plugin.name: STORED.get(plugin.kind, {}).get(plugin.name)}
        if plugin.kind == "encoder" and plugin.accepts in ("numeric", "categorical"):
            if plugin.name != "equal_interval":  # the model of format 1 has one
                yield {"encode": {plugin.accepts: written}}
        elif plugin.kind in ("adjuster", "transform") or (
            plugin.fit and plugin.name != "haversine"
        ):
            yield {plugin.kind.removesuffix("er"): written}
    yield {"encode": {"target": "log"}}


@pytest.mark.parametrize("spec", list(built_in_specs()), ids=str)
def test_every_built_in_stage_is_stored_and_none_is_fitted_on_loading(tmp_path, spec):
    model = sweep(TRAIN, "regression", target="body_mass_g", split="holdout", **spec).model
    assert model.stored_stages({})[0].keys() == model.lead.stages().keys()
    assert reopened(model, tmp_path).predict_frame(TEST, 0.8).equals(model.predict_frame(TEST, 0.8))


def test_a_plugins_dataclass_is_stored(tmp_path, capsys):
    code = """
        from dataclasses import dataclass

        @dataclass
        class Shift:
            by: float
            def __call__(self, column):
                return column - self.by

        def centred(train):
            print("fitting")
            return Shift(train.mean())

        def knnlab_register(registry):
            registry.encoder(centred)
        """
    plugin = write(tmp_path / "p.py", code)
    model = fit([0, 4, 9], [1, 2, 3], plugins=plugin, encode={"numeric": "centred"})
    assert capsys.readouterr().out == "fitting\n"
    assert reopened(model, tmp_path / "model").predict([[5]]) == [2]
    assert capsys.readouterr().out == ""


def test_a_large_array_is_mapped_and_survives_saving_over_it(tmp_path, monkeypatch, penguins):
    monkeypatch.setattr(saved, "_MAPPED_BYTES", 2000)
    mapped = reopened(penguins, tmp_path)
    assert isinstance(mapped.train.rows, np.memmap)
    assert (reopened(mapped, tmp_path).predict(TEST) == penguins.predict(TEST)).all()
    fit([0, 1], [5, 7]).save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [saved.ARRAYS, saved.MANIFEST]
    assert (mapped.predict(TEST) == penguins.predict(TEST)).all()


@pytest.mark.parametrize("rows", [1, 3, 9])
@pytest.mark.parametrize("holder", ["csv", "dicts", "frame", "nullable frame", "arrow"])
def test_a_gap_in_new_rows_is_found_however_few_they_are(tmp_path, holder, rows):
    train = {"a": np.arange(20.0), "kind": ["u", "v"] * 10, "y": np.arange(20) / 2}
    model = sweep(train, missing="error").model
    new = pd.DataFrame({"a": [1.0] * (rows - 1) + [None], "kind": "u"}).astype({"a": float})
    new.to_csv(tmp_path / "new.csv", index=False)
    holders = {
        "csv": tmp_path / "new.csv",
        "dicts": new.to_dict("records"),
        "frame": new,
        "nullable frame": new.convert_dtypes(),
        "arrow": pa.Table.from_pandas(new),
    }
    with pytest.raises(knnlab.UserError, match="column 'a' is empty"):
        model.predict(holders[holder])
