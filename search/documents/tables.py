"""Turns a table into one line of text for each row, such as "Van: Heron; Depot: Millbrook".

A row is retrieved on its own, so each cell is prefixed with its column's name. A wrong name is worse than
none, so a header that is in doubt becomes an ordinary line, and the cells get no names.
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
_MOST_COLUMNS = 1_000  # the widest span of a cell, as in the HTML standard
_MOST_HEADER_ROWS = 4
_SAMPLE_ROWS = 50  # how many rows the heuristics look at


class Cell(NamedTuple):
    text: str
    rows: int = 1  # the rowspan; 0 means all the remaining rows
    columns: int = 1
    is_header: bool = False
    is_bold: bool = False


class _Row(NamedTuple):
    number: int
    # The non-empty cells, by column. A merged cell appears in every position that it spans.
    cells: dict[int, Cell]

    def within(self, columns: range) -> "_Row":
        return _Row(self.number, {column: cell for column, cell in self.cells.items() if column in columns})

    @property
    def texts(self) -> list[str]:
        """The cells' texts, with a merged cell counted once."""
        return list({id(cell): cell.text for cell in self.cells.values()}.values())

    @property
    def shape(self) -> tuple[tuple[int, str | None], ...]:
        """Each filled column with its unit, or with None if its cell is not a number."""
        return tuple((column, _unit(cell.text)) for column, cell in self.cells.items())

    @property
    def is_labels(self) -> bool:
        """Whether the row could be column names: it has no numbers, or only consecutive years."""
        numbers = set(filter(NUMBER.fullmatch, self.texts))
        years = sorted(map(int, filter(_YEAR.fullmatch, numbers)))
        return not numbers or (len(years) > 1 and len(numbers) == len(years) == years[-1] - years[0] + 1)

    @property
    def is_emphasised(self) -> bool:
        """Whether every cell is bold or a header cell. Years count only if the row has nothing else."""
        words = [cell for cell in self.cells.values() if not _YEAR.fullmatch(cell.text)]
        return all(cell.is_header or cell.is_bold for cell in words or self.cells.values())


class _Table(NamedTuple):
    header: list[_Row]
    names: dict[int, str]  # by column
    body: list[_Row]


def table_lines(cells: list[list[Cell]], is_sheet: bool) -> Iterator[tuple[int, str, bool]]:
    """Yield each line as (row number, text, is_row). `is_row` is false for a title or a note."""
    above: dict[int, _Table] = {}  # the last table that started in each column
    for rows in _tables(_without_spacers(_grid(cells))):
        # A table often opens with a title, and with lines such as "Exported: | 3 May".
        # The table proper starts at the first row that fills more than half of its width.
        width = max(len(row.cells) for row in rows)
        is_wide = [len(row.texts) > 1 and len(row.cells) > width / 2 for row in rows]
        start = is_wide.index(True) if any(is_wide) else len(rows)
        left = min(min(row.cells) for row in rows)
        for row in rows[:start]:
            yield row.number, _line(row, {}, left), width == 1
        rows = rows[start:]
        if not rows:
            continue
        left = min(min(row.cells) for row in rows)
        if left in above and _continues(above[left], rows[0]):
            table = above[left]._replace(body=rows)
        else:
            is_apart = left not in above or _is_apart(above[left], rows[0])
            header = _header(rows, left, is_first=not above, is_sheet=is_sheet, is_apart=is_apart)
            table = _Table(header, _names(header), rows[len(header) :])
            data = (row for row in table.body if len(row.texts) > 1)
            named = table.names.keys() & {column for row in data for column in row.cells}
            # If a header cell names no data, the header is written out too, so that its words are not lost.
            if any(row.cells.keys() - named for row in header):
                yield from ((row.number, "; ".join(row.texts), True) for row in header)
        above[left] = table
        for row in table.body:
            column, cell = next(iter(row.cells.items()))
            is_note = len(row.texts) == 1 and (cell.columns > 1 or column == left)
            yield row.number, _line(row, {} if is_note else table.names, left), not is_note


def _grid(rows: list[list[Cell]]) -> list[_Row]:
    """Give each cell its columns, following the row and column spans as a browser does."""
    grid: list[dict[int, Cell]] = [{} for _ in rows]
    size = 0
    for number, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in grid[number]:
                column += 1
            columns = range(column, column + min(max(cell.columns, 1), _MOST_COLUMNS))
            column = columns.stop
            if not cell.text and cell.rows == 1:
                continue
            last = number + cell.rows if cell.rows > 0 else None
            for spanned in grid[number:last]:
                spanned.update(dict.fromkeys(columns, cell))
                size += len(columns) * (len(cell.text) + 1)
                require_length(size)
    return [_Row(n, {c: row[c] for c in sorted(row) if row[c].text}) for n, row in enumerate(grid)]


def _without_spacers(grid: list[_Row]) -> Iterator[_Row]:
    """Drop an empty row that only separates a header from its body, so that it does not split the table."""
    padded = [_Row(-1, {}), _Row(-1, {}), *grid, _Row(-1, {})]
    for earlier, before, row, after in zip(*(padded[start:] for start in range(4)), strict=False):
        is_under_labels = not row.cells and len(earlier.texts) < 2 < len(before.texts) and before.is_labels
        if not is_under_labels or after.is_emphasised:
            yield row


