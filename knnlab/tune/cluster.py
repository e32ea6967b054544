"""Run a sweep's tasks on Dask. Dask schedules them, and runs them again if a worker dies."""

import contextvars
import logging
import os
import pickle
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib import metadata
from threading import Event, Lock, Thread
from typing import Any
from weakref import WeakSet

from knnlab import shell
from knnlab.errors import PluginError
from knnlab.notices import collecting, notice
from knnlab.search.machine.threads import thread_count
from knnlab.tune.executor import Backend, ClusterError, Executor
from knnlab.tune.tasks import Job, tried
from knnlab.tune.validation import Validation

try:
    import distributed
except ImportError:
    raise ClusterError("workers need Dask. Install knnlab with its extra, `[dask]`.") from None

_PATIENCE = 10  # seconds, for a scheduler to answer
_WATCH_SECONDS = 2  # between looks at whether it has any worker
_WORKERS_TO_COME = 4  # that a cluster with none is expected to start
_UNPACKING = Lock()
_PREFIX = "knnlab-"
_LIBRARIES = "knnlab", "numpy", "numba", "pyarrow"
_LOST = "lost the Dask scheduler. `--resume` keeps what was finished."
# A terminal sends Ctrl-C to the workers too, and they should end without a traceback each. Dask's
# `silence_logs` lapses before its connections have closed, so the logger's level is set as well.
_QUIET_WORKER = """
import logging, signal
signal.signal(signal.SIGINT, signal.SIG_DFL)
logging.getLogger("distributed").setLevel(logging.CRITICAL)
"""


class _Delivery(distributed.WorkerPlugin):  # type: ignore[misc]
    """A job, which the scheduler hands to each worker once, also to those that join later."""

    def __init__(self, job: Job, versions: Mapping[str, str]) -> None:
        self.pickled = pickle.dumps(job)  # the scheduler need not have the plugins to unpickle it
        self.versions = versions

    @cached_property
    def job(self) -> Job:
        worker = distributed.get_worker().address
        for package, wanted in self.versions.items():
            found = next((own.version for own in metadata.distributions(name=package)), None)
            _check_version(worker, package, found, wanted)
        try:
            with collecting():  # the client has already given these notices
                job: Job = pickle.loads(self.pickled)
        except FileNotFoundError as error:
            raise ClusterError(
                f"the worker {worker} cannot map a file that the first workers could: {error} "
                "Run again with --resume while it is there, and the rows are sent instead."
            ) from None
        self.pickled = b""
        return job


@dataclass(frozen=True)
class _Returned:
    """What a task returned, with the notices that it and the tasks before it gave."""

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
    values = [arg.value if isinstance(arg, _Returned) else arg for arg in args]
    with collecting() as notices:
        value = tried(task, job, *values)
    return _Returned(value, earlier + notices)


class OnDask(Executor):
    def __init__(self, client: Any, delivery: str) -> None:
        self.client, self.delivery = client, delivery
        self.workers = sum(client.nthreads().values()) or _WORKERS_TO_COME
        self.futures: WeakSet[Any] = WeakSet()
        self._submitted = 0

    def submit(self, task: Callable[..., Any], *args: Any) -> Any:
        """Earlier tasks go first, so that configurations finish, and are recorded, one by one."""
        self._submitted += 1
        key = f"{task.__name__}-{self.delivery[-8:]}{self._submitted}"
        future = self.client.submit(
            _run, self.delivery, task, *args, key=key, priority=-self._submitted
        )
        self.futures.add(future)
        return future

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
            raise ClusterError(_LOST) from None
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
        for abandoned in client.run_on_scheduler(_abandoned):
            _withdraw(client, abandoned)
        yield partial(_executor, client, scheduler)


