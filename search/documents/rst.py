"""reStructuredText, converted by docutils. Most is written for Sphinx, whose additions docutils lacks."""

import re
from collections import defaultdict
from typing import Any, ClassVar

from docutils import nodes
from docutils.core import publish_doctree, publish_from_doctree
from docutils.parsers.rst import Directive, directives, roles
from docutils.parsers.rst.languages import en

from ...pipeline.example import Rejected
from .blocks import Extracted
from .plain import decode
from .sphinx import CODE_DIRECTIVES, OMITTED_DIRECTIVES, role_target
from .walker import read_converted

_ROLE = re.compile(r":([\w:+-]{1,40}):`")
_DIRECTIVE = re.compile(r"\.\. ([\w:+-]{1,40})::")
# docutils handles only these directives. It rejects a directive over one unknown option, so the rest are
# replaced by the lenient classes below.
_STRUCTURAL = {"table", "csv-table", "list-table", "image", "figure", "replace", "unicode", "role", "sectnum"}
_NAMED = (  # directives whose name is part of their meaning, as in "Warning: ..."
    *("version", "deprecated", "attention", "caution", "danger", "error", "hint", "important", "note"),
    *("tip", "warning", "seealso", "todo"),
)
_STRAY_MARK = re.compile(
    r"""(?<![^\s(]) ([*`|]) \1?+ (?=[^\s*`|])  # what opens emphasis, a role or a substitution
    (?! (?:(?!\1).){1,500}+ (?<!\s) \1 )      # unless the next such mark closes it
    (?! [^\n]{0,500} \|\n )                   # or it is in a table""",
    re.DOTALL | re.VERBOSE,
)
_MOST_STRAY_MARKS = 500
_STAND_INS = "\ufdd0\ufdd1\ufdd2"  # Unicode non-characters, which hide stray *, ` and | from docutils
_LONGEST_LINE = 100_000
_SETTINGS = {
    "file_insertion_enabled": False,  # a document must not pull other files in
    "raw_enabled": False,
    "_disable_config": True,
    "warning_stream": False,
    "halt_level": 5,
    "line_length_limit": _LONGEST_LINE,
    "doctitle_xform": False,
    "docinfo_xform": False,
    "initial_header_level": 1,
    "embed_stylesheet": False,
    "syntax_highlight": "none",
    "output_encoding": "unicode",
}


def read_rst(data: bytes) -> Extracted:
    text = decode(data)
    for number, line in enumerate(text.split("\n"), start=1):
        if len(line.expandtabs()) > _LONGEST_LINE:
            raise Rejected("too_long", f"line {number} is past the limit of {_LONGEST_LINE:,} characters")
    for name in {name.lower() for name in _ROLE.findall(text)} - en.roles.keys():
        roles.register_local_role(name, _sphinx_role)
    used = {name.lower() for name in _DIRECTIVE.findall(text)}
    for name in used - _STRUCTURAL:
        directives.register_directive(
            name, _Listing if name in CODE_DIRECTIVES | OMITTED_DIRECTIVES.keys() else _Container
        )
    # docutils searches the rest of the paragraph for each unclosed mark, which takes quadratic time.
    if len(_STRAY_MARK.findall(text)) > _MOST_STRAY_MARKS:
        text = _STRAY_MARK.sub(lambda mark: mark[0].translate(str.maketrans("*`|", _STAND_INS)), text)
    tree = publish_doctree(text, settings_overrides=_SETTINGS)
    dropped = [cause for name in sorted(used) if (cause := OMITTED_DIRECTIVES.get(name))]
    if any(name.startswith("auto") for name in used):
        dropped.append("the docstrings that Sphinx would insert")
    dropped += _keep_unparsed(tree)
    # docutils gives a list's numbering style only as a CSS class, so it is carried over to `<ol type>`.
    for ordered in tree.findall(nodes.enumerated_list):
        numeral = {"loweralpha": "a", "upperalpha": "A", "lowerroman": "i", "upperroman": "I"}
        ordered["classes"].append(f"numerals-{numeral.get(ordered['enumtype'], '1')}")
    html = publish_from_doctree(tree, writer="html5", settings_overrides=_SETTINGS | {"report_level": 5})
    html = re.sub(r'<ol (?=class="[^"]*numerals-(\w))', r'<ol type="\1" ', html)
    return read_converted(html.translate(str.maketrans(_STAND_INS, "*`|")), dropped=dropped)


def _keep_unparsed(tree: nodes.document) -> list[str]:
    """Keep the source that docutils cannot parse as literal blocks, and return a note on each such part."""
    faults = []
    for message in list(tree.findall(nodes.system_message)):
        sources = list(message.findall(nodes.literal_block)) if message["level"] >= 3 else []
        if sources:
            cause = message[0].astext().partition("\n")[0].rstrip(".:")
            faults.append(
                f"the structure at line {message.get('line')}, which is read as plain text ({cause})"
            )
        message.parent.replace(message, [nodes.literal_block(text=source.astext()) for source in sources])
    tree.transform_messages.clear()
    return faults


def _sphinx_role(name: str, raw: str, text: str, *_: Any, **__: Any) -> tuple[list, list]:
    words, href = role_target(name, nodes.unescape(text))
    return [nodes.reference(raw, words, refuri=href) if href else nodes.literal(raw, words)], []


class _Listing(Directive):
    """A directive that accepts any option. Its content is kept as code, unless the directive is omitted."""

    has_content = final_argument_whitespace = True
    optional_arguments = 1
    # docutils takes an empty `option_spec` to mean "no options", so this one has an entry.
    option_spec: ClassVar = defaultdict(lambda: directives.unchanged, name=directives.unchanged)

    def run(self) -> list[nodes.Node]:
        lines = [*self.arguments, *self.content] if self.name == "math" else self.content
        return [] if self.name.lower() in OMITTED_DIRECTIVES else [nodes.literal_block(text="\n".join(lines))]


class _Container(_Listing):
    """A directive whose content is reST. Its argument, such as a signature or a tab's name, introduces it."""

    def run(self) -> list[nodes.Node]:
        name, label = self.name.lower(), " ".join(self.arguments)
        if name in ("class", "rst-class") and re.fullmatch(r"[a-z -]*", label) and not self.content:
            return []  # in plain docutils, this only sets a style on the next element
        if name.startswith(_NAMED):
            label = f"{name.title()}: {label}"
        body = nodes.container()
        self.state.nested_parse(self.content, self.content_offset, body, match_titles=name == "only")
        if not label or name in ("container", "only"):
            return [body]
        term = nodes.term("", "", *self.state.inline_text(label, self.lineno)[0])
        return [nodes.definition_list("", nodes.definition_list_item("", term, nodes.definition("", body)))]
