"""Short ways to run a sweep and the command."""

import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
from shared_data import ROOT

import knnlab

PENGUINS = ROOT / "experiments" / "data" / "penguins.csv"
PLAIN = {"numeric": "identity"}


def sweep(frame, task=None, test=None, target="y", data=(), **spec):
    """An untracked sweep of a frame, a dict of columns or a file."""
    spec["data"] = {"target": target, "task": task, **dict(data)}
    return knnlab.run(spec, data=frame, test=test, track=False)


def fit(x, y, task="regression", **spec):
    """The model of one candidate on the points `x`: k=1 and no scaling, unless stated."""
    frame = table(x, y)
    spec = {"k": 1, "encode": PLAIN, "split": "none"} | spec
    return sweep(frame, task, test=frame, **spec).model


def table(x, y=None):
    x = np.asarray(x).reshape(len(x), -1)
    frame = pd.DataFrame(x, columns=[f"x{i}" for i in range(x.shape[1])])
    return frame if y is None else frame.assign(y=y)


def scores(result, part="cv"):
    return [(c.config, c.k, c[part]) for c in result.results]


def said(result, text):
    return any(text in notice for notice in result.notices)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def command(*args, cwd=None, status=0, env=()):
    """Run `knnlab` in a process of its own."""
    environment = {k: v for k, v in os.environ.items() if k != "MLFLOW_TRACKING_URI"} | dict(env)
    argv = [sys.executable, "-m", "knnlab", *map(str, args)]
    done = subprocess.run(argv, cwd=cwd, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stderr
    assert status == 1 or "Traceback" not in done.stderr
    return done


def run_json(folder, spec, *args, **how):
    """`knnlab run --json`, untracked, of a spec given as a dict."""
    path = write(folder / "exp.yaml", json.dumps(spec, default=str))
    return json.loads(command("run", path, "--json", "--no-track", *args, **how).stdout)
