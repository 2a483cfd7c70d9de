"""Formats a chain of hops, each with its quoted sentences, for a terminal.

Both a search and an HGN run show their reasoning this way. templates/hops.html is the HTML version.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

_INDENT = "       "


class Piece(NamedTuple):
    """A span of quoted text, with its highlighting."""

    text: str
    mark: str = ""  # "answer", or "link" for words that lead to the next hop
    is_key: bool = False  # whether it is in one of the sentences most relevant to the question


class ShownParagraph(NamedTuple):
    kind: str  # the kind of block, such as "paragraph", "item" or "code"
    indent: str  # leading spaces, for an item of a nested list
    is_tight: bool  # whether it follows the previous paragraph with no blank line
    pieces: list[Piece]


class Excerpt(NamedTuple):
    """The text quoted from one passage, with where it came from."""

    hop: int
    location: str  # as in "billing.md › Invoices"
    href: str
    via: str  # what led to this passage, or "" if that is not known
    paragraphs: list[ShownParagraph]


def marked(text: str, marks: Iterable[tuple[str, str]], is_key: bool = False) -> list[Piece]:
    """Split `text` into pieces. `marks` are (phrase, mark) pairs, and each marks its phrase's first match."""
    kinds = [""] * len(text)
    for words, kind in marks:
        spaced = r"\s+".join(map(re.escape, words.split()))
        if found := re.search(rf"(?<!\w){spaced}(?!\w)", text):
            kinds[found.start() : found.end()] = [kind] * len(found[0])
    runs = groupby(zip(text, kinds, strict=True), key=lambda pair: pair[1])
    return [Piece("".join(character for character, _ in run), kind, is_key) for kind, run in runs]


def hop_lines(excerpts: Iterable[Excerpt], width: int | None) -> Iterator[str]:
    """The chain as lines of text. Prose is wrapped to `width`, if it is given, and code is never wrapped."""
    for excerpt in excerpts:
        yield f"Hop {excerpt.hop}  {excerpt.location}"
        if excerpt.via:
            yield f"{_INDENT}via {excerpt.via}"
        yield from quoted_lines(excerpt.paragraphs, width)


def quoted_lines(paragraphs: list[ShownParagraph], width: int | None) -> Iterator[str]:
    prefix = f"{_INDENT}> "
    for number, (kind, indent, is_tight, pieces) in enumerate(paragraphs):
        if number > 0 and not is_tight:
            yield prefix.rstrip()
        if kind == "code":
            for line in "".join(piece.text for piece in pieces).split("\n"):
                yield f"{prefix}    {line}".rstrip()
        else:
            hanging = "  " if kind in ("step", "item") else ""
            for line in _with_bold(pieces).split("\n"):
                yield from wrapped(line, prefix + indent, width, hanging)


def _with_bold(pieces: list[Piece]) -> str:
    """Join the pieces, with ** around the short answer and around each key sentence that lacks it."""
    text = ""
    for is_key, group in groupby(pieces, key=lambda piece: piece.is_key):
        run = list(group)
        written = "".join(f"**{piece.text}**" if piece.mark == "answer" else piece.text for piece in run)
        text += f"**{written}**" if is_key and all(piece.mark != "answer" for piece in run) else written
    return text


def wrapped(line: str, prefix: str, width: int | None, hanging: str = "") -> list[str]:
    if not width:
        return [f"{prefix}{line}".rstrip()]
    wrapper = textwrap.TextWrapper(
        width, prefix, prefix + hanging, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(line) or [prefix.rstrip()]
