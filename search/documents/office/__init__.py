"""Word, PowerPoint and Excel files, their OpenDocument kin, and RTF, converted by anydoc."""

import re
from html import escape
from itertools import groupby

import anydoc

from ....pipeline.annotate.sentences import normalise
from ....pipeline.example import Rejected
from ..blocks import Extracted
from ..walker import read_converted
from .edits import HEADER, SUBSCRIPT, Edited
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
    kind, lines = anydoc.format_from_bytes(data), dict[str, None]()
    if kind == "rtf":
        data, dropped = edit_rtf(data)
    elif kind in _EDITS:
        _EDITS[kind](file := Edited(data))
        data, dropped, lines = file.saved(), file.dropped, dict.fromkeys(map(normalise, file.margins))
        del file  # its trees take as much memory as anydoc's will
    else:
        raise Rejected("unreadable", "it is damaged, encrypted, or not in the format that its name says")
    document = anydoc.to_document(data, kind)  # unlike `to_markdown`, it has no way to send the file anywhere
    writer = _Writer(document, kind)
    html = writer.blocks(document.blocks)
    html += "".join(map(writer.note, list(writer.cited)))  # a note that only hidden text cites is hidden too
    margins = (
        f"<p>{escape(line)}</p>" for line in lines if len(line) > 20 or not _PAGE_NUMBER.fullmatch(line)
    )
    # The margins speak of the whole document, so they go under its title, and not in its last section.
    title, end, rest = html.partition("</h1>") if html.startswith("<h1") else ("", "", html)
    html = re.sub(rf"{SUBSCRIPT}+(\d*)", r"<sub>\1</sub>", "".join([title, end, *margins, rest]))
    return read_converted(html.replace(HEADER, ""), dropped=dropped)


class _Writer:
    """anydoc's blocks, as HTML."""

    def __init__(self, document: anydoc.Document, kind: str) -> None:
        self.kind, self.notes = kind, {note.id: note for note in document.notes}
        self.cited: dict[str, int] = {}  # the notes' numbers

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
        for row in rows:  # anydoc's own header is a guess, which makes one of "Name | Bob" too
            parts.append("<tr>")
            for is_plain_gap, cells in groupby(row, lambda cell: not cell.blocks and cell.row_span == 1):
                if is_plain_gap:  # most of a sparse sheet. HTML spans 1,000 columns at most.
                    thousands, rest = divmod(sum(cell.col_span for cell in cells), 1_000)
                    parts.append("<td colspan=1000>" * thousands + f"<td colspan={rest}>" * bool(rest))
                    continue
                for cell in cells:
                    html = self.blocks(cell.blocks)
                    spans = f" rowspan={cell.row_span} colspan={cell.col_span}"
                    parts.append(f"<td{spans}{' data-bold' * (HEADER in html)}>{html}</td>")
        return "".join([*parts, "</table>"])

    def _inlines(self, inlines: list[anydoc.Inline] | None) -> str:
        return "".join(map(self._inline, inlines or ()))

    def _inline(self, inline: anydoc.Inline) -> str:
        if style := inline.style:
            html, is_raised = escape(inline.text or ""), style.italic and self.kind == "rtf"
            for tag, applies in {
                "s": style.strike,
                "b": style.bold,
                "code": style.code,
                "sup": is_raised,
            }.items():
                html = f"<{tag}>{html}</{tag}>" if applies else html
            return html
        if target := inline.target:
            href = "#" * (target.kind == "anchor") + target.value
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
