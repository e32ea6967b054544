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
}


def table(rows, task):
    random = np.random.default_rng(7)
    x = random.normal(size=(rows, 4)) @ random.normal(size=(4, 9))
    x += random.normal(0, 0.2, (rows, 9))
    y = 9 + np.sin(x[:, 0]) + x[:, 1] / 3
    frame = pd.DataFrame(x).add_prefix("x").assign(kind=random.choice(list("abcde"), rows))
    return frame.assign(group=np.arange(rows) % 5, y=y if task == "regression" else y.round())


def spec_for(plugin, task):
    written = {plugin.name: OPTIONS.get(plugin.name)}
    spec = {"data": {"target": "y", "task": task, "drop": "group"}, "k": "1..30"}
    if plugin.kind == "encoder":
        return spec | {"encode": {plugin.accepts: written}}
    if plugin.name == "haversine":
        spec["data"] = {"target": "y", "features": ["x0", "x1"]}
        spec["encode"] = {"numeric": "identity"}
    return spec | {
        {"scorer": "scorers", "splitter": "split"}.get(plugin.kind, plugin.kind): written
    }


def main():
    print(hardware(), "\n\n| plugin | 200 rows, ms | 50,000 rows, ms |\n|---|---|---|")
    for plugin in load_registry().plugins:
        if plugin.kind == "loader" or (plugin.kind, plugin.name) == ("splitter", "none"):
            continue
        if plugin.kind in sys.argv or len(sys.argv) == 1:
            task, times = plugin.task or "regression", []
            for rows in 200, 50_000:
                sweep = partial(
                    knnlab.run, spec_for(plugin, task), data=table(rows, task), track=False
                )
                times.append(f"{1000 * best_of(sweep, runs=3, seconds=4)[0]:,.0f}")
            print(f"| {plugin.kind} {plugin.name} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
