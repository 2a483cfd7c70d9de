"""The one walker: an HTML tree to blocks, in the document's order."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from selectolax.lexbor import LexborHTMLParser
from selectolax.lexbor import LexborNode as Node

from ...pipeline.annotate.sentences import has_word, normalise
from .blocks import HIDDEN, Block, BlockLink, Extracted, Kind, joined, require_length, subscript, superscript
from .tables import Cell, table_lines
from .visibility import Visibility

CONTENTS = "a table of contents"

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "div", "dl", "dt"),
    *("fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "li", "main", "ol"),
    *("p", "pre", "section", "summary", "table", "td", "th", "tr", "ul", *_HEADINGS),
}
_LITERALS = {"code", "kbd", "samp", "tt", "var"}
_NOT_TEXT = "title, script, style, template, svg, iframe, object, datalist, rp, annotation, .headerlink"
_NOTES = "[role=doc-footnote], [role=doc-endnote], [epub\\:type~=footnote], .footnotes li"
_BACK_LINKS = "[role=doc-backlink], .footnote-backref, .footnote-back, .backrefs"
_ARRANGING = ", ".join(["table", "pre", *_HEADINGS])  # a table that holds these only lays the page out
_FORMATTING, _MOST_UNCLOSED = b"font|b|big|code|em|i|nobr|s|small|strike|strong|sub|sup|tt|u", 100
_ROMAN = (("c", 100), ("xc", 90), ("l", 50), ("xl", 40), ("x", 10), ("ix", 9), ("v", 5), ("iv", 4), ("i", 1))
_CONTENTS_TITLE = re.compile(r"\W*(?:table of )?contents\W*", re.IGNORECASE)
_FEWEST_CONTENTS = 3  # entries


def parse(markup: bytes, *, may_declare_encoding: bool = False) -> LexborHTMLParser:
    """HTML opens an unclosed <font> again in each later paragraph, so thousands of them become <span>."""
    tags = Counter(tag.lower() for tag in re.findall(rb"<(/?(?:%b))\b" % _FORMATTING, markup, re.IGNORECASE))
    for tag in tags:
        if tag.isalpha() and tags[tag] - tags[b"/" + tag] > _MOST_UNCLOSED:
            markup = re.sub(
                rb"(?i)<(/?)%b\b" % tag, rb"<\1del" if tag in (b"s", b"strike") else rb"<\1span", markup
            )
    return LexborHTMLParser(markup, encoding=may_declare_encoding)


def read_converted(html: str, title: str = "", dropped: Iterable[str] = ()) -> Extracted:
    page = parse(html.encode())
    assert page.body
    return read_tree(page.body, Visibility(page), title, dropped)


def read_tree(root: Node, visibility: Visibility, title: str, dropped: Iterable[str]) -> Extracted:
    for node in reversed(root.css(f"{_NOT_TEXT}, {_BACK_LINKS}")):
        node.decompose()
    require_length(len(root.text(strip=True)))
    walker = _Walker(root, visibility)
    blocks = _without_contents(walker.blocks)
    causes = [*dropped, *[HIDDEN] * walker.has_hidden, *[CONTENTS] * (len(blocks) < len(walker.blocks))]
    if CONTENTS in causes:
        blocks = [block for block in blocks if not _CONTENTS_TITLE.fullmatch(block.text)]
    return joined(blocks, title, causes)


class _Walker:
    """Gathers text until a block starts or ends. Each method yields the nodes to visit at that point."""

    def __init__(self, root: Node, visibility: Visibility) -> None:
        self.visibility, self.has_hidden = visibility, False
        self.blocks: list[Block] = []
        self.open, self.parts = Block(text=""), list[str]()
        self.page: int | None = None
        self.depth, self.marker = 0, ""  # the marker waits for its item's first text
        self.is_code = self.is_inline = False  # inside a listing; inside a cell, a heading or a term
        self.notes = {f"#{note.id}": note for note in root.css(_NOTES) if note.id}
        self.cited: list[Node] = []  # the notes that follow the open block
        self.moved: set[int] = set()
        stack = [self._visit(root)]  # not recursion: old pages leave thousands of tags unclosed
        while stack:
            if (node := next(stack[-1], None)) is None:
                stack.pop()
            elif node.is_text_node:
                text = node.text_content or ""
                self.parts.append(text if self.is_code else text.replace("\n", " "))
            elif node.is_element_node and node.mem_id not in self.moved:
                stack.append(self._visit(node))
        self._close()

    def _visit(self, node: Node) -> Iterator[Node]:
        tag, attributes = node.tag or "", node.attributes
        if self.visibility.is_hidden(node):
            self.has_hidden |= bool(has_word(node.text()))
            return
        if page := attributes.get("data-pdf-page"):
            self._close()
            self.page = int(page)
        tab = self.visibility.tab_names.get(node.mem_id)
        if (tag in _BLOCKS or tab) and not (self.is_inline or self.is_code):
            self._close()
            if tab:
                self.parts.append(f"{tab}:")
                self._close()
            self.open.anchors += filter(None, [node.id])
            yield from self._block(node, tag)
            yield from self._cited_notes()
        else:
            yield from self._inline(node, tag, attributes)

    def _block(self, node: Node, tag: str) -> Iterator[Node]:
        if tag in ("ol", "ul"):
            yield from self._list(node, tag)
        elif tag == "table" and not any(
            part.css_first(_ARRANGING) for part in node.iter() if part.tag != "caption"
        ):
            yield from self._table(node)
        elif tag == "pre":
            self.is_code = True
            yield from node.iter(include_text=True)
            self.is_code = False
            self._close("code")
        elif tag in _HEADINGS:
            yield from self._as_one_line(node)
            self.open.level = _HEADINGS[tag]
            self._close("heading")
        else:
            yield from node.iter(include_text=True)
            self._close()
            if tag in ("dt", "summary", "caption", "legend") and self.blocks:
                self.blocks[-1].introduces = True

    def _inline(self, node: Node, tag: str, attributes: dict[str, str | None]) -> Iterator[Node]:
        start, href = len(self.parts), attributes.get("href") if tag == "a" else None
        self.open.anchors += filter(None, [node.id, attributes.get("name") if tag == "a" else None])
        if tag in ("input", "select"):
            self.parts.append(_field_value(node))
            return
        if tag == "br" or tag in _BLOCKS:
            self.parts.append("\n" if tag == "br" or not self.is_code else "")
        yield from node.iter(include_text=True)
        if tag in _BLOCKS and not "".join(self.parts[-1:]).endswith("\n"):
            self.parts.append("\n")
        is_raised, is_lowered = self.visibility.has(node, "raised"), self.visibility.has(node, "lowered")
        if not (href or is_raised or is_lowered or tag in _LITERALS or tag in ("button", "label")):
            return
        text = "".join(self.parts[start:])
        if href and (note := self.notes.pop(href, None)):
            self.cited.append(note)
            self.parts[start:] = [f"[{text.strip('[] ')}]"]
        elif href:
            self.open.links.append(BlockLink(normalise(text), href))
        elif is_raised:
            self.parts[start:] = [superscript(text)]
        elif is_lowered and start:
            self.parts[start:] = [subscript(text, self.parts[start - 1])]
        elif tag in _LITERALS and not self.is_code:
            self.open.literals.append(normalise(text))
        elif tag in ("button", "label"):
            self.parts.append(" ")

    def _as_one_line(self, node: Node) -> Iterator[Node]:
        start, self.is_inline = len(self.parts), True
        yield from node.iter(include_text=True)
        self.is_inline = False
        self.parts[start:] = [normalise("".join(self.parts[start:]))]

    def _list(self, node: Node, tag: str) -> Iterator[Node]:
        attributes = node.attributes
        step = -1 if "reversed" in attributes else 1
        first = sum(child.tag == "li" for child in node.iter()) if step < 0 else 1
        number = _whole(attributes.get("start"), first) - step
        self.depth += 1
        for child in node.iter(include_text=True):
            if child.tag == "li" and not self.visibility.is_hidden(child):
                number = _whole(child.attributes.get("value"), number + step)
                marker = f"{_numeral(number, attributes.get('type') or '1')}." if tag == "ol" else "-"
                self.marker = child.attributes.get("data-marker") or marker
            yield child
            self.marker = ""
        self._close()
        self.depth -= 1

    def _table(self, table: Node) -> Iterator[Node]:
        yield from (child for child in table.iter() if child.tag == "caption")
        rows, places = list[list[Cell]](), list[Block]()
        for row in table.css("tr"):
            assert row.parent
            if self.visibility.is_hidden(row) or self.visibility.is_hidden(row.parent):
                self.has_hidden = True
                continue
            rows.append([])
            for cell in row.iter():
                if cell.tag in ("td", "th"):
                    if self.visibility.is_hidden(cell):
                        self.has_hidden |= bool(has_word(cell.text()))
                    else:
                        yield from self._as_one_line(cell)
                    rows[-1].append(_cell(cell, "".join(self.parts), in_head=row.parent.tag == "thead"))
                    self.parts = []
            self.page = _whole(row.attributes.get("data-pdf-page"), self.page or 0) or None
            self.open.page = self.page
            self.open.anchors += filter(None, [row.id])
            places.append(self.open)
            self.open = Block(text="")
        length = 0
        for number, line, is_row in table_lines(rows, is_sheet="data-sheet" in table.attributes):
            require_length(length := length + len(line))
            self.open, self.parts = replace(places[number]), [line]
            self._close("row" if is_row else "paragraph")

    def _cited_notes(self) -> Iterator[Node]:
        """A note goes after the block that cites it, and not under the document's last heading."""
        while self.cited:
            note = self.cited.pop(0)
            if note.mem_id not in self.moved and not self._is_in_hidden(note):
                yield note
                self.moved.add(note.mem_id)

    def _is_in_hidden(self, node: Node | None) -> bool:
        while node and not self.visibility.is_hidden(node):
            node = node.parent
        return node is not None

    def _close(self, kind: Kind = "paragraph") -> None:
        block, text = self.open, "".join(self.parts)
        self.parts = []
        if not has_word(text):
            self.open = Block(text="", anchors=block.anchors)  # they belong to what follows
            return
        lines = text.split("\n")
        if kind == "code":
            block.text = "\n".join(map(str.rstrip, lines)).strip("\n")
        else:
            block.text = "\n".join(filter(None, map(normalise, lines)))
        if self.marker and kind in ("paragraph", "heading"):
            block.marker, block.text = f"{self.marker} ", f"{self.marker} {block.text}"
            kind = kind if kind == "heading" else "step" if has_word(self.marker) else "item"
        block.kind, block.depth, block.page = kind, self.depth, block.page or self.page
        self.blocks.append(block)
        self.open, self.marker = Block(text=""), ""


