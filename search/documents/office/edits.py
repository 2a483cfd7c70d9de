"""Edits an office file's XML before anydoc parses it.

anydoc does not report hidden text, superscripts, subscripts or reliable table headers. So hidden text is
deleted here, and the rest is written into the text itself.
"""

from collections.abc import Callable, Iterable

from lxml import etree

from ....pipeline.annotate.sentences import has_word
from ..archives import Archive, Element
from ..blocks import HIDDEN, superscript

# These Unicode non-characters survive anydoc. They mark the start of a subscript, and a header's cells.
SUBSCRIPT, HEADER = "\ufdd0", "\ufdd1"
COMMENTS, CHARTS = "its comments", "its charts and embedded objects"

# XML tags that are emptied, each with the description of what is lost. Charts are among them because anydoc
# puts a chart's values under the wrong names.
_LEFT_OUT = {
    **dict.fromkeys(("annotation", "comment", "cm"), COMMENTS),
    **dict.fromkeys(("chart", "oleObj", "OLEObject", "object-ole", "altChunk"), CHARTS),
    **dict.fromkeys(("del", "moveFrom", "deletion", "hidden-text"), HIDDEN),
}
_BODIES = r"(word|xl/drawings|ppt/slides)/[^/]+\.xml|.*(comments.*|content)\.xml"

Settings = dict[str, str]  # formatting properties, such as "strike" or "vertAlign", by name


class EditedArchive(Archive):
    """An office file that is being edited. Comments, charts and tracked deletions are removed on opening."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.dropped: list[str] = []  # descriptions of what was removed
        self.margin_lines: list[str] = []  # the lines of the headers and footers
        for part in self.xml_matching(_BODIES):
            for element in list(part.iter(*("{*}" + tag for tag in _LEFT_OUT))):
                if "MathML" not in element.tag:  # a formula has annotations too
                    self.dropped.append(_LEFT_OUT[tag_of(element)])
                    element.clear(keep_tail=True)

    def hide(self, element: Element) -> None:
        """Empty an element. It stays in the tree, so that cells after a hidden cell keep their columns."""
        if has_word("".join(element.itertext())):
            self.dropped.append(HIDDEN)
        spans = {name: value for name, value in element.items() if name.endswith(("repeated", "spanned"))}
        element.clear(keep_tail=True)
        element.attrib.update(spans)

    def restyle(self, element: Element, *, is_hidden: bool, shift: float) -> None:
        """Hide an element, or rewrite its text as a superscript (`shift` > 0) or a subscript (< 0)."""
        if is_hidden:
            self.hide(element)
        if not shift:
            return
        for part in element.iter("{*}t", "{*}span"):
            if part.text:
                part.text = superscript(part.text) if shift > 0 else SUBSCRIPT + part.text

    def restyle_run(self, run: Element, settings: Settings) -> None:
        """Apply `restyle` to a run, which is Word's and Excel's term for text with one format."""
        is_hidden = any(map(settings.get, ("vanish", "strike", "dstrike")))
        shift = {"superscript": 1, "subscript": -1}.get(settings.get("vertAlign", ""), 0)
        self.restyle(run, is_hidden=is_hidden, shift=shift)


def mark_header(cells: Element) -> None:
    for part in cells.iter("{*}t", "{*}p"):
        part.text = HEADER + (part.text or "")


def tag_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def attributes(element: Element) -> Settings:
    """An element's attributes without their namespaces, which differ in Strict Open XML files."""
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def settings_of(properties: Element | None) -> Settings:
    """The children of a Word or Excel properties element, by tag. A switch that is off has the value ""."""
    children = () if properties is None else properties.iterchildren(etree.Element)
    values = {tag_of(child): attributes(child).get("val", "on") for child in children}
    return {name: "" if value in ("0", "false", "off") else value for name, value in values.items()}


def style_lookup(styles: Iterable[tuple[str, str, Settings]]) -> Callable[[str | None], Settings]:
    """Build a lookup from a style's name to its settings, including those that it inherits.

    Each of `styles` is a name, its parent's name and its own settings.
    """
    known = {name: (parent, settings) for name, parent, settings in styles if name}

    def inherited(name: str | None) -> Settings:
        settings, seen = Settings(), set()
        while name in known and name not in seen:
            seen.add(name)
            name, settings = known[name][0], known[name][1] | settings
        return settings

    return inherited
