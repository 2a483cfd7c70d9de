"""PDF to blocks. A PDF has only lines, so paragraphs and headings are told by spacing and type size."""

import ctypes
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

import pypdfium2
from pypdfium2 import raw

from ..example import Rejected
from ..sentences import has_word, normalise, sentence_spans, split_paragraphs
from .blocks import Block, Extracted, Link, joined

_HEADING_SIZE = 1.15  # times the body's, at least
_HEADING_WORDS = 20
_PARAGRAPH_GAP = 1.3  # times the usual distance between lines
_MARGIN_LINES = 2  # at the top and at the foot of a page, where a running title may be
_RUNNING_PAGES = 3
_CONTENTS_LINE = re.compile(r"(?:\. ?){5}\s*\w{1,4}$")
_BROKEN_WORD = "\x02"  # PDFium's mark for a hyphen that ends a line

_PlacedLink = tuple[float, float, Link]  # with the bottom and the top of its box


class _Line(NamedTuple):
    text: str
    page: int
    size: float
    baseline: float
    links: tuple[Link, ...]


def read_pdf(data: bytes) -> Extracted:
    pages = []
    with closing(pypdfium2.PdfDocument(data)) as pdf:
        for number, page in enumerate(pdf, start=1):
            with closing(page), closing(page.get_textpage()) as text:
                pages.append(list(_lines(text, number, list(_links(pdf, page, text)))))
    lines = [line for line in _without_margins(pages) if not _CONTENTS_LINE.search(line.text)]
    if not lines:
        raise Rejected("no_text", "it has no text, so it is probably scanned; run OCR on it")
    blocks = list(_blocks(lines))
    for number, own in groupby(blocks, key=lambda block: block.page):
        next(own).anchors.append(f"page={number}")
    extracted = joined(blocks)
    if blank := [str(number) for number, own in enumerate(pages, start=1) if not own]:
        return extracted._replace(warning=f"no text on page {', '.join(blank)}; if scanned, run OCR on it")
    return extracted


def _lines(text: pypdfium2.PdfTextPage, page: int, links: list[_PlacedLink]) -> Iterator[_Line]:
    characters = "".join(chr(raw.FPDFText_GetUnicode(text, at)) for at in range(text.count_chars()))
    for line in re.finditer(rf"\S[^\r\n{_BROKEN_WORD}]*{_BROKEN_WORD}?", characters):
        words = [line.start() + word.start() for word in re.finditer(r"\w+", line[0])]
        if words:
            sizes, baselines = zip(*(_type_at(text, at) for at in words), strict=True)
            # PDFium gives a character beyond U+FFFF in two halves.
            whole = line[0].encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            size, baseline = round(median(sizes), 1), median(baselines)
            own = tuple(link for bottom, top, link in links if bottom <= baseline <= top)
            yield _Line(normalise(whole.replace(_BROKEN_WORD, "-")), page, size, baseline, own)


def _type_at(text: pypdfium2.PdfTextPage, at: int) -> tuple[float, float]:
    """The size and the baseline. Many writers set a size of 1, and scale it."""
    matrix, x, y = raw.FS_MATRIX(), ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetMatrix(text, at, matrix)
    raw.FPDFText_GetCharOrigin(text, at, x, y)
    return raw.FPDFText_GetFontSize(text, at) * abs(complex(matrix.c, matrix.d)), y.value


def _links(
    pdf: pypdfium2.PdfDocument, page: pypdfium2.PdfPage, text: pypdfium2.PdfTextPage
) -> Iterator[_PlacedLink]:
    position, link, box = ctypes.c_int(), raw.FPDF_LINK(), raw.FS_RECTF()
    while raw.FPDFLink_Enumerate(page, position, link):
        raw.FPDFLink_GetAnnotRect(link, box)
        words = normalise(text.get_text_bounded(box.left, box.bottom, box.right, box.top))
        if not has_word(words):
            continue
        if destination := raw.FPDFLink_GetDest(pdf, link):
            yield (
                box.bottom,
                box.top,
                Link(words, f"#page={raw.FPDFDest_GetDestPageIndex(pdf, destination) + 1}"),
            )
        elif action := raw.FPDFLink_GetAction(link):
            address = ctypes.create_string_buffer(raw.FPDFAction_GetURIPath(pdf, action, None, 0) + 1)
            raw.FPDFAction_GetURIPath(pdf, action, address, len(address))
            if address.value:
                yield box.bottom, box.top, Link(words, address.value.decode(errors="replace"))


def _without_margins(pages: list[list[_Line]]) -> Iterator[_Line]:
    """Page numbers and running titles recur at one height, the same but for the page's number."""

    def keys(line: _Line) -> set[tuple]:
        numbers = re.findall(r"\d{1,6}", line.text)
        counted = {(re.sub(r"\d+", "", line.text), int(number) - line.page) for number in numbers}
        return {(round(line.baseline), key) for key in (line.text, *counted)}

    by_height = [sorted(lines, key=lambda line: line.baseline) for lines in pages]
    margins = {line for lines in by_height for line in (*lines[:_MARGIN_LINES], *lines[-_MARGIN_LINES:])}
    counts = Counter(key for line in margins for key in keys(line))
    for lines in pages:
        for line in lines:
            if line not in margins or all(counts[key] < _RUNNING_PAGES for key in keys(line)):
                yield line


def _blocks(lines: list[_Line]) -> Iterator[Block]:
    characters = Counter[float]()
    for line in lines:
        characters[line.size] += len(line.text)
    body = max(characters, key=characters.__getitem__)
    heading_sizes = sorted((size for size in characters if size >= _HEADING_SIZE * body), reverse=True)
    for paragraph in _paragraphs(lines, body):
        text, first = _unwrapped(paragraph), paragraph[0]
        if first.size in heading_sizes and len(text.split()) <= _HEADING_WORDS:
            yield Block(text=normalise(text), level=heading_sizes.index(first.size) + 1, page=first.page)
            continue
        # Where a paragraph goes over a page, it is cut between sentences, so that each has its own page.
        start = 0
        for page in dict.fromkeys(line.page for line in paragraph):
            reach = len(_unwrapped([line for line in paragraph if line.page <= page]))
            end = next((end for _, end in sentence_spans(text) if end >= reach), len(text))
            if end > start:
                links = [link for line in paragraph if line.page == page for link in line.links]
                yield Block(text=text[start:end].strip(), page=page, links=links)
                start = end


def _unwrapped(lines: list[_Line]) -> str:
    return split_paragraphs("\n".join(line.text for line in lines))[0]


def _paragraphs(lines: list[_Line], body: float) -> Iterator[list[_Line]]:
    drops = [before.baseline - line.baseline for before, line in pairwise(lines)]
    spacings = Counter(
        round(drop / line.size, 1)
        for drop, line in zip(drops, lines[1:], strict=True)
        if drop > 0 and line.size
    )
    usual = max(spacings, key=spacings.__getitem__, default=0)
    paragraph = [lines[0]]
    for drop, line in zip(drops, lines[1:], strict=True):
        before = paragraph[-1]
        is_same_type = line.size == before.size or max(line.size, before.size) < _HEADING_SIZE * body
        if line.page == before.page:
            goes_on = drop <= _PARAGRAPH_GAP * usual * max(line.size, body)
        else:
            goes_on = line.text[0].islower() and before.text[-1] not in ".!?:"
        if not (is_same_type and goes_on):
            yield paragraph
            paragraph = []
        paragraph.append(line)
    yield paragraph
