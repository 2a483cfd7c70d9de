"""Groups a PDF page's text into regions: headings, paragraphs, list items, listings and tables.

liteparse gives the blocks' positions and order, but their text is rebuilt here. Its own text includes hidden
words, and splits a sentence that crosses a table into cells.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

from liteparse.types import AnnotationRect, LayoutBlock, ParsedPage, TextItem

from ..tables import NUMBER, Cell
from .lines import PARAGRAPH_GAP, Line, is_code, line_of, lines_of, middle

_HEADING_SIZE = 1.3  # a heading's font is more than this many times the page's median size
_SLACK = 2  # tolerance for positions, in points
_LINE_WEIGHT = 10  # vertical distance to a block counts this many times as much as horizontal distance
_CELL_GAP = 0.5  # a gap wider than this share of the font size separates two cells
_BOLD = re.compile(r"bold|black|demi|medi|bx", re.IGNORECASE)


@dataclass
class Region:
    kind: str  # as liteparse names it
    lines: list[Line]
    marker: str = ""  # a list item's number or bullet
    row_tops: list[float] = field(default_factory=list)  # where a table's rows start, since cells may wrap

    @property
    def sizes(self) -> list[float]:
        """Each character's font size in points. Many PDFs set a size of 1 and scale it, so height is used."""
        items = (item for line in self.lines for item in line.items for _ in item.text)
        return [
            round(item.font_size if item.font_size and item.font_size > 1 else item.height) for item in items
        ]


