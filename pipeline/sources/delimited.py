"""Rows under a header: CSV with any usual delimiter, and the sheets of an .xlsx file."""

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
from .layout import LOOKAHEAD, MAX_RECORD, Layout, Located, field_name, past_limit

_MAX_WORKBOOK_BYTES = 1 << 30  # unpacked


def read_csv(path: str, lines: Iterator[str], layout: Layout) -> Iterator[Located]:
    csv.field_size_limit(MAX_RECORD)
    header_line, delimiter, is_spaced, header = _find_csv_header(path, lines, layout)
    raw: list[str] = []  # the lines of the row that is being read

    def rows() -> Iterator[tuple[str, list[str]]]:
        reader = csv.reader(
            (raw.append(text) or text for text in lines),  # type: ignore[func-returns-value]
            delimiter=delimiter,
            skipinitialspace=is_spaced,
            strict=True,
        )
        line = header_line + 1
        try:
            for cells in reader:
                if len(raw) > 1 and _are_rows(raw, delimiter, len(header)):
                    raise csv.Error(f"a stray quote joins it to line {line + len(raw) - 1}")
                yield f"line {line}", cells
                line += len(raw)
                raw.clear()
        except csv.Error as error:
            if "field limit" in str(error):
                raise past_limit(path, f"line {line}", " Is a quote there never closed?") from error
            # After a broken quote there is no telling where the next record starts.
            raise UserError(
                f"{path} has broken quoting in the row at line {line} ({error}). Mend it."
            ) from error

    return _under(header, rows())


def _find_csv_header(path: str, lines: Iterator[str], layout: Layout) -> tuple[int, str, bool, list[str]]:
    """The first line with the layout's fields: its number, its delimiter, and if spaces follow that."""
    candidates = []
    for number, line in enumerate(islice(lines, LOOKAHEAD), start=1):
        splits = {mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True)) for mark in ",;\t|"}
        delimiter = max(splits, key=lambda mark: len(splits[mark]))
        candidates.append(header := _names(splits[delimiter]))
        if _is_header(path, header, layout):
            return number, delimiter, line.count(delimiter) == line.count(f"{delimiter} ") > 0, header
    raise layout.refusal(path, _likeliest(candidates))


def _are_rows(lines: list[str], delimiter: str, columns: int) -> bool:
    """Whether each line would be a whole row without its quotes. Prose has ", " and "1,000"."""
    mark = re.escape(delimiter)
    cut = re.compile(mark if delimiter == "\t" else rf"{mark}(?![ \n])(?!(?<=\d,)\d{{3}}\b)")
    return columns > 1 and all(len(cut.findall(line)) == columns - 1 for line in lines if line.strip())


def read_workbook(path: str, file: BinaryIO, layout: Layout) -> Iterator[Located]:
    """Every sheet that has the layout's fields. Formulas give the values that were saved with them."""
    import openpyxl  # here, as it is slow to import

    try:
        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > _MAX_WORKBOOK_BYTES:
            raise UserError(f"{path} unpacks to more than 1 GiB. Save it as CSV.")
        candidates, others = [], []
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs save wrong ones
            rows = (
                (f"sheet {sheet.title}, row {number}", [_cell_text(cell) for cell in row])
                for number, row in enumerate(sheet.iter_rows(), start=1)
            )
            for _, cells in islice(rows, LOOKAHEAD):
                candidates.append(header := _names(cells))
                if _is_header(path, header, layout):
                    yield from _under(
                        header, ((position, cells + [""] * len(header)) for position, cells in rows)
                    )
                    break
            else:
                others.append(sheet.title)
    except UserError:
        raise
    except Exception as error:  # openpyxl lets its ZIP and XML readers' own errors through
        raise UserError(
            f"{path} cannot be read: {error}. Save it again as .xlsx, with no password."
        ) from error
    if len(others) == len(sheets):
        raise layout.refusal(path, _likeliest(candidates))
    for title in others:
        print(printable(f"Left out sheet {title} of {path}: it lacks the columns."), file=sys.stderr)


def _cell_text(cell: Any) -> str:
    from openpyxl.utils.escape import unescape

    if (value := cell.value) is None or cell.data_type == "e":  # such as #N/A
        return ""
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, date | time | timedelta | int):
        return str(value)
    if isinstance(value, float):
        return f"{100 * value:.15g}%" if cell.number_format.endswith("%") else f"{value:.15g}"
    return unescape(value).replace("\r\n", "\n")


def _names(cells: Iterable[str]) -> list[str]:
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


def _likeliest(candidates: list[list[str]]) -> list[str]:
    """A line of one cell may be a title above the header."""
    return next(chain((cells for cells in candidates if len(cells) > 1), filter(None, candidates)), [])


def _under(header: list[str], rows: Iterable[tuple[str, list[str]]]) -> Iterator[Located]:
    """Files that were joined repeat their header, perhaps in another order."""
    longest = max(map(len, header)) + 8
    for position, cells in rows:
        if not any(cell.strip() for cell in cells):
            continue
        if len(cells[0]) <= longest and sorted(names := _names(cells)) == sorted(header):
            header = names
        elif len(cells) < len(header) or any(cell.strip() for cell in cells[len(header) :]):
            yield position, Rejected("malformed", f"{len(cells)} cells under {len(header)} columns")
        else:
            yield position, dict(zip(header, cells, strict=False))
