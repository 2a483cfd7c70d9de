"""PDF. liteparse finds the blocks and their order, and pdf_lines.py gives each its own lines back."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby, pairwise

from liteparse import LiteParse
from liteparse.types import ParsedPage

from ...pipeline.annotate.sentences import has_word, sentence_spans
from ...pipeline.example import Rejected
from .blocks import HIDDEN, Extracted, require_length
from .pdf_lines import Page, letters
from .pdf_marks import read_marks
from .walker import CONTENTS, read_converted

_PARSER = {
    "ocr_enabled": False,  # it would download a model
    "keep_headers_footers": True,  # or an invoice's number goes with them
    "max_pages": 1_000_000,
    "extract_links": False,
    "quiet": True,
    **dict.fromkeys(("extract_blocks", "extract_form_fields", "include_complexity"), True),
    "continue_on_page_error": True,
}
_RUNNING_PAGES = 3
_FULL_LINE = 40  # characters; a shorter paragraph with no full stop is a label, and does not run on
_SCAN_CHARACTERS = 100  # at most, in the stamp of a scanner
_SCAN_PICTURE = 0.15  # the least share of its page that a scan covers
_PAGE_NUMBER = re.compile(
    r"[-–\s]*(?:page )?(\d{1,4}|[ivx]{1,5})(?: ?(?:of|/) ?\d{1,4})?[-–\s]*", re.IGNORECASE
)
_PAGE_OF = re.compile(r"\b(?:page|p\.) \d+|[|·] \d+$", re.IGNORECASE)
_CONTENTS_ENTRY = re.compile(r"(.*[^\W\d].*?)[\s.·…]+(\d{1,4})")


def read_pdf(data: bytes) -> Extracted:
    parsed = LiteParse(**_PARSER).parse(data)
    require_length(sum(len(item.text) for page in parsed.pages for item in page.text_items))
    if not any(has_word(page.text) for page in parsed.pages):
        raise Rejected("no_text", "it has no text, so it is probably scanned; run OCR on it")
    marks = read_marks(data)
    pages = [Page(page, marks.get(page.page_num, [])) for page in parsed.pages]
    garbled = [page.page_num for page in parsed.pages if page.complexity and page.complexity.is_garbled]
    unread = {
        "probably scanned; run OCR on it": [page.page_num for page in parsed.pages if _is_scan(page)],
        "in part, since a font hides its letters; run OCR on it": garbled,
        "damaged": [error.page_num for error in parsed.page_errors],
    }
    dropped = [f"{_page_list(numbers)} ({cause})" for cause, numbers in unread.items() if numbers]
    dropped += [HIDDEN] * any(not mark.written for page in marks.values() for mark in page)
    dropped += ["its running titles"] * _drop_margins(pages)
    dropped += [CONTENTS] * _drop_contents(pages)
    sizes = {page.size(block) for page in pages for block in page.blocks if block.kind == "heading"}
    largest_first = sorted(sizes, reverse=True)
    parts = _joined(part for page in pages for part in _parts(page, largest_first))
    return read_converted("".join(_html(parts)), dropped=dropped)


def _is_scan(page: ParsedPage) -> bool:
    """A scanner's stamp is text, and a blank page has no picture."""
    stats = page.complexity
    assert stats
    has_picture = (
        stats.full_page_image or stats.image_coverage >= _SCAN_PICTURE or "vector-text" in stats.reasons
    )
    return stats.text_length < _SCAN_CHARACTERS and has_picture


