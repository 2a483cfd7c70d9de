"""Finds superscripts, subscripts, struck text and invisible text in a PDF.

liteparse reads them all as ordinary text, so 10⁶ would be 106. They are found from PDFium's character boxes.
"""

import re
from contextlib import closing
from ctypes import c_double
from itertools import groupby, pairwise

import numpy as np
import pypdfium2
from liteparse.types import TextItem
from pypdfium2 import raw
from rapidfuzz import fuzz, process

from ..blocks import subscript, superscript

_THICKEST_STROKE = 2.5  # points
_MOST_STROKES = 300  # a page with more thin lines is a drawing, and is not checked for struck text
_LEAST_SIMILARITY = (
    80  # the least similarity, in per cent, between an item's text and PDFium's characters there
)
_PIXELS = 1_600  # the longer side of a rendered page
_LEAST_CONTRAST = 8  # a visible word's pixels differ by at least this many of 255 grey levels


def apply_marks(page: pypdfium2.PdfPage, items: list[TextItem], is_picture: bool) -> bool:
    """Rewrite the text of the `items` that have such characters. Return whether any text was removed."""
    with closing(page.get_textpage()) as reader:
        text, corners, origins = "", list[tuple[float, ...]](), list[tuple[float, ...]]()
        box, origin = raw.FS_RECTF(), (c_double(), c_double())
        for index in range(reader.count_chars()):
            raw.FPDFText_GetLooseCharBox(reader.raw, index, box)
            raw.FPDFText_GetCharOrigin(reader.raw, index, *origin)
            text += chr(raw.FPDFText_GetUnicode(reader.raw, index))
            corners.append((box.left, box.top, box.right, box.bottom))
            origins.append((origin[0].value, origin[1].value) * 2)
    boxes, baselines = _to_page_coordinates(page, corners), _to_page_coordinates(page, origins)[:, 1]
    kinds = _shifts(text, boxes.tolist(), baselines.tolist())
    kinds[_struck(page, boxes)] = "gone"
    kinds[_invisible(page, text, boxes, is_picture)] = "gone"
    if not kinds.any():
        return False
    has_lost = False
    x, y = (boxes[:, :2] + boxes[:, 2:]).T / 2
    for item in items:
        is_inside = (item.x <= x) & (x <= item.x + item.width) & (item.y <= y) & (y <= item.y + item.height)
        indexes = np.flatnonzero(is_inside)
        if not kinds[indexes].any():
            continue
        # The item's box may also cover part of another line, or text that a form's value is written over.
        # So its characters are split into runs, and the run most like the item's text is taken.
        runs = np.split(indexes, np.flatnonzero(np.diff(indexes) > 3) + 1)
        spans = {text[run[0] : run[-1] + 1]: range(run[0], run[-1] + 1) for run in runs}
        if match := process.extractOne(
            item.text, list(spans), scorer=fuzz.ratio, score_cutoff=_LEAST_SIMILARITY
        ):
            item.text = ""
            for kind, group in groupby(spans[match[0]], kinds.__getitem__):
                # PDFium gives the hyphen at a line's end as \x02.
                words = "".join(text[index] for index in group).replace("\x02", "-")
                forms = {"raised": superscript(words), "lowered": subscript(words, item.text), "gone": " "}
                item.text += forms.get(kind, words)
                has_lost |= kind == "gone"
        elif any(kinds[index] == "gone" and text[index : index + 4] in item.text for index in indexes[:-3]):
            item.text, has_lost = "", True  # the hidden part cannot be cut out, so the whole item goes
    return has_lost


def _to_page_coordinates(page: pypdfium2.PdfPage, boxes: list[tuple[float, ...]]) -> np.ndarray:
    """Convert PDF boxes to liteparse's (left, top, right, bottom), from the rotated page's top left."""
    left, bottom, right, top = page.get_bbox()
    x, y = np.array(boxes).reshape(-1, 2, 2).transpose(2, 0, 1)
    sides = [x - left, y - bottom, right - x, top - y]
    turns = page.get_rotation() // 90
    return np.stack([np.sort(sides[turns]), np.sort(sides[turns - 1])], axis=2).reshape(-1, 4)


