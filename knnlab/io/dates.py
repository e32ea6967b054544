"""Read a column as dates: days since 1970, with the time of day as their fraction."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knnlab.arrays import Array
from knnlab.errors import UserError
from knnlab.io.cells import as_text, distinct, is_arrow, is_period, without_blanks
from knnlab.io.column import Column
from knnlab.io.table import Table
from knnlab.notices import notice

USUAL_FIRST_YEAR = 1969  # two digits stand for 1969 to 2068, unless a column shows otherwise
_FAR_FUTURE = 2040
_EPOCH = datetime(1970, 1, 1)
_ORDERS = {"day_first": "%d %m %Y", "month_first": "%m %d %Y"}
_EITHER_ORDER = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)"
_VERSION = re.compile(r"\d[-.]\d+[-.]\d\d|\d+[-.]\d[-.]\d\d")  # 1.2.10 is no date
_WEEKDAY, _DAY = r"(?:[a-z]+,? )?", r"(\d\d?)(?:st|nd|rd|th|\.)?"
_MONTH, _YEAR = r"([a-z]{3,9})\.?", r"(\d{4}|\d\d)"
# The shapes in which a day is written, each with the format of its groups. %B takes Dec too.
_SHAPES = {
    re.compile(shape, re.IGNORECASE | re.ASCII): form
    for shape, form in {
        r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)": "%Y %m %d",
        r"((?:19|20)\d\d)-(\d\d)": "%Y %m",
        _EITHER_ORDER: "",
        rf"{_WEEKDAY}{_DAY}[- /]?{_MONTH}[- /,]*{_YEAR}": "%d %B %Y",
        rf"{_WEEKDAY}{_MONTH}[- /]{_DAY}[- /,]+{_YEAR}": "%B %d %Y",
        rf"{_MONTH}[- ]((?:19|20)\d\d)": "%B %Y",
    }.items()
}
_TIME = (
    r"(?i)(?:T|,? +)(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)?)"
    r" ?(?:Z|UTC|GMT)?(?P<zone>[-+]\d\d(?::?\d\d)?|)$"
)


def holds_dates(cells: Any) -> bool:
    """Whether the source itself has typed this column as dates."""
    return is_arrow(cells, pa.types.is_timestamp, pa.types.is_date, is_period)


def looks_dated(text: str) -> bool:
    parts, form = _parts(re.sub(_TIME, "", text))
    return any(not np.isnan(_day(parts, form or f, USUAL_FIRST_YEAR)) for f in _ORDERS.values())


def is_season(text: str) -> bool:
    """2007-08 may be August, but not where 2008-09 and 2009-10 are all that is beside it."""
    found = re.fullmatch(r"\d\d(\d\d)-(\d\d)", text)
    return bool(found and int(found[2]) == (int(found[1]) + 1) % 100)


def read_dates(table: Table, index: int, column: Column) -> tuple[Column, Array | None]:
    """`column` with the cells as dates; and, if any hold something else, which do."""
    cells = table.columns[index]
    if not holds_dates(cells):
        text = without_blanks(as_text(cells), table.missing_words(column))
        if (cells := _as_iso(text)) is None:
            return _from_text(table, text, column)
    if is_period(cells.type):
        cells = pa.array(cells.to_pandas().dt.to_timestamp())
    return _with_days(column, _days(cells.to_numpy(zero_copy_only=False))), None


def _as_iso(text: Any) -> Any:
    """Timestamps, if all the cells are written as ISO 8601 has it; else None."""
    for kind in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            text[:100].cast(kind)  # Arrow is slow to fail on a whole column
            return text.cast(kind)
    return None


def _days(moments: Array) -> Array:
    since = moments.astype("datetime64[us]") - np.datetime64(0, "us")
    return np.asarray(since / np.timedelta64(1, "D"))


def _with_days(column: Column, days: Array) -> Column:
    """A training column also settles the century of a later table's two-digit years."""
    if column.notation.first_year is None and len(known := days[~np.isnan(days)]):
        years = np.floor(1970 + (known + 1) / 365.2425)
        column = column.with_notation(first_year=_century_around(years))
    return column.with_values(days)


