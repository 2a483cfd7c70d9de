"""Word, PowerPoint and Excel files, their OpenDocument kin, and RTF, converted by anydoc."""

import re
from html import escape

import anydoc

from ...pipeline.example import Rejected
from .blocks import HIDDEN, Extracted
from .office_styles import SUBSCRIPT, apply_styles
from .walker import read_converted

_LIST_TYPES = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}


def read_office(data: bytes) -> Extracted:
    kind = anydoc.format_from_bytes(data)
    if kind not in ("docx", "pptx", "xlsx", "odt", "odp", "ods", "rtf"):
        raise Rejected("unreadable", "it is damaged, encrypted, or not in the format that its name says")
    styled = apply_styles(data, kind)
    # Unlike `to_markdown`, this has no way to send the file anywhere.
    document = anydoc.to_document(styled.data, kind)
    writer = _Writer(document, kind)
    html = writer.blocks(document.blocks) + "".join(
        f'<aside role="doc-footnote" id="note-{number}">{writer.note(number, note)}</aside>'
        for number, note in enumerate(document.notes, start=1)
    )
    margins = "".join(f"<p>{escape(line)}</p>" for line in styled.margins)
    # The margins speak of the whole document, so they go under its title, and not in its last section.
    title, end, rest = html.partition("</h1>") if html.startswith("<h1") else ("", "", html)
    html = re.sub(rf"{SUBSCRIPT}+(\d*)", r"<sub>\1</sub>", title + end + margins + rest)
    return read_converted(html, dropped=[HIDDEN] * styled.has_hidden)


class _Writer:
    """anydoc's blocks, as HTML."""

    def __init__(self, document: anydoc.Document, kind: str) -> None:
        self.kind = kind
        self.note_numbers = {note.id: number for number, note in enumerate(document.notes, start=1)}

    def blocks(self, blocks: list[anydoc.Block]) -> str:
        return "".join(map(self._block, blocks))

    def note(self, number: int, note: anydoc.Note) -> str:
        return self.blocks(note.blocks).replace("<p>", f"<p>[{number}] ", 1)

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
        for number, row in enumerate(rows):
            tag = "th" if number < table.header_rows else "td"
            parts.append("<tr>")
            parts += (
                f'<{tag} rowspan="{cell.row_span}" colspan="{cell.col_span}">'
                f"{self.blocks(cell.blocks)}</{tag}>"
                for cell in row
            )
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
        if number := self.note_numbers.get(inline.note_id or ""):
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
