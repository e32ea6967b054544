"""Read a column as numbers, however its locale or its spreadsheet writes them."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.arrays import Array
from knnlab.errors import UserError
from knnlab.io.cells import as_text, is_arrow, is_text, without_blanks
from knnlab.io.column import Column, has_fraction
from knnlab.io.numerals import Numerals
from knnlab.io.table import Table
from knnlab.notices import notice

_SAMPLE = 1000  # rows that show a table's decimal mark
_MANY_VALUES, _FEW_UNITS = 20, 5  # so many values in so few units are measurements, not labels


def _pattern(mark: str, thousands: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{thousands}|(?:[ '’]\d{{3}})+)"
    return rf"^[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$"


# By decimal mark. Python's and Arrow's regular expressions both read these.
NUMBER = {".": _pattern(".", r"(?:,\d{2,3})*,\d{3}"), ",": _pattern(",", r"(?:\.\d{3})+")}
_EITHER = re.compile("|".join(NUMBER.values()))
_SIGNS = "$\xa2-\xa5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20c1\uff04\uffe0-\uffe6"  # of currencies
MONEY = rf"[A-Z]{{0,2}}[{_SIGNS}]|Rs\.?|[Kk]r\.?|CHF|EUR|GBP|USD"
_CURRENCY = rf"^[-+(]?(?P<unit>{MONEY}) ?[-+(]?[\d.,]"
# Any words after a space are a unit. Without the space, 4G and 11th are labels and 4kg is not.
_JOINED = rf"{MONEY}|[%円元원]|°[CF]?|[kmc]?(?:m[23]|[gmlsh])|lbs?|oz|mi|ft|in|min|cc|hp|[kKMGT]B"
_UNIT = rf"^[-+(]?[\d.,' ]*\d\)?(?P<unit> ?(?:{_JOINED})| \pL[\pL/ .]*[23]?)$"


def read_numbers(table: Table, index: int, column: Column) -> tuple[Column, Array | None]:
    """`column` with the cells as numbers; and, if any hold something else, which do.

    The values are NaN for those cells.
    """
    cells, odd = table.columns[index], None
    if holds_numbers(cells) or is_arrow(cells, pa.types.is_boolean):
        column = column.with_values(_floats(cells))
    elif is_arrow(cells, pa.types.is_duration):
        column = column.with_values(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    else:
        column, odd = _from_text(table, cells, column)
    if codes := _missing_codes(column):
        column = column.with_values(np.where(np.isin(column.values, codes), np.nan, column.values))
    if np.count_nonzero(infinite := np.isinf(column.values)):
        odd = infinite if odd is None else odd | infinite
    if odd is None and column.notation.whole_percent:
        _check_percentages(table, cells, column)
    return column, odd


def holds_numbers(cells: Any) -> bool:
    """Whether the source itself has typed this column as numbers."""
    if isinstance(cells, np.ndarray):
        return cells.ndim == 1
    return is_arrow(cells, pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)


def looks_numeric(text: str) -> bool:
    return bool(_EITHER.match(text))


def _missing_codes(column: Column) -> list[float]:
    """The numbers, such as -999 or inf, among the words that mean a missing value."""
    codes = []
    for word in column.notation.missing:
        with suppress(ValueError):
            codes.append(float(word.replace(column.notation.decimal or ".", ".")))
    return codes


def _floats(cells: Any) -> Array:
    if isinstance(cells, np.ndarray):
        return cells.astype(np.float64, copy=False)
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def plain_numbers(text: Any, mark: str | None) -> Array | None:
    """The values, if all are plainly written. Arrow is slow to fail, so a few rows go first."""
    try:
        for part in (text[:100], text) if len(text) > 100 else (text,):
            values = _floats(_swap_marks(part) if mark == "," else part)
    except pa.ArrowInvalid:
        return None
    return values


def _swap_marks(text: Any) -> Any:
    """Commas for points and points for commas. On the bytes, it is much quicker than in Arrow."""
    text = pa.concat_arrays(getattr(text, "chunks", [text]) or [text.combine_chunks()])
    *layout, data = text.buffers()
    codes = np.frombuffer(data or b"", np.uint8)
    differing_bit = np.uint8(ord(",") ^ ord("."))
    is_mark = (codes | differing_bit) == ord(".")
    swapped = pa.py_buffer(codes ^ (is_mark.view(np.uint8) * differing_bit))
    return pa.Array.from_buffers(text.type, len(text), [*layout, swapped], offset=text.offset)


def _from_text(table: Table, cells: Any, column: Column) -> tuple[Column, Array | None]:
    mark = table.options.decimal or column.notation.decimal or decimal_mark(table)
    blanks = table.missing_words(column)
    if (values := _unstyled(cells, mark, blanks)) is None:
        column, odd = _from_styled(table, without_blanks(as_text(cells), blanks), column, mark)
    else:
        column = column if mark == column.notation.decimal else column.with_notation(decimal=mark)
        column, odd = column.with_values(values), None
    if odd is None and not table.options.decimal and has_fraction(column.values):
        mark = column.notation.decimal
        if mark == ",":
            table.guess("the decimal mark is taken to be ','", "decimal")
        elif not mark and table.options.separator == ";" and not _evident_mark(as_text(cells)):
            raise _ambiguous(table, as_text(cells), column, column.values % 1 > 0)
    return column, odd


def _unstyled(cells: Any, mark: str | None, blanks: tuple[str, ...]) -> Array | None:
    """The values, if all are plainly written or missing."""
    if isinstance(cells, Numerals) and cells.decimal == (mark or "."):
        parts = [_unstyled(c, mark, blanks) if is_text(c) else _floats(c) for c in cells.chunks]
        read = [values for values in parts if values is not None]
        return np.concatenate(read) if len(read) == len(parts) else None
    text = as_text(cells)
    values = plain_numbers(text, mark)
    return plain_numbers(without_blanks(text, blanks), mark) if values is None else values


def _from_styled(
    table: Table, text: Any, column: Column, table_mark: str | None
) -> tuple[Column, Array | None]:
    """Numbers with thousands marks, units or accountants' signs; or not numbers at all."""
    written = pc.unique(text)
    rows = pc.index_in(text, written).to_numpy()

    def per_row(flags: Any) -> Array:
        return np.asarray(np.asarray(flags.fill_null(False))[rows])

    normal = _normalised(written)
    guessing = column.kind != "number"  # a later table may not bring a new unit
    trained = column.notation
    unit = _usual_unit(normal) if guessing else trained.unit
    bare = _without_unit(normal, unit)
    own_mark = table.options.decimal or _evident_mark(bare)
    mark = own_mark or table_mark
    digits = _digits(bare, mark or ".")
    values = _floats(pc.replace_substring(digits, ",", "."))[rows]
    column = column.with_notation(decimal=mark, unit=unit)
    if unit == "%":
        signed = per_row(pc.match_substring(normal, "%"))
        if trained.percent_as_fraction:
            values[signed] /= 100
        elif guessing:
            column = column.with_notation(whole_percent=not _is_share(values[signed]).any())
    column = column.with_values(values)

    if (odd := per_row(pc.and_(bare.is_valid(), digits.is_null()))).any():
        return column, odd
    separator = table.options.separator
    if not mark and separator != "," and (commas := per_row(pc.match_substring(bare, ","))).any():
        raise _ambiguous(table, text, column, commas)
    # A file that commas separate seldom has decimal commas, so other columns are too weak a sign.
    weakly_shown = mark == separator == "," and (own_mark or trained.decimal) != ","
    if weakly_shown and (points := per_row(pc.match_substring(bare, "."))).any():
        raise _ambiguous(table, text, column, points)
    if not table.first_row and (styled := per_row(pc.not_equal(written, digits))).any():
        row = int(styled.argmax())
        notice(
            f"{table.where(row)}: column {column.name!r} is read as numbers: "
            f"{text[row].as_py()!r} is {values[row]:.15g}."
        )
    return column, None


