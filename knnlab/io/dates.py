"""Read a column as dates: days since 1970, with the time of day as their fraction."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from knnlab.arrays import Array
from knnlab.errors import UserError
from knnlab.io.blanks import without_blanks
from knnlab.io.column import Column
from knnlab.io.frames import as_text, distinct
from knnlab.io.table import Table
from knnlab.notices import notice

ORDERS = ("day_first", "month_first")
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: i for i, name in enumerate(_NAMES.split(), 1) for n in (3, 4, 9)}
_DAY, _YEAR, _NAME = r"(?P<day>\d\d?)", r"(?P<year>\d{4}|\d\d)", r"(?P<month>[a-z]{3,9})\.?"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:Z|UTC|GMT)?(?:(?P<east>[-+]\d\d):?(?P<east_minute>\d\d)?)?)?"
)
_FORMS = [
    re.compile(form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        rf"(?P<year>\d{{4}})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark){_DAY}",
        r"(?P<year>(?:19|20)\d\d)-(?P<month>0[1-9]|1[0-2])",
        # Either of `day` and `month` may come first. 1.2.10 is a version, not a date.
        rf"(?!\d[-.]\d+[-.]\d\d$|\d+[-.]\d[-.]\d\d$){_DAY}(?P<swap>[-/.])(?P<month>\d\d?)"
        rf"(?P=swap){_YEAR}",
        rf"(?:[a-z]+,? )?{_DAY}(?:st|nd|rd|th|\.)?[- /]?{_NAME}[- /,]*{_YEAR}",
        rf"(?:[a-z]+,? )?{_NAME}[- /]{_DAY}(?:st|nd|rd|th)?[- /,]+{_YEAR}",
        rf"{_NAME}[- ](?P<year>(?:19|20)\d\d)",
    )
]


def holds_dates(cells: Any) -> bool:
    """Whether the source itself has typed this column as dates."""
    tests = (pa.types.is_timestamp, pa.types.is_date)
    return not isinstance(cells, np.ndarray) and any(test(cells.type) for test in tests)


def looks_dated(text: str) -> bool:
    return any(not np.isnan(_day(_parts(text), order)) for order in ORDERS)


def is_season(text: str) -> bool:
    """2007-08 may be August, but not where 2008-09 and 2009-10 are all that is beside it."""
    found = re.fullmatch(r"\d\d(\d\d)-(\d\d)", text)
    return bool(found and int(found[2]) == (int(found[1]) + 1) % 100)


def read_dates(table: Table, index: int, like: Column) -> tuple[Column, Array | None]:
    """`like` with the column's dates; and, if any cell holds something else, which do."""
    cells = table.columns[index]
    if holds_dates(cells):
        return like.with_values(_days(cells)), None
    text = without_blanks(table, as_text(cells), like.notation.missing)
    for iso in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            text[:100].cast(iso)  # Arrow is slow to fail on a whole column
            return like.with_values(_days(text.cast(iso))), None
    written, rows = distinct(text)
    parts = [_parts(value) for value in written]
    swaps = {part["swap"] for part in parts if "swap" in part}
    readings = {order: np.array([_day(part, order) for part in parts])[rows] for order in ORDERS}
    fewer, more = sorted(ORDERS, key=lambda order: np.isfinite(readings[order]).sum())
    shown = np.isfinite(readings[fewer]).sum() < np.isfinite(readings[more]).sum()
    order = table.options.dates or (more if shown else like.notation.dates)
    order = order or ("day_first" if swaps == {"."} else None)  # nobody writes 12.31.2024
    values = readings[order or more]
    odd = np.isnan(values) & np.array([bool(value) for value in written])[rows]
    if odd.any():
        return like.with_values(values), odd
    if not order and (either := np.abs(values - readings[fewer]) > 0).any():
        row = int(either.argmax())
        raise UserError(
            f"{table.where(row)}: {written[rows[row]]!r} in column {like.name!r} could have its "
            "day or its month first. Set the loader option `dates` to day_first or month_first, "
            "or write dates as 2024-12-31."
        )
    if swaps and order and not table.options.dates:
        reading = order.replace("_", " ")
        table.guess(f"the dates in column {like.name!r} are read {reading}", "dates")
    if any(len(part.get("year", "")) == 2 for part in parts):
        notice(f"{table.name}: two-digit years in column {like.name!r} are read as 1969 to 2068.")
    return like.with_notation(dates=order if swaps else like.notation.dates).with_values(
        values
    ), None


def _days(cells: Any) -> Array:
    moments = cells.to_numpy(zero_copy_only=False).astype("datetime64[us]")
    return np.asarray((moments - np.datetime64(0, "us")) / np.timedelta64(1, "D"))


def _parts(text: str) -> dict[str, str]:
    for form in _FORMS:
        if match := form.fullmatch(text):
            return {name: part.lower() for name, part in match.groupdict().items() if part}
    return {}


def _day(parts: dict[str, str], order: str) -> float:
    """NaN where the parts make no date."""
    if not parts:
        return np.nan
    year, month, day = int(parts["year"]), parts["month"], parts.get("day", "1")
    if "swap" in parts and order == "month_first":
        month, day = day, month
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000
    hour, east = int(parts.get("hour", 0)), parts.get("east", "+0")
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    try:
        moment = datetime(year, _MONTHS.get(month) or int(month), int(day), hour)
    except ValueError:
        return np.nan
    minutes = int(parts.get("minute", 0)) - int(east[0] + parts.get("east_minute", "0"))
    clock = timedelta(hours=-int(east), minutes=minutes, seconds=float(parts.get("second", 0)))
    return (moment - datetime(1970, 1, 1) + clock) / timedelta(days=1)
