"""A real MLflow server, behind a proxy that makes it old, busy, slow or read-only."""

import time
import uuid

import mlflow
import pytest
import requests
from tracking.rig import SMALL, assert_whole, client, project, refusal

import knnlab
from knnlab import UserError
from knnlab.tracking import store


@pytest.fixture
def spec(bare):
    """A spec with an experiment to itself."""
    return project(bare, f"{uuid.uuid4().hex}.yaml", **SMALL)


def test_a_server_without_logged_models_is_refused_before_any_work(proxy, spec):
    proxy.rule = lambda method, path: 404 if "logged-models" in path else None
    assert "needs MLflow 3.0 or later" in refusal(spec, tracking_uri=proxy.url)
    assert client(proxy.url).get_experiment_by_name(spec.stem) is None


@pytest.mark.parametrize("exists", [False, True])
def test_a_user_who_may_only_read_is_told_before_any_work(proxy, spec, exists):
    if exists:
        knnlab.run(spec, tracking_uri=proxy.url)
    proxy.rule = lambda method, path: None if method == "GET" or "search" in path else 403
    assert "does not allow this user" in refusal(spec, tracking_uri=proxy.url)
    if exists:
        assert len(knnlab.load(spec, proxy.url).predict("test.csv")) == 20


@pytest.mark.parametrize("start", ["experiments/search", "runs/create", "report.html"])
def test_two_seconds_of_429s_lose_nothing(proxy, spec, start):
    refused = []

    def rule(method, path):
        now = time.monotonic()
        if now < refused[0] + 2 if refused else start in path:
            refused.append(now)
            return 429

    proxy.rule = rule
    result = knnlab.run(spec, tracking_uri=proxy.url)
    assert refused
    assert result.undelivered is None
    assert_whole(result, proxy.url)


def test_only_the_first_answer_must_be_quick(server, spec, monkeypatch):
    waits, send = [], requests.Session.send

    def watched(session, request, **options):
        waits.append((request.method, options["timeout"]))
        return send(session, request, **options)

    monkeypatch.setattr(requests.Session, "send", watched)
    assert knnlab.run(spec, tracking_uri=server.url).undelivered is None
    assert waits[0][1] == store.PATIENCE
    uploads = [seconds for method, seconds in waits if method == "PUT"]
    assert uploads
    assert all(seconds is None or seconds >= 120 for seconds in uploads)


def test_a_registry_apart_from_the_tracking_store(here, server, spec, monkeypatch):
    result = knnlab.run(spec, tracking_uri=server.url)
    expected = list(result.model.predict("test.csv"))
    logged = client(server.url).get_logged_model(result.model_uri.removeprefix("models:/"))
    client(server.url).create_registered_model("best")
    client(server.url).create_model_version("best", result.model_uri, model_id=logged.model_id)
    with pytest.raises(UserError, match="cannot fetch"):
        knnlab.load("models:/best/1")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", server.url)
    assert list(knnlab.load("models:/best/1").predict("test.csv")) == expected

    # The other way round: the registry is a file, and the server holds the model's files.
    client().create_registered_model("other")
    client().create_model_version("other", logged.artifact_location)
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "sqlite:///mlflow.db")
    assert list(knnlab.load("models:/other/1", server.url).predict("test.csv")) == expected


@pytest.mark.parametrize(("version", "page"), [("3.1.4", "?view"), ("3.2.0", "/runs?search")])
def test_the_link_leads_to_where_that_version_shows_runs(proxy, spec, version, page):
    proxy.version = version
    link = knnlab.run(spec, tracking_uri=proxy.url).links["leaderboard"]
    number = client(proxy.url).get_experiment_by_name(spec.stem).experiment_id
    assert link.startswith(f"{proxy.url}/#/experiments/{number}{page}")
    assert "workspace" not in link


def test_files_go_to_the_runs_server_whatever_mlflow_is_set_to(proxy, server, spec, monkeypatch):
    seen = []
    proxy.rule = lambda method, path: seen.append(path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", proxy.url)
    mlflow.set_tracking_uri(proxy.url)
    try:
        assert knnlab.run(spec, tracking_uri=server.url).undelivered is None
        knnlab.load(spec, server.url)
        assert mlflow.get_tracking_uri() == proxy.url
    finally:
        mlflow.set_tracking_uri(None)
    assert not seen
