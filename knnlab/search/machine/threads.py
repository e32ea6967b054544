"""Run kernels, which release the GIL, on every core.

Numba's own parallel layer is not used: depending on what is installed, it is unsafe from several
threads or after a fork, and it cannot be interrupted. Nor is `concurrent.futures`, which would
keep the process from ending while a plugin's distance is stuck in a loop.
"""

import logging  # noqa: F401 (its fork hook must be registered before ours, to run after it)
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from knnlab.errors import UserError

R = TypeVar("R")

# In processor cycles: the least work worth handing to a thread, and the most between two looks
# for Ctrl-C.
BRIEF, LONG = 400_000, 200_000_000
GRACE = 2.0  # seconds that a helper gets to finish its chunk after Ctrl-C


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

    tasks, deadline = [], float("inf")
    try:
        with suppress(RuntimeError):  # no thread may start once the main one has ended
            for _ in range(min(threads, chunks) - 1):
                tasks.append(_Task(drain))
        drain()
    except KeyboardInterrupt:
        deadline = time.monotonic() + GRACE
        raise
    finally:
        waiting.clear()
        for task in tasks:
            if not task.cancel():
                task.wait(deadline)
    for task in tasks:
        task.result()


def interruptible(work: Callable[[], R]) -> R:
    """Call `work`, which may never return, so that Ctrl-C and SIGTERM still have their effect.

    Only the main thread runs signal handlers, and not while it is in compiled code. So it hands
    the work to a helper, and waits.
    """
    if threading.current_thread() is not threading.main_thread():
        return work()
    try:
        task = _Task(work)
    except RuntimeError:  # the interpreter is shutting down
        return work()
    task.wait()
    result: R = task.result()
    return result


class _Task:
    """One call on a helper thread. Every task has a helper to itself, so tasks may nest."""

    def __init__(self, work: Callable[[], Any]) -> None:
        self._work: Callable[[], Any] | None = work
        self._value: Any = None
        self._error: BaseException | None = None
        self._claimed, self._running = threading.Lock(), threading.Lock()
        self._running.acquire()
        try:
            self._inbox = _idle.pop()
        except IndexError:
            self._inbox = SimpleQueue()
            threading.Thread(target=_serve, args=[self._inbox], name="knnlab", daemon=True).start()
        self._inbox.put(self)

    def run(self) -> None:
        if self._claimed.acquire(blocking=False) and self._work:
            try:
                self._value = self._work()
            except BaseException as error:
                self._error = error
            self._release_helper()
            self._running.release()

    def cancel(self) -> bool:
        """Withdraw the task, unless it has started. Returns whether it was withdrawn."""
        withdrawn = self._claimed.acquire(blocking=False)
        if withdrawn:
            self._release_helper()
        return withdrawn

    def wait(self, deadline: float = float("inf")) -> None:
        # In short waits, since a signal does not end a wait on every system.
        while not self._running.acquire(timeout=0.1) and time.monotonic() < deadline:
            pass

    def result(self) -> Any:
        if self._error:
            raise self._error
        return self._value

    def _release_helper(self) -> None:
        self._work = None
        _idle.append(self._inbox)


def _serve(inbox: SimpleQueue[_Task]) -> None:
    while True:
        inbox.get().run()


_idle: list[SimpleQueue[_Task]] = []  # the inboxes of helpers that have no task

# A child process has only the thread that forked it, so a lock that another thread held would stay
# locked for ever. A fork therefore waits for each of these, in order.
FORK_LOCKS: list[Any] = []


def _before_fork() -> None:
    for lock in FORK_LOCKS:
        lock.acquire()


def _after_fork() -> None:
    for lock in FORK_LOCKS:
        lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
    os.register_at_fork(after_in_child=_idle.clear)
