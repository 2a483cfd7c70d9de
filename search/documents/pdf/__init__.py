"""Reads a PDF as one text, without its page numbers, repeated running titles and table of contents.

liteparse finds the text and its layout. `marks.py` then removes hidden words, `layout.py` groups the rest
into regions, and this module writes the regions as HTML for `walker.py`.
"""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from html import escape
from itertools import pairwise

import pypdfium2
from liteparse import LiteParse
from liteparse.types import ParsedPage, TextItem

from ....pipeline.annotate.sentences import has_word, sentence_spans
from ....pipeline.example import Rejected
from ..blocks import HIDDEN, Extracted, require_length
from ..tables import Cell
from ..walker import CONTENTS, read_converted
from .layout import Region, regions_of, table_rows
from .lines import lines_of, middle, paragraphs, unwrapped
from .marks import apply_marks

_PDFIUM_LOCK = threading.Lock()  # PDFium is not thread-safe, and can crash the process
_PARSER_OPTIONS = {
    "ocr_enabled": False,  # OCR would download a model
    "keep_headers_footers": True,  # liteparse would also drop an invoice's number
    "max_pages": 1_000_000,
    "extract_links": False,
    "quiet": True,
    **dict.fromkeys(("extract_blocks", "extract_form_fields", "include_complexity"), True),
    "continue_on_page_error": True,
}
_MARGIN = 0.09  # the share of a page's height that is its top margin, and likewise its bottom margin
_RUNNING_PAGES = 3  # text that is in the margins this often is a running title
_FULL_LINE = 40  # characters; a shorter line with no full stop is a label, not an unfinished sentence
_SCAN_CHARACTERS = 100  # a scanned page has less text than this, such as a scanner's stamp
_SCAN_PICTURE = 0.15  # and a picture covers at least this share of it
_PAGE_NUMBER = re.compile(
    r"[-–\s]*(?:page )?(\d{1,4}|[ivx]{1,5})(?: ?(?:of|/) ?\d{1,4})?[-–\s]*", re.IGNORECASE
)
_PAGE_OF = re.compile(r"\b(?:page|p\.) \d+|[|·] \d+$", re.IGNORECASE)
_CONTENTS_ENTRY = re.compile(r"(.*[^\W\d].*?)[\s.·…]+(\d{1,4})")


def read_pdf(data: bytes) -> Extracted:
    # liteparse detects the format from the first bytes. It refuses a PDF with bytes before its header, and
    # starts LibreOffice for other formats.
    if (start := data.find(b"%PDF-", 0, 1_024)) < 0 or data.startswith(b"PK"):
        raise Rejected("unreadable", "it is damaged, or not in the format that its name says")
    with _PDFIUM_LOCK:
        parsed = LiteParse(**_PARSER_OPTIONS).parse(data[start:])
        has_hidden, sideways = False, []
        require_length(sum(len(item.text) for page in parsed.pages for item in page.text_items))
        if not any(has_word(page.text) for page in parsed.pages):
            raise Rejected("no_text", "it has no text, so it is probably scanned; run OCR on it")
        with closing(pypdfium2.PdfDocument(data[start:])) as pdf:
            for page in filter(lambda page: page.text_items, parsed.pages):
                upright = [item for item in page.text_items if not 45 < item.rotation % 180 < 135]
                if len(upright) < len(page.text_items):
                    sideways.append(page.page_num)
                with closing(pdf[page.page_num - 1]) as drawn:
                    is_picture = bool(page.complexity and page.complexity.full_page_image)
                    has_hidden |= apply_marks(drawn, upright, is_picture)
                page.text_items = [item for item in (*upright, *_check_boxes(page)) if item.text.strip()]
    garbled = [page.page_num for page in parsed.pages if page.complexity and page.complexity.is_garbled]
    unread = {
        "probably scanned; run OCR on it": [page.page_num for page in parsed.pages if _is_scan(page)],
        "in part, since a font hides its letters; run OCR on it": garbled,
        "in part, since text that stands sideways has no clear order": sideways,
        "damaged": [error.page_num for error in parsed.page_errors],
    }
    dropped = [f"{_page_list(numbers)} ({cause})" for cause, numbers in unread.items() if numbers]
    if has_hidden:
        dropped.append(HIDDEN)
    if _drop_margins(parsed.pages):
        dropped.append("its running titles")
    if _drop_contents(parsed.pages):
        dropped.append(CONTENTS)
    regions = [(page.page_num, region) for page in parsed.pages for region in regions_of(page)]
    sizes = sorted({max(region.sizes) for _, region in regions if region.kind == "heading"}, reverse=True)
    words = {word for page in parsed.pages for word in re.findall(r"\w+", page.text.lower())}
    parts = _join_broken(part for page, region in regions for part in _parts(page, region, sizes, words))
    return read_converted("".join(_html(parts)), dropped=dropped)


