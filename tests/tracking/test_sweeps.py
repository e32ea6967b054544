"""Several sweeps in one experiment: their names, their winners, and what may be compared."""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from harness import write
from tracking import rig
from tracking.rig import SMALL, assert_whole, client, project, runs, shown_by, views

import knnlab
from knnlab.tracking import internals

CLASSES = {"data": {"target": "pay", "drop": ["y"]}, "aggregator": "distance_weighted"}


def winner_of(result):
    return client().get_run(result.best.run_id)


def test_the_expected_score_leads(here):
    result = knnlab.run(project(here, scorers=["rmse", "mae"]))
    winner = winner_of(result).data
    assert winner.metrics["expected_rmse"] == result.expected["rmse"]
    assert winner.metrics["expected_mae_se"] == result.expected_se["mae"]
    assert winner.tags["mlflow.note.content"].startswith("**expected rmse")
    assert sum("expected_rmse" in run.data.metrics for run in runs()) == 1
    columns = views()[rig.sweep_id(result)]["selectedColumns"]
    assert columns[1:3] == ["metrics.`expected_rmse`", "metrics.`cv_rmse`"]
    model = client().get_logged_model(result.model_uri.removeprefix("models:/"))
    assert {m.key: m.value for m in model.metrics}["expected_rmse"] == result.expected["rmse"]
    assert model.name == f"exp 1, {result.winner.title}"


@pytest.mark.parametrize("spec", [{"select": "blend"}, CLASSES | {"calibrate": True}])
def test_a_blend_or_a_calibrated_winner_is_one_run(here, spec):
    result = knnlab.run(path := project(here, **spec))
    assert_whole(result)
    assert winner_of(result).info.run_name == result.winner.title
    again = knnlab.run(path, resume=True)
    assert (again.run_ids, again.model_uri) == (result.run_ids, result.model_uri)
    assert len(runs()) == len(result.plan.grid) + 1
    expected = result.model.predict_frame("test.csv")
    pd.testing.assert_frame_equal(
        knnlab.load(again.best.run_id).predict_frame("test.csv"), expected
    )
    assert len(knnlab.load(result.run_ids[0]).recipe.members) == 1


def test_baselines_are_runs_below_the_candidates(here):
    result = knnlab.run(spec := project(here, baselines=["linear"], **SMALL))
    knnlab.run(spec, resume=True)
    winner, baseline = shown_by(views()[rig.sweep_id(result)])
    assert len(runs()) == 2
    assert winner.info.run_id == result.best.run_id
    assert baseline.info.run_name == "linear"
    assert baseline.data.metrics["cv_rmse"] == result.learners[0].score
    assert "k" not in baseline.data.metrics
    with pytest.raises(knnlab.UserError, match="is a baseline"):
        knnlab.load(baseline.info.run_id)


def test_what_differs_is_named_and_only_like_scores_are_ranked_together(here):
    spec = project(here, **SMALL, scorers={"accuracy_within": {"tolerance": 0.05}})
    changes = [
        [],
        ["split=holdout"],
        ["scorers={accuracy_within: {tolerance: 0.1}}"],
        ["data.drop=[pay, length]"],
    ]
    results = [knnlab.run(spec, overrides=overrides) for overrides in changes]
    ids, saved = [result.best.run_id for result in results], views()
    names = [saved[rig.sweep_id(result)]["name"] for result in results]
    assert names[0].startswith("Sweep 1: accuracy_within(tolerance=0.05)")
    assert names[1] == "Sweep 2: split=holdout"
    assert "tolerance=0.1" in names[2]
    assert "drop + length" in names[3]

    everything = saved["winners"]
    assert [run.info.run_id for run in shown_by(everything)] == ids[::-1]
    assert not [column for column in everything["selectedColumns"] if "metrics" in column]
    assert {"params.`split`", "params.`scorers`", "params.`drop`"} < {
        *everything["selectedColumns"]
    }
    assert "params.`seed`" not in everything["selectedColumns"]
    assert len({run.data.tags["mlflow.runColor"] for run in shown_by(everything)}) == 4

    rankings = [view for key, view in saved.items() if key.startswith("winners-")]
    groups = [[run.info.run_id for run in shown_by(view)] for view in rankings]
    assert sorted(groups) == sorted([[ids[0], ids[3]], [ids[1]], [ids[2]]])


