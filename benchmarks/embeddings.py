"""Whole runs on embeddings and images: time, private memory and the size of the model.

python benchmarks/embeddings.py [mixture] [tracked] [fashion] [mapped]

mixture  300,000 × 384 vectors and 5,000 test rows, k up to 200, beside a FAISS script
tracked  the same run with MLflow
fashion  Fashion-MNIST, from Debian's package dataset-fashion-mnist
mapped   a 3 GB .npy file, under a data limit of three quarters of its size

The vectors are mixed from banking77's where that table is present, and otherwise from seeded ones.
Private memory is the peak of RssAnon, so this needs Linux.
"""

import gzip
import json
import re
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import DATA, hardware, tune_blas

tune_blas()

import numpy as np
import pandas as pd

FASHION = Path("/usr/share/datasets/fashion-mnist")
KS = [1, 10, 20, 100, 200]
SOFTMAX = {"distance_weighted": {"kernel": "softmax", "temperature": 0.07}}
FAISS_SCRIPT = f"""
import faiss, numpy as np
x, y, queries, truth = (np.load(f"{{name}}.npy") for name in ("x", "y", "test_x", "test_y"))
faiss.normalize_L2(x)
faiss.normalize_L2(queries)
cosines, rows = faiss.knn(queries, x, {KS[-1]}, faiss.METRIC_INNER_PRODUCT)
votes, weights = np.zeros((len(queries), y.max() + 1)), np.exp(cosines / 0.07)
for rank in range({KS[-1]}):
    votes[np.arange(len(queries)), y[rows[:, rank]]] += weights[:, rank]
    if rank + 1 in {KS}:
        print(np.mean(votes.argmax(axis=1) == truth))
"""


def sources():
    """Vectors to mix, and their classes."""
    if (DATA / "banking77").exists():
        classes, _ = pd.read_csv(DATA / "banking77" / "train.csv")["category"].factorize()
        return np.load(DATA / "banking77" / "train_minilm.npy").astype(np.float32), classes
    random = np.random.default_rng(0)
    classes = random.integers(77, size=10_000)
    latent = random.normal(random.normal(size=(77, 48))[classes])
    return (latent @ random.normal(size=(48, 384))).astype(np.float32), classes


def write_mixture(folder, rows, test_rows):
    """Each row is a + (b − c) / 2 for three random vectors, and has the class of a."""
    vectors, classes = sources()
    random = np.random.default_rng(0)
    for prefix, size in ("", rows), ("test_", test_rows):
        picks = random.integers(len(vectors), size=(3, size))
        np.save(folder / f"{prefix}y.npy", classes[picks[0]])
        shape = size, vectors.shape[1]
        mixed = np.lib.format.open_memmap(folder / f"{prefix}x.npy", "w+", np.float32, shape)
        for start in range(0, size, 20_000):
            a, b, c = vectors[picks[:, start : start + 20_000]]
            mixed[start : start + 20_000] = a + (b - c) / 2
        mixed.flush()


def write_spec(folder, **keys):
    data = {"path": {"x": "x.npy", "y": "y.npy"}, "test": {"x": "test_x.npy", "y": "test_y.npy"}}
    data |= {"target": "y", "task": "classification"}
    spec = {"data": data, "distance": "cosine", "aggregator": SOFTMAX, "k": KS, "split": "none"}
    (folder / "exp.yaml").write_text(json.dumps(spec | keys))


def measured(folder, *arguments, limit=None):
    """Run Python. Returns its seconds, its peak private memory in MB, and what it printed."""

    def restrict():
        if limit:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))

    peak, start = 0, time.perf_counter()
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err, preexec_fn=restrict)
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            if found := re.search(r"RssAnon:\s*(\d+)", status):
                peak = max(peak, int(found[1]))
            time.sleep(0.01)
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit((folder / "err").read_text())
    return seconds, peak * 1024 / 1e6, (folder / "out").read_text()


def run(folder, *options, runs=2, limit=None):
    """The quickest `knnlab run`: its seconds, its memory, and the test accuracy at each k."""
    command = "-m", "knnlab", "run", "exp.yaml", "--json", *options
    seconds, memory, printed = min(measured(folder, *command, limit=limit) for _ in range(runs))
    results = sorted(json.loads(printed)["results"], key=lambda result: result["k"])
    return seconds, memory, [result["test"]["accuracy"] for result in results]


def show(name, seconds, memory, accuracies):
    scores = ", ".join(f"{accuracy:.4f}" for accuracy in accuracies)
    print(f"| {name} | {seconds:.2f} | {memory:,.0f} | {scores} |", flush=True)


def with_model(folder, name):
    """A run that also saves its model, whose size is given over that of the training arrays."""
    figures = run(folder, "--no-track", "-o", "saved", runs=1)
    size = sum(file.stat().st_size for file in (folder / "saved" / "model").rglob("*"))
    arrays = sum((folder / f"{array}.npy").stat().st_size for array in "xy")
    show(f"{name}, with a report and a model of {size / arrays:.2f}× the arrays", *figures)


def mixture(folder):
    write_mixture(folder, 300_000, 5000)
    write_spec(folder)
    seconds, memory, printed = min(measured(folder, "-c", FAISS_SCRIPT) for _ in range(2))
    show("300,000 × 384, FAISS script", seconds, memory, map(float, printed.split()))
    show("300,000 × 384, knnlab", *run(folder, "--no-track"))
    with_model(folder, "300,000 × 384")


def tracked(folder):
    write_mixture(folder, 300_000, 5000)
    write_spec(folder)
    show("300,000 × 384, untracked", *run(folder, "--no-track"))
    show("300,000 × 384, tracked", *run(folder))


def fashion(folder):
    if not FASHION.exists():
        print(f"| Fashion-MNIST is not in {FASHION} | | | |")
        return
    for prefix, part in ("", "train"), ("test_", "t10k"):
        images = gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((FASHION / f"{part}-labels-idx1-ubyte.gz").read_bytes())
        pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28 * 28)
        np.save(folder / f"{prefix}x.npy", pixels)
        np.save(folder / f"{prefix}y.npy", np.frombuffer(labels, np.uint8, offset=8))
    rules = {"ties": "first", "vote_ties": "lowest"}
    write_spec(folder, distance="euclidean", aggregator="majority_vote", k=[1, 5], **rules)
    show("Fashion-MNIST, k = 1 and 5", *run(folder, "--no-track"))
    with_model(folder, "Fashion-MNIST")


def mapped(folder):
    write_mixture(folder, 2_000_000, 1000)
    write_spec(folder)
    limit = (folder / "x.npy").stat().st_size * 3 // 4
    name = f"2,000,000 × 384, under a data limit of {limit / 1e6:,.0f} MB"
    show(name, *run(folder, "--no-track", runs=1, limit=limit))
    with_model_too = run(folder, "--no-track", "-o", "saved", runs=1, limit=limit)
    show(f"{name}, with a report and a model", *with_model_too)


def main():
    cases = {case.__name__: case for case in (mixture, tracked, fashion, mapped)}
    print(hardware(), "\n\n| run | seconds | private MB | test accuracy by k |\n|---|---|---|---|")
    for name in sys.argv[1:] or cases:
        with TemporaryDirectory() as folder:
            cases[name](Path(folder))


if __name__ == "__main__":
    main()
