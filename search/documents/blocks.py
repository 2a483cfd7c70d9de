"""What every format is read into."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...pipeline.example import Rejected

MAX_CHARACTERS = 10_000_000
HIDDEN = "hidden or struck text"

Kind = Literal["heading", "paragraph", "step", "item", "row", "code"]  # a step is a numbered item

_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_RAISED = str.maketrans("0123456789+-−=()n", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ⁿ")


class BlockLink(NamedTuple):
    words: str
    href: str


@dataclass(kw_only=True)
class Block:
    text: str
    kind: Kind = "paragraph"
    level: int = 0  # of a heading, from 1
    depth: int = 0  # how many lists it stands in
    marker: str = ""  # the number or bullet that an item's text starts with
    introduces: bool = False  # it is a term, a question or a tab's name, and belongs with the next block
    page: int | None = None
    start: int = 0  # in the extracted text
    links: list[BlockLink] = field(default_factory=list)
    anchors: list[str] = field(default_factory=list)  # the names by which links reach it
    literals: list[str] = field(default_factory=list)  # words set as code


class Extracted(NamedTuple):
    title: str  # "" if the document gives none
    text: str
    blocks: list[Block]
    dropped: tuple[str, ...] = ()  # each kind of text that was left out, with the cause


def joined(blocks: list[Block], title: str = "", dropped: Iterable[str] = ()) -> Extracted:
    """A document that opens with a heading is named by it."""
    parts, length = list[str](), 0
    for number, block in enumerate(blocks):
        gap = "" if not number else "\n" if block.marker and blocks[number - 1].marker else "\n\n"
        gap += "  " * (block.depth - 1) if block.marker else ""
        block.start = length + len(gap)
        length = block.start + len(block.text)
        parts += gap, block.text
    if blocks and blocks[0].level and (blocks[0].level == 1 or not title):
        title = blocks[0].text
    title = title or next((block.text for block in blocks[:3] if block.level == 1), "")  # under a letterhead
    return Extracted(title, "".join(parts), blocks, tuple(dict.fromkeys(dropped)))


def superscript(text: str) -> str:
    """As plain text. Merely joined to what it follows, 10⁶ would be 106."""
    words = text.strip()
    if words in ("st", "nd", "rd", "th") or words.startswith("[") or not any(map(str.isalnum, words)):
        return text
    raised = words.translate(_RAISED)
    is_whole = not any(character.isascii() and character.isalnum() for character in raised)
    return text.replace(words, raised if is_whole else f"^{words}" if words.isalnum() else f"^({words})")


def subscript(text: str, before: str) -> str:
    """Lowered only after a digit, where 101₂ would be 1012. People type H2O."""
    return text.translate(_LOWERED) if before[-1:].isdigit() else text


def require_length(characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise Rejected("too_long", f"it is past the limit of {MAX_CHARACTERS:,} characters; split it")
