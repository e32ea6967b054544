"""Read a column as numbers, however its locale or its spreadsheet writes them."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.arrays import Array
from knnlab.errors import UserError
from knnlab.io.blanks import without_blanks
from knnlab.io.column import Column, as_number, has_fraction
from knnlab.io.frames import as_text, is_text
from knnlab.io.table import Table
from knnlab.notices import notice

SAMPLE = 1000  # rows that show a table's decimal mark


def _pattern(mark: str, thousands: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{thousands}|(?:[ '’]\d{{3}})+)"
    return rf"^[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$"


NUMBER = {".": _pattern(".", r"(?:,\d{2,3})*,\d{3}"), ",": _pattern(",", r"(?:\.\d{3})+")}
_MONEY = r"[A-Z]{0,2}\p{Sc}|Rs\.?|[Kk]r\.?|CHF|EUR|GBP|USD"
_CURRENCY = rf"^[-+(]?(?P<unit>{_MONEY}) ?[-+(]?[\d.,]"
# Any words after a space are a unit. Without the space, 4G and 11th are labels and 4kg is not.
_JOINED = rf"{_MONEY}|[%円元원]|°[CF]?|[kmc]?(?:m[23]|[gmlsh])|lbs?|oz|mi|ft|in|min|cc|hp|[kKMGT]B"
_UNIT = rf"^[-+(]?[\d.,' ]*\d\)?(?P<unit> ?(?:{_JOINED})| \pL[\pL/ .]*[23]?)$"


def read_numbers(table: Table, index: int, like: Column) -> tuple[Column, Array | None]:
    """`like` with the column's numbers; and, if any cell holds something else, which do.

    The result holds NaN for those cells.
    """
    cells = table.columns[index]
    if isinstance(cells, np.ndarray):
        column, odd = like.with_values(cells.astype(np.float64, copy=False)), None
    elif holds_numbers(cells) or pa.types.is_boolean(cells.type):
        column, odd = like.with_values(_floats(cells)), None
    elif pa.types.is_duration(cells.type):
        seconds = cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
        column, odd = like.with_values(seconds), None
    else:
        column, odd = _from_text(table, as_text(cells), like)
    if like.notation.missing:
        marks = [
            number for word in like.notation.missing if (number := as_number(word)) is not None
        ]
        column = column.with_values(np.where(np.isin(column.values, marks), np.nan, column.values))
    if not table.finite and np.count_nonzero(infinite := np.isinf(column.values)):
        odd = infinite if odd is None else odd | infinite
    return column, odd


def holds_numbers(cells: Any) -> bool:
    """Whether the source itself has typed this column as numbers."""
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)
    return isinstance(cells, np.ndarray) or any(test(cells.type) for test in tests)


def looks_numeric(text: str) -> bool:
    return any(re.match(pattern, text) for pattern in NUMBER.values())


def _floats(cells: Any) -> Array:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _plain(text: Any, mark: str | None) -> Array | None:
    """The values, if all are plainly written. Arrow is slow to fail, so a few rows go first."""
    try:
        for part in (text[:100], text):
            values = _floats(_swap_marks(part) if mark == "," else part)
    except pa.ArrowInvalid:
        return None
    return values


def _swap_marks(text: Any) -> Any:
    """Commas for points and points for commas. On the bytes, it is much quicker than in Arrow."""
    text = pa.concat_arrays(getattr(text, "chunks", [text]) or [text.combine_chunks()])
    *layout, data = text.buffers()
    swapped = pa.py_buffer(bytes(data or b"").translate(bytes.maketrans(b",.", b".,")))
    return pa.Array.from_buffers(text.type, len(text), [*layout, swapped], offset=text.offset)


def _from_text(table: Table, text: Any, like: Column) -> tuple[Column, Array | None]:
    stated = table.options
    mark = stated.decimal or like.notation.decimal or decimal_mark(table)
    values = _plain(text, mark)
    if values is None:
        text = without_blanks(table, text, like.notation.missing)
        values = _plain(text, mark)
    if values is None:
        column, odd = _from_styled(table, text, like, mark)
    else:
        column, odd = like.with_notation(decimal=mark).with_values(values), None
    if odd is None and not stated.decimal and has_fraction(column.values):
        if column.notation.decimal == ",":
            table.guess("the decimal mark is taken to be ','", "decimal")
        elif (
            not column.notation.decimal
            and stated.separator == ";"
            and not _shown_mark(pc.utf8_trim_whitespace(text))
        ):
            raise _ambiguous(table, text, like, column.values % 1 > 0)
    return column, odd


def _from_styled(
    table: Table, text: Any, like: Column, mark: str | None
) -> tuple[Column, Array | None]:
    """Numbers with thousands marks, units or accountants' signs; or not numbers at all."""
    written = pc.unique(text)
    rows = pc.index_in(text, written).to_numpy()
    tidy, unit = _tidy(written, like)
    own = table.options.decimal or _shown_mark(tidy)
    shown = own or mark
    mark = shown or "."
    fits = pc.match_substring_regex(tidy, NUMBER[mark])
    digits = pc.if_else(fits, tidy, None)
    for thousands in " '’,.".replace(mark, ""):
        digits = pc.replace_substring(digits, thousands, "")
    values = _floats(pc.replace_substring(digits, ",", "."))[rows]
    column = like.with_notation(decimal=shown, unit=unit).with_values(values)

    def where(flags: Any) -> Array:
        return np.asarray(np.asarray(flags.fill_null(False))[rows])

    if (odd := where(pc.invert(fits))).any():
        return column, odd
    either = where(pc.match_substring(tidy, ","))
    if not shown and table.options.separator != "," and either.any():
        raise _ambiguous(table, text, like, either)
    # A file that commas separate seldom has decimal commas, so other columns are too weak a sign.
    hearsay = mark == table.options.separator == "," != (own or like.notation.decimal)
    if hearsay and (dotted := where(pc.match_substring(tidy, "."))).any():
        raise _ambiguous(table, text, like, dotted)
    if (styled := where(pc.not_equal(written, digits))).any():
        row = int(styled.argmax())
        notice(
            f"{table.where(row)}: column {like.name!r} is read as numbers: "
            f"{text[row].as_py()!r} is {values[row]:.15g}."
        )
    return column, None


