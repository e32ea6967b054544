"""One count of searches for a whole study, from the counts of its sweeps."""

from collections.abc import Iterable
from itertools import accumulate

from knnlab.tune.evaluate import branches
from knnlab.tune.executor import Progress
from knnlab.tune.plan import Plan


class StudyProgress:
    """Takes each sweep's progress in turn. A baseline's fit counts as a search."""

    def __init__(self, plans: Iterable[Plan], seeds: int, report: Progress | None) -> None:
        sizes = [_searches(plan) for plan in plans for _ in range(seeds)]
        self._ends = list(accumulate(sizes))  # of the sweeps that are still to end
        self._done, self._total, self._report = 0, sum(sizes), report

    def __call__(self, done: int, total: int) -> None:
        self._move_to(min(self._done + 1, self._ends[0] - 1) if done else self._done)

    def next_sweep(self) -> None:
        """The sweep has ended, perhaps early because it was resumed or failed."""
        self._move_to(self._ends.pop(0))

    def _move_to(self, done: int) -> None:
        self._done = done
        if self._report:
            self._report(done, self._total)


def _searches(plan: Plan) -> int:
    return len(plan.folds) * (len(branches(dict(enumerate(plan.grid)))) + len(plan.baselines))
