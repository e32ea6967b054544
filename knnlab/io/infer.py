"""The one typing step: decide from all its cells what a column holds, and read it as that."""

import math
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
from knnlab.errors import UserError, count, listing
from knnlab.io.blanks import AMONG_NUMBERS
from knnlab.io.categories import labels_of, learn_levels, loose_key, match_levels, read_texts
from knnlab.io.cells import as_text, distinct, is_text, naming_column, without_blanks
from knnlab.io.column import Column, Kind, Notation, as_number, has_fraction
from knnlab.io.dates import holds_dates, is_season, looks_dated, read_dates
from knnlab.io.header import texts
from knnlab.io.numbers import MONEY, holds_numbers, read_numbers
from knnlab.io.numerals import Numerals
from knnlab.io.table import Table
from knnlab.io.vectors import holds_vectors, read_vectors
from knnlab.notices import collecting, notice

_READERS = {"number": read_numbers, "date": read_dates}
# What a failed calculation leaves behind. It is never a category.
_FAILURE = re.compile(r"#[A-Z][A-Z/0]+[!?]|#{3,}|Err:\d+|(?i:[-+]?(inf|infinity|∞))")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# A digit that follows no letter, or only a currency or a month: all numbers and dates have one.
_COULD_BE_VALUE = re.compile(rf"^\s*(?:{MONEY})?[\W_]*\d|(?i:{_MONTHS})\D{{0,12}}\d")
_ERRORS_SHOWN = 5
_FEW_LEVELS = 10
_FEW_SHAPES = 8
_ROWS_FOR_THREADS = 20_000
_SERIAL_DATES = 10_000, 80_000  # a spreadsheet's numbers for the years 1927 to 2119


def type_columns(
    table: Table, names: Sequence[str], types: Mapping[str, Kind] = MappingProxyType({})
) -> list[Column]:
    """The columns called `names`, each of the kind that `types` gives or that its cells show."""
    if not len(table):
        raise UserError(f"{table.name} has no rows, only columns: {listing(table.names, 3)}.")
    kinds = {table.find(name): kind for name, kind in types.items()}

    def typed(name: str) -> tuple[Column | UserError, list[str]]:
        try:
            # The notices are held back, so that threads do not change their order.
            with collecting() as notices, naming_column(table.name, name):
                return _typed(table, name, kinds.get(name)), notices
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
    cells, notation = table.columns[index], known.notation
    plain = known.kind == "number" and not (notation.missing or notation.unit)
    plain = plain and type(cells) is np.ndarray and cells.ndim == 1
    if plain and (table.finite or (len(cells) == 1 and math.isfinite(cells[0]))):
        return known.with_values(cells.astype(np.float64, copy=False))
    with naming_column(table.name, known.name):
        if known.kind == "category":
            return match_levels(table, index, known)
        if known.kind == "text":
            return read_texts(table, index, known.name)
        if known.kind == "vector":
            return read_vectors(table, index, known.name, known.values.shape[1])
        column, odd = _READERS[known.kind](table, index, known)
    if odd is not None:
        raise _odd_cell(table, index, known.kind, odd)
    return column


