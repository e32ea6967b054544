"""`knnlab.run`: spec -> read -> split -> evaluate -> select -> report, track."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from knnlab import outputs
from knnlab.errors import UserError
from knnlab.notices import collecting
from knnlab.paths import user_path
from knnlab.spec.study import StudySpec, read_spec
from knnlab.study.conduct import Conductor
from knnlab.study.progress import StudyProgress
from knnlab.study.result import Study
from knnlab.tune.checkpoints import Checkpoints
from knnlab.tune.diagnostics import check_data
from knnlab.tune.executor import Backend, Progress, in_this_process
from knnlab.tune.learners import add_learners, score_learners
from knnlab.tune.plan import Plan, make_plan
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
) -> Result | Study:
    """Run the sweep or the study that `spec`, a YAML file or a dict, describes.

    `data` and `test` are frames that replace the spec's tables, in a dict by name where it lists
    several. `overrides` are as for `--set`. `output` is a folder for the model and the report.
    With `checkpoint`, a sweep that is not tracked can be resumed too.
    """
    if tracking_uri and not track:
        raise UserError("a tracking URI needs tracking. Leave it on.")
    folder = None if output is None else user_path(output)
    with collecting(on_notice) as notices, ExitStack() as stack:
        keeps = track or resume or checkpoint
        checkpoints = Checkpoints(Path.cwd()) if keeps else None
        runner = _Runner(stack, tracking_uri, resume, workers, scheduler, on_progress, checkpoints)
        if isinstance(overrides, str | Mapping):
            raise UserError('`overrides` is a list of texts, as in ["k=1..9"].')
        read = read_spec(spec, overrides)
        result: Result | Study
        if isinstance(read, StudySpec):
            result = runner.study(Conductor(read, data, test), notices, folder, track)
        else:
            plan = make_plan(read, data, test)
            check_data(plan)
            result = runner.sweep(plan, notices, folder, track)

        if runner.checkpoints and (track or resume):
            runner.checkpoints.remove_old()
        elif runner.checkpoints:
            runner.checkpoints.remove_own()
    return result


@dataclass
class _Runner:
    """What the sweeps of one call share."""

    stack: ExitStack
    tracking_uri: str | None
    resume: bool
    workers: int | None
    scheduler: str | None
    progress: Progress | None
    checkpoints: Checkpoints | None

    @cached_property
    def backend(self) -> Backend:
        if self.workers is None and not self.scheduler:
            return in_this_process
        from knnlab.tune.cluster import cluster

        return self.stack.enter_context(cluster(self.workers, self.scheduler))

    def sweep(self, plan: Plan, notices: list[str], folder: Path | None, track: bool) -> Result:
        if folder:
            outputs.check_folder(plan, folder)
        tracker = None
        if track:
            from knnlab.tracking.tracker import Tracker

            tracker = Tracker(plan, self.tracking_uri)
            self.checkpoints = tracker.checkpoints
        kept, progress, done = self.checkpoints, self.progress, []
        if self.resume and kept:
            done = resumed(plan, kept, tracker.resume() if tracker else ())

        record = tracker.record if tracker else None
        results = sweep(plan, done, kept, self.backend, progress, record)
        result = select(plan, results, notices)
        add_learners(result, score_learners(plan, kept, self.resume, self.backend, progress))

        if tracker:
            result.run_ids = tracker.record_rest(result)
            tracker.finish(result, outputs.sweep_files(result, folder))
        elif folder:
            outputs.sweep_files(result, folder)
        plan.fold_cache.free_matrices()
        return result

    def study(
        self, conductor: Conductor, notices: list[str], folder: Path | None, track: bool
    ) -> Study:
        """Each table's first seed is saved and tracked as a sweep. The others give only scores."""
        folders = outputs.study_folders(conductor.plans, folder) if folder else {}
        tracker = None
        if track:
            from knnlab.tracking.study import StudyTracker

            tracker = StudyTracker(conductor.spec, self.tracking_uri)
            self.checkpoints = tracker.checkpoints

        def sweep_table(plan: Plan, own: list[str], table: str | None) -> Result:
            if table is None:
                return self.sweep(plan, own, None, track=False)
            return self.sweep(plan, own, folders.get(table), bool(tracker and tracker.is_up()))

        seeds = len(conductor.spec.seeds)
        self.progress = progress = StudyProgress(conductor.plans.values(), seeds, self.progress)
        study = conductor.run(sweep_table, notices, progress)
        if tracker:
            tracker.finish(study, outputs.study_files(study, folder))
        elif folder:
            outputs.study_files(study, folder)
        return study
