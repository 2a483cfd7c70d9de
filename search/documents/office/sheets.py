"""Edits an Excel workbook. anydoc itself leaves out hidden sheets, rows and columns, and formats numbers."""

import re
from bisect import bisect_right
from itertools import pairwise

from lxml import etree
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils import column_index_from_string
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel

from ..archives import Element
from ..blocks import HIDDEN, require_length
from .edits import HEADER, EditedArchive, Settings, settings_of

_MONTH_ONLY = re.compile(r"(?:\[.*\])?(?:m+\W*y+|y+\W*m+)(?:;@)?", re.IGNORECASE)  # anydoc would add a day
_HAS_HIDDEN = "//*[@hidden='1' or @hidden='true' or @state='hidden' or @state='veryHidden']"
_UNCALCULATED = "formulas that were never calculated; open it and save it again"
_PAST_LAST_COLUMN = 1 << 15


def edit_sheets(file: EditedArchive) -> None:
    for part in file.xml_matching(r"xl/(workbook|sharedStrings|worksheets/\w+)\.xml"):
        for run in list(part.iter("{*}r")):
            file.restyle_run(run, settings_of(run.find("{*}rPr")))
        if part.xpath(_HAS_HIDDEN):
            file.dropped.append(HIDDEN)
    for part in file.xml_matching(r"xl/drawings/\w+\.xml"):
        if part.findtext(".//{*}t"):
            file.dropped.append("its text boxes")
    book: Settings = {}
    for part in file.xml_matching("xl/workbook.xml"):
        for child in part:
            book.update(child.items())
    epoch = MAC_EPOCH if book.get("date1904") in ("1", "true") else WINDOWS_EPOCH
    # A program that writes a formula without calculating it stores no value, or 0.
    unset = ("", "0") if book.get("fullCalcOnLoad") in ("1", "true") else ("",)
    strings = {
        str(n): string for part in file.xml_matching("xl/sharedStrings.xml") for n, string in enumerate(part)
    }
    styles, length = _styles(file), 0
    for sheet in file.xml_matching(r"xl/worksheets/\w+\.xml"):
        cells = [cell for cell in sheet.iter("{*}c") if len(cell)]
        for cell in cells:
            style = styles.get(cell.get("s", "0"), {})
            kind = cell.get("t", "n")  # "n" is a number, and "s" an index into the shared strings
            value = cell.findtext("{*}v", "")
            string = strings.get(value) if kind == "s" else cell.find("{*}is")
            runs = [] if string is None else string.findall("{*}r")  # each has its own font
            text = "" if string is None else "".join(run.findtext("{*}t", "") for run in [string, *runs])
            length += len(text)  # one long shared string may be in thousands of cells
            require_length(length)
            if kind == "n" and value in unset and cell.find("{*}f") is not None:
                file.dropped.append(_UNCALCULATED)
                cell[:] = []
            elif style.get("strike") and not runs:
                file.hide(cell[-1])
            elif style.get("b") and text:
                _set_text(cell, HEADER + text)
            elif (
                kind == "n"
                and value
                and _MONTH_ONLY.fullmatch(style.get("format", ""))
                and 1 <= float(value) < 1e6
            ):
                month = f"{from_excel(float(value), epoch):%B %Y}"
                _set_text(cell, HEADER + month if style.get("b") else month)
        if all(element.get("r") for element in sheet.iter("{*}row", "{*}c")):
            _close_gaps(sheet, cells)


def _styles(file: EditedArchive) -> dict[str, Settings]:
    """Each cell style, by its index: its font's settings, and its number format under the key "format"."""
    styles = {}
    for part in file.xml_matching("xl/styles.xml"):
        fonts = dict(enumerate(map(settings_of, part.iterfind("{*}fonts/{*}font"))))
        custom = {int(form.get("numFmtId")): form.get("formatCode") for form in part.iterfind("*/{*}numFmt")}
        formats = BUILTIN_FORMATS | custom
        for number, style in enumerate(part.iterfind("{*}cellXfs/{*}xf")):
            font = fonts.get(int(style.get("fontId", 0)), {})
            styles[str(number)] = font | {"format": formats.get(int(style.get("numFmtId", 0)), "")}
    return styles


def _set_text(cell: Element, text: str) -> None:
    """Replace a cell's contents with a string."""
    cell[:], cell.attrib["t"] = [], "str"
    etree.SubElement(cell, cell.tag.removesuffix("c") + "v").text = text


def _close_gaps(sheet: Element, cells: list[Element]) -> None:
    """Shrink each run of empty rows or columns to one, since anydoc fills in the grid up to the last cell.

    Rows are renumbered. Columns are marked as hidden, which anydoc leaves out.
    """
    addresses = [re.split(r"(\d+)", cell.get("r")) for cell in cells]
    rows = sorted({0} | {int(row) + below for _, row, _ in addresses for below in (0, 1)})
    for element in sheet.iter("{*}row", "{*}c", "{*}mergeCell"):
        name = "ref" if "ref" in element.attrib else "r"
        element.set(name, re.sub(r"\d+", lambda row: str(bisect_right(rows, int(row[0]))), element.get(name)))
    columns = sorted({column_index_from_string(column) for column, _, _ in addresses})
    hidden = etree.SubElement(sheet, sheet.tag.removesuffix("worksheet") + "cols")
    for before, after in pairwise([*columns, _PAST_LAST_COLUMN]):
        etree.SubElement(hidden, hidden.tag[:-1], min=str(before + 2), max=str(after - 1), hidden="1")
