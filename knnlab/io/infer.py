"""The one typing step: decide, from all its cells, whether a column is numbers, dates or labels."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.arrays import Array
from knnlab.errors import UserError, listing
from knnlab.io.blanks import without_blanks
from knnlab.io.categories import learn_levels, loose_key, match_levels, read_texts
from knnlab.io.column import Column, Kind, Notation, has_fraction
from knnlab.io.dates import holds_dates, is_season, looks_dated, read_dates
from knnlab.io.frames import as_text, distinct, is_text, naming_column
from knnlab.io.numbers import holds_numbers, read_numbers
from knnlab.io.table import Table
from knnlab.notices import collecting, notice

READERS = {"number": read_numbers, "date": read_dates}
# What a failed calculation leaves behind. It is never a category.
_FAILURE = re.compile(r"#[A-Z][A-Z/0]+[!?]|#{3,}|Err:\d+|(?i:[-+]?(inf|infinity|∞))")
_DIGIT = r"[0-9\x{ff10}-\x{ff19}]"  # full-width ones too
_ERRORS_SHOWN = 5
_FEW_LEVELS = 10
_ROWS_FOR_THREADS = 20_000


def type_columns(
    table: Table, names: Sequence[str], types: Mapping[str, Kind] = MappingProxyType({})
) -> list[Column]:
    """The columns called `names`, each of the kind that `types` gives or that its cells show."""
    if not len(table):
        raise UserError(f"{table.name} has no rows, only columns: {listing(table.names, 3)}.")
    kinds = {table.find(name): kind for name, kind in types.items()}
    notation = Notation(tuple(table.options.missing or ()))

    def typed(name: str) -> tuple[Column | UserError, list[str]]:
        column = Column(name, "category", np.empty(0), notation=notation)
        try:
            # The notices are held back, so that threads do not change their order.
            with collecting() as notices, naming_column(table, name):
                return _typed(table, table.positions[name], column, kinds.get(name)), notices
        except UserError as error:
            return error, []

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        each = pool.map if len(table) > _ROWS_FOR_THREADS else map
        results = list(each(typed, [table.find(name) for name in names]))
    for text in dict.fromkeys(text for _, notices in results for text in notices):
        notice(text)
    if errors := [str(found) for found, _ in results if isinstance(found, UserError)]:
        raise UserError("\n".join(errors[:_ERRORS_SHOWN]))
    return [found for found, _ in results if isinstance(found, Column)]


def read_known(table: Table, index: int, known: Column) -> Column:
    """A column of a later table, read as the `known` training column was."""
    if known.kind == "number" and table.finite and not known.notation.missing:
        return known.with_values(table.columns[index].astype(np.float64, copy=False))
    with naming_column(table, known.name):
        if known.kind == "category":
            return match_levels(table, index, known)
        if known.kind == "text":
            return read_texts(table, index, known.name)
        column, odd = READERS[known.kind](table, index, known)
    if odd is not None:
        raise odd_cell(table, index, known.kind, odd)
    return column


def odd_cell(table: Table, index: int, kind: str, odd: Array, remedy: str = "") -> UserError:
    """The error for the first of the `odd` cells, which are not of their column's `kind`."""
    row, others = int(odd.argmax()), int(odd.sum()) - 1
    cell = (as_text(table.columns[index][row : row + 1])[0].as_py() or "").strip()[:60]
    more = f" (nor are {others:,} more cells)" if others > 1 else " (nor is one more)" * others
    return UserError(
        f"{table.where(row)}: {cell!r} in column {table.names[index]!r} is not a {kind}{more}. "
        f"Correct it or leave the cell empty{remedy}."
    )


def _typed(table: Table, index: int, blank: Column, stated: Kind | None) -> Column:
    cells = table.columns[index]
    if stated == "text":
        return read_texts(table, index, blank.name)
    for kind in _candidates(table, cells, stated):
        column, odd = READERS[kind](table, index, blank)
        if odd is None:
            if stated or kind == "date" or not _zero_padded(table, cells, column):
                return replace(column, kind=kind)
        elif stated or not is_text(cells):
            raise odd_cell(table, index, kind, odd)
        else:
            _check_mixture(table, index, kind, column, odd)
    column = learn_levels(table, index, blank)
    if not column.ordered:
        _notice_twins(table, column)
    return column


