"""Every built-in in a sweep of its own, on a small and a large table, to show up outliers.

python benchmarks/features.py [kind ...]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from timing import best_of, hardware

import knnlab
from knnlab.plugins.discovery import load_registry

OPTIONS = {
    "divide_by": {"constant": 2},
    "cyclic": {"period": 7},
    "equal_interval": {"order": list("abcde")},
    "minkowski": {"p": 3},
    "column_weights": {"weights": {"x0": 2}},
    "predefined": {"column": "group"},
    "grouped": {"column": "group"},
    "time_ordered": {"column": "x8"},
    "spatial": {"latitude": "x0", "longitude": "x1", "km": 50},
    "cost": {"miss": 5, "false_alarm": 1},
    "select_best": {"columns": 5},
}
KEYS = {"scorer": "scorers", "splitter": "split", "adjuster": "adjust", "baseline": "baselines"}
FOR_TWO_CLASSES = "average_precision", "cost"


def table(rows, task):
    random = np.random.default_rng(7)
    x = random.normal(size=(rows, 4)) @ random.normal(size=(4, 9))
    x += random.normal(0, 0.2, (rows, 9))
    y = 9 + np.sin(x[:, 0]) + x[:, 1] / 3
    frame = pd.DataFrame(x).add_prefix("x").assign(kind=random.choice(list("abcde"), rows))
    return frame.assign(group=np.arange(rows) % 5, y=y if task == "regression" else y.round())


def sweep_of(plugin, rows):
    task = plugin.task or "regression"
    frame, written = table(rows, task), {plugin.name: OPTIONS.get(plugin.name)}
    spec = {"data": {"target": "y", "task": task, "drop": "group"}, "k": "1..30"}
    if plugin.kind == "encoder":
        spec["encode"] = {plugin.accepts: written}
    else:
        spec[KEYS.get(plugin.kind, plugin.kind)] = written
    if plugin.name == "haversine":
        spec["data"] = {"target": "y", "features": ["x0", "x1"]}
    if plugin.name in FOR_TWO_CLASSES:
        frame["y"] = frame.y > 9
    if plugin.accepts == "text":
        frame["kind"] += " " + frame.x0.round(2).astype(str)
        spec["data"]["types"] = {"kind": "text"}
    if plugin.accepts == "vector":
        frame["kind"] = list(frame.filter(like="x").to_numpy())
    return partial(knnlab.run, spec, data=frame, track=False)


def main():
    print(hardware(), "\n\n| plugin | 200 rows, ms | 50,000 rows, ms |\n|---|---|---|")
    for plugin in load_registry().plugins:
        if plugin.kind == "loader" or (plugin.kind, plugin.name) == ("splitter", "none"):
            continue
        if plugin.kind in sys.argv or len(sys.argv) == 1:
            sweeps = [sweep_of(plugin, rows) for rows in (200, 50_000)]
            times = [f"{1000 * best_of(sweep, runs=2, seconds=2)[0]:,.0f}" for sweep in sweeps]
            print(f"| {plugin.kind} {plugin.name} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
