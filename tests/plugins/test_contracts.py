from typing import get_args

import knnlab_builtins
import numpy as np
import pytest
from harness import sweep, write
from knnlab_builtins.aggregators import Kernel
from shared_data import ROOT

from knnlab.testing import check_plugins

EXAMPLES = ROOT / "plugins" / "examples"
OPTIONS = {
    "divide_by": {"constant": 2},
    "cyclic": {"period": 1},
    "predefined": {"column": "group"},
    "grouped": {"column": "group"},
    "spatial": {"latitude": "x0", "longitude": "x1"},
    "select_best": {"columns": 1},
    "minkowski": {"p": [1, 1.5, 3]},
    "column_weights": {"weights": {"x0": 2}},
    "distance_weighted": {"kernel": [*get_args(Kernel), "softmax"]},
}
MODULES = [
    module
    for name, module in vars(knnlab_builtins).items()
    if hasattr(module, "knnlab_register") and name != "loaders"  # those need a file each
]


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_built_ins_keep_their_contracts(module):
    assert check_plugins(module, options=OPTIONS)


def test_the_examples_keep_their_contracts_and_run_together(tmp_path):
    x = np.random.default_rng(0).uniform(1, 9, (80, 2))
    path = write(
        tmp_path / "t.fwf",
        "a    b    y\n" + "".join(f"{a:5.3f}{b:5.3f}{2 * a:6.3f}\n" for a, b in x),
    )
    widths = {"fixed_width": {"widths": [5, 5, 6]}}
    checked = check_plugins(EXAMPLES / "every_kind.py", options=widths, files={"fixed_width": path})
    assert len(checked) == 9
    assert check_plugins(EXAMPLES / "knnlab-lorentzian" / "knnlab_lorentzian.py") == ["lorentzian"]
    result = sweep(
        path,
        data={"loader": widths},
        plugins=EXAMPLES / "every_kind.py",
        split="last_rows",
        encode={"numeric": "log_scale"},
        adjust="slopes",
        transform="correlation_weights",
        distance={"clipped": {"most": 5}},
        aggregator="midrange",
        scorers="max_error",
        baselines="tree",
    )
    assert result.best.cv["max_error"] < result.to_dict()["baselines"][0]["cv"]["max_error"]
    assert sorted(result.held_out.data.rows) == list(range(60, 80))
    assert result.best.cv["max_error"] < result.baseline.score / 3


def by_batch(train):
    return lambda column: column - column.mean()


def random_weights(train):
    return np.random.default_rng().uniform(size=train.shape[1])


def first_only(a, b):
    return abs(a[0] - b[0])


def by_panel(a, panel):
    return np.abs(a[0] - panel[0]) / panel[0].max()


def peeks_ahead(near):
    return np.broadcast_to(near.targets.mean(axis=1, keepdims=True), near.targets.shape)


def worst(truth, predicted):
    return np.abs(truth - predicted).max()


def overlapping(rows):
    return [(np.arange(60), np.arange(50, 100))]


@pytest.mark.parametrize(
    ("register", "message"),
    [
        (lambda r: r.encoder(by_batch), "alone as in a batch"),
        (lambda r: r.transform(random_weights), "repeatable"),
        (lambda r: r.distance(first_only, norm=2), "must (grow with|give the same)"),
        (lambda r: r.distance(by_panel, block=True), "alone as in a batch"),
        (lambda r: r.aggregator(peeks_ahead, task="regression", running=True), "for it alone"),
        (lambda r: r.scorer(worst, task="regression", best="max"), "prefer perfect"),
        (lambda r: r.splitter(overlapping), "trains on some of its validation rows"),
    ],
)
def test_a_broken_contract_is_caught(register, message):
    with pytest.raises(AssertionError, match=message):
        check_plugins(register)
