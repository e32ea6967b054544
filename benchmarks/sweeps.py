"""Whole untracked sweeps, beside an expert's script and scikit-learn's GridSearchCV.

python benchmarks/sweeps.py [--no-grid]
"""

import sys
from functools import partial

from timing import DATA, best_of, hardware, tune_blas

tune_blas()

import faiss
import numpy as np
import pandas as pd
from scipy.spatial import cKDTree
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

import knnlab

K = 50
DISTANCES = {"euclidean": 2, "manhattan": 1}


def tables():
    """(name, frame with the target `y`, task)."""
    if DATA.exists():
        yield "california, numbers", california("ocean_proximity").dropna(), "regression"
        for name, path, target in (
            ("letter", "letter/letter-recognition.data", 0),
            ("pendigits", "pendigits/pendigits.tra", 16),
            ("optdigits", "optdigits/optdigits.tra", 64),
        ):
            frame = pd.read_csv(DATA / path, header=None).rename(columns={target: "y"})
            yield name, frame.rename(columns=str), "classification"
        frame = pd.read_excel(DATA / "ccpp/Folds5x2_pp.xlsx", engine="calamine")
        yield "ccpp", frame.rename(columns={"EP": "y"}), "regression"
    random = np.random.default_rng(0)
    for rows, columns, classes in (2_000, 6, 0), (200_000, 3, 0), (30_000, 30, 0), (30_000, 6, 300):
        x = random.normal(size=(rows, columns))
        y = np.sin(x[:, 0]) + x[:, 1] + random.normal(0, 0.1, rows)
        y = y.argsort().argsort() * classes // rows if classes else y
        frame = pd.DataFrame(x).rename(columns=str).assign(y=y)
        task = "classification" if classes else "regression"
        yield "normal" + f", {classes} classes" * bool(classes), frame, task


def california(*without):
    frame = pd.read_csv(DATA / "california/housing.csv").drop(columns=list(without))
    return frame.rename(columns={"median_house_value": "y"})


def ours(frame, task, more=()):
    plain = "mean" if task == "regression" else "majority_vote"
    spec = {"data": {"target": "y", "task": task}, "k": f"1..{K}", "distance": list(DISTANCES)}
    result = knnlab.run(
        spec | {"aggregator": [plain, "distance_weighted", *more]}, data=frame, track=False
    )
    return result.best.cv[result.plan.scorer]


def with_tree(train, queries, p):
    return cKDTree(train, balanced_tree=False).query(queries, K, p=p, workers=-1)


def with_faiss(train, queries, p):
    faiss.cvar.distance_compute_blas_threshold = 0  # its quickest setting for many queries
    metric = faiss.METRIC_L2 if p == 2 else faiss.METRIC_L1
    distances, rows = faiss.knn(queries.astype("f4"), train.astype("f4"), K, metric)
    return distances.clip(0) ** (1 / p), rows


def expert(frame, task, search):
    """One search for each fold and distance, and every k from cumulative sums."""
    x = frame.drop(columns="y").to_numpy(float)
    y = frame.y.to_numpy(float) if task == "regression" else pd.factorize(frame.y)[0]
    scores = np.zeros((2, 2, K))
    for train, held in KFold(5, shuffle=True, random_state=0).split(x):
        low, span = x[train].min(axis=0), np.ptp(x[train], axis=0)
        scaled = (x - low) / np.where(span > 0, span, 1)
        for i, p in enumerate(DISTANCES.values()):
            distances, rows = search(scaled[train], scaled[held], p)
            near, truth = y[train][rows], y[held]
            for j, weights in enumerate([np.ones(rows.shape), 1 / np.maximum(distances, 1e-12)]):
                if task == "regression":
                    predicted = (weights * near).cumsum(axis=1) / weights.cumsum(axis=1)
                    scores[i, j] += np.sqrt(np.square(predicted - truth[:, None]).mean(axis=0))
                    continue
                votes, each = np.zeros((len(held), y.max() + 1)), np.arange(len(held))
                leader = near[:, 0]
                for k, code in enumerate(near.T):  # only the class that gains a vote can lead
                    votes[each, code] += weights[:, k]
                    leader = np.where(votes[each, code] > votes[each, leader], code, leader)
                    scores[i, j, k] += (leader == truth).mean()
    return (scores.min() if task == "regression" else scores.max()) / 5


def grid_search(frame):
    features = frame.drop(columns="y")
    numbers = list(features.select_dtypes("number"))
    encode = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), MinMaxScaler()), numbers),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    encode = MinMaxScaler() if len(numbers) == features.shape[1] else encode
    pipeline = Pipeline([("encode", encode), ("knn", KNeighborsRegressor())])
    grid = {
        "knn__n_neighbors": range(1, K + 1),
        "knn__p": [2, 1],
        "knn__weights": ["uniform", "distance"],
    }
    folds = KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(
        pipeline, grid, cv=folds, scoring="neg_root_mean_squared_error", n_jobs=-1, refit=False
    )
    return -search.fit(features, frame.y).best_score_


def compare(name, frame, task, peers, more=()):
    ours(frame, task, more)
    seconds, score = best_of(lambda: ours(frame, task, more), seconds=3)
    (theirs, their_score), peer = min(
        (best_of(work, seconds=2), peer) for peer, work in peers.items()
    )
    shape = f"{len(frame):,} × {frame.shape[1] - 1}"
    print(
        f"| {name} | {shape} | {seconds:.3f} | {peer} {theirs:.3g} | {theirs / seconds:.1f} | "
        f"{score:.5g} / {their_score:.5g} |",
        flush=True,
    )


def main():
    print(
        hardware(),
        "\n\n| table | shape | knnlab, s | peer, s | ratio | best scores |\n" + "|---" * 6 + "|",
    )
    for name, frame, task in tables():
        searches = {"cKDTree": with_tree} if frame.shape[1] < 20 else {}
        searches |= {"FAISS": with_faiss} if len(frame) < 100_000 else {}
        compare(
            name, frame, task, {n: partial(expert, frame, task, s) for n, s in searches.items()}
        )
    if DATA.exists() and "--no-grid" not in sys.argv:
        # scikit-learn has no median, so with it knnlab sweeps half as many candidates again.
        for name, frame, more in (
            ("california, numbers", california("ocean_proximity").dropna(), []),
            ("california, as it is", california(), ["median"]),
        ):
            compare(name, frame, "regression", {"GridSearchCV": partial(grid_search, frame)}, more)


if __name__ == "__main__":
    main()
