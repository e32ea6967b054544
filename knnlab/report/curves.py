"""The chart of the choosing score against k."""

import numpy as np

from knnlab.arrays import Array
from knnlab.report.marks import Axis, Cell, Chart, Mark, axis, band, dots, line
from knnlab.report.wording import Wording
from knnlab.tune.ranking import LeaderboardRow
from knnlab.tune.result import Result

COLOURS = 6  # the style sheet's c0 to c5
_BANDS = 4  # more would hide each other, so then only the best curve has one
_CURVES = 200
_POINTS = 10_000  # in all the grey curves together
_TICKS = 16  # with more values of k, round numbers are marked instead


def swept_rows(result: Result) -> list[LeaderboardRow]:
    """The leaderboard without a winner that was blended, calibrated or given a threshold."""
    return result.leaderboard[1:] if result.plan.refines else result.leaderboard


def k_curves(result: Result, wording: Wording) -> Chart | None:
    plan, ks = result.plan, np.array(result.plan.spec.k)
    if len(ks) < 2:
        return None
    swept = swept_rows(result)[:_CURVES]
    leaders, rest = swept[:COLOURS], swept[COLOURS:]
    scores = np.array([row.result.curves[plan.part][plan.scorer] for row in swept])
    banded = leaders if len(leaders) <= _BANDS else leaders[:1]
    errors = np.array([row.result.curves[f"{plan.part}_se"][plan.scorer] for row in banded])
    lower, upper = scores[: len(banded)] - errors, scores[: len(banded)] + errors
    in_view = np.append(np.vstack([scores[:COLOURS], lower, upper]), result.winner.score)
    x, y = _k_axis(ks), axis(wording.score_title, in_view)
    xs, heights = x(ks), y(scores)

    points = min(len(ks), _POINTS // max(len(rest), 1))
    thinned = np.linspace(0, len(ks) - 1, points, dtype=int)
    marks = [
        Mark("faint", line(xs[thinned], ys[thinned]), wording.title(row))
        for row, ys in zip(rest, heights[COLOURS:], strict=True)
    ]
    marks += [Mark(f"band c{i}", band(xs, y(lower[i]), y(upper[i]))) for i in range(len(banded))]
    legend = [
        Cell(wording.title(row), f"key c{i}", f"k = {row.k}") for i, row in enumerate(leaders)
    ]
    if rest:
        legend.append(Cell(f"the next {len(rest):,}", "key pale"))
    if plan.refines:
        marks.append(Mark("level-line", line([0, 100], y([result.winner.score] * 2)), "the winner"))
        legend.append(Cell("the winner", "key solid"))
    if result.baseline and y.low < result.baseline.score < y.high:
        marks.append(Mark("dashed", line([0, 100], y([result.baseline.score] * 2)), "baseline"))
        legend.append(Cell("baseline", "key broken"))
    for i, row in reversed(list(enumerate(leaders))):  # the best is drawn last, on top
        marks.append(Mark(f"line c{i}", line(xs, heights[i]), wording.title(row)))
        marks.append(Mark(f"dot c{i}", dots(xs[[row.at]], heights[i, [row.at]]), f"k = {row.k}"))

    caption = "A dot marks the chosen k."
    if not np.isnan(errors).all():
        whose = "Bands span" if len(banded) > 1 else "The best curve’s band spans"
        caption += f" {whose} ± one standard error."
    if np.isnan(scores[:COLOURS]).any():
        caption += " Gaps are undefined scores."
    if ((heights < 0) | (heights > 100)).any():
        caption += " Some grey curves run off the scale."
    return Chart(x, y, marks, caption, legend)


def _k_axis(ks: Array) -> Axis:
    """The axis is logarithmic for a grid that thins out, such as 1, 2, 4, 8, 16, 32."""
    ticks: dict[float, str] = {k: f"{k:,}" for k in ks.tolist()}
    if ks[-1] > 3 * np.median(ks):
        return Axis("k (logarithmic)", ks[0] / 1.1, ks[-1] * 1.1, ticks, log=True)
    linear = axis("k", ks, whole=True, margin=0.02)
    return linear if len(ks) > _TICKS else linear._replace(ticks=ticks)
