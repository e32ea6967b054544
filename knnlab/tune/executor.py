"""Run tasks in this process, in order. `cluster` has the same methods for Dask."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from knnlab.tune.bench import Bench
from knnlab.tune.tasks import tried

Future = Any


@dataclass(eq=False)
class _Later:
    task: Callable[..., Any] | None
    args: Sequence[Any]
    value: Any = None


class Executor:
    workers = 1

    def __init__(self, bench: Bench) -> None:
        self.bench = bench

    def submit(self, task: Callable[..., Any], *args: Any) -> Future:
        """Arrange for `task(bench, *args)`, where a future among `args` stands for its result."""
        return _Later(task, args)

    def results(self, futures: Sequence[Future]) -> Iterator[tuple[Future, Any]]:
        """Each of `futures` as it finishes, with what `tried` gives for its task."""
        return ((future, self._value(future)) for future in futures)

    def _value(self, future: _Later) -> Any:
        if future.task:
            given = [self._value(arg) if isinstance(arg, _Later) else arg for arg in future.args]
            future.value = tried(future.task, self.bench, *given)
            future.task, future.args = None, ()  # lets go of the predictions before it
        return future.value
