"""The tables that compare configurations: the leaderboard, and what each swept choice is worth."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from knnlab.report.curves import COLOURS, swept_rows
from knnlab.report.marks import BLANK, Cell, Mark, Row, Table, axis, numbers, signed
from knnlab.report.wording import Wording
from knnlab.tune.ranking import LeaderboardRow, compare
from knnlab.tune.result import Result

_MAX_ROWS = 250  # of the leaderboard
_SCALED = 20  # rows that set the whiskers' scale, so that the worst do not flatten the best

Choices = tuple[str, ...]  # a configuration's value for each key that the sweep varies


def leaderboard(result: Result, wording: Wording) -> Table:
    """The score and the verdict come first, so that they are in view on a narrow screen."""
    plan, shown = result.plan, result.leaderboard[:_MAX_ROWS]
    other_scores, compares = plan.scores[1:], len(shown) > 1
    head = [Cell("#"), Cell("configuration"), *numbers("k", f"{plan.part} {plan.scorer}")]
    if compares:
        head += [Cell(), *numbers("against the winner"), Cell()]
    head += numbers(*(f"{part} {key}" for part, key in other_scores))

    curves = swept_rows(result)[:COLOURS] if len(plan.spec.k) > 1 else []
    rows = []
    for place, (row, gap) in enumerate(zip(shown, _gaps(shown, shown[0], wording), strict=True)):
        is_blend = place == 0 and len(result.recipe.members) > 1
        cells = [
            Cell(str(place + 1), f"key c{curves.index(row)}" if row in curves else "key"),
            Cell(wording.title(row), "prose"),
            *numbers(BLANK if is_blend else str(row.k)),
            wording.with_error(wording.show(row.score), row.error),
        ]
        if compares:
            cells += gap
        cells += numbers(*(wording.formats[key](row.of(part, key)) for part, key in other_scores))
        rows.append(Row(cells, "" if place else "chosen"))
    return Table(head, rows, style="ranking")


def choices(result: Result, wording: Wording) -> Table | None:
    """Each value of each swept key, against the best configuration's with all else the same."""
    plan = result.plan
    if len(plan.varying) < 2:  # the leaderboard is that comparison already
        return None
    ranked = {tuple(row.config[key] for key in plan.varying): row for row in swept_rows(result)}
    best_choices, best = next(iter(ranked.items()))
    names, swaps, summaries = [], [], []
    for at, key in enumerate(plan.varying):
        by_value = defaultdict(list)
        for own in ranked:
            by_value[own[at]].append(own)
        for value, having in by_value.items():
            is_best = value == best_choices[at]
            heading = Cell(wording.keys[key] if is_best else "", "name")
            names.append([heading, Cell(wording.labels[value], "name")])
            swap = ranked.get(_swapped(best_choices, at, value))
            if swap and not is_best:
                swap = compare(plan, swap.result, swap.title, swap.config, swap.at, best)
            swaps.append(swap)
            twins = [
                (ranked[own], ranked.get(_swapped(own, at, best_choices[at]))) for own in having
            ]
            changes = [row.score - twin.score for row, twin in twins if twin and not is_best]
            top = wording.show(ranked[having[0]].score)
            summaries.append(numbers(top, *_on_average(changes, plan.sign, wording)))

    whose = "the best configuration" if plan.refines else "the winner"
    rows = []
    for name, swap, gap, summary in zip(
        names, swaps, _gaps(swaps, best, wording), summaries, strict=True
    ):
        verdict, figure, picture = gap
        if swap is best and plan.refines:
            verdict = verdict._replace(text="best")
        cells = [*name, figure, verdict, picture, *summary]
        rows.append(Row(cells, "chosen" if swap is best else ""))
    head = [Cell("choice"), Cell("value"), *numbers("change"), Cell(), Cell()]
    head += numbers(f"best {plan.scorer}", "on average", "better in")
    caption = (
        f"How {wording.score_title} changes when one value replaces that of {whose} and k is "
        f"chosen again: in {whose} itself, and on average over all pairs that differ in that alone."
    )
    return Table(head, rows, caption, "ranking")


def _swapped(values: Choices, at: int, value: str) -> Choices:
    return (*values[:at], value, *values[at + 1 :])


def _on_average(changes: list[float], sign: int, wording: Wording) -> tuple[str, str]:
    """The mean change, and how many of the changes are for the better."""
    if not changes:
        return "", ""
    better = sum(sign * change > 0 for change in changes)
    return signed(wording.show, float(np.mean(changes))), f"{better:,} of {len(changes):,}"


def _gaps(
    rows: Sequence[LeaderboardRow | None], best: LeaderboardRow, wording: Wording
) -> list[list[Cell]]:
    """Each row's difference from `best`: as a word, a figure and a picture."""
    gaps = np.array([row.score - best.score if row else math.nan for row in rows])
    errors = np.array([row.gap_error if row and row is not best else math.nan for row in rows])
    lows, highs = gaps - 2 * np.nan_to_num(errors), gaps + 2 * np.nan_to_num(errors)
    x = axis("", np.append(lows[:_SCALED], highs[:_SCALED]))
    zero = Mark("rule", f"M{x(0):.1f} -50V150")
    cells = []
    for row, gap, error, low, high in zip(rows, gaps, errors, x(lows), x(highs), strict=True):
        if row is None:
            cells.append([Cell("no score", "word"), *numbers(BLANK), Cell(marks=[zero])])
            continue
        word = "winner" if row is best else row.verdict
        figure = Cell() if row is best else wording.with_error(signed(wording.show, gap), error)
        picture = Cell(style=word, marks=[zero, *_whisker(low, high)])
        cells.append([Cell(word, f"word {word}"), figure, picture])
    return cells


def _whisker(low: float, high: float) -> list[Mark]:
    """A line between two percentages, with a dot at its middle or an arrow towards that."""
    middle = (low + high) / 2
    left, right = np.clip([low, high], 0, 100)
    stroke = Mark("line", f"M{left:.1f} 50H{right:.1f}")
    if 0 <= middle <= 100:
        return [stroke, Mark("dot", f"M{middle:.1f} 50h0")]
    return [stroke, Mark("line", "M4 25L0 50L4 75" if middle < 0 else "M96 25L100 50L96 75")]
