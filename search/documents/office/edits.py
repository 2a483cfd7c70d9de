"""What anydoc does not tell is settled in the file's own XML, before anydoc reads it."""

from collections.abc import Callable, Iterable

from lxml import etree

from ....pipeline.annotate.sentences import has_word
from ..archives import Archive, Element
from ..blocks import HIDDEN, superscript

# No text has these characters, so they can mark where a subscript starts, and the cells of a header.
SUBSCRIPT, HEADER = "\ufdd0", "\ufdd1"
COMMENTS, CHARTS = "its comments", "its charts and embedded objects"

_LEFT_OUT = {  # by their tags. anydoc puts a chart's values under the wrong names.
    **dict.fromkeys(("annotation", "comment", "cm"), COMMENTS),
    **dict.fromkeys(("chart", "oleObj", "OLEObject", "object-ole", "altChunk"), CHARTS),
    **dict.fromkeys(("del", "moveFrom", "deletion", "hidden-text"), HIDDEN),
}
_BODIES = r"(word|xl/drawings|ppt/slides)/[^/]+\.xml|.*(comments.*|content)\.xml"

Settings = dict[str, str]


class Edited(Archive):
    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self.dropped: list[str] = []
        self.margins: list[str] = []  # the lines of the headers and footers
        for part in self.each(_BODIES):
            for element in list(part.iter(*("{*}" + tag for tag in _LEFT_OUT))):
                if "MathML" not in element.tag:  # a formula has annotations too
                    self.dropped.append(_LEFT_OUT[tag_of(element)])
                    element.clear(keep_tail=True)

    def hide(self, element: Element) -> None:
        """It stays, empty, so that a hidden cell keeps its column."""
        self.dropped += [HIDDEN] * bool(has_word("".join(element.itertext())))
        spans = {name: value for name, value in element.items() if name.endswith(("repeated", "spanned"))}
        element.clear(keep_tail=True)
        element.attrib.update(spans)

    def restyle(self, element: Element, *, is_hidden: bool, shift: float) -> None:
        """`shift` is above 0 for raised text, and below it for lowered text."""
        if is_hidden:
            self.hide(element)
        for part in element.iter("{*}t", "{*}span") if shift else ():
            if part.text:
                part.text = superscript(part.text) if shift > 0 else SUBSCRIPT + part.text

    def restyle_run(self, run: Element, settings: Settings) -> None:
        is_hidden = any(map(settings.get, ("vanish", "strike", "dstrike")))
        shift = {"superscript": 1, "subscript": -1}.get(settings.get("vertAlign", ""), 0)
        self.restyle(run, is_hidden=is_hidden, shift=shift)


def mark_header(cells: Element) -> None:
    for part in cells.iter("{*}t", "{*}p"):
        part.text = HEADER + (part.text or "")


def tag_of(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def attributes(element: Element) -> Settings:
    """Without their namespaces, since strict Word files have their own."""
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def settings_of(properties: Element | None) -> Settings:
    """Of a Word or Excel run. A switch with no value is on."""
    children = () if properties is None else properties.iterchildren(etree.Element)
    values = {tag_of(child): attributes(child).get("val", "on") for child in children}
    return {name: "" if value in ("0", "false", "off") else value for name, value in values.items()}


def inheriting(styles: Iterable[tuple[str, str, Settings]]) -> Callable[[str | None], Settings]:
    """From each style's name, parent and settings: the settings by name, with those that it inherits."""
    known = {name: (parent, settings) for name, parent, settings in styles if name}

    def inherited(name: str | None) -> Settings:
        settings, seen = Settings(), set()
        while name in known and name not in seen:
            seen.add(name)
            name, settings = known[name][0], known[name][1] | settings
        return settings

    return inherited
