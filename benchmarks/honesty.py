"""Whether the figures hold: the expected score, intervals and calibration, after `init` and `run`.

python benchmarks/honesty.py [noise] [expected] [intervals] [--data FOLDER]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss
from timing import DATA

import knnlab
from knnlab.draft.write import write_spec
from knnlab.notices import collecting


def init_and_run(train, test, target, task):
    with tempfile.TemporaryDirectory() as name, collecting():
        table, spec = Path(name, "train.csv"), Path(name, "exp.yaml")
        train.to_csv(table, index=False)
        write_spec(table, target, spec, task)
        overrides = []
        if test is not None:
            test.to_csv(Path(name, "test.csv"), index=False)
            overrides = ["data.test=test.csv"]
        return knnlab.run(spec, overrides=overrides, track=False)


def suite(folder, seed):
    for entry in pd.read_csv(folder / "suite" / "index.csv").itertuples():
        [path] = (folder / "suite").glob(f"{entry.name}.csv*")
        yield entry, pd.read_csv(path).sample(frac=1, random_state=seed)[:12_000]


def noise(_):
    """20 tables of 60 rows and 2,000 columns, with random labels."""
    best, expected, beaten, losses = [], [], 0, []
    for seed in range(20):
        random = np.random.default_rng(seed)
        frame = pd.DataFrame(random.normal(size=(560, 2000)).round(3)).add_prefix("x")
        frame["y"] = np.array(["a", "b"])[random.integers(0, 2, len(frame))]
        train, new = frame[:60], frame[60:]
        result = init_and_run(train, None, "y", "classification")
        best.append(max(candidate.cv["accuracy"] for candidate in result.results))
        expected.append(result.expected["accuracy"])
        beaten += result.beats_baseline
        shares = np.full(len(new), (train.y == "b").mean())
        losses.append(log_loss(new.y, result.model.predict_proba(new)) / log_loss(new.y, shares))
    print(f"noise: best cv accuracy {np.mean(best):.3f}, expected {np.mean(expected):.3f}")
    print(f"  said to beat the baseline: {beaten} of 20")
    print(f"  log loss on new rows over the class shares': at most {max(losses):.3f}")


def expected(folder):
    """Each table cut to 200 training rows, five times: the error over that on the other rows."""
    ratios, optimism, calibrated = {}, [], []
    for seed in range(5):
        for entry, frame in suite(folder, seed):
            train, test = frame[:200], frame[200:3200]
            result = init_and_run(train, test, entry.target, entry.task)
            scorer = result.plan.scorer
            truth = result.best.test[scorer]
            ratios.setdefault(entry.name, []).append(result.expected[scorer] / truth)
            optimism.append(result.best.cv[scorer] / truth)
            if scorer == "log_loss":
                calibrated.append(truth / result.baseline.of("test", scorer))
    print("  " + ", ".join(f"{name} {gmean(own):.2f}" for name, own in ratios.items()))
    every = np.concatenate(list(ratios.values()))
    print(
        f"200 rows: expected error over the true one {gmean(every):.3f} (mean {every.mean():.3f})"
    )
    print(f"  the winner's cv error over the true one {gmean(optimism):.3f}")
    print(f"  calibrated log loss over the class shares': at most {max(calibrated):.3f}")


def intervals(folder):
    """The share that 90% intervals hold in each fifth of the predictions for new rows."""
    for entry, frame in suite(folder, 0):
        if entry.task == "regression":
            train, test = frame[: 2 * len(frame) // 3], frame[2 * len(frame) // 3 :]
            result = init_and_run(train, None, entry.target, entry.task)
            with collecting():
                found = result.model.predict_frame(test, interval=0.9)
            covered = test[entry.target].between(found.lower, found.upper).to_numpy()
            fifths = np.array_split(np.argsort(found.prediction.to_numpy()), 5)
            shares = " ".join(f"{covered[fifth].mean():.0%}" for fifth in fifths)
            print(f"{entry.name}: {shares} ({len(fifths[0])} rows each)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=["noise", "expected", "intervals"])
    options = parser.parse_args()
    for check in options.checks:
        {"noise": noise, "expected": expected, "intervals": intervals}[check](DATA)
