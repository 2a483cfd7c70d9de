"""Markdown, reST and Word documents, each turned into HTML by its library."""

import io
import re
import textwrap
import zipfile
from collections import defaultdict
from typing import Any, ClassVar

import mammoth
from docutils import nodes
from docutils.core import publish_parts
from docutils.parsers.rst import Directive, directives, roles
from docutils.parsers.rst.languages import en
from markdown_it import MarkdownIt

from . import decode, require_size
from .blocks import Extracted
from .html import read_converted

_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
_FRONT_MATTER = re.compile(r"\A---\n(\w[\w-]*:.*?\n)---\n", re.DOTALL)
_FRONT_TITLE = re.compile(r"^title: *[\"']?(.*?)[\"']?$", re.MULTILINE)
# MkDocs indents the prose of a note or a tab, which CommonMark would take for a listing.
_ADMONITION = re.compile(
    r'^(?:!!!|\?\?\?\+?|===) [^"\n]*(?:"(.*)")?.*\n((?:(?: {4}.*|\t.*| *)\n)*)', re.MULTILINE
)

_ROLE = re.compile(r":([\w:+-]{1,40}):`")
_DIRECTIVE = re.compile(r"\.\. ([\w:+-]{1,40})::")
_TITLED_TARGET = re.compile(r"(.+?)\s*<([^<>]+)>", re.DOTALL)
_LISTINGS = {"code", "code-block", "sourcecode", "doctest", "ipython", "testcode"}
_UNSEEN = {"toctree", "index", "module", "currentmodule", "highlight", "literalinclude", "contents"}
_RST_SETTINGS = {
    "file_insertion_enabled": False,  # a document must not pull other files in
    "raw_enabled": False,
    "_disable_config": True,
    "report_level": 5,
    "halt_level": 5,
    "doctitle_xform": False,
    "initial_header_level": 1,
    "embed_stylesheet": False,
    "syntax_highlight": "none",
}


def read_markdown(data: bytes) -> Extracted:
    text = decode(data) + "\n"
    front = _FRONT_MATTER.match(text)
    body = _ADMONITION.sub(
        lambda note: f"{note[1] or ''}\n\n{textwrap.dedent(note[2])}\n", text[front.end() if front else 0 :]
    )
    extracted = read_converted(_MARKDOWN.render(body))
    title = front and _FRONT_TITLE.search(front[1])
    return extracted._replace(title=title[1]) if title else extracted


def read_docx(data: bytes) -> Extracted:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        require_size(sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml")))
    styles = "p[style-name='Title'] => h1:fresh"
    result = mammoth.convert_to_html(io.BytesIO(data), style_map=styles, convert_image=lambda image: [])
    return read_converted(result.value)


def read_rst(data: bytes) -> Extracted:
    """Most reST is written for Sphinx, and docutils would drop the text in Sphinx's roles and directives."""
    text = decode(data)
    for name in {name.lower() for name in _ROLE.findall(text)} - en.roles.keys():
        roles.register_local_role(name, _sphinx_role)
    used = {name.lower() for name in _DIRECTIVE.findall(text)}
    for name in (used - en.directives.keys()) | (used & (_LISTINGS | _UNSEEN)):
        directives.register_directive(name, _SphinxDirective)
    return read_converted(publish_parts(text, writer="html5", settings_overrides=_RST_SETTINGS)["html_body"])


def _sphinx_role(name: str, raw: str, text: str, *_: Any, **__: Any) -> tuple[list, list]:
    text = nodes.unescape(text)
    titled = _TITLED_TARGET.fullmatch(text)
    words, target = titled.groups() if titled else (text.lstrip("!/"), text)
    if name in ("doc", "ref"):
        return [nodes.reference(raw, words, refuri=target if name == "doc" else f"#{target}")], []
    return [
        nodes.literal(raw, words.rsplit(".")[-1].lstrip("~") if words[:1] == "~" else words.lstrip("."))
    ], []


class _SphinxDirective(Directive):
    has_content = final_argument_whitespace = True
    optional_arguments = 1
    # docutils takes an empty table for "no options", so this one has an entry.
    option_spec: ClassVar = defaultdict(lambda: directives.unchanged, name=directives.unchanged)

    def run(self) -> list[nodes.Node]:
        name = self.name.lower()
        if name in _UNSEEN or name.startswith("auto"):  # autodoc's text is in the code, not here
            return []
        if name in _LISTINGS:
            return [nodes.literal_block(text="\n".join(self.content))]
        # The name is part of the sense of `deprecated` and `versionadded`.
        label = f"{name} " if name.startswith(("version", "deprecated")) else ""
        body = nodes.container()
        for argument in self.arguments:
            body += nodes.paragraph("", "", *self.state.inline_text(label + argument, self.lineno)[0])
        self.state.nested_parse(self.content, self.content_offset, body)
        return [body]