def _tables(grid: Iterable[_Row]) -> Iterator[list[_Row]]:
    """Split a grid into its tables: at empty rows, at empty columns, and at each new bold header."""
    for is_filled, run in groupby(grid, lambda row: bool(row.cells)):
        if not is_filled:
            continue
        rows = list(run)
        if (column := _second_table(rows)) is not None:
            yield from _tables(row.within(range(column)) for row in rows)
            yield from _tables(row.within(range(column, sys.maxsize)) for row in rows)
            continue
        starts = [
            number
            for number, (before, row) in enumerate(pairwise(rows[:-1]), start=1)
            if row.is_emphasised and row.is_labels and len(row.texts) > 1
            if not before.is_emphasised and len(before.texts) > 1 and number > 1
        ]
        yield from (rows[start:end] for start, end in pairwise([0, *starts, len(rows)]))


def _second_table(rows: list[_Row]) -> int | None:
    """The first column of a second table to the right, if there is one.

    It must follow an empty column, have its own header, and start with a column that is not numeric.
    """
    full = [row for row in rows if len(row.texts) > 1]
    used = {column for row in full for column in row.cells}
    for column in sorted(used)[1:]:
        if column - 1 not in used and column + 1 in used:
            right = [
                row.within(range(column, sys.maxsize)) for row in full[:_SAMPLE_ROWS] if column in row.cells
            ]
            if not _is_numeric(right[1:], column) and _header(right, column):
                return column
    return None


def _continues(table: _Table, row: _Row) -> bool:
    """Whether a row after an empty row or a page break continues `table`.

    It does if it has the shape of one of the table's rows, and does not look like a header.
    """
    may_be_header = row.is_labels and (
        row.is_emphasised or not (table.header and table.header[0].is_emphasised)
    )
    return not may_be_header and any(row.shape == earlier.shape for earlier in table.body[-_SAMPLE_ROWS:])


def _is_apart(table: _Table, row: _Row) -> bool:
    """Whether a row clearly starts a new table: it follows a gap, is marked as a header, or repeats one."""
    is_marked = all(cell.is_header for cell in row.cells.values())
    return (
        row.number > table.body[-1].number + 1
        or is_marked
        or row.texts in (top.texts for top in table.header)
    )


def _unit(text: str) -> str | None:
    """A number's currency or unit, which may be "". None if the text is not a number."""
    number = NUMBER.fullmatch(text)
    if not number:
        return None
    return "".join(filter(None, number.groups())).strip("-−()")


def _is_numeric(rows: list[_Row], column: int) -> bool:
    """Whether at least four in five of a column's cells are numbers."""
    units = [
        _unit(row.cells[column].text)
        for row in rows[:_SAMPLE_ROWS]
        if column in row.cells and len(row.texts) > 1
    ]
    return bool(units) and units.count(None) <= len(units) / 5


def _header(
    rows: list[_Row], left: int, *, is_first: bool = False, is_sheet: bool = False, is_apart: bool = True
) -> list[_Row]:
    """The header rows of a table, if any: rows marked as a header, bold rows, or words above numbers.

    `left` is the table's first column, and `is_first` says that no other table precedes it in the grid.
    """

    def is_over_numbers(position: int) -> bool:
        below = [
            row
            for row in rows[position + 1 : position + _SAMPLE_ROWS]
            if left in row.cells or not row.is_labels
        ]
        return rows[position].is_labels and any(_is_numeric(below, column) for column in rows[position].cells)

    def is_subheader(position: int) -> bool:
        """Whether a row continues the header. Two signs are needed, since a row of data may show any one."""
        before, row = rows[position - 1 : position + 1]
        has_no_name = row.cells.get(left, before.cells.get(left)) is before.cells.get(left)
        is_grouped = any(cell.columns > 1 for cell in before.cells.values())
        signs = sum([is_grouped, has_no_name, is_over_numbers(position), row.is_emphasised])
        return all(cell.is_header for cell in row.cells.values()) or (row.is_labels and signs > 1)

    first = rows[0]
    # A form mixes labels and values in one row, as in "Name: | Ida | Depot: | North".
    is_form = any(cell.is_bold or cell.is_header or cell.text.endswith(":") for cell in first.cells.values())
    if first.is_emphasised:  # a row of data can be bold too, so later tables need more evidence
        is_header = is_first or (first.is_labels if is_apart else is_over_numbers(0))
    # May be a form: "Customer | Acme" above "Invoice | 1042".
    elif len(first.cells) == 2 and left in first.cells:
        units = {row.shape[-1][1] for row in rows[1:]}
        is_one_measure = len(units) == 1 and None not in units and len(rows) > (2 if all(units) else 5)
        is_header = not is_form and first.is_labels and (is_one_measure or _is_numeric(rows[1:], left))
    else:
        is_header = not is_form and (is_over_numbers(0) or (is_sheet and is_first and first.is_labels))
    more = takewhile(is_subheader, range(1, min(len(rows) - 1, _MOST_HEADER_ROWS)))
    return rows[: 1 + len(list(more))] if is_header and len(rows) > 1 else []


def _names(header: list[_Row]) -> dict[int, str]:
    """Each column's name, joined from the header cells above it.

    Columns whose separate header cells give the same name get none, since it would not tell them apart.
    """
    columns = {column for row in header for column in row.cells}
    over = {column: [row.cells[column] for row in header if column in row.cells] for column in columns}
    names = {c: ", ".join(dict.fromkeys(cell.text.rstrip(":") for cell in over[c])) for c in columns}
    uses = Counter({id(over[column][-1]): name for column, name in names.items()}.values())
    return {column: name for column, name in names.items() if uses[name] == 1}


def _line(row: _Row, names: dict[int, str], left: int) -> str:
    """Write a row as "name: value; ...". With no names, a row of two cells becomes "label: value"."""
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
