"""Small sweeps for the report's tests, and a reader of the page."""

import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pandas as pd

import knnlab
from knnlab.report.page import render

PLUGINS = """
import numpy as np

def by_place(train):
    return np.arange(train.shape[1], dtype=float)

def broken(near):
    raise ValueError("</pre><script>alert(1)</script>")

def patchy(truth, predicted):
    whole = np.allclose(predicted, np.round(predicted))
    return float("nan") if whole else float(np.abs(truth - predicted).mean())

def fussy(near):
    raise ValueError(f"cannot take {near.queries[0, 0]} or {near.reference[:3, 0]}")

def knnlab_register(registry):
    registry.transform(by_place)
    registry.aggregator(broken)
    registry.aggregator(fussy)
    registry.scorer(patchy, task="regression", best="min")
"""
MARKUP = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</title></svg><i>",
    "[bold]",
    "$x^$",
    "{{ 7*7 }} &amp;",
]


def plugins(folder):
    (folder / "extra.py").write_text(PLUGINS)
    return [str(folder / "extra.py")]


def numbers(rows=150, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "c"])
    return frame.assign(y=30 * frame.b + 10 * frame.c + random.normal(size=rows))


def classes(labels, rows=300, columns=3):
    random = np.random.default_rng(0)
    codes = np.arange(rows) % len(labels)
    values = random.normal(size=(len(labels), columns))[codes] + random.normal(size=(rows, columns))
    return pd.DataFrame(values).add_prefix("x").assign(y=np.array(labels)[codes])


def houses(rows=400):
    """A price that is a sum of two columns' effects, times a factor that only neighbours find."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.uniform(size=(rows, 4)), columns=["area", "age", "east", "north"])
    place = np.sign((frame.east - 0.5) * (frame.north - 0.5))
    price = 300_000 + 200_000 * frame.area - 80_000 * frame.age + 40_000 * place
    return frame.assign(y=price + random.normal(0, 2000, rows))


def churners(rows=600):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "c"])
    return frame.assign(
        y=np.where(frame.a + frame.b * frame.c + random.normal(size=rows) / 2 > 1, "left", "stayed")
    )


def sweep(frame=None, test=None, **spec):
    return knnlab.run({"data": {"target": "y"}} | spec, data=frame, test=test, track=False)


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.result, self.html, self.builder = result, render(result), TreeBuilder()
        self.feed(self.html.strip().partition("\n")[2])
        self.root = self.builder.close()

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, dict(attrs))
        if tag in ("meta", "hr"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)

    def __getitem__(self, part):
        return self.root.find(f".//*[@id='{part}']")

    def text(self, part):
        return text(self[part])

    def tiles(self):
        """The figures of each tile at the top of the page, by its title."""
        return {text(tile[0]): figures(text(tile[1])) for tile in self["verdict"].iter("dl")}

    def table(self, part, which=0):
        """Its rows as dicts by heading. Columns without one are named by their place."""
        head, *rows = self[part].findall(".//table")[which].iter("tr")
        names = [text(cell) or place for place, cell in enumerate(head)]
        return [dict(zip(names, map(text, row), strict=True)) for row in rows]


def text(element):
    return " ".join("".join(element.itertext()).split())


def figures(written):
    plain = written.replace("−", "-").replace(",", "")
    return [float(found) for found in re.findall(r"-?\d+\.?\d*(?:e[-+]\d+)?", plain)]


def read_off(chart, style):
    """The points of the paths of one style, in the units that the chart's own ticks give."""
    drawn = "".join(p.get("d") for p in chart.iter("path") if p.get("class") == style)
    points = np.array(re.findall(r"[ML](\S+) ([-\d.]+)", drawn), float)
    found = []
    for side, along in zip(("area", "ys"), points.T, strict=True):
        ticks = chart.findall(f".//div[@class='{side}']/span")
        places, values = zip(*(figures(f"{t.get('style')} {t.text}") for t in ticks), strict=True)
        found.append(np.polyval(np.polyfit(places, values, 1), along))
    return found
