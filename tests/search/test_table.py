"""Rows are searched where they are, in their own dtype, with the answers of their float64 copy."""

import copy
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from searching import answered, assert_same, distance, methods, plain_scan

import knnlab
from knnlab.arrays import RowView
from knnlab.search import exact
from knnlab.search.index import build_index, distances_to, measure
from knnlab.search.machine.table import Table

DTYPES = ["float16", "float32", "float64", "uint8", "int8"]


def rows_of(dtype, size, random):
    if np.dtype(dtype).kind == "f":
        return random.normal(size=size).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, size, dtype, endpoint=True)


def mapped(folder, rows):
    np.save(folder / "rows.npy", rows)
    return np.load(folder / "rows.npy", mmap_mode="r")


def test_every_float16_is_widened_as_numpy_does():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)].reshape(-1, 1)
    wide = values.astype(np.float64)
    assert Table.of(values)[:].tobytes() == wide.tobytes()
    found = distances_to(values, np.array([-65504.0]), distance("manhattan"))
    np.testing.assert_array_equal(found, wide[:, 0] + 65504)


@pytest.mark.parametrize("written", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_each_dtype_gives_the_answers_of_its_float64_copy(tmp_path, dtype, written):
    random, chosen = np.random.default_rng(0), distance(written)
    base = mapped(tmp_path, rows_of(dtype, (1500, 53), random))
    queries = RowView(base, np.arange(0, 1500, 70))
    wide_queries = np.asarray(queries, np.float64)
    for reference in (base, RowView(base, random.integers(1500, size=1200))):  # some rows twice
        distances, rows = plain_scan(chosen, np.asarray(reference, np.float64), wide_queries, 9)
        for method in methods(reference, chosen):
            done, found = answered(method, chosen, reference, wide_queries, 9)
            assert done.any()
            assert_same(found, (distances[done], rows[done]))
        for expected_queries in (None, 10**6):
            found = build_index(reference, chosen, expected_queries).query(queries, 9)
            assert_same(found, (distances, rows))


@pytest.mark.parametrize("dtype", DTYPES)
def test_duplicates_in_a_view_go_to_its_lower_row(dtype):
    random, chosen = np.random.default_rng(0), distance("euclidean")
    base = np.tile(rows_of(dtype, (30, 5), random), (100, 1))
    view = RowView(base, random.permutation(3000)[:2500])
    found = build_index(view, chosen, 10**6).query(base[:30], 150)
    wide = np.asarray(view, np.float64)
    assert_same(found, plain_scan(chosen, wide, base[:30].astype(np.float64), 150))


@pytest.mark.parametrize("dtype", [">f4", "int64", "bool"])
def test_a_view_of_another_dtype_is_converted(dtype):
    view = RowView(np.array([[1], [0], [1]], dtype), np.array([2, 1]))
    assert distances_to(view, np.array([3.0]), distance("euclidean")).tolist() == [2, 3]


def test_a_view_cannot_read_past_its_base():
    base, chosen = np.array([[1.0], [5.0]]), distance("euclidean")
    assert distances_to(RowView(base, np.array([-1, 0])), np.zeros(1), chosen).tolist() == [5, 1]
    with pytest.raises(IndexError):
        build_index(RowView(base, np.array([2])), chosen)


@pytest.mark.parametrize(("kept", "k"), [(0, 7), (2**30, 7), (0, 1500)])
def test_a_table_searched_in_parts(monkeypatch, kept, k):
    monkeypatch.setattr(exact, "PART_VALUES", 40_000)
    monkeypatch.setattr(exact, "KEPT_BYTES", kept)
    random, chosen = np.random.default_rng(0), distance("euclidean")
    base = random.integers(2, size=(6000, 40), dtype=np.uint8)  # many ties
    view, queries = RowView(base, random.permutation(6000)[:5000]), base[:60].astype(np.float64)
    index, expected = build_index(view, chosen, 10**6), plain_scan(chosen, view, queries, k)
    for _ in range(2):
        assert_same(index.query(queries, k), expected)
    held = sum(part.nbytes for part in index.parts.values())
    assert len(index.parts) == 5
    assert held > 5000 * 40 if kept else held <= 5000 * 40 / 4


def test_a_copy_of_an_index_reads_its_own_rows():
    rows = np.random.default_rng(0).random((3000, 4))
    queries, index = rows.copy(), build_index(rows, distance("euclidean"))
    expected = index.query(queries, 3)
    twin = copy.deepcopy(index)
    rows[:] = 0
    assert_same(twin.query(queries, 3), expected)


def test_many_queries_are_widened_in_batches(monkeypatch):
    monkeypatch.setattr(exact, "BATCH_VALUES", 1)
    rows = rows_of("float32", (10_000, 3), np.random.default_rng(0))
    assert_same(knnlab.nearest(rows, rows, 1), (np.zeros((10_000, 1)), np.arange(10_000)[:, None]))


def test_a_file_of_vectors_is_searched_in_less_memory_than_its_size(tmp_path, monkeypatch):
    monkeypatch.setenv("KNNLAB_THREADS", "2")
    monkeypatch.setattr(exact, "PART_VALUES", 2**21)
    monkeypatch.setattr(exact, "KEPT_BYTES", 0)
    rows = mapped(tmp_path, np.random.default_rng(0).random((100_000, 160), np.float32))
    knnlab.nearest(rows, rows[:100], 3, "cosine")  # compiling takes memory too
    tracemalloc.start()
    try:
        _, found = knnlab.nearest(rows, rows[::1000], 3, "cosine")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found[:, 0].tolist() == list(range(0, 100_000, 1000))
    assert peak < 0.6 * rows.nbytes


def test_each_query_is_measured_to_its_own_rows():
    random, chosen = np.random.default_rng(0), distance("manhattan")
    reference, queries = random.random((500, 7), np.float32), random.random((3000, 7))
    rows = random.integers(500, size=(3000, 40))
    expected = np.take_along_axis(cdist(queries, reference, "cityblock"), rows, axis=1)
    np.testing.assert_allclose(measure(reference, queries, rows, chosen), expected, 1e-14)
    assert measure(reference, queries[:0], rows[:0], chosen).shape == (0, 40)
    with pytest.raises(ValueError, match="cannot measure"):
        measure(reference, queries, rows + 1, chosen)
