"""Which process is writing a run, and whether it still lives."""

import os
import socket
import time

from mlflow.entities import Run

from knnlab.tracking.tags import OWNER, SWEEP

# Seconds. A run is open only while it is written, so another machine's is dead after this long.
_ABANDONED = 3600
_CLOCK_SLACK = 5  # seconds by which a process's recorded start may be off

live_sweeps: set[str] = set()  # of this process, which in a notebook outlives them


def signature() -> str:
    """This process, as a run's tag names it."""
    return f"{os.getpid()}@{socket.gethostname()}"


def is_dead(run: Run) -> bool:
    import psutil

    owner, opened = run.data.tags[OWNER], run.info.start_time / 1000
    if owner == signature():
        return run.data.tags[SWEEP] not in live_sweeps
    pid, _, host = owner.partition("@")
    if host != socket.gethostname():
        return bool(time.time() - opened > _ABANDONED)
    try:
        process = psutil.Process(int(pid))
        another = process.create_time() > opened + _CLOCK_SLACK  # which was given the same number
        return bool(another or process.status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
