"""Time and peak memory of the commands as rows grow, and the gain from a second Dask worker.

python benchmarks/scaling.py [rows] [predicting] [workers]
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import hardware

# In a process of its own, since a child's peak memory starts from its parent's.
WRITE = """
import sys, numpy as np, pyarrow as pa, pyarrow.csv
rows, columns = map(int, sys.argv[1:3])
x = np.random.default_rng(0).normal(size=(columns, rows)).round(6)
table = {f"x{i}": column for i, column in enumerate(x)} | {"y": (np.sin(x[0]) + x[1]).round(6)}
pa.csv.write_csv(pa.table(table), sys.argv[3])
"""


def table(folder, shape):
    path = folder / "{}x{}.csv".format(*shape)
    if not path.exists():
        subprocess.run([sys.executable, "-c", WRITE, *map(str, shape), path], check=True)
    return path.name


def command(folder, *args, **env):
    """(seconds, peak megabytes, what it printed) of the whole command."""
    argv = [sys.executable, "-m", "knnlab", *args]
    start = time.perf_counter()
    process = subprocess.Popen(
        argv, cwd=folder, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    printed = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, argv
    return time.perf_counter() - start, usage.ru_maxrss / 1024, printed


def run(folder, shape, spec, *args, **env):
    """(seconds, peak megabytes, the best candidate) of `knnlab run`."""
    data = {"path": table(folder, shape), "target": "y"}
    (folder / "exp.yaml").write_text(json.dumps(spec | {"data": data}))
    seconds, peak, printed = command(folder, "run", "exp.yaml", "--json", *args, **env)
    return seconds, peak, json.loads(printed)["best"]


def rows(folder):
    print("| table | tracked | seconds | peak MB |\n|---|---|---|---|")
    spec = {"k": "1..50", "split": "holdout", "aggregator": ["mean", "distance_weighted"]}
    for columns in 3, 20:
        run(folder, (100_000, columns), spec, "--no-track")
        for size, track in (100_000, False), (1_000_000, False), (1_000_000, True):
            seconds, peak, _ = run(
                folder, (size, columns), spec, "--track" if track else "--no-track"
            )
            print(f"| {size:,} × {columns} | {track} | {seconds:.1f} | {peak:,.0f} |", flush=True)


def predicting(folder):
    print("| command | rows | seconds | peak MB |\n|---|---|---|---|")
    run(folder, (20_000, 8), {"k": 10}, "--no-track", "-o", "out")
    for name in "predict", "neighbors":
        for size in 20_000, 100_000, 1_000_000, 10_000_000:  # the first warms up
            new = table(folder, (size, 8))
            seconds, peak, _ = command(folder, name, "out", new, "-o", "answers.parquet")
            print(f"| {name} | {size:,} | {seconds:.2f} | {peak:,.0f} |", flush=True)


def workers(folder):
    print("| single-threaded workers | seconds |\n|---|---|")
    spec = {"k": "1..50", "encode": {"numeric": ["min_max", "z_score", "robust"]}}
    spec |= {"distance": ["euclidean", "manhattan"], "aggregator": ["mean", "median"]}
    run(folder, (20_000, 30), spec, "--no-track")
    found = []
    for count in 1, 2:
        found.append(
            run(folder, (150_000, 30), spec, "--no-track", f"--workers={count}", KNNLAB_THREADS="1")
        )
        print(f"| {count} | {found[-1][0]:.1f} |", flush=True)
    assert found[0][2] == found[1][2]
    print(f"\nTwo workers are {found[0][0] / found[1][0]:.2f} times as fast as one.")


if __name__ == "__main__":
    print(hardware())
    with TemporaryDirectory() as scratch:
        for part in rows, predicting, workers:
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                print()
                part(Path(scratch))
