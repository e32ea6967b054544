"""Time `knnlab.nearest` beside the fastest exact searches, and check its answers.

    python benchmarks/search.py                  every shape
    python benchmarks/search.py letter cosine    those whose names hold one of these words
    python benchmarks/search.py vectors          embeddings and images
    python benchmarks/search.py --quick          the smaller ones
    python benchmarks/search.py --seed 7 drawn   other random shapes

Times are warm and include building the index. Peers that work in float32 are handed float32.
Every way of running each peer is tried on a few queries; those that might win then run in full,
and the others show an estimate, marked ~.
"""

import argparse
import gzip
import logging
import math
import statistics
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from timing import DATA, best_of, hardware, tune_blas

tune_blas()

import faiss
import numpy as np
import pandas as pd
import pykdtree.kdtree
import sklearn.neighbors
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

import knnlab

try:
    import sklearnex.neighbors
except ImportError:  # it exists only for x86
    sklearnex = None
logging.getLogger("sklearnex").setLevel(logging.ERROR)

PEERS = ("faiss", "sklearn", "intelex", "ckdtree", "pykdtree")


@dataclass(frozen=True)
class Shape:
    kind: str
    rows: int
    queries: int
    columns: int
    k: int
    distance: str = "euclidean"
    target: float = 0  # the ratio to reach, where the usual rule does not give it

    def __str__(self):
        return f"{self.kind} {self.rows}x{self.queries}x{self.columns} k={self.k} {self.distance}"


SHAPES = [
    Shape("california", 16_000, 4_000, 8, 51),
    Shape("california", 16_000, 4_000, 8, 51, "manhattan"),
    Shape("letter", 16_000, 4_000, 16, 51),
    Shape("letter", 16_000, 4_000, 16, 5, "cosine"),
    Shape("adult", 26_000, 6_500, 108, 51),
    Shape("adult", 26_000, 6_500, 108, 51, "manhattan"),
    Shape("optdigits", 3_823, 1_797, 64, 11),
    Shape("zip", 7_291, 2_007, 256, 32),
    Shape("zip", 7_291, 2_007, 256, 10, "cosine"),
    Shape("zip", 7_291, 2_007, 256, 10, "manhattan"),
    Shape("uniform", 1_000, 1_000, 4, 5),
    Shape("uniform", 1_000, 1_000, 30, 5),
    Shape("uniform", 10_000, 1_000_000, 2, 1),
    Shape("uniform", 1_000_000, 100_000, 3, 32),
    Shape("uniform", 100_000, 10_000, 8, 32),
    Shape("uniform", 100_000, 10_000, 16, 32),
    Shape("uniform", 100_000, 5_000, 16, 32, "manhattan"),
    Shape("uniform", 800_000, 20_000, 20, 51),
    Shape("uniform", 100_000, 1, 16, 10),
    Shape("uniform", 100_000, 100, 16, 10),
    Shape("clustered", 100_000, 10_000, 64, 32),
    Shape("clustered", 50_000, 5_000, 128, 100, "cosine"),
    Shape("clustered", 4_000, 1_000, 784, 32),
    Shape("clustered", 30_000, 3_000, 784, 32),
    Shape("duplicated", 200_000, 20_000, 4, 10),
    Shape("duplicated", 50_000, 5_000, 32, 51),
    Shape("uniform", 20_000, 2_000, 100, 10),
    Shape("noise", 20_000, 2_000, 800, 10),
]
# These keep their dtype, and are left out of the geometric mean.
VECTORS = [
    Shape("banking77", 10_003, 3_080, 384, 20, "cosine", target=3),
    Shape("banking77", 10_003, 3_080, 384, 200, "cosine"),
    Shape("mixture", 300_000, 5_000, 384, 20, "cosine", target=5),
    Shape("mixture", 300_000, 5_000, 384, 200, "cosine", target=5),
    Shape("spectrum", 200_000, 2_000, 512, 10, "cosine", target=5),
    Shape("fashion", 60_000, 10_000, 784, 5),
]
FASHION = Path("/usr/share/datasets/fashion-mnist")  # from Debian's dataset-fashion-mnist


def drawn(seed, count=8):
    """Shapes that nothing was tuned to."""
    random = np.random.default_rng(seed)

    def between(low, high):
        return round(math.exp(random.uniform(math.log(low), math.log(high))))

    while count:
        sizes = between(1_000, 1e6), between(100, 1e5), between(2, 800), between(1, 100)
        kind = random.choice(["uniform", "clustered", "duplicated"])
        kind = "noise" if kind == "uniform" and sizes[2] > 100 else kind
        distance = random.choice(["euclidean", "euclidean", "cosine", "manhattan"])
        if math.prod(sizes[:3]) < 4e10 and sizes[0] * sizes[2] < 3e7:
            yield Shape(str(kind), *sizes, str(distance))
            count -= 1


