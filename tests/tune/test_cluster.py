"""Real Dask processes on loopback."""

import json
import multiprocessing
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import psutil
import pytest
from harness import command, run_json, said, table, write

import knnlab

distributed = pytest.importorskip("distributed")

NAMES = "iris", "wine"
PLUGIN = """
    import contextlib, os, pathlib, psutil

    def first(near):
        # A worker that takes the marker dies in mid-sweep.
        marker = pathlib.Path(os.environ.get("MARKER", "absent"))
        with contextlib.suppress(FileNotFoundError):
            marker.rename(marker.with_suffix(".taken"))
            os._exit(9)
        family = [psutil.Process(), psutil.Process().parent()] if "WATCH" in os.environ else []
        for listener in (c for p in family for c in p.net_connections() if c.status == "LISTEN"):
            assert listener.laddr.ip == "127.0.0.1", listener
        return near.targets[:, 0]

    def broken(near):
        raise KeyError("oops")

    def blunt(a, b):
        return min(abs(a[0] - b[0]), 0.2) + abs(a[1] - b[1])

    def knnlab_register(registry):
        registry.aggregator(first)
        registry.aggregator(broken)
        registry.distance(blunt)
    """


@pytest.fixture
def spec(tmp_path):
    x = np.random.default_rng(0).integers(0, 30, (3000, 3))
    table(x, x[:, 0] / 7 + np.sin(np.arange(3000))).to_csv(tmp_path / "t.csv", index=False)
    write(tmp_path / "my.py", PLUGIN)
    spec = {"plugins": "my.py", "data": {"path": "t.csv", "target": "y"}, "k": "1..9"}
    return spec | {"distance": ["euclidean", "blunt"], "aggregator": ["mean", "first"]}


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"tcp://127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def dask_process(folder, *args, **env):
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    argv = [sys.executable, "-m", "dask", *args, *local]
    with subprocess.Popen(argv, cwd=folder, env=os.environ | env, stderr=subprocess.DEVNULL) as own:
        try:
            yield
        finally:
            own.kill()


def dask_worker(folder, address, **env):
    return dask_process(folder, "worker", address, "--nthreads", "1", "--no-nanny", **env)


@contextmanager
def dask_cluster(folder, workers, **env):
    folder.mkdir()
    file = str(folder / "scheduler.json")
    with ExitStack() as stack:
        options = "--port", "0", "--scheduler-file", file
        stack.enter_context(dask_process(folder, "scheduler", *options, **env))
        client = distributed.Client(scheduler_file=file, timeout=60, set_as_default=False)
        address = stack.enter_context(client).scheduler.address
        for _ in range(workers):
            stack.enter_context(dask_worker(folder, address, **env))
        if workers:
            client.wait_for_workers(workers, timeout=60)
        yield address, client


def started_when_awaited(stack, worker):
    """A listener for notices, which starts `worker` once the sweep says that it waits for one."""

    def on_notice(text):
        if text.startswith("Waiting for a worker"):
            stack.enter_context(worker)

    return on_notice


def test_a_cluster_gives_the_local_scores_also_when_a_worker_dies(tmp_path, spec):
    spec["transform"] = ["none", "learned_weights"]
    marker = tmp_path / "die"
    local = run_json(tmp_path, spec)
    with dask_cluster(tmp_path / "elsewhere", 2, MARKER=str(marker)) as (address, client):
        assert run_json(tmp_path, spec, "--scheduler", address) == local
        marker.touch()
        assert run_json(tmp_path, spec, "--scheduler", address) == local
        assert marker.with_suffix(".taken").exists()
        assert len(client.nthreads()) == 1
        kept = client.run(lambda dask_worker: list(dask_worker.plugins))
        assert "knnlab" not in json.dumps(kept)


def test_local_workers_split_one_search_and_listen_only_on_loopback(tmp_path, spec):
    spec |= {"split": "leave_one_out", "distance": "euclidean", "ties": "all"}
    spec["aggregator"].append("broken")
    found = run_json(tmp_path, spec, "--workers", 2, env={"WATCH": "1"}, status=1)
    assert found == run_json(tmp_path, spec, status=1)
    assert [failure["config"]["aggregator"] for failure in found["failures"]] == ["broken"]


def test_another_version_is_named_before_any_work(tmp_path, spec):
    site = tmp_path / "site"
    write(site / "knnlab-0.0.1.dist-info" / "METADATA", "Name: knnlab\nVersion: 0.0.1\n")
    path = write(tmp_path / "e.yaml", json.dumps(spec))
    with dask_cluster(tmp_path / "old", 1, PYTHONPATH=str(site)) as (address, _):
        done = command("run", path, "--no-track", "--scheduler", address, status=2)
    assert "has knnlab 0.0.1, and this machine has knnlab" in done.stderr


