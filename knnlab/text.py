"""Which encoding a file that a person saved is in."""

import math

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # by preference


def encoding_of(data: bytes) -> str | None:
    """The first of UTF-8, UTF-16 with a byte-order mark, and cp1252 that can read `data`."""
    from charset_normalizer import from_bytes

    # The library's own `best` goes by how much like prose the result is, which garbles `−1`.
    readings = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False
    )
    return min((reading.encoding for reading in readings), key=_ENCODINGS.index, default=None)
