"""Where tasks run: in this process and in order, unless `cluster` gives an executor for Dask."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeVar

from knnlab.errors import UserError
from knnlab.tune.tasks import Job, tried

Future = Any
Progress = Callable[[int, int], None]  # (searches done, searches in all)
Group = TypeVar("Group", bound=Hashable)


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

    def gather(
        self, submitted: Sequence[tuple[Group, int, Future]], progress: Progress | None
    ) -> Iterator[tuple[Group, list[list[Any]]]]:
        """Yield each group as soon as it is done, with its tasks' results in a list for each fold.

        `submitted` gives each task's group, the number of its fold, and its future.
        """
        sizes = Counter(group for group, _, _ in submitted)
        found: dict[Group, dict[tuple[int, int], Any]] = {group: {} for group in sizes}
        if progress:
            progress(0, len(submitted))
        for done, (place, value) in enumerate(self.results([task[2] for task in submitted]), 1):
            group, fold, _ = submitted[place]
            found[group][fold, place] = value
            if progress:
                progress(done, len(submitted))
            if len(found[group]) == sizes[group]:
                yield group, _by_fold(found.pop(group))

    def _value(self, future: _Later) -> Any:
        if future.task:
            given = [self._value(arg) if isinstance(arg, _Later) else arg for arg in future.args]
            future.value = tried(future.task, self.job, *given)
            future.task, future.args = None, ()  # lets go of the predictions before it
        return future.value


def _by_fold(values: Mapping[tuple[int, int], Any]) -> list[list[Any]]:
    """`values` is keyed by a fold and a task's place."""
    return [[values[key] for key in keys] for _, keys in groupby(sorted(values), itemgetter(0))]


# Gives an executor for a job, for as long as the job lasts.
Backend = Callable[[Job], AbstractContextManager[Executor]]


@contextmanager
def in_this_process(job: Job) -> Iterator[Executor]:
    job.validation.fold_cache.fit_ahead(job.configs.values())
    yield Executor(job)
