"""JSON objects, one to a line or in one array."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from knnlab import Cells, UserError
from knnlab_builtins.loaders.files import MAX_CELLS, count_lines, text_blocks
from knnlab_builtins.loaders.options import Dates, Mark, Words

_LARGE = 1 << 20  # bytes
# Numbers stay as written, like those of any text file: 1.10 and 1.1 may be two labels.
_JSON = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def jsonl(
    path: Path,
    *,
    decimal: Mark | None = None,
    dates: Dates | None = None,
    missing: Words | None = None,
    encoding: str | None = None,
) -> Iterator[Cells]:
    """JSON objects, one to a line or in one array. A key that an object lacks is missing."""
    cells = partial(Cells, separator=",", decimal=decimal, dates=dates, missing=missing)
    blocks = text_blocks(path, encoding)
    first = next(blocks, b"")
    blocks = chain([first], blocks)
    if first.lstrip().startswith((b"[", b"{\n")):  # one value, which may span lines
        value = _parsed(path.name, b"".join(blocks).decode(), 1)
        rows = value if isinstance(value, list) else [value]
        yield cells(_checked(path.name, rows, None))
        return
    start, size = 1, 0
    for block in blocks:
        texts = [] if block.isspace() else block.decode().split("\n")
        lines = [line for line, text in enumerate(texts, start) if text and not text.isspace()]
        rows = [_parsed(path.name, texts[line - start].rstrip(" \t,"), line) for line in lines]
        start += block.count(b"\n")
        _checked(path.name, rows, lines)
        if rows and not size and len(block) > _LARGE:  # so that a huge table is refused at once
            keys = max(1, min(map(len, rows)))
            size = keys * (1 + count_lines(path, MAX_CELLS // keys))
        if rows:
            yield cells(rows, lines, size=size)


def _parsed(name: str, text: str, line: int) -> Any:
    try:
        return _JSON.decode(text)
    except json.JSONDecodeError as error:
        cut_short = " Is it cut short?" if error.pos >= len(text.rstrip()) else ""
        where = f"{name}:{line + error.lineno - 1}"
        raise UserError(f"{where}: not valid JSON: {error.msg}.{cut_short}") from None
    except RecursionError:
        raise UserError(f"{name}:{line}: this row is nested too deeply.") from None


def _checked(name: str, rows: list[Any], lines: list[int] | None) -> list[Any]:
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            where = f"{name}:{lines[index]}" if lines else f"{name}, row {index}"
            raise UserError(f'{where}: a row must be an object, such as {{"x": 1}}.')
    if len(rows) == 1 and rows[0] and all(isinstance(cells, dict) for cells in rows[0].values()):
        raise UserError(f'{name} is one nested object. Save it with orient="records".')
    return rows
