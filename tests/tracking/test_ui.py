"""`knnlab ui`, plain `mlflow ui`, and what a browser shows."""

import json
import shutil
import signal
import socket

import psutil
import pytest
from harness import command, write
from tracking import rig
from tracking.rig import project

import knnlab
from knnlab import UserError
from knnlab.cli.ui import ui

FLAGS = "--disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=FLAGS.split())
        page = browser.new_page(viewport={"width": 1500, "height": 1000})
        page.set_default_timeout(60_000)
        yield page
        browser.close()


def test_a_browser_shows_the_winner_first_then_the_curves_and_the_report(here, page):
    spec = project(here, select="one_se", k="1..20")
    knnlab.run(spec, overrides=["distance=manhattan"])
    result = knnlab.run(spec, resume=True)
    knnlab.run(project(here / "other"), overrides=["k=2"])
    outside = []
    with rig.Server(here, "knnlab", "ui", spec, "--no-browser") as server:
        page.route(
            lambda url: not url.startswith(server.url),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        link, charts = (url.replace(":5000", f":{server.port}") for url in result.links.values())
        assert server.log.read_text().splitlines()[1:] == [link]

        page.goto(link)
        first = page.locator('.ag-row[row-index="0"]')
        first.get_by_text("1 winner").wait_for()
        cells = page.locator('.ag-row a[href*="/runs/"]')
        assert cells.all_inner_texts() == [standing.title for standing in result.leaderboard]
        score = first.locator('[col-id="metrics.`cv_rmse`"]').inner_text()
        assert float(score) == pytest.approx(result.best.cv["rmse"])
        assert first.locator('[col-id="metrics.`k`"]').inner_text() == str(result.best.k)
        assert not page.get_by_text("MLflow Assistant").is_visible()

        cells.last.click()
        advice = page.get_by_text("knnlab predict").inner_text().split()
        assert not page.get_by_text("Evaluation runs").is_visible()
        for run in advice[2], page.url:
            recipe = knnlab.load(run).recipe
            assert (
                f"{recipe.lead.config.distance.label} {recipe.lead.config.aggregator.label}"
                == result.leaderboard[-1].title
            )
            assert recipe.lead.k == result.leaderboard[-1].k

        page.goto("about:blank")
        page.goto(charts)
        lines = page.locator(".js-plotly-plot").first.locator("path.js-line")
        lines.nth(3).wait_for(state="attached")
        assert len(set(lines.evaluate_all("all => all.map(line => line.style.stroke)"))) == 4

        run = link.partition("?")[0] + f"/{result.best.run_id}"
        page.goto(f"{run}/artifacts/report.html")
        report = page.frame_locator("iframe")
        report.locator("svg").first.wait_for()
        assert result.best.config["distance"] in report.locator("body").inner_text()
    assert not outside


def test_it_listens_on_loopback_alone_and_stops_cleanly(here):
    result = knnlab.run(project(here))
    with rig.Server(here, "knnlab", "ui", "--no-browser") as server:
        process = psutil.Process(server.process.pid)
        listening = [c.laddr for c in process.net_connections() if c.status == "LISTEN"]
        assert listening == [("127.0.0.1", server.port)]
        assert not process.children()
        if rig.MLFLOW >= (3, 19):  # the UI of 3.6 has no telemetry
            config = json.loads(rig.request(f"{server.url}/ajax-api/3.0/mlflow/ui-telemetry"))
            assert config["disable_ui_telemetry"]
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0
    link = result.links["leaderboard"].replace(":5000", f":{server.port}")
    assert server.log.read_text().splitlines()[1:] == [link]


def test_a_busy_port(here):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        done = command("ui", "--no-browser", "--port", busy.getsockname()[1], status=2)
    assert "in use" in done.stderr
    assert not done.stdout


def test_nothing_to_show(bare, empty_store):
    with pytest.raises(UserError, match="there is no tracking store"):
        ui(browser=False)
    shutil.copy(empty_store, bare)
    with pytest.raises(UserError, match="has no sweep"):
        ui(project(bare), browser=False)


def test_plain_mlflow_ui_finds_the_runs_and_the_report(here, capsys):
    result = knnlab.run(spec := project(here))
    with rig.mlflow_server(here, "ui") as server:
        rig.assert_whole(result, server.url)
        query = f"run_uuid={result.best.run_id}&path=report.html"
        assert "<svg" in rig.request(f"{server.url}/get-artifact?{query}")
        ui(spec, tracking_uri=server.url, browser=False)  # a server that runs needs only its link
    assert capsys.readouterr().out.strip() == result.links["leaderboard"].replace(
        ":5000", f":{server.port}"
    )


def test_it_still_serves_when_mlflows_internals_have_changed(here):
    result = knnlab.run(project(here))
    script = """
        import mlflow.server
        from knnlab.cli import main

        del mlflow.server.BACKEND_STORE_URI_ENV_VAR
        main()
    """
    write(here / "changed.py", script)
    with rig.Server(
        here, "changed", "ui", "--no-browser", MLFLOW_DISABLE_TELEMETRY="true"
    ) as server:
        rig.assert_whole(result, server.url)
        workers = psutil.Process(server.process.pid).children(recursive=True)
        assert workers
        server.process.terminate()
        assert server.process.wait(30) == 0
        _, alive = psutil.wait_procs(workers, 30, None)
        assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
    assert "viewStateShareKey" in server.log.read_text()
