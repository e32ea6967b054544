"""The failures that knnlab words for its user."""

import difflib
import traceback
from collections.abc import Iterable
from pathlib import Path


class UserError(ValueError):
    """A mistake in a spec, a table or an argument: `file:line: cause. Remedy.` Exit status 2."""


class PluginError(RuntimeError):
    """A plugin crashed, or returned what its contract forbids. Exit status 1."""


def crash(who: str, error: BaseException) -> PluginError:
    """Name the plugin behind `error` and show its frames, without those that led into it."""
    ours = Path(__file__).parent
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if ours not in (file := Path(frame.filename)).parents and "pluggy" not in file.parts
    ]
    lines = traceback.format_list(frames) + traceback.format_exception_only(error)
    return PluginError(f"{who} failed:\n{''.join(lines).rstrip()}")


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote a few of `names` and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggest(name: str, known: Iterable[str], otherwise: str = "Choose from") -> str:
    """The sentence that follows an unknown name: its likely spelling, or else the choices."""
    choices = {choice.casefold(): choice for choice in known}
    several = [part.strip() for part in name.split(",")]
    if len(several) > 1 and all(part.casefold() in choices for part in several):
        return f"Give each name by itself, which in a spec is [{', '.join(several)}]."
    if close := difflib.get_close_matches(name.casefold(), choices, n=1):
        return f"Did you mean {choices[close[0]]!r}?"
    return f"{otherwise} {listing(choices.values(), 20)}." if choices else "There are none."


def count(number: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
