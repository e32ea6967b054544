import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import jsonschema
import numpy as np
import pandas as pd
import pytest
import yaml
from harness import PENGUINS, command, run_json, sweep, write
from shared_data import ROOT

import knnlab

SPECS = sorted((ROOT / "experiments").glob("*.yaml"))
MARKUP = ["[bold]x[/bold]", "=1+1", "\x1b[31mred"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    train = {"size": [1.0, 2, 3] * 9, "[red]": list("abc") * 9, "y": MARKUP * 9}
    sweep(train, k=3).model.save(folder)
    return folder


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.stem)
def test_the_example_experiments_run_from_any_folder(spec, tmp_path):
    done = command("run", spec, "--no-track", cwd=tmp_path)
    found = json.loads(command("run", spec, "--no-track", "--json", cwd=tmp_path).stdout)
    if "tables" in found:
        assert found["conclusion"] in done.stdout
    else:
        assert f"k={found['best']['k']}\n" in done.stdout.partition("Winner")[2]
    assert "note:" not in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_json_stays_json_when_a_plugin_prints_or_fails(tmp_path):
    code = "print('hello')\ndef bad(near): raise KeyError('oops')\n"
    write(tmp_path / "p.py", code + "def knnlab_register(registry): registry.aggregator(bad)")
    spec = {"plugins": "p.py", "data": {"path": PENGUINS, "target": "species"}}
    found = run_json(
        tmp_path, spec | {"aggregator": ["bad", "majority_vote"]}, "--set", "k=1..2", status=1
    )
    assert [(r["config"]["aggregator"], r["k"]) for r in found["results"]] == [
        ("majority_vote", 1),
        ("majority_vote", 2),
    ]
    assert found["best"] in found["results"]
    assert "KeyError: 'oops'" in found["failures"][0]["error"]


def test_a_dry_run_shows_the_plan_and_writes_nothing(tmp_path):
    done = command("run", ROOT / "experiments" / "penguins.yaml", "--dry-run", cwd=tmp_path)
    assert "8 configurations × 25 values of k = 200 candidates; kfold, 5 folds" in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_a_mistake_is_one_message_and_status_2(tmp_path):
    write(tmp_path / "e.yaml", f"data:\n  path: {PENGUINS}\n  target: specie\n")
    done = command("run", "e.yaml", cwd=tmp_path, status=2)
    assert (
        done.stderr
        == "error: e.yaml:3: penguins.csv has no column 'specie'. Did you mean 'species'?\n"
    )
    assert "no nothing.yaml" in command("predict", "nothing.yaml", "x.csv", status=2).stderr


def test_a_file_that_a_plugin_leaves_open_is_written_out(tmp_path):
    code = """
        log = open("log.txt", "w")

        def logged(train):
            log.write("fitted ")

        def knnlab_register(registry):
            registry.transform(logged)
        """
    write(tmp_path / "p.py", code)
    data = {"path": PENGUINS, "target": "species"}
    spec = {"plugins": "p.py", "data": data, "transform": "logged", "split": "holdout"}
    run_json(tmp_path, spec, cwd=tmp_path)
    assert (tmp_path / "log.txt").read_text() == "fitted "


@pytest.mark.parametrize("where", [[], ["--workers", "2"]], ids=["here", "on workers"])
def test_ctrl_c_stops_a_long_search_promptly(tmp_path, where):
    code = """
        import sys
        import numpy as np

        def noise(path):
            return np.random.default_rng(0).normal(size=(400_000, 60))

        def started(train):
            print("searching", file=sys.stderr, flush=True)

        def knnlab_register(registry):
            registry.loader(noise)
            registry.transform(started)
        """
    write(tmp_path / "p.py", code)
    spec = "{plugins: p.py, data: {path: x, loader: noise, target: c1},"
    spec += " transform: started, distance: canberra}"
    argv = [
        sys.executable,
        "-m",
        "knnlab",
        "run",
        write(tmp_path / "e.yaml", spec),
        "--no-track",
        *where,
    ]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        try:
            assert any("searching" in line for line in iter(process.stderr.readline, ""))
            time.sleep(4)
            os.killpg(process.pid, signal.SIGINT)  # as a terminal does
            assert process.wait(30) == 130  # one fold's search alone takes minutes
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        assert "Traceback" not in process.stderr.read()


