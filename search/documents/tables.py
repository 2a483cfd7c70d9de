"""A table, as a line for each row. A row is read alone, so each cell says which column it is in.

A wrong name is worse than none. Where the header is in doubt, it is one more line, and no cell is named.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise, takewhile
from typing import NamedTuple

from .blocks import require_length

NUMBER = re.compile(r"([^\w\s]{0,2}) ?\d[\d.,:/ -]*(?: ?([^\d\s]{1,6}))?")  # with its currency or unit
_YEAR = re.compile(r"(?:19|20)\d\d")
_MOST_COLUMNS = 1_000  # that a cell spans, as in HTML's standard
_MOST_HEADER_ROWS = 4
_SAMPLE = 50  # rows by which a table is judged


class Cell(NamedTuple):
    text: str
    rows: int = 1  # that it spans; 0 is all the rest
    columns: int = 1
    is_header: bool = False
    is_bold: bool = False


class _Row(NamedTuple):
    number: int
    cells: dict[int, Cell]  # those with text, by column. A cell stands in every place that it spans.

    def within(self, columns: range) -> "_Row":
        return _Row(self.number, {column: cell for column, cell in self.cells.items() if column in columns})

    @property
    def texts(self) -> list[str]:
        return list({id(cell): cell.text for cell in self.cells.values()}.values())

    @property
    def shape(self) -> tuple[tuple[int, str | None], ...]:
        return tuple((column, _unit(cell.text)) for column, cell in self.cells.items())

    @property
    def is_labels(self) -> bool:
        """It has no numbers but a run of years."""
        numbers = set(filter(NUMBER.fullmatch, self.texts))
        years = sorted(map(int, filter(_YEAR.fullmatch, numbers)))
        return not numbers or (len(years) > 1 and len(numbers) == len(years) == years[-1] - years[0] + 1)

    @property
    def stands_out(self) -> bool:
        words = [cell for cell in self.cells.values() if not _YEAR.fullmatch(cell.text)]
        return all(cell.is_header or cell.is_bold for cell in words or self.cells.values())


class _Table(NamedTuple):
    header: list[_Row]
    names: dict[int, str]  # by column
    body: list[_Row]


def table_lines(cells: list[list[Cell]], is_sheet: bool) -> Iterator[tuple[int, str, bool]]:
    """Each with its row's number, and whether it is a row of data, and not a title or a note."""
    above: dict[int, _Table] = {}  # the last table that started in each column
    for rows in _tables(_without_spacers(_grid(cells))):
        # A table often opens with a title, and with lines such as "Exported: | 3 May".
        half = max(len(row.cells) for row in rows) / 2
        start = next((n for n, row in enumerate(rows) if len(row.texts) > 1 and len(row.cells) > half), None)
        left = min(min(row.cells) for row in rows)
        yield from ((row.number, _line(row, {}, left), half < 1) for row in rows[:start])
        if start is None:
            continue
        rows, left = rows[start:], min(min(row.cells) for row in rows[start:])
        if left in above and _goes_on(above[left], rows[0]):
            table = above[left]._replace(body=rows)
        else:
            is_apart = left not in above or _is_apart(above[left], rows[0])
            header = _header(rows, left, is_first=not above, is_sheet=is_sheet, is_apart=is_apart)
            table = _Table(header, _names(header), rows[len(header) :])
            data = (row for row in table.body if len(row.texts) > 1)
            named = table.names.keys() & {column for row in data for column in row.cells}
            if any(row.cells.keys() - named for row in header):  # or some of its words would be lost
                yield from ((row.number, "; ".join(row.texts), True) for row in header)
        above[left] = table
        for row in table.body:
            column, cell = next(iter(row.cells.items()))
            is_note = len(row.texts) == 1 and (cell.columns > 1 or column == left)
            yield row.number, _line(row, {} if is_note else table.names, left), not is_note


def _grid(rows: list[list[Cell]]) -> list[_Row]:
    places: list[dict[int, Cell]] = [{} for _ in rows]
    size = 0
    for number, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in places[number]:
                column += 1
            columns = range(column, column := column + min(max(cell.columns, 1), _MOST_COLUMNS))
            last = number + cell.rows if cell.rows > 0 else None
            for spanned in places[number:last] if cell.text or cell.rows != 1 else ():
                spanned.update(dict.fromkeys(columns, cell))
                require_length(size := size + len(columns) * (len(cell.text) + 1))
    return [_Row(n, {c: row[c] for c in sorted(row) if row[c].text}) for n, row in enumerate(places)]


def _without_spacers(grid: list[_Row]) -> Iterator[_Row]:
    """An empty row under a lone row of labels only sets the header off."""
    padded = [_Row(-1, {}), _Row(-1, {}), *grid, _Row(-1, {})]
    for earlier, before, row, after in zip(*(padded[start:] for start in range(4)), strict=False):
        is_under_labels = not row.cells and len(earlier.texts) < 2 < len(before.texts) and before.is_labels
        if not is_under_labels or after.stands_out:
            yield row