def _typed(table: Table, name: str, stated: Kind | None) -> Column:
    index = table.positions[name]
    cells = table.columns[index]
    if stated == "text":
        return read_texts(table, index, name)
    if stated == "vector" or (not stated and holds_vectors(cells)):
        return read_vectors(table, index, name)
    notation = Notation(tuple(table.options.missing or ()))
    untyped = Column(name, "category", None, notation=notation)
    labels = labels_of(cells) if not stated and starts_with_words(cells) else None
    only_words = labels and _only_words(table, labels[0])
    for kind in () if only_words else _candidates(table, cells, stated):
        column, odd = _READERS[kind](table, index, untyped)
        if odd is None:
            if stated or kind == "date" or not _are_codes(table, cells, column):
                return replace(column, kind=kind)
        elif stated or not is_text(cells):
            raise _odd_cell(table, index, kind, odd)
        else:
            _check_mixture(table, index, kind, column, odd)
    column = learn_levels(table, index, untyped, labels or labels_of(cells))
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
    elif is_text(cells):
        yield "number"
        written = without_blanks(pc.unique(as_text(cells)), table.options.missing or ()).drop_null()
        some = texts(written.take(np.arange(0, len(written), len(written) // 50 + 1)))
        if 2 * sum(map(looks_dated, some)) >= len(some) and not all(map(is_season, some)):
            yield "date"


def starts_with_words(cells: Any) -> bool:
    """Whether the first hundred cells are text that could be no number or date."""
    if not is_text(cells) or isinstance(cells, Numerals):
        return False
    return not any(_COULD_BE_VALUE.search(cell.as_py() or "") for cell in cells[:100])


def _only_words(table: Table, labels: list[str]) -> bool:
    """A quick way past the readers, for text that has something in it but no number or date."""
    stated = table.options.missing
    blanks = AMONG_NUMBERS if stated is None else {"", *map(str.lower, stated)}
    words = [label for label in labels if label.lower() not in blanks]
    return bool(words) and not any(map(_COULD_BE_VALUE.search, words))


def _are_codes(table: Table, cells: Any, column: Column) -> bool:
    """Whether whole numbers would lose something as numbers: leading zeros, or last digits."""
    if has_fraction(column.values):
        return False
    sign = _leading_zeros(cells) or _lost_digits(cells, column.values)
    if sign:
        notice(
            f"{table.name}: column {column.name!r} holds {sign}, so it is a category. "
            f"{_override(column.name, 'number')}"
        )
    return bool(sign)


def _leading_zeros(cells: Any) -> str | None:
    if not is_text(cells):
        return None
    text = as_text(cells)
    early = pc.utf8_ltrim_whitespace(text.filter(pc.less(text, "1")))  # zeros, signs and padding
    written = texts(pc.unique(early.filter(pc.starts_with(early, "0"))))
    codes = [code for code in written if re.fullmatch(r"0[0-9]+", code)]
    return f"codes with leading zeros, such as {min(codes)!r}" if codes else None


def _lost_digits(cells: Any, values: Array) -> str | None:
    long = (values >= 2**53) | (values <= -(2**53))  # from there on, float64 skips whole numbers
    if not long.any():
        return None
    codes = set(distinct(as_text(cells).filter(long))[0])
    whole = all(code.lstrip("-").isdecimal() for code in codes)
    if not whole or len(codes) == len(np.unique(values[long])):
        return None
    return f"codes too long to be told apart as numbers, such as {min(codes)!r}"


def _check_mixture(table: Table, index: int, kind: Kind, column: Column, odd: Array) -> None:
    """Tell measurements with some bad cells (an error) from labels such as 1, 2 and 3+."""
    good = column.values[np.isfinite(column.values)]
    if not len(good):
        return
    words = set(distinct(as_text(table.columns[index]).filter(odd))[0])
    different, bad = len(np.unique(good)), int(odd.sum())
    precise = kind == "date" or has_fraction(good)
    many = different > _FEW_LEVELS
    strays = len(good) > bad and (bad == 1 or 20 * bad <= len(good))
    few_words = len(words) < different and len(words) <= max(3, different / 10)
    if (
        strays
        or ((precise or many) and few_words)
        or (many and precise and len(good) > bad)
        or (many and _are_quantities(words))
        or all(map(_FAILURE.fullmatch, words))
    ):
        remedy = (
            "; or list it in the loader option `missing`; or, if these are labels, "
            f"set `data.types: {{{column.name}: category}}`"
        )
        raise _odd_cell(table, index, kind, odd, remedy)
    if len(good) >= bad or different > len(words):
        notice(
            f"{table.name}: column {column.name!r} mixes {kind}s with text such as "
            f"{listing(sorted(words), 2)}, so it is a category. {_override(column.name, kind)}"
        )


def _are_quantities(words: set[str]) -> bool:
    """Whether the words are numbers in a few shapes, as `<12`, `3 - 8`, `ca. 5` and `250 g` are."""
    shapes = {re.sub(r"\d[\d.,]*", "0", word) for word in words}
    codes = any(re.search(r"[^\W\d_]-?0|0[A-Z]$", shape) for shape in shapes)  # A17, C-4, 12B
    return len(shapes) <= _FEW_SHAPES and not codes


def _odd_cell(table: Table, index: int, kind: str, odd: Array, remedy: str = "") -> UserError:
    """The error for the first of the `odd` cells, which are not of their column's `kind`."""
    row, others = int(odd.argmax()), int(odd.sum()) - 1
    cell = (as_text(table.columns[index][row : row + 1])[0].as_py() or "").strip()[:60]
    more = f" (nor {'is' if others == 1 else 'are'} {count(others, 'more cell')})" if others else ""
    fault = f"{table.where(row)}: {cell!r} in column {table.names[index]!r} is not a {kind}{more}."
    number = as_number(cell) or 0
    if kind == "date" and _SERIAL_DATES[0] < number < _SERIAL_DATES[1]:
        day = np.datetime64("1899-12-30") + np.timedelta64(int(number), "D")
        return UserError(
            f"{fault} It may be a spreadsheet's serial number for {day}: "
            "format the cells as dates, and save the file again."
        )
    return UserError(f"{fault} Correct it or leave the cell empty{remedy}.")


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