def _check_boxes(page: ParsedPage) -> Iterator[TextItem]:
    """A page's check boxes and radio buttons, as items of text."""
    for field in page.form_fields or ():
        if (box := field.rect) and field.type.startswith(("check", "radio")):
            yield TextItem("☒" if field.checked else "☐", box.x, box.y, box.width, box.height)


def _is_scan(page: ParsedPage) -> bool:
    """Whether a page is a picture with almost no text. A scanner may stamp a few words on it."""
    stats = page.complexity
    assert stats
    has_picture = (
        stats.full_page_image or stats.image_coverage >= _SCAN_PICTURE or "vector-text" in stats.reasons
    )
    return stats.text_length < _SCAN_CHARACTERS and has_picture


def _page_list(numbers: list[int]) -> str:
    """Write page numbers as "pages 2 to 4, 7"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    ranges = ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"pages {ranges}" if len(numbers) > 1 else f"page {ranges}"


def _in_margins(page: ParsedPage) -> list[TextItem]:
    """The isolated items in a page's top and bottom margins.

    Table rows do not count, and nor does an item with a close neighbour, such as a number after "Invoice".
    """
    items = [item for item in page.text_items if not _MARGIN < middle(item) / page.height < 1 - _MARGIN]
    for box in (block.bbox for block in page.blocks or () if block.bbox and len(block.rows or ()) > 2):
        items = [item for item in items if not box.y <= middle(item) <= box.y + box.height]

    def touch(one: TextItem, other: TextItem) -> bool:
        gap = max(one.x - other.x - other.width, other.x - one.x - one.width)
        return one is not other and abs(middle(one) - middle(other)) < 2 and gap < 3 * one.height

    return [one for one in items if not any(touch(one, other) for other in items)] if len(items) < 50 else []


def _drop_margins(pages: list[ParsedPage]) -> bool:
    """Remove page numbers, and all but the first copy of a running title. Return whether a title went."""
    margins = [(page, item, _PAGE_OF.sub("", item.text)) for page in pages for item in _in_margins(page)]
    counts, seen = Counter(text for _, _, text in margins), Counter[str]()
    for page, item, text in margins:
        number = _PAGE_NUMBER.fullmatch(item.text)
        if number and (number[1].isalpha() or int(number[1]) <= pages[-1].page_num):
            page.text_items.remove(item)
        elif counts[text] >= _RUNNING_PAGES:
            seen[text] += 1
            if seen[text] > 1:
                page.text_items.remove(item)
    return any(count > 1 for count in seen.values())


def _drop_contents(pages: list[ParsedPage]) -> bool:
    """Remove tables of contents, and return whether there were any.

    Their lines end in rising page numbers. A price list can look the same, so an entry's words must also
    appear as a whole line elsewhere, as a heading does.
    """
    lines, has_dropped = [lines_of(page.text_items) for page in pages], False
    titles = {_letters(line.text) for page_lines in lines for line in page_lines}
    for page, page_lines in zip(pages, lines, strict=True):
        entries = [
            (line, int(entry[2]))
            for line in page_lines
            if len(line.text) < 400 and (entry := _CONTENTS_ENTRY.fullmatch(line.text))
            if int(entry[2]) <= pages[-1].page_num and _letters(entry[1]) in titles
        ]
        if len(entries) >= 3 and all(before[1] <= after[1] for before, after in pairwise(entries)):
            top, foot = entries[0][0].top, entries[-1][0].bottom
            for box in filter(None, (block.bbox for block in page.blocks or ())):
                # Take the whole block, with any entries that were not recognised.
                if box.y < foot and top < box.y + box.height:
                    top, foot = min(top, box.y), max(foot, box.y + box.height)
            page.text_items = [item for item in page.text_items if not top <= middle(item) <= foot]
            has_dropped = True
    return has_dropped


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


@dataclass
class _Part:
    """A paragraph, heading, list item or listing, or a table if it has `rows`."""

    page: int
    tag: str
    text: str = ""
    marker: str = ""
    rows: Sequence[list[Cell]] = ()


def _parts(page: int, region: Region, heading_sizes: list[float], words: set[str]) -> Iterator[_Part]:
    """Convert a region to parts. A heading's level is the rank of its font size in `heading_sizes`."""
    first, *rest = region.lines
    if region.kind == "table":
        yield _Part(page, "table", rows=table_rows(region))
    elif region.kind == "heading":
        level = min(heading_sizes.index(max(region.sizes)) + 1, 6)
        yield _Part(page, f"h{level}", unwrapped("\n".join(line.text for line in region.lines), words))
    else:
        marker = region.marker
        if marker and not has_word(marker):  # any kind of bullet
            marker = "-"
        is_listing: bool | None = None  # the fonts decide
        if region.kind == "code" or marker:
            is_listing = region.kind == "code"
        lines = [first._replace(text=first.text.removeprefix(region.marker)), *rest]
        for text, is_code in paragraphs(lines, words, is_listing=is_listing):
            if marker:
                yield _Part(page, "li", text, marker)
                marker = ""
            else:
                yield _Part(page, "pre" if is_code else "p", text)


