"""A table, as a line for each row. A row is read alone, so each cell says which column it is in."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from .blocks import require_length

_MOST_COLUMNS = 1_000  # that a cell spans, as in HTML's standard
_NUMBER = re.compile(r"[^\w\s]{0,2} ?\d[\d.,:/ -]*(?: ?[^\d\s]{1,6})?")  # with its currency or unit


class Cell(NamedTuple):
    text: str
    rows: int = 1  # that it spans; 0 is all the rest
    columns: int = 1
    is_header: bool = False
    is_bold: bool = False


def table_lines(rows: list[list[Cell]], is_sheet: bool) -> Iterator[tuple[int, str, bool]]:
    """Each with its row's number, and whether it is a row of data, and not a title inside the table."""
    grid = _grid(rows)
    # A sheet often opens with a title, and with lines such as "Exported: | 3 May".
    fullest = max((sum(bool(cell.text) for cell in row) for row in grid), default=0) if is_sheet else 0

    def is_above(row: list[Cell]) -> bool:
        return len(_filled(row)) < 2 or 2 * sum(bool(cell.text) for cell in row) <= fullest

    titles = len(list(takewhile(is_above, grid)))
    if titles == len(grid):  # one column
        titles = 0
    body = titles + _header_rows(grid[titles:], is_sheet)
    names = [
        ", ".join(dict.fromkeys(row[column].text for row in grid[titles:body] if row[column].text))
        for column in range(len(grid[0]) if grid else 0)
    ]
    length = 0
    for number, row in enumerate(grid):
        is_title = number < titles or (len(row) > 1 and row[0] is row[-1])
        if is_title:
            line = " ".join(cell.text for cell in _filled(row))
        elif number < body:
            continue
        else:
            line = _row_text(row, names)
        require_length(length := length + len(line))
        yield number, line, not is_title


def _grid(rows: list[list[Cell]]) -> list[list[Cell]]:
    """A cell stands in every place that it spans."""
    places: list[dict[int, Cell]] = [{} for _ in rows]
    size = 0
    for number, row in enumerate(rows):
        column = 0
        for cell in row:
            while column in places[number]:
                column += 1
            columns = range(column, column + min(max(cell.columns, 1), _MOST_COLUMNS))
            for spanned in places[number : number + cell.rows if cell.rows > 0 else None]:
                spanned.update(dict.fromkeys(columns, cell))
                require_length(size := size + len(columns))
    width = max((max(row) + 1 for row in places if row), default=0)
    require_length(width * len(rows))
    return [[row.get(column) or Cell("") for column in range(width)] for row in places]


def _filled(row: list[Cell]) -> list[Cell]:
    return list({id(cell): cell for cell in row if cell.text}.values())


def _header_rows(grid: list[list[Cell]], is_sheet: bool) -> int:
    """Where none is marked, a first row of words is one if it is bold, or stands over numbers."""
    marked = takewhile(lambda row: all(cell.is_header for cell in _filled(row)), grid)
    count = len(list(marked))
    if not count and len(grid) > 1 and len(_filled(grid[0])) > 1:
        first, columns = _filled(grid[0]), list(zip(*grid[1:], strict=True))
        numbers = ([_NUMBER.fullmatch(cell.text) for cell in column if cell.text] for column in columns)
        has_numbers = any(len(column) > (len(columns) == 2) and all(column) for column in numbers)
        is_words = not any(_NUMBER.fullmatch(cell.text) for cell in first)
        is_bold = all(cell.is_bold for cell in first)
        count = is_bold or (is_words and (has_numbers or (is_sheet and len(columns) > 2)))
    # A header that spans columns has their names under it, though Word marks only its own row.
    if count == 1 and len(grid) > 2 and any(cell.columns > 1 for cell in grid[0]):
        is_words = not any(_NUMBER.fullmatch(cell.text) for cell in grid[1])
        count += any(cell.rows > 1 for cell in grid[0]) or (is_sheet and is_words)
    return count if count < len(grid) else 0


def _row_text(row: list[Cell], names: list[str]) -> str:
    if len(row) == 2 and not any(names) and all(cell.text for cell in row):
        return f"{row[0].text.rstrip(':')}: {row[1].text}"
    placed = [(name, cell) for name, cell in zip(names, row, strict=True) if cell.text]
    named = {id(cell) for name, cell in placed if name}  # a wide cell may also span a column with no name
    parts = {
        (name, id(cell)): f"{name.rstrip(':')}: {cell.text}" if name else cell.text
        for name, cell in placed
        if name or id(cell) not in named
    }
    return "; ".join(parts.values())