def _shifts(text: str, boxes: list[list[float]], baselines: list[float]) -> np.ndarray:
    """Label each character "raised", "lowered" or "".

    A shifted character is smaller than the one that it touches, and is above or below that one's baseline.
    """
    kinds = np.full(len(text), "", object)
    forwards = [index for index, letter in enumerate(text) if not letter.isspace()]
    for order in (forwards, forwards[::-1]):  # backwards too, since a footnote's number precedes its text
        height = line = 0.0  # the height and baseline of the last character that was not shifted
        for before, index in pairwise(order[:1] + order):
            left, top, right, bottom = boxes[index]
            touches = min(abs(left - boxes[before][2]), abs(boxes[before][0] - right)) < 0.2 * height
            rise = (line - baselines[index]) / height if touches and bottom - top < 0.85 * height else 0
            if 0.15 < rise < 0.8 and (order is forwards or text[index].isdigit()):
                kinds[index] = "raised"
            elif -0.6 < rise < -0.05 and order is forwards:
                kinds[index] = "lowered"
            else:
                height, line = bottom - top, baselines[index]
    return kinds


def _struck(page: pypdfium2.PdfPage, boxes: np.ndarray) -> list[int]:
    """The indexes of the characters that are struck out, by a drawn line or by an annotation.

    The line must cross their middles, and start and end with them, which a table's rule does not.
    """
    paths = [path.get_bounds() for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH], max_depth=1)]
    strokes = [box for box in paths if box[3] - box[1] <= _THICKEST_STROKE < box[2] - box[0]]
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        note, quad = raw.FPDFPage_GetAnnot(page, number), raw.FS_QUADPOINTSF()
        if raw.FPDFAnnot_GetSubtype(note) == raw.FPDF_ANNOT_STRIKEOUT:
            for line in range(raw.FPDFAnnot_CountAttachmentPoints(note)):
                raw.FPDFAnnot_GetAttachmentPoints(note, line, quad)
                strokes.append((quad.x1, quad.y3, quad.x2, quad.y1))
        raw.FPDFPage_CloseAnnot(note)
    if len(strokes) > _MOST_STROKES:
        return []
    struck, x, heights = [], (boxes[:, 0] + boxes[:, 2]) / 2, boxes[:, 3] - boxes[:, 1]
    for left, top, right, bottom in _to_page_coordinates(page, strokes):
        depth = (top + bottom) / 2 - boxes[:, 1]
        crossed = np.flatnonzero(
            (0.35 * heights < depth) & (depth < 0.7 * heights) & (left < x) & (x < right)
        )
        if (
            len(crossed)
            and max(boxes[crossed[0], 0] - left, right - boxes[crossed[-1], 2]) < heights[crossed[0]] / 2
        ):
            struck += crossed.tolist()
    return struck


def _invisible(page: pypdfium2.PdfPage, text: str, boxes: np.ndarray, is_picture: bool) -> np.ndarray:
    """A mask of the characters that cannot be seen: white on white, under a box, or not drawn.

    The page is rendered, and a word is invisible if its area is all of one colour.
    """
    scale, invisible = _PIXELS / max(page.get_size()), np.zeros(len(text), bool)
    with closing(page.render(scale, grayscale=True)) as bitmap:
        pixels, is_blank = bitmap.to_numpy(), False
        for word in re.finditer(r"([^\W_]+)(?:[^\w\r]|_)*", text):
            (left, top, *_), (*_, right, bottom) = boxes[[word.start(), word.end(1) - 1]] * scale
            # Only the middle band is checked, since the edge of a box may cross the rest.
            upper, lower = (max(0, int(top + share * (bottom - top))) for share in (0.35, 0.7))
            middle = pixels[upper : lower + 1, max(0, int(left) + 1) : max(0, int(right))]
            if middle.size and middle.shape[1] > 2:  # a narrower word is treated like the one before it
                # OCR places its words on a scan only roughly, so there only a dark box counts as hiding one.
                is_blank = np.ptp(middle) < _LEAST_CONTRAST and not (is_picture and middle[0, 0] > 128)
            invisible[word.start() : word.end()] = is_blank
    return invisible
