"""Threads, forks and batches change nothing."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import knnlab
from knnlab.plugins.discovery import load_registry
from knnlab.plugins.options import step
from knnlab.search.index import build_index
from knnlab.search.machine.threads import thread_count

ROWS = np.random.default_rng(0).integers(2, size=(2000, 16)).astype(float)


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("count", [0, 1, 7, 1000])
@pytest.mark.parametrize(("least", "most"), [(1, None), (5, None), (1, 2), (100, 3)])
def test_chunks_cover_the_range_once(monkeypatch, threads, count, least, most):
    monkeypatch.setenv("KNNLAB_THREADS", threads)
    chunks = []
    knnlab.spread(lambda i, j: chunks.append(range(i, j)), count, least=least, most=most)
    assert sorted(i for chunk in chunks for i in chunk) == list(range(count))
    assert all(0 < len(chunk) <= (most or count) for chunk in chunks)


def test_chunks_run_at_once_and_a_helpers_error_reaches_the_caller(monkeypatch):
    monkeypatch.setenv("KNNLAB_THREADS", "3")
    together = threading.Barrier(3, timeout=20)

    def work(start, stop):
        together.wait()
        if threading.current_thread().name.startswith("knnlab"):
            raise KeyError(start)

    with pytest.raises(KeyError):
        knnlab.spread(work, 3)


def test_a_thread_that_outlives_the_main_one_still_gets_its_work_done():
    code = """
import threading, knnlab.search.machine.threads
def late():
    threading.main_thread().join()
    knnlab.spread(lambda i, j: print(i, end=""), 4, most=1)
threading.Thread(target=late).start()
"""
    assert sorted(subprocess.check_output([sys.executable, "-c", code], text=True)) == list("0123")


def test_calls_may_nest():
    found = []
    knnlab.spread(lambda i, j: knnlab.spread(lambda m, n: found.append((j - i) * (n - m)), 9), 9)
    assert sum(found) == 81


def test_the_thread_count_is_read_at_each_call(monkeypatch):
    monkeypatch.delenv("KNNLAB_THREADS", raising=False)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "5")
    assert thread_count() == 5
    monkeypatch.setenv("KNNLAB_THREADS", "7")
    assert thread_count() == 7
    monkeypatch.setenv("KNNLAB_THREADS", "0")
    with pytest.raises(knnlab.UserError, match="KNNLAB_THREADS"):
        thread_count()


def test_any_number_of_threads_gives_one_answer(monkeypatch):
    expected = np.argsort(ROWS @ (1 - ROWS.T) + (1 - ROWS) @ ROWS.T, kind="stable")[:, :5]
    for threads in "125":
        monkeypatch.setenv("KNNLAB_THREADS", threads)
        np.testing.assert_array_equal(knnlab.nearest(ROWS, ROWS)[1], expected)


def test_one_index_serves_several_threads_in_batches_of_any_size():
    index = build_index(ROWS, step(load_registry(), "distance", "euclidean"))
    batches = np.split(ROWS, [*range(1, 300), 310, 400, 1000])
    with ThreadPoolExecutor(4) as pool:
        found = np.vstack([rows for _, rows in pool.map(lambda q: index.query(q, 5), batches)])
    np.testing.assert_array_equal(found, knnlab.nearest(ROWS, ROWS)[1])


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork here")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_can_search():
    expected = knnlab.nearest(ROWS, ROWS)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        found = pool.apply_async(knnlab.nearest, (ROWS, ROWS)).get(timeout=60)
    np.testing.assert_array_equal(found, expected)


FORKING = """
import os, signal, threading, time
import numpy as np
from knnlab.plugins.options import step
from knnlab.plugins.registry import Registry
from knnlab.search.index import build_index

parent, building, forked = os.getpid(), threading.Event(), threading.Event()

def gap(a, b):
    return abs(a[0] - b[0])

def held_up(rows):
    if os.getpid() == parent:
        building.set()
        forked.wait()
    return rows

registry = Registry("mine")
registry.distance(gap, norm=1, mapping=held_up)
rows = np.arange(5000.0)[:, None]
distance = step(registry, "distance", "gap")
indexes = []

def search():
    indexes.append(build_index(rows, distance))
    indexes[0].query(rows, 2)

threading.Thread(target=search).start()
{wait}
if not os.fork():
    signal.alarm(100)
    index = indexes[0] if indexes else build_index(rows, distance)
    print(index.query(rows + 0.25, 1)[1].sum(), flush=True)
    os._exit(0)
forked.set()
os.wait()
"""
MOMENTS = {
    "imports": "import sys\nwhile 'numba' not in sys.modules: time.sleep(0.001)",
    "compiles": "import logging\nlogger = logging.getLogger('knnlab.compile')\n"
    "logger.setLevel('INFO'); logger.addFilter(lambda _: building.set()); building.wait()",
    "builds an index": "building.wait()",
}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")
@pytest.mark.parametrize("moment", MOMENTS)
def test_a_child_forked_while_another_thread_is_busy_answers(moment):
    command = [sys.executable, "-c", FORKING.format(wait=MOMENTS[moment])]
    assert subprocess.check_output(command, text=True, timeout=110) == f"{sum(range(5000))}\n"


STUCK = """
def stuck(a, b):
    if a[0] > -1:
        print("stuck")
    x = a[0]
    while x > -1:
        x = x * 0.5 + 1
    return x

def knnlab_register(registry):
    registry.distance(stuck)
"""


@pytest.mark.skipif(os.name != "posix", reason="it sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_ends_a_run_whose_distance_never_returns(tmp_path, name):
    (tmp_path / "mine.py").write_text(STUCK)
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{i},{i}.5\n" for i in range(50)))
    spec = "data: {path: t.csv, target: y}\nplugins: [mine.py]\ndistance: stuck\nk: 3\n"
    (tmp_path / "exp.yaml").write_text(spec)
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "knnlab", "run", "exp.yaml", "--no-track"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert any(line.startswith("stuck") for line in process.stdout)
            process.send_signal(getattr(signal, name))
            assert process.wait(timeout=60) == 130
        finally:
            process.kill()


def test_ctrl_c_stops_a_search_that_would_take_an_hour():
    rows = np.random.default_rng(0).random((1_000_000, 2))
    knnlab.nearest(rows[:9], rows[:9], 1, "canberra")
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        knnlab.nearest(rows, rows, 1, "canberra")


@pytest.mark.parametrize("shape", [(0, 3, 2), (1, 1, 1), (5000, 7, 3), (300, 66, 41)])
def test_a_projected_row_does_not_depend_on_its_batch(shape):
    random = np.random.default_rng(0)
    rows, matrix = random.normal(size=shape[:2]), random.normal(size=shape[1:])
    together = knnlab.project(rows, matrix)
    np.testing.assert_allclose(together, rows @ matrix, atol=1e-12)
    for i in range(0, len(rows), 37):
        np.testing.assert_array_equal(knnlab.project(rows[i : i + 1], matrix)[0], together[i])