def _page_list(numbers: list[int]) -> str:
    runs = [
        [page for _, page in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ]
    ranges = (f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"page{'s' * (len(numbers) > 1)} {', '.join(ranges)}"


def _drop_margins(pages: list[Page]) -> bool:
    """Page numbers go, and a running title is kept once. Gives whether a title went."""
    margins = [(page, item, _PAGE_OF.sub("", item.text)) for page in pages for item in page.in_margins()]
    counts, seen = Counter(text for _, _, text in margins), Counter[str]()
    for page, item, text in margins:
        number = _PAGE_NUMBER.fullmatch(item.text)
        if number and (number[1].isalpha() or int(number[1]) <= pages[-1].number):
            page.left_out.append(item)
        elif counts[text] >= _RUNNING_PAGES:
            page.left_out += [item] * bool(seen[text])
            seen[text] += 1
    return any(count > 1 for count in seen.values())


def _drop_contents(pages: list[Page]) -> bool:
    """Its lines end in rising page numbers. Unlike a price list's, their words are whole lines elsewhere."""
    titles = {letters(line.text) for page in pages for line in page.lines}
    has_dropped = False
    for page in pages:
        entries = [
            (line, int(entry[2]))
            for line in page.lines
            if len(line.text) < 400 and (entry := _CONTENTS_ENTRY.fullmatch(line.text))
            if int(entry[2]) <= pages[-1].number and letters(entry[1]) in titles
        ]
        if len(entries) >= 3 and all(before[1] <= after[1] for before, after in pairwise(entries)):
            top, foot = entries[0][0].top, entries[-1][0].bottom
            page.blocks = [
                block
                for block in page.blocks
                if not (box := block.bbox) or box.y + box.height < top or box.y > foot
            ]
            has_dropped = True
    return has_dropped


@dataclass
class _Part:
    """A paragraph, a heading, an item or a listing; or a row of a table, which has `cells`."""

    page: int
    tag: str
    text: str = ""
    marker: str = ""
    cells: Sequence[str] = ()
    opens_table: bool = False


def _parts(page: Page, heading_sizes: list[int]) -> Iterator[_Part]:
    for block in page.blocks:
        for number, cells in enumerate(rows := page.rows(block)):
            tag = "th" if block.header and not number else "td"
            yield _Part(page.number, tag, cells=cells, opens_table=not number)
        for number, (text, is_code) in enumerate([] if rows else page.paragraphs(block)):
            if block.kind == "heading":
                yield _Part(page.number, f"h{min(heading_sizes.index(page.size(block)) + 1, 6)}", text)
            elif block.marker and not number:
                yield _Part(page.number, "li", text, block.marker if block.ordered else "-")
            else:
                yield _Part(page.number, "pre" if is_code else "p", text)


def _joined(parts: Iterable[_Part]) -> list[_Part]:
    """A sentence that goes on stays whole, on the page where it starts. A table keeps its columns' names."""
    kept: list[_Part] = []
    first_row: Sequence[str] = ()
    for part in parts:
        last = kept[-1] if kept else part
        if part.opens_table and part.page > last.page and len(part.cells) == len(last.cells):
            if part.cells == first_row:
                continue
            # liteparse may take the first row of each page for a header.
            part.opens_table = part.tag == "th" and not any(map(str.isdigit, "".join(part.cells)))
            part.tag = "th" if part.opens_table else "td"
        elif last is not part and last.tag == part.tag == "pre":
            last.text, part.text = f"{last.text}\n{part.text}", ""
        elif last is not part and _runs_on(last, part):
            _, end = next(sentence_spans(part.text), (0, 0))
            last.text, part.text = f"{last.text} {part.text[:end]}", part.text[end:].strip()
        first_row = part.cells if part.opens_table else first_row
        kept += [part] * bool(part.text or part.cells)
    return kept


def _runs_on(last: _Part, part: _Part) -> bool:
    line = last.text.rstrip().rpartition("\n")[2]
    is_open = last.tag in ("p", "li") and len(line) >= _FULL_LINE and line[-1] not in ".!?:"
    return is_open and part.tag == "p" and part.text[0].islower()


def _html(parts: list[_Part]) -> Iterator[str]:
    for part in parts:
        place, text = f'data-pdf-page="{part.page}"', escape(part.text).replace("\n", "<br>")
        if part.cells:
            cells = "".join(f"<{part.tag}>{escape(cell)}" for cell in part.cells)
            yield f"{'</table><table>' * part.opens_table}<tr {place}>{cells}"
        elif part.marker:
            yield f'</table><ul {place}><li data-marker="{escape(part.marker)}">{text}</ul>'
        elif part.tag == "pre" and "\n" not in part.text and part.text.lstrip().startswith("-"):
            yield f"</table><dl {place}><dt><code>{text}</code></dl>"  # an option, above what it does
        else:
            yield f"</table><{part.tag} {place}>{text}</{part.tag}>"
