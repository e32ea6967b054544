"""Published k-NN figures, from the command line."""

import numpy as np
import pandas as pd
import pytest
from harness import PLAIN, command, run_json, write
from shared_data import shared

import knnlab

AS_PUBLISHED = {"encode": PLAIN, "ties": "first", "vote_ties": "lowest", "split": "none"}


def article():
    return [shared(f"synthetic/synthetic_{part}.txt") for part in ("train_200", "test_40")]


def test_the_regression_articles_accuracies(tmp_path):
    train, test = article()
    spec = {"data": {"path": train, "test": test, "target": "c6"}, "k": 4, "score_train": True}
    spec["scorers"] = {"accuracy_within": {"tolerance": 0.15}}
    best = run_json(tmp_path, spec | AS_PUBLISHED)["best"]
    assert best["train"] == {"accuracy_within": 0.795}
    assert best["test"] == {"accuracy_within": 0.775}


def test_the_regression_articles_neighbours():
    train, test = (np.loadtxt(path, delimiter=",") for path in article())
    _, rows = knnlab.nearest(train[:, :5], test[:1, :5], k=4)
    assert rows.tolist() == [[120, 180, 46, 146]]


def test_a_saved_model_explains_the_articles_query(tmp_path):
    train, test = article()
    write(tmp_path / "a.yaml", f"{{data: {{path: {train}, target: c6}}, k: 4, encode: {PLAIN}}}")
    command("run", "a.yaml", cwd=tmp_path)
    found = knnlab.load(tmp_path / "a.yaml", f"sqlite:///{tmp_path}/mlflow.db").explain(test)
    assert found.prediction == pytest.approx(0.21375)
    assert [neighbour.row for neighbour in found.neighbors] == [120, 180, 46, 146]
    assert found.arithmetic == "(0.2002 + 0.2003 + 0.2931 + 0.1614) / 4 = 0.21375"


def test_optdigits(tmp_path):
    data = {"path": shared("optdigits/optdigits.tra"), "test": shared("optdigits/optdigits.tes")}
    spec = {"data": data | {"target": "c65", "task": "classification"}, "k": "1..11"}
    results = run_json(tmp_path, spec | AS_PUBLISHED)["results"]
    found = " ".join(f"{100 * result['test']['accuracy']:.2f}" for result in results)
    assert found == "98.00 97.38 97.83 97.61 97.89 97.77 97.66 97.66 97.72 97.55 97.89"


def test_lantzs_breast_cancer_table(tmp_path):
    frame = pd.read_csv(shared("wdbc_lantz/wisc_bc_data.csv")).drop(columns="id")
    numbers = frame.drop(columns="diagnosis")
    frame[numbers.columns] = (numbers - numbers.min()) / (numbers.max() - numbers.min())
    frame[:469].to_csv(tmp_path / "train.csv", index=False)
    frame[469:].to_csv(tmp_path / "test.csv", index=False)
    spec = {"data": {"path": "train.csv", "test": "test.csv", "target": "diagnosis"}}
    spec |= {"k": [1, 5, 11, 15, 21, 27], "scorers": {"recall": {"positive": ["M", "B"]}}}
    sizes = frame.diagnosis[469:].value_counts()
    misses = [
        tuple(round((1 - result["test"][f"recall(positive={c})"]) * sizes[c]) for c in "MB")
        for result in run_json(tmp_path, spec | AS_PUBLISHED)["results"]
    ]
    assert misses == [(1, 3), (2, 0), (3, 0), (3, 0), (2, 0), (4, 0)]


def test_ionosphere(tmp_path):
    header, _, body = shared("weka/ionosphere.arff").read_text().rpartition("@data\n")
    rows = [line for line in body.splitlines() if line.strip() and not line.startswith("%")]
    for name, part in ("train", rows[:200]), ("test", rows[200:]):
        (tmp_path / f"{name}.arff").write_text(header + "@data\n" + "\n".join(part))
    spec = {"data": {"path": "train.arff", "test": "test.arff", "target": "class"}, "k": 1}
    assert run_json(tmp_path, spec | AS_PUBLISHED)["best"]["test"]["accuracy"] == 139 / 151


def test_banking77_by_its_embeddings(tmp_path):
    files = {
        key: {
            "embedding": shared(f"banking77/{part}_minilm.npy"),
            "table": shared(f"banking77/{part}.csv"),
        }
        for key, part in (("path", "train"), ("test", "test"))
    }
    spec = {"data": files | {"target": "category", "drop": "text"}, "k": [1, 10, 20, 200]}
    spec["aggregator"] = {"distance_weighted": {"kernel": "softmax", "temperature": 0.07}}
    results = run_json(tmp_path, spec | {"distance": "cosine"} | AS_PUBLISHED)["results"]
    right = [round(3080 * result["test"]["accuracy"]) for result in results]
    assert right == [2835, 2848, 2837, 2801]


def test_banking77_by_its_text(tmp_path):
    data = {"path": shared("banking77/train.csv"), "test": shared("banking77/test.csv")}
    spec = {"data": data | {"target": "category", "types": {"text": "text"}}, "k": 10}
    spec |= {"distance": "cosine", "aggregator": "distance_weighted"}
    found = run_json(tmp_path, spec | AS_PUBLISHED)["best"]["test"]["accuracy"]
    assert found == pytest.approx(0.840, abs=0.005)  # the SVD is randomised


@pytest.mark.parametrize(
    ("name", "window", "errors"),
    [
        ("GunPoint", 0, "0.0867 0.0867 0.0933"),
        ("ArrowHead", 0, "0.2000 0.2000 0.2971"),
        ("ItalyPowerDemand", 0, "0.0447 0.0447 0.0496"),
        ("OSULeaf", 0.07, "0.4793 0.3884 0.4091"),
        ("ACSF1", 0.04, "0.4600 0.3800 0.3600"),
    ],
)
def test_the_ucr_archives_error_rates(tmp_path, name, window, errors):
    train, test = (shared(f"ucr/{name}_{part}.tsv.gz") for part in ("TRAIN", "TEST"))
    spec = {"data": {"path": train, "test": test, "target": "c1", "task": "classification"}, "k": 1}
    spec["distance"] = ["euclidean", {"dtw": {"window": [window, 1]}}]
    results = run_json(tmp_path, spec | AS_PUBLISHED)["results"]
    assert " ".join(f"{1 - result['test']['accuracy']:.4f}" for result in results) == errors
