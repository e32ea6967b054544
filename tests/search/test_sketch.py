"""Wide rows: bytes and sketches lose no neighbour."""

import numpy as np
import pytest
from searching import answered, assert_same, distance, plain_scan, scan_of
from shared_data import shared

import knnlab
from knnlab.search.index import build_index
from knnlab.search.machine.keys import BYTES
from knnlab.search.machine.table import Table
from knnlab.search.methods import scan as blocked
from knnlab.search.methods import sketch

INTEGERS = (np.int8, np.int16) if BYTES else (np.int16,)


@pytest.fixture
def eager_sketches(monkeypatch):
    """Small tables get sketches, and so do those that pivots alone would serve."""
    monkeypatch.setattr(sketch, "FEWEST_ROWS", sketch.SAMPLED)
    monkeypatch.setattr(blocked, "FEW_LEFT", -1)


def low_rank(random, size, rank):
    return random.normal(size=(size[0], rank)) @ random.normal(size=(rank, size[1]))


def embeddings(random, size):
    return 2 + low_rank(random, size, 20) + random.normal(size=size)


def with_far_rows(random, size):
    rows = embeddings(random, size)
    rows[::97] *= random.uniform(1, 4, (len(rows[::97]), 1))
    rows[3::501], rows[-1], rows[-2, 0] = 0, 1e9, 60
    return rows


WIDE = {
    "embeddings": embeddings,
    "far rows": with_far_rows,
    # In the next two, the sketch holds all of a distance, so its bound has no room to spare.
    "a plane": lambda r, size: low_rank(r, size, 2),
    "a line": lambda r, size: 1 + low_rank(r, size, 1),
    "pixels": lambda r, size: (60 * low_rank(r, size, 9)).clip(0, 255).round(),
    "skewed": lambda r, size: np.exp(low_rank(r, size, 5) / 3),
    "near ties": lambda r, size: (
        low_rank(r, (40, size[1]), 9)[r.integers(40, size=size[0])] + 1e-3 * r.random(size)
    ),
}


@pytest.mark.parametrize("written", ["euclidean", "cosine"])
@pytest.mark.parametrize("kind", WIDE)
def test_sketches_lose_no_neighbour(kind, written, eager_sketches):
    chosen, random = distance(written), np.random.default_rng(list(f"{kind}{written}".encode()))
    for columns, k in ((128, 1), (203, 20), (401, 200)):
        rows = WIDE[kind](random, (random.integers(4200, 5000), columns))
        reference, queries = rows[:-40], rows[-43:]
        distances, numbers = plain_scan(chosen, reference, queries, k)
        for dtype in INTEGERS:
            scan = scan_of(reference, chosen, dtype)
            done, found = answered(scan, chosen, reference, queries, k)
            assert scan.sketcher
            assert done.mean() > 0.9
            assert_same(found, (distances[done], numbers[done]))


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("kind", WIDE)
def test_sketches_are_no_farther_apart_than_their_points_allow(kind, dtype, eager_sketches):
    table = Table(WIDE[kind](np.random.default_rng(0), (4160, 160)))
    scan = scan_of(table.base, distance("euclidean"), dtype)
    points, _ = scan.quantiser.place(table)
    sketches, errors = scan.sketcher.sketch(points)

    def to_first_rows(words):
        values = words[:, 1:].view(dtype).astype(float)
        return np.linalg.norm(values[:30, None] - values, axis=2)

    allowed = scan.sketcher.gain * to_first_rows(points) + errors[:30, None] + errors
    assert (to_first_rows(sketches) <= allowed).all()
    assert np.median(to_first_rows(sketches) / allowed) > 0.6  # and they are of use


@pytest.mark.skipif(not BYTES, reason="this processor has no byte products")
@pytest.mark.parametrize("written", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("kind", [*WIDE, "noise"])
def test_a_second_limit_from_measured_rows_loses_no_neighbour(kind, written, monkeypatch):
    monkeypatch.setattr(blocked, "LONG_LIST", -1000)
    chosen, random = distance(written), np.random.default_rng(list(f"{kind}{written}".encode()))
    rows = WIDE.get(kind, lambda r, size: r.normal(size=size))(random, (4500, 100))
    reference, queries = rows[:-40], rows[-43:]
    scan = scan_of(reference, chosen, np.int8)
    for k in (1, 20, 300):
        distances, numbers = plain_scan(chosen, reference, queries, k)
        done, found = answered(scan, chosen, reference, queries, k)
        assert done.mean() > 0.9
        assert_same(found, (distances[done], numbers[done]))


@pytest.mark.skipif(not BYTES, reason="this processor has no byte products")
def test_a_second_limit_allows_for_the_worst_rounding(monkeypatch):
    monkeypatch.setattr(blocked, "LONG_LIST", -1000)
    random, chosen = np.random.default_rng(0), distance("euclidean")
    reference = random.integers(256, size=(4500, 100)).clip(40, 215) * 1.0
    reference[::2, :2] = 0, 255  # so that a byte's unit is 1
    query = np.full((1, 100), 100.49)
    reference[-1] = 100.51  # the nearest, but rounded the other way in every column
    reference[-40:-1] = 100.4 - 0.01 * np.arange(39)[:, None]  # rounded as the query is
    reference[-80:-40] = 100.52  # with errors so like its own that it is no outlier
    scan = scan_of(reference, chosen, np.int8)
    assert scan.quantiser.scale == 1
    done, found = answered(scan, chosen, reference, query, 1)
    assert done.all()
    assert found[1].tolist() == [[4499]]


def test_noise_gets_no_sketches(eager_sketches):
    table = Table(np.random.default_rng(0).normal(size=(5000, 200)))
    assert not scan_of(table.base, distance("euclidean"), np.int16).sketcher


def test_an_index_that_is_asked_again_and_again_gains_sketches(eager_sketches):
    rows, chosen = embeddings(np.random.default_rng(0), (6000, 128)), distance("cosine")
    index, sketched = build_index(rows, chosen), []
    for count in (50, 6000, 6000):
        assert (index.query(rows[:count], 1)[1][:, 0] == np.arange(count)).all()
        scans = [option.method for option in index.selector.options if option.method]
        sketched.append(bool(scans[0].sketcher))
    assert (sketched[0], sketched[-1]) == (False, True)


def test_sentence_embeddings():
    train, test = (
        np.load(shared("banking77") / f"{part}_minilm.npy") for part in ("train", "test")
    )
    distances, rows = knnlab.nearest(train, test, 20, "cosine")
    expected = plain_scan(distance("cosine"), train.astype(float), test[::20].astype(float), 20)
    assert_same((distances[::20], rows[::20]), expected)
