"""Held-out error of `knnlab init` then `run`, beside tuned scikit-learn k-NN and boosting.

python benchmarks/accuracy.py [TABLE ...] [--peers FILE] [--noise COLUMNS]
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import DATA, hardware, tune_blas

tune_blas()

import numpy as np
import pandas as pd
from sklearn import compose, ensemble, impute, model_selection, neighbors, pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

import knnlab
from knnlab.data.screen import unfit
from knnlab.draft.write import write_spec
from knnlab.io.infer import type_columns
from knnlab.io.load import load_table
from knnlab.notices import collecting
from knnlab.plugins.discovery import load_registry

# name: (file, target). The halves were fixed before any result was seen, and every constant and
# grid was chosen on the development half alone.
TABLES = {
    ("regression", "development"): {
        "california": ("california/housing.csv", "median_house_value"),
        "abalone": ("abalone/abalone.data", "c9"),
        "red-wine": ("winequality/winequality-red.csv", "quality"),
        "autompg": ("autompg/auto-mpg.data", "c1"),
    },
    ("regression", "held out"): {
        "ccpp": ("ccpp/Folds5x2_pp.xlsx", -1),
        "white-wine": ("winequality/winequality-white.csv", "quality"),
        "penguin-mass": ("penguins/penguins.csv", "body_mass_g"),
        "cpu": ("weka/cpu.with.vendor.arff", -1),
        "synthetic": ("synthetic/synthetic_train_200.txt", -1),
    },
    ("classification", "development"): {
        "adult": ("adult/adult.data", -1),
        "optdigits": ("optdigits/optdigits.tra", -1),
        "hypothyroid": ("weka/hypothyroid.arff", -1),
        "vowel": ("vowel/vowel-training_set.csv", "y"),
        "titanic": ("titanic/train.csv", "Survived"),
        "wdbc": ("wdbc_lantz/wisc_bc_data.csv", "diagnosis"),
    },
    ("classification", "held out"): {
        "letter": ("letter/letter-recognition.data", "c1"),
        "pendigits": ("pendigits/pendigits.tra", -1),
        "zip": ("zip/zip.train.txt.gz", "c1"),
        "credit-g": ("weka/credit-g.arff", -1),
        "ionosphere": ("weka/ionosphere.arff", -1),
        "penguins": ("penguins/penguins.csv", "species"),
        "labor": ("weka/labor.arff", -1),
    },
}
KS = [1, 3, 5, 7, 10, 15, 20, 30, 50]
HEADER = "| table | rows | knnlab | tuned k-NN | boosting | ÷ k-NN | ÷ boosting | s | k-NN s |"
TIMED = 5000  # rows; smaller tables measure little but start-up


def read(file, target, task):
    """The table as a frame with the target in `y`, and without the columns that `init` drops."""
    with collecting():
        table = load_table(DATA / file, load_registry())
        target = table.names[target] if isinstance(target, int) else target
        kinds = {target: "category" if task == "classification" else "number"}
        columns = type_columns(table, table.names, kinds)
    frame = {}
    for c in columns:
        if c.name == target or not (unfit(c) or c.missing.all()):
            values = np.array([*c.levels, np.nan], object)[c.values] if c.levels else c.values
            frame["y" if c.name == target else c.name] = values
    return pd.DataFrame(frame).dropna(subset="y")


def splits(frame):
    """Seeded 75/25 splits: more of them for a small table, whose test part says less."""
    for seed in range(3 if len(frame) > 2000 else 10):
        yield model_selection.train_test_split(frame, test_size=0.25, random_state=seed)


def tuned_knn(train, test, task):
    numbers = train.drop(columns="y").select_dtypes("number").columns
    words = train.columns.difference([*numbers, "y"])
    scale = pipeline.Pipeline([("fill", impute.SimpleImputer(strategy="median")), ("scale", None)])
    hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encode = compose.ColumnTransformer([("numbers", scale, numbers), ("words", hot, words)])
    regression = task == "regression"
    knn = neighbors.KNeighborsRegressor() if regression else neighbors.KNeighborsClassifier()
    search = model_selection.GridSearchCV(
        pipeline.Pipeline([("encode", encode), ("knn", knn)]),
        {
            "encode__numbers__scale": [StandardScaler(), MinMaxScaler()],
            "knn__n_neighbors": [k for k in KS if k < 0.75 * len(train)],
            "knn__weights": ["uniform", "distance"],
        },
        scoring="neg_root_mean_squared_error" if regression else "accuracy",
        n_jobs=-1,
    )
    # Class codes, since scikit-learn's fast vote is not used for text labels.
    codes, labels = (train.y, None) if regression else pd.factorize(train.y, sort=True)
    predicted = search.fit(train, codes).predict(test)
    return predicted if regression else labels[predicted]


def boosting(train, test, task):
    both = pd.concat([train, test]).drop(columns="y")
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    model = getattr(
        ensemble, f"HistGradientBoosting{'Regressor' if task == 'regression' else 'Classifier'}"
    )
    return model(random_state=0).fit(both[: len(train)], train.y).predict(both[len(train) :])


def init_then_run(train, test, task):
    with TemporaryDirectory() as folder, collecting():
        table, spec = Path(folder, "train.csv"), Path(folder, "spec.yaml")
        train.to_csv(table, index=False)
        write_spec(table, "y", spec, task)
        return knnlab.run(spec, track=False).model.predict(test.drop(columns="y"))


def measure(method, frame, task):
    """Each split's error (RMSE, or the share of wrong classes) and seconds."""
    errors, seconds = [], []
    for train, test in splits(frame):
        start = time.perf_counter()
        predicted, truth = np.asarray(method(train, test, task)), test.y.to_numpy()
        seconds.append(time.perf_counter() - start)
        if task == "regression":
            errors.append(float(np.sqrt(np.mean((predicted - truth) ** 2))))
        else:
            errors.append(float(np.mean(predicted != truth)))
    return errors, seconds


