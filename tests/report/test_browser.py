import shutil

import numpy as np
import pytest
from report.reports import MARKUP, churners, classes, figures, houses, numbers, sweep

from knnlab.report.page import render

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
OVERLAPS = """() => [...document.querySelectorAll(".frame")].flatMap(frame => {
    const labels = [...frame.querySelectorAll("span")].filter(label => label.checkVisibility());
    const boxes = labels.map(label => {
        const range = document.createRange();
        range.selectNodeContents(label);
        return [label.textContent, range.getBoundingClientRect()];
    });
    return boxes.flatMap(([first, a], i) => boxes.slice(i + 1).filter(([, b]) =>
        a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom
    ).map(([second]) => [first, second]));
})"""
FEWEST_TICKS = """() => Math.min(...[...document.querySelectorAll(".area")].map(area =>
    [...area.querySelectorAll("span")].filter(tick => tick.checkVisibility()).length))"""
OUT_OF_VIEW = """selector => [...document.querySelectorAll(selector)].filter(cell =>
    cell.getBoundingClientRect().right >
    cell.closest("header, .scroll").getBoundingClientRect().right + 1
).map(cell => cell.textContent)"""
SCORES = """.tiles dd, #leaderboard td:nth-child(-n + 5), #choices td:nth-child(-n + 4),
    #importance td, #winner td, #learners td, #scores td:nth-child(2)"""
COLOURS = """() => [...document.querySelectorAll("body *:not(svg *)")]
    .filter(node => [...node.childNodes].some(child => child.data?.trim().length > 1))
    .map(node => getComputedStyle(node).color)"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


def many_configurations():
    distances = {"minkowski": {"p": np.linspace(1, 2, 5).tolist()}}
    encode = {"columns": {name: ["min_max", "z_score", "identity"] for name in "abc"}}
    frame = numbers(60).assign(y=lambda frame: frame.y * 1e4 + 0.5)
    return sweep(frame, k="1..9", encode=encode, distance=distances, aggregator=["mean", "median"])


def long_markup():
    labels = [f"{MARKUP[i % len(MARKUP)]}{'W' * 3000}{i}" for i in range(26)]
    return sweep(classes(labels), name="W" * 200, k=[1, 2, 4, 8, 16, 32, 64])


def adjusted_blend():
    grid = {"adjust": ["none", "additive"], "aggregator": ["distance_weighted", "kriging"]}
    spec = {"select": "blend", "baselines": ["linear"], "scorers": ["rmse", "mae", "mape", "r2"]}
    return sweep(houses(), houses(50), k=[5, 20], report={"rows": True}, **grid, **spec)


def two_classes():
    scorers = ["balanced_accuracy", "average_precision", "log_loss"]
    return sweep(churners(), k="1..40", calibrate=True, threshold="f1", scorers=scorers)


@pytest.mark.parametrize("make", [many_configurations, long_markup, adjusted_blend, two_classes])
def test_a_page_fits_every_width_with_its_scores_in_view_and_asks_for_nothing(browser, make):
    page, events = browser.new_page(offline=True), []
    for event in "request", "dialog", "console", "pageerror":
        page.on(event, lambda happened: events.append(happened))
    page.set_content(render(make()))
    assert page.locator(SCORES).count() > 10
    for width in 1280, 760, 390:
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("document.documentElement.scrollHeight") < 8000
        assert page.evaluate(OVERLAPS) == []
        assert page.evaluate(FEWEST_TICKS) >= 2
        assert page.evaluate(OUT_OF_VIEW, SCORES) == []
        assert page.locator(".tiles b").first.bounding_box()["y"] < 600
    assert page.locator("#curves .line.c0").bounding_box()["width"] > 200
    assert events == []


def luminance(colour):
    """As the Web Content Accessibility Guidelines define it."""
    channels = np.array(figures(colour)[:3]) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_the_page_follows_the_readers_theme_and_stays_legible(browser, theme):
    page = browser.new_page(offline=True, color_scheme=theme)
    page.set_content(render(two_classes()))
    for part in "body", "th", ".config li":
        style = page.locator(part).first.evaluate("node => getComputedStyle(node).backgroundColor")
        assert (luminance(style) < 0.1) == (theme == "dark")
        for colour in set(page.evaluate(COLOURS)):
            darker, lighter = sorted([luminance(style), luminance(colour)])
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5
