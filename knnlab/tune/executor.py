"""Where tasks run: in this process and in order, unless `cluster` gives an executor for Dask."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

from knnlab.errors import UserError
from knnlab.tune.tasks import Job, tried

Future = Any


class ClusterError(UserError):
    """The cluster cannot be used, whatever the table."""


@dataclass(eq=False)
class _Later:
    task: Callable[..., Any] | None
    args: Sequence[Any]
    value: Any = None


class Executor:
    workers = 1

    def __init__(self, job: Job) -> None:
        self.job = job

    def submit(self, task: Callable[..., Any], *args: Any) -> Future:
        """Arrange for `task(job, *args)`, where a future among `args` stands for its result."""
        return _Later(task, args)

    def results(self, futures: Sequence[Future]) -> Iterator[tuple[int, Any]]:
        """As each of `futures` finishes, its place and what `tried` gives. Its result is let go."""
        for place, future in enumerate(futures):
            value, future.value = self._value(future), None
            yield place, value

    def _value(self, future: _Later) -> Any:
        if future.task:
            given = [self._value(arg) if isinstance(arg, _Later) else arg for arg in future.args]
            future.value = tried(future.task, self.job, *given)
            future.task, future.args = None, ()  # lets go of the predictions before it
        return future.value


# Gives an executor for a job, for as long as the job lasts.
Backend = Callable[[Job], AbstractContextManager[Executor]]


@contextmanager
def in_this_process(job: Job) -> Iterator[Executor]:
    job.validation.fold_cache.fit_ahead(job.configs.values())
    yield Executor(job)
