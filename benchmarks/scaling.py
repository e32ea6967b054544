"""Time and peak memory of `knnlab run` as rows grow, and the gain from a second Dask worker.

python benchmarks/scaling.py [rows] [workers]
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


def run(folder, shape, spec, *args, **env):
    """(seconds, peak megabytes, the best candidate) of the whole command."""
    table = folder / "{}x{}.csv".format(*shape)
    if not table.exists():
        subprocess.run([sys.executable, "-c", WRITE, *map(str, shape), table], check=True)
    (folder / "exp.yaml").write_text(
        json.dumps(spec | {"data": {"path": table.name, "target": "y"}})
    )
    argv = [sys.executable, "-m", "knnlab", "run", "exp.yaml", "--json", *args]
    start = time.perf_counter()
    process = subprocess.Popen(
        argv, cwd=folder, env=os.environ | env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    best = json.load(process.stdout)["best"]
    usage = os.wait4(process.pid, 0)[2]
    return time.perf_counter() - start, usage.ru_maxrss / 1024, best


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
        for part in rows, workers:
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                print()
                part(Path(scratch))
