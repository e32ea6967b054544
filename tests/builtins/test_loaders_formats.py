import gzip
import random
from datetime import date, datetime
from pathlib import Path

import dask.dataframe
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import sweep
from reading import ARFF, Read, save
from sklearn.datasets import load_iris

from knnlab import UserError


def test_parquet_keeps_types_and_order_but_not_row_labels(tmp_path):
    size = pd.Categorical(["low", "high"], ["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"x": [1.5, None], "size": size, "day": [date(1970, 1, 5), None]})
    frame.set_axis(["p", "q"]).to_parquet(tmp_path / "t.parquet")
    read = Read(tmp_path / "t.parquet")
    assert read.values == {"x": [1.5, None], "size": ["low", "high"], "day": [4, None]}
    assert (read["size"].levels, read["size"].ordered) == (("low", "mid", "high"), True)


@pytest.mark.parametrize(
    "text", ['{"a": 1.10, "b": "x"}\n\n{"a": 1.1}\n', '[{"a": 1.10,\n"b": "x"},\n{"a": "1.1"}]']
)
def test_json_rows_keep_their_lines_and_their_spelling(tmp_path, text):
    read = Read(save(tmp_path, gzip.compress(text.encode()), "t.jsonl.gz"), types={"a": "category"})
    assert read.values == {"a": ["1.10", "1.1"], "b": ["x", None]}
    assert read.table.where(1) == ("t.jsonl.gz, row 1" if text[0] == "[" else "t.jsonl.gz:3")


def test_numpy_files_hold_a_matrix_records_or_several_arrays(tmp_path):
    matrix = np.array([[1, 2], [3, 4]], ">i4")
    np.save(tmp_path / "m.npy", matrix)
    np.save(tmp_path / "r.npy", np.array([(1.5, b"a")], [("x", "f4"), ("y", "S1")]))
    np.savez(tmp_path / "t.npz", X=matrix, y=["a", "b"], other=[1, 2, 3])
    assert Read(tmp_path / "m.npy").values == {"c1": [1, 3], "c2": [2, 4]}
    assert Read(tmp_path / "r.npy").values == {"x": [1.5], "y": ["a"]}
    chosen = Read(tmp_path / "t.npz", "numpy", arrays=["X", "y"])
    assert chosen.values == {"X_1": [1, 3], "X_2": [2, 4], "y": ["a", "b"]}
    with pytest.raises(UserError, match=r"other is \(3,\)"):
        Read(tmp_path / "t.npz")


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "t.npy", np.array([[{}, 1]], object))
    with pytest.raises(UserError, match="pickled"):
        Read(tmp_path / "t.npy")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.arff", ARFF.replace("NA,?", "tiny,?"), "t.arff:9: 'tiny' in column 'the size'"),
        ("t.arff", ARFF.replace("1.5", "1,5"), "t.arff:8: this row has 5 values"),
        ("t.arff", "a,b\n1,2\n", "t.arff:1: expected @attribute"),
        ("t.jsonl", '{"a": 1}\n{"a": }\n', "t.jsonl:2: not valid JSON"),
        ("t.jsonl", '{"a": 1}\n[1]\n', "t.jsonl:2: a row must be an object"),
        ("t.json", '[{"a": 1},\n', "cut short"),
        ("t.jsonl", '{"a": {"b": 2}, "c": 1}\n', "column 'a' holds values of the type struct"),
        ("t.parquet", "a,b\n1,2\n", "cannot be read as Parquet"),
        ("t.xlsx", "a,b\n1,2\n", "is no workbook"),
        ("t.npz", "a,b\n1,2\n", "is damaged"),
    ],
)
def test_a_broken_file_is_refused(tmp_path, name, text, message):
    with pytest.raises(UserError, match=message):
        Read(save(tmp_path, text, name))


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "xlsx", "arff", "jsonl", "npy"])
def test_a_missing_file_is_named_with_its_likely_spelling(tmp_path, suffix):
    save(tmp_path, "", f"train.{suffix}")
    with pytest.raises(UserError, match=f"no such file. Did you mean 'train.{suffix}'"):
        Read(tmp_path / f"trian.{suffix}")


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "arff", "jsonl", "npz"])
def test_damaged_files_never_give_a_traceback(tmp_path, suffix):
    frame, path = pd.DataFrame({"x": [1.5, 2], "y": ["a", "b"]}), tmp_path / f"t.{suffix}"
    {
        "parquet": frame.to_parquet,
        "xlsx": frame.to_excel,
        "arff": lambda path: path.write_text(ARFF),
        "jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
        "npz": lambda path: np.savez(path, x=frame["x"]),
    }[suffix](path)
    whole, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(100):
        at = rng.randrange(len(whole))
        path.write_bytes(whole[:at] + rng.randbytes(1) + whole[at + rng.choice([1, 1, 9, 9999]) :])
        try:
            Read(path)
        except UserError:
            refused += 1
    assert refused > 20


