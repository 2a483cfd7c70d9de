"""Reads Word, PowerPoint and Excel files, their OpenDocument equivalents, and RTF.

Each file is first edited (see `edits.py`), then parsed by anydoc, and then written as HTML for `walker.py`.
"""

import re
from html import escape
from itertools import groupby

import anydoc

from ....pipeline.annotate.sentences import normalise
from ....pipeline.example import Rejected
from ..blocks import Extracted
from ..walker import read_converted
from .edits import HEADER, SUBSCRIPT, EditedArchive
from .open_document import edit_open_document
from .rtf import edit_rtf
from .sheets import edit_sheets
from .slides import edit_slides
from .word import edit_word

_EDITS = {"docx": edit_word, "pptx": edit_slides, "xlsx": edit_sheets}
_EDITS |= dict.fromkeys(("odt", "odp", "ods"), edit_open_document)
_LIST_TYPES = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}
_PAGE_NUMBER = re.compile(r"\W*(?:page)?[\W\d]*(?:of)?[\W\d]*", re.IGNORECASE)


def read_office(data: bytes) -> Extracted:
    kind = anydoc.format_from_bytes(data)
    lines: list[str] = []  # of the page headers and footers
    if kind == "rtf":
        data, dropped = edit_rtf(data)
    elif kind in _EDITS:
        file = EditedArchive(data)
        _EDITS[kind](file)
        data, dropped = file.to_bytes(), file.dropped
        lines = list(dict.fromkeys(map(normalise, file.margin_lines)))
        del file  # free its XML trees before anydoc builds its own
    else:
        raise Rejected("unreadable", "it is damaged, encrypted, or not in the format that its name says")
    # Unlike `to_markdown`, `to_document` has no way to send the file over the network.
    document = anydoc.to_document(data, kind)
    writer = _Writer(document, kind)
    html = writer.blocks(document.blocks)
    # Only cited footnotes are written, so one that only hidden text cites stays hidden.
    html += "".join(map(writer.note, list(writer.cited)))
    margins = (
        f"<p>{escape(line)}</p>" for line in lines if len(line) > 20 or not _PAGE_NUMBER.fullmatch(line)
    )
    # Headers and footers describe the whole document, so they go under its title, not in its last section.
    title, end, rest = html.partition("</h1>") if html.startswith("<h1") else ("", "", html)
    html = re.sub(rf"{SUBSCRIPT}+(\d*)", r"<sub>\1</sub>", "".join([title, end, *margins, rest]))
    return read_converted(html.replace(HEADER, ""), dropped=dropped)


class _Writer:
    """Writes anydoc's blocks as HTML."""

    def __init__(self, document: anydoc.Document, kind: str) -> None:
        self.kind, self.notes = kind, {note.id: note for note in document.notes}
        self.cited: dict[str, int] = {}  # each cited footnote's number, by its id

    def blocks(self, blocks: list[anydoc.Block]) -> str:
        return "".join(map(self._block, blocks))

    def note(self, id: str) -> str:
        body = self.blocks(self.notes[id].blocks).replace("<p>", f"<p>[{self.cited[id]}] ", 1)
        return f'<aside role="doc-footnote" id="note-{self.cited[id]}">{body}</aside>'

    def _block(self, block: anydoc.Block) -> str:
        if block.kind == "heading":
            anchor = f' id="{escape(block.anchor)}"' if block.anchor else ""
            return f"<h{block.level}{anchor}>{self._inlines(block.content)}</h{block.level}>"
        if block.kind == "code_block":
            return f"<pre>\n{escape(block.text or '')}</pre>"
        if block.kind == "math":
            return f"<p>{_formula(block.text)}</p>"
        if block.list:
            return self._list(block.list)
        if block.table:
            return self._table(block.table)
        return self.blocks(block.blocks) if block.blocks else f"<p>{self._inlines(block.content)}</p>"

    def _list(self, items: anydoc.List) -> str:
        tag = "ul" if items.marker == "bullet" else "ol"
        body = "".join(
            f'<li data-marker="{escape(item.marker_label or "")}">{self.blocks(item.blocks)}</li>'
            for item in items.items
        )
        return f'<{tag} start="{items.start}" type="{_LIST_TYPES.get(items.marker, "1")}">{body}</{tag}>'

    def _table(self, table: anydoc.Table) -> str:
        rows = [[slot.cell for slot in row if slot.cell] for row in table.grid]
        if table.kind == "layout":
            return "".join(self.blocks(cell.blocks) for row in rows for cell in row)
        parts = ["<table data-sheet>" if self.kind in ("xlsx", "ods") else "<table>"]
        # anydoc's header flag is ignored. It is a guess, which also takes "Name | Bob" for a header.
        for row in rows:
            parts.append("<tr>")
            for is_plain_gap, cells in groupby(row, lambda cell: not cell.blocks and cell.row_span == 1):
                if is_plain_gap:
                    # Most of a sparse sheet is empty cells, so they are merged, up to HTML's widest span.
                    thousands, rest = divmod(sum(cell.col_span for cell in cells), 1_000)
                    parts.append("<td colspan=1000>" * thousands)
                    if rest:
                        parts.append(f"<td colspan={rest}>")
                    continue
                for cell in cells:
                    html = self.blocks(cell.blocks)
                    spans = f" rowspan={cell.row_span} colspan={cell.col_span}"
                    bold = " data-bold" if HEADER in html else ""
                    parts.append(f"<td{spans}{bold}>{html}</td>")
        return "".join([*parts, "</table>"])

    def _inlines(self, inlines: list[anydoc.Inline] | None) -> str:
        return "".join(map(self._inline, inlines or ()))

    def _inline(self, inline: anydoc.Inline) -> str:
        if style := inline.style:
            html = escape(inline.text or "")
            is_raised = style.italic and self.kind == "rtf"  # rtf.py rewrites superscripts as italics
            tags = {"s": style.strike, "b": style.bold, "code": style.code, "sup": is_raised}
            for tag, applies in tags.items():
                if applies:
                    html = f"<{tag}>{html}</{tag}>"
            return html
        if target := inline.target:
            href = f"#{target.value}" if target.kind == "anchor" else target.value
            return f'<a href="{escape(href)}">{self._inlines(inline.content)}</a>'
        if inline.note_id in self.notes:
            number = self.cited.setdefault(inline.note_id, len(self.cited) + 1)
            return f'<a href="#note-{number}">{number}</a>'
        if inline.kind == "checkbox":
            return "☒ " if inline.checked else "☐ "
        if inline.anchor:
            return f'<a id="{escape(inline.anchor)}"></a>'
        return "<br>" if inline.kind == "line_break" else _formula(inline.text)


def _formula(latex: str | None) -> str:
    if not latex:
        return ""
    from pylatexenc.latex2text import LatexNodes2Text

    return escape(LatexNodes2Text(keep_braced_groups=True).latex_to_text(latex))
