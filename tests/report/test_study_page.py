"""A study's report, in a browser."""

import pytest
from report.reports import MARKUP, plugins
from report.test_browser import OUT_OF_VIEW, browser  # noqa: F401
from study.studies import study, waves

from knnlab.report.study import render

# For each contender's line: where it leaves the axis, and the name that it ends beside.
LEADERS = """() => [...document.querySelectorAll(".diagram .leader")].map(path => {
    const at = length => path.getPointAtLength(length).matrixTransform(path.getScreenCTM());
    const [start, end] = [at(0), at(path.getTotalLength())];
    const label = [...document.querySelectorAll(".diagram li")].find(item => {
        const box = item.getBoundingClientRect();
        const distance = Math.min(Math.abs(box.left - end.x), Math.abs(box.right - end.x));
        return box.top < end.y && end.y < box.bottom && distance < 10;
    });
    return [label.title, start.x];
})"""
TICKS = """() => [...document.querySelectorAll(".diagram .axis span")].map(tick => {
    const box = tick.getBoundingClientRect();
    return box.x + box.width / 2;
})"""


@pytest.fixture
def page(browser):  # noqa: F811
    page, events = browser.new_page(offline=True), []
    for event in "request", "dialog", "console", "pageerror":
        page.on(event, lambda happened: events.append(happened))
    yield page
    assert events == []


def test_the_diagram_shows_each_mean_rank_and_joins_those_not_told_apart(page):
    frames = {f"t{seed}": waves(seed, 150) for seed in range(9)}
    found = study(frames, distance=["euclidean", "minkowski"], baselines="linear")
    page.set_content(render(found))
    assert found.conclusion in page.locator("#verdict").inner_text()
    for width in 1280, 390:
        page.set_viewport_size({"width": width, "height": 800})
        one, two, _ = page.evaluate(TICKS)
        drawn = {name: 1 + (x - one) / (two - one) for name, x in page.evaluate(LEADERS)}
        ranks = {rank["name"]: rank["mean_rank"] for rank in found.ranks}
        assert drawn == pytest.approx(ranks, abs=0.02)
        bar = page.locator(".diagram .joined").evaluate(
            "bar => bar.getBoundingClientRect().toJSON()"
        )
        joined = {name for name, x in page.evaluate(LEADERS) if bar["left"] <= x <= bar["right"]}
        assert joined == {"euclidean", "minkowski"}


def test_a_crowded_page_fits_and_keeps_users_text_as_text(page, tmp_path):
    frames = {f"{name}{'W' * 60}": waves(seed, 30) for seed, name in enumerate(MARKUP)}
    spec = {"distance": {"minkowski": {"p": [1 + n / 7 for n in range(12)]}}, "split": "holdout"}
    spec |= {"aggregator": ["mean", "distance_weighted", "broken"], "plugins": plugins(tmp_path)}
    page.set_content(render(study(frames, name=MARKUP[0] + "W" * 150, **spec)))
    assert page.locator("script, img, i").count() == 0
    assert page.locator("#by-table td").first.inner_text().startswith("<script>alert(1)")
    for width in 1280, 390:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate(OUT_OF_VIEW, "#ranks td, #pairs td, #by-table td:nth-child(2)") == []
        assert len({name for name, _ in page.evaluate(LEADERS)}) == 20


def test_the_diagram_can_be_seen_in_both_themes(page):
    page.set_content(render(study({"a": waves(0), "b": waves(1)}, baselines="linear")))

    def lightness(selector, part):
        colour = page.locator(selector).first.evaluate(f"node => getComputedStyle(node).{part}")
        return sum(map(int, colour.removeprefix("rgb(").removesuffix(")").split(","))) / 3

    papers = []
    for theme in "light", "dark":
        page.emulate_media(color_scheme=theme)
        papers.append(lightness("body", "backgroundColor"))
        for drawn in (".leader", "stroke"), (".joined", "stroke"), (".diagram li", "color"):
            assert abs(lightness(*drawn) - papers[-1]) > 100
    assert papers[0] > 200 > 50 > papers[1]


def test_no_cell_reaches_the_page_unless_it_is_asked_for():
    frame = waves(0).assign(town=["Secretville", *["Here", "There"] * 29, "Here"])
    assert "Secretville" not in render(study({"a": frame}))
    assert "Secretville" in render(study({"a": frame}, report={"rows": True}))
