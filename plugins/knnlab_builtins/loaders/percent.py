"""Find the cells that a workbook shows as percentages.

A cell that shows 40% holds 0.4, where the same sheet saved as CSV gives 40. Calamine tells of no
number format but those of dates and durations. So a copy of the workbook gets a duration's format
in place of each percentage's, and the numbers that calamine reads as durations there are the ones.
"""

import re
from collections.abc import Iterator
from struct import pack_into, unpack_from
from xml.etree import ElementTree

_BUILT_IN = {9: "0%", 10: "0.00%"}
_DURATION = 46  # [h]:mm:ss
# The types of records, in Microsoft's [MS-XLS] and [MS-XLSB].
_XLS_START = re.compile(rb"\x09\x08[\x08\x10]\x00\x00([\x05\x06])\x05\x00")  # with the version
_XLS_FORMAT, _XLS_STYLE, _XLS_SHEET = 0x41E, 0xE0, 0x85
_XLSB_FORMAT, _XLSB_STYLE = 44, 47


def as_percentage(number: float) -> str:
    return f"{100 * number:.15g}%"


def marked_xml(styles: bytes) -> bytes | None:
    """The styles of an .xlsx with their percentages marked, or None if they have none."""
    root = ElementTree.fromstring(styles)
    custom = root.iterfind("{*}numFmts/{*}numFmt")
    formats = _BUILT_IN | {int(f.attrib["numFmtId"]): f.get("formatCode", "") for f in custom}
    found = False
    for style in root.iterfind("{*}cellXfs/{*}xf"):
        if _is_percentage(formats.get(int(style.get("numFmtId", 0)), "")):
            style.set("numFmtId", str(_DURATION))
            found = True
    return bytes(ElementTree.tostring(root)) if found else None


def marked_xlsb(styles: bytes) -> bytes | None:
    formats, places = dict(_BUILT_IN), []
    for kind, start, end in _xlsb_records(styles):
        if kind == _XLSB_FORMAT:
            formats[_short(styles, start)] = styles[start + 6 : end].decode("utf-16-le", "replace")
        elif kind == _XLSB_STYLE and _short(styles, start) != 0xFFFF:  # else it is no cell's
            places.append(start + 2)
    return _marked(styles, formats, places)


def marked_xls(book: bytes) -> bytes | None:
    """The whole of an .xls. Its styles come first, and so lie in one stretch of the file."""
    if not (first := _XLS_START.search(book)):
        return None
    formats, places, end = dict(_BUILT_IN), [], first.start()
    while (kind := _short(book, end)) != _XLS_SHEET:
        start, end = end + 4, end + 4 + _short(book, end + 2)
        if kind == _XLS_FORMAT:
            recent = first[1] == b"\x06"  # since Excel 97, the text may be UTF-16
            text = book[start + (5 if recent else 3) : end]
            encoding = "utf-16-le" if recent and book[start + 4] & 1 else "latin-1"
            formats[_short(book, start)] = text.decode(encoding, "replace")
        elif kind == _XLS_STYLE and not _short(book, start + 4) & 4:  # else it is no cell's
            places.append(start + 2)
    return _marked(book, formats, places)


def _marked(data: bytes, formats: dict[int, str], places: list[int]) -> bytes | None:
    """`places` says where each cell style has the number of its format."""
    places = [place for place in places if _is_percentage(formats.get(_short(data, place), ""))]
    copy = bytearray(data)
    for place in places:
        pack_into("<H", copy, place, _DURATION)
    return bytes(copy) if places else None


def _is_percentage(number_format: str) -> bool:
    """A percent sign that is quoted or escaped is only shown, and multiplies nothing."""
    return "%" in re.sub(r'"[^"]*"|[\\_*].', "", number_format)


def _xlsb_records(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Each record's type, start and end. Its type and size come first, seven bits to a byte."""
    end, numbers = 0, re.compile(rb"([\x80-\xff]?[\0-\x7f])([\x80-\xff]{0,3}[\0-\x7f])")
    while head := numbers.match(data, end):
        kind, size = (sum((b & 127) << 7 * i for i, b in enumerate(n)) for n in head.groups())
        end = head.end() + size
        yield kind, head.end(), end


def _short(data: bytes, place: int) -> int:
    return int(unpack_from("<H", data, place)[0])
