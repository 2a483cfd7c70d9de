"""Raised, lowered and struck text in a PDF. liteparse joins it to its neighbours: 10⁶ would be 106."""

from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import groupby
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from .blocks import subscript, superscript

_CONTEXT = 12  # characters before a mark, by which it is found again
_THICKEST_STROKE = 2.5  # points
_MOST_STROKES = 300  # on a page; more are a drawing

Box = tuple[float, float, float, float]  # left, bottom, right and top, from the page's foot


class Mark(NamedTuple):
    x: float  # from the page's top left corner, as liteparse counts
    y: float
    before: str
    text: str
    written: str  # what takes its place: nothing, if it is struck


def read_marks(data: bytes) -> dict[int, list[Mark]]:
    """By page number."""
    marks = {}
    with closing(pypdfium2.PdfDocument(data)) as pdf:
        for number in range(len(pdf)):
            # A damaged page is named by liteparse.
            with (
                suppress(pypdfium2.PdfiumError),
                closing(pdf[number]) as page,
                closing(page.get_textpage()) as text,
            ):
                marks[number + 1] = list(_marks(page, text))
    return marks


def _marks(page: pypdfium2.PdfPage, text: pypdfium2.PdfTextPage) -> Iterator[Mark]:
    characters, boxes, box = [], list[Box](), raw.FS_RECTF()
    for position in range(text.count_chars()):
        if not (character := chr(raw.FPDFText_GetUnicode(text.raw, position))).isspace():
            raw.FPDFText_GetLooseCharBox(text.raw, position, box)
            characters.append(character)
            boxes.append((box.left, box.bottom, box.right, box.top))
    kinds, base = [""] * len(boxes), None
    for position, (left, bottom, _, top) in enumerate(boxes):
        height = base[3] - base[1] if base else 0
        is_small = base and top - bottom < 0.85 * height and abs(left - boxes[position - 1][2]) < 0.2 * height
        if base and is_small and base[1] + 0.22 * height < bottom < base[3]:
            kinds[position] = "raised"
        elif base and is_small and bottom < base[1] < top:
            kinds[position] = "lowered"
        else:
            base = boxes[position]
    for stroke in _strokes(page):
        for position in _struck(stroke, boxes):
            kinds[position] = "struck"
    page_left, _, _, page_top = page.get_bbox()
    for kind, group in groupby(range(len(boxes)), kinds.__getitem__):
        run = list(group)
        if kind:
            words, (left, bottom, right, top) = "".join(characters[run[0] : run[-1] + 1]), boxes[run[0]]
            before = "".join(characters[max(0, run[0] - _CONTEXT) : run[0]])
            written = {"raised": superscript(words), "lowered": subscript(words, before), "struck": ""}[kind]
            yield Mark((left + right) / 2 - page_left, page_top - (bottom + top) / 2, before, words, written)


def _strokes(page: pypdfium2.PdfPage) -> list[Box]:
    paths = [path.get_bounds() for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH], max_depth=1)]
    strokes = [box for box in paths if box[3] - box[1] <= _THICKEST_STROKE < box[2] - box[0]]
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        note, quad = raw.FPDFPage_GetAnnot(page, number), raw.FS_QUADPOINTSF()
        if raw.FPDFAnnot_GetSubtype(note) == raw.FPDF_ANNOT_STRIKEOUT:
            for line in range(raw.FPDFAnnot_CountAttachmentPoints(note)):
                raw.FPDFAnnot_GetAttachmentPoints(note, line, quad)
                strokes.append((quad.x1, quad.y3, quad.x2, quad.y1))
        raw.FPDFPage_CloseAnnot(note)
    return strokes if len(strokes) <= _MOST_STROKES else []


def _struck(stroke: Box, boxes: list[Box]) -> list[int]:
    """The characters whose middles it crosses, if it starts and ends with them, as a ruled line does not."""
    start, end, level = stroke[0], stroke[2], (stroke[1] + stroke[3]) / 2
    crossed = [
        position
        for position, (left, bottom, right, top) in enumerate(boxes)
        if bottom < level < top and start < (left + right) / 2 < end
        if 0.3 < (level - bottom) / (top - bottom) < 0.65
    ]
    if not crossed:
        return []
    first, last = boxes[crossed[0]], boxes[crossed[-1]]
    return crossed if max(first[0] - start, end - last[2]) < (first[3] - first[1]) / 2 else []
