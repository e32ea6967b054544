"""Held-out error and time of `knnlab init`, `run` and predicting, beside default CatBoost.

python benchmarks/accuracy.py [TABLE | suite | others ...] [--splits N] [--data FOLDER]
                              [--catboost FILE] [--retime] [--set KEY=VALUE ...] [--million]

It prints the tables of docs/accuracy.md.
"""

import argparse
import json
import resource
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import DATA, hardware, tune_blas

tune_blas()

import numpy as np
import pandas as pd
from sklearn import metrics

import knnlab
from knnlab.draft.write import write_spec
from knnlab.io.infer import type_columns
from knnlab.io.load import load_table
from knnlab.notices import collecting
from knnlab.plugins.discovery import load_registry

MAX_ROWS = 12_000
# name: (file, target, task, columns that identify a row)
OTHERS = {
    "california": ("california/housing.csv", "median_house_value", "regression", []),
    "abalone": ("abalone/abalone.data", -1, "regression", []),
    "red-wine": ("winequality/winequality-red.csv", "quality", "regression", []),
    "white-wine": ("winequality/winequality-white.csv", "quality", "regression", []),
    "autompg": ("autompg/auto-mpg.data", 0, "regression", ["c9"]),
    "ccpp": ("ccpp/Folds5x2_pp.xlsx", -1, "regression", []),
    "penguin-mass": ("penguins/penguins.csv", "body_mass_g", "regression", []),
    "cpu": ("weka/cpu.with.vendor.arff", -1, "regression", []),
    "synthetic": ("synthetic/synthetic_train_200.txt", -1, "regression", []),
    "adult": ("adult/adult.data", -1, "classification", []),
    "titanic": (
        "titanic/train.csv",
        "Survived",
        "classification",
        ["PassengerId", "Name", "Ticket"],
    ),
    "wdbc": ("wdbc_lantz/wisc_bc_data.csv", "diagnosis", "classification", ["id"]),
    "credit-g": ("weka/credit-g.arff", -1, "classification", []),
    "ionosphere": ("weka/ionosphere.arff", -1, "classification", []),
    "labor": ("weka/labor.arff", -1, "classification", []),
    "penguins": ("penguins/penguins.csv", "species", "classification", []),
    "hypothyroid": ("weka/hypothyroid.arff", -1, "classification", []),
    "vowel": ("vowel/vowel-training_set.csv", "y", "classification", ["row.names"]),
    "optdigits": ("optdigits/optdigits.tra", -1, "classification", []),
    "pendigits": ("pendigits/pendigits.tra", -1, "classification", []),
    "letter": ("letter/letter-recognition.data", 0, "classification", []),
    "zip": ("zip/zip.train.txt.gz", 0, "classification", []),
}


def suite(folder):
    index = pd.read_csv(folder / "suite" / "index.csv")
    return {t.name: (f"suite/{t.name}.csv.gz", t.target, t.task, []) for t in index.itertuples()}


def read(path, target, task, identifiers):
    """The table as a frame, with the target in `y`."""
    with collecting():
        table = load_table(path, load_registry())
        target = table.names[target] if isinstance(target, int) else target
        kinds = {target: "category" if task == "classification" else "number"}
        columns = type_columns(table, table.names, kinds)
    frame = {}
    for c in columns:
        if c.name not in identifiers and not c.missing.all():
            values = np.array([*c.levels, np.nan], object)[c.values] if c.levels else c.values
            frame["y" if c.name == target else c.name] = values
    return pd.DataFrame(frame).dropna(subset="y")


