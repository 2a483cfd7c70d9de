"""Applies a page's CSS to find hidden, struck, raised and lowered text.

Content that a click would open, such as a closed tab, counts as visible.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, groupby

import tinycss2
from selectolax.lexbor import LexborHTMLParser, SelectolaxError
from selectolax.lexbor import LexborNode as Node

from ...pipeline.annotate.sentences import normalise

_DECLARATIONS = {  # for each effect, a regex of the CSS declarations that cause it
    "hidden": r"display:none|visibility:(hidden|collapse)|text-decoration:.*line-through.*"
    r"|(opacity|font-size):0(\.0+)?[a-z%]*|color:transparent",
    "raised": r"vertical-align:super|top:-0?\.[3-6]\d*em",
    "lowered": r"vertical-align:sub|top:0?\.[2-6]\d*em",
}
_PROPERTIES = {
    "display",
    "visibility",
    "text-decoration",
    "opacity",
    "font-size",
    "color",
    "vertical-align",
    "top",
}
_DEFAULT_CSS = """[hidden]:not([hidden=until-found]) {display: none}
del, s, strike {text-decoration: line-through} sup {vertical-align: super} sub {vertical-align: sub}"""
_OTHER_MEDIA = re.compile(r"^(?!.*(?:screen|all|not)).*(?:print|speech)|max-width|prefers-|not screen")
_SPECIFICITY = (r"#", r"[.\[]|:(?!not|is|where)", r"(?<![^\s>+~(])[a-zA-Z]")  # ids, classes and tags
_ABSOLUTE_SIZE = re.compile(r"font-size:[\d.]*[1-9][\d.]*(px|pt|rem)")
_CONTROLS = ("aria-controls", "data-target", "data-bs-target")


class Visibility:
    """The effects of a page's styles on a wide screen. Linked style sheets are not loaded."""

    def __init__(self, page: LexborHTMLParser) -> None:
        cascade = sorted(_declared(page), key=lambda declared: declared[0])
        winners = {(node.mem_id, name): (node, f"{name}:{value}") for _, node, name, value in cascade}
        controlled_ids = {
            (node.attributes[name] or "").lstrip("#") for name in _CONTROLS for node in page.css(f"[{name}]")
        }

        def has_own_size(node: Node) -> bool:
            """Whether a node sets an absolute font size, which shows it inside a parent of size 0.

            Pages set a size of 0 on a container to close the gaps between its boxes.
            """
            return bool(_ABSOLUTE_SIZE.fullmatch(winners.get((node.mem_id, "font-size"), (node, ""))[1]))

        self._effects = {
            (node.mem_id, effect)
            for node, declaration in winners.values()
            for effect, pattern in _DECLARATIONS.items()
            if re.fullmatch(pattern, declaration) and not _can_be_opened(node, controlled_ids)
            if not (declaration.startswith("font-size") and any(map(has_own_size, node.traverse())))
        }
        self.tab_names = _take_tab_names(page)  # by the `mem_id` of each tab's panel

    def is_hidden(self, node: Node) -> bool:
        return self.has(node, "hidden")

    def has(self, node: Node, effect: str) -> bool:
        return (node.mem_id, effect) in self._effects


def _declared(page: LexborHTMLParser) -> Iterator[tuple[tuple, Node, str, str]]:
    """Yield (priority, node, property, value) for each declaration. At equal priority, the later one wins."""
    sheets = [sheet.text() for sheet in page.css("style") if _applies(sheet.attributes.get("media") or "")]
    for origin, css in enumerate([[_DEFAULT_CSS], sheets]):
        for selector, content in chain.from_iterable(map(_rules, css)):
            priority = origin, *(len(re.findall(mark, selector)) for mark in _SPECIFICITY)
            with suppress(SelectolaxError):  # browsers also ignore a selector that they do not know
                for is_important, name, value in _declarations(content):
                    yield from (((is_important, *priority), node, name, value) for node in page.css(selector))
    for node in page.css("[style]"):
        for is_important, name, value in _declarations(node.attributes["style"] or ""):
            yield (is_important, 2), node, name, value


def _applies(media: str) -> bool:
    """Whether a media query holds on a wide screen."""
    return not _OTHER_MEDIA.search(media.lower())


def _rules(css: str | list) -> Iterator[tuple[str, list]]:
    """Yield each selector of a style sheet with its block of declarations."""
    for rule in tinycss2.parse_stylesheet(css):
        if rule.type == "qualified-rule":
            for _, tokens in groupby(rule.prelude, lambda token: token == ","):
                yield tinycss2.serialize(list(tokens)), rule.content
        elif (
            rule.type == "at-rule"
            and rule.lower_at_keyword in ("media", "supports", "layer")
            and _applies(tinycss2.serialize(rule.prelude))
        ):
            yield from _rules(rule.content or [])


def _declarations(content: str | list) -> Iterator[tuple[bool, str, str]]:
    for part in tinycss2.parse_blocks_contents(content):
        if part.type == "declaration" and (name := part.lower_name.removesuffix("-line")) in _PROPERTIES:
            yield part.important, name, tinycss2.serialize(part.value).strip().lower()


def _can_be_opened(node: Node, controlled_ids: set[str]) -> bool:
    """Whether a hidden node can be shown: it is a tab's panel, a control opens it, or it is the whole page.

    Some pages hide their whole body until a script has run.
    """
    classes = node.attributes.get("class") or ""
    is_tab = node.attributes.get("role") == "tabpanel" or "tabbed-block" in classes
    return is_tab or node.id in controlled_ids or node.tag in ("html", "body")


def _take_tab_names(page: LexborHTMLParser) -> dict[int, str]:
    """Remove the tab buttons from the page, and return their names by the `mem_id` of their panels.

    A tab names the panel in its `aria-controls`. Without that, the nth tab names the nth panel.
    """
    tabs = page.css("[role=tab], .tabbed-labels > label")
    panels = page.css("[role=tabpanel], .tabbed-content > .tabbed-block")
    if len(tabs) != len(panels):
        return {}
    by_id = {panel.id: panel for panel in panels if panel.id}
    names = {
        by_id.get(tab.attributes.get("aria-controls") or "", panel).mem_id: normalise(tab.text())
        for tab, panel in zip(tabs, panels, strict=True)
    }
    for switch in reversed(page.css("[role=tab], .tabbed-labels > label, .tabbed-set > input")):
        switch.remove(recursive=False)
    return names
