"""Guess how a delimited file is written: its separator, its comments, where its table starts."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from knnlab import Array, UserError, notice
from knnlab_builtins.loaders.records import Records
from knnlab_builtins.loaders.titles import SAMPLE, count_titles, has_number

_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_ONE_NUMBER = r"^-?\d+(?:,\d+)?\s*$"
_SEPARATORS = ("\t", ";", ",", "|", " ")  # among equals the first wins: 1,5;2,5 has two cells


def table_records(
    name: str,
    data: bytes,
    separator: str | None,
    skip: int | None,
    comment: str | None,
    quotes: bool,
) -> Records:
    """The records of a file's table, from its header on. Options that are None are guessed."""
    records = Records.of_lines(name, data, quotes and b'"' in data)[skip:]
    if hint := re.match(rb'"?sep=([ -~\t])"?[,;\t]*\n', data, re.IGNORECASE):
        separator, records = separator or hint[1].decode(), records[0 if skip else 1 :]
    separator = _checked(separator) if separator else _guess_separator(records, comment)
    records = _without_filler(replace(records, separator=separator), comment)
    if not len(records):
        raise UserError(f"{name} is empty.")
    if skip is None:
        records = records[count_titles(name, records[:SAMPLE].rows(), records.lines) :]
    return _with_header_mended(records, comment)


def _checked(separator: str) -> str:
    separator = _WORDS.get(separator, separator)
    if len(separator.encode()) != 1 or separator in '"\r\n\0':
        raise UserError(f"the separator {separator!r} must be one character, `tab` or `space`.")
    return separator


def _guess_separator(records: Records, comment: str | None) -> str:
    head = records[: 10 * SAMPLE]
    marker = re.escape(comment) if comment else "# "
    head = head.without(head.matching(rf"^\s*(?:$|{marker})"))[:SAMPLE]
    scores = {mark: _regularity(replace(head, separator=mark)) for mark in _SEPARATORS}
    best = max(scores, key=lambda mark: scores[mark])
    if not scores[best]:
        return ","
    if best == "\t" and scores[" "] and head.matching(r"[\d.]  +-?\d").mean() > 0.5:
        best = " "  # columns lined up with spaces, and a tab before the last
    if best == "," and not head[:1].matching(",")[0] and head[1:].matching(_ONE_NUMBER).all():
        return ";"  # a single column of decimal commas
    if best != ",":
        what = {"\t": "tabs", " ": "spaces"}.get(best, repr(best))
        notice(
            f"{records.name}: cells are taken to be separated by {what}. "
            "The loader option `separator` overrides that."
        )
    return best


def _regularity(head: Records) -> float:
    """The share of the records that have the commonest number of cells, or 0 if it is by chance."""
    rows = head.rows(spanning=True)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0
    times = max(widths.values())
    if head.separator.isspace() and head.matching(r"[,;][ \t]+\S").all():
        return times / len(rows) / 2  # padding after another separator
    if head.separator == " ":  # spaces also occur inside names and labels
        return 0.8 * times / len(rows) if times > 0.7 * len(rows) and has_number(rows[-1]) else 0
    return times / len(rows) if len(rows[0]) > 1 or 3 * times > len(rows) else 0


def _without_filler(records: Records, comment: str | None) -> Records:
    """Whole records, without comments and empty rows."""
    comments = _comments(records, comment)
    comment_lines = records.lines[comments]
    records = records.joined(comments)
    comments = np.isin(records.lines, comment_lines)
    if comment is None and comments.any():
        notice(
            f"{records.name}:{records.lines[comments][0]}: lines that start with # are skipped as "
            f"comments ({comments.sum():,} in all). The loader option `comment: ''` keeps them."
        )
    empty = records.matching(
        rf'^(?:[\s\pZ\x1a]|{re.escape(records.separator)}|"")*$', records.unusual()
    )
    if (rows := records.without(~empty).matching(r"[^\s\pZ\x1a]")).any():
        line = records.lines[empty][rows][0]
        notice(
            f"{records.name}:{line}: rows without any value are skipped ({rows.sum():,} in all)."
        )
    return records.without(comments | empty).squeezed()


def _comments(records: Records, comment: str | None) -> Array:
    """Unless a marker is stated, `#` starts a comment only where the line could not be a row."""
    if comment is not None:
        return records.matching(rf"^ *{re.escape(comment)}") & bool(comment)
    marked = records.matching("^ *#", records.unusual())
    if not marked.any():
        return marked
    rows = [row for row in records.without(marked)[:SAMPLE].rows() if any(row)]
    spaced = records.matching(r"^ *(?:#\s|##)", marked)
    if not rows:
        return spaced
    if has_number(rows[0]) and not marked[1] and records.separator != " ":
        spaced[0] = False  # a header: `# of rooms,price`, or numpy.savetxt's `# x,y`
    width = Counter(map(len, rows)).most_common(1)[0][0]
    marked[marked] = [len(row) != width for row in records.without(~marked).rows()]
    return marked | spaced


def _with_header_mended(records: Records, comment: str | None) -> Records:
    """Give the first record the others' width, where the difference is known to be harmless."""
    first, *others = records[:SAMPLE].rows()
    written = line = records.text[0].as_py()
    if comment is None:
        line = re.sub(r"^# (?!of\b)", "", line)
    if len({len(row) for row in others}) == 1:
        extra = len(others[0]) - len(first)
        if extra > 0 and not any(cell for row in others for cell in row[len(first) :]):
            line = line[:-1] + records.separator * extra + "\n"
        elif extra < 0 and not any(first[extra:]) and len(others) > 1:
            line = line.rsplit(records.separator, -extra)[0] + "\n"
        elif extra == 1 and _has_row_names(records[:SAMPLE]):
            notice(f"{records.name}: its unnamed first column is taken as 'row.names'.")
            line = f"row.names{records.separator}{line}"
    return records if line == written else records.starting_with(line)


def _has_row_names(head: Records) -> bool:
    """R's write.table starts each row with a quoted label of its own, and gives those no name."""
    first, *others = head.rows()
    different = len({row[0] for row in others}) == len(others) > 1
    return different and bool(head.matching('^"').all()) and not has_number(first)


def cells_and_blanks(records: Records) -> tuple[Any, list[str] | None]:
    """R quotes all text but NA, which shows what that means even where no number is missing."""
    header = f'^"[^"]*"(?:{re.escape(records.separator)}"[^"]*")*\n'
    as_r = records[:1].matching(header).all() and records[1:SAMPLE].matching('"').any()
    table = records.cells(null=["NA"] if as_r else [])
    if not any(column.null_count for column in table.columns):
        return table, None
    if any(pc.any(pc.equal(column, "NA")).as_py() for column in table.columns):
        return table, None  # "NA" is a text too, so only the nulls can tell the two apart
    return table.from_arrays([c.fill_null("NA") for c in table.columns], table.column_names), ["NA"]
