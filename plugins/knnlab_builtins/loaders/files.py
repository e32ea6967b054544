"""From a file, compressed or not, to its text."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from knnlab import UserError, encoding_of, notice

MAX_BYTES = 4 << 30


def read_utf8(path: Path, encoding: str | None = None) -> bytes:
    """The file's text as UTF-8, with no byte-order mark and a line feed after every line."""
    data = _read_bytes(path)
    if encoding:
        try:
            data = data.decode(encoding).encode()
        except (UnicodeError, LookupError) as error:
            raise UserError(f"{path.name}: {error}. Mend the loader option `encoding`.") from None
    elif (found := encoding_of(data)) is None or (found != "utf_16" and b"\0" in data[:4]):
        raise UserError(
            f"{path.name} is not text in UTF-8, UTF-16 or cp1252. "
            "Name its `loader`, or set the loader option `encoding`."
        )
    elif found != "utf_8":
        data = data.decode(found).encode()
        notice(f"{path.name}: read as {found}. The option `encoding` overrides that.")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.removeprefix(BOM_UTF8)
    return data if data.endswith(b"\n") else data + b"\n"


def _read_bytes(path: Path) -> bytes:
    too_large = UserError(
        f"{path.name} holds more than {MAX_BYTES >> 30} GiB of text, which is the limit. "
        "Save it as Parquet, or take a sample of its rows."
    )
    with path.open("rb") as file:
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        if (unpack := _UNPACKERS.get(path.suffix.lower())) is None:
            return file.read()
        raw = BytesIO()
        try:
            with unpack(file) as content:
                while raw.write(content.read(1 << 24)) and raw.tell() <= MAX_BYTES:
                    pass
        except (OSError, EOFError, ValueError, RuntimeError, *_DAMAGE) as error:
            raise UserError(f"{path.name} cannot be unpacked: {error}.") from None
    if raw.tell() > MAX_BYTES:
        raise too_large
    return raw.getvalue()


def _unzstd(file: BinaryIO) -> Any:
    import pyarrow as pa

    return pa.input_stream(file, "zstd")


def _unzip(file: BinaryIO) -> Any:
    archive = zipfile.ZipFile(file)
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(names) != 1:
        raise ValueError(f"it holds {len(names)} files, not one")
    return archive.open(names[0])


_DAMAGE = (zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_UNPACKERS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _unzstd,
    ".zip": _unzip,
}
COMPRESSED = tuple(_UNPACKERS)
