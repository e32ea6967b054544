"""Run a sweep's tasks on Dask. Dask schedules them, and runs them again if a worker dies."""

import logging
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import metadata
from threading import Lock
from typing import Any

from knnlab.errors import PluginError
from knnlab.notices import collecting, notice
from knnlab.search.machine.threads import thread_count
from knnlab.tune.executor import Backend, ClusterError, Executor
from knnlab.tune.tasks import Job, tried

try:
    import distributed
except ImportError:
    raise ClusterError("workers need Dask. Install knnlab with its extra, `[dask]`.") from None

_PATIENCE = 10  # seconds, for a scheduler to answer and to have a worker
_UNPACKING = Lock()
_PREFIX = "knnlab-"
_LIBRARIES = "knnlab", "numpy", "numba", "pyarrow"


class _Delivery(distributed.WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands this to each worker once, also to those that join or restart later."""

    def __init__(self, job: Job) -> None:
        job = replace(job, validation=job.validation.alone())
        self.pickled = pickle.dumps(job)  # the scheduler need not have the plugins to unpickle it

    @cached_property
    def job(self) -> Job:
        with collecting():  # the client has already given these notices
            job: Job = pickle.loads(self.pickled)
        self.pickled = b""
        return job


@dataclass(frozen=True)
class _Returned:
    value: Any
    notices: list[str]

    def __sizeof__(self) -> int:
        """Dask weighs this when it decides whether to move a result or the task that needs it."""
        parts = self.value if isinstance(self.value, list) else []
        return sum(getattr(part, "nbytes", 0) for part in parts)


def _run(delivery: str, task: Callable[..., Any], *args: Any) -> _Returned:
    worker = distributed.get_worker()
    with _UNPACKING:
        job = worker.plugins[delivery].job
    earlier = [text for arg in args if isinstance(arg, _Returned) for text in arg.notices]
    with collecting() as notices:
        value = tried(task, job, *(a.value if isinstance(a, _Returned) else a for a in args))
    return _Returned(value, earlier + notices)


class OnDask(Executor):
    def __init__(self, client: Any, delivery: str) -> None:
        self.client, self.delivery = client, delivery
        self.workers = max(sum(client.nthreads().values()), 1)
        self._submitted = 0

    def submit(self, task: Callable[..., Any], *args: Any) -> Any:
        """Earlier tasks go first, so that configurations finish, and are recorded, one by one."""
        self._submitted += 1
        key = f"{task.__name__}-{self.delivery[-8:]}{self._submitted}"
        return self.client.submit(
            _run, self.delivery, task, *args, key=key, priority=-self._submitted
        )

    def results(self, futures: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        places = {future.key: place for place, future in enumerate(futures)}
        for future in distributed.as_completed(futures, loop=self.client.loop):
            value = self._value(future)
            future.release()
            yield places[future.key], value

    def _value(self, future: Any) -> Any:
        try:
            returned = future.result()
        except distributed.KilledWorker:
            return PluginError(
                "every worker that took this configuration died: out of memory, or in a plugin."
            )
        except (CancelledError, OSError):
            raise ClusterError(
                "lost the Dask scheduler. `--resume` keeps what was finished."
            ) from None
        for text in returned.notices:
            notice(text)
        return returned.value


@contextmanager
def cluster(workers: int | None, scheduler: str | None) -> Iterator[Backend]:
    """A new cluster of `workers` on this machine, or the one at `scheduler`."""
    if workers is not None and (scheduler or workers < 1):
        raise ClusterError("give either a number of workers, 1 or more, or a scheduler's address.")
    with ExitStack() as stack:
        address = stack.enter_context(_local(workers)) if workers else scheduler
        try:
            client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
        stack.enter_context(client)
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise ClusterError(
                f"{scheduler} has no workers. Run `dask worker {scheduler}`."
            ) from None
        for abandoned in client.run_on_scheduler(_abandoned):
            _withdraw(client, abandoned)
        yield partial(_executor, client, bool(scheduler))


@contextmanager
def _executor(client: Any, lives_on: bool, job: Job) -> Iterator[OnDask]:
    _check_versions(client, job)
    delivery = f"{_PREFIX}{client.id} {uuid.uuid4().hex[:8]}"
    client.register_plugin(_Delivery(job), name=delivery)
    try:
        yield OnDask(client, delivery)
    except BaseException:
        if lives_on:  # Ctrl-C ends a local cluster's workers, which then cannot be told
            _withdraw(client, delivery)
        raise
    _withdraw(client, delivery)


def _local(workers: int) -> Any:
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,  # a task spreads itself over its worker's share of the cores
        env={"KNNLAB_THREADS": str(max(thread_count() // workers, 1))},
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,  # the data is not Dask's to spill, so a limit could only stall a worker
        silence_logs=logging.CRITICAL,
        # A terminal sends Ctrl-C to the workers too. They should end without a traceback each.
        preload=["import signal\nsignal.signal(signal.SIGINT, signal.SIG_DFL)"],
    )


def _check_versions(client: Any, job: Job) -> None:
    steps = [step for config in job.configs.values() for step in config.steps]
    steps += [*job.validation.scorers.values(), *job.baselines]
    plugins = {step.plugin.origin.split()[0] for step in steps if not step.plugin.source}
    for package in dict.fromkeys([*_LIBRARIES, *sorted(plugins)]):
        ours = metadata.version(package)
        for worker, theirs in client.run(metadata.version, package, on_error="return").items():
            if theirs != ours:
                has = f"{package} {theirs}" if isinstance(theirs, str) else f"no {package}"
                raise ClusterError(
                    f"the worker {worker} has {has}, and this machine has {package} {ours}. "
                    "Install the same version on both."
                )


def _abandoned(dask_scheduler: Any) -> list[str]:
    """Deliveries whose client was killed before it could withdraw them."""
    ours = [name for name in dask_scheduler.worker_plugins if name.startswith(_PREFIX)]
    owners = {name: name.removeprefix(_PREFIX).split()[0] for name in ours}
    return [name for name in ours if owners[name] not in dask_scheduler.clients]


def _withdraw(client: Any, delivery: str) -> None:
    if client.status == "running":
        with suppress(OSError, ValueError, KeyError):
            client.unregister_worker_plugin(delivery)
