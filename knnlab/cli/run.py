"""`knnlab run`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from knnlab.cli import terminal
from knnlab.cli.options import AsJson, TrackingUri
from knnlab.cli.results import print_heading, print_result
from knnlab.cli.study import print_study
from knnlab.cli.terminal import say
from knnlab.notices import collecting

if TYPE_CHECKING:
    from knnlab.spec.study import StudySpec
    from knnlab.tune.plan import Plan


def run(
    spec: Annotated[Path, Argument(help="The experiment's YAML file.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Write the model and the report here."),
    ] = None,
    as_json: AsJson = False,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change the spec, as in k=1..9. Repeatable."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the spec and data, and show the plan.")
    ] = False,
    track: Annotated[bool, Option(help="Log to MLflow, with a report and a model.")] = True,
    tracking_uri: TrackingUri = None,
    resume: Annotated[bool, Option("--resume", help="Reuse the results that are done.")] = False,
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Start a local Dask cluster.")
    ] = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Use a running Dask cluster.")
    ] = None,
) -> None:
    """Sweep k over a spec's grid, or run a study, and log the runs to MLflow."""
    if dry_run:
        _dry_run(spec, overrides or [], as_json)
        return

    from knnlab import runner
    from knnlab.study.result import Study

    try:
        with terminal.working() as advance:
            result = runner.run(
                spec,
                overrides=overrides or [],
                output=output,
                track=track,
                tracking_uri=tracking_uri,
                resume=resume,
                checkpoint=True,
                workers=workers,
                scheduler=scheduler,
                on_notice=terminal.notice,
                on_progress=advance,
            )
    except KeyboardInterrupt:
        terminal.error("interrupted. `--resume` keeps what was finished.")
        raise typer.Exit(130) from None
    if as_json:
        terminal.print_json(result.to_dict())
    elif isinstance(result, Study):
        print_study(result, spec, output, tracking_uri)
    else:
        print_result(result, spec, output, tracking_uri)

    if isinstance(result, Study):
        errors = [f"{failure.table}: {failure.error}" for failure in result.failures]
    else:
        errors = [error for _, error in result.errors]
    _exit_on_errors([*errors, result.undelivered], 1)


def _exit_on_errors(messages: Sequence[str | None], status: int) -> None:
    for message in dict.fromkeys(filter(None, messages)):
        terminal.error(message)
    if any(messages):
        raise typer.Exit(status)


def _dry_run(spec: Path, overrides: list[str], as_json: bool) -> None:
    from knnlab.spec.study import StudySpec, read_spec
    from knnlab.tune.plan import make_plan

    with terminal.working():
        read = read_spec(spec, overrides)
    if isinstance(read, StudySpec):
        _dry_run_study(read, as_json)
        return
    with collecting(terminal.notice) as notices, terminal.working():
        plan = make_plan(read)
        plan.check_encodings()
    if as_json:
        terminal.print_json(_described(plan) | {"notices": notices})
        return
    print_heading(plan)
    say("\n", plan.to_yaml())
    types = _described(plan)["features"]
    for kind in sorted(set(types.values())):
        say((f"{kind}: ", "bold"), ", ".join(name for name in types if types[name] == kind))


def _dry_run_study(spec: "StudySpec", as_json: bool) -> None:
    from knnlab.study.conduct import Conductor
    from knnlab.study.contenders import contenders

    with collecting(terminal.notice) as notices, terminal.working():
        conductor = Conductor(spec)
        for table, plan in conductor.plans.items():
            with conductor.guarded(table, spec.seeds[0]):
                plan.check_encodings()
    compared = contenders(list(conductor.plans.values()))
    if as_json:
        described = {
            "tables": {table: _described(plan) for table, plan in conductor.plans.items()},
            "seeds": spec.seeds,
            "configurations": [contender.config for contender in compared],
        }
        terminal.print_json(described | {"spec": spec.settings(), "notices": notices})
    else:
        for plan in conductor.plans.values():
            print_heading(plan)
        say(("\nSeeds: ", "bold"), ", ".join(map(str, spec.seeds)))
        say(("Contenders: ", "bold"), ", ".join(contender.name for contender in compared))
    _exit_on_errors([f"{table}: {error}" for table, error in conductor.errors.items()], 2)


def _described(plan: "Plan") -> dict[str, Any]:
    return {
        "task": plan.train.task,
        "rows": len(plan.train),
        "features": {column.name: column.kind for column in plan.train.features},
        "spec": plan.resolved(),
        "configurations": [config.labels for config in plan.grid],
    }
