"""How the page writes scores and configurations, the same way in every section."""

from knnlab.report.marks import Cell, figures, plus_minus
from knnlab.report.names import short_names
from knnlab.tune.ranking import LeaderboardRow
from knnlab.tune.result import Result

_LEADERS = 9  # rows of the leaderboard whose scores set the decimals
_LABEL_WIDTH, _TITLE_WIDTH = 70, 160


class Wording:
    def __init__(self, result: Result) -> None:
        plan = result.plan
        leaders = result.leaderboard[:_LEADERS]
        self.formats = {
            key: figures([row.of(plan.part, key) for row in leaders]) for key in plan.scorers
        }
        self.show = self.formats[plan.scorer]
        direction = "higher" if plan.sign > 0 else "lower"
        self.score_title = f"{plan.part} {plan.scorer} ({direction} is better)"
        self._error_width = max(len(self.error(row.error)) for row in leaders)
        titles = [plan.title(index) for index in range(len(plan.grid))]
        short_titles = short_names(titles, _TITLE_WIDTH)
        self.titles = [short_titles[title] for title in titles]  # in the grid's order
        labels = (label for config in plan.grid for label in config.labels.values())
        self.labels = short_names(labels, _LABEL_WIDTH)
        keys = {key: key.split(".", 2)[-1] for key in plan.grid[0].labels}
        short = short_names(keys.values())
        self.keys = {key: short[last] for key, last in keys.items()}  # without their sections

    def error(self, error: float) -> str:
        return plus_minus(self.show, error)

    def with_error(self, text: str, error: float) -> Cell:
        """A figure and its standard error, which is padded so that a column's figures line up."""
        aside = self.error(error)
        return Cell(text, "number", aside and aside.ljust(self._error_width, "\N{FIGURE SPACE}"))

    def title(self, row: LeaderboardRow) -> str:
        """The name of a configuration, or of a winner that is made from several or refined."""
        is_swept = 0 <= row.result.index < len(self.titles)
        return self.titles[row.result.index] if is_swept else row.title