@pytest.mark.parametrize("better_first", [True, False])
def test_each_sweep_keeps_its_winner_and_report(here, better_first):
    spec = project(here, aggregator="mean", distance=["euclidean", "manhattan"])
    distances = [row.config["distance"] for row in knnlab.run(spec, track=False).leaderboard]
    one, other = distances if better_first else distances[::-1]
    first = knnlab.run(spec, overrides=[f"distance={one}"])
    report = Path(first.report).read_bytes()
    second = knnlab.run(spec, overrides=[f"distance=[{one}, {other}]"], resume=True)
    assert (first.best.run_id == second.best.run_id) == better_first
    assert Path(first.report).read_bytes() == report != Path(second.report).read_bytes()
    listed = shown_by(views()["winners"])
    assert {run.info.run_id for run in listed} == {first.best.run_id, second.best.run_id}
    assert f"Sweep 2: distance + {other}" in winner_of(second).data.tags["knnlab.won"]
    assert "Sweep 1" in winner_of(first).data.tags["knnlab.won"]
    assert sum(run.data.tags["mlflow.note.content"].count("report.html") for run in listed) == 2
    assert len({run.data.tags["mlflow.runColor"] for run in runs()}) == 2


def test_the_command_on_a_runs_page_works_as_pasted_even_after_a_move(bare, monkeypatch):
    (bare / "it's old").mkdir()
    monkeypatch.chdir(bare / "it's old")
    result = knnlab.run(project(Path.cwd(), **SMALL))
    monkeypatch.chdir(shutil.move(bare / "it's old", bare / "new $HOME"))
    knnlab.load("exp.yaml")
    line = winner_of(result).data.tags["mlflow.note.content"].splitlines()[-1].strip("`")
    shutil.copy("test.csv", bare / "NEW.csv")
    pasted = f"{shlex.quote(sys.executable)} -m {line} -o out.csv"
    subprocess.run(pasted, shell=True, cwd=bare, check=True, capture_output=True)
    predicted = pd.read_csv(bare / "out.csv")["prediction"]
    assert list(predicted) == pytest.approx(result.model.predict("test.csv"))


def test_a_description_that_the_user_wrote_is_kept(here):
    first = knnlab.run(spec := project(here, **SMALL))
    client().set_tag(first.best.run_id, "mlflow.note.content", "Shown on Monday.\n\nThey liked it.")
    note = winner_of(knnlab.run(spec, resume=True)).data.tags["mlflow.note.content"]
    assert note.endswith("report.html)\n\nShown on Monday.\n\nThey liked it.")


def test_columns_with_their_own_encoders_have_readable_names(here):
    project(here)
    rows = pd.read_csv("train.csv").rename(columns={"length": "कीमत", "depth": "größe"})
    columns = {name: ["min_max", "z_score"] for name in ("कीमत", "größe")}
    spec = {"name": "exp", "data": {"target": "y"}, "encode": {"columns": columns}}
    assert_whole(knnlab.run(spec, data=rows))
    for run in runs():
        params = run.data.params
        assert params["encode.columns.1"] in ("कीमत=min_max", "कीमत=z_score")
        assert params["encode.columns.1"] in run.info.run_name
        assert f"größe={params['encode.columns.größe']}" in run.info.run_name


def test_no_cell_or_secret_is_logged_outside_the_model(here):
    loader = """
        import pandas as pd

        def vault(path, *, password: str = ""):
            return pd.read_csv(path)

        def knnlab_register(registry):
            registry.loader(vault)
    """
    write(here / "my.py", loader)
    data = {"loader": {"vault": {"password": "hunter2"}}}
    spec = project(here, plugins=["my.py"], data=data, **SMALL)
    rows = pd.read_csv("train.csv")
    rows["kind"] = rows["kind"] + "-private"
    rows["length"] += 7654000
    rows.to_csv("train.csv", index=False)
    knnlab.run(spec)
    stored = [here / "mlflow.db", *(here / "mlruns").rglob("*"), *(here / ".knnlab").rglob("*")]
    for file in filter(Path.is_file, stored):
        content = file.read_bytes()
        assert b"hunter2" not in content, file
        if "data" not in file.relative_to(here).parts:
            assert b"-private" not in content, file
            assert not [cell for cell in rows["length"] if b"%d" % cell in content], file


def test_a_view_with_many_long_columns_still_fits_in_a_tag():
    columns = {f"params.`{'é' * 80}{number}`": 100 for number in range(50)}
    _, value = internals.view_tag("key", internals.View("name", "", "k", True, columns, "curve"))
    kept = json.loads(value)["selectedColumns"]
    assert len(value) <= 5000
    assert kept == list(columns)[: len(kept)]
    assert len(kept) > 5


def test_a_view_that_the_store_refuses_costs_only_itself(here, monkeypatch):
    monkeypatch.setattr(internals, "_VIEW", "no key may hold *")
    result = knnlab.run(spec := project(here, **SMALL))
    assert result.undelivered is None
    assert "did not save the view" in str(result.notices)
    assert len(knnlab.load(spec).predict("test.csv")) == 20
