"""Read a column as categories: a training column's own levels, or a later one against those."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.arrays import Array
from knnlab.errors import count, listing
from knnlab.io.blanks import ALWAYS, AMONG_NUMBERS
from knnlab.io.cells import as_text, distinct, is_arrow, is_text, naming_column, without_blanks
from knnlab.io.column import Column, as_number, sort_levels
from knnlab.io.numbers import looks_numeric
from knnlab.io.numerals import unparsed
from knnlab.io.table import Table, name_key
from knnlab.notices import notice

Labels = tuple[list[str], Array]

_DOUBTFUL = frozenset({"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null"})


def learn_levels(table: Table, index: int, column: Column, labels: Labels) -> Column:
    """`column` as a category, with the levels that its cells hold, as they are written."""
    written, rows = labels
    if declared := _declared(table.columns[index]):
        column = replace(column, levels=declared, ordered=True)
    else:
        blanks = _blanks(table, column.name, written)
        levels = sort_levels(set(written) - {"", *blanks})
        if table.options.missing is None and (kept := _DOUBTFUL.intersection(levels)):
            table.guess(
                f"{listing(sorted(kept))} is a category in column {column.name!r}", "missing"
            )
        missing = tuple(sorted({*column.notation.missing, *blanks}))
        column = replace(column, levels=levels).with_notation(missing=missing)
    return column.with_values(_coded(written, _codes(column.levels))[rows])


def match_levels(table: Table, index: int, known: Column) -> Column:
    """The cells as codes of a `known` column. Levels that it has not seen follow its own."""
    written, rows = labels_of(table.columns[index])
    codes = _codes(tuple(known.levels))
    if new := {word for word in written if word and word not in codes}:
        new -= {*known.notation.missing, *_blanks(table, known.name, new)}
        near = _near_misses(table, index, known, new)
        unseen = sort_levels(new - near.keys())
        codes = codes | near | {word: code for code, word in enumerate(unseen, len(codes))}
        known = replace(known, levels=(*known.levels, *unseen))
    return known.with_values(_coded(written, codes)[rows])


def read_texts(table: Table, index: int, name: str) -> Column:
    """A text column. Its levels are its own different texts, sorted, whatever training held."""
    written, rows = distinct(as_text(table.columns[index]))
    levels = tuple(sorted(set(written) - {"", *(table.options.missing or ())}))
    codes = {level: code for code, level in enumerate(levels)}
    return Column(name, "text", _coded(written, codes)[rows], levels)


def read_ids(table: Table, index: int, name: str) -> Column:
    """The names of the rows: integers where the source typed them so, and otherwise text."""
    cells = table.columns[index]
    if is_arrow(cells, pa.types.is_integer) and not cells.null_count:
        cells = np.asarray(cells)
    if isinstance(cells, np.ndarray) and cells.ndim == 1 and cells.dtype.kind in "iu":
        return Column(name, "number", np.array(cells))
    with naming_column(table.name, name):
        return read_texts(table, index, name)


def _coded(words: list[str], codes: dict[str, int]) -> Array:
    return np.array([codes.get(word, -1) for word in words], np.int32)


def labels_of(cells: Any) -> Labels:
    """The different labels of a column, and each row's index among them."""
    written, rows = distinct(as_text(cells))
    # Differences that nobody can see: how an accent is stored, no-break spaces, padding with NULs.
    plain = (unicodedata.normalize("NFC", word).replace("\xa0", " ") for word in written)
    return [word.rstrip("\0 ") for word in plain], rows


@lru_cache(maxsize=1024)
def _codes(levels: tuple[str, ...]) -> dict[str, int]:
    return {level: code for code, level in enumerate(levels)}


def _declared(cells: Any) -> tuple[str, ...]:
    """The levels of a column whose type declares their order."""
    if not is_arrow(cells, pa.types.is_dictionary) or not cells.type.ordered:
        return ()
    parts = getattr(cells, "chunks", [cells])
    return tuple({word: None for part in parts for word in labels_of(part.dictionary)[0] if word})


def _blanks(table: Table, name: str, words: Iterable[str]) -> list[str]:
    """Which of a category's `words` mean a missing value."""
    if table.options.missing is not None:
        return [word for word in words if word in table.options.missing]
    blanks = sorted(
        word
        for word in set(words)
        if word and word.lower() in AMONG_NUMBERS
        if word.lower() in ALWAYS or _among_numbers(table, word)
    )
    if blanks:
        table.guess(f"{listing(blanks)} means a missing value in column {name!r}", "missing")
    return blanks


def _among_numbers(table: Table, word: str) -> bool:
    """Whether some column of numbers holds `word`, which shows what this file means by it."""

    def shows(cells: Any) -> bool:
        cells = as_text(cells) if word.lower() == "nan" else unparsed(cells)  # NaN is parsed too
        found = pc.equal(pc.utf8_trim_whitespace(cells), word)
        if not pc.any(found).as_py():
            return False
        others = pc.unique(without_blanks(cells).drop_null())[:100].to_pylist()
        return bool(others) and all(map(looks_numeric, others))

    means_missing = table.inferred.means_missing
    if word not in means_missing:
        means_missing[word] = any(map(shows, filter(is_text, table.columns)))
    return means_missing[word]


def spelling_key(level: str) -> object:
    """What near misses share: `Adelie` and `adelie`; `1`, `01`, `1.0` and `True`."""
    level = name_key(level)
    level = {"true": "1", "false": "0"}.get(level, level)
    number = as_number(level)
    if number is None or abs(number) >= 2**53:  # long codes would round to one value
        return level
    return number


def loose_key(level: str) -> object:
    """What labels share that may be one typing slip: `>50K` and `> 50K.`"""
    return spelling_key(re.sub(r"""[\s_'"]+|[.,;:!]+$""", "", level))


def _near_misses(table: Table, index: int, column: Column, words: set[str]) -> dict[str, int]:
    """The code of each word that resembles exactly one known level."""
    known: dict[object, list[int]] = {}
    for code, level in enumerate(column.levels):
        known.setdefault(spelling_key(level), []).append(code)
    alike = {word: known.get(spelling_key(word), []) for word in sorted(words)}
    near = {word: codes[0] for word, codes in alike.items() if len(codes) == 1}
    if near and is_text(table.columns[index]):  # a typed number or truth value has no spelling
        pairs = [f"{word!r} as {column.levels[code]!r}" for word, code in near.items()]
        rest = f" and {count(len(pairs) - 5, 'other')} likewise" if len(pairs) > 5 else ""
        notice(f"{table.name}: in column {column.name!r}, read {', '.join(pairs[:5])}{rest}.")
    return near
