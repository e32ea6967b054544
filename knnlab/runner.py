"""`knnlab.run`: spec -> load -> split -> sweep -> select -> track."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from knnlab.errors import PluginError, UserError, count
from knnlab.notices import collecting, notice
from knnlab.spec.experiment import read_experiment
from knnlab.tune.baseline import no_skill
from knnlab.tune.bench import Bench
from knnlab.tune.diagnostics import doubt_data, doubt_scores, doubt_winner
from knnlab.tune.executor import Executor
from knnlab.tune.plan import make_plan
from knnlab.tune.ranking import rank
from knnlab.tune.result import Result
from knnlab.tune.score import CVResult
from knnlab.tune.tree import Progress, sweep


def run(
    spec: str | Path | Mapping[str, Any],
    *,
    data: Any = None,
    test: Any = None,
    overrides: Sequence[str] = (),
    track: bool = True,
    tracking_uri: str | None = None,
    resume: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    on_notice: Callable[[str], None] | None = None,
    on_progress: Progress | None = None,
) -> Result:
    """Run the sweep that `spec`, a YAML file or a dict, describes.

    `data` and `test` are frames that replace the spec's tables. `overrides` are as for `--set`.
    """
    if not track and (resume or tracking_uri):
        raise UserError("resuming and a tracking URI both need tracking. Leave it on.")
    with collecting(on_notice) as notices, ExitStack() as stack:
        plan = make_plan(read_experiment(spec, overrides), data, test)
        doubt_data(plan)
        bench = Bench(plan)
        executor, tracker = Executor(bench), None
        if track:
            from knnlab.tracking.tracker import tracking

            tracker = stack.enter_context(tracking(plan, tracking_uri))
        done = tracker.resume() if tracker and resume else []
        todo = sorted(set(range(len(plan.grid))) - {outcome.index for outcome in done})
        if workers is not None or scheduler:
            from knnlab.tune.cluster import cluster

            executor = stack.enter_context(cluster(plan, workers, scheduler))
        for outcome in sweep(bench, todo, executor, on_progress):
            done.append(outcome)
            if tracker:
                tracker.record(outcome)
        result = _select(bench, sorted(done, key=lambda outcome: outcome.index), notices)
        if tracker:
            tracker.crown(result)
        bench.release()
    return result


def _select(bench: Bench, outcomes: list[CVResult], notices: list[str]) -> Result:
    plan = bench.plan
    failures = [outcome.error for outcome in outcomes if outcome.error]
    if not (standings := rank(plan, outcomes)):
        if failures:
            raise PluginError(failures[0])
        raise plan.experiment.document.error(
            ("scorers",),
            f"{plan.scorers[plan.scorer].plugin} is NaN for every candidate, so it cannot choose. "
            "Put another scorer first, or use larger folds.",
        )
    if failures:
        notice(f"{count(len(failures), 'configuration')} of {len(outcomes):,} failed.")
    baseline = no_skill(plan, standings[0])
    doubt_scores(plan, outcomes)
    doubt_winner(plan, standings[0], baseline)
    return Result(bench, outcomes, standings, baseline, notices)
