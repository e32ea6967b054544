"""`knnlab run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from knnlab.cli import terminal
from knnlab.cli.options import AsJson, TrackingUri
from knnlab.cli.results import print_heading, print_result
from knnlab.cli.terminal import say
from knnlab.notices import collecting

if TYPE_CHECKING:
    from knnlab.tune.result import Result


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
    """Sweep k over a spec's grid, and log the runs to MLflow."""
    if dry_run:
        _dry_run(spec, overrides or [], as_json)
        return

    from knnlab import runner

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
    else:
        print_result(result, spec, output, tracking_uri)
    _exit_on_failure(result)


def _exit_on_failure(result: "Result") -> None:
    messages = [failure.error for failure in result.failures]
    messages += [*result.failed_learners.values(), result.undelivered]
    for message in dict.fromkeys(filter(None, messages)):
        terminal.error(message)
    if any(messages):
        raise typer.Exit(1)


def _dry_run(spec: Path, overrides: list[str], as_json: bool) -> None:
    from knnlab.spec.experiment import read_experiment
    from knnlab.tune.plan import make_plan

    with collecting(terminal.notice) as notices, terminal.working():
        plan = make_plan(read_experiment(spec, overrides))
        plan.check_encodings()
    types = {column.name: column.kind for column in plan.train.features}
    if as_json:
        described: dict[str, Any] = {"task": plan.train.task, "rows": len(plan.train)}
        described |= {"features": types, "spec": plan.resolved(), "notices": notices}
        terminal.print_json(described | {"configurations": [c.labels for c in plan.grid]})
        return
    print_heading(plan)
    say("\n", plan.to_yaml())
    for kind in sorted(set(types.values())):
        say((f"{kind}: ", "bold"), ", ".join(name for name in types if types[name] == kind))
