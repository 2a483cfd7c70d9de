"""The blocks of text that every format is converted into."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...pipeline.example import Rejected

MAX_CHARACTERS = 10_000_000
HIDDEN = "hidden or struck text"  # an entry for `Extracted.dropped`

Kind = Literal["heading", "paragraph", "step", "item", "row", "code"]  # a step is a numbered item

_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_RAISED = str.maketrans("0123456789+-−=()n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ⁿ")


class BlockLink(NamedTuple):
    words: str
    href: str


@dataclass(kw_only=True)
class Block:
    """One heading, paragraph, list item, table row or code listing."""

    text: str
    kind: Kind = "paragraph"
    level: int = 0  # a heading's level, from 1; 0 for any other block
    depth: int = 0  # how many lists it is nested in
    marker: str = ""  # the number or bullet that an item's text starts with
    introduces: bool = False  # it is a term, a question or a tab's name, and belongs with the next block
    page: int | None = None
    start: int = 0  # its offset in the extracted text
    links: list[BlockLink] = field(default_factory=list)
    anchors: list[str] = field(default_factory=list)  # the ids that links can point to
    literals: list[str] = field(default_factory=list)  # its spans of inline code


class Extracted(NamedTuple):
    """A converted document: its plain text, and the blocks that make up that text."""

    title: str  # "" if the document gives none
    text: str
    blocks: list[Block]
    dropped: tuple[str, ...] = ()  # each kind of text that was left out, with the cause


def join_blocks(blocks: list[Block], title: str = "", dropped: Iterable[str] = ()) -> Extracted:
    """Join blocks into a document's text, and set each block's offset in it.

    An opening heading becomes the title if it is of level 1, or if no `title` is given.
    """
    parts, length = list[str](), 0
    for number, block in enumerate(blocks):
        if number == 0:
            gap = ""
        elif block.marker and blocks[number - 1].marker:
            gap = "\n"
        else:
            gap = "\n\n"
        if block.marker:
            gap += "  " * (block.depth - 1)
        block.start = length + len(gap)
        length = block.start + len(block.text)
        parts += gap, block.text
    if blocks and blocks[0].level and (blocks[0].level == 1 or not title):
        title = blocks[0].text
    if not title:  # the title may come after a letterhead
        title = next((block.text for block in blocks[:3] if block.level == 1), "")
    return Extracted(title, "".join(parts), blocks, tuple(dict.fromkeys(dropped)))


def superscript(text: str) -> str:
    """Write a superscript in plain text. If it were only joined to its base, 10⁶ would be 106."""
    words = text.strip()
    if words in ("st", "nd", "rd", "th") or words.startswith("[") or not any(map(str.isalnum, words)):
        return text
    raised = words.translate(_RAISED)
    if any(character.isascii() and character.isalnum() for character in raised):  # some have no raised form
        raised = f"^{words}" if words.isalnum() else f"^({words})"
    return text.replace(words, raised)


def subscript(text: str, before: str) -> str:
    """Write a subscript in plain text. It is lowered only after a digit, where 101₂ would become 1012.

    After a letter it is left as it is, because people search for "H2O".
    """
    return text.translate(_LOWERED) if before[-1:].isdigit() else text


def require_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise Rejected("too_long", f"it is past the limit of {MAX_CHARACTERS:,} characters; split it")