def _normalised(text: Any) -> Any:
    """With ordinary digits, spaces and minus signs, and `1,00` for `1,-`."""
    text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    return pc.replace_substring_regex(text, r"(\d[.,])[-–—]+(\D*)$", r"\100\2")


def _usual_unit(written: Any) -> str:
    """The unit that most of a column's different values share, or the commonest of a few."""
    present, unit = len(written) - written.null_count, ""
    for pattern in (_CURRENCY, _UNIT):
        found = pc.extract_regex(written, pattern).drop_null().field("unit")
        units = pc.value_counts(pc.utf8_trim_whitespace(found))
        counts = np.asarray(units.field("counts"))
        mixed = len(found) > _MANY_VALUES and len(counts) <= _FEW_UNITS
        if 2 * (len(found) if mixed else counts.max(initial=0)) > max(2, present):
            unit = units.field("values")[int(counts.argmax())].as_py()
    return unit


def _without_unit(text: Any, unit: str) -> Any:
    """Take off the unit, and write the accountant's (1) and 1- as -1."""
    if unit:
        text = pc.replace_substring_regex(text, rf" ?\Q{unit}\E ?", "", max_replacements=1)
    return pc.replace_substring_regex(text, r"^\(([\d.,' ]+)\)$|^([\d.,' ]+)-$", r"-\1\2")


