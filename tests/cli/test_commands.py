import csv
import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import jsonschema
import pandas as pd
import pytest
import yaml
from harness import PENGUINS, command, run_json, sweep, write
from shared_data import ROOT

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
    best = json.loads(command("run", spec, "--no-track", "--json", cwd=tmp_path).stdout)["best"]
    assert f"k={best['k']}\n" in done.stdout.partition("Winner")[2]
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
