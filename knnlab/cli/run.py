"""`knnlab run`."""

import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from knnlab.cli import terminal
from knnlab.cli.options import AsJson, TrackingUri
from knnlab.cli.terminal import number, say
from knnlab.notices import collecting

if TYPE_CHECKING:
    from knnlab.tune.plan import Plan
    from knnlab.tune.result import Result

_SHOWN = 15  # configurations in the table


def run(
    spec: Annotated[Path, Argument(help="The experiment's YAML file.")],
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
    resume: Annotated[bool, Option("--resume", help="Reuse the runs that are finished.")] = False,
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
                track=track,
                tracking_uri=tracking_uri,
                resume=resume,
                workers=workers,
                scheduler=scheduler,
                on_notice=terminal.notice,
                on_progress=advance,
            )
    except KeyboardInterrupt:
        terminal.error("interrupted." + " `--resume` keeps what was finished." * track)
        raise typer.Exit(130) from None
    if as_json:
        terminal.print_json(result.to_dict())
    else:
        _print_ranking(result)
        _print_verdict(result, spec, tracking_uri)
    for message in dict.fromkeys([*(o.error for o in result.failures), result.undelivered]):
        if message:
            terminal.error(message)
    if result.failures or result.undelivered:
        raise typer.Exit(1)


def _dry_run(spec: Path, overrides: list[str], as_json: bool) -> None:
    from knnlab.spec.experiment import read_experiment
    from knnlab.tune.plan import make_plan

    with collecting(terminal.notice) as notices, terminal.working():
        plan = make_plan(read_experiment(spec, overrides))
    types = {column.name: column.kind for column in plan.train.features}
    if as_json:
        described: dict[str, Any] = {"task": plan.train.task, "rows": len(plan.train)}
        described |= {"features": types, "spec": plan.resolved(), "notices": notices}
        terminal.print_json(described | {"configurations": [c.config for c in plan.grid]})
        return
    _print_heading(plan)
    say("\n", plan.to_yaml())
    for kind in sorted(set(types.values())):
        say((f"{kind}: ", "bold"), ", ".join(name for name in types if types[name] == kind))


def _print_heading(plan: "Plan") -> None:
    task, grid = plan.summary()
    say((plan.spec.name, "bold"), f": {task}\n{grid}")


def _print_ranking(result: "Result") -> None:
    plan, keys = result.plan, result.plan.naming
    first, *others = (f"{part} {key}" for part, key in plan.scores)
    header = ["", *(key.split(".", 2)[-1] for key in keys), "k", first, "± se", *others]
    rows = [
        [
            f"{place}{'=' if standing.verdict == 'level' else ' '}",
            *(plan.grid[standing.outcome.index].config[key] for key in keys),
            *(standing.k, number(standing.score), number(standing.error, 2)),
            *(number(standing.of(*score)) for score in plan.scores[1:]),
        ]
        for place, standing in enumerate(result.standings[:_SHOWN], 1)
    ]
    _print_heading(plan)
    say()
    scores = terminal.print_table(header, rows, "r" + "l" * len(keys) + "rrr", "bold green")
    terminal.say_hidden(configuration=len(result.standings) - len(rows), score=scores)
    if any(standing.level for standing in result.standings[1:_SHOWN]):
        say(("= cannot be told from the winner on paired folds", "dim"))


def _print_verdict(result: "Result", spec: Path, tracking_uri: str | None) -> None:
    plan, best = result.plan, result.standings[0]
    lines = {"Winner": f"{best.title}, k={best.k}: {plan.part} {plan.scorer} {number(best.score)}"}
    if not math.isnan(best.error):
        lines["Winner"] += f" ± {number(best.error, 2)}"
    if ("test", plan.scorer) in plan.scores[1:]:
        lines["Winner"] += f", test {number(best.of('test', plan.scorer))}"
    if baseline := result.baseline:
        lines["Baseline"] = f"{baseline.title}: {plan.part} {plan.scorer} {number(baseline.score)}"
    if result.report:
        lines["Report"] = result.report
    if result.model_uri:
        lines["Model"] = result.model_uri
        store = " --tracking-uri URI" if tracking_uri else ""  # a URI may hold a password
        lines["Predict"] = f"knnlab predict {shlex.quote(str(spec))} NEW.csv{store}"
        lines["Start UI"] = f"knnlab ui {shlex.quote(str(spec))}{store}"
    lines |= {name.capitalize(): link for name, link in result.links.items()}
    say()
    for name, line in lines.items():
        say((name.ljust(max(map(len, lines)) + 2), "bold"), line)
