"""Prepare a workbook in memory for calamine.

Calamine allocates the whole rectangle around a sheet's cells, so one stray cell far away would cost
gigabytes. Empty stretches are therefore closed up.
"""

import re
import zipfile
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from knnlab import UserError
from knnlab_builtins.loaders.files import MAX_CELLS
from knnlab_builtins.loaders.percent import as_percentage, marked_xls, marked_xlsb, marked_xml

MAX_XML = 1 << 30  # bytes, once unpacked
_SMALL = 1_000_000  # cells, up to which a sheet may be as empty as it likes
_EMPTIEST = 50  # cells for each one that is written, beyond that
_ALL_LINES = range(1, 1 << 32)
_PLACE = re.compile(rb"""(?<=\sr=["'])([A-Z]{0,3})(\d+)""")  # of a cell, or of a row
_MERGED = re.compile(rb"mergeCell ref=[^>]*")
_ODS_PERCENTAGE = re.compile(rb'office:value-type="percentage"([^>]*?) office:value="([-+.\deE]+)"')
_ODS_GAP = re.compile(
    rb'(number-rows-repeated=")\d{5,}("[^>]*>\s*(?:<table:table-cell(?![^>]*value)[^>]*/>\s*)*</)'
)


@dataclass(frozen=True)
class Workbook:
    content: bytes
    marked: bytes | None  # a copy in which percentages are durations, if there are any
    lines: Sequence[int] = _ALL_LINES  # for each row of `content`, its number in the file


def prepared(path: Path) -> Workbook:
    content = path.read_bytes()
    try:
        if content.startswith(b"PK"):
            return _from_archive(path, content)
        return Workbook(content, marked_xls(content))
    except (UserError, MemoryError):
        raise
    except Exception as error:  # damage shows up as a dozen kinds of error
        raise no_workbook(path, error) from None


def _from_archive(path: Path, content: bytes) -> Workbook:
    with zipfile.ZipFile(BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_XML:
            raise UserError(
                f"{path.name} holds more than {MAX_XML >> 30} GiB once unpacked, which is the "
                "limit. Save the sheet as CSV."
            )
        members = {name: archive.read(name) for name in archive.namelist()}
    if "content.xml" in members:  # OpenDocument, whose cells say that they are percentages
        xml = _ODS_PERCENTAGE.sub(_ods_text, members["content.xml"])
        return Workbook(_zipped(members | {"content.xml": _ODS_GAP.sub(rb"\g<1>1\2", xml)}), None)
    sheets = {name: xml for name, xml in members.items() if re.search(r"sheets/[^/]+\.xml$", name)}
    sheets, lines = _closed_up(path, sheets)
    members |= sheets
    marked = None
    for name, mark in ("xl/styles.xml", marked_xml), ("xl/styles.bin", marked_xlsb):
        if name in members and (styles := mark(members[name])):
            marked = _zipped(members | {name: styles})
    return Workbook(_zipped(members), marked, lines)


def _zipped(members: dict[str, bytes]) -> bytes:
    content = BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def no_workbook(path: Path, error: Exception) -> UserError:
    return UserError(f"{path.name} is no workbook: {error}. Save it again, or name its `loader`.")


def check_area(path: Path, rows: int, columns: int, limit: int = MAX_CELLS) -> None:
    if rows * columns > limit:
        raise UserError(
            f"{path.name} has a sheet of {rows:,} rows by {columns:,} columns, where the limit is "
            f"{limit:,} cells. Delete any stray cells, or save the sheet as CSV."
        )


def _ods_text(cell: re.Match[bytes]) -> bytes:
    shown = as_percentage(float(cell[2])).encode()
    return b'office:value-type="string"%s office:string-value="%s"' % (cell[1], shown)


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
