"""Every method gives, bit for bit, the answer of a plain scan with the distance's function."""

import math

import numpy as np
import pytest
from searching import NORMS, TABLES, answered, assert_same, distance, methods, plain_scan

from knnlab.search.index import build_index, distances_to
from knnlab.search.machine.keys import BYTES
from knnlab.search.machine.table import Table
from knnlab.search.methods.tree import Tree


@pytest.mark.parametrize("written", NORMS, ids=str)
@pytest.mark.parametrize("kind", TABLES)
def test_each_method_matches_a_plain_scan(kind, written):
    chosen, random = distance(written), np.random.default_rng(list(f"{kind}{written}".encode()))
    for columns, k in ((1, 1), (3, 40), (9, 7), (70, 130)):
        rows = TABLES[kind](random, (random.integers(1000, 2000), columns))
        reference, queries = rows[:-20], rows[-23:]
        distances, numbers = plain_scan(chosen, reference, queries, k)
        for method in methods(reference, chosen):
            done, found = answered(method, chosen, reference, queries, k)
            assert_same(found, (distances[done], numbers[done]))
            assert done.all() or kind != "uniform" or columns == 1
        index = build_index(reference, chosen, expected_queries=10**6)
        assert_same(index.query(queries, k), (distances, numbers))


@pytest.mark.parametrize("written", [*NORMS, "canberra", "hamming"], ids=str)
@pytest.mark.parametrize("kind", ["uniform", "odd rows", "squares overflow", "binary"])
def test_compiling_keeps_the_bits_of_the_python_function(kind, written):
    chosen = distance(written)
    for columns in (1, 5, 67):
        a, b = TABLES[kind](np.random.default_rng(0), (120, columns)).reshape(2, 60, -1)
        with np.errstate(all="ignore"):
            expected = [[chosen(x, y) for y in b] for x in a[:3]]
        np.testing.assert_array_equal([distances_to(b, x, chosen) for x in a[:3]], expected)


@pytest.mark.parametrize("seed", range(40))
def test_random_problems_match_a_plain_scan(seed):
    random = np.random.default_rng(seed)
    size, columns = (round(math.exp(random.uniform(0, math.log(top)))) for top in (20_000, 60))
    k = round(size ** random.random())
    chosen = distance([*NORMS, "canberra", {"minkowski": {"p": 0.5}}][seed % 11])
    rows = TABLES[random.choice(list(TABLES))](random, (size + 1000, columns))
    reference, queries = rows[:size], rows[size:][: 1 + 10**6 // (size + 100 * k)]
    distances, numbers = build_index(reference, chosen, 10**6).query(queries, k)
    some = slice(None, None, 1 + len(queries) // 12)
    assert_same((distances[some], numbers[some]), plain_scan(chosen, reference, queries[some], k))


@pytest.mark.parametrize("kind", ["uniform", "far tight clusters", "heavy tails", "few distinct"])
def test_a_deep_tree_with_many_queries(kind):
    rows, chosen = TABLES[kind](np.random.default_rng(0), (302_000, 2)), distance("euclidean")
    distances, numbers = build_index(rows[2000:], chosen).query(rows[:2000], 9)
    expected = plain_scan(chosen, rows[2000:], rows[:2000:200], 9)
    assert_same((distances[::200], numbers[::200]), expected)


@pytest.mark.parametrize("written", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_pivots_skip_no_neighbour_of_rows_along_a_line(written):
    """On a line, the triangle inequality has no room to spare."""
    random, chosen = np.random.default_rng(0), distance(written)
    rows = 1 + random.random((20_300, 1)) * random.normal(size=12)
    reference, queries = rows[300:], rows[:300]
    distances, numbers = plain_scan(chosen, reference, queries, 30)
    for method in methods(reference, chosen):
        done, found = answered(method, chosen, reference, queries, 30)
        assert done.all()
        assert_same(found, (distances, numbers))


@pytest.mark.skipif(not BYTES, reason="this processor has no byte products")
def test_rows_like_images_are_scanned_as_bytes():
    random, chosen = np.random.default_rng(0), distance("euclidean")
    rows = (random.normal(size=(9400, 4)) @ random.normal(size=(4, 101))).clip(0, 1)
    rows[::500] *= 1.2  # beyond the range that a sample shows
    index = build_index(rows[400:], chosen)
    distances, numbers = index.query(rows[:400], 8)
    assert [option.dtype for option in index.selector.options if option.method] == [np.int8]
    assert_same((distances[::8], numbers[::8]), plain_scan(chosen, rows[400:], rows[:400:8], 8))


def test_far_tight_clusters_get_a_float64_tree():
    random, chosen = np.random.default_rng(0), distance("euclidean")
    for kind, dtype in (("far tight clusters", "f8"), ("uniform", "f4"), ("few distinct", "f4")):
        table = Table(TABLES[kind](random, (5000, 3)))
        assert Tree(table, chosen, 2.0).quantiser.dtype == dtype


@pytest.mark.parametrize("columns", [3, 40])
def test_queries_far_outside_the_rows(columns):
    random, chosen = np.random.default_rng(0), distance("euclidean")
    reference = random.random((3000, columns))
    queries = random.normal(size=(120, columns)) * 10.0 ** np.arange(-2, 58, 0.5)[:, None]
    found = build_index(reference, chosen, 10**6).query(queries, 5)
    assert_same(found, plain_scan(chosen, reference, queries, 5))


def test_infinite_distances_tie_and_go_to_the_lower_row():
    reference = np.random.default_rng(0).uniform(1e307, 1e308, (2000, 30))
    distances, rows = build_index(reference, distance("manhattan"), 10**6).query(-reference[:9], 3)
    assert np.isinf(distances).all()
    assert (rows == [0, 1, 2]).all()


def test_k_can_grow_to_every_row_on_one_index():
    rows, chosen = TABLES["binary"](np.random.default_rng(0), (6010, 3)), distance("euclidean")
    index, expected = (
        build_index(rows[10:], chosen, 10**6),
        plain_scan(chosen, rows[10:], rows[:10], 6000),
    )
    for k in (1, 10, 300, 3, 1400, 6000):
        assert_same(index.query(rows[:10], k), [part[:, :k] for part in expected])


def test_one_query_shares_the_rows_between_threads():
    rows, chosen = TABLES["binary"](np.random.default_rng(0), (200_000, 12)), distance("euclidean")
    assert_same(
        build_index(rows, chosen).query(rows[:1], 90), plain_scan(chosen, rows, rows[:1], 90)
    )