def split(frame, seed):
    """Shuffle, keep at most MAX_ROWS, and train on two thirds."""
    kept = frame.iloc[np.random.default_rng(seed).permutation(len(frame))[:MAX_ROWS]]
    return kept[: len(kept) * 2 // 3], kept[len(kept) * 2 // 3 :]


def catboost(train, test, task):
    """Predicted numbers, or a frame with a column of probabilities for each class."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    words = list(train.drop(columns="y").select_dtypes(exclude="number"))
    known, asked = (f.drop(columns="y").fillna(dict.fromkeys(words, "")) for f in (train, test))
    learner = CatBoostRegressor if task == "regression" else CatBoostClassifier
    model = learner(cat_features=words, verbose=False, allow_writing_files=False)
    model.fit(known, train.y)
    if task == "regression":
        return model.predict(asked)
    return pd.DataFrame(model.predict_proba(asked), columns=model.classes_)


def init_then_run(table, test, task, overrides=()):
    """As `catboost`, but from the training rows' file, which is read within the time."""
    spec = table.with_suffix(".yaml")
    with collecting():
        write_spec(table, "y", spec, task)
        model = knnlab.run(spec, overrides=overrides, track=False).model
        if task == "regression":
            return model.predict(test.drop(columns="y"))
        return pd.DataFrame(model.predict_proba(test.drop(columns="y")), columns=model.classes)


def errors(truth, predicted, task):
    """RMSE, 1 - AUC for two classes or log loss for more; and the share of wrong classes."""
    if task == "regression":
        return {"error": metrics.root_mean_squared_error(truth, predicted)}
    labels = sorted({*truth, *predicted.columns})
    shares = predicted.reindex(columns=labels, fill_value=0.0)
    if len(labels) == 2:
        error = 1 - metrics.roc_auc_score(truth == labels[1], shares[labels[1]])
    else:
        error = metrics.log_loss(truth, shares, labels=labels)
    return {"error": error, "wrong": np.mean(shares.idxmax(axis=1).to_numpy() != truth.to_numpy())}


def measure(method, train, test, task):
    wall, cpu = time.perf_counter(), time.process_time()
    predicted = method(train, test, task)
    times = {"seconds": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    return times | errors(test.y, predicted, task)


def measure_knnlab(train, test, task, overrides=()):
    with TemporaryDirectory() as folder:
        table = Path(folder, "train.csv")
        train.to_csv(table, index=False)
        return measure(partial(init_then_run, overrides=overrides), table, test, task)


def measure_catboost(train, test, task, key, file, again):
    """Its result from `file`, or else measured and added there."""
    kept = json.loads(file.read_text()) if file and file.exists() else {}
    if again or key not in kept:
        kept[key] = measure(catboost, train, test, task)
        if file:
            file.write_text(json.dumps(kept))
    return kept[key]


def summary(splits):
    """Mean errors, and the times of the quickest split."""
    frame = pd.DataFrame(splits)
    return frame.mean().to_dict() | frame[["seconds", "cpu"]].min().to_dict()


def figure(value):
    return f"{value:,.0f}" if value >= 1000 else f"{value:#.3g}".rstrip(".")


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def compare(name, frame, task, arguments):
    """Print a table's row, and return knnlab's figures over CatBoost's."""
    ours, theirs = [], []
    for seed in range(arguments.splits):
        train, test = split(frame, seed)
        again = arguments.retime and seed == 0
        ours.append(measure_knnlab(train, test, task, arguments.set))
        theirs.append(
            measure_catboost(train, test, task, f"{name} {seed}", arguments.catboost, again)
        )
    ours, theirs = summary(ours), summary(theirs)
    ratios = {key: ours[key] / theirs[key] for key in ours if ours[key] and theirs[key]}
    classes = frame.y.nunique()
    kind = "RMSE" if task == "regression" else "1 − AUC" if classes == 2 else "log loss"
    print_row(
        name,
        f"{min(len(frame), MAX_ROWS):,} × {frame.shape[1] - 1}",
        kind,
        figure(ours["error"]),
        figure(theirs["error"]),
        f"{ratios['error']:.2f}" if "error" in ratios else "",
        f"{ours['wrong']:.1%}, {theirs['wrong']:.1%}" if "wrong" in ours else "",
        f"{ours['seconds']:.1f}, {theirs['seconds']:.1f}",
    )
    return ratios


def print_means(groups):
    print_header("tables", "error", "won", "worst", "wrong classes", "time", "CPU time")
    for group, ratios in groups.items():
        means = np.exp(np.log(ratios).mean())
        print_row(
            group,
            f"{means.error:.3f}",
            f"{(ratios.error < 1).sum()} of {ratios.error.count()}",
            f"{ratios.error.max():.2f} ({ratios.error.idxmax()})",
            f"{means.wrong:.2f}" if "wrong" in means else "",
            f"{means.seconds:.2f}",
            f"{means.cpu:.2f}",
        )


def warm_up():
    """Import both libraries and load their compiled code, so that the first table does not pay."""
    frame = pd.DataFrame(np.random.default_rng(0).random((300, 3)), columns=["a", "b", "y"])
    classes = frame.assign(y=np.where(frame.y > 0.5, "high", "low"))
    for table, task in (frame, "regression"), (classes, "classification"):
        measure_knnlab(*split(table, 0), task)
        measure(catboost, *split(table, 0), task)


def million():
    """Friedman's first function, with 15 idle columns: a million rows, then 10,000 new ones."""
    from sklearn.datasets import make_friedman1

    rows, targets = make_friedman1(1_010_000, 20, noise=1.0, random_state=0)
    frame = pd.DataFrame(rows.round(6), columns=[f"x{i}" for i in range(20)]).assign(y=targets)
    train, test = frame[:1_000_000], frame[1_000_000:]
    ours = measure_knnlab(train, test, "regression")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    theirs = measure(catboost, train, test, "regression")
    print_header("", "RMSE", "seconds", "CPU seconds")
    for name, found in (f"knnlab, in {peak:.1f} GB", ours), ("CatBoost", theirs):
        print_row(name, f"{found['error']:.3f}", figure(found["seconds"]), figure(found["cpu"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="only these tables, or groups of them")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--catboost", type=Path, help="a JSON file that keeps CatBoost's results")
    parser.add_argument("--retime", action="store_true", help="run CatBoost's first split again")
    parser.add_argument("--set", action="append", default=[], help="as for `knnlab run`")
    parser.add_argument("--million", action="store_true", help="one large generated table instead")
    arguments = parser.parse_args()
    print(hardware())
    warm_up()
    if arguments.million:
        return million()
    if not DATA.exists():
        parser.error(f"the public tables are not in {DATA}. Name their folder with --data")
    groups = {"suite": suite(DATA), "others": OTHERS}
    wanted = set(arguments.tables or groups)
    if unknown := wanted.difference(groups, *groups.values()):
        parser.error(f"there is no table {min(unknown)}")
    found = {}
    for group, tables in groups.items():
        if names := [name for name in tables if wanted & {group, name}]:
            print_header(group, "size", "error", "knnlab", "CatBoost", "ratio", "wrong", "seconds")
            ratios = {}
            for name in names:
                file, target, task, identifiers = tables[name]
                frame = read(DATA / file, target, task, identifiers)
                ratios[name] = compare(name, frame, task, arguments)
            found[group] = pd.DataFrame(ratios).T
    print_means(found)


if __name__ == "__main__":
    main()