def report(name, frame, ours, knn, boosted):
    """Print a table's row, and return our error as a share of each peer's."""
    errors = np.array([ours[0], knn[0], boosted[0]])
    means = errors.mean(axis=1)
    ratios = means[0] / means[1:]
    noise = np.std(errors[0] - errors[1], ddof=1) / np.sqrt(errors.shape[1]) / means[1]
    times = f"{min(ours[1]):.1f} | {min(knn[1]):.1f}" if len(frame) >= TIMED else " | "
    shown = " | ".join(
        f"{mean:,.0f}" if mean >= 1000 else f"{mean:#.3g}".rstrip(".") for mean in means
    )
    versus = f"{ratios[0]:.2f} ± {noise:.2f} | {ratios[1]:.2f}"
    print(f"| {name} | {len(frame):,} | {shown} | {versus} | {times} |", flush=True)
    return ratios


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="only these")
    parser.add_argument("--peers", type=Path, help="a JSON file that keeps the peers' results")
    parser.add_argument("--noise", type=int, default=0, help="random columns, for knnlab alone")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables).difference(*TABLES.values()):
        parser.error(f"there is no table {min(unknown)}")
    if not DATA.exists():
        raise SystemExit(f"This benchmark reads public tables from {DATA}, which is absent.")
    warnings.filterwarnings("ignore", module="sklearn")  # classes with fewer rows than folds
    kept = arguments.peers
    peers = json.loads(kept.read_text()) if kept and kept.exists() else {}
    print(hardware())
    summary = {}
    for (task, half), tables in TABLES.items():
        if names := [name for name in tables if name in (arguments.tables or tables)]:
            print(f"\n{task}, {half}\n\n{HEADER}\n{'|---' * 9}|")
        for name in names:
            frame = read(*tables[name], task)
            if name not in peers:
                peers[name] = [measure(peer, frame, task) for peer in (tuned_knn, boosting)]
                if kept:
                    kept.write_text(json.dumps(peers))
            noise = np.random.default_rng(0).normal(size=(arguments.noise, len(frame)))
            frame = frame.assign(**{f"noise{i}": column for i, column in enumerate(noise)})
            ratios = report(name, frame, measure(init_then_run, frame, task), *peers[name])
            for group in half, "both halves":
                summary.setdefault((task, group), []).append(ratios)
    print("\n| task | tables | ÷ k-NN | ÷ boosting | median ÷ k-NN | median ÷ boosting |")
    print("|---" * 6 + "|")
    for (task, group), ratios in sorted(summary.items()):
        figures = *np.exp(np.log(ratios).mean(axis=0)), *np.median(ratios, axis=0)
        print(f"| {task} | {group} ({len(ratios)}) |", *(f"{figure:.3f} |" for figure in figures))


if __name__ == "__main__":
    main()
