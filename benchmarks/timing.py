"""What the benchmarks share: the public tables, a fair clock, and a fair BLAS for peers."""

import argparse
import os
import platform
import re
import sys
import time
from pathlib import Path


def _data_folder():
    """Take the option `--data FOLDER` off the command line."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    options, sys.argv[1:] = parser.parse_known_args()
    return options.data.resolve()


DATA = _data_folder()


def _cpuinfo(field):
    path = Path("/proc/cpuinfo")
    found = path.exists() and re.search(rf"^{field}\s*: (.*)", path.read_text(), re.MULTILINE)
    return found[1] if found else ""


def tune_blas():
    """Call before importing NumPy or a peer: OpenBLAS may take a new processor for an old one."""
    flags = _cpuinfo("flags").split()
    if core := "SkylakeX" if "avx512bw" in flags else "Haswell" if "avx2" in flags else None:
        os.environ["OPENBLAS_CORETYPE"] = core


def hardware():
    """The processor, the threads, and the kernels that each loaded BLAS chose."""
    from threadpoolctl import threadpool_info

    from knnlab.search.machine.threads import thread_count

    blas = [
        f"{Path(pool['filepath']).parent.name}: {pool.get('architecture')} x{pool['num_threads']}"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    name = _cpuinfo("model name") or platform.processor() or platform.machine()
    return f"{name}, {thread_count()} threads; BLAS {', '.join(blas) or 'not loaded'}"


def best_of(work, runs=5, seconds=1.0):
    """(shortest time, result) of up to `runs` calls. No call starts after `seconds` in all.

    The caller warms `work` up, if its first call compiles. The pause lets the threads of whatever
    ran before stop spinning.
    """
    time.sleep(0.15)
    times = []
    while len(times) < runs and sum(times) < seconds:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result
