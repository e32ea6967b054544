"""Vector and text columns, from each place that can hold them."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading import Read, loaders, save

from knnlab import UserError
from knnlab.data.order import comparable_fingerprints, content, fingerprints
from knnlab.data.roles import load_test, load_training
from knnlab.data.stored import from_stored, to_stored
from knnlab.spec.experiment import read_experiment

X = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)
Y = np.array(["a", "b"] * 20)


def training(source, **data):
    return load_training(read_experiment({"data": {"target": "y", **data}}), source)


def arrays(folder, x=X):
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", Y)
    return {"x": folder / "x.npy", "y": folder / "y.npy"}


def parquet(folder):
    pd.DataFrame({"x": list(X), "y": Y}).to_parquet(folder / "t.parquet")
    return folder / "t.parquet"


def json_lines(folder):
    rows = (json.dumps({"x": x, "y": y}) for x, y in zip(X.tolist(), Y.tolist(), strict=True))
    return save(folder, "\n".join(rows), "t.jsonl")


SOURCES = {
    "npy": (arrays, "f4"),
    "fortran npy": (lambda folder: arrays(folder, np.asfortranarray(X)), "f4"),
    "big-endian npy": (lambda folder: arrays(folder, X.astype(">f4")), "f4"),
    "images": (lambda folder: arrays(folder, X.reshape(40, 2, 3)), "f4"),
    "npy and csv": (lambda f: arrays(f) | {"y": save(f, "y\n" + "\n".join(Y))}, "f4"),
    "npy and bare labels": (lambda f: arrays(f) | {"y": save(f, "\n".join(Y))}, "f4"),
    "parquet": (parquet, "f4"),
    "jsonl": (json_lines, "f8"),
    "dict": (lambda _: {"x": X, "y": Y[:, None]}, "f4"),
    "pandas arrays": (lambda _: pd.DataFrame({"x": list(X), "y": Y}), "f4"),
    "pandas lists": (lambda _: pd.DataFrame({"x": X.tolist(), "y": Y}), "f8"),
    "polars": (lambda _: pl.DataFrame({"x": X, "y": Y}), "f4"),
    "tensor": (
        lambda _: pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(X), "y": Y}),
        "f4",
    ),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_gives_the_same_vectors_in_the_same_order(tmp_path, name):
    make, dtype = SOURCES[name]
    data, expected = training(make(tmp_path)), training({"x": X, "y": Y})
    [column] = data.features
    assert (column.kind, column.values.dtype) == ("vector", dtype)
    np.testing.assert_array_equal(data.rows, expected.rows)
    np.testing.assert_array_equal(column.values[:], X[data.rows])
    np.testing.assert_array_equal(content(column), content(expected.features[0]))


@pytest.mark.parametrize("dtype", ["f2", "u1", "i1", "f8"])
def test_a_dtype_lasts_from_the_file_to_the_stored_model(tmp_path, dtype):
    x = (np.abs(X) * 30).astype(dtype)
    pq.write_table(pa.table({"x": list(x), "y": Y}), tmp_path / "t.parquet")
    for source in arrays(tmp_path, x), tmp_path / "t.parquet":
        back = from_stored(*to_stored(training(source)))
        assert back.features[0].values.dtype == dtype
        np.testing.assert_array_equal(back.features[0].values[:], x[back.rows])


def test_a_stated_vector_is_read_from_a_csv(tmp_path):
    pd.DataFrame({"x": X.tolist(), "y": Y}).to_csv(tmp_path / "t.csv", index=False)
    data = training(tmp_path / "t.csv", types={"x": "vector"})
    np.testing.assert_array_equal(data.features[0].values[:], X[data.rows])


def test_a_mapped_file_is_not_copied_and_can_travel_as_its_path(tmp_path):
    x = np.tile(X, 100)
    data = training(None, path=arrays(tmp_path, x)).take(np.arange(5, 30))
    assert isinstance(data.features[0].values.base, np.memmap)
    whole, short = pickle.dumps(data), pickle.dumps(data.by_path())
    assert len(short) < x.nbytes / 10
    np.testing.assert_array_equal(pickle.loads(short).features[0].values[:], x[data.rows])
    [file] = data.mapped_files()
    file.path.unlink()
    assert not file.is_here()
    np.testing.assert_array_equal(pickle.loads(whole).features[0].values[:], x[data.rows])
    with pytest.raises(FileNotFoundError):
        pickle.loads(short)


def test_new_vectors_come_in_any_short_form(tmp_path):
    files = arrays(tmp_path)
    schema = training(files).schema
    tables = X, X.tolist(), list(X), pd.Series(list(X)), {"X": X}, files["x"], str(files["x"])
    for source in (*tables, X.reshape(40, 3, 2), {"x": str(files["x"])}, parquet(tmp_path)):
        np.testing.assert_array_equal(Read(source, schema=schema)["x"].values[:], X)
    for row in X[3], X[3].tolist(), {"x": X[3]}, [{"x": X[3]}], pd.Series({"x": X[3], "y": "a"}):
        np.testing.assert_array_equal(Read(row, schema=schema)["x"].values[:], X[3:4])


def test_test_files_lie_side_by_side_too(tmp_path):
    files = arrays(tmp_path)
    spec = read_experiment({"data": {"path": files, "test": files, "target": "y"}})
    train = load_training(spec)
    test = load_test(spec, train)
    assert test.target.plain() == Y[test.rows].tolist()
    assert {*comparable_fingerprints(test.columns)} == {*comparable_fingerprints(train.columns)}


@pytest.mark.parametrize(
    ("vector", "fault"),
    [
        ([1.0], "has 1 number, where others have 2"),
        ([], "is empty"),
        (None, "is empty"),
        ([1, None], "holds NaN at position 1"),
        ([float("inf"), 1], "holds infinity at position 0"),
        (["1", "x"], "holds 'x', which is not a number"),
    ],
)
def test_a_bad_vector_is_named_with_its_row(tmp_path, vector, fault):
    rows = [{"x": [1.5, 2]}, {"x": vector}, {"x": [3, 4]}]
    with pytest.raises(UserError, match=f"t.jsonl:2: the vector in column 'x' {fault}"):
        Read(save(tmp_path, "\n".join(map(json.dumps, rows)), "t.jsonl"))
    with pytest.raises(UserError, match="row 1: the vector in column 'x'"):
        Read(rows, types={"x": "vector"})


def test_arrays_that_do_not_fit_are_refused(tmp_path):
    wide = np.ones((5000, 100), np.float32)
    wide[4321, 7] = np.nan
    with pytest.raises(UserError, match=r"row 4321: .* NaN at position 7"):
        Read({"x": wide})
    with pytest.raises(UserError, match=r"x\.npy has 39, y\.npy has 40"):
        training(arrays(tmp_path, X[1:]))
    with pytest.raises(UserError, match="5 numbers, where the training vectors have 6"):
        Read(X[:, 1:], schema=training({"x": X, "y": Y}).schema)
    with pytest.raises(UserError, match="'y' is a vector column"):
        training({"x": Y, "y": X})


@pytest.mark.parametrize("values", [(0, 1), (-1, 1), (1e9, 1e9 + 1e-3), (1e300, 2e300)])
def test_different_vectors_have_different_fingerprints(values):
    bits = np.arange(4096)[:, None] >> np.arange(12) & 1
    assert len({*fingerprints(Read({"x": np.array(values, float)[bits]}).columns)}) == 4096


def test_text_has_no_limit_and_is_never_unseen():
    titles = [f"title {n}" for n in range(3000)]
    data = training({"t": titles, "y": ["a", "b"] * 1500}, types={"t": "text"})
    assert data.features[0].plain() == [titles[row] for row in data.rows]
    for source in {"t": ["see x.npy"]}, {"t": "see x.npy"}, ["see x.npy"]:
        _, [column] = data.schema.read(source, loaders(), None)
        assert (column.kind, column.plain()) == ("text", ["see x.npy"])