def _tables(grid: Iterable[_Row]) -> Iterator[list[_Row]]:
    """One grid may hold several: under or beside each other with a gap, or each under its own header."""
    for rows in (list(run) for is_filled, run in groupby(grid, lambda row: bool(row.cells)) if is_filled):
        if (column := _second_table(rows)) is not None:
            yield from _tables(row.within(range(column)) for row in rows)
            yield from _tables(row.within(range(column, sys.maxsize)) for row in rows)
            continue
        starts = [
            number
            for number, (before, row) in enumerate(pairwise(rows[:-1]), start=1)
            if row.stands_out and row.is_labels and len(row.texts) > 1
            if not before.stands_out and len(before.texts) > 1 and number > 1
        ]
        yield from (rows[start:end] for start, end in pairwise([0, *starts, len(rows)]))


def _second_table(rows: list[_Row]) -> int | None:
    """The column where one starts, after an empty one. It has its own header, and its rows own names."""
    full = [row for row in rows if len(row.texts) > 1]
    used = {column for row in full for column in row.cells}
    for column in sorted(used)[1:]:
        if column - 1 not in used and column + 1 in used:
            right = [row.within(range(column, sys.maxsize)) for row in full[:_SAMPLE] if column in row.cells]
            if not _is_numeric(right[1:], column) and _header(right, column):
                return column
    return None


def _goes_on(table: _Table, row: _Row) -> bool:
    """After an empty row or a page break, a row is the table's if it is like its rows and like no header."""
    may_be_header = row.is_labels and (row.stands_out or not (table.header and table.header[0].stands_out))
    return not may_be_header and any(row.shape == earlier.shape for earlier in table.body[-_SAMPLE:])


def _is_apart(table: _Table, row: _Row) -> bool:
    """Whether a row starts afresh: after a gap, as a marked header, or as the table's own header again."""
    is_marked = all(cell.is_header for cell in row.cells.values())
    return (
        row.number > table.body[-1].number + 1
        or is_marked
        or row.texts in (top.texts for top in table.header)
    )


def _unit(text: str) -> str | None:
    """None, unless it is a number."""
    return (
        "".join(filter(None, number.groups())).strip("-−()") if (number := NUMBER.fullmatch(text)) else None
    )


def _is_numeric(rows: list[_Row], column: int) -> bool:
    units = [
        _unit(row.cells[column].text) for row in rows[:_SAMPLE] if column in row.cells and len(row.texts) > 1
    ]
    return bool(units) and units.count(None) <= len(units) / 5


def _header(
    rows: list[_Row], left: int, *, is_first: bool = False, is_sheet: bool = False, is_apart: bool = True
) -> list[_Row]:
    """The rows at the top that are marked as a header, or bold, or words over numbers."""

    def is_over_numbers(place: int) -> bool:
        below = [row for row in rows[place + 1 : place + _SAMPLE] if left in row.cells or not row.is_labels]
        return rows[place].is_labels and any(_is_numeric(below, column) for column in rows[place].cells)

    def is_subheader(place: int) -> bool:
        """It takes two signs, since any one of them also fits a row of data."""
        before, row = rows[place - 1 : place + 1]
        has_no_name = row.cells.get(left, before.cells.get(left)) is before.cells.get(left)
        is_grouped = any(cell.columns > 1 for cell in before.cells.values())
        signs = is_grouped + has_no_name + is_over_numbers(place) + row.stands_out
        return all(cell.is_header for cell in row.cells.values()) or (row.is_labels and signs > 1)

    first = rows[0]
    is_form = any(cell.is_bold or cell.is_header or cell.text.endswith(":") for cell in first.cells.values())
    if first.stands_out:  # within a table, so may a row of data
        is_header = is_first or (first.is_labels if is_apart else is_over_numbers(0))
    elif len(first.cells) == 2 and left in first.cells:  # "Customer | Acme" may stand over "Invoice | 1042"
        units = {row.shape[-1][1] for row in rows[1:]}
        is_one_measure = len(units) == 1 and None not in units and len(rows) > (2 if all(units) else 5)
        is_header = not is_form and first.is_labels and (is_one_measure or _is_numeric(rows[1:], left))
    else:
        is_header = not is_form and (is_over_numbers(0) or (is_sheet and is_first and first.is_labels))
    more = takewhile(is_subheader, range(1, min(len(rows) - 1, _MOST_HEADER_ROWS)))
    return rows[: 1 + len(list(more))] if is_header and len(rows) > 1 else []


def _names(header: list[_Row]) -> dict[int, str]:
    """Two cells that give the same name give none: what tells their columns apart is not known."""
    columns = {column for row in header for column in row.cells}
    over = {column: [row.cells[column] for row in header if column in row.cells] for column in columns}
    names = {c: ", ".join(dict.fromkeys(cell.text.rstrip(":") for cell in over[c])) for c in columns}
    uses = Counter({id(over[column][-1]): name for column, name in names.items()}.values())
    return {column: name for column, name in names.items() if uses[name] == 1}


def _line(row: _Row, names: dict[int, str], left: int) -> str:
    if not names:
        label, *values = texts = row.texts
        is_pair = len(values) == 1 and left in row.cells and not NUMBER.fullmatch(label)
        return f"{label.rstrip(':')}: {values[0]}" if is_pair else "; ".join(texts)
    named = {id(cell) for column, cell in row.cells.items() if column in names}
    parts = {  # a wide cell may also span a column with no name
        (names.get(column), id(cell)): f"{names[column]}: {cell.text}" if column in names else cell.text
        for column, cell in row.cells.items()
        if column in names or id(cell) not in named
    }
    return "; ".join(parts.values())
