"""HTML to blocks. Markdown, reST and Word documents come this way too."""

import re
import warnings

from bs4 import BeautifulSoup, NavigableString, Tag, UnusualUsageWarning

from ..sentences import has_word, normalise
from .blocks import Block, Extracted, Link, joined

_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "div", "dl", "dt"),
    *("figcaption", "figure", "footer", "header", "hr", "li", "main", "ol", "p", "pre", "section"),
    *("summary", "table", "td", "th", "tr", "ul", *_HEADINGS),
}
_LITERALS = {"code", "kbd", "samp", "tt", "var"}
# Not `head`: where a page leaves out that tag, lxml puts elements such as `main` inside it.
_NOT_TEXT = (
    "title, script, style, noscript, template, svg, iframe, button, select, textarea, [hidden], "
    ".headerlink, .tagline"
)
_NAVIGATION = (
    "nav, :is(head, body) > footer, [role=navigation], [role=search], [role=banner], [role=contentinfo]"
)
_CHROME = re.compile(
    r"(?:^|[-_])(?:\w*menu|nav\w*|sidebar|breadcrumbs?|toc|contents|header|footer)(?:$|[-_])"
)
_LINKED_SHARE = 0.5  # of a menu's text, at least


def read_html(data: bytes) -> Extracted:
    page = _parse(data)
    title = normalise(page.title.get_text()) if page.title else ""
    _drop(page.select(f"{_NOT_TEXT}, {_NAVIGATION}"))
    content = page.select_one("main, [role=main]") or page
    _drop([tag for tag in content.find_all(_BLOCKS) if _is_menu(tag)])
    return joined(_Walker(content).blocks, title)


def read_converted(html: str) -> Extracted:
    """What a converter wrote has no navigation."""
    page = _parse(html)
    _drop(page.select(_NOT_TEXT))
    return joined(_Walker(page).blocks)


def _parse(html: str | bytes) -> BeautifulSoup:
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        return BeautifulSoup(html, "lxml")


def _drop(tags: list[Tag]) -> None:
    for tag in tags:
        tag.extract()


def _is_menu(tag: Tag) -> bool:
    """A name alone proves nothing: themes wrap a whole page in classes such as `nav-content`."""
    names = [tag.name, *tag.get_attribute_list("class"), *tag.get_attribute_list("id")]
    is_named = any(_CHROME.search(name.lower()) for name in names)
    if not is_named and tag.name not in ("ul", "ol"):
        return False
    links = tag.find_all("a", href=True)
    linked, whole = sum(len(link.get_text(strip=True)) for link in links), len(tag.get_text(strip=True))
    if is_named:
        return linked >= _LINKED_SHARE * whole and not tag.find("h1")
    return len(links) > 2 and linked == whole


class _Walker:
    """Gathers text until a block starts or ends."""

    def __init__(self, root: Tag) -> None:
        self.blocks: list[Block] = []
        self.open, self.parts = Block(text=""), list[str]()
        self._children(root)
        self._close()

    def _children(self, tag: Tag) -> None:
        for child in tag.children:
            if isinstance(child, Tag):
                self._tag(child)
            elif type(child) is NavigableString:  # comments and doctypes are subclasses
                self.parts.append(child.replace("\n", " "))

    def _tag(self, tag: Tag) -> None:
        if tag.name in _BLOCKS:
            self._close()
        self._note(tag)
        if tag.name == "br":
            self.parts.append("\n")
        elif tag.name == "pre":
            self.parts.append(tag.get_text())
            self.open.is_code = True
        elif tag.name == "table" and not tag.find(["table", "pre", *_HEADINGS]):  # else it only lays out
            self._table(tag)
        else:
            self._children(tag)
        if tag.name in _BLOCKS:
            self._close(_HEADINGS.get(tag.name, 0))

    def _note(self, tag: Tag) -> None:
        self.open.anchors += tag.get_attribute_list("id")
        if tag.name == "a":
            self.open.anchors += tag.get_attribute_list("name")
            if href := tag.get("href"):
                self.open.links.append(Link(normalise(tag.get_text()), str(href)))
        elif tag.name in _LITERALS:
            self.open.literals.append(normalise(tag.get_text()))

    def _table(self, table: Tag) -> None:
        """A row is read alone, so each cell says which column it is in."""
        if table.caption:
            self._tag(table.caption)
        rows, header = table.find_all("tr"), list[str]()
        for row in rows:
            cells = [_cell_text(cell) for cell in row.find_all(["td", "th"])]
            if row is rows[0] and len(rows) > 1 and not row.find("td"):
                header = cells
                continue
            for tag in row.find_all(True):
                self._note(tag)
            names = header if len(header) == len(cells) else [""] * len(cells)
            named = (
                f"{name}: {cell}" if name else cell for name, cell in zip(names, cells, strict=True) if cell
            )
            self.parts.append("; ".join(named))
            self._close()

    def _close(self, level: int = 0) -> None:
        block, text = self.open, "".join(self.parts)
        self.parts = []
        if not has_word(text):
            self.open = Block(text="", anchors=block.anchors)  # they belong to what follows
            return
        lines = filter(None, map(normalise, text.split("\n")))
        block.text = text.strip("\n") if block.is_code else (" " if level else "\n").join(lines)
        block.level = level
        self.blocks.append(block)
        self.open = Block(text="")


def _cell_text(cell: Tag) -> str:
    for tag in cell.find_all(["br", *_BLOCKS]):
        tag.insert_before(" ")
    return normalise(cell.get_text())
