"""Markdown, with the additions of GitHub, MkDocs and MyST, converted by markdown-it."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.myst_role import myst_role_plugin

from ...pipeline.example import Rejected
from .blocks import Extracted
from .plain import decode
from .sphinx import CODE_DIRECTIVES, OMITTED_DIRECTIVES, role_target
from .walker import read_converted

_FRONT_MATTER = re.compile(
    r"\A(---|\+\+\+)[ \t]*\n((?:[ \t]*(?:#.*)?\n)*+[\w\"'-]+ *[:=](?s:.*?)\n)(?:\1|\.\.\.)[ \t]*\n"
)
_FRONT_TITLE = re.compile(r"^title *[:=] *[\"']?(.*?)[\"']?[ \t]*\n", re.MULTILINE)
_MKDOCS_TAB = re.compile(r'^([ \t]*)===[+!]* (?=")', re.MULTILINE)
# MkDocs tabs have the syntax of admonitions apart from their marker, so they are parsed as admonitions.
_AS_NOTE = "!!! \ue000 "
_CODE_OR_COMMENT = re.compile(r"((`++)[^`]{1,200}\2|\\<)|<!--.*?-->", re.DOTALL)
# Unicode non-characters, which stand in for "<!--" and "-->" inside code.
_CODE_MARKS = "\ufdd0\ufdd1"
_FENCE_END = re.compile(r"^[ \t>]*:::+[ \t]*$", re.MULTILINE)
_MYST_LABEL = re.compile(r"\(([\w:./ -]+)\)=")
_DIRECTIVE = re.compile(r"\{([\w:-]+)\}\s*(.*)")
_OPTIONS = re.compile(r"\A(?::[\w-]+:.*\n)*")
_TAG = re.compile(r"</?([a-zA-Z][\w:-]*+)[^<>]*+>")
_END_TAG = re.compile(r"</([a-zA-Z][\w-]*+)\s*>")
_VOID_TAGS = {"br", "hr", "img", "input", "wbr", "source", "col"}
_END_IMPLIED = {"li", "p", "td", "th", "tr", "dt", "dd"}
_HOLDS_BLOCKS = {"details", "div", "center", "section", "table", "td", "blockquote"}
# An HTML parser reads everything after one of these tags as its content, until the end tag.
_RAW_TEXT_TAGS = {
    "script",
    "style",
    "textarea",
    "pre",
    "title",
    "iframe",
    "xmp",
    "noembed",
    "noframes",
    "template",
}
_MAX_NESTING = 200  # markdown-it's nesting limit; each level of a list takes two
# Longer inline text is parsed in pieces, because markdown-it takes quadratic time on it.
_INLINE_CHARACTERS = 4_000


def read_markdown(data: bytes) -> Extracted:
    text, title, dropped = decode(data) + "\n", "", []
    if front := _FRONT_MATTER.match(text):
        text, title = text[front.end() :], "".join(_FRONT_TITLE.findall(front[2])[:1])
        if _FRONT_TITLE.sub("", front[2]).strip():
            dropped.append("its front matter")
    text = _without_comments(_MKDOCS_TAB.sub(rf"\1{_AS_NOTE}", text))
    html = _render(text, dropped, {}).replace(_AS_NOTE, "=== ")
    extracted = read_converted(html, dropped=dropped)
    return extracted._replace(title=title or extracted.title)


def _without_comments(text: str) -> str:
    """Empty the HTML comments that are outside code.

    markdown-it would show a comment as text if it starts within a line and holds a list or a blank line.
    """
    if "<!--" not in text:
        return text
    lines = text.split("\n")
    for token in MarkdownIt("commonmark").disable("inline").parse(text):
        if token.map and token.type in ("fence", "code_block"):
            for number in range(*token.map):
                lines[number] = lines[number].replace("<!--", _CODE_MARKS[0]).replace("-->", _CODE_MARKS[1])
    before, end, rest = "\n".join(lines).rpartition("-->")
    text = _CODE_OR_COMMENT.sub(lambda found: found[1] or "<!---->", before + end) + rest
    return text.replace(_CODE_MARKS[0], "<!--").replace(_CODE_MARKS[1], "-->")


def _render(text: str, dropped: list[str], references: dict[str, Any]) -> str:
    # The offset of the last end tag of each name tells the rules below whether a tag is ever closed.
    last_ends = {tag[1].lower(): tag.start() for tag in _END_TAG.finditer(text)}
    last_ends["!--"] = text.rfind("-->")
    parser = _parser(bool(_FENCE_END.search(text)))
    return parser.render(text, {"dropped": dropped, "last_ends": last_ends, "references": references})


def _html_block(state: Any, first: int, last: int, silent: bool) -> bool:
    """markdown-it's rule for HTML blocks, except that a tag which is never closed does not start one.

    Such a line is prose about the tag, and reading it as HTML would hide all that follows.
    """
    start = state.bMarks[first] + state.tShift[first]
    if opening := re.match(r"<(!--|[a-zA-Z][\w-]*|[?!])", state.src[start : start + 40]):
        name = opening[1].lower()
        if name not in _VOID_TAGS | _END_IMPLIED and state.env["last_ends"].get(name, -1) < start:
            return False
    return rules_block.html_block(state, first, last, silent)


def _prepare(state: StateCore) -> None:
    """Before inline parsing, check the nesting, turn MyST labels into anchors, and split long text."""
    if any(token.level >= _MAX_NESTING - 1 for token in state.tokens):  # markdown-it would drop the rest
        raise Rejected("too_long", f"its lists are nested more than {_MAX_NESTING // 2 - 1} deep")
    tokens = []
    for token in state.tokens:
        if token.type == "inline" and (label := _MYST_LABEL.fullmatch(token.content)):
            tokens.append(Token("html_block", "", 0, content=f'<a id="{label[1]}"></a>'))
        elif token.type == "inline":
            tokens += (token.copy(content=piece, children=[]) for piece in _pieces(token.content))
        else:
            tokens.append(token)
    state.tokens = tokens


def _pieces(text: str) -> Iterator[str]:
    """Split long inline text, at the end of a sentence if possible, or else at a line break or a space."""
    start = 0
    while len(text) - start > _INLINE_CHARACTERS:
        reach = start + _INLINE_CHARACTERS // 2, start + _INLINE_CHARACTERS
        ends = (text.rfind(gap, *reach) for gap in (". ", ".\n", "\n", " "))
        end = next((end + 1 for end in ends if end > 0), reach[1])
        yield text[start:end]
        start = end
    yield text[start:]


def _escape_false_tags(state: StateCore) -> None:
    """Escape text that only looks like a tag, such as <hostname>. A real tag has an end tag."""
    closed = state.env["last_ends"].keys()

    def escape_all_except(tags: set[str], token: Token) -> None:
        token.content = _TAG.sub(
            lambda tag: tag[0] if tag[1].lower() in tags else escape(tag[0]), token.content
        )

    for token in state.tokens:
        if token.type == "html_block":
            closed_here = {name.lower() for name in _END_TAG.findall(token.content)}
            escape_all_except((closed - _RAW_TEXT_TAGS) | closed_here | _VOID_TAGS | _END_IMPLIED, token)
        elif tags := [child for child in token.children or () if child.type == "html_inline"]:
            closed_here = {name.lower() for tag in tags for name in _END_TAG.findall(tag.content)}
            for tag in tags:
                escape_all_except((closed_here - _RAW_TEXT_TAGS) | (closed & _HOLDS_BLOCKS) | _VOID_TAGS, tag)


def _fence(_renderer: Any, tokens: Sequence[Token], index: int, _options: Any, env: Any) -> str:
    """Render a fenced block: either code, or a MyST directive whose body is more Markdown."""
    token = tokens[index]
    name, argument, body = "code", "", token.content
    if directive := _DIRECTIVE.fullmatch(token.info.strip()):
        name, argument, body = directive[1], directive[2], _OPTIONS.sub("", body)
    elif token.type == "colon_fence":
        name, argument = "note", token.info
    if name in OMITTED_DIRECTIVES:
        env["dropped"] += filter(None, [OMITTED_DIRECTIVES[name]])
        return ""
    if name in CODE_DIRECTIVES or (name in ("r", "python", "bash") and token.type == "fence"):
        return f"<pre>\n{escape(body)}</pre>"
    label = _parser(False).renderInline(argument or name.title(), {"last_ends": {}})
    return f"<dl><dt>{label}</dt></dl>{_render(body, env['dropped'], env['references'])}"


def _role(_renderer: Any, tokens: Sequence[Token], index: int, _options: Any, _env: Any) -> str:
    name = tokens[index].meta["name"]
    words, href = role_target(name, tokens[index].content)
    tag = name[:3] if name in ("sup", "superscript", "sub", "subscript", "del") else "code"
    return f'<a href="{escape(href)}">{escape(words)}</a>' if href else f"<{tag}>{escape(words)}</{tag}>"


def _note_title(_renderer: Any, tokens: Sequence[Token], index: int, _options: Any, _env: Any) -> str:
    return "<dl><dt>" if tokens[index].nesting > 0 else "</dt></dl>"


@cache
def _parser(has_colon_fences: bool) -> MarkdownIt:
    """Build the parser. Colon fences are enabled only for a text in which some line closes one.

    In other texts ":::" is the marker of mkdocstrings, and would open a fence that never ends.
    """
    parser = MarkdownIt("commonmark", {"maxNesting": _MAX_NESTING}).enable(["table", "strikethrough"])
    parser.use(admon_plugin).use(deflist_plugin).use(myst_role_plugin).use(footnote_plugin, inline=False)
    if has_colon_fences:
        parser.use(colon_fence_plugin)
    parser.block.ruler.at("html_block", _html_block, {"alt": ["paragraph", "reference", "blockquote"]})
    parser.core.ruler.before("inline", "prepare", _prepare)
    parser.core.ruler.push("escape_false_tags", _escape_false_tags)
    for name in ("fence", "colon_fence"):
        parser.add_render_rule(name, _fence)
    for name in ("admonition_title_open", "admonition_title_close"):
        parser.add_render_rule(name, _note_title)
    parser.add_render_rule("myst_role", _role)
    return parser
