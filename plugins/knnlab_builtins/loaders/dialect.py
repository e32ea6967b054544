"""Guess from its first lines how a delimited file is written, and where its table starts."""

import re
from collections import Counter
from dataclasses import replace

from knnlab import UserError, notice
from knnlab_builtins.loaders.records import Records
from knnlab_builtins.loaders.titles import SAMPLE, has_number

_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_ONE_NUMBER = r"^-?\d+(?:,\d+)?\s*$"
_SEPARATORS = ("\t", ";", ",", "|", " ")  # among equals the first wins: 1,5;2,5 has two cells
_ORANGE_TYPES = {"c", "d", "s", "t", "continuous", "discrete", "string", "time", "basket"}
_ORANGE_ROLES = re.compile(r"(?:(?:class|meta|ignore|weight|[cmiw]|\S+=\S+) ?)*")


def checked_separator(separator: str) -> str:
    separator = _WORDS.get(separator, separator)
    if len(separator.encode()) != 1 or separator in '"\r\n\0':
        raise UserError(f"the separator {separator!r} must be one character, `tab` or `space`.")
    return separator


def first_lines(records: Records, comment: str | None) -> Records:
    """Some lines that are neither empty nor comments."""
    head = records.without(records.sizes() == 1)[: 100 * SAMPLE]
    marker = re.escape(comment) if comment else "# "
    return head.without(head.matching(rf"^\s*(?:$|{marker})"))[:SAMPLE]


def guess_quote(head: Records) -> str:
    """Single quotes, as Weka and Python write them, if they wrap whole cells; else double ones."""
    start = r"(?:^|[,;|\t]) *"
    opening = head.matching(f"{start}'")
    closed = head.matching(rf"{start}'[^']*' *[,;|\t\n]")
    if opening.any() and (opening == closed).all() and not head.matching(f'{start}"').any():
        notice(
            f"{head.name}: cells are taken to be quoted with '. "
            "The loader option `quotes: false` overrides that."
        )
        return "'"
    return '"'


def guess_separator(head: Records) -> str:
    scores = {mark: _regularity(replace(head, separator=mark)) for mark in _SEPARATORS}
    best = max(scores, key=lambda mark: scores[mark])
    if not scores[best]:
        return ","
    if best == "\t" and scores[" "] and head.matching(r"[\d.]  +-?\d").mean() > 0.5:
        best = " "  # columns lined up with spaces, and a tab before the last
    if best == "," and not head[:1].matching(",")[0] and head[1:].matching(_ONE_NUMBER).all():
        return ";"  # a single column of decimal commas
    if best != "," and not (best == "\t" and ".tsv" in head.name.lower()):
        what = {"\t": "tabs", " ": "spaces"}.get(best, repr(best))
        notice(
            f"{head.name}: cells are taken to be separated by {what}. "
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


def with_header_mended(records: Records, comment: str | None) -> Records:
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
    """R's write.table starts each row with its number or a quoted label, and names neither."""
    first, *others = head.rows()
    labels = [row[0] for row in others]
    counted = labels == [str(number) for number in range(1, len(labels) + 1)]
    quoted = len(set(labels)) == len(labels) and head.matching('^"').all()
    return len(labels) > 1 and bool(counted or quoted) and not has_number(first)


def without_orange_rows(records: Records) -> Records:
    """Orange's .tab files give each column's type, and then its role, under the header."""
    if ".tab" not in records.name.lower() or len(records) < 3:
        return records
    types, roles = records[1:3].rows()
    known = [cell in _ORANGE_TYPES for cell in types]
    listed = [not cell or " " in cell for cell in types]  # a category may list its levels
    if not any(known) or not all(map(max, known, listed)):
        return records
    lines = records.lines[1 : 3 if all(map(_ORANGE_ROLES.fullmatch, roles)) else 2]
    if len(lines) == 1 and records.lines[2] == lines[0] + 1:  # not even an empty row of roles
        return records
    notice(
        f"{records.name}:{lines[0]}: Orange's types and roles are left out. "
        "The spec says which columns are the target and the features."
    )
    return records.without((records.lines >= lines[0]) & (records.lines <= lines[-1]))


def is_from_r(records: Records) -> bool:
    """R quotes all text but NA, which shows what that means even where no number is missing."""
    header = f'^"[^"]*"(?:{re.escape(records.separator)}"[^"]*")*\n'
    return bool(records[:1].matching(header).all() and records[1:SAMPLE].matching('"').any())
