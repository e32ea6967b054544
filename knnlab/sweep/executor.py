"""What runs tasks, and the plain way to do it: in this process, in order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from knnlab.sweep.bench import Bench
from knnlab.sweep.tasks import tried

Future = Any


class Executor(Protocol):
    workers: int

    def submit(self, task: Callable[..., Any], *args: Any) -> Future:
        """Arrange for `task(bench, *args)`, where a future among `args` stands for its result."""

    def results(self, futures: Sequence[Future]) -> Iterator[tuple[Future, Any]]:
        """Each of `futures` as it finishes, with what `tried` gives for its task."""


@dataclass(eq=False)
class _Later:
    task: Callable[..., Any] | None
    args: Sequence[Any]
    value: Any = None


class InProcess:
    workers = 1

    def __init__(self, bench: Bench) -> None:
        self.bench = bench

    def submit(self, task: Callable[..., Any], *args: Any) -> _Later:
        return _Later(task, args)

    def results(self, futures: Sequence[_Later]) -> Iterator[tuple[_Later, Any]]:
        return ((future, self._value(future)) for future in futures)

    def _value(self, future: _Later) -> Any:
        if future.task:
            given = [self._value(arg) if isinstance(arg, _Later) else arg for arg in future.args]
            future.value = tried(future.task, self.bench, *given)
            future.task, future.args = None, ()  # lets go of the predictions before it
        return future.value
