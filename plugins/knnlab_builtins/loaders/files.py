"""From a file, compressed or not, to its text in blocks of whole lines."""

import codecs
import zipfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from knnlab import UserError, encoding_of, notice

COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zst": "zstd", ".zip": "zip"}
MAX_BYTES = 4 << 30  # once unpacked
MAX_LINE = 64 << 20
MAX_COLUMNS = 100_000
MAX_CELLS = 100_000_000  # for formats whose cells each pass through Python
BLOCK = 4 << 20
_USUAL_PACKING = 20  # text seldom unpacks to more than this many times its size
_LARGE_PACKED = MAX_BYTES // _USUAL_PACKING


def text_blocks(path: Path, encoding: str | None = None) -> Iterator[bytes]:
    """The text as UTF-8, with no byte-order mark and a line feed after every line."""
    rest = b""
    for number, data in enumerate(_decoded(path, encoding)):
        data = data if number else data.removeprefix(codecs.BOM_UTF8)
        # A carriage return at the very end may be half of a line end.
        end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
        if end:
            yield _with_line_feeds(b"".join([rest, memoryview(data)[:end]]))
        rest = data[end:] if end else rest + data
        if len(rest) > MAX_LINE:
            raise UserError(f"{path.name} has a line of more than {MAX_LINE >> 20} MiB, the limit.")
    if rest:
        yield _with_line_feeds(rest + b"\n")


def _with_line_feeds(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _decoded(path: Path, encoding: str | None) -> Iterator[bytes]:
    """Blocks of UTF-8. Plain ASCII is that already, and says nothing about the encoding."""
    decoder = None
    try:
        for data in _raw_blocks(path):
            if not decoder and (encoding or not data.isascii() or b"\0" in data[:4]):
                decoder = codecs.getincrementaldecoder(encoding or _guessed(path.name, data))()
            yield decoder.decode(data).encode() if decoder else data
        yield decoder.decode(b"", final=True).encode() if decoder else b""
    except (UnicodeError, LookupError) as error:
        raise UserError(f"{path.name}: {error}. Set the loader option `encoding`.") from None


def _guessed(name: str, data: bytes) -> str:
    found = encoding_of(data)
    if found is None or (found != "utf_16" and b"\0" in data[:4]):
        raise UserError(
            f"{name} is not text in UTF-8, UTF-16 or cp1252. "
            "Name its `loader`, or set the loader option `encoding`."
        )
    if found != "utf_8":
        notice(f"{name}: read as {found}. The option `encoding` overrides that.")
    return found


def count_lines(path: Path, enough: int) -> int:
    """A lower bound on the lines that hold data, found quickly. Counting stops past `enough`."""
    lines = 0
    for data in _raw_blocks(path, look_ahead=False) if path.is_file() else ():
        codes = np.frombuffer(data, np.uint8)
        starts = (codes[:-1] == ord("\n")) & (codes[1:] > ord("%"))  # neither blank nor a comment
        if (lines := lines + int(np.count_nonzero(starts))) > enough:
            break
    return lines


def _raw_blocks(path: Path, look_ahead: bool = True) -> Iterator[bytes]:
    """The unpacked bytes, in blocks.

    A packed file that could be past the limit is first unpacked without being kept or parsed.
    """
    size, packed = 0, path.stat().st_size
    with path.open("rb") as file, _unpacked(path, file) as content:
        while data := content.read(BLOCK):
            size += len(data)
            if max(size, packed) > MAX_BYTES:
                raise UserError(
                    f"{path.name} holds more than {MAX_BYTES >> 30} GiB of text, which is the "
                    "limit. Save it as Parquet, or take a sample of its rows."
                )
            may_go_on = look_ahead and content is not file and len(data) == BLOCK
            if may_go_on and (size > _USUAL_PACKING * file.tell() or packed > _LARGE_PACKED):
                deque(_raw_blocks(path, look_ahead=False), maxlen=0)
                look_ahead = False
            if data[-1] > 127 and not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                data += content.readline(MAX_LINE)  # half a character would look like no UTF-8
            yield data


@contextmanager
def _unpacked(path: Path, file: BinaryIO) -> Iterator[Any]:
    suffix = path.suffix.lower()
    if suffix not in COMPRESSED:
        yield file
        return
    from fsspec.compression import compr

    unpack = compr[COMPRESSED[suffix]]
    try:
        with _only_member(file) if suffix == ".zip" else unpack(file, mode="rb") as content:
            yield content
    except (UserError, MemoryError):
        raise
    except Exception as error:  # each format's library has errors of its own
        raise UserError(f"{path.name} cannot be unpacked: {error}.") from None


def _only_member(file: BinaryIO) -> Any:
    archive = zipfile.ZipFile(file)  # fsspec would take the first of several files
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(names) != 1:
        raise ValueError(f"it holds {len(names)} files, not one")
    return archive.open(names[0])