def regions_of(page: ParsedPage) -> list[Region]:
    """Assign each text item to the nearest block, or the smallest that contains it, and build the regions."""
    blocks = [block for block in page.blocks or () if block.bbox and block.kind not in ("rule", "figure")]
    boxes = [block.bbox for block in blocks if block.bbox]
    items_by_block = defaultdict[int, list[TextItem]](list)
    for item in page.text_items:
        distances = ((_distance(item, box), box.width * box.height, n) for n, box in enumerate(boxes))
        items_by_block[min(distances, default=[0])[-1]].append(item)
    found = [
        _region(blocks[n] if blocks else LayoutBlock("paragraph"), items_by_block[n])
        for n in sorted(items_by_block)
    ]
    found = [part for region in found for part in (_split(region) if region.kind == "table" else [region])]
    sizes = sorted(size for region in found for size in region.sizes)
    regions: list[Region] = []
    for region in found:
        # Short text in a large font is a heading, though liteparse may call a numbered one a list item.
        is_large = len(region.sizes) < 100 and min(region.sizes) > _HEADING_SIZE * sizes[len(sizes) // 2]
        if is_large and region.kind != "table":
            region = Region("heading", region.lines)
        if regions and _is_next_column(regions[-1], region):
            items = (item for line in regions[-1].lines + region.lines for item in line.items)
            regions[-1] = Region("table", lines_of(items), row_tops=regions[-1].row_tops)
        elif regions and _is_wrapped_heading(regions[-1], region):
            regions[-1].lines += region.lines
        else:
            regions.append(region)
    return regions


def _distance(item: TextItem, box: AnnotationRect) -> float:
    across = max(0, box.x - item.x - _SLACK, item.x + _SLACK - box.x - box.width)
    return across + _LINE_WEIGHT * max(0, box.y - middle(item), middle(item) - box.y - box.height)


def _region(block: LayoutBlock, items: list[TextItem]) -> Region:
    rows = filter(None, [block.header, *(block.rows or ())])
    tops = [[cell.bbox.y for cell in row if cell.bbox] for row in rows]
    marker = (block.marker or "") if block.kind != "heading" else ""
    region = Region("code" if block.lines else block.kind, lines_of(items), marker)
    # If any row's position is unknown, none is used, since that row would merge with another.
    region.row_tops = sorted(map(min, tops)) if all(tops) else []
    return region


def _split(table: Region) -> Iterator[Region]:
    """Split off the listings, boxed text and nearby prose that liteparse mistakes for rows of a table."""
    columns = _columns(table.lines)

    def is_text(line: Line) -> bool:
        pieces = _split_at_gaps(line)
        return (
            len(columns) < 2
            or all(map(is_code, line.items))
            or (len(pieces) < 2 and not _assign_columns(pieces, columns))
        )

    rows: list[Line] = []
    for are_text, group in groupby(table.lines, is_text):
        lines = list(group)
        if not are_text or (len(lines) == 1 and rows and lines[0] is not table.lines[-1]):
            rows += lines  # a note between two rows does not end the table
            continue
        if rows:
            yield replace(table, lines=rows)
        yield Region("paragraph", lines)
        rows = []
    if rows:
        yield replace(table, lines=rows)


def _is_next_column(before: Region, region: Region) -> bool:
    """Whether `region` is a further column of a table: short lines, level with those of `before`.

    A second column of prose has long lines, and so does not count.
    """
    is_short = sum(len(line.text.split()) for line in region.lines) <= 3 * len(region.lines)
    is_beside = max(line.right for line in before.lines) < min(line.left for line in region.lines)
    is_level = (
        any(abs(other.top - line.top) < 2 * _SLACK for other in before.lines) for line in region.lines
    )
    return is_short and is_beside and len(region.lines) > 2 and all(is_level)


def _is_wrapped_heading(before: Region, region: Region) -> bool:
    line = region.lines[0]
    is_next = 0 <= line.top - before.lines[-1].top < PARAGRAPH_GAP * line.size and not line.text[:1].isdigit()
    return before.kind == region.kind == "heading" and is_next and max(before.sizes) == max(region.sizes)


def _split_at_gaps(line: Line) -> list[Line]:
    """Split a line into cells at its wide gaps."""
    gaps = (after.x - before.x - before.width for before, after in pairwise(line.items))
    cuts = [position for position, gap in enumerate(gaps, start=1) if gap > _CELL_GAP * line.size]
    return [line_of(line.items[start:end]) for start, end in pairwise([0, *cuts, len(line.items)])]


def _columns(lines: list[Line]) -> list[tuple[float, float]]:
    """Each column's left and right edge, taken from the lines that have the most cells."""
    rows = list(map(_split_at_gaps, lines))
    count = max(map(len, rows))
    fullest = zip(*(pieces for pieces in rows if len(pieces) == count), strict=True)
    return [(min(piece.left for piece in column), max(piece.right for piece in column)) for column in fullest]


def table_rows(table: Region) -> list[list[Cell]]:
    """A table's rows of cells. A line that does not fit the columns becomes one wide cell, with no name."""
    columns = _columns(table.lines)
    count = len(columns)
    rows: list[list[Cell]] = []
    open_row = None  # the row that the next line may continue, if its cells wrap
    for line in table.lines:
        pieces = _split_at_gaps(line)
        if not (placed := _assign_columns(pieces, columns)):
            text = "; ".join(piece.text for piece in pieces if piece.text)
            rows.append([Cell(text, columns=count)])
            open_row = None
            continue
        number = bisect_right(table.row_tops, (line.top + line.bottom) / 2) if table.row_tops else len(rows)
        # A number is never the rest of a wrapped cell.
        if number != open_row or any(
            rows[-1][n].text and NUMBER.fullmatch(piece.text) for n, piece in placed.items()
        ):
            rows.append([Cell("")] * count)
        for n, piece in placed.items():
            is_bold = all(_BOLD.search(item.font_name or "") for item in piece.items)
            rows[-1][n] = Cell(f"{rows[-1][n].text} {piece.text}".strip(), is_bold=is_bold)
        open_row = number
    return rows


def _assign_columns(pieces: list[Line], columns: list[tuple[float, float]]) -> dict[int, Line]:
    """Map each cell to its column, or return {} if they do not fit.

    liteparse joins cells that are close together, so a piece that covers several columns is split into its
    words, if there is one for each.
    """
    placed: dict[int, Line] = {}
    for piece in pieces:
        under = [n for n, (left, right) in enumerate(columns) if left < piece.right and piece.left < right]
        texts = piece.text.split() if len(under) > 1 and len(pieces) > 2 else [piece.text]
        if len(texts) != len(under) or placed.keys() & under:
            return {}
        placed |= {column: piece._replace(text=text) for column, text in zip(under, texts, strict=True)}
    return placed
