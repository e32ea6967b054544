"""Run kernels that release the GIL on every core.

Numba's own parallel layer is not used: depending on what is installed, it is unsafe from several
threads or after a fork, and it cannot be interrupted.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache

from knnlab.errors import UserError

# In processor cycles: the least work worth handing to a thread, and the most between two looks
# for Ctrl-C.
BRIEF, LONG = 400_000, 200_000_000


def thread_count() -> int:
    """`KNNLAB_THREADS`, else `NUMBA_NUM_THREADS`, else the cores that this process may use."""
    for name in ("KNNLAB_THREADS", "NUMBA_NUM_THREADS"):
        if text := os.environ.get(name, "").strip():
            if not text.isdecimal() or int(text) < 1:
                raise UserError(f"{name} is {text!r}. Set it to a number of threads, such as 4.")
            return int(text)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def spread(
    work: Callable[[int, int], object], count: int, *, least: int = 1, most: int | None = None
) -> None:
    """Call `work(start, stop)` for chunks that cover `range(count)`, on several threads.

    Chunks hold about `least` items or more (choose what takes some 100 µs; less work stays on
    this thread) and `most` at most, which bounds memory and the wait after Ctrl-C or an error.
    """
    most = most or count
    if count <= min(least, most):
        if count:
            work(0, count)
        return
    threads = thread_count()
    size = min(max(least, -(-count // (4 * threads))), most)
    chunks = -(-count // size)
    chunks = min(count, chunks + -chunks % threads)  # as many for each thread
    waiting = list(reversed(range(chunks)))

    def drain() -> None:
        try:
            while True:
                try:
                    chunk = waiting.pop()
                except IndexError:
                    return
                work(chunk * count // chunks, (chunk + 1) * count // chunks)
        finally:
            waiting.clear()

    helpers = []
    try:
        with suppress(RuntimeError):  # no thread may start once the main one has ended
            for _ in range(min(threads, chunks) - 1):
                helpers.append(_pool(os.getpid()).submit(drain))
        drain()
    finally:
        waiting.clear()
        # A helper that has not started is not waited for, so nested calls cannot deadlock.
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a fork inherits no threads. They start only when needed."""
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="knnlab")
