"""A study in MLflow."""

import json

import pytest
from harness import write
from study.studies import saved_tables, waves
from tracking import rig

import knnlab
from knnlab.tracking import site
from knnlab.tracking.address import locate


@pytest.fixture
def spec(here):
    spec = {"data": saved_tables(here, 2), "seed": "0..1", "baselines": "linear"}
    spec["data"][1]["name"] = "<b>/ü"
    return write(here / "exp.yaml", json.dumps(spec | {"aggregator": ["mean", "median"]}))


def test_the_verdict_is_logged_and_each_table_has_an_experiment_of_its_own(spec):
    study = knnlab.run(spec)
    [view] = rig.views().values()
    verdict, *contenders = rig.shown_by(view)
    assert verdict.data.metrics == {"friedman_p": study.friedman_p}
    files = {file.path for file in rig.client().list_artifacts(verdict.info.run_id)}
    assert files >= {"report.html", "scores.csv", "scores.md", "scores.tex", "spec.yaml"}
    for run, rank, place in zip(contenders, study.ranks, study.verdict.order, strict=True):
        assert (run.info.run_name, run.data.params) == (rank["name"], rank["config"])
        assert run.data.metrics["mean_rank"] == rank["mean_rank"]
        assert run.data.metrics["rmse/t0"] == study.means[0, place]
    assert study.links["ranks"].endswith(site.landing(locate(None), "exp", spec))

    for table, result in study.tables.items():
        names = {run.info.run_name for run in rig.runs(name=f"exp: {table}")}
        assert len(names) == 3
        assert any("linear" in name for name in names)
        model = knnlab.load(result.best.run_id)
        assert model.predict(waves(9)).tolist() == result.model.predict(waves(9)).tolist()
    with pytest.raises(knnlab.UserError):
        knnlab.load(verdict.info.run_id)


def test_a_resumed_study_reuses_its_tables_runs(spec):
    first, again = knnlab.run(spec), knnlab.run(spec, resume=True)
    assert again.ranks == first.ranks
    assert again.tables["t0"].best.run_id == first.tables["t0"].best.run_id
    assert [len(rig.shown_by(view)) for view in rig.views().values()] == [4, 4]


def test_a_study_outlasts_its_server_and_is_delivered_on_resuming(spec, proxy, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")

    def go_down(done, total):
        proxy.rule = lambda method, path: 503

    broken = knnlab.run(spec, tracking_uri=proxy.url, on_progress=go_down)
    assert len(broken.tables) == 2
    assert "--resume" in broken.undelivered
    proxy.rule = lambda method, path: None
    study = knnlab.run(spec, tracking_uri=proxy.url, resume=True)
    assert (study.ranks, study.undelivered) == (broken.ranks, None)
    [view] = rig.views(proxy.url).values()
    assert len(rig.shown_by(view, proxy.url)) == 4
    assert all(result.model_uri for result in study.tables.values())
