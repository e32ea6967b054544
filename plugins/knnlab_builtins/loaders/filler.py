"""Take the comments and the empty rows out of a delimited file."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from knnlab import Array, notice
from knnlab_builtins.loaders.records import Records
from knnlab_builtins.loaders.titles import SAMPLE, has_number

_SPACE = r"\s\pZ\x1a"  # and the mark with which DOS ended a file
_COMMENTS = (
    "lines that start with # are skipped as comments ({:,} in all). "
    "The loader option `comment: ''` keeps them."
)
_EMPTY = "rows without any value are skipped ({:,} in all)."


@dataclass
class Filler:
    """Cleans one file's blocks in turn, and counts what it takes out for one notice at the end."""

    comment: str | None  # the stated marker
    width: int | None = None  # of the table's rows, once a block has shown it
    set_aside: list[int] = field(default_factory=list)  # lines of comments that could be rows
    first_lines: dict[str, str] = field(default_factory=dict)  # by notice
    counts: Counter[str] = field(default_factory=Counter)

    def remove(self, lines: Records) -> tuple[Records, Records]:
        """The whole records, and the lines from any quote that is still open."""
        comments = self._comments(lines)
        records, unclosed = lines.joined(comments)
        comments = comments[records.lines - lines.lines[:1]]
        if self.comment is None:
            self._count(_COMMENTS, records, comments)
        if self.set_aside:  # but not those inside a quoted cell
            self.set_aside = np.intersect1d(self.set_aside, records.lines[comments]).tolist()
        separator = re.escape(records.separator)
        empty = records.matching(
            rf'^(?:[{_SPACE}]|{separator}|"")*$', records.unusual() & ~comments
        )
        blank = records.sizes() == 1
        doubtful = records.matching(f"[^{_SPACE}]", empty)
        unwanted = comments | empty | blank
        if unwanted.any() and self._width(records.without(unwanted)) == 1:
            # A single column writes a missing value as "", or else just as a blank line looks.
            unwanted &= ~records.matching('"', empty)
            above_a_row = np.logical_or.accumulate(~unwanted[::-1])[::-1]
            doubtful = unwanted & ~comments & above_a_row
        self._count(_EMPTY, records, doubtful)
        return records.without(unwanted).squeezed(), unclosed

    def report(self) -> None:
        for text, where in self.first_lines.items():
            notice(f"{where}: {text.format(self.counts[text])}")

    def _count(self, text: str, records: Records, found: Array) -> None:
        if found.any():
            self.first_lines.setdefault(text, f"{records.name}:{records.lines[found.argmax()]}")
            self.counts[text] += int(found.sum())

    def _width(self, records: Records) -> int | None:
        return self.width or _usual_width(_some_rows(records))

    def _comments(self, lines: Records) -> Array:
        """Unless a marker is stated, `#` starts a comment before a space or where no row could."""
        self.set_aside = []
        if self.comment is not None:
            return lines.matching(rf"^ *{re.escape(self.comment)}") & bool(self.comment)
        marked = lines.matching("^ *#", lines.unusual())
        if not marked.any():
            return marked
        spaced = lines.matching(r"^ *(?:#\s|##)", marked)
        rows = _some_rows(lines.without(marked))
        if not (width := self.width or _usual_width(rows)):
            return spaced
        if not self.width and has_number(rows[0]) and not marked[1] and lines.separator != " ":
            spaced[0] = False  # a header: `# of rooms,price`, or numpy.savetxt's `# x,y`
        fits = marked.copy()
        fits[marked] = lines.without(~marked).squeezed().widths() == width
        if lines.separator != " " and width > 1:  # there, any prose may fit by chance
            self.set_aside = lines.lines[fits & spaced].tolist()
        return np.asarray((marked & ~fits) | spaced)


def _some_rows(records: Records) -> list[list[str]]:
    return [row for row in records.without(records.sizes() == 1)[:SAMPLE].rows() if any(row)]


def _usual_width(rows: list[list[str]]) -> int | None:
    return Counter(map(len, rows)).most_common(1)[0][0] if rows else None