def _cell(node: Node, text: str, in_head: bool) -> Cell:
    bold = (part.text() for part in node.css("b, strong"))
    is_bold = bool(text) and (
        "data-bold" in node.attributes or "".join("".join(bold).split()) == text.replace(" ", "")
    )
    rows, columns = (_whole(node.attributes.get(name), 1) for name in ("rowspan", "colspan"))
    return Cell(text, rows, columns, is_header=in_head or node.tag == "th", is_bold=is_bold)


def _field_value(node: Node) -> str:
    attributes = node.attributes
    if node.tag == "select":
        return " ".join(option.text() for option in node.css("option[selected]"))
    if (kind := (attributes.get("type") or "").lower()) in ("checkbox", "radio"):
        return " ☒ " if "checked" in attributes else " ☐ "
    is_shown = kind not in ("hidden", "password", "submit", "button", "reset")
    return f" {attributes.get('value') or ''} " if is_shown else ""


def _whole(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r" *-?[0-9]{1,9} *", text) else default


def _numeral(number: int, style: str) -> str:
    """`style` is a list's `type`."""
    numeral = ""
    if style in ("a", "A") and 0 < number <= 26:
        return chr(ord(style) + number - 1)
    if style not in ("i", "I") or not 0 < number < 400:
        return str(number)
    for letters, value in _ROMAN:
        numeral, number = numeral + letters * (number // value), number % value
    return numeral if style == "i" else numeral.upper()


def _without_contents(blocks: list[Block]) -> list[Block]:
    """A table of contents is a run of blocks that are nothing but links to places in the document."""

    def is_entry(block: Block) -> bool:
        linked = sum(len(link.words) for link in block.links if link.href.startswith("#"))
        return not block.level and linked > 0 and linked >= len(block.text.strip("0123456789.-; "))

    runs = ((is_run, list(run)) for is_run, run in groupby(blocks, is_entry))
    return [block for is_run, run in runs if not is_run or len(run) < _FEWEST_CONTENTS for block in run]