def _join_broken(parts: Iterable[_Part]) -> list[_Part]:
    """Merge adjacent listings, and move the rest of a broken sentence back to the part where it starts."""
    kept: list[_Part] = []
    for part in filter(lambda part: part.text.strip() or part.rows, parts):
        if kept and kept[-1].tag == part.tag == "pre":
            kept[-1].text, part.text = f"{kept[-1].text}\n{part.text}", ""
        elif kept and _runs_on(kept[-1], part):
            _, end = next(sentence_spans(part.text), (0, 0))
            kept[-1].text, part.text = f"{kept[-1].text} {part.text[:end]}", part.text[end:].strip()
        if part.text or part.rows:
            kept.append(part)
    return kept


def _runs_on(last: _Part, part: _Part) -> bool:
    """Whether `part` continues a sentence that `last` leaves unfinished."""
    line = last.text.rstrip().rpartition("\n")[2]
    is_open = last.tag in ("p", "li") and len(line) >= _FULL_LINE and line[-1] not in ".!?:"
    return is_open and part.tag == "p" and part.text[0].islower()


def _html(parts: list[_Part]) -> Iterator[str]:
    """Write parts as HTML. A table is left open, since the next page may continue it.

    So every other part starts with </table>, which the parser ignores when no table is open.
    """
    for before, part in pairwise([_Part(0, ""), *parts]):
        page_attribute, text = f'data-pdf-page="{part.page}"', escape(part.text).replace("\n", "<br>")
        if part.rows:
            widths = {sum(cell.columns for cell in row) for row in (*before.rows[:1], part.rows[0])}
            may_continue = before.rows and before.page < part.page and len(widths) == 1
            # A page break becomes an empty row, and tables.py decides whether the same table goes on.
            yield "<tr>" if may_continue else "</table><table>"
            for row in part.rows:
                yield f"<tr {page_attribute}>"
                for cell in row:
                    bold = " data-bold" if cell.is_bold else ""
                    yield f"<td colspan={cell.columns}{bold}>{escape(cell.text)}"
        elif part.marker:
            yield f'</table><ul {page_attribute}><li data-marker="{escape(part.marker)}">{text}</ul>'
        elif part.tag == "pre" and "\n" not in part.text and part.text.lstrip().startswith("-"):
            # A command-line option, which introduces the description below it.
            yield f"</table><dl {page_attribute}><dt><code>{text}</code></dl>"
        else:
            yield f"</table><{part.tag} {page_attribute}>{text}</{part.tag}>"
