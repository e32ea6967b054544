"""`knnlab.run`: spec -> read -> split -> evaluate -> select -> report, track."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from knnlab import outputs
from knnlab.errors import UserError
from knnlab.notices import collecting
from knnlab.spec.experiment import read_experiment
from knnlab.tune.baseline import add_learners
from knnlab.tune.checkpoints import Checkpoints
from knnlab.tune.diagnostics import check_data
from knnlab.tune.evaluate import Progress
from knnlab.tune.executor import Backend, in_this_process
from knnlab.tune.learners import score_learners
from knnlab.tune.plan import make_plan
from knnlab.tune.result import Result
from knnlab.tune.select import select
from knnlab.tune.sweep import resumed, sweep


def run(
    spec: str | Path | Mapping[str, Any],
    *,
    data: Any = None,
    test: Any = None,
    overrides: Sequence[str] = (),
    output: str | Path | None = None,
    track: bool = True,
    tracking_uri: str | None = None,
    resume: bool = False,
    checkpoint: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    on_notice: Callable[[str], None] | None = None,
    on_progress: Progress | None = None,
) -> Result:
    """Run the sweep that `spec`, a YAML file or a dict, describes.

    `data` and `test` are frames that replace the spec's tables. `overrides` are as for `--set`.
    `output` is a folder for the model and the report. With `checkpoint`, a sweep that is not
    tracked can be resumed too.
    """
    if tracking_uri and not track:
        raise UserError("a tracking URI needs tracking. Leave it on.")
    with collecting(on_notice) as notices, ExitStack() as stack:
        plan = make_plan(read_experiment(spec, overrides), data, test)
        check_data(plan)
        folder = None if output is None else Path(output).expanduser()
        if folder:
            outputs.check_folder(plan, folder)

        tracker = None
        if track:
            from knnlab.tracking.tracker import tracking

            tracker = stack.enter_context(tracking(plan, tracking_uri))
        checkpoints = tracker.checkpoints if tracker else Checkpoints(Path.cwd())
        done = resumed(plan, checkpoints, tracker.resume() if tracker else ()) if resume else []

        kept = checkpoints if track or resume or checkpoint else None
        backend = _backend(stack, workers, scheduler)
        results = sweep(plan, done, kept, backend, on_progress, tracker.record if tracker else None)
        result = select(plan, results, notices)
        add_learners(result, score_learners(plan, kept, resume, backend, on_progress))

        result.run_ids = tracker.record_winner(result) if tracker else {}
        if folder:
            outputs.write_outputs(result, folder, stays=True)
            result.report = str(folder / outputs.REPORT)
        elif tracker:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            outputs.write_outputs(result, folder, stays=False)
        if tracker and folder:
            tracker.finish(result, folder)

        if track or resume:
            checkpoints.remove_old()
        elif checkpoint:
            checkpoints.remove_own()
        plan.fold_cache.free_matrices()
    return result


def _backend(stack: ExitStack, workers: int | None, scheduler: str | None) -> Backend:
    if workers is None and not scheduler:
        return in_this_process
    from knnlab.tune.cluster import cluster

    return stack.enter_context(cluster(workers, scheduler))