def _from_text(table: Table, text: Any, column: Column) -> tuple[Column, Array | None]:
    written, rows = distinct(pc.replace_substring_regex(text, _TIME, ""))
    shapes = [_parts(day) for day in written]
    short_years = {int(p[-1]) for p, form in shapes if p and _has_short_year(p, form)}
    first_year = column.notation.first_year or _century_of(short_years)
    readings = {
        order: np.array([_day(parts, form or usual, first_year) for parts, form in shapes])[rows]
        for order, usual in _ORDERS.items()
    }
    unordered = [day for day, (p, form) in zip(written, shapes, strict=True) if p and not form]
    order = table.options.dates or _evident_order(readings) or column.notation.dates
    if not order and unordered and all("." in day for day in unordered):
        order = "day_first"  # nobody writes 12.31.2024
    days = readings[order or "day_first"]
    odd = np.isnan(days) & np.asarray(text.is_valid())
    if not odd.all():
        days = days + _times_of_day(text)
        odd = np.isnan(days) & np.asarray(text.is_valid())
    if odd.any():
        return column.with_values(days), odd
    either = np.abs(readings["day_first"] - readings["month_first"]) > 0
    if not order and either.any():
        row = int(either.argmax())
        raise UserError(
            f"{table.where(row)}: {text[row].as_py()!r} in column {column.name!r} could have its "
            "day or its month first. Set the loader option `dates` to day_first or month_first, "
            "or write dates as 2024-12-31."
        )
    if unordered and order:
        column = column.with_notation(dates=order)
        if not table.options.dates:
            reading = order.replace("_", " ")
            table.guess(f"the dates in column {column.name!r} are read {reading}", "dates")
    if short_years:
        column = column.with_notation(first_year=first_year)
        notice(
            f"{table.name}: two-digit years in column {column.name!r} are read as {first_year} to "
            f"{first_year + 99}."
        )
    return _with_days(column, days), None


def _evident_order(readings: dict[str, Array]) -> str | None:
    """The order of day and month under which more cells are dates."""
    dates = {order: np.isfinite(days).sum() for order, days in readings.items()}
    return max(dates, key=dates.__getitem__) if len(set(dates.values())) > 1 else None


def _parts(day: str) -> tuple[tuple[str, ...], str]:
    """A day's parts and their format, which is empty where day or month could come first."""
    if not _VERSION.fullmatch(day):
        for shape, form in _SHAPES.items():
            if match := shape.fullmatch(day):
                return match.groups(), form
    return (), ""


def _has_short_year(parts: tuple[str, ...], form: str) -> bool:
    return len(parts[-1]) == 2 and not form.startswith("%Y")


def _day(parts: tuple[str, ...], form: str, first_year: int) -> float:
    """NaN where the parts make no date."""
    if not parts:
        return np.nan
    if _has_short_year(parts, form):
        parts = (*parts[:-1], str(first_year + (int(parts[-1]) - first_year) % 100))
    text = " ".join(parts).lower().replace("sept ", "sep ")
    for attempt in {form, form.replace("%B", "%b")}:
        with suppress(ValueError):
            return (datetime.strptime(text, attempt) - _EPOCH).days
    return np.nan


def _times_of_day(text: Any) -> Array:
    """In days from midnight UTC; 0 where a cell gives no time, and NaN for an impossible one."""
    found = pc.extract_regex(text, _TIME)
    if found.null_count == len(found):
        return np.zeros(len(text))
    import pandas as pd

    clocks, zones = (pc.struct_field(found, name).cast(pa.string()) for name in ("clock", "zone"))
    times, rows = distinct(pc.binary_join_element_wise(clocks, zones, ""))
    on_the_first_day = [f"1970-01-01 {time}" for time in times]
    moments = pd.to_datetime(on_the_first_day, format="mixed", utc=True, errors="coerce")
    return np.asarray(_days(moments.tz_localize(None).to_numpy())[rows])


def _century_of(short_years: set[int]) -> int:
    """The first of the hundred years that keep a column's two-digit years in one run."""
    if not short_years:
        return USUAL_FIRST_YEAR
    years = np.sort(USUAL_FIRST_YEAR + (np.array([*short_years]) - USUAL_FIRST_YEAR) % 100)
    gaps = np.diff(years, append=years[0] + 100)
    if gaps.max() > 2 * gaps[-1]:  # the usual century would cut the run in two
        years[gaps.argmax() + 1 :] -= 100
    elif years[0] >= _FAR_FUTURE:
        years -= 100
    return _century_around(years)


def _century_around(years: Array) -> int:
    """The usual century if it holds these years, and otherwise the one with them in its middle."""
    low, high = int(years.min()), int(years.max())
    if low >= USUAL_FIRST_YEAR and high < USUAL_FIRST_YEAR + 100:
        return USUAL_FIRST_YEAR
    middle = (low + high + 1) // 2 if high - low < 100 else int(np.median(years))
    return middle - 50
