"""Read a test file, or new rows, as the training columns were read."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from knnlab.errors import UserError, count, listing
from knnlab.io.categories import match_levels
from knnlab.io.column import Column
from knnlab.io.frames import NotCells
from knnlab.io.infer import READERS, odd_cell
from knnlab.io.load import load_table
from knnlab.io.table import Table
from knnlab.notices import collecting, notice
from knnlab.plugins.plugin import Step
from knnlab.plugins.registry import Registry


def read_like(
    source: Any,
    registry: Registry,
    loader: Step | None,
    like: Sequence[Column],
    unless_needed: set[str],
) -> tuple[Table, list[Column]]:
    """Load and match a later table. The options `unless_needed` cut rows from the training file,
    so they apply only if this one cannot be read whole."""

    def read(step: Step | None) -> tuple[Table, list[Column]]:
        table = load_table(source, registry, step, like)
        return table, match_columns(table, like)

    cuts = unless_needed & loader.given.keys() if loader else ()
    if loader is None or not cuts:
        return read(loader)
    defaults = {option: loader.plugin.parameters[option].default for option in cuts}
    try:
        with collecting() as notices:
            found = read(replace(loader, options={**loader.options, **defaults}))
    except UserError as error:
        with collecting() as notices:
            try:
                found = read(loader)
            except UserError:
                raise error from None
        # Cutting a header away must not turn matching by name into matching by position.
        if not found[0].named and like[0].name != f"c{like[0].position + 1}":
            raise
    for text in notices:
        notice(text)
    return found


def match_columns(table: Table, like: Sequence[Column]) -> list[Column]:
    """The counterpart in `table` of each training column, under the training column's name."""
    columns, pairs = [], list(zip(like, positions(table, like), strict=True))
    table.rely_on(index for known, index in pairs if known.kind == "number")
    for known, index in pairs:
        try:
            if known.kind == "category":
                column, odd = match_levels(table, index, known), None
            else:
                column, odd = READERS[known.kind](table, index, known)
        except NotCells as error:
            raise error.about(table.name, known.name) from None
        if odd is not None:
            raise odd_cell(table, index, known.kind, odd)
        columns.append(column)
    return columns


def positions(table: Table, like: Sequence[Column]) -> Sequence[int]:
    """Where `table` has each training column."""
    width = len(table.names)
    if not like or (table.named and not _trained_without_names(table, like)):
        return _by_name(table, [column.name for column in like])
    if width == like[0].width:
        return [column.position for column in like]
    if width == len(like):
        return range(width)
    whole = f", or all {like[0].width} of the training table" * (like[0].width > len(like))
    raise UserError(
        f"{table.name} has {count(width, 'column')}, to be matched by position. It needs the "
        f"{len(like)} features ({listing(column.name for column in like)}){whole}."
    )


def _trained_without_names(table: Table, like: Sequence[Column]) -> bool:
    if any(column.name != f"c{column.position + 1}" for column in like):
        return False
    if any(re.fullmatch(r"c\d+", name, re.IGNORECASE) for name in table.names):
        return False
    notice(f"{table.name}: its columns are matched by position, as the training ones had no names.")
    return True


def _by_name(table: Table, names: list[str]) -> list[int]:
    if all(name in table.positions for name in names):
        return [table.positions[name] for name in names]
    found: dict[str, str] = {}
    errors: dict[str, UserError] = {}
    for name in names:
        try:
            own = table.find(name)
            if own != name and (own in names or own in found.values()):
                raise UserError(f"{table.name} has no column {name!r}, only {own!r}.")
            found[name] = own
        except UserError as error:
            errors[name] = error
            if len(errors) > 8:  # each did-you-mean is a search through every name
                break
    if errors:
        (_, first), *others = errors.items()
        more = f" It also lacks {listing(name for name, _ in others)}." if others else ""
        raise UserError(f"{first}{more}")
    return [table.positions[found[name]] for name in names]
