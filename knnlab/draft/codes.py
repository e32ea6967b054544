"""Put numbers that stand for a missing value, such as -200 or 9999, into the loader's options."""

from collections.abc import Sequence
from pathlib import Path

from knnlab.data.screen import is_only_a_code, missing_codes
from knnlab.errors import listing
from knnlab.io.column import Column
from knnlab.io.load import by_suffix
from knnlab.notices import notice
from knnlab.plugins import options
from knnlab.plugins.plugin import Step
from knnlab.plugins.registry import Registry


def with_missing_codes(
    table: Path, registry: Registry, loader: Step | None, columns: Sequence[Column]
) -> Step | None:
    """The loader with such numbers in `missing`; None if there are none, or the user gave that."""
    plugin = loader.plugin if loader else by_suffix(table, registry)
    given = {name: loader.options[name] for name in loader.given} if loader else {}
    if "missing" not in plugin.parameters or "missing" in given:
        return None
    codes = []
    for code, holders in missing_codes(columns).items():
        if is_only_a_code(code, columns):
            codes.append(f"{code:.10g}")
            notice(
                f"{codes[-1]} in {listing(holders)} lies far from all other values, so the spec "
                "lists it in `missing`. Take it out there if it is a real value."
            )
    if not codes:
        return None
    # Stated words replace those that were guessed for categories, so these are listed too.
    words = sorted({word for column in columns for word in column.notation.missing})
    return options.step(registry, "loader", {plugin.name: given | {"missing": [*codes, *words]}})
