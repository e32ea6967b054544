"""Take the table's cells out of notices and errors, unless the spec asks for its rows."""

import re

from knnlab.tune.plan import Plan

HIDDEN = "[hidden]"

_NUMBER = r"-?\d(?:[\d.e+-]*\d)?"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# Notices quote a cell as Python does. Two also give it as a number: "'$9.50' is 9.5", and
# "from 1001 to 2000". Text in backticks is a setting.
_CELL = re.compile(
    rf"(?P<setting>`[^`]*`)|(?<!\w)(?P<quoted>{_QUOTED})(?: is {_NUMBER})?"
    rf"|(?<=number )from {_NUMBER} to {_NUMBER}"
)
_SEVERAL = re.compile(rf"{re.escape(HIDDEN)}(?:, {re.escape(HIDDEN)})+")
_CRASH = re.compile(r"(?P<plugin>.*) failed:\n(?:\s.*\n)*(?P<exception>[\w.]+)")


def shareable_notices(plan: Plan, notices: list[str]) -> list[str]:
    """Hide every quoted text but the names of columns, classes and plugins, and words for gaps."""
    if plan.spec.report.rows:
        return notices
    names = {name for data in plan.tables for name in (*data.table.names, *data.labels)}
    names |= {step.plugin.name for config in plan.grid for step in config.steps}
    names |= {step.plugin.name for step in plan.scorers.values()}
    names |= {word for column in plan.train.columns for word in column.notation.missing}
    harmless = {repr(name) for name in (*names, ",", "")}

    def hide(found: re.Match[str]) -> str:
        return found[0] if found["setting"] or found[0] in harmless else HIDDEN

    return [_SEVERAL.sub(HIDDEN, _CELL.sub(hide, text)) for text in notices]


def shareable_error(plan: Plan, error: str) -> str:
    """A plugin's message may hold any value, so only who failed, and how, is kept."""
    if plan.spec.report.rows:
        return error
    if crash := _CRASH.match(error):
        return f"{crash['plugin']} failed with {crash['exception']}."
    return "A plugin refused its input, or returned what it may not."
