"""The parts that compare configurations: the verdict, the leaderboard and the swept choices."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knnlab.errors import count
from knnlab.report.curves import COLOURS, score_title
from knnlab.report.marks import BLANK, Cell, Mark, Row, Table, axis, figures, numbers
from knnlab.tune.ranking import LeaderboardRow
from knnlab.tune.result import Result

MAX_ROWS = 250  # of the leaderboard
_SCALED = 20  # rows that set the whiskers' scale, lest the worst flatten those that matter
_NAMED = 4  # of those that are level with the winner


class Tile(NamedTuple):
    title: str
    value: str
    error: str
    remark: str
    style: str = ""


class Scores:
    """Writes each scorer's figures with the same decimals throughout the page."""

    def __init__(self, result: Result) -> None:
        self.result, self.plan, self.winner = result, result.plan, result.leaderboard[0]
        part, leaders = self.plan.part, result.leaderboard[:9]
        self.formats = {k: figures([s.of(part, k) for s in leaders]) for k in self.plan.scorers}
        self.show = self.formats[self.plan.scorer]

    def tiles(self) -> list[Tile]:
        plan, winner, baseline = self.plan, self.winner, self.result.baseline
        error = self._error(winner.error)
        remark = "± one standard error" if error else "it has no standard error"
        if plan.part == "test":
            remark += "; optimistic, as the choice was made on these rows"
        elif (tried := len(self.result.leaderboard) * len(plan.spec.k)) > 1:
            remark += f"; as the pick of {tried:,} candidates, it leans optimistic"
        tiles = [Tile(f"{plan.part} {plan.scorer}", self.show(winner.score), error, remark, "c0")]
        if plan.test is not None and plan.part != "test":
            remark = f"on {count(len(plan.test), 'row')} that had no say in the choice"
            score = self.show(winner.of("test", plan.scorer))
            tiles.append(Tile(f"test {plan.scorer}", score, "", remark))
        if baseline:
            doubt = not self.result.beats_baseline
            remark = f"always predicting {baseline.title}" + "; not clearly beaten" * doubt
            title = f"baseline {plan.scorer}"
            tiles.append(Tile(title, self.show(baseline.score), "", remark, "doubt" * doubt))
        return tiles

    def rivals(self) -> tuple[str, list[str]]:
        """A sentence on how clear the win is, and the first that cannot be told from the winner."""
        others = self.result.leaderboard[1:]
        if not others:
            return "", []
        level = [f"{s.title}, k = {s.k}" for s in others if s.level]
        unknown = sum(s.verdict == "unknown" for s in others)
        if unknown == len(others):
            return "Without a standard error, there is no telling whether its lead is real.", []
        if not level:
            rest = f", but for {unknown:,} without a standard error" if unknown else ""
            return f"Every other configuration is clearly worse{rest}.", []
        more = [f"and {len(level) - _NAMED:,} more"] if len(level) > _NAMED else []
        sentence = f"{count(len(level), 'other configuration')} cannot be told from it:"
        return sentence, level[:_NAMED] + more

    def leaderboard(self) -> Table:
        plan, leaderboard = self.plan, self.result.leaderboard[:MAX_ROWS]
        keys, extras, compared = plan.naming, plan.scores[1:], len(leaderboard) > 1
        head = [Cell("#"), *map(Cell, keys), *numbers("k", f"{plan.part} {plan.scorer}")]
        head += [*numbers("against the winner"), Cell(), Cell()] * compared
        head += numbers(*(f"{part} {key}" for part, key in extras))
        rows = []
        for place, (standing, gap) in enumerate(
            zip(leaderboard, self._gaps(leaderboard), strict=True)
        ):
            config = standing.config
            coloured = place < COLOURS and len(plan.spec.k) > 1
            cells = [
                Cell(str(place + 1), f"key c{place}" if coloured else "key"),
                *(Cell(config[key]) for key in keys),
                *numbers(str(standing.k)),
                Cell(self.show(standing.score), "number", self._padded(standing.error)),
                *gap * compared,
                *numbers(*(self.formats[key](standing.of(part, key)) for part, key in extras)),
            ]
            rows.append(Row(cells, "" if place else "chosen"))
        caption = "Each configuration at its chosen k."
        if plan.spec.select == "one_se":
            caption += (
                " That is the largest k within one standard error of its best score, while the"
                " order goes by the best score itself."
            )
        if compared and len(self.winner.blocks) > 1:
            caption += (
                " Differences are paired on the same rows, ± one standard error. Whiskers span two,"
                " and a configuration that is behind by less than that is level with the winner."
            )
        if (total := len(self.result.leaderboard)) > MAX_ROWS:
            caption += f" These are the first {MAX_ROWS} of {total:,}."
        if unscored := len(self.result.cv_results) - len(self.result.failures) - total:
            caption += f" Left out, with no score at any k: {count(unscored, 'configuration')}."
        return Table(head, rows, caption)

    def choices(self) -> Table | None:
        """Each value of each swept key, against the winner's value with all else the same."""
        plan = self.plan
        if len(plan.varying) < 2:  # the leaderboard is that comparison already
            return None
        ranked = {
            tuple(s.config[key] for key in plan.varying): s
            for s in self.result.leaderboard
            if s.result.index < len(plan.grid)
        }
        won = next(iter(ranked))
        rows: list[tuple[list[Cell], list[Cell]]] = []
        swaps: list[LeaderboardRow | None] = []
        for at, key in enumerate(plan.varying):
            groups: dict[str, list[tuple[LeaderboardRow, LeaderboardRow | None]]] = {}
            for values, standing in ranked.items():
                twin = ranked.get((*values[:at], won[at], *values[at + 1 :]))
                groups.setdefault(values[at], []).append((standing, twin))
            for value, group in groups.items():
                changes = np.array([s.score - twin.score for s, twin in group if twin])
                across = numbers("", "")
                if value != won[at] and len(changes):
                    wins = np.count_nonzero(plan.sign * changes > 0)
                    across = numbers(self._signed(changes.mean()), f"{wins:,} of {len(changes):,}")
                best = numbers(self.show(group[0][0].score))
                rows.append(([Cell(key * (value == won[at])), Cell(value), *best], across))
                swaps.append(ranked.get((*won[:at], value, *won[at + 1 :])))
        head = [Cell("choice"), Cell("value"), *numbers(f"best {plan.scorer}", "in the winner")]
        head += [Cell(), Cell(), *numbers("on average", "better in")]
        lines = [
            Row([*named, *gap, *across], "chosen" if swap is self.winner else "")
            for (named, across), swap, gap in zip(rows, swaps, self._gaps(swaps), strict=True)
        ]
        caption = (
            f"How {score_title(plan)} changes when one value replaces the winner’s and k is chosen "
            "again: in the winner itself, and over all pairs that differ in that alone."
        )
        return Table(head, lines, caption)

    def _gaps(self, leaderboard: Sequence[LeaderboardRow | None]) -> list[list[Cell]]:
        """For each, its difference from the winner: as a figure, a picture and a word."""
        best = self.winner.score
        gaps = np.array(
            [(s.score - best, s.gap_error) if s else [math.nan] * 2 for s in leaderboard]
        )
        reach = 2 * np.nan_to_num(gaps[:, 1])
        lows, highs = gaps[:, 0] - reach, gaps[:, 0] + reach
        x = axis("", np.append(lows[:_SCALED], highs[:_SCALED]))
        zero = Mark("rule", f"M{x(0):.1f} -50V150")
        cells = []
        for standing, (gap, error), low, high in zip(
            leaderboard, gaps, x(lows), x(highs), strict=True
        ):
            if standing is None:
                cells.append([*numbers(BLANK), Cell(marks=[zero]), Cell("no score", "word")])
                continue
            word, picture = standing.verdict, [zero, *_whisker(low, high)]
            figure = Cell(self._signed(gap), "number", self._padded(error))
            figure = Cell() if standing is self.winner else figure
            cells.append([figure, Cell(style=word, marks=picture), Cell(word, f"word {word}")])
        return cells

    def _error(self, error: float) -> str:
        return "" if math.isnan(error) else f"± {self.show(error)}"

    def _padded(self, error: float) -> str:
        """To one width, so that the figures before it line up."""
        text = self._error(error)
        return text and text.ljust(len(self._error(self.winner.score)), "\N{FIGURE SPACE}")

    def _signed(self, change: float) -> str:
        return ("+" if change > 0 else "−" if change < 0 else "") + self.show(abs(change))


def _whisker(low: float, high: float) -> list[Mark]:
    """Between two percentages. An arrow stands for a middle that is off the scale."""
    middle = (low + high) / 2
    stroke = Mark("line", f"M{min(max(low, 0), 100):.1f} 50H{min(max(high, 0), 100):.1f}")
    if 0 <= middle <= 100:
        return [stroke, Mark("dot", f"M{middle:.1f} 50h0")]
    return [stroke, Mark("line", "M4 25L0 50L4 75" if middle < 0 else "M96 25L100 50L96 75")]