def _candidates(table: Table, cells: Any, stated: Kind | None) -> Iterator[Kind]:
    """The kinds worth trying, before falling back on a category."""
    if stated:
        yield from [] if stated == "category" else [stated]
    elif holds_numbers(cells) or pa.types.is_null(cells.type) or pa.types.is_duration(cells.type):
        yield "number"
    elif holds_dates(cells):
        yield "date"
    elif is_text(cells) and not _only_words(table, cells):
        yield "number"
        written = without_blanks(table, pc.unique(cells)).drop_null()
        some = written.take(np.arange(0, len(written), len(written) // 50 + 1)).to_pylist()
        if 2 * sum(map(looks_dated, some)) >= len(some) and not all(map(is_season, some)):
            yield "date"


def _only_words(table: Table, cells: Any) -> bool:
    """A quick way past the readers, for text that has something in it but no digit."""
    if pc.any(pc.match_substring_regex(cells[:100], _DIGIT)).as_py():
        return False
    words = without_blanks(table, pc.unique(cells), usual=table.options.missing is None)
    return pc.any(pc.match_substring_regex(words, _DIGIT)).as_py() is False


def _zero_padded(table: Table, cells: Any, column: Column) -> bool:
    """Whether whole numbers are written as codes are: 007, 02134."""
    if not is_text(cells) or has_fraction(column.values):
        return False
    trimmed = pc.ascii_ltrim_whitespace(cells)
    codes = pc.unique(trimmed.filter(pc.starts_with(trimmed, "0")))
    codes = codes.filter(pc.match_substring_regex(codes, r"^0\d+\s*$"))
    if not len(codes):
        return False
    notice(
        f"{table.name}: column {column.name!r} holds codes with leading zeros, such as "
        f"{pc.min(codes).as_py()!r}, so it is a category. {_override(column.name, 'number')}"
    )
    return True


def _check_mixture(table: Table, index: int, kind: Kind, column: Column, odd: Array) -> None:
    """Tell measurements with a few bad cells (an error) from labels such as 1, 2 and 3+."""
    good = column.values[np.isfinite(column.values)]
    if not len(good):
        return
    words = set(distinct(table.columns[index].filter(odd))[0])
    different, bad = len(np.unique(good)), int(odd.sum())
    measured = kind == "date" or different > _FEW_LEVELS or has_fraction(good)
    strays = len(good) > bad and (bad == 1 or 20 * bad <= len(good))
    few_words = len(words) < different and len(words) <= max(3, different / 10)
    if strays or (measured and few_words) or all(map(_FAILURE.fullmatch, words)):
        remedy = (
            "; or list it in the loader option `missing`; or, if these are labels, "
            f"set `data.types: {{{column.name}: category}}`"
        )
        raise odd_cell(table, index, kind, odd, remedy)
    if len(good) >= bad or different > len(words):
        notice(
            f"{table.name}: column {column.name!r} mixes {kind}s with text such as "
            f"{listing(sorted(words), 2)}, so it is a category. {_override(column.name, kind)}"
        )


def _notice_twins(table: Table, column: Column) -> None:
    """`hid` and `hId` may be two vowels, or one typing slip."""
    seen: dict[object, str] = {}
    pairs = ((seen.setdefault(loose_key(level), level), level) for level in column.levels)
    if twins := [f"{first}/{level}" for first, level in pairs if first != level]:
        notice(
            f"{table.name}: {listing(twins)} in column {column.name!r} are spelt almost alike, but "
            "stay two categories. Where they mean the same, mend the table."
        )


def _override(name: str, kind: str) -> str:
    return f"`data.types: {{{name}: {kind}}}` overrides that."
