"""Vector and text columns, from the table to a saved model."""

import tracemalloc

import numpy as np
import pytest
from harness import sweep, table, write
from knnlab_builtins.text import tfidf
from sklearn.neighbors import KNeighborsRegressor

import knnlab

PLUGINS = """
import numpy as np

def letters(train):
    return lambda texts: [[text.count(letter) for letter in "abc"] for text in texts]

def centred(train):
    assert train.dtype == float
    mean = train.mean(axis=0)
    return lambda vectors: (vectors - mean)[:, :2]

def spread_out(near):
    own = near.reference[near.rows]
    return np.abs(own[:, 0] - own[:, -1]).sum(axis=1) + near.reference.mean() + near.reference[0, 0]

def knnlab_register(registry):
    registry.encoder(letters, accepts="text")
    registry.encoder(centred, accepts="vector")
    registry.aggregator(spread_out, task="regression")
"""


def vectors(rows, dtype=float, width=6):
    random = np.random.default_rng(rows)
    x = random.uniform(0, 120, (rows, width)).astype(dtype)
    return x, x[:, 0] + random.normal(size=rows)


@pytest.fixture
def plugins(tmp_path):
    return write(tmp_path / "mine.py", PLUGINS)


@pytest.mark.parametrize("dtype", ["float16", "float32", "uint8", "int32"])
@pytest.mark.parametrize(
    "spec",
    [
        {"distance": "cosine", "aggregator": "distance_weighted"},
        {"distance": "mahalanobis"},
        {"transform": {"pca": {"components": 3}}},
        {"aggregator": "local_linear"},
        {"aggregator": "kriging"},
        {"aggregator": "spread_out"},
        {"aggregator": ["mean", "median"], "select": "blend"},
    ],
    ids=str,
)
def test_a_vector_column_answers_as_its_components_do(dtype, spec, plugins):
    (x, y), (new, new_y) = vectors(80, dtype), vectors(20, dtype)
    spec = spec | {"ties": "first", "split": "none", "plugins": plugins}
    if "select" in spec:
        spec["split"] = "leave_one_out"
    whole = sweep({"x": x, "y": y}, test={"x": new, "y": new_y}, **spec).model
    x, new = x.astype(float), new.astype(float)
    apart = sweep(table(x, y), test=table(new, new_y), encode={"numeric": "identity"}, **spec).model
    assert whole.predict({"x": new}) == pytest.approx(apart.predict(table(new)), rel=1e-9)


def test_an_encoder_of_numbers_takes_each_component(tmp_path):
    (x, y), (new, _) = vectors(80), vectors(20)
    sweep({"x": x, "y": y}, encode={"vector": "z_score"}).model.save(tmp_path)
    theirs = KNeighborsRegressor().fit(x / x.std(axis=0), y).predict(new / x.std(axis=0))
    assert knnlab.load(tmp_path).predict({"x": new}) == pytest.approx(theirs)


def test_own_encoders_of_text_and_vectors_work_beside_numbers(plugins, tmp_path):
    x, y = vectors(80)
    counts = np.random.default_rng(0).integers(0, 60, (80, 3))
    texts = ["a" * a + " " + "b" * b + "c" * c for a, b, c in counts]
    texts[0], counts[0] = None, 0
    columns = {"x": x, "note": texts, "size": y % 50}
    encode = {"numeric": "identity", "vector": "centred", "columns": {"note": "letters"}}
    sweep(columns | {"y": y}, encode=encode, plugins=plugins).model.save(tmp_path / "model")
    rows = np.column_stack([x[:, :2], counts, y % 50])
    theirs = KNeighborsRegressor().fit(rows, y).predict(rows)
    assert knnlab.load(tmp_path / "model").predict(columns) == pytest.approx(theirs)


def test_a_saved_text_model_fits_nothing_and_shows_its_neighbours_texts(tmp_path):
    texts = [f"{thing} {fate}" for thing in ("card", "phone", "key") for fate in ("lost", "stolen")]
    train = {"note": texts * 3, "y": np.arange(18) % 6 + 0.5}
    result = sweep(train, data={"types": {"note": "text"}}, k=1, distance="cosine")
    result.model.save(tmp_path)
    model = knnlab.load(tmp_path)
    new = ["my phone was stolen", "keys lost", "", "zzz"]
    assert model.predict({"note": new}).tolist() == result.model.predict({"note": new}).tolist()
    [nearest] = model.explain({"note": new[0]}).neighbors
    rows = tfidf(np.array(texts * 3, object), 0)([new[0], "phone stolen"])
    assert nearest.values == {"note": "phone stolen"}
    assert nearest.distance == pytest.approx(1 - rows[0] @ rows[1])
    assert '"encoder note": null' not in (tmp_path / "knnlab.json").read_text()
    assert not any("unseen" in notice for notice in result.notices)


@pytest.mark.parametrize("ties", ["shuffle", "first"])
def test_a_mapped_file_is_never_widened_nor_copied_by_a_run_or_its_model(tmp_path, ties):
    x, y = vectors(60_000, "float32", width=256)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    data = {"path": {"x": tmp_path / "x.npy", "y": tmp_path / "y.npy"}, "target": "y"}
    spec = {"data": data, "ties": ties, "split": {"holdout": {"fraction": 0.001}}}
    spec["encode"] = {"columns": {"x": "identity"}}

    def peak():
        tracemalloc.start()
        knnlab.run(spec, track=False).model.save(tmp_path / "model")
        assert knnlab.load(tmp_path / "model").predict(x[:2]).shape == (2,)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    knnlab.run(spec, track=False)  # compiles
    assert peak() < 0.9 * x.nbytes
    assert sum(file.stat().st_size for file in (tmp_path / "model").iterdir()) < 1.1 * x.nbytes


@pytest.mark.parametrize(
    ("encode", "message"),
    [
        ({"vector": "one_hot"}, "takes categories, and column 'x' holds vectors"),
        ({"text": "z_score"}, "takes numbers, and column 'note' holds text"),
    ],
)
def test_an_encoder_of_another_type_is_refused(encode, message):
    x, y = vectors(20)
    with pytest.raises(knnlab.UserError, match=message):
        sweep(
            {"x": x, "note": ["a b"] * 20, "y": y}, data={"types": {"note": "text"}}, encode=encode
        )