def drawn_vectors(seed, count=4):
    """Shapes of embeddings that nothing was tuned to."""
    random = np.random.default_rng(seed)
    for _ in range(count):
        rows, queries = int(random.integers(20_000, 150_000)), int(random.integers(500, 4_000))
        columns, k = int(random.integers(128, 1025)), round(200 ** random.random())
        yield Shape("spectrum", rows, queries, columns, k, "cosine")


def table(shape):
    """(reference, queries). The real tables are min-max scaled, as a sweep scales them."""
    random, size = np.random.default_rng(0), (shape.rows + shape.queries, shape.columns)
    if shape.kind == "uniform":
        rows = random.random(size)
    elif shape.kind == "noise":
        rows = random.normal(size=size)
    elif shape.kind == "clustered":
        centres = 2 * random.normal(size=(50, shape.columns))
        rows = centres[random.integers(50, size=size[0])] + random.normal(size=size)
    elif shape.kind == "duplicated":
        distinct = random.random((size[0] // 200, shape.columns))
        rows = distinct[random.integers(len(distinct), size=size[0])]
    elif shape.kind in ("banking77", "mixture", "spectrum", "fashion"):
        rows = vectors(shape.kind, size, random)
    else:
        rows = random.permutation(real(shape.kind))[: size[0]]
    return np.ascontiguousarray(rows[: shape.rows]), np.ascontiguousarray(rows[shape.rows :])


def vectors(kind, size, random):
    if kind == "fashion":
        files = (FASHION / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
        pixels = b"".join(gzip.decompress(file.read_bytes())[16:] for file in files)
        return np.frombuffer(pixels, np.uint8).reshape(size)
    if kind == "spectrum":  # noise whose i-th principal component has a variance of 1 / i
        rotation, _ = np.linalg.qr(random.normal(size=(size[1], size[1])))
        mixing = rotation / np.sqrt(np.arange(1, size[1] + 1))[:, None]
        return random.standard_normal(size, np.float32) @ mixing.astype(np.float32)
    files = (DATA / "banking77" / f"{part}_minilm.npy" for part in ("train", "test"))
    rows = np.vstack([np.load(file) for file in files])
    if kind == "banking77":
        return rows
    a, b, c = random.integers(len(rows), size=(3, size[0]))
    rows = rows.astype(np.float32)
    return rows[a] + (rows[b] - rows[c]) / 2


def real(name):
    files, columns = {
        "california": (["housing.csv"], slice(8)),
        "letter": (["letter-recognition.data"], slice(1, None)),
        "adult": (["adult.data"], slice(-1)),
        "optdigits": (["optdigits.tra", "optdigits.tes"], slice(-1)),
        "zip": (["zip.train.txt.gz", "zip.test.txt.gz"], slice(1, 257)),
    }[name]
    form = {"sep": r"\s+" if name == "zip" else ",", "header": 0 if name == "california" else None}
    frame = pd.concat(pd.read_csv(DATA / name / file, **form) for file in files)
    frame = frame.iloc[:, columns].dropna()
    numbers = frame.select_dtypes("number")
    parts = [((numbers - numbers.min()) / (numbers.max() - numbers.min())).fillna(0)]
    for column in frame.columns.difference(numbers.columns):
        parts.append(pd.get_dummies(frame[column]) / frame[column].nunique())
    return np.hstack(parts, dtype=float)


def peers(shape):
    """(name, dtype, build) for each way to run a peer. `build(reference)` returns its search."""
    k, manhattan = shape.k, shape.distance == "manhattan"
    p = 1 if manhattan else 2
    metrics = {"manhattan": faiss.METRIC_L1, "cosine": faiss.METRIC_INNER_PRODUCT}
    metric = metrics.get(shape.distance, faiss.METRIC_L2)

    def flat(reference, blas):
        faiss.cvar.distance_compute_blas_threshold = 0 if blas else 2**31 - 1
        index = faiss.IndexFlat(shape.columns, metric)
        index.add(reference)
        return lambda queries: index.search(queries, k)

    def estimator(module, algorithm):
        options = {"n_neighbors": k, "algorithm": algorithm, "p": p, "n_jobs": -1}
        return lambda reference: module.NearestNeighbors(**options).fit(reference).kneighbors

    def ckdtree(reference):
        tree = cKDTree(reference, balanced_tree=False)
        return lambda queries: tree.query(queries, k, p=p, workers=-1)

    def pykd(reference):
        tree = pykdtree.kdtree.KDTree(reference)
        return lambda queries: tree.query(queries, k)

    for blas in (False,) if manhattan else (True, False):
        yield "faiss", np.float32, partial(flat, blas=blas)
    for algorithm in ("brute", "kd_tree") if shape.columns <= 32 else ("brute",):
        yield "sklearn", np.float64, estimator(sklearn.neighbors, algorithm)
        if sklearnex:
            yield "intelex", np.float32, estimator(sklearnex.neighbors, algorithm)
    if shape.columns < 128:
        yield "ckdtree", np.float64, ckdtree
        if not manhattan:
            yield "pykdtree", np.float32, pykd


def peer_times(shape, reference, queries):
    """For each peer, (seconds, whether that is an estimate)."""

    def prepared(rows):  # a cosine search is a Euclidean search of unit rows
        if shape.distance != "cosine":
            return rows
        return rows * (1 / np.sqrt(np.einsum("ij,ij->i", rows, rows)))[:, None]

    trials = []
    for name, dtype, build in peers(shape):
        x, q = reference.astype(dtype), queries.astype(dtype)
        build(x[: 2 * shape.k])(q[:1])
        start = time.perf_counter()
        search = build(prepared(x))
        building = time.perf_counter() - start
        for few in (64 * 4**step for step in range(9)):
            start = time.perf_counter()
            search(prepared(q[:few]))
            searching = time.perf_counter() - start
            if searching > 0.1 or few >= len(q):
                break
        trials.append((building + searching * max(1, len(q) / few), name, dtype, build))
    times = {}
    for seconds, name, dtype, build in sorted(trials, key=lambda trial: trial[0]):
        estimated = bool(times) and seconds > 0.05 + 2.5 * min(times.values())[0]
        if not estimated:
            x, q = reference.astype(dtype), queries.astype(dtype)
            seconds, _ = best_of(lambda b=build, x=x, q=q: b(prepared(x))(prepared(q)), 7, 0.7)
        times[name] = min(times.get(name, (math.inf, True)), (seconds, estimated))
    return times


def our_time(shape, reference, queries):
    def search():
        return knnlab.nearest(reference, queries, shape.k, shape.distance)

    search()
    seconds, (distances, rows) = best_of(search, 7, 0.7)
    some = slice(None, None, 1 + len(queries) // 20)
    truth = cdist(queries[some], reference, shape.distance.replace("manhattan", "cityblock"))
    nearest = np.sort(np.partition(truth, shape.k - 1)[:, : shape.k])
    for expected in (nearest, np.take_along_axis(truth, rows[some], axis=1)):
        np.testing.assert_allclose(distances[some], expected, rtol=1e-12, atol=1e-14)
    return seconds


def compare(name, shape):
    """Print one line of times, and return the fastest peer's time over ours."""
    try:
        reference, queries = table(shape)
    except FileNotFoundError as error:
        print(f"{name:60}skipped: there is no {error.filename}")
        return None
    ours, theirs = our_time(shape, reference, queries), peer_times(shape, reference, queries)
    fastest = min(seconds for seconds, estimated in theirs.values() if not estimated)
    shown = {peer: f"{'~' if guess else ''}{1e3 * t:.1f}" for peer, (t, guess) in theirs.items()}
    cells = "".join(f"{shown.get(peer, ''):>10}" for peer in PEERS)
    ratio, target = fastest / ours, shape.target or (2 if fastest > 0.005 else 1)
    miss = f"  below {target}" if ratio < target else ""
    print(f"{name:60}{1e3 * ours:9.1f}{cells}{ratio:8.1f}{miss}", flush=True)
    return ratio


def lorentzian(a, b):
    total = 0.0
    for i in range(len(a)):
        total += math.log(1 + abs(a[i] - b[i]))
    return total


def clipped(a, b):
    total = 0.0
    for i in range(len(a)):
        total += min(abs(a[i] - b[i]), 0.25)
    return total


def plugin(function):
    reference, queries = table(Shape("uniform", 2_000, 200, 8, 5))
    model = sklearn.neighbors.NearestNeighbors(algorithm="brute", metric=function)
    theirs, (_, expected) = best_of(lambda: model.fit(reference).kneighbors(queries), 1)
    knnlab.nearest(reference, queries, 5, function)
    ours, (_, rows) = best_of(lambda: knnlab.nearest(reference, queries, 5, function))
    np.testing.assert_array_equal(rows, expected)
    name = f"plugin 2000x200x8 k=5 {function.__name__}"
    print(f"{name}: {1e3 * ours:.1f} ms, {theirs / ours:.0f}x scikit-learn's callable (target 100)")


def main():
    form = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=form)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    def wanted(name):
        return not arguments.words or any(word in name for word in arguments.words)

    print(hardware())
    print(f"{'milliseconds':60}{'knnlab':>9}{''.join(f'{p:>10}' for p in PEERS)}   ratio")
    ratios = []
    tables = SHAPES, drawn(arguments.seed), VECTORS, drawn_vectors(arguments.seed)
    for label, shapes in zip(("", "drawn ", "vectors ", "vectors drawn "), tables, strict=True):
        for shape in shapes:
            too_large = arguments.quick and shape.rows + shape.queries > 35_000
            if too_large or not wanted(f"{label}{shape}"):
                continue
            ratio = compare(f"{label}{shape}", shape)
            if ratio and not label.startswith("vectors"):
                ratios.append(ratio)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"geometric mean of {len(ratios)}: {mean:.1f} (target 4)")
    for function in (clipped, lorentzian):
        if wanted(f"plugin {function.__name__}"):
            plugin(function)


if __name__ == "__main__":
    main()
