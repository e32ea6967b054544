"""Time what tracking adds to whole processes.

    python benchmarks/startup.py [warm] [new] [wide] [first] [predict]

For the first three, the peer only imports MLflow and logs the same runs' metrics, params and tags,
one batch each. It logs no model, report or other file. For `predict`, the peer is a script that
unpickles a scikit-learn pipeline.
"""

import json
import os
import pickle
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or both sides mostly time Python compiling MLflow

SPEC = """
data: {path: table.csv, target: y}
distance: [euclidean, manhattan]
aggregator: [mean, median, distance_weighted]
k: 1..30
"""
ENCODERS = ", ".join(f"{{divide_by: {{constant: {c}}}}}" for c in range(1, 51))
PEER = """
import json
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

client = MlflowClient("sqlite:///peer.db")
found = client.get_experiment_by_name("peer")
experiment = found.experiment_id if found else client.create_experiment("peer")
for run in json.load(open("runs.json")):
    run_id = client.create_run(experiment).info.run_id
    metrics = [Metric(*point) for point in run["metrics"]]
    params = [Param(*pair) for pair in run["params"].items()]
    client.log_batch(run_id, metrics, params, [RunTag(*pair) for pair in run["tags"].items()])
    client.set_terminated(run_id)
"""
PREDICTING_PEER = """
import pickle, pandas

rows = pandas.read_csv("table.csv")
with open("peer.pickle", "rb") as file:
    rows["prediction"] = pickle.load(file).predict(rows.drop(columns="y"))
rows.to_csv("peer.csv", index=False)
"""
KNNLAB = ["-m", "knnlab", "run", "spec.yaml"]


def seconds(arguments, folder, **environment):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | environment,
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - start


def prepare(folder, spec):
    """Write 200 rows and the spec, run it once, and copy out what it logged for the peer."""
    import numpy as np
    from mlflow import MlflowClient

    rows = np.random.default_rng(0).uniform(-1, 1, (200, 6))
    rows[:, 5] = np.sin(rows[:, :5].sum(axis=1))
    np.savetxt(folder / "table.csv", rows, "%.4f", ",", header="a,b,c,d,e,y", comments="")
    (folder / "spec.yaml").write_text(spec)
    seconds(KNNLAB, folder)
    client = MlflowClient(f"sqlite:///{folder / 'mlflow.db'}")
    runs = []
    for run in client.search_runs([client.get_experiment_by_name("spec").experiment_id]):
        history = (client.get_metric_history(run.info.run_id, key) for key in run.data.metrics)
        points = [(m.key, m.value, m.timestamp, m.step) for curve in history for m in curve]
        runs.append({"metrics": points, "params": run.data.params, "tags": run.data.tags})
    (folder / "runs.json").write_text(json.dumps(runs))
    return len(runs)


def against_peer(spec, new_store, rounds):
    with TemporaryDirectory() as name:
        folder = Path(name)
        runs = prepare(folder, spec)
        (folder / "runs.json").rename(folder / "all.json")
        (folder / "runs.json").write_text("[]")
        seconds(["-c", PEER], folder)  # makes its store
        (folder / "all.json").replace(folder / "runs.json")
        ours, peer = [], []
        for _ in range(rounds):
            for store in folder.glob("*.db") if new_store else ():
                store.unlink()
            ours.append(seconds(KNNLAB, folder))
            peer.append(seconds(["-c", PEER], folder))
    ours, peer = min(ours), min(peer)
    return f"{runs} runs: knnlab {ours:.2f} s, MLflow alone {peer:.2f} s", ours / peer


def first_run():
    """With nothing compiled and no store."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        prepare(folder, SPEC)
        (folder / "mlflow.db").unlink()
        first, *warm = (seconds(KNNLAB, folder, NUMBA_CACHE_DIR=f"{name}/cache") for _ in range(3))
    return f"first {first:.2f} s, warm {min(warm):.2f} s", first / min(warm)


def predicting():
    import pandas as pd
    from sklearn.neighbors import KNeighborsRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler

    with TemporaryDirectory() as name:
        folder = Path(name)
        prepare(folder, SPEC)
        seconds(KNNLAB, folder)  # the store's last write is then knnlab's, as it usually is
        rows = pd.read_csv(folder / "table.csv")
        pipeline = make_pipeline(MinMaxScaler(), KNeighborsRegressor())
        pipeline.fit(rows.drop(columns="y"), rows["y"])
        (folder / "peer.pickle").write_bytes(pickle.dumps(pipeline))
        predict = ["-m", "knnlab", "predict", "spec.yaml", "table.csv", "-o", "ours.csv"]
        ours, peer = alternating(folder, 5, predict, ["-c", PREDICTING_PEER])
    return f"knnlab {ours:.2f} s, scikit-learn {peer:.2f} s", ours / peer


def alternating(folder, rounds, *commands):
    """The best time of each command."""
    times = [[seconds(command, folder) for command in commands] for _ in range(rounds)]
    return [min(own) for own in zip(*times, strict=True)]


CASES = {  # name -> (measurement, the highest ratio allowed)
    "warm": (lambda: against_peer(SPEC, False, 4), 2),
    "new": (lambda: against_peer(SPEC, True, 3), 2),
    "wide": (lambda: against_peer(f"{SPEC}encode: {{numeric: [{ENCODERS}]}}", False, 1), None),
    "first": (first_run, 5),
    "predict": (predicting, 1),
}

if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        measure, target = CASES[case]
        text, ratio = measure()
        print(f"{case:8}{text}: {ratio:.2f}×" + (f" (at most {target}×)" if target else ""))
