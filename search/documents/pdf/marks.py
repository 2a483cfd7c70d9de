"""Raised, lowered, struck and unseen text in a PDF. liteparse reads all alike: 10⁶ would be 106."""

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
_MOST_STROKES = 300  # on a page; more are a drawing
_LIKENESS = 80  # per cent, of an item's text and the characters in its place
_PIXELS = 1_600  # of the longer side of a page's picture
_LEAST_CONTRAST = 8  # of 255, in a word that can be seen


def apply_marks(page: pypdfium2.PdfPage, items: list[TextItem], is_picture: bool) -> bool:
    """Rewrites the items that have such text. Gives whether any was left out."""
    with closing(page.get_textpage()) as reader:
        text, corners, origins = "", list[tuple[float, ...]](), list[tuple[float, ...]]()
        box, origin = raw.FS_RECTF(), (c_double(), c_double())
        for place in range(reader.count_chars()):
            raw.FPDFText_GetLooseCharBox(reader.raw, place, box)
            raw.FPDFText_GetCharOrigin(reader.raw, place, *origin)
            text += chr(raw.FPDFText_GetUnicode(reader.raw, place))
            corners.append((box.left, box.top, box.right, box.bottom))
            origins.append((origin[0].value, origin[1].value) * 2)
    boxes, baselines = _as_shown(page, corners), _as_shown(page, origins)[:, 1]
    kinds, has_lost = _shifts(text, boxes.tolist(), baselines.tolist()), False
    kinds[_struck(page, boxes)] = kinds[_unseen(page, text, boxes, is_picture)] = "gone"
    x, y = (boxes[:, :2] + boxes[:, 2:]).T / 2
    for item in items if kinds.any() else ():
        is_inside = (item.x <= x) & (x <= item.x + item.width) & (item.y <= y) & (y <= item.y + item.height)
        places = np.flatnonzero(is_inside)
        # Its box may also hold part of another line, or text that a form's value is written over.
        runs = np.split(places, np.flatnonzero(np.diff(places) > 3) + 1) if kinds[places].any() else []
        spans = {text[run[0] : run[-1] + 1]: range(run[0], run[-1] + 1) for run in runs}
        if same := process.extractOne(item.text, list(spans), scorer=fuzz.ratio, score_cutoff=_LIKENESS):
            item.text = ""
            for kind, group in groupby(spans[same[0]], kinds.__getitem__):
                words = "".join(text[place] for place in group).replace("\x02", "-")  # a line's last hyphen
                forms = {"raised": superscript(words), "lowered": subscript(words, item.text), "gone": " "}
                item.text, has_lost = item.text + forms.get(kind, words), has_lost or kind == "gone"
        elif runs and any(
            kinds[place] == "gone" and text[place : place + 4] in item.text for place in places[:-3]
        ):
            item.text, has_lost = "", True
    return has_lost


def _as_shown(page: pypdfium2.PdfPage, boxes: list[tuple[float, ...]]) -> np.ndarray:
    """Left, top, right and bottom, as liteparse counts: from the top left corner of the turned page."""
    left, bottom, right, top = page.get_bbox()
    x, y = np.array(boxes).reshape(-1, 2, 2).transpose(2, 0, 1)
    sides = [x - left, y - bottom, right - x, top - y]
    turns = page.get_rotation() // 90
    return np.stack([np.sort(sides[turns]), np.sort(sides[turns - 1])], axis=2).reshape(-1, 4)


def _shifts(text: str, boxes: list[list[float]], baselines: list[float]) -> np.ndarray:
    """Small characters that touch larger ones, and stand above or below their line."""
    kinds = np.full(len(text), "", object)
    forwards = [place for place, letter in enumerate(text) if not letter.isspace()]
    for order in (forwards, forwards[::-1]):  # backwards too, since a note's number comes before its line
        height = line = 0.0  # of the last character that was not shifted
        for before, place in pairwise(order[:1] + order):
            left, top, right, bottom = boxes[place]
            touches = min(abs(left - boxes[before][2]), abs(boxes[before][0] - right)) < 0.2 * height
            rise = (line - baselines[place]) / height if touches and bottom - top < 0.85 * height else 0
            if 0.15 < rise < 0.8 and (order is forwards or text[place].isdigit()):
                kinds[place] = "raised"
            elif -0.6 < rise < -0.05 and order is forwards:
                kinds[place] = "lowered"
            else:
                height, line = bottom - top, baselines[place]
    return kinds


def _struck(page: pypdfium2.PdfPage, boxes: np.ndarray) -> list[int]:
    """A stroke crosses their middles, and starts and ends with them, as a ruled line does not."""
    paths = [path.get_bounds() for path in page.get_objects([raw.FPDF_PAGEOBJ_PATH], max_depth=1)]
    strokes = [box for box in paths if box[3] - box[1] <= _THICKEST_STROKE < box[2] - box[0]]
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        note, quad = raw.FPDFPage_GetAnnot(page, number), raw.FS_QUADPOINTSF()
        if raw.FPDFAnnot_GetSubtype(note) == raw.FPDF_ANNOT_STRIKEOUT:
            for line in range(raw.FPDFAnnot_CountAttachmentPoints(note)):
                raw.FPDFAnnot_GetAttachmentPoints(note, line, quad)
                strokes.append((quad.x1, quad.y3, quad.x2, quad.y1))
        raw.FPDFPage_CloseAnnot(note)
    struck, x, heights = [], (boxes[:, 0] + boxes[:, 2]) / 2, boxes[:, 3] - boxes[:, 1]
    for left, top, right, bottom in _as_shown(page, strokes) if len(strokes) <= _MOST_STROKES else ():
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


def _unseen(page: pypdfium2.PdfPage, text: str, boxes: np.ndarray, is_picture: bool) -> np.ndarray:
    """Where a picture of the page is of one colour, a word is white on white, under a box, or not drawn."""
    scale, unseen = _PIXELS / max(page.get_size()), np.zeros(len(text), bool)
    with closing(page.render(scale, grayscale=True)) as bitmap:
        pixels, is_blank = bitmap.to_numpy(), False
        for word in re.finditer(r"([^\W_]+)(?:[^\w\r]|_)*", text):
            (left, top, *_), (*_, right, bottom) = boxes[[word.start(), word.end(1) - 1]] * scale
            # The middle only, since the edge of a box may cross the rest.
            upper, lower = (max(0, int(top + share * (bottom - top))) for share in (0.35, 0.7))
            middle = pixels[upper : lower + 1, max(0, int(left) + 1) : max(0, int(right))]
            if middle.size and middle.shape[1] > 2:  # a narrower word goes with the one before
                # OCR lays its words over a scan only roughly, so there only a dark box hides one.
                is_blank = np.ptp(middle) < _LEAST_CONTRAST and not (is_picture and middle[0, 0] > 128)
            unseen[word.start() : word.end()] = is_blank
    return unseen
