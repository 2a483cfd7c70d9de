"""A chain of hops, each with its sentences: how both a search and an HGN run show their reasoning.

templates/hops.html draws the same on a page.
"""

import re
import textwrap
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

_INDENT = "       "


class Piece(NamedTuple):
    text: str
    mark: str = ""  # "answer", or "link" for words that lead to the next hop
    is_key: bool = False  # it is part of a sentence that bears most on the question


class ShownParagraph(NamedTuple):
    kind: str  # its block's
    indent: str  # of an item in a list within a list
    is_close: bool  # no blank line stands above it
    pieces: list[Piece]


class Excerpt(NamedTuple):
    hop: int
    place: str
    href: str
    via: str  # what led to it, where that is known
    paragraphs: list[ShownParagraph]


def marked(text: str, marks: Iterable[tuple[str, str]], is_key: bool = False) -> list[Piece]:
    """`marks` are some words, each with its kind of mark. The first place where they stand is marked."""
    kinds = [""] * len(text)
    for words, kind in marks:
        spaced = r"\s+".join(map(re.escape, words.split()))
        if found := re.search(rf"(?<!\w){spaced}(?!\w)", text):
            kinds[found.start() : found.end()] = [kind] * len(found[0])
    runs = groupby(zip(text, kinds, strict=True), key=lambda pair: pair[1])
    return [Piece("".join(character for character, _ in run), kind, is_key) for kind, run in runs]


def hop_lines(excerpts: Iterable[Excerpt], width: int | None) -> Iterator[str]:
    """Prose is wrapped to `width`, if there is one. Code never is."""
    for excerpt in excerpts:
        yield f"Hop {excerpt.hop}  {excerpt.place}"
        yield from [f"{_INDENT}via {excerpt.via}"] * bool(excerpt.via)
        yield from quoted_lines(excerpt.paragraphs, width)


def quoted_lines(paragraphs: list[ShownParagraph], width: int | None) -> Iterator[str]:
    prefix = f"{_INDENT}> "
    for number, (kind, indent, is_close, pieces) in enumerate(paragraphs):
        yield from [prefix.rstrip()] * (number > 0 and not is_close)
        text = "".join(piece.text for piece in pieces) if kind == "code" else _starred(pieces)
        for line in text.split("\n"):
            if kind == "code":
                yield f"{prefix}    {line}".rstrip()
            else:
                yield from wrapped(line, prefix + indent, width, "  " * (kind in ("step", "item")))


def _starred(pieces: list[Piece]) -> str:
    """With ** around a short answer, and around each key sentence that does not hold it."""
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
