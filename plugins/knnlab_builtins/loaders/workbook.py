"""Mend a workbook's XML in memory, for two things that calamine does not do.

Calamine ignores number formats, so a cell that shows 40% would be 0.4 where the same sheet saved as
CSV gives 40. And it allocates the whole rectangle around a sheet's cells, so one stray cell far
away would cost gigabytes. Percentages therefore become text, and empty stretches are closed up.
"""

import re
import zipfile
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree

from knnlab import UserError
from knnlab_builtins.loaders.files import MAX_CELLS

MAX_XML = 1 << 30  # bytes, once unpacked
_SMALL = 1_000_000  # cells, up to which a sheet may be as empty as it likes
_EMPTIEST = 50  # cells for each one that is written, beyond that
_ALL_LINES = range(1, 1 << 32)
_PERCENT_FORMATS = {"9", "10"}  # the built-in ones
_PLACE = re.compile(rb"""(?<=\sr=["'])([A-Z]{0,3})(\d+)""")  # of a cell, or of a row
_MERGED = re.compile(rb"mergeCell ref=[^>]*")
_CELL = re.compile(
    rb"""(?P<open><(?:\w+:)?c\s[^>]*?\bs=["'](?P<style>\d+)["'][^>/]*)>\s*"""
    rb"(?:<(?:\w+:)?f\b[^>]*(?:/>|>[^<]*<[^>]*>)\s*)?"  # a formula
    rb"(?P<value><(?:\w+:)?v>)(?P<number>-?\d+\.?\d*(?:[eE][-+]?\d+)?)(?=<)"
)
_TYPE = re.compile(rb"""\st=["'](\w+)["']""")
_ODS_PERCENTAGE = re.compile(rb'office:value-type="percentage"([^>]*?) office:value="([-+.\deE]+)"')
_ODS_GAP = re.compile(
    rb'(number-rows-repeated=")\d{5,}("[^>]*>\s*(?:<table:table-cell(?![^>]*value)[^>]*/>\s*)*</)'
)


@dataclass(frozen=True)
class Workbook:
    content: BytesIO
    lines: Sequence[int] = _ALL_LINES  # for each row of `content`, its number in the file


def prepared(path: Path) -> Workbook:
    content = BytesIO(path.read_bytes())
    if not zipfile.is_zipfile(content):  # an .xls, or no workbook
        return Workbook(BytesIO(content.getvalue()))
    try:
        with zipfile.ZipFile(content) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_XML:
                raise UserError(
                    f"{path.name} holds more than {MAX_XML >> 30} GiB once unpacked, which is the "
                    "limit. Save the sheet as CSV."
                )
            members = {name: archive.read(name) for name in archive.namelist()}
        mended, lines = _mended(path, members)
    except (UserError, MemoryError):
        raise
    except Exception as error:  # damage shows up as a dozen kinds of error
        raise no_workbook(path, error) from None
    content = BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in (members | mended).items():
            archive.writestr(name, data)
    content.seek(0)
    return Workbook(content, lines)


def no_workbook(path: Path, error: Exception) -> UserError:
    return UserError(f"{path.name} is no workbook: {error}. Save it again, or name its `loader`.")


def check_area(path: Path, rows: int, columns: int, limit: int = MAX_CELLS) -> None:
    if rows * columns > limit:
        raise UserError(
            f"{path.name} has a sheet of {rows:,} rows by {columns:,} columns, where the limit is "
            f"{limit:,} cells. Delete any stray cells, or save the sheet as CSV."
        )


def _mended(path: Path, members: dict[str, bytes]) -> tuple[dict[str, bytes], Sequence[int]]:
    if "content.xml" in members:
        xml = _ODS_PERCENTAGE.sub(_ods_text, members["content.xml"])
        return {"content.xml": _ODS_GAP.sub(rb"\g<1>1\2", xml)}, _ALL_LINES
    sheets = {name: xml for name, xml in members.items() if re.search(r"sheets/[^/]+\.xml$", name)}
    if styles := _percent_styles(members.get("xl/styles.xml", b"<none/>")):
        sheets = {name: _with_percent_text(xml, styles) for name, xml in sheets.items()}
    return _closed_up(path, sheets)


def _percent_styles(xml: bytes) -> set[bytes]:
    """The numbers of the cell styles that show a value times 100, with a percent sign."""
    root = ElementTree.fromstring(xml)
    formats = set(_PERCENT_FORMATS)
    for custom in root.iterfind("{*}numFmts/{*}numFmt"):
        if "%" in re.sub(r'"[^"]*"|[\\_*].', "", custom.get("formatCode", "")):
            formats.add(custom.get("numFmtId", ""))
    styles = enumerate(root.iterfind("{*}cellXfs/{*}xf"))
    return {b"%d" % number for number, style in styles if style.get("numFmtId") in formats}


def _with_percent_text(xml: bytes, styles: set[bytes]) -> bytes:
    def text(cell: re.Match[bytes]) -> bytes:
        if cell["style"] not in styles or _TYPE.findall(cell["open"]) not in ([], [b"n"]):
            return cell[0]
        opening = _TYPE.sub(b"", cell["open"])
        return b'%s t="str">%s%s' % (opening, cell["value"], _percentage(cell["number"]))

    return _CELL.sub(text, xml)


def _ods_text(cell: re.Match[bytes]) -> bytes:
    return b'office:value-type="string"%s office:string-value="%s"' % (
        cell[1],
        _percentage(cell[2]),
    )


def _percentage(number: bytes) -> bytes:
    return b"%.15g%%" % (100 * float(number))


def _closed_up(path: Path, sheets: dict[str, bytes]) -> tuple[dict[str, bytes], Sequence[int]]:
    """If a sheet is mostly empty, leave out the rows and the columns that no sheet uses."""
    used = [_used(xml) for xml in sheets.values()]
    if all(max(r, default=0) * max(c, default=0) <= max(_SMALL, 4 * n) for r, c, n in used):
        return sheets, _ALL_LINES
    rows = sorted({row for found, _, _ in used for row in found})
    columns = sorted({column for _, found, _ in used for column in found})
    for own_rows, own_columns, cells in used:
        height = bisect(rows, max(own_rows, default=0))
        width = bisect(columns, max(own_columns, default=0))
        check_area(path, height, width, max(5 * _SMALL, _EMPTIEST * cells))

    def moved(place: re.Match[bytes]) -> bytes:
        column = bisect(columns, _column_number(place[1]))
        return b"%s%d" % (_column_letters(column), bisect(rows, int(place[2])))

    def merge_moved(merge: re.Match[bytes]) -> bytes:
        return re.sub(rb"([A-Z]{1,3})(\d+)", moved, merge[0])

    closed = {
        name: _MERGED.sub(merge_moved, _PLACE.sub(moved, xml)) for name, xml in sheets.items()
    }
    return closed, rows


def _used(xml: bytes) -> tuple[set[int], set[int], int]:
    """A sheet's row numbers and column numbers, and how many cells it writes."""
    letters = re.findall(rb""" r=["']([A-Z]{1,3})""", xml)
    rows = re.findall(rb"""row [^>]*?\br=["'](\d+)""", xml) or re.findall(rb' r="[A-Z]+(\d+)', xml)
    return set(map(int, rows)), set(map(_column_number, set(letters))), len(letters)


def _column_number(letters: bytes) -> int:
    """1 for A, 27 for AA, and 0 for no letters."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(letters[::-1]))


def _column_letters(number: int) -> bytes:
    if not number:
        return b""
    before, last = divmod(number - 1, 26)
    return _column_letters(before) + bytes([ord("A") + last])