def test_predict_passes_cells_through_and_keeps_text_as_text(model, tmp_path):
    new = write(
        tmp_path / "new.csv", 'id,[red],size,prediction\n007,a,1.00,"x, y"\n008,b,+2,@SUM(1)\n'
    )
    first, second = csv.DictReader(io.StringIO(command("predict", model, new).stdout))
    assert list(first.values())[:5] == ["007", "a", "1.00", "x, y", MARKUP[0]]
    assert list(second.values())[:5] == ["008", "b", "+2", "'@SUM(1)", "'=1+1"]
    assert (first[f"probability_{MARKUP[0]}"], first["input_prediction"]) == ("1", "x, y")
    command("predict", model, new, "-o", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").prediction.tolist() == MARKUP[:2]


def test_a_failed_predict_leaves_files_as_they_were(model, tmp_path):
    out, new = write(tmp_path / "out.csv", "precious"), write(tmp_path / "new.csv", "size\n1\n")
    assert "no column '[red]'" in command("predict", model, new, "-o", out, status=2).stderr
    assert "is the input" in command("predict", model, new, "-o", new, status=2).stderr
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        "out.csv": "precious",
        "new.csv": "size\n1\n",
    }


def test_explain_takes_a_files_row_or_typed_values(model, tmp_path):
    new = write(tmp_path / "new.csv", "size,[red]\n1,a\n3,c\n")
    from_file = json.loads(command("explain", model, new, "--row", 1, "--json").stdout)
    assert from_file == json.loads(command("explain", model, "size=3", "[red]=c", "--json").stdout)
    assert (from_file["prediction"], len(from_file["neighbors"])) == (MARKUP[2], 3)
    assert MARKUP[0] in command("explain", model, new).stdout
    shown = command("explain", model, new, "--row", 1).stdout
    assert "[red]" in shown
    assert "\x1b" not in shown
    assert "no row 2" in command("explain", model, new, "--row", 2, status=2).stderr
    assert "Did you mean 'size'" in command("explain", model, "sise=3", status=2).stderr


def test_plugins_lists_options_help_and_origin():
    listed = command("plugins", ROOT / "experiments" / "mixed.yaml").stdout
    assert "trimmed_mean(cut=0.1)" in listed
    assert "trimmed.py\n      The mean of the neighbours' targets" in listed


def test_the_schema_accepts_the_examples_and_refuses_mistakes():
    schema = json.loads(command("schema", ROOT / "experiments" / "trimmed.py").stdout)
    validator = jsonschema.Draft202012Validator(schema)
    validator.check_schema(schema)
    for path in SPECS:
        spec = yaml.safe_load(path.read_text())
        own = json.loads(command("schema", path).stdout) if "plugins" in spec else schema
        jsonschema.validate(spec, own)
    spec = yaml.safe_load((ROOT / "experiments" / "mixed.yaml").read_text())
    validator.validate(spec)
    for mistake in {"distance": "nope"}, {"distance": {"minkowski": {"q": 1}}}, {"kk": 1}:
        assert not validator.is_valid(spec | mistake)


def test_predict_takes_a_loader(tmp_path):
    frame = pd.DataFrame({"day": ["2024-02-03", "2024-03-02"] * 5, "y": ["feb", "mar"] * 5})
    sweep(frame, k=1).model.save(tmp_path)
    new = write(tmp_path / "new.csv", "day\n03/02/2024\n")
    assert "`dates`" in command("predict", tmp_path, new, status=2).stderr
    done = command("predict", tmp_path, new, "--loader", "{csv: {dates: day_first}}")
    assert pd.read_csv(io.StringIO(done.stdout)).prediction.tolist() == ["feb"]


def test_an_output_folder_needs_no_mlflow_and_its_spec_runs_again(tmp_path):
    shutil.copy(PENGUINS, tmp_path / "t.csv")
    write(tmp_path / "spec.yaml", "data: {path: t.csv, target: species}\nk: 1..5\n")
    how = {"cwd": tmp_path, "env": {"PYTHONPROFILEIMPORTTIME": "1"}}
    first = command("run", "spec.yaml", "--no-track", "-o", "out", "--json", **how)
    predicted = command("predict", "out/model", "t.csv", **how)
    assert "numpy" in first.stderr
    assert "mlflow" not in first.stderr + predicted.stderr
    assert len(predicted.stdout.splitlines()) == 345
    names = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert names == ["model", "report.html", "results.csv", "spec.yaml"]
    again = command("run", "out/spec.yaml", "--no-track", "--json", cwd=tmp_path)
    assert json.loads(again.stdout)["results"] == json.loads(first.stdout)["results"]
    refused = command("run", "spec.yaml", "--no-track", "-o", ".", cwd=tmp_path, status=2)
    assert "is an input of this run" in refused.stderr


