"""What the search's tests share: awkward tables, each method alone, and the plain scan."""

import numpy as np
import pytest

from knnlab.plugins.discovery import load_registry
from knnlab.plugins.options import step
from knnlab.search.index import distances_to
from knnlab.search.machine import panels
from knnlab.search.machine.function import loop_address
from knnlab.search.machine.keys import BYTES
from knnlab.search.machine.table import Table
from knnlab.search.methods import dense
from knnlab.search.methods.quantiser import Quantiser
from knnlab.search.methods.scan import Scan
from knnlab.search.methods.top_k import Request
from knnlab.search.methods.tree import Tree

REGISTRY = load_registry()
NORMS = ["euclidean", "manhattan", "chebyshev", "cosine", "correlation"]
NORMS += [{"minkowski": {"p": p}} for p in (1.3, 2.75, 3, 100)]


def distance(written):
    return step(REGISTRY, "distance", written)


def plain_scan(chosen, reference, queries, k):
    """`distances_to` measures every pair, and a test holds it to the uncompiled function."""
    every = np.array([distances_to(reference, query, chosen) for query in queries])
    rows = np.argsort(every, kind="stable")[:, :k]
    return np.take_along_axis(every, rows, axis=1), rows


def assert_same(found, expected):
    np.testing.assert_array_equal(found[1], expected[1])
    np.testing.assert_array_equal(found[0], expected[0])


def with_odd_rows(random, size):
    rows = random.normal(size=size)
    rows[::17], rows[5::31], rows[7::101], rows[9::103] = 0, 3, 1e60, 1e-60
    return rows


def shell(random, size):
    """Rows that differ, in distance from the queries, by less than float32 can see."""
    rows = random.normal(size=size)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    rows[-40:] *= 1e-9
    return rows


TABLES = {
    "uniform": lambda r, size: r.random(size),
    "large offset": lambda r, size: 1.7e12 + r.integers(1000, size=size),
    "far tight clusters": lambda r, size: 1e9 * r.integers(3, size=(size[0], 1)) + r.random(size),
    "beyond float32": lambda r, size: 1e60 * r.normal(size=size),
    "below float32": lambda r, size: 1e-60 * r.normal(size=size),
    "squares overflow": lambda r, size: 1e200 * r.normal(size=size),
    "squares underflow": lambda r, size: 1e-200 * r.normal(size=size),
    "heavy tails": lambda r, size: r.standard_cauchy(size) ** 3,
    "unlike columns": lambda r, size: r.random(size) * 10.0 ** r.integers(-8, 8, size[1]),
    "binary": lambda r, size: r.integers(2, size=size) / 3,
    "near ties": lambda r, size: r.integers(3, size=size) + 1e-9 * r.random(size),
    "few distinct": lambda r, size: r.random((7, size[1]))[r.integers(7, size=size[0])],
    "all equal": lambda r, size: np.full(size, 0.1),
    "sorted": lambda r, size: np.sort(r.random(size), axis=0),
    "pixels": lambda r, size: (255 * r.normal(size=size)).clip(0, 255).round(),
    "odd rows": with_odd_rows,
    "shell": shell,
}


def scan_of(reference, chosen, dtype, demand=10**6):
    table, p = Table.of(reference), float(chosen.trait(chosen.plugin.norm))
    return Scan(table, Quantiser(table, chosen, p, dtype), demand)


def methods(reference, chosen):
    p = float(chosen.trait(chosen.plugin.norm))
    yield Tree(Table.of(reference), chosen, p)
    integers = (np.int8, np.int16) if BYTES else (np.int16,)
    for dtype in (*integers, np.float32) if p in (1, 2) else (np.float32,):
        yield scan_of(reference, chosen, dtype, 1)  # dense, if the table is small
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(dense, "MOST_ROWS", 0)
            scans = [scan_of(reference, chosen, dtype, 1)]
            patch.setattr(panels, "IN_PLACE_BYTES", 0)
            scans.append(scan_of(reference, chosen, dtype, 10**6))
        yield from scans


def answered(method, chosen, reference, queries, k):
    table = Table.of(reference)
    request = Request(chosen, loop_address(chosen, table), table, queries, k)
    method.search(request, np.arange(len(queries)), 1e12)
    return request.done, (request.distances[request.done], request.rows[request.done])
