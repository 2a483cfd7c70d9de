"""Sphinx's roles and directives, which reST and MyST's Markdown share."""

import re

CODE_DIRECTIVES = {
    *("code", "code-block", "code-cell", "sourcecode", "doctest", "ipython", "testcode", "testoutput"),
    *("math", "mermaid", "graphviz", "productionlist", "eval-rst"),
}
# Directives that are left out, each with the description of what is lost, or "" if nothing is.
OMITTED_DIRECTIVES = {
    **dict.fromkeys(("index", "module", "currentmodule", "highlight", "meta", "tabularcolumns"), ""),
    **dict.fromkeys(("toctree", "contents"), "a table of contents"),
    **dict.fromkeys(("include", "literalinclude"), "the text of other files that it includes"),
    "raw": "its raw markup",
}

_TITLED_TARGET = re.compile(r"(.+?)\s*<([^<>]+)>", re.DOTALL)


def role_target(name: str, text: str) -> tuple[str, str]:
    """The words that a role shows, and the address that they link to, if any."""
    is_literal = name in ("code", "samp", "file", "command", "kbd", "math")
    titled = None if is_literal else _TITLED_TARGET.fullmatch(text)
    words, target = titled.groups() if titled else (text, text)
    if name in ("doc", "ref"):
        return words.lstrip("!/"), target if name == "doc" else f"#{target}"
    if is_literal:
        return words, ""
    if words.startswith("~"):  # "~pool.Pool.connect" is shown as "connect"
        return words.rsplit(".")[-1].lstrip("~"), ""
    return words.lstrip("!."), ""
