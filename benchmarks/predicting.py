"""Predicting 1 row and 100,000, through each interface, beside a scikit-learn pipeline.

python benchmarks/predicting.py
"""

from functools import partial

from timing import best_of, hardware, tune_blas

tune_blas()

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder

import knnlab
from knnlab.sklearn import KNNClassifier, KNNRegressor

K, QUERIES = 10, 100_000


def cases():
    """(name, training and query rows, targets, scikit-learn's encoder)."""
    random = np.random.default_rng(0)
    for rows, columns in (200, 5), (20_000, 8), (20_000, 40):
        x = random.normal(size=(rows + QUERIES, columns))
        y = x[:rows, 0] + x[:rows, 1] ** 2
        frame = pd.DataFrame(x).add_prefix("x")
        yield f"array, {rows:,} × {columns}", x, y, MinMaxScaler()
        yield f"frame, {rows:,} × {columns}", frame, y, MinMaxScaler()
        if columns == 8:
            mixed = frame.assign(colour=random.choice(["red", "green", "blue"], len(x)))
            encoder = make_column_transformer(
                (OneHotEncoder(), ["colour"]), remainder=MinMaxScaler()
            )
            classes = np.where(y > 1, "high", "low")
            yield f"mixed frame, classes, {rows:,} × 9", mixed, classes, encoder


def seconds(predictor, rows):
    """For one call. Single rows are timed a hundred at a time."""
    calls = 100 if len(rows) == 1 else 1
    predictor.predict(rows[:2000])
    return best_of(lambda: [predictor.predict(rows) for _ in range(calls)])[0] / calls


def main():
    print(
        hardware(),
        "\n\n| training rows | rows | pipeline, ms | `Model` | estimator |\n" + "|---" * 5 + "|",
    )
    for name, x, y, encoder in cases():
        train, queries, numbers = x[: len(y)], x[len(y) :], y.dtype == float
        frame = pd.DataFrame(train).rename(columns=str).assign(y=y)
        spec = {"data": {"target": "y"}, "k": K, "encode": {"categorical": "one_hot"}}
        model = knnlab.run(spec, data=frame, track=False).model
        estimator = (KNNRegressor if numbers else KNNClassifier)(K, categorical="one_hot").fit(
            train, y
        )
        knn = partial(KNeighborsRegressor if numbers else KNeighborsClassifier, K)
        # Threads slow a single row down, so the pipeline has them only where they help.
        peers = [make_pipeline(encoder, knn(n_jobs=jobs)).fit(train, y) for jobs in (None, -1)]
        same = np.allclose if numbers else lambda a, b: np.mean(a == b) > 0.9  # tied votes differ
        assert same(model.predict(queries[:500]), peers[0].predict(queries[:500]))
        for rows, peer in zip((queries[:1], queries), peers, strict=True):
            theirs = seconds(peer, rows)
            ratios = " | ".join(
                f"{theirs / seconds(ours, rows):.1f}×" for ours in (model, estimator)
            )
            print(f"| {name} | {len(rows):,} | {1000 * theirs:.3g} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
