"""A sweep's result in the terminal: what to expect of the winner, the leaderboard, what next."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from knnlab.cli import terminal
from knnlab.cli.terminal import number, say
from knnlab.shell import command

if TYPE_CHECKING:
    from knnlab.tune.plan import Plan
    from knnlab.tune.ranking import LeaderboardRow
    from knnlab.tune.result import Result

_SHOWN = 10  # rows of the leaderboard


def print_result(result: "Result", spec: Path, output: Path | None, store: str | None) -> None:
    print_heading(result.plan)
    print_lines(_verdict(result))
    say()
    _print_leaderboard(result)
    print_lines(_next_steps(result, spec, output, store))


def print_heading(plan: "Plan") -> None:
    task, grid = plan.summary()
    say((plan.spec.name, "bold"), f": {task}\n{grid}")


def _verdict(result: "Result") -> list[tuple[str, str]]:
    plan, winner, estimate = result.plan, result.winner, result.estimate
    members, scorer = result.recipe.members, plan.scorer
    lines = [("Winner", winner.title if len(members) > 1 else f"{winner.title}, k={winner.k}")]
    if math.isnan(estimate.scores[0]):
        lines.append(("Expected", "unknown: there are too few held-out rows to allow for luck"))
    else:
        score = _with_error(estimate.scores[0], estimate.errors[0])
        lines.append(("Expected", f"{scorer} {score} on new rows, allowing for the choice"))
    if ("test", scorer) in plan.scores[1:]:
        line = f"{scorer} {number(winner.of('test', scorer))}"
        if result.test_coverage is not None:
            line += f"; 90% intervals hold {result.test_coverage:.0%} of its rows"
        lines.append(("Test", line))
    if baseline := result.baseline:
        doubt = "" if result.beats_baseline else ", which is not clearly beaten"
        lines.append(
            ("Baseline", f"{scorer} {number(baseline.score)} from {baseline.title}{doubt}")
        )
    for place, row in enumerate(result.learners):
        lines.append(("" if place else "Learners", _learner(result, row)))
    if plan.spec.select == "blend":
        for place, member in enumerate(members):
            title = plan.title(plan.grid.index(member.config))
            lines.append(
                ("" if place else "Members", f"{member.weight:4.0%} {title}, k={member.k}")
            )
    return lines


def _learner(result: "Result", row: "LeaderboardRow") -> str:
    plan = result.plan
    line = f"{plan.scorer} {_with_error(row.score, row.error)} from {row.title}"
    if ("test", plan.scorer) in plan.scores[1:]:
        line += f" (test {number(row.of('test', plan.scorer))})"
    if row in result.better_learners:
        line += ", which clearly beats the winner"
    return line


def _print_leaderboard(result: "Result") -> None:
    plan, keys, shown = result.plan, result.plan.naming, result.leaderboard[:_SHOWN]
    first, *others = (f"{part} {key}" for part, key in plan.scores)
    header = ["", *(key.split(".", 2)[-1] for key in keys), "k", first, "± se", *others]
    rows = []
    for place, row in enumerate(shown, 1):
        choices = [*(row.config[key] for key in keys), row.k]
        if place == 1 and plan.refines:
            choices = ["(the winner)", *[""] * len(keys)]
        scores = [number(row.score), number(row.error, 2)]
        scores += [number(row.of(*score)) for score in plan.scores[1:]]
        rows.append([f"{place}{'=' if row.verdict == 'level' else ' '}", *choices, *scores])
    align = "r" + "l" * len(keys) + "rrr"
    if terminal.would_fold(header, rows, len(align)):
        # One wide column wraps between words, where several narrow ones would cut through them.
        named = slice(1, 1 + len(keys))
        header[named], align = ["configuration"], "rlrrr"
        for cells, row in zip(rows, shown, strict=True):
            cells[named] = [row.title]
    hidden = terminal.print_table(header, rows, align, "bold green")
    terminal.say_hidden(configuration=len(result.leaderboard) - len(rows), score=hidden)
    if any(row.level for row in shown[1:]):
        say(("= cannot be told from the winner on paired folds", "dim"))


def _next_steps(
    result: "Result", spec: Path, output: Path | None, store: str | None
) -> list[tuple[str, str]]:
    lines = [("Report", result.report)] if result.report else []
    if result.model_uri:
        lines.append(("Model", result.model_uri))
        lines.append(("Predict", on_store(store, "predict", str(spec), "NEW.csv")))
        lines.append(("Start UI", on_store(store, "ui", str(spec))))
    elif output:
        lines.append(("Model", str(output / "model")))
        lines.append(("Predict", command("knnlab", "predict", str(output / "model"), "NEW.csv")))
    return lines + [(name.capitalize(), link) for name, link in result.links.items()]


def on_store(store: str | None, *arguments: str) -> str:
    """A command to paste. The store's URI is not spelt out, since it may hold a password."""
    return command("knnlab", *arguments, *(["--tracking-uri", "URI"] if store else []))


def _with_error(score: float, error: float) -> str:
    return number(score) if math.isnan(error) else f"{number(score)} ± {number(error, 2)}"


def print_lines(lines: list[tuple[str, str]]) -> None:
    if lines:
        say()
    for name, line in lines:
        say((name.ljust(max(len(other) for other, _ in lines) + 2), "bold"), line)
