"""Each loader, command and Python interface, on a small and a large table.

python benchmarks/interfaces.py
"""

import os
import subprocess
import sys
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import mlflow.pyfunc
import numpy as np
from features import table
from timing import best_of, hardware

import knnlab
from knnlab.io.infer import type_columns
from knnlab.io.load import load_table
from knnlab.plugins.discovery import load_registry
from knnlab.sklearn import KNNRegressor

SPEC = "{data: {path: t.csv, target: y}, k: 1..30, distance: [euclidean, manhattan]}"
COMMANDS = [
    "--help",
    "plugins",
    "schema",
    "init t.csv --target y",
    "run exp.yaml --dry-run",
    "run exp.yaml --no-track",
    "run exp.yaml",
    "predict exp.yaml t.csv -o out.csv",
    "explain exp.yaml t.csv",
    "neighbors exp.yaml t.csv -o out.parquet",
    "predict exp.yaml --held-out -o out.csv",
    "run exp.yaml --no-track -o out",
    "run exp.yaml --no-track --set seed=0..1",
]


def save(frame):
    frame.to_csv("t.csv", index=False)
    frame.to_csv("t.csv.gz", index=False)
    frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    frame.to_excel("t.xlsx", index=False)
    np.save("t.npy", frame.drop(columns="kind").to_numpy())
    types = (f"@attribute {c} {'{a,b,c,d,e}' if c == 'kind' else 'real'}\n" for c in frame)
    rows = frame.to_csv(index=False, header=False)
    Path("t.arff").write_text(f"@relation t\n{''.join(types)}@data\n{rows}")
    return sorted(Path().glob("t.*"))


def load(path):
    loaded = load_table(path, load_registry())
    type_columns(loaded, loaded.names)


def command(line):
    Path("t.yaml").unlink(missing_ok=True)
    subprocess.run([sys.executable, "-m", "knnlab", *line.split()], capture_output=True, check=True)


def jobs(frame):
    for path in save(frame):
        yield f"loading `{''.join(path.suffixes)}`", partial(load, path)
    Path("exp.yaml").write_text(SPEC)
    for line in COMMANDS:
        yield f"`knnlab {line}`", partial(command, line)
    features = frame.drop(columns="y")
    yield "`knnlab.run`, untracked", partial(knnlab.run, "exp.yaml", track=False)
    yield "`knnlab.load`", partial(knnlab.load, "exp.yaml")
    model = knnlab.load("exp.yaml")
    for method in "predict", "predict_frame", "explain", "kneighbors":
        yield f"`Model.{method}`", partial(getattr(model, method), features)
    yield "`KNNRegressor.fit`", partial(KNNRegressor().fit, features, frame.y)
    served = mlflow.pyfunc.load_model(str(next(Path("mlruns").rglob("MLmodel")).parent))
    yield "pyfunc's `predict`", partial(served.predict, features)


def main():
    times = {}
    for rows in 200, 50_000:
        with TemporaryDirectory() as folder, chdir(folder):
            for name, job in jobs(table(rows, "regression")):
                times.setdefault(name, []).append(f"{1000 * best_of(job, 3, 8)[0]:,.1f}")
    print(hardware(), "\n\n| | 200 rows, ms | 50,000 rows, ms |\n|---|---|---|")
    for name, found in times.items():
        print(f"| {name} | {' | '.join(found)} |")


if __name__ == "__main__":
    main()
