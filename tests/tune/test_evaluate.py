"""Results as plain data: checkpoints, pickles, bounded memory, and failures."""

import json
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from harness import PENGUINS, command, said, scores, sweep, table, write

import knnlab

SPEC = {"data": {"path": str(PENGUINS), "target": "body_mass_g"}, "k": [3, 9]}
SCALED = """
    def scaled(near):
        import helper
        return near.targets.mean(axis=1) * helper.FACTOR

    def knnlab_register(registry):
        registry.aggregator(scaled)
    """


@pytest.mark.parametrize("select", ["best", "blend"])
def test_resuming_computes_only_what_is_new(tmp_path, monkeypatch, select):
    monkeypatch.chdir(tmp_path)
    narrow = SPEC | {"select": select}
    wide = narrow | {"distance": ["euclidean", "manhattan"]}
    knnlab.run(narrow, track=False, resume=True)
    searches = []
    resumed = knnlab.run(
        wide, track=False, resume=True, on_progress=lambda _, n: searches.append(n)
    )
    assert said(resumed, "Resumed with 1 of 2")
    assert set(searches) == {5}
    whole = knnlab.run(wide, track=False)
    assert (scores(resumed), resumed.expected) == (scores(whole), whole.expected)
    assert resumed.model.predict_frame(PENGUINS, 0.9).equals(
        whole.model.predict_frame(PENGUINS, 0.9)
    )
    for checkpoint in (tmp_path / ".knnlab" / "checkpoints").iterdir():
        checkpoint.write_bytes(checkpoint.read_bytes()[:100])
    assert said(knnlab.run(wide, track=False, resume=True), "Resumed with 0 of 2")


@pytest.mark.parametrize("installed", [False, True])
def test_an_edit_to_code_that_a_plugin_imports_is_noticed(tmp_path, installed):
    site, spec = tmp_path / "site", SPEC | {"aggregator": "scaled"}
    if installed:
        write(site / "mine" / "__init__.py", SCALED)
        write(site / "mine-1.0.dist-info" / "METADATA", "Name: mine\nVersion: 1.0\n")
        write(site / "mine-1.0.dist-info" / "entry_points.txt", "[knnlab]\nmine = mine\n")
    else:
        spec["plugins"] = str(write(tmp_path / "my.py", SCALED))
    write(tmp_path / "exp.yaml", json.dumps(spec))
    how = {"cwd": tmp_path, "env": {"PYTHONPATH": ":".join([str(site), *sys.path])}}
    run = "run", "exp.yaml", "--no-track", "--resume"
    write(site / "helper.py", "FACTOR = 1\n")
    command(*run, "-o", "out", **how)
    assert "Resumed with 1 of 1" in command(*run, **how).stderr
    assert "no longer" not in command("predict", "out", PENGUINS, **how).stderr
    write(site / "helper.py", "FACTOR = 2.5\n")
    assert "Resumed with 0 of 1" in command(*run, **how).stderr
    assert "no longer gives the answers" in command("predict", "out", PENGUINS, **how).stderr


def test_a_result_opens_in_another_process_without_its_plugin_file(tmp_path):
    code = "def first(near): return near.targets[:, 0]\n"
    plugin = write(
        tmp_path / "my.py", code + "def knnlab_register(registry): registry.aggregator(first)"
    )
    result = knnlab.run(SPEC | {"plugins": plugin, "aggregator": "first"}, track=False)
    (tmp_path / "result").write_bytes(pickle.dumps(result))
    plugin.unlink()
    script = (
        "import json, pickle, sys; result = pickle.load(open('result', 'rb'));"
        "print(json.dumps([result.to_dict(), result.model.predict(sys.argv[1]).tolist()]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, PENGUINS], cwd=tmp_path)
    assert json.loads(printed) == [result.to_dict(), result.model.predict(PENGUINS).tolist()]


def test_only_the_winner_keeps_all_its_predictions():
    x = np.random.default_rng(0).uniform(size=(9000, 2))
    result = sweep(table(x, x.sum(axis=1)), k=[1, 5], distance=["cosine", "euclidean", "chebyshev"])
    kept = [sum(map(len, found.predictions)) for found in result.cv_results]
    assert kept == [1125, 9000, 1125]
    held = result.model.held_out()
    assert (
        result.held_out.predicted[np.argsort(result.held_out.data.rows)] == held.prediction
    ).all()


def test_thousands_of_classes_cost_no_matrix_of_all_rows_and_classes():
    rows, classes = 20_000, 4000
    frame = table(np.arange(rows) / 7, np.arange(rows) // 5)
    tracemalloc.start()
    result = sweep(frame, "classification", k=[1, 2], split="leave_one_out", scorers="log_loss")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * rows * classes / 2
    # At k=2, the two rows at the ends of each class give it half, but for the very first and last.
    assert result.best.cv["log_loss"] == pytest.approx(np.log(2) * (2 * classes - 2) / rows)


def test_a_plugin_that_exits_fails_only_its_configuration(tmp_path):
    code = "import sys\ndef leave(near): sys.exit(0)\n"
    plugin = write(
        tmp_path / "my.py", code + "def knnlab_register(registry): registry.aggregator(leave)"
    )
    result = knnlab.run(SPEC | {"plugins": plugin, "aggregator": ["leave", "mean"]}, track=False)
    assert "SystemExit" in result.failures[0].error
    assert result.best.config["aggregator"] == "mean"


@pytest.mark.parametrize("split", ["kfold", "leave_one_out"])
def test_a_step_that_fails_spares_the_configurations_that_share_its_search(tmp_path, split):
    code = """
        def broken(train): raise KeyError
        def knnlab_register(registry):
            registry.adjuster(broken)
            registry.encoder(broken)
        """
    frame = table(np.arange(20.0), np.sqrt(np.arange(20)))
    spec = {"adjust": ["broken", "none"], "encode": {"target": ["broken", "identity"]}}
    result = sweep(frame, plugins=write(tmp_path / "my.py", code), split=split, **spec)
    assert len(result.failures) == 3
    assert result.best.cv == sweep(frame, split=split).best.cv
