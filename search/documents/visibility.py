"""What a reader of a page sees: not hidden or struck text, but all that a click would open."""

import re
from collections import defaultdict
from contextlib import suppress

import tinycss2
from selectolax.lexbor import LexborHTMLParser, SelectolaxError
from selectolax.lexbor import LexborNode as Node

from ...pipeline.annotate.sentences import normalise

_STYLES = {
    "hidden": re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE),
    "shown": re.compile(r"display\s*:\s*+(?!none)|visibility\s*:\s*visible", re.IGNORECASE),
    "struck": re.compile(r"text-decoration[\w-]*\s*:[^;]*line-through", re.IGNORECASE),
    "raised": re.compile(r"vertical-align\s*:\s*super|relative;\s*top\s*:\s*-0?\.[3-6]\d*em", re.IGNORECASE),
    "lowered": re.compile(r"vertical-align\s*:\s*sub|relative;\s*top\s*:\s*0?\.[2-6]\d*em", re.IGNORECASE),
}
_BY_TAG = {
    "hidden": "[hidden]:not([hidden=until-found])",
    "struck": "del, s, strike",
    "raised": "sup",
    "lowered": "sub",
}
_PANEL = re.compile(r"(?<![a-z])(?:tabs?|tabbed|tabcontent|panel?|collaps\w+|accordion|answer|faq)(?![a-z])")


class Visibility:
    """Of the style sheets, only those in the page count, and only their rules that hold on every screen."""

    def __init__(self, page: LexborHTMLParser) -> None:
        styled = defaultdict[str, list[Node]](list, {name: page.css(tags) for name, tags in _BY_TAG.items()})
        for sheet in page.css("style:not([media=print])"):
            for rule in tinycss2.parse_stylesheet(sheet.text()):
                if rule.type == "qualified-rule":
                    for name in _styles(tinycss2.serialize(rule.content)):
                        with suppress(SelectolaxError):  # a browser too passes over what it does not know
                            styled[name] += page.css(tinycss2.serialize(rule.prelude))
        shown = {node.mem_id for node in styled["shown"]}
        styled["hidden"] = [node for node in styled["hidden"] if node.mem_id not in shown]
        for node in page.css("[style]"):
            for name in _styles(node.attributes["style"] or ""):
                styled[name].append(node)

        opened = {node.attributes["aria-controls"] for node in page.css("[aria-controls]")}
        hidden = [node for node in styled["hidden"] if not _opens(node, opened)]
        self.hidden = {node.mem_id for node in (*hidden, *styled["struck"])}
        self.raised = {node.mem_id for node in styled["raised"]}
        self.lowered = {node.mem_id for node in styled["lowered"]}
        self.tab_names = _take_tab_names(page)  # by their panels

    def is_hidden(self, node: Node) -> bool:
        return node.mem_id in self.hidden

    def is_raised(self, node: Node) -> bool:
        return node.mem_id in self.raised

    def is_lowered(self, node: Node) -> bool:
        return node.mem_id in self.lowered


def _styles(declarations: str) -> list[str]:
    return [name for name, pattern in _STYLES.items() if pattern.search(declarations)]


def _opens(node: Node, opened: set[str | None]) -> bool:
    """Whether it is a closed tab or panel. Some pages also hide all until a script has run."""
    attributes = node.attributes
    names = f"{attributes.get('class')} {node.id}".lower()
    is_panel = attributes.get("role") == "tabpanel" or node.id in opened or _PANEL.search(names)
    return bool(is_panel) or node.tag in ("html", "body", "main", "dd")


def _take_tab_names(page: LexborHTMLParser) -> dict[int, str]:
    """Tabs stand in a row above their panels, and the nth tab names the nth panel."""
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
