"""A study's report: the verdict, a critical-difference diagram, and the tables behind them."""

import math
from typing import NamedTuple

import numpy as np
import yaml

from knnlab.report.marks import Axis, Cell, Mark, Row, Table, figures, numbers
from knnlab.report.names import WIDTH, short_names
from knnlab.report.privacy import shareable_error, shareable_notices
from knnlab.report.templates import fill
from knnlab.study.result import Study
from knnlab.study.verdict import ALPHA

_DRAWN = 20  # contenders in the diagram
_NAME = 70  # characters of a name that has a column to itself
_LISTED = 200  # pairs, and failures
_LINE, _BAR = 44, 10  # pixels of height for each line of names, and for each group's bar


class Label(NamedTuple):
    name: str
    short: str
    rank: str


class Diagram(NamedTuple):
    ticks: list[tuple[float, str]]
    marks: list[Mark]
    sides: tuple[list[Label], list[Label]]  # from the top down
    line: int  # pixels, as is `height`
    height: int


def render(study: Study) -> str:
    short, shorter = _names(study, _NAME), _names(study, WIDTH)
    spec = yaml.safe_dump(
        study.spec.settings(), sort_keys=False, default_flow_style=None, allow_unicode=True
    )
    return fill(
        "study.html",
        name=study.spec.name,
        study=study,
        friedman=None if study.friedman_p is None else _p(study.friedman_p),
        diagram=_diagram(study, shorter) if len(short) > 1 else None,
        drawn=_DRAWN,
        ranks=_ranks(study, short),
        scores=_scores(study, shorter),
        pairs=_pairs(study, short),
        notices=_notices(study),
        failures=_failures(study),
        spec=spec,
    )


def _names(study: Study, most: int) -> list[str]:
    names = short_names((contender.name for contender in study.contenders), most)
    return [names[contender.name] for contender in study.contenders]


def _notices(study: Study) -> list[str]:
    """Each table's, such as that a column gives its target away."""
    return [
        f"{table}: {text}"
        for table, result in study.tables.items()
        for text in shareable_notices(result.plan, result.notices)
    ]


def _failures(study: Study) -> Table:
    rows = []
    for failure in study.failures[:_LISTED]:
        what, error = "the whole table, which is left out", failure.error
        if failure.config:
            what, error = " ".join(failure.config.values()), shareable_error(study.plan, error)
        elif not study.plan.spec.report.rows:
            error = "See the terminal."
        cells = [Cell(failure.table, "name"), *numbers(str(failure.seed))]
        rows.append(Row([*cells, Cell(what, "name"), Cell(error, "prose")]))
    head = [Cell("Table"), *numbers("Seed"), Cell("What failed"), Cell("Error")]
    return Table(head, rows, "A contender that fails on a table ranks last there.")


def _diagram(study: Study, short: list[str]) -> Diagram:
    """A line drops from each mean rank and runs out to its name. A bar joins each group."""
    verdict, count = study.verdict, len(short)
    order = verdict.order[:_DRAWN]
    ranks = verdict.mean_ranks[order]
    last = count if count <= _DRAWN else max(math.ceil(ranks[-1]), 2)
    ticks = {float(rank): str(rank) for rank in range(1, last + 1, math.ceil(last / 8))}
    axis = Axis("mean rank", 1 - (last - 1) / 20, last + (last - 1) / 20, ticks)
    xs = axis(ranks)
    groups = [xs[group.start : group.stop] for group in verdict.groups()]
    groups = [group for group in groups if len(group) > 1]

    half = math.ceil(len(order) / 2)
    top = _BAR * (len(groups) + 1)
    height = top + _LINE * half
    marks, labels = [], []
    for row, (place, x) in enumerate(zip(order, xs, strict=True)):
        line, edge = (row, 0) if row < half else (len(order) - 1 - row, 100)
        y = 100 * (top + _LINE * (line + 0.5)) / height
        marks.append(Mark("leader", f"M{x:.2f} 0V{y:.2f}H{edge}", study.contenders[place].name))
        labels.append(Label(study.contenders[place].name, short[place], f"{ranks[row]:.2f}"))
    for number, group in enumerate(groups, 1):
        y = 100 * _BAR * number / height
        marks.append(Mark("joined", f"M{group[0] - 1:.2f} {y:.2f}H{group[-1] + 1:.2f}"))
    return Diagram(axis.placed, marks, (labels[:half], labels[half:][::-1]), _LINE, height)


def _ranks(study: Study, short: list[str]) -> Table:
    verdict, rows = study.verdict, []
    for place in verdict.order:
        record = map(str, verdict.record(place))
        rows.append(
            Row([Cell(short[place], "name"), *numbers(f"{verdict.mean_ranks[place]:.2f}", *record)])
        )
    head = [Cell("Contender"), *numbers("Mean rank", "Wins", "Ties", "Losses")]
    return Table(head, rows, "Each contender meets each of the others once on every table.")


def _scores(study: Study, short: list[str]) -> Table:
    order, tables, rows = study.verdict.order, short_names(study.tables), []
    for table, by_seed, ranks in zip(study.tables, study.by_seed, study.verdict.ranks, strict=True):
        show, cells = figures(np.nan_to_num(by_seed)), [Cell(tables[table])]
        for place in order:
            scores, spread = by_seed[:, place], ""
            if len(scores) > 1 and not np.isnan(scores).any():
                spread = f"± {show(scores.std(ddof=1))}"
            style = "number best" if ranks[place] == ranks.min() else "number"
            cells.append(Cell(show(scores.mean()), style, spread))
        rows.append(Row(cells))
    caption = f"{study.basis} The best on each table is marked."
    if len(study.spec.seeds) > 1:
        caption += " Scores are means over the seeds, ± their standard deviation."
    return Table([Cell("Table"), *numbers(*(short[place] for place in order))], rows, caption)


def _pairs(study: Study, short: list[str]) -> Table:
    pairs = study.verdict.pairs
    rows = [
        Row(
            [
                Cell(short[pair.a], "name"),
                Cell(short[pair.b], "name"),
                *numbers(f"{pair.wins}–{pair.losses}", _p(pair.p)),
            ],
            "apart" if pair.p < ALPHA else "",
        )
        for pair in pairs[:_LISTED]
    ]
    caption = (
        "Wilcoxon's signed-rank test over the tables, with Holm's correction. "
        f"A pair with p below {ALPHA} is told apart, and is marked."
    )
    if len(pairs) > _LISTED:
        caption += f" These are the first {_LISTED} of {len(pairs):,} pairs."
    return Table([Cell("Better rank"), Cell("Against"), *numbers("Won–lost", "p")], rows, caption)


def _p(p: float) -> str:
    return f"{p:#.2g}"
