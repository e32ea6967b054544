"""Tables about the winner: a blend's members, its score by every scorer, and other learners."""

from knnlab.report.marks import Cell, Row, Table, bar, numbers, percent, plus_minus
from knnlab.report.wording import Wording
from knnlab.tune.result import Result


def members(result: Result, wording: Wording) -> Table | None:
    blended, rows = result.recipe.members, []
    if len(blended) < 2:
        return None
    for member in blended:
        name = Cell(wording.titles[result.plan.grid.index(member.config)], "prose")
        figures = numbers(str(member.k), percent(member.weight, 1))
        rows.append(Row([name, *figures, bar(member.weight / blended[0].weight)]))
    caption = "Its prediction is the weighted mean of these candidates’ predictions."
    return Table([Cell("member"), *numbers("k", "weight"), Cell()], rows, caption, "bars")


def all_scores(result: Result, wording: Wording) -> Table | None:
    """Every scorer's figures for the winner, if the top of the page does not hold them all."""
    plan = result.plan
    if len(plan.scorers) < 2:
        return None
    parts = list(dict.fromkeys(part for part, _ in plan.scores))
    rows = []
    for place, (key, show) in enumerate(wording.formats.items()):
        error = plus_minus(show, result.estimate.errors[place])
        expected = Cell(show(result.estimate.scores[place]), "number", error)
        scores = numbers(*(show(result.winner.of(part, key)) for part in parts))
        rows.append(Row([Cell(key, "name"), expected, *scores]))
    caption = f"The winner was chosen by {plan.scorer}."
    return Table([Cell("scorer"), *numbers("expected", *parts)], rows, caption, "narrow")


def learners(result: Result, wording: Wording) -> Table | None:
    """The spec's `baselines`, beside the winner's expected score."""
    if not result.learners:
        return None
    plan, estimate = result.plan, result.estimate
    test = ["test"] if ("test", plan.scorer) in plan.scores[1:] else []
    shown = [("the winner", result.winner, estimate.scores[0], estimate.errors[0])]
    shown += [(row.title, row, row.score, row.error) for row in result.learners]
    rows = []
    for name, row, score, error in shown:
        cells = [Cell(name, "name"), wording.with_error(wording.show(score), error)]
        cells += numbers(*(wording.show(row.of(part, plan.scorer)) for part in test))
        cells.append(Cell("better" if row in result.better_learners else "", "word better"))
        rows.append(Row(cells, "chosen" if row is result.winner else ""))
    caption = "Scored on the same folds. The winner’s figure is its expected score."
    if not result.better_learners:
        caption += " None is clearly better."
    return Table([Cell("learner"), *numbers(plan.scorer, *test), Cell()], rows, caption, "narrow")
