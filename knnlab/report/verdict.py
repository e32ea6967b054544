"""The top of the page: what to expect of the winner, what it is made of, and how others compare."""

import math
from typing import NamedTuple

from knnlab.errors import count
from knnlab.report.marks import BLANK, Cell, Row, Table, bar, numbers, percent, plus_minus
from knnlab.report.wording import Wording
from knnlab.tune.ranking import LeaderboardRow
from knnlab.tune.result import COVERAGE, Result

_NAMED = 4  # of the configurations that are level with the winner


class Tile(NamedTuple):
    title: str
    value: str
    error: str
    remark: str
    style: str = ""


class Verdict:
    def __init__(self, result: Result, wording: Wording) -> None:
        self._result, self._plan, self._wording = result, result.plan, wording

    def title(self) -> str:
        winner = self._result.winner
        title = self._wording.title(winner)
        return (
            title
            if self._is_blend
            else f"{title}, k\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{winner.k}"
        )

    def settings(self) -> list[tuple[str, str]]:
        """The winner's choices. Of a blend, only those that the sweep did not vary."""
        plan, wording = self._plan, self._wording
        labels = self._result.recipe.lead.config.labels
        hidden = plan.naming if self._is_blend else []
        return [(wording.key(k), wording.label(v)) for k, v in labels.items() if k not in hidden]

    def tiles(self) -> list[Tile]:
        tiles = self._expected(), self._test(), self._baseline()
        return [tile for tile in tiles if tile]

    def rivals(self) -> tuple[str, list[str]]:
        """A sentence on how clear the win is, and some configurations that are level with it."""
        others = self._result.leaderboard[1:]
        if not others or self._plan.refines:  # such a winner is made from its rivals
            return "", []
        level = [f"{self._wording.title(row)}, k = {row.k}" for row in others if row.level]
        unknown = sum(row.verdict == "unknown" for row in others)
        if unknown == len(others):
            return "Without a standard error, there is no telling whether its lead is real.", []
        if not level:
            rest = f", but for {unknown:,} without a standard error" if unknown else ""
            return f"Every other configuration is clearly worse{rest}.", []
        more = [f"and {len(level) - _NAMED:,} more"] if len(level) > _NAMED else []
        sentence = f"{count(len(level), 'other configuration')} cannot be told from it:"
        return sentence, level[:_NAMED] + more

    def members(self) -> Table | None:
        if not self._is_blend:
            return None
        members, rows = self._result.recipe.members, []
        for member in members:
            name = Cell(self._wording.titles[self._plan.grid.index(member.config)], "prose")
            figures = numbers(str(member.k), percent(member.weight, 1))
            rows.append(Row([name, *figures, bar(member.weight / members[0].weight)]))
        caption = "Its prediction is the weighted mean of these candidates’ predictions."
        return Table([Cell("member"), *numbers("k", "weight"), Cell()], rows, caption, "bars")

    def refinements(self) -> list[str]:
        """Sentences on the calibration and the threshold."""
        recipe, sentences = self._result.recipe, []
        if recipe.calibration:
            sentences.append("Its probabilities are calibrated on out-of-fold predictions.")
            if (trust := recipe.calibration.trust) < 0.9:
                sentences.append(
                    f"The evidence is weak, so the class shares make up {1 - trust:.0%} of each."
                )
        if recipe.threshold is not None:
            tuned = getattr(self._plan.threshold, "label", None)
            origin = f"was tuned for {tuned}" if tuned else "is the spec’s"
            sentences.append(
                f"It predicts the positive class from a probability of {recipe.threshold:.3g}. "
                f"That threshold {origin}."
            )
        return sentences

    def additive_gain(self, alone: LeaderboardRow | None) -> str:
        """How much the neighbours add to the additive model that adjusts them."""
        plan, winner, show = self._plan, self._result.winner, self._wording.show
        if alone is None or math.isnan(alone.score):
            return ""
        gain = plan.sign * (winner.score - alone.score)
        size = f"{show(abs(gain))} {self._wording.error(alone.gap_error)}".strip()
        luck = ", which may be luck" if abs(gain) <= 2 * alone.gap_error else ""
        return (
            "An additive model adjusts each neighbour for how it differs from the row in question. "
            f"Alone, that model scores {plan.part} {plan.scorer} {show(alone.score)}, and with the "
            f"neighbours the winner scores {show(winner.score)}: "
            f"{'better' if gain >= 0 else 'worse'} by {size}{luck}."
        )

    def all_scores(self) -> Table | None:
        """Every scorer's figures for the winner, if the tiles do not hold them all."""
        result, plan = self._result, self._plan
        if len(plan.scorers) < 2:
            return None
        parts = list(dict.fromkeys(part for part, _ in plan.scores))
        rows = []
        for place, (key, show) in enumerate(self._wording.formats.items()):
            error = plus_minus(show, result.estimate.errors[place])
            expected = Cell(show(result.estimate.scores[place]), "number", error)
            scores = numbers(*(show(result.winner.of(part, key)) for part in parts))
            rows.append(Row([Cell(key, "name"), expected, *scores]))
        caption = f"The winner was chosen by {plan.scorer}."
        return Table([Cell("scorer"), *numbers("expected", *parts)], rows, caption, "narrow")

    def learners(self) -> Table | None:
        """The spec's `baselines`, beside the winner's expected score."""
        result, plan, wording = self._result, self._plan, self._wording
        if not result.learners:
            return None
        tested = ("test", plan.scorer) in plan.scores[1:]

        def row(name: str, of: LeaderboardRow, score: float, error: float, word: str) -> list[Cell]:
            cells = [Cell(name, "name"), wording.with_error(wording.show(score), error)]
            if tested:
                cells += numbers(wording.show(of.of("test", plan.scorer)))
            return [*cells, Cell(word, f"word {word}")]

        expected = result.estimate.scores[0], result.estimate.errors[0]
        rows = [Row(row("the winner", result.winner, *expected, ""), "chosen")]
        for learner in result.learners:
            word = "better" if learner in result.better_learners else ""
            rows.append(Row(row(learner.title, learner, learner.score, learner.error, word)))
        head = [Cell("learner"), *numbers(plan.scorer), *numbers("test" if tested else "")]
        caption = "Scored on the same folds. The winner’s figure is its expected score."
        if not result.better_learners:
            caption += " None is clearly better."
        return Table([*head, Cell()] if tested else head, rows, caption, "narrow")

    @property
    def _is_blend(self) -> bool:
        return len(self._result.recipe.members) > 1

    def _expected(self) -> Tile:
        plan, estimate, show = self._plan, self._result.estimate, self._wording.show
        title, own = f"expected {plan.scorer}", show(self._result.winner.score)
        where = "the test rows" if plan.part == "test" else "the validation rows"
        if math.isnan(estimate.scores[0]):
            remark = (
                "There are too few held-out rows to allow for luck. It scored "
                f"{own} on {where} that chose it, which is optimistic."
            )
            return Tile(title, BLANK, "", remark, "warning")
        error = self._wording.error(estimate.errors[0])
        remark = "What it should score on new rows"
        remark += ", give or take one standard error." if error else "."
        if (candidates := len(plan.grid) * len(plan.spec.k)) > 1:
            remark += (
                f" This allows for the luck of a choice among {candidates:,} candidates: "
                f"on {where} that chose it, it scored {own}."
            )
        return Tile(title, show(estimate.scores[0]), error, remark, "lead c0")

    def _test(self) -> Tile | None:
        plan, result = self._plan, self._result
        if plan.test is None or plan.part == "test":
            return None
        remark = f"On {count(len(plan.test), 'row')} that had no say in the choice."
        if (covered := result.test_coverage) is not None:
            remark += f" The {COVERAGE:.0%} intervals hold {covered:.0%} of them."
        score = self._wording.show(result.winner.of("test", plan.scorer))
        return Tile(f"test {plan.scorer}", score, "", remark)

    def _baseline(self) -> Tile | None:
        if (baseline := self._result.baseline) is None:
            return None
        title, score = f"baseline {self._plan.scorer}", self._wording.show(baseline.score)
        remark = f"From always predicting {baseline.title}."
        if self._result.beats_baseline:
            return Tile(title, score, "", f"{remark} The winner clearly beats it.")
        return Tile(title, score, "", f"{remark} The winner does not clearly beat it.", "warning")
