"""Real Dask processes on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from harness import command, run_json, table, write

distributed = pytest.importorskip("distributed")

PLUGIN = """
    import os, pathlib, psutil

    def first(near):
        # A worker that takes the marker dies in mid-sweep.
        marker = pathlib.Path(os.environ.get("MARKER", "absent"))
        if marker.exists():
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
def dask_cluster(folder, workers, **env):
    folder.mkdir()
    address = free_address()
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", address.rpartition(":")[2]]]
    commands += [["worker", address, "--nthreads", "1", "--no-nanny"]] * workers
    with ExitStack() as stack:
        for args in commands:
            argv = [sys.executable, "-m", "dask", *args, *local]
            process = subprocess.Popen(
                argv, cwd=folder, env=os.environ | env, stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        client = stack.enter_context(distributed.Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(workers, timeout=60)
        yield address, client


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


def test_an_absent_scheduler_gets_a_message(tmp_path, spec):
    path = write(tmp_path / "e.yaml", json.dumps(spec))
    done = command("run", path, "--no-track", "--scheduler", free_address(), status=2)
    assert "cannot reach a Dask scheduler" in done.stderr