def _ambiguous(table: Table, text: Any, like: Column, rows: Array) -> UserError:
    cell = text[row := int(rows.argmax())].as_py()
    return UserError(
        f"{table.where(row)}: the {'comma' if ',' in cell else 'point'} of {cell!r} in column "
        f"{like.name!r} could mark thousands or decimals. Remove it, or set the loader option "
        "`decimal`."
    )


def _tidy(text: Any, like: Column) -> tuple[Any, str]:
    """Take off the unit that most values share. Rewrite (1), 1- and −1 as -1, and 1,- as 1,00."""
    text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    text = pc.replace_substring_regex(text, r"(\d[.,])[-–—]+(\D*)$", r"\100\2")
    unit = like.notation.unit
    if like.kind != "number":  # still being guessed: a later file may not bring a new unit
        for pattern in (_CURRENCY, _UNIT):
            found = pc.struct_field(pc.extract_regex(text, pattern), 0).drop_null()
            units = pc.value_counts(pc.utf8_trim_whitespace(found))
            counts = np.asarray(units.field("counts"))
            if len(counts) and 2 * counts.max() > max(2, len(text) - text.null_count):
                unit = units.field("values")[int(counts.argmax())].as_py()
    if unit:
        text = pc.replace_substring_regex(text, rf" ?\Q{unit}\E ?", "", max_replacements=1)
    return pc.replace_substring_regex(text, r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", r"-\1\2"), unit


def decimal_mark(table: Table) -> str | None:
    """The mark that the loader stated, or that the table's first rows show."""
    if table.options.decimal:
        return table.options.decimal
    inferred = table.inferred
    if inferred.decimal is None:
        rows = max(20, min(SAMPLE, 20 * SAMPLE // len(table.names)))
        witnesses = table.columns
        if inferred.number_columns is not None:
            witnesses = [table.columns[index] for index in inferred.number_columns]
        heads = [cells[:rows] for cells in witnesses if is_text(cells)]
        parts = [part for head in heads for part in getattr(head, "chunks", [head])]
        text = pa.chunked_array([part.cast(pa.string()) for part in parts], pa.string())
        inferred.decimal = _shown_mark(pc.utf8_trim_whitespace(text.combine_chunks())) or ""
    return inferred.decimal or None


def _shown_mark(text: Any) -> str | None:
    """The mark under which more of `text` is numbers."""
    point, comma = (pc.sum(pc.match_substring_regex(text, p)).as_py() for p in NUMBER.values())
    return None if point == comma else "." if point > comma else ","