def test_another_version_is_also_named_on_a_worker_that_joins_later(tmp_path, spec):
    site = tmp_path / "site"
    write(site / "numba-0.0.1.dist-info" / "METADATA", "Name: numba\nVersion: 0.0.1\n")
    path = write(tmp_path / "e.yaml", json.dumps(spec))
    with dask_cluster(tmp_path / "empty", 0) as (address, _), ExitStack() as stack:
        search_path = os.pathsep.join([str(site), *sys.path])
        listener = started_when_awaited(stack, dask_worker(site, address, PYTHONPATH=search_path))
        with pytest.raises(knnlab.UserError, match=r"has numba 0\.0\.1, and this machine"):
            knnlab.run(path, track=False, scheduler=address, on_notice=listener)


def test_when_the_last_worker_leaves_it_says_so_and_goes_on_with_the_next(tmp_path, spec):
    path, marker = write(tmp_path / "e.yaml", json.dumps(spec)), write(tmp_path / "die", "")
    with (
        dask_cluster(tmp_path / "one", 1, MARKER=str(marker)) as (address, _),
        ExitStack() as stack,
    ):
        listener = started_when_awaited(stack, dask_worker(tmp_path, address))
        result = knnlab.run(path, track=False, scheduler=address, on_notice=listener)
    assert marker.with_suffix(".taken").exists()
    assert said(result, f"`dask worker {address}` adds one")
    assert result.results == knnlab.run(path, track=False).results


def test_an_adaptive_cluster_at_zero_workers_runs(tmp_path, spec):
    path = write(tmp_path / "e.yaml", json.dumps(spec | {"distance": "euclidean"}))
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with distributed.LocalCluster(n_workers=0, processes=False, **loopback) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="100ms")
        assert not cluster.workers
        result = knnlab.run(path, track=False, scheduler=cluster.scheduler_address)
    assert result.results == knnlab.run(path, track=False).results


def test_a_study_with_a_calibrated_blend_runs_as_here_and_leaves_the_environment(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("MKL_NUM_THREADS", "3")
    tables = [{"name": n, "path": n, "loader": "sklearn", "target": "target"} for n in NAMES]
    spec = {"data": tables, "seed": "0..1", "k": "1..9", "scorers": "log_loss"}
    spec |= {"adjust": ["none", "additive"], "transform": ["none", "learned_scales"]}
    spec |= {"select": "blend", "calibrate": True, "baselines": {"forest": {"trees": 5}}}
    local = knnlab.run(spec, track=False)
    before, clusters = dict(os.environ), set()

    def on_progress(done, total):
        clusters.add(frozenset(child.pid for child in multiprocessing.active_children()))

    found = knnlab.run(spec, track=False, workers=2, on_progress=on_progress)
    assert dict(os.environ) == before
    assert found.to_dict() == local.to_dict()
    assert len(clusters) == 1


def test_a_worker_that_sees_a_file_of_vectors_maps_it(tmp_path):
    random = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", random.normal(size=(600, 64)).astype(np.float32))
    np.save(tmp_path / "y.npy", random.normal(size=600))
    files = {"x": tmp_path / "x.npy", "y": tmp_path / "y.npy"}
    spec, mapped = {"data": {"path": files, "target": "y"}, "k": "1..5"}, set()
    with dask_cluster(tmp_path / "elsewhere", 1) as (address, client):
        [pid] = client.run(os.getpid).values()

        def on_progress(done, total):
            mapped.update(region.path for region in psutil.Process(pid).memory_maps())

        result = knnlab.run(spec, track=False, scheduler=address, on_progress=on_progress)
    assert str(files["x"]) in mapped
    assert result.results == knnlab.run(spec, track=False).results


def test_a_lost_scheduler_stops_a_study_instead_of_failing_each_table(tmp_path, spec):
    spec["data"] = [{"name": name, **spec["data"]} for name in "ab"]
    path, notices = write(tmp_path / "e.yaml", json.dumps(spec)), []
    with ExitStack() as cluster:
        address, _ = cluster.enter_context(dask_cluster(tmp_path / "gone", 0))
        how = {"on_notice": notices.append, "on_progress": lambda *_: cluster.close()}
        with pytest.raises(knnlab.UserError, match="lost the Dask scheduler"):
            knnlab.run(path, track=False, scheduler=address, **how)
    assert not any("failed" in text for text in notices)


def test_an_absent_scheduler_gets_a_message(tmp_path, spec):
    path = write(tmp_path / "e.yaml", json.dumps(spec))
    done = command("run", path, "--no-track", "--scheduler", free_address(), status=2)
    assert "cannot reach a Dask scheduler" in done.stderr


def test_a_distance_that_cannot_be_fitted_spares_the_others_on_a_cluster(tmp_path):
    code = """
        def refuse(train, columns): raise KeyError
        def unfit(a, b): return 0.0
        def knnlab_register(registry): registry.distance(unfit, fit=refuse)
        """
    spec = {"plugins": write(tmp_path / "my.py", code), "distance": ["unfit", "euclidean"]}
    spec["data"] = {"target": "y"}
    frame = table(np.arange(20.0), np.sqrt(np.arange(20)))
    local, found = (knnlab.run(spec, data=frame, track=False, workers=n) for n in (None, 2))
    assert len(found.failures) == 1
    assert found.best == local.best
