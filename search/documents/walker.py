"""Walks an HTML tree and turns it into blocks, in the document's order."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from selectolax.lexbor import LexborHTMLParser
from selectolax.lexbor import LexborNode as Node

from ...pipeline.annotate.sentences import has_word, normalise
from .blocks import (
    HIDDEN,
    Block,
    BlockLink,
    Extracted,
    Kind,
    join_blocks,
    require_length,
    subscript,
    superscript,
)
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
_FOOTNOTES = "[role=doc-footnote], [role=doc-endnote], [epub\\:type~=footnote], .footnotes li"
_BACK_LINKS = "[role=doc-backlink], .footnote-backref, .footnote-back, .backrefs"
_LAYOUT_CONTENT = ", ".join(["table", "pre", *_HEADINGS])  # a table that holds these is only page layout
_FORMATTING = b"font|b|big|code|em|i|nobr|s|small|strike|strong|sub|sup|tt|u"
_MOST_UNCLOSED = 100
_ROMAN = (("c", 100), ("xc", 90), ("l", 50), ("xl", 40), ("x", 10), ("ix", 9), ("v", 5), ("iv", 4), ("i", 1))
_CONTENTS_TITLE = re.compile(r"\W*(?:table of )?contents\W*", re.IGNORECASE)
_FEWEST_CONTENTS = 3  # the fewest entries that count as a table of contents


def parse(markup: bytes, *, may_declare_encoding: bool = False) -> LexborHTMLParser:
    """Parse HTML, after replacing any formatting tag that is left unclosed very often.

    The parser reopens every unclosed <font> in each later paragraph, which takes quadratic time. It does not
    reopen <span> or <del>.
    """
    tags = Counter(tag.lower() for tag in re.findall(rb"<(/?(?:%b))\b" % _FORMATTING, markup, re.IGNORECASE))
    for tag in tags:
        if tag.isalpha() and tags[tag] - tags[b"/" + tag] > _MOST_UNCLOSED:
            replacement = rb"<\1del" if tag in (b"s", b"strike") else rb"<\1span"
            markup = re.sub(rb"(?i)<(/?)%b\b" % tag, replacement, markup)
    return LexborHTMLParser(markup, encoding=may_declare_encoding)


def read_converted(html: str, title: str = "", dropped: Iterable[str] = ()) -> Extracted:
    """Read the HTML that another format was converted to. `dropped` lists what the conversion left out."""
    page = parse(html.encode())
    assert page.body
    return read_tree(page.body, Visibility(page), title, dropped)


def read_tree(root: Node, visibility: Visibility, title: str, dropped: Iterable[str]) -> Extracted:
    for node in reversed(root.css(f"{_NOT_TEXT}, {_BACK_LINKS}")):
        node.decompose()
    require_length(len(root.text(strip=True)))
    walker = _Walker(root, visibility)
    blocks = _without_contents(walker.blocks)
    causes = list(dropped)
    if walker.has_hidden:
        causes.append(HIDDEN)
    if len(blocks) < len(walker.blocks):
        causes.append(CONTENTS)
    if CONTENTS in causes:
        blocks = [block for block in blocks if not _CONTENTS_TITLE.fullmatch(block.text)]
    return join_blocks(blocks, title, causes)


class _Walker:
    """Collects text into the current block until an element starts or ends a block.

    The methods that handle elements are generators. Where a recursive walker would call itself on a child,
    they yield the child, and the loop in `__init__` visits it before it resumes them.
    """

    def __init__(self, root: Node, visibility: Visibility) -> None:
        self.visibility, self.has_hidden = visibility, False
        self.blocks: list[Block] = []
        self.current = Block(text="")
        self.parts: list[str] = []  # the current block's text so far
        self.page: int | None = None
        self.depth = 0  # of nested lists
        self.marker = ""  # a list item's number or bullet, held until the item's first text
        self.is_code = False  # inside <pre>
        self.is_inline = False  # inside a table cell or a heading, which is kept on one line
        self.footnotes = {f"#{note.id}": note for note in root.css(_FOOTNOTES) if note.id}
        self.cited: list[Node] = []  # footnotes to put after the current block
        self.moved: set[int] = set()  # footnotes that have been put there, by `mem_id`
        # Recursion would overflow on old pages, which leave thousands of tags unclosed.
        stack = [self._visit(root)]
        while stack:
            if (node := next(stack[-1], None)) is None:
                stack.pop()
            elif node.is_text_node:
                text = node.text_content or ""
                self.parts.append(text if self.is_code else text.replace("\n", " "))
            elif node.is_element_node and node.mem_id not in self.moved:
                stack.append(self._visit(node))
        self._finish_block()

    def _visit(self, node: Node) -> Iterator[Node]:
        tag, attributes = node.tag or "", node.attributes
        if self.visibility.is_hidden(node):
            self.has_hidden |= bool(has_word(node.text()))
            return
        if page := attributes.get("data-pdf-page"):
            self._finish_block()
            self.page = int(page)
        tab = self.visibility.tab_names.get(node.mem_id)
        if (tag in _BLOCKS or tab) and not (self.is_inline or self.is_code):
            self._finish_block()
            if tab:
                self.parts.append(f"{tab}:")
                self._finish_block()
            self.current.anchors += filter(None, [node.id])
            yield from self._block(node, tag)
            yield from self._cited_footnotes()
        else:
            yield from self._inline(node, tag, attributes)

    def _block(self, node: Node, tag: str) -> Iterator[Node]:
        if tag in ("ol", "ul"):
            yield from self._list(node, tag)
        elif tag == "table" and not _is_layout_table(node):
            yield from self._table(node)
        elif tag == "pre":
            self.is_code = True
            yield from node.iter(include_text=True)
            self.is_code = False
            self._finish_block("code")
        elif tag in _HEADINGS:
            yield from self._as_one_line(node)
            self.current.level = _HEADINGS[tag]
            self._finish_block("heading")
        else:
            yield from node.iter(include_text=True)
            self._finish_block()
            if tag in ("dt", "summary", "caption", "legend") and self.blocks:
                self.blocks[-1].introduces = True

    def _inline(self, node: Node, tag: str, attributes: dict[str, str | None]) -> Iterator[Node]:
        start, href = len(self.parts), attributes.get("href") if tag == "a" else None
        self.current.anchors += filter(None, [node.id, attributes.get("name") if tag == "a" else None])
        if tag in ("input", "select"):
            self.parts.append(_field_value(node))
            return
        if tag == "br":
            self.parts.append("\n")
        elif tag in _BLOCKS:
            self.parts.append("" if self.is_code else "\n")
        yield from node.iter(include_text=True)
        if tag in _BLOCKS and not "".join(self.parts[-1:]).endswith("\n"):
            self.parts.append("\n")
        is_raised, is_lowered = self.visibility.has(node, "raised"), self.visibility.has(node, "lowered")
        if not (href or is_raised or is_lowered or tag in _LITERALS or tag in ("button", "label")):
            return
        text = "".join(self.parts[start:])
        if href and (note := self.footnotes.pop(href, None)):
            self.cited.append(note)
            self.parts[start:] = [f"[{text.strip('[] ')}]"]
        elif href:
            self.current.links.append(BlockLink(normalise(text), href))
        elif is_raised:
            self.parts[start:] = [superscript(text)]
        elif is_lowered and start:
            self.parts[start:] = [subscript(text, self.parts[start - 1])]
        elif tag in _LITERALS and not self.is_code:
            self.current.literals.append(normalise(text))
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
        number = _parse_int(attributes.get("start"), first) - step
        self.depth += 1
        for child in node.iter(include_text=True):
            if child.tag == "li" and not self.visibility.is_hidden(child):
                number = _parse_int(child.attributes.get("value"), number + step)
                marker = f"{_numeral(number, attributes.get('type') or '1')}." if tag == "ol" else "-"
                self.marker = child.attributes.get("data-marker") or marker
            yield child
            self.marker = ""
        self._finish_block()
        self.depth -= 1

    def _table(self, table: Node) -> Iterator[Node]:
        yield from (child for child in table.iter() if child.tag == "caption")
        rows: list[list[Cell]] = []
        row_blocks: list[Block] = []  # each row's page, anchors and links, with no text yet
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
            self.page = _parse_int(row.attributes.get("data-pdf-page"), self.page or 0) or None
            self.current.page = self.page
            self.current.anchors += filter(None, [row.id])
            row_blocks.append(self.current)
            self.current = Block(text="")
        length = 0
        for number, line, is_row in table_lines(rows, is_sheet="data-sheet" in table.attributes):
            length += len(line)
            require_length(length)
            self.current, self.parts = replace(row_blocks[number]), [line]
            self._finish_block("row" if is_row else "paragraph")

    def _cited_footnotes(self) -> Iterator[Node]:
        """Visit footnotes after the block that cites them, or they would fall under the last heading."""
        while self.cited:
            note = self.cited.pop(0)
            if note.mem_id not in self.moved and not self._is_in_hidden(note):
                yield note
                self.moved.add(note.mem_id)

    def _is_in_hidden(self, node: Node | None) -> bool:
        while node and not self.visibility.is_hidden(node):
            node = node.parent
        return node is not None

    def _finish_block(self, kind: Kind = "paragraph") -> None:
        """Finish the current block, keeping it if it has any words, and start a new one."""
        block, text = self.current, "".join(self.parts)
        self.parts = []
        if not has_word(text):
            self.current = Block(text="", anchors=block.anchors)  # its anchors pass to the next block
            return
        lines = text.split("\n")
        if kind == "code":
            block.text = "\n".join(map(str.rstrip, lines)).strip("\n")
        else:
            block.text = "\n".join(filter(None, map(normalise, lines)))
        if self.marker and kind in ("paragraph", "heading"):
            block.marker, block.text = f"{self.marker} ", f"{self.marker} {block.text}"
            if kind == "paragraph":
                kind = "step" if has_word(self.marker) else "item"
        block.kind, block.depth, block.page = kind, self.depth, block.page or self.page
        self.blocks.append(block)
        self.current, self.marker = Block(text=""), ""


def _is_layout_table(table: Node) -> bool:
    return any(part.css_first(_LAYOUT_CONTENT) for part in table.iter() if part.tag != "caption")


def _cell(node: Node, text: str, in_head: bool) -> Cell:
    bold = (part.text() for part in node.css("b, strong"))
    is_bold = bool(text) and (
        "data-bold" in node.attributes or "".join("".join(bold).split()) == text.replace(" ", "")
    )
    rows, columns = (_parse_int(node.attributes.get(name), 1) for name in ("rowspan", "colspan"))
    return Cell(text, rows, columns, is_header=in_head or node.tag == "th", is_bold=is_bold)


def _field_value(node: Node) -> str:
    """The text that a form field shows."""
    attributes = node.attributes
    if node.tag == "select":
        return " ".join(option.text() for option in node.css("option[selected]"))
    if (kind := (attributes.get("type") or "").lower()) in ("checkbox", "radio"):
        return " ☒ " if "checked" in attributes else " ☐ "
    is_shown = kind not in ("hidden", "password", "submit", "button", "reset")
    return f" {attributes.get('value') or ''} " if is_shown else ""


def _parse_int(text: str | None, default: int) -> int:
    return int(text) if text and re.fullmatch(r" *-?[0-9]{1,9} *", text) else default


def _numeral(number: int, style: str) -> str:
    """Write a list item's number in the style of the `type` attribute: "1", "a", "A", "i" or "I"."""
    numeral = ""
    if style in ("a", "A") and 0 < number <= 26:
        return chr(ord(style) + number - 1)
    if style not in ("i", "I") or not 0 < number < 400:
        return str(number)
    for letters, value in _ROMAN:
        numeral, number = numeral + letters * (number // value), number % value
    return numeral if style == "i" else numeral.upper()


def _without_contents(blocks: list[Block]) -> list[Block]:
    """Drop tables of contents: runs of blocks that hold nothing but links within the document."""

    def is_entry(block: Block) -> bool:
        linked = sum(len(link.words) for link in block.links if link.href.startswith("#"))
        return not block.level and linked > 0 and linked >= len(block.text.strip("0123456789.-; "))

    runs = ((is_run, list(run)) for is_run, run in groupby(blocks, is_entry))
    return [block for is_run, run in runs if not is_run or len(run) < _FEWEST_CONTENTS for block in run]
