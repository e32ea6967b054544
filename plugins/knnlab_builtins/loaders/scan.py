"""One pass over a delimited file, a block at a time."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from knnlab import Cells, UserError
from knnlab_builtins.loaders import dialect
from knnlab_builtins.loaders.files import MAX_LINE
from knnlab_builtins.loaders.filler import Filler
from knnlab_builtins.loaders.records import Records
from knnlab_builtins.loaders.titles import SAMPLE, count_titles

_SEPARATOR_LINE = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*\n', re.IGNORECASE)


@dataclass
class Scan:
    """The loader's options. Those that are None are guessed from the first block with rows."""

    name: str
    separator: str | None
    skip: int | None
    footer: int | None
    comment: str | None
    quotes: bool

    def parts(self, blocks: Iterable[bytes]) -> Iterator[Cells]:
        """The table's rows. Each block is cut into cells while the next one is scanned."""
        filler = Filler(self.comment)
        first, from_r = None, False
        parsing: Future[Cells] | None = None
        with ThreadPoolExecutor(1) as parser:
            for records in self._records(blocks, filler):
                set_aside = filler.set_aside
                if first is None:
                    records, titles = self._from_header(records)
                    first, from_r = records[:1], dialect.is_from_r(records)
                    filler.width, set_aside = first.widths()[0], titles + set_aside
                previous = parsing
                parsing = parser.submit(self._cells, records, first, from_r, set_aside)
                if previous:
                    yield previous.result()
            filler.report()
            if parsing is None:
                raise UserError(f"{self.name} is empty.")
            yield parsing.result()

    def _cells(self, records: Records, first: Records, from_r: bool, set_aside: list[int]) -> Cells:
        if self.footer:  # cut here, since a footer seldom has as many cells as a row
            records = records[: max(1, len(records) - self.footer)]
        return Cells(
            records.cells(first, null=["NA"] if from_r else []),
            records.lines,
            footer=None if self.footer is None else 0,
            separator=records.separator,
            missing=["NA"] if from_r and _has_only_bare_na(records) else None,
            set_aside=set_aside,
        )

    def _records(self, blocks: Iterable[bytes], filler: Filler) -> Iterator[Records]:
        """Each block's whole records. A quoted cell that a block cuts goes with the next one."""
        stated, skip = self.separator, self.skip or 0
        line, rest = 1, b""
        quote, separator = "", ","
        for block in blocks:
            data = rest + block
            if len(rest) > MAX_LINE:
                break
            if rest and quote.encode() not in block:  # the quoted cell goes on
                rest = data
                continue
            if data.isspace():
                line += data.count(b"\n")
                continue
            if line == 1 and (hint := _SEPARATOR_LINE.match(data)):
                stated, skip = stated or hint[1].decode(), max(skip, 1)
            lines = Records.of_lines(self.name, data, line)
            lines, line = lines[max(0, skip + 1 - line) :], line + len(lines)
            if filler.width is None and not rest:
                quote, separator = self._dialect(lines, stated)
            used = quote if quote.encode() in data else ""
            records, unclosed = filler.remove(replace(lines, separator=separator, quote=used))
            rest = unclosed.data().to_pybytes() if len(unclosed) else b""
            line -= len(unclosed)
            if len(records):
                yield records
        if rest:
            raise UserError(
                f"{self.name}:{line}: a quote opens here and is not closed. "
                "Close it, or set the loader option `quotes: false`."
            )

    def _dialect(self, lines: Records, separator: str | None) -> tuple[str, str]:
        """The quote and the separator."""
        head = dialect.first_lines(lines, self.comment)
        quote = dialect.guess_quote(head) if self.quotes else ""
        if separator:
            return quote, dialect.checked_separator(separator)
        return quote, dialect.guess_separator(replace(head, quote=quote))

    def _from_header(self, records: Records) -> tuple[Records, list[int]]:
        """The records from the header on, and the lines of any titles that are as wide as a row."""
        titles = 0
        if self.skip is None:
            titles = count_titles(self.name, records[:SAMPLE].rows(), records.lines)
        widths = records[: titles + 1].widths()
        wide = records.lines[np.flatnonzero(widths[:-1] == widths[-1])].tolist()
        records = dialect.without_orange_rows(records[titles:])
        return dialect.with_header_mended(records, self.comment), wide


def _has_only_bare_na(records: Records) -> bool:
    """Whether NA occurs, and never as the text "NA". Later files then share its meaning."""
    if not (np.frombuffer(records.data(), np.uint8) == ord("N")).any():
        return False
    separator = re.escape(records.separator)
    bare = records.matching(rf"(?:^|{separator})NA[{separator}\n]")
    return bool(bare.any() and not records.matching('"NA"').any())
