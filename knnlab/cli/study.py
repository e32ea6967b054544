"""A study in the terminal: the ranks, the verdict, and the table of scores."""

import string
from pathlib import Path
from typing import TYPE_CHECKING

from knnlab.cli import terminal
from knnlab.cli.results import on_store, print_lines
from knnlab.cli.terminal import number, say

if TYPE_CHECKING:
    from knnlab.study.result import Study

_SHOWN = 20  # contenders


def print_study(study: "Study", spec: Path, output: Path | None, store: str | None) -> None:
    say((study.spec.name, "bold"), f": {study.summary}\n")
    _print_scores(study)
    say()
    _print_ranks(study)
    print_lines(_verdict(study))
    print_lines(_next_steps(study, spec, output, store))


def _print_scores(study: "Study") -> None:
    """Contenders are the rows, since their names are the longer."""
    order = study.verdict.order[:_SHOWN]
    rows = [[study.contenders[i].name, *map(number, study.means[:, i])] for i in order]
    hidden = terminal.print_table([study.plan.scorer, *study.tables], rows, "lr")
    terminal.say_hidden(contender=len(study.contenders) - len(rows), table=hidden)
    say((study.basis, "dim"), prose=True)


def _print_ranks(study: "Study") -> None:
    verdict = study.verdict
    against_first = {pair.b: number(pair.p, 2) for pair in verdict.pairs[: len(verdict.order) - 1]}
    groups = list(zip(string.ascii_lowercase, verdict.groups(), strict=False))
    rows = []
    for row, place in enumerate(verdict.order[:_SHOWN]):
        cells = [study.contenders[place].name, f"{verdict.mean_ranks[place]:.2f}"]
        cells += map(str, verdict.record(place))
        if verdict.can_tell:
            cells.append(against_first.get(place, ""))
            cells.append("".join(letter if row in group else " " for letter, group in groups))
        rows.append(cells)
    header = ["", "mean rank", "wins", "ties", "losses", "p against 1st", "groups"]
    terminal.print_table(header[: len(rows[0])], rows, "lrrrrrl"[: len(rows[0])], "bold")
    if verdict.can_tell:
        legend = (
            "Those that share a letter cannot be told apart (Wilcoxon, with Holm's correction)."
        )
        say((legend, "dim"), prose=True)


def _verdict(study: "Study") -> list[tuple[str, str]]:
    lines = [("Verdict", study.conclusion)]
    if study.friedman_p is not None:
        lines.append(("Friedman", f"p = {number(study.friedman_p, 2)} if all were equally good"))
    return lines


def _next_steps(
    study: "Study", spec: Path, output: Path | None, store: str | None
) -> list[tuple[str, str]]:
    lines = [("Report", study.report)] if study.report else []
    if output:
        lines.append(("Scores", f"{output / 'scores.csv'}, .md and .tex"))
        lines.append(("Models", str(output / "tables")))
    if any(result.model_uri for result in study.tables.values()):
        lines.append(("Start UI", on_store(store, "ui", str(spec))))
    return lines + [(name.capitalize(), link) for name, link in study.links.items()]
