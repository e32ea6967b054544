"""Make users' text fit MLflow's keys, names and descriptions, and give runs their colours."""

import os
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from knnlab.tune.plan import digest

LONGEST_VALUE = 5000  # MLflow cuts a param at 6,000 characters and a tag at 8,000
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"),
    *("#d55e00", "#7b4fc9", "#8c6d31", "#a6c428", "#808080"),
)


def safe_keys(names: Iterable[str]) -> dict[str, str]:
    """Each name as a key that MLflow takes. Those that would come out alike get a hash."""
    plain = {}
    for name in names:
        composed = unicodedata.normalize("NFC", name)
        plain[name] = re.sub(r"[^\w.-]+", "_", composed).strip("_.")[:80]
    taken = [key.casefold() for key in plain.values()]  # some databases ignore case
    return {
        name: key if key and taken.count(key.casefold()) == 1 else f"{key}_{digest(name)[:6]}"
        for name, key in plain.items()
    }


def has_marks(name: str) -> bool:
    """Whether it is spelt with combining marks, as Hindi and Thai are. No key may hold those."""
    composed = unicodedata.normalize("NFC", name)
    return any(unicodedata.category(letter).startswith("M") for letter in composed)


def model_name(text: str) -> str:
    """Without the characters that MLflow refuses in a logged model's name."""
    return cut(re.sub(r"""[/:.%"']""", "_", text).strip("_"), 200)


def as_markdown(text: str) -> str:
    """Text that a run's description, which is Markdown with HTML, shows as it is."""
    return re.sub(r"[^\w ,=()±-]|_", lambda found: f"&#{ord(found[0])};", text)


def as_code(text: str) -> str:
    """A span of code in Markdown, fenced by more backticks than it holds."""
    fence = "`" * (text.count("`") + 1)
    return fence + " ".join(text.splitlines()) + fence


def cut(text: str, length: int = LONGEST_VALUE) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def colour(number: int) -> str:
    """Any ten in a row differ clearly, and MLflow's charts show ten runs."""
    return _COLOURS[number % len(_COLOURS)]


def spec_place(spec: Path | None, store: Path | None) -> str:
    """What tells a spec from others of its name. It holds when an SQLite store's folder moves."""
    if spec is None:
        return ""
    spec = spec.resolve()
    with suppress(ValueError):  # on another drive
        spec = Path(os.path.relpath(spec, store.parent)) if store else spec
    return spec.as_posix()
