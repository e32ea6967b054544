"""The choosing score against k."""

import numpy as np

from knnlab.arrays import Array
from knnlab.report.marks import Axis, Cell, Chart, Mark, axis, band, dots, line
from knnlab.tune.plan import Plan
from knnlab.tune.result import Result

COLOURS = 6  # the style sheet's c0 to c5
_BANDS = 4  # more would hide each other, so then only the winner has one
_CURVES = 200
_POINTS = 10_000  # in all the grey curves together


def k_curves(result: Result) -> Chart | None:
    plan, ks = result.plan, np.array(result.plan.spec.k)
    if len(ks) < 2:
        return None
    swept = result.leaderboard[plan.refines :]
    leaders, rest = swept[:COLOURS], swept[COLOURS:_CURVES]
    scores = np.array([s.result.curves[plan.part][plan.scorer] for s in leaders + rest])
    banded = leaders if len(leaders) <= _BANDS else leaders[:1]
    errors = np.array([s.result.curves[f"{plan.part}_se"][plan.scorer] for s in banded])
    lower, upper = scores[: len(errors)] - errors, scores[: len(errors)] + errors
    x, y = _k_axis(ks), axis(score_title(plan), np.vstack([scores[:COLOURS], lower, upper]))
    xs, heights = x(ks), y(scores)

    thinned = np.linspace(0, len(ks) - 1, min(len(ks), _POINTS // max(len(rest), 1)), dtype=int)
    marks = [
        Mark("faint", line(xs[thinned], ys[thinned]), standing.title)
        for standing, ys in zip(rest, heights[COLOURS:], strict=True)
    ]
    marks += [Mark(f"band c{i}", band(xs, y(lower[i]), y(upper[i]))) for i in range(len(errors))]
    legend = [Cell(s.title, f"key c{i}", f"k = {s.k}") for i, s in enumerate(leaders)]
    if rest:
        legend.append(Cell(f"the next {len(rest):,}", "key pale"))
    if result.baseline and y.low < result.baseline.score < y.high:
        marks.append(Mark("dashed", line([0, 100], y([result.baseline.score] * 2)), "baseline"))
        legend.append(Cell("baseline", "key broken"))
    for i, standing in reversed(list(enumerate(leaders))):  # the winner on top
        at = [standing.at]
        marks.append(Mark(f"line c{i}", line(xs, heights[i]), standing.title))
        marks.append(Mark(f"dot c{i}", dots(xs[at], heights[i, at]), f"k = {standing.k}"))

    caption = "A dot marks the chosen k."
    if not np.isnan(errors).all():
        whose = "Bands span" if len(banded) > 1 else "The winner’s band spans"
        caption += f" {whose} ± one standard error."
    if np.isnan(scores[:COLOURS]).any():
        caption += " Gaps are undefined scores."
    if ((heights < 0) | (heights > 100)).any():
        caption += " Some grey curves run off the scale."
    return Chart(x, y, marks, caption, legend)


def score_title(plan: Plan) -> str:
    return f"{plan.part} {plan.scorer} ({'higher' if plan.sign > 0 else 'lower'} is better)"


def _k_axis(ks: Array) -> Axis:
    """Logarithmic for a grid that thins out, such as 1, 2, 4, 8, 16, 32."""
    if ks[-1] > 3 * np.median(ks):
        x = Axis("k (logarithmic)", ks[0] / 1.1, ks[-1] * 1.1, {}, log=True)
    elif len(ks) > 16:
        return axis("k", ks, whole=True, margin=0.02)
    else:
        x = axis("k", ks, margin=0.02)
    ticks, last = {}, -100.0
    for k, at in zip(ks.tolist(), x(ks).tolist(), strict=True):
        if at - last > 5:
            ticks[k], last = f"{k:,}", at
    return x._replace(ticks=ticks)