def _digits(text: Any, mark: str) -> Any:
    """Numbers without their thousands marks, and null for anything else."""
    digits = pc.if_else(pc.match_substring_regex(text, NUMBER[mark]), text, None)
    for thousands in " '’,.".replace(mark, ""):
        digits = pc.replace_substring(digits, thousands, "")
    return digits


def _is_share(values: Array) -> Array:
    return np.asarray((values != 0) & (np.abs(values) < 1))


def _check_percentages(table: Table, cells: Any, column: Column) -> None:
    """A spreadsheet shows 0.4 as 40%, so such a cell among percentages could mean either."""
    bare = np.array(column.values)
    if is_text(cells):
        signed = pc.match_substring_regex(as_text(cells), "[%％]")  # noqa: RUF001
        bare[np.asarray(signed.fill_null(False))] = np.nan
    if (shares := _is_share(bare)).any() and not (np.abs(bare) > 1).any():
        row = int(shares.argmax())
        raise UserError(
            f"{table.where(row)}: {bare[row]:g} in column {column.name!r}, which holds "
            f"percentages, could be {bare[row]:g}% or {100 * bare[row]:g}%. Write it with its %."
        )


def _ambiguous(table: Table, text: Any, column: Column, rows: Array) -> UserError:
    row = int(rows.argmax())
    cell = text[row].as_py().strip()
    return UserError(
        f"{table.where(row)}: the {'comma' if ',' in cell else 'point'} of {cell!r} in column "
        f"{column.name!r} could mark thousands or decimals. Remove it, or set the loader option "
        "`decimal`."
    )


def decimal_mark(table: Table) -> str | None:
    """The decimal mark that the table's first rows show."""
    inferred = table.inferred
    if inferred.decimal is None:
        rows = max(20, min(_SAMPLE, 20 * _SAMPLE // len(table.names)))
        columns = table.columns
        if inferred.number_columns is not None:
            columns = [columns[index] for index in inferred.number_columns]
        heads = [as_text(cells[:rows]) for cells in columns if is_text(cells)]
        chunks = [chunk for head in heads for chunk in getattr(head, "chunks", [head])]
        text = pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks], pa.string())
        inferred.decimal = _evident_mark(text) or ""
    return inferred.decimal or None


def _evident_mark(text: Any) -> str | None:
    """The decimal mark under which more of `text` is numbers."""
    text = pc.utf8_trim_whitespace(text)
    point, comma = (pc.sum(pc.match_substring_regex(text, p)).as_py() for p in NUMBER.values())
    if point == comma:
        return None
    return "." if point > comma else ","