@contextmanager
def _executor(client: Any, scheduler: str | None, job: Job) -> Iterator[OnDask]:
    if client.status != "running":
        raise ClusterError(_LOST)
    try:
        executor = OnDask(client, _deliver(client, job))
    except OSError:
        raise ClusterError(_LOST) from None
    interrupted = False
    try:
        with _watching(client, scheduler):
            yield executor
    except (KeyboardInterrupt, GeneratorExit):
        interrupted = True
        raise
    finally:
        for future in list(executor.futures):  # an error's traceback would keep them running
            future.release()
        if scheduler or not interrupted:  # Ctrl-C ends a local cluster's workers too
            _withdraw(client, executor.delivery)


def _deliver(client: Any, job: Job) -> str:
    """Check the workers, and send them the job. Gives the name under which they keep it."""
    versions = _versions(job)
    for package, wanted in versions.items():
        for worker, found in client.run(metadata.version, package, on_error="return").items():
            _check_version(worker, package, found, wanted)
    job = replace(job, validation=_to_send(client, job.validation))
    name = f"{_PREFIX}{client.id} {uuid.uuid4().hex[:8]}"
    client.register_plugin(_Delivery(job, versions), name=name)
    return name


def _to_send(client: Any, validation: Validation) -> Validation:
    """Where every worker sees a table's memory-mapped files, only their paths travel."""
    tables = []
    for table in validation.tables:
        seen = [client.run(file.is_here) for file in table.mapped_files()]
        everywhere = all(answers and all(answers.values()) for answers in seen)
        tables.append(table.by_path() if everywhere else table)
    test = None if validation.test is None else tables[1]
    return replace(validation.alone(), train=tables[0], test=test)


@contextmanager
def _watching(client: Any, scheduler: str | None) -> Iterator[None]:
    """Say so if the scheduler has no worker. Its tasks wait, since one may yet be started."""
    ended = Event()

    def watch() -> None:
        with suppress(Exception):  # the sweep itself reports a lost scheduler
            while scheduler and not ended.wait(_WATCH_SECONDS):
                if not client.nthreads():
                    start = shell.command("dask", "worker", scheduler)
                    notice(f"Waiting for a worker, as the scheduler has none. `{start}` adds one.")

    Thread(target=contextvars.copy_context().run, args=[watch], daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextmanager
def _local(workers: int) -> Iterator[Any]:
    """A local cluster. Dask sets variables in this process for its workers, which are undone."""
    before, logger = dict(os.environ), logging.getLogger("distributed")
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        local = stack.enter_context(_start(workers))
        changed = [name for name, value in os.environ.items() if before.get(name) != value]
        _restore(changed, before)
        stack.callback(_restore, changed, before)  # restarting a worker sets them again
        yield local


def _restore(names: Sequence[str], environment: Mapping[str, str]) -> None:
    for name in names:
        if name in environment:
            os.environ[name] = environment[name]
        else:
            os.environ.pop(name, None)


def _start(workers: int) -> Any:
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,  # a task spreads itself over its worker's share of the cores
        env={"KNNLAB_THREADS": str(max(thread_count() // workers, 1))},
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,  # the data is not Dask's to spill, so a limit could only stall a worker
        silence_logs=logging.CRITICAL,
        preload=[_QUIET_WORKER],
    )


def _versions(job: Job) -> dict[str, str]:
    """This machine's, of the packages that the job's scores depend on."""
    steps = [step for config in job.configs.values() for step in config.steps]
    steps += [*job.validation.scorers.values(), *job.baselines]
    packages = {step.plugin.origin.split()[0] for step in steps if not step.plugin.source}
    if job.baselines:
        packages.add("scikit-learn")
    return {package: metadata.version(package) for package in [*_LIBRARIES, *sorted(packages)]}


def _check_version(worker: str, package: str, found: object, wanted: str) -> None:
    if found != wanted:
        has = f"{package} {found}" if isinstance(found, str) else f"no {package}"
        raise ClusterError(
            f"the worker {worker} has {has}, and this machine has {package} {wanted}. "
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
