"""From a file, compressed or not, to its text in blocks of whole lines."""

import codecs
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from knnlab import UserError, encoding_of, notice

COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
MAX_BYTES = 4 << 30  # once unpacked
MAX_LINE = 64 << 20
MAX_COLUMNS = 100_000
MAX_CELLS = 100_000_000  # for formats whose cells each pass through Python
BLOCK = 4 << 20
_USUAL_PACKING = 20  # text seldom unpacks to more than this many times its size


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


def _raw_blocks(path: Path) -> Iterator[bytes]:
    """The unpacked bytes, in blocks."""
    packed = path.stat().st_size
    _check_size(path, packed)
    size, measured = 0, path.suffix.lower() not in COMPRESSED
    with _opened(path) as file:
        while data := file.read(BLOCK):
            size += len(data)
            could_be_huge = size > _USUAL_PACKING * packed or _USUAL_PACKING * packed > MAX_BYTES
            if could_be_huge and len(data) == BLOCK and not measured:
                _measure(path)
                measured = True
            _check_size(path, size)
            if data[-1] > 127 and not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                data += file.readline(MAX_LINE)  # half a character would look like no UTF-8
            yield data


def _measure(path: Path) -> None:
    """Unpack the file without keeping it, so that one past the limit costs no memory."""
    size = 0
    with _opened(path) as file:
        while data := file.read(1 << 20):
            size += len(data)
            _check_size(path, size)


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(
            f"{path.name} holds more than {MAX_BYTES >> 30} GiB of text, which is the limit. "
            "Save it as Parquet, or take a sample of its rows."
        )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        if path.suffix.lower() not in COMPRESSED:
            yield file
            return
        try:
            with _unpacking(path, file) as content:
                yield content
        except (UserError, MemoryError):
            raise
        except Exception as error:  # each format's library has errors of its own
            raise UserError(f"{path.name} cannot be unpacked: {error}.") from None


def _unpacking(path: Path, file: BinaryIO) -> Any:
    import fsspec

    if path.suffix.lower() != ".zip":
        return fsspec.filesystem("file").open(str(path.absolute()), compression="infer")
    archive = zipfile.ZipFile(file)  # fsspec would take the first of several files
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(names) != 1:
        raise ValueError(f"it holds {len(names)} files, not one")
    return archive.open(names[0])