def test_bundled_sets_need_no_file():
    read, iris = Read(Path("anywhere/iris"), "sklearn"), load_iris()
    np.testing.assert_array_equal(np.transpose([c.values for c in read.columns[:4]]), iris.data)
    assert read.values["target"] == list(iris.target_names[iris.target])
    others = ("wine", "breast_cancer", "digits", "diabetes")
    assert [Read(Path(name), "sklearn").kinds[-1] for name in others] == ["c", "c", "n", "n"]
    with pytest.raises(UserError, match="no bundled set 'mnist'"):
        Read(Path("mnist"), "sklearn")


def test_synthetic_tables_are_seeded_and_share_one_network():
    train, test = (pd.DataFrame(Read(Path(p), "synthetic").values) for p in ("train", "test"))
    assert (train.shape, test.shape) == ((200, 6), (40, 6))
    assert train.equals(pd.DataFrame(Read(Path("train"), "synthetic", seed=0).values))
    assert not train.equals(pd.DataFrame(Read(Path("train"), "synthetic", seed=1).values))
    assert train.merge(test).empty
    weights = np.linalg.lstsq(train.drop(columns="y"), train["y"] - train["y"].mean())[0]
    assert np.corrcoef(test.drop(columns="y") @ weights, test["y"])[0, 1] > 0.8


@pytest.mark.parametrize("index", [None, "key"])
def test_a_saved_index_is_no_feature(tmp_path, index):
    frame = pd.DataFrame({"x": np.random.default_rng(0).random(60), "y": ["a"] * 30 + ["b"] * 30})
    frame = frame.mask(frame.x < 0.1).dropna().rename_axis(index)
    dask.dataframe.from_pandas(frame, npartitions=12).to_parquet(tmp_path / "t.parquet")
    assert Read(tmp_path / "t.parquet").values["x"] == frame.x.tolist()
    for source in tmp_path / "t.parquet", pa.table(frame):
        assert sweep(source).model.features == ["x"]
    if index:
        assert (
            "key" in sweep(tmp_path / "t.parquet", data={"types": {"key": "number"}}).model.features
        )


def test_a_parquet_folder_keeps_late_columns_numbered_partitions_and_far_dates(tmp_path):
    far = pa.array([datetime(9999, 12, 31)], pa.timestamp("us"))
    for v, columns in (1, {"x": [1]}), (10, {"x": [2.5], "until": far}):
        (folder := tmp_path / "t.parquet" / f"v={v}").mkdir(parents=True)
        pq.write_table(
            pa.table(columns), folder / "0.parquet", use_deprecated_int96_timestamps=True
        )
    (tmp_path / "t.parquet" / "_SUCCESS").touch()
    read = {column.name: column.plain() for column in Read(tmp_path / "t.parquet").columns}
    assert read == {"x": [1, 2.5], "until": [None, "9999-12-31"], "v": [1, 10]}


@pytest.mark.parametrize("row", [r'{"a": "x\ud800"}', r'{"\udc00": 1}'])
def test_half_a_surrogate_pair_is_a_stop(tmp_path, row):
    with pytest.raises(UserError, match="half of a surrogate pair"):
        Read(save(tmp_path, row, "t.jsonl"))
