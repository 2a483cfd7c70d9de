"""Reads tables that have a header row: CSV with any usual delimiter, and the sheets of an .xlsx file."""

import csv
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from itertools import chain, islice
from typing import Any, BinaryIO

from ...errors import UserError, printable
from ..example import Rejected
from .layout import LOOKAHEAD, MAX_RECORD, Layout, LocatedRecord, field_name, record_too_long

_MAX_WORKBOOK_BYTES = 1 << 30  # unpacked


def read_csv(path: str, lines: Iterator[str], layout: Layout) -> Iterator[LocatedRecord]:
    csv.field_size_limit(MAX_RECORD)
    header_line, delimiter, is_spaced, header = _find_csv_header(path, lines, layout)
    raw: list[str] = []  # the lines of the row that is being read

    def recorded_lines() -> Iterator[str]:
        for text in lines:
            raw.append(text)
            yield text

    def rows() -> Iterator[tuple[str, list[str]]]:
        reader = csv.reader(recorded_lines(), delimiter=delimiter, skipinitialspace=is_spaced, strict=True)
        line = header_line + 1
        try:
            for cells in reader:
                if len(raw) > 1 and _look_like_rows(raw, delimiter, len(header)):
                    raise csv.Error(f"a stray quote joins it to line {line + len(raw) - 1}")
                yield f"line {line}", cells
                line += len(raw)
                raw.clear()
        except csv.Error as error:
            if "field limit" in str(error):
                raise record_too_long(path, f"line {line}", " Is a quote there never closed?") from error
            # After a broken quote there is no telling where the next record starts.
            raise UserError(
                f"{path} has broken quoting in the row at line {line} ({error}). Mend it."
            ) from error

    return _records(header, rows())


def _find_csv_header(path: str, lines: Iterator[str], layout: Layout) -> tuple[int, str, bool, list[str]]:
    """Finds the first line that has the layout's fields.

    Returns its line number, its delimiter, whether a space follows each delimiter, and the column names.
    """
    candidates = []
    for number, line in enumerate(islice(lines, LOOKAHEAD), start=1):
        splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in ",;\t|"}
        delimiter = max(splits, key=lambda mark: len(splits[mark]))
        header = _column_names(splits[delimiter])
        candidates.append(header)
        if _is_header(path, header, layout):
            is_spaced = delimiter in line and line.count(delimiter) == line.count(f"{delimiter} ")
            return number, delimiter, is_spaced, header
    raise layout.refusal(path, _likeliest_header(candidates))


def _look_like_rows(lines: list[str], delimiter: str, columns: int) -> bool:
    """Whether each line of a multi-line row looks like a whole row, which suggests a stray quote.

    A comma before a space, or in a number such as 1,000, is taken for prose and not for a delimiter.
    """
    mark = re.escape(delimiter)
    cut = re.compile(mark if delimiter == "\t" else rf"{mark}(?![ \n])(?!(?<=\d,)\d{{3}}\b)")
    return columns > 1 and all(len(cut.findall(line)) == columns - 1 for line in lines if line.strip())


def read_workbook(path: str, file: BinaryIO, layout: Layout) -> Iterator[LocatedRecord]:
    """Yields the records of every sheet that has the layout's fields. A formula gives its saved value."""
    import openpyxl  # here, as it is slow to import

    try:
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > _MAX_WORKBOOK_BYTES:
            raise UserError(f"{path} unpacks to more than 1 GiB. Save it as CSV.")
        candidates, sheets_left_out = [], []
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs save wrong ones
            rows = (
                (f"sheet {sheet.title}, row {number}", [_cell_text(cell) for cell in row])
                for number, row in enumerate(sheet.iter_rows(), start=1)
            )
            for _, cells in islice(rows, LOOKAHEAD):
                header = _column_names(cells)
                candidates.append(header)
                if _is_header(path, header, layout):
                    # A sheet does not store the empty cells at the end of a row.
                    padded = ((position, cells + [""] * len(header)) for position, cells in rows)
                    yield from _records(header, padded)
                    break
            else:
                sheets_left_out.append(sheet.title)
    except UserError:
        raise
    except Exception as error:  # openpyxl lets its ZIP and XML readers' own errors through
        raise UserError(
            f"{path} cannot be read: {error}. Save it again as .xlsx, with no password."
        ) from error
    if len(sheets_left_out) == len(sheets):
        raise layout.refusal(path, _likeliest_header(candidates))
    for title in sheets_left_out:
        print(printable(f"Left out sheet {title} of {path}: it lacks the columns."), file=sys.stderr)


def _cell_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if value is None or cell.data_type == "e":  # an error, such as #N/A
        return ""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, date | time | timedelta | int):
        return str(value)
    if isinstance(value, float):
        return f"{100 * value:.15g}%" if cell.number_format.endswith("%") else f"{value:.15g}"
    return unescape(value).replace("\r\n", "\n")


def _column_names(cells: Iterable[str]) -> list[str]:
    names = [field_name(cell) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _is_header(path: str, names: list[str], layout: Layout) -> bool:
    if not layout.fits(names):
        return False
    for field in chain(*layout.alternatives, layout.optional):
        if names.count(field) > 1:
            raise UserError(f"{path} has more than one column named {field!r}. Keep one.")
    return True


def _likeliest_header(candidates: list[list[str]]) -> list[str]:
    """The line that was most likely meant as the header, for the error message."""
    for cells in candidates:
        if len(cells) > 1:  # a line of one cell may be a title above the header
            return cells
    return next((cells for cells in candidates if cells), [])


def _records(header: list[str], rows: Iterable[tuple[str, list[str]]]) -> Iterator[LocatedRecord]:
    """Turns rows into records, with the header's names as keys. Blank rows are skipped.

    Concatenated files repeat their header, perhaps with the columns in another order.
    """
    longest = max(map(len, header)) + 8  # a quick test for a header, with room for quotes and spaces
    for position, cells in rows:
        if not any(cell.strip() for cell in cells):
            continue
        if len(cells[0]) <= longest and sorted(names := _column_names(cells)) == sorted(header):
            header = names
        elif len(cells) < len(header) or any(cell.strip() for cell in cells[len(header) :]):
            yield position, Rejected("malformed", f"{len(cells)} cells under {len(header)} columns")
        else:
            yield position, dict(zip(header, cells, strict=False))
