"""How large a table may be. Each limit is checked before the memory is spent."""

import sys

MAX_COLUMNS = 100_000
MAX_VALUES = 1_000_000_000
_SMALL = 5_000_000  # cells, up to which a table may be as empty as it likes
_EMPTIEST = 50  # cells for each value, beyond that


class TooLarge(Exception):
    """A table is past a limit. Whoever knows its name puts that before the message."""


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TooLarge(f"has {columns:,} columns. The limit is {MAX_COLUMNS:,}.")


def check_values(values: int, bytes_each: int = 8) -> None:
    """Refuse a table that is past the limit, or that this process could not hold."""
    if values <= _SMALL:
        return
    if values > MAX_VALUES:
        limit = f"The limit is {MAX_VALUES:,}"
    elif values * bytes_each > (memory := _memory()):
        limit = f"They do not fit in {memory / 2**30:.1f} GiB of memory"
    else:
        return
    raise TooLarge(f"holds {values:,} values or more. {limit}. Take a sample of its rows.")


def check_filled(rows: int, columns: int, values: int) -> None:
    """Refuse rows that each have keys of their own, which would make a huge, empty table."""
    if rows * columns > max(_SMALL, _EMPTIEST * values):
        raise TooLarge(
            f"has {columns:,} different keys in {rows:,} rows, but only {values:,} values. The "
            f"limit is {_EMPTIEST} cells for each value. Give every row the same keys."
        )


def _memory() -> int:
    """The machine's memory in bytes, or the cap on this process if that is lower."""
    import psutil

    caps = [psutil.virtual_memory().total]
    if sys.platform != "win32":
        import resource

        caps += [resource.getrlimit(cap)[0] for cap in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return int(min(cap for cap in caps if cap > 0))
