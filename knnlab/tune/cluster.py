"""Run a sweep's tasks on Dask. Dask schedules them, and runs them again if a worker dies."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from threading import Lock
from typing import Any

from knnlab.errors import PluginError, UserError
from knnlab.notices import collecting, notice
from knnlab.search.machine.threads import thread_count
from knnlab.tune.bench import Bench
from knnlab.tune.executor import Executor
from knnlab.tune.plan import Plan
from knnlab.tune.tasks import tried

try:
    import distributed
except ImportError:
    raise UserError("workers need Dask. Install knnlab with its extra, `[dask]`.") from None

_PATIENCE = 10  # seconds, for a scheduler to answer and to have a worker
_UNPACKING = Lock()
_PREFIX = "knnlab-"
_LIBRARIES = "knnlab", "numpy", "numba", "pyarrow"


class _Delivery(distributed.WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands this to each worker once, also to those that join or restart later."""

    def __init__(self, plan: Plan) -> None:
        self.plan = pickle.dumps(plan)

    @cached_property
    def bench(self) -> Bench:
        with collecting():  # the client has already given these notices
            plan, self.plan = pickle.loads(self.plan), b""
        return Bench(plan)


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
        bench = worker.plugins[delivery].bench
    earlier = [text for arg in args if isinstance(arg, _Returned) for text in arg.notices]
    with collecting() as notices:
        value = tried(task, bench, *(a.value if isinstance(a, _Returned) else a for a in args))
    return _Returned(value, earlier + notices)


class OnDask(Executor):
    def __init__(self, client: Any, delivery: str) -> None:
        self.client, self.delivery = client, delivery
        self.workers = sum(client.nthreads().values())
        self._submitted = 0

    def submit(self, task: Callable[..., Any], *args: Any) -> Any:
        """Earlier tasks go first, so that configurations finish, and are recorded, one by one."""
        self._submitted += 1
        key = f"{task.__name__}-{self.client.id[-12:]}{self._submitted}"
        return self.client.submit(
            _run, self.delivery, task, *args, key=key, priority=-self._submitted
        )

    def results(self, futures: Sequence[Any]) -> Iterator[tuple[Any, Any]]:
        for future in distributed.as_completed(futures, loop=self.client.loop):
            yield future, self._value(future)

    def _value(self, future: Any) -> Any:
        try:
            returned = future.result()
        except distributed.KilledWorker:
            return PluginError(
                "every worker that took this configuration died: out of memory, or in a plugin."
            )
        except (CancelledError, OSError):
            raise UserError(
                "lost the Dask scheduler. `--resume` keeps what was finished."
            ) from None
        for text in returned.notices:
            notice(text)
        return returned.value


@contextmanager
def cluster(plan: Plan, workers: int | None, scheduler: str | None) -> Iterator[OnDask]:
    """A new cluster of `workers` on this machine, or the one at `scheduler`."""
    if workers is not None and (scheduler or workers < 1):
        raise UserError("give either a number of workers, 1 or more, or a scheduler's address.")
    with ExitStack() as stack:
        address = stack.enter_context(_local(workers)) if workers else scheduler
        try:
            client = distributed.Client(address, timeout=_PATIENCE, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UserError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
        stack.enter_context(client)
        try:
            client.wait_for_workers(1, timeout=_PATIENCE)
        except TimeoutError:
            raise UserError(f"{scheduler} has no workers. Run `dask worker {scheduler}`.") from None
        _check_versions(client, plan)
        for abandoned in client.run_on_scheduler(_abandoned):
            _withdraw(client, abandoned)
        delivery = _PREFIX + client.id
        client.register_plugin(_Delivery(plan), name=delivery)
        if scheduler:  # that cluster lives on
            stack.callback(_withdraw, client, delivery)
        yield OnDask(client, delivery)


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


def _check_versions(client: Any, plan: Plan) -> None:
    steps = [*plan.scorers.values(), *(s for c in plan.grid for s in c.choices.values())]
    local = {source.path for source in plan.experiment.sources}
    plugins = {step.plugin.origin.split()[0] for step in steps if step.plugin.origin not in local}
    for package in dict.fromkeys([*_LIBRARIES, *sorted(plugins)]):
        ours = metadata.version(package)
        for worker, theirs in client.run(metadata.version, package, on_error="return").items():
            if theirs != ours:
                has = f"{package} {theirs}" if isinstance(theirs, str) else f"no {package}"
                raise UserError(
                    f"the worker {worker} has {has}, and this machine has {package} {ours}. "
                    "Install the same version on both."
                )


def _abandoned(dask_scheduler: Any) -> list[str]:
    """Deliveries whose client was killed before it could withdraw them."""
    ours = [name for name in dask_scheduler.worker_plugins if name.startswith(_PREFIX)]
    return [name for name in ours if name.removeprefix(_PREFIX) not in dask_scheduler.clients]


def _withdraw(client: Any, delivery: str) -> None:
    if client.status == "running":
        with suppress(OSError, ValueError, KeyError):
            client.unregister_worker_plugin(delivery)
