"""Reads a web page, leaving out its menus and other navigation."""

import re

from selectolax.lexbor import LexborNode as Node

from ...pipeline.annotate.sentences import has_word, normalise
from ...pipeline.example import Rejected
from .blocks import Extracted, require_length
from .visibility import Visibility
from .walker import parse, read_tree

_NAVIGATION = "nav, [role=navigation], [role=search], [role=banner], .tagline, .navheader, .navfooter"
_MENU_NAME = re.compile(
    r"(?:^|[-_\s])(?:\w*menu|nav\w*|sidebar|breadcrumbs?|toc|contents|header|footer)(?:$|[-_\s])"
)
_LINKED_SHARE = 0.5  # at least this share of a menu's text is links


def read_html(data: bytes) -> Extracted:
    page = parse(data, may_declare_encoding=True)
    if page.css_first("meta[name=generator][content=hopgraph]"):
        raise Rejected("own_page", "it is a page that hopgraph wrote, so it only repeats other documents")
    name = normalise(title.text()) if (title := page.css_first("title")) else ""
    page.strip_tags(["script"])
    if not (body := page.body):  # a page of frames
        return Extracted(name, "", [])
    require_length(len(body.text(strip=True)))
    visibility = Visibility(page)
    page.strip_tags(["style"])
    full_length = len(body.text(strip=True))
    mains = page.css("main, [role=main]")
    content = mains[0] if len(mains) == 1 and has_word(mains[0].text()) else body
    for node in reversed(content.css(f"{_NAVIGATION}, body > footer, [role=contentinfo]")):
        node.remove(recursive=False)
    for node in reversed(content.css("header, footer, :is(div, ul, ol, table, aside):is([class], [id])")):
        if _is_menu(node):
            node.remove(recursive=False)
    is_cut = len(content.text(strip=True)) < full_length
    dropped = ["navigation, and the page's margins"] if is_cut else []
    extracted = read_tree(content, visibility, name, dropped)
    if "\ufffd" in extracted.text and "\ufffd".encode() not in data:
        raise Rejected(
            "encoding", "it is not UTF-8 text, nor in an encoding that it declares; save it as UTF-8"
        )
    return extracted


def _is_menu(node: Node) -> bool:
    """Whether an element is named like a menu and is mostly links.

    The name alone is not enough, since themes wrap a whole page in classes such as `nav-content`.
    """
    if not _MENU_NAME.search(f"{node.tag} {node.attributes.get('class')} {node.id}".lower()):
        return False
    linked = sum(len(link.text(strip=True)) for link in node.css("a[href]"))
    return linked >= _LINKED_SHARE * len(node.text(strip=True)) and not node.css_first("h1")
