"""`knnlab ui`, plain `mlflow ui`, and what a browser shows."""

import json
import shlex
import shutil
import signal
import socket

import pandas as pd
import psutil
import pytest
from harness import command, write
from tracking import rig
from tracking.rig import eventually, project

import knnlab
from knnlab import UserError
from knnlab.cli.ui import ui

WIDTH = 1280
FLAGS = "--disable-quic --disable-background-networking --disable-component-update --disable-sync"


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=FLAGS.split())
        page = browser.new_page(viewport={"width": WIDTH, "height": 1000})
        page.set_default_timeout(60_000)
        yield page
        browser.close()


@pytest.fixture(params=["knnlab ui", "mlflow server"])
def site(request, here, page):
    """A server of the store here, and the tracking URI that logs to it. No other host is asked."""
    own = request.param == "knnlab ui"
    outside = []
    with (
        rig.Server(here, "knnlab", "ui", "--no-browser") if own else rig.mlflow_server(here) as site
    ):
        page.route(
            lambda url: not url.startswith(site.url),
            lambda route: (outside.append(route.request.url), route.abort()),
        )
        site.is_own, site.uri = own, None if own else site.url
        site.link = lambda result, name: result.links[name].replace(":5000/", f":{site.port}/")
        yield site
    assert not (own and outside)


def cell(page, row, column):
    return page.locator(f'.ag-row[row-index="{row}"] [col-id="{column}"]')


def run_names(page):
    return page.locator('.ag-row a[href*="/runs/"]')


def visit(page, address):
    """Load it afresh. A change of only the part after `#` would race with the page's own."""
    page.goto("about:blank")
    page.goto(address)


def assert_names(page, names):
    def check():
        assert run_names(page).all_inner_texts() == names

    eventually(check)


def assert_shows(page, result):
    """The runs in order, with the winner's scores inside the window."""
    scores = {"expected_rmse": result.expected["rmse"], "cv_rmse": result.best.cv["rmse"]}

    def check():
        for key, score in scores.items():
            shown = cell(page, 0, f"metrics.`{key}`")
            assert shown.all_inner_texts() == [repr(score)]
            assert (box := shown.bounding_box())
            assert box["x"] + 60 < WIDTH

    page.locator('.ag-row[row-index="0"]').get_by_text("1 winner").wait_for()
    eventually(check)
    assert_names(page, [row.title for row in result.leaderboard])


def test_a_browser_shows_the_leaderboard_the_curves_and_the_winners(here, page, site):
    hostile = "<img src=x> *[a](b)*"
    spec = project(here, select="one_se", k="1..20")
    pd.read_csv("train.csv").assign(**{hostile: range(60)}).to_csv("train.csv", index=False)
    earlier = knnlab.run(spec, overrides=["split=holdout"], tracking_uri=site.uri)
    drop = f"data.drop={json.dumps(['pay', hostile])}"
    result = knnlab.run(spec, overrides=[drop], tracking_uri=site.uri)
    link = site.link(result, "leaderboard")

    page.goto(link)
    assert_shows(page, result)
    if site.is_own:
        assert not page.get_by_text("MLflow Assistant").is_visible()
        page.reload()
        assert_shows(page, result)
        breadcrumb = page.get_by_role("link", name="exp", exact=True).last
        for go_back in page.go_back, breadcrumb.click:
            run_names(page).last.click()
            page.get_by_text("knnlab predict").wait_for()
            go_back()
            assert_shows(page, result)
    elif rig.MLFLOW >= (3, 19):  # the way to keep the columns on a plain server
        page.get_by_role("button", name="Override saved view").click()
        page.wait_for_url(lambda url: "viewStateShareKey" not in url)
        page.reload()
        assert_shows(page, result)

    visit(page, link.partition("?")[0] + f"/{result.best.run_id}")
    _, _, run_id, _, _, uri = shlex.split(page.get_by_text("knnlab predict").inner_text())
    for name in run_id, page.url:
        assert list(knnlab.load(name, uri).predict("test.csv")) == list(
            result.model.predict("test.csv")
        )
    assert page.get_by_text(f"drop + {hostile}.").is_visible()
    target = page.get_by_role("link", name="Open the report").get_attribute("href")
    visit(page, f"{site.url}/{target}")
    report = page.frame_locator("iframe")
    report.locator("svg").first.wait_for()
    assert result.best.config["distance"] in report.locator("body").inner_text()

    visit(page, site.link(result, "charts"))
    lines = page.locator(".js-plotly-plot").first.locator("path.js-line")

    def four_colours():
        assert len(set(lines.evaluate_all("all => all.map(line => line.style.stroke)"))) == 4

    eventually(four_colours)

    visit(page, link.replace(rig.sweep_id(result), "winners"))
    cell(page, 0, "tags.`knnlab.won`").get_by_text("Sweep 2: split=kfold").wait_for()
    cell(page, 1, "tags.`knnlab.score`").get_by_text("rmse").wait_for()
    assert_names(page, [result.winner.title, earlier.winner.title])
    assert not page.locator('[col-id^="metrics."]').count()

    if site.is_own and rig.MLFLOW >= (3, 19):
        page.set_viewport_size({"width": 390, "height": 1000})
        visit(page, link)

        def fits():
            assert (box := run_names(page).first.bounding_box())
            assert box["x"] + box["width"] < 390
            assert page.evaluate("document.documentElement.scrollWidth") == 390

        eventually(fits)


@pytest.mark.skipif(rig.MLFLOW < (3, 19), reason="MLflow 3.6 has no workspaces")
def test_the_link_opens_the_runs_on_a_server_with_workspaces(here, page, monkeypatch):
    with rig.mlflow_server(here, "server", "--enable-workspaces") as server:
        page.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
        rig.client(server.url).create_workspace("team-a")
        monkeypatch.setenv("MLFLOW_WORKSPACE", "team-a")
        result = knnlab.run(project(here), tracking_uri=server.url)
        page.goto(result.links["leaderboard"])
        assert_shows(page, result)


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
        assert server.process.wait(180) == 0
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
        assert "mlflow" in psutil.Process(server.process.pid).cmdline()
    assert "viewStateShareKey" in server.log.read_text()
