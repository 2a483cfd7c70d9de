"""The lines of a PDF's blocks. liteparse runs them together, and with them code, addresses and paragraphs."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from liteparse.types import AnnotationRect, LayoutBlock, LayoutCell, ParsedPage, TextItem
from markdown_it import MarkdownIt

from ...pipeline.annotate.sentences import normalise, split_paragraphs
from .pdf_marks import Mark

_LEADER = re.compile(r"(?<![.\s])\s*+(?:[.·] ?){5,}+\s*+")
_MONOSPACED = re.compile(r"mono(?!type)|monl|cour|consol|menlo|typewriter|cmtt|sftt", re.IGNORECASE)
_MARKDOWN = MarkdownIt("zero").enable(["emphasis", "escape", "backticks", "strikethrough"])
_MARKUP = re.compile(r"[\\*_`~]")
_PARAGRAPH_GAP = 1.6  # from one line to the next, in sizes of their type, at least
_HEADING_SIZE = 1.3  # times the page's usual type, at least
_MARGIN = 0.09  # of a page's height, at its top and at its foot
_SLACK, _TICK_REACH = 2, 30  # points


class Line(NamedTuple):
    text: str
    left: float
    right: float
    top: float
    bottom: float
    size: float
    is_code: bool


class Paragraph(NamedTuple):
    text: str
    is_code: bool = False


def letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


class Page:
    def __init__(self, page: ParsedPage, marks: list[Mark]) -> None:
        self.number, self.label = page.page_num, page.page_label or str(page.page_num)
        self.height, self.marks = page.height, marks
        ticks = [
            TextItem("☒" if field.checked else "☐", box.x, box.y, box.width, box.height)
            for field in page.form_fields or ()
            if (box := field.rect) and field.type.startswith(("check", "radio"))
        ]
        self.items = sorted([*page.text_items, *ticks], key=_middle)
        self.lines = _lines(self.items)
        self.blocks = [block for block in page.blocks or () if block.kind not in ("rule", "figure")]
        self.left_out: list[TextItem] = []
        self._mend_tables()
        self._mend_headings()

    def in_margins(self) -> list[TextItem]:
        """What stands alone at the top or the foot. A number beside a label, as an invoice's is, does not."""
        low, high = _MARGIN * self.height, (1 - _MARGIN) * self.height
        items = [item for item in self.items if not low < _middle(item) < high]

        def touch(one: TextItem, other: TextItem) -> bool:
            gap = max(one.x - other.x - other.width, other.x - one.x - one.width)
            return one is not other and abs(_middle(one) - _middle(other)) < _SLACK and gap < 3 * one.height

        return (
            [one for one in items if not any(touch(one, other) for other in items)] if len(items) < 50 else []
        )

    def size(self, block: LayoutBlock) -> int:
        """Of its type, in points. Many writers set a size of 1, and scale it."""
        sizes = (
            item.font_size if (item.font_size or 0) > 1 else item.height
            for item in self._items_in(block.bbox)
        )
        return round(max(filter(None, sizes), default=0))

    def rows(self, block: LayoutBlock) -> list[list[str]]:
        """None, unless it is a table."""
        rows = filter(None, [block.header, *(block.rows or ())])
        return [[self._marked(cell.text, cell.bbox) for cell in row] for row in rows]

    def paragraphs(self, block: LayoutBlock) -> list[Paragraph]:
        text = "\n".join(block.lines) if block.lines else _without_markdown(block.text or "")
        lines = self._lines_in(block.bbox)
        if letters("".join(line.text for line in lines)) not in (
            letters(text),
            letters(f"{block.marker}{text}"),
        ):
            found = [Paragraph(text, bool(block.lines))]  # another block reaches into its box
        elif block.kind == "heading":
            found = [Paragraph(text)]
        else:
            lines = self._lines_in(block.bbox, self.left_out)
            if block.marker and lines:
                lines[0] = lines[0]._replace(text=lines[0].text.removeprefix(block.marker))
            is_listing = bool(block.lines)
            runs = groupby(lines, lambda line: is_listing or (line.is_code and not block.marker))
            found = [part for is_code, run in runs for part in (_code if is_code else _prose)(list(run))]
        marked = self._marked("\0".join(part.text for part in found), block.bbox).split("\0")
        return [part._replace(text=text) for part, text in zip(found, marked, strict=False) if text.strip()]

    def _mend_tables(self) -> None:
        """liteparse takes boxed text for a table, and may take a last column for a paragraph."""
        blocks: list[LayoutBlock] = []
        for block in self.blocks:
            rows = list(filter(None, [block.header, *(block.rows or ())]))
            if rows and max(sum(bool(cell.text) for cell in row) for row in rows) < 2:
                cells = (cell for row in rows for cell in row if cell.text)
                blocks += (
                    LayoutBlock("paragraph", _MARKUP.sub(r"\\\g<0>", cell.text), bbox=cell.bbox)
                    for cell in cells
                )
            elif not (blocks and self._joins_as_column(block, blocks[-1])):
                blocks.append(block)
        self.blocks = blocks

    def _joins_as_column(self, block: LayoutBlock, table: LayoutBlock) -> bool:
        rows = list(filter(None, [table.header, *(table.rows or ())]))
        lines = self._lines_in(block.bbox) if rows and block.kind == "paragraph" else []
        if not lines or len(lines) != len(rows):
            return False
        pairs = list(zip(rows, lines, strict=True))
        if not all(row[0].bbox and abs(row[0].bbox.y - line.top) < 2 * _SLACK for row, line in pairs):
            return False
        for row, line in pairs:
            row.append(LayoutCell(line.text, block.bbox))
        return True

    def _mend_headings(self) -> None:
        """liteparse makes two of a heading that wraps, and takes some that have a number for items."""
        sizes = sorted(item.font_size or 0 for item in self.items for _ in item.text)
        blocks: list[LayoutBlock] = []
        for block in self.blocks:
            items, box = self._items_in(block.bbox), block.bbox
            is_large = items and all(
                (item.font_size or 0) > _HEADING_SIZE * sizes[len(sizes) // 2] for item in items
            )
            if block.text and is_large and len(block.text) < 100 and block.kind != "heading":
                block = LayoutBlock("heading", f"{block.marker or ''} {block.text}".strip(), bbox=box)
            if blocks and self._wraps(blocks[-1], block):
                blocks[-1].text, blocks[-1].bbox = f"{blocks[-1].text} {block.text}", box
            else:
                blocks.append(block)
        self.blocks = blocks

    def _wraps(self, heading: LayoutBlock, block: LayoutBlock) -> bool:
        if not (heading.kind == block.kind == "heading" and heading.bbox and block.bbox):
            return False
        is_next_line = 0 <= block.bbox.y - heading.bbox.y < _PARAGRAPH_GAP * block.bbox.height
        return (
            is_next_line and self.size(heading) == self.size(block) and not (block.text or "")[:1].isdigit()
        )

    def _lines_in(self, box: AnnotationRect | None, but: Sequence[TextItem] = ()) -> list[Line]:
        return _lines(item for item in self._items_in(box) if item not in but)

    def _items_in(self, box: AnnotationRect | None) -> list[TextItem]:
        if not box:
            return []
        first = bisect_left(self.items, box.y, key=_middle)
        last = bisect_right(self.items, box.y + box.height, key=_middle)
        return [
            item
            for item in self.items[first:last]
            for reach in [_TICK_REACH if item.text in ("☒", "☐") else _SLACK]
            if box.x - reach <= item.x <= box.x + box.width + reach
        ]

    def _marked(self, text: str, box: AnnotationRect | None) -> str:
        """With its superscripts raised, its subscripts lowered, and its struck words gone."""
        for mark in reversed(self.marks):  # so that the text before each is still as it was
            if (
                box
                and box.x <= mark.x <= box.x + box.width
                and box.y - _SLACK <= mark.y <= box.y + box.height
            ):
                spaced = r"\s*".join(map(re.escape, mark.text))
                contexts = (
                    r"\s*".join(map(re.escape, mark.before[start:])) for start in range(len(mark.before) + 1)
                )
                matches = (re.search(rf"{context}\s*({spaced})", text) for context in contexts)
                if found := next(filter(None, matches), None):
                    text = text[: found.start(1)] + mark.written + text[found.end(1) :]
        return text


def _middle(item: TextItem) -> float:
    return item.y + item.height / 2


def _without_markdown(text: str) -> str:
    return "".join(token.content for token in _MARKDOWN.parseInline(text)[0].children or ())


def _lines(items: Iterable[TextItem]) -> list[Line]:
    """`items` come from the top down."""
    rows: list[list[TextItem]] = []
    for item in items:
        if not rows or _middle(item) - _middle(rows[-1][0]) > max(item.height, rows[-1][0].height) / 2:
            rows.append([])
        rows[-1].append(item)
    lines = []
    for row in rows:
        row.sort(key=lambda item: item.x)
        size = max(item.height for item in row)
        gaps = [after.x - before.x - before.width for before, after in pairwise(row)]
        spaces = ["", *(" " * (gap > size / 8) for gap in gaps)]
        text = normalise("".join(space + item.text for space, item in zip(spaces, row, strict=True)))
        top, bottom = min(item.y for item in row), max(item.y + item.height for item in row)
        lines.append(
            Line(text, row[0].x, row[-1].x + row[-1].width, top, bottom, size, all(map(_is_code, row)))
        )
    return lines


def _is_code(item: TextItem) -> bool:
    """An item has its first letter's font. Prose that starts with a command has narrower letters."""
    is_wide = item.width >= 0.54 * (len(item.text) - 1) * max(item.font_size or 0, item.height)
    return is_wide and bool(_MONOSPACED.search(item.font_name or ""))


def _code(lines: list[Line]) -> list[Paragraph]:
    left, longest = min(line.left for line in lines), max(lines, key=lambda line: len(line.text))
    letter = (longest.right - longest.left) / max(len(longest.text), 1) or 1
    return [
        Paragraph(
            "\n".join(" " * min(40, round((line.left - left) / letter)) + line.text for line in lines), True
        )
    ]


def _prose(lines: list[Line]) -> list[Paragraph]:
    """A line ends a sentence if the next word would have fitted on it."""
    right = max(line.right for line in lines)
    usual = min((after.bottom - before.bottom for before, after in pairwise(lines)), default=0)
    parts = [lines[0].text]
    for before, line in pairwise(lines):
        word = (line.right - line.left) * (len(line.text.partition(" ")[0]) + 3) / max(len(line.text), 1)
        is_short = before.right + word < right and not line.text[:1].islower()
        is_apart = line.bottom - before.bottom > max(1.35 * usual, _PARAGRAPH_GAP * line.size)
        parts += "\n\n" if is_apart else "\n\0\n" if is_short else "\n", line.text
    paragraphs = _LEADER.sub(": ", "".join(parts)).split("\n\n")
    return [
        Paragraph("\n".join(line for piece in text.split("\n\0\n") for line in split_paragraphs(piece)))
        for text in paragraphs
    ]