def test_a_large_table_is_predicted_in_chunks_with_its_own_row_numbers(tmp_path):
    rows = 400_000
    sweep(
        {"x": [0.0, 1.0], "c": ["a", "b"], "y": [0.5, 1.5]}, k=1, split="leave_one_out"
    ).model.save(tmp_path)
    new = pd.DataFrame(
        {"x": np.arange(rows) % 2 * 0.9, "c": ["a", "b"] * (rows // 2), "pad": "-" * 60}
    )
    new.loc[[2, rows - 2], "x"] = None
    new.to_csv(tmp_path / "new.csv", index=False)
    assert len(list(knnlab.load(tmp_path).read_chunks(tmp_path / "new.csv"))) > 1
    done = command("predict", tmp_path, tmp_path / "new.csv", "-o", tmp_path / "p.parquet")
    assert "imputed 2 missing cells in 'x'" in done.stderr
    assert (pd.read_parquet(tmp_path / "p.parquet").prediction == np.arange(rows) % 2 + 0.5).all()
    command("neighbors", tmp_path, tmp_path / "new.csv", "-o", tmp_path / "n.parquet")
    assert (pd.read_parquet(tmp_path / "n.parquet").row == np.arange(rows)).all()


def test_a_label_that_the_outputs_encoding_lacks_is_still_written(tmp_path):
    write(tmp_path / "t.csv", "x,y\n" + "1,Łódź\n2,Köln\n2,Köln\n" * 5)
    write(tmp_path / "exp.yaml", "data: {path: t.csv, target: y}\nk: 1\n")
    how = {"cwd": tmp_path, "env": os.environ | {"PYTHONIOENCODING": "cp1252"}}
    for args in ["run", "exp.yaml", "--no-track", "-o", "out"], ["explain", "out", "x=1"]:
        printed = subprocess.check_output([sys.executable, "-m", "knnlab", *args], **how)
        assert "\\u0141ód\\u017a" in printed.decode("cp1252")
    argv = [sys.executable, "-m", "knnlab", "predict", "out", "t.csv"]
    assert "1,Łódź,Łódź," in subprocess.check_output(argv, **how).decode()


def test_a_dry_run_refuses_what_the_run_would(tmp_path):
    np.save(tmp_path / "t.npy", np.random.default_rng(0).normal(size=(10, 21_000)))
    write(tmp_path / "exp.yaml", "data: {path: t.npy, target: c1}\n")
    assert "20,000" in command("run", tmp_path / "exp.yaml", "--dry-run", status=2).stderr


def test_files_side_by_side_are_predicted_and_only_parquet_repeats_their_vectors(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(30, 4))
    train = {"embedding": vectors, "size": np.arange(30) / 7, "y": vectors[:, 0]}
    model = sweep(train, k=3).model
    model.save(tmp_path / "model")
    np.save(tmp_path / "new.npy", vectors[:2] + 0.1)
    write(tmp_path / "more.csv", "name,size\na,0.5\nb,1.5\n")
    expected = model.predict({"embedding": vectors[:2] + 0.1, "size": [0.5, 1.5]})
    given = "model", "embedding=new.npy", "more.csv"

    text = pd.read_csv(io.StringIO(command("predict", *given, cwd=tmp_path).stdout))
    assert list(text) == ["name", "size", "prediction", "flags"]
    np.testing.assert_allclose(text["prediction"], expected)
    command("predict", *given, "-o", "out.parquet", cwd=tmp_path)
    assert list(pd.read_parquet(tmp_path / "out.parquet")) == ["embedding", *text]
    explained = json.loads(command("explain", *given, "--row", 1, "--json", cwd=tmp_path).stdout)
    assert explained["prediction"] == pytest.approx(expected[1])
    assert len(command("neighbors", *given, cwd=tmp_path).stdout.splitlines()) == 1 + 2 * 3
    refused = command("predict", *given, "-o", "more.csv", cwd=tmp_path, status=2)
    assert "is the input" in refused.stderr


def test_a_typed_value_may_be_longer_than_a_file_name(tmp_path):
    sweep({"word": list("abc") * 9, "y": list("xyz") * 9}, k=3).model.save(tmp_path)
    assert "unseen category: word" in command("explain", tmp_path, "word=" + "w" * 300).stdout


def test_a_slip_in_naming_the_model_or_the_row_is_told_as_such(model, tmp_path):
    table = write(tmp_path / "new.csv", "size,[red]\n1,a\n")
    assert "Name the model first" in command("predict", table, model, status=2).stderr
    assert "NAME=VALUE: 'size', '[red]'" in command("explain", model, "a b", status=2).stderr
    (tmp_path / "tables").mkdir()
    assert "A study has one for each" in command("predict", tmp_path, table, status=2).stderr


def test_a_narrow_terminal_cuts_no_word_of_the_leaderboard(tmp_path):
    spec = {
        "data": {"path": str(PENGUINS), "target": "species"},
        "encode": {"numeric": ["min_max", "z_score"]},
        "distance": ["euclidean", "manhattan"],
        "aggregator": {"distance_weighted": {"kernel": ["triangular", "inverse_square"]}},
    }
    path = write(tmp_path / "exp.yaml", json.dumps(spec))
    narrow = {"TTY_COMPATIBLE": "1", "FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "76"}
    table = command("run", path, "--no-track", env=narrow).stdout.partition("Baseline")[2]
    assert table.count("distance_weighted(kernel=inverse_square)") == 4
    assert "configuration" in table
