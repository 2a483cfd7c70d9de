"""What every format is read into."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Link(NamedTuple):
    words: str
    href: str


@dataclass(kw_only=True)
class Block:
    """A heading, a paragraph, a list item, a row of a table, or a listing."""

    text: str
    level: int = 0  # of a heading, from 1
    is_code: bool = False
    page: int | None = None
    start: int = 0  # in the extracted text
    links: list[Link] = field(default_factory=list)
    anchors: list[str] = field(default_factory=list)  # the names by which links reach it
    literals: list[str] = field(default_factory=list)  # words set as code


class Extracted(NamedTuple):
    title: str  # "" if the document gives none
    text: str
    blocks: list[Block]
    warning: str = ""  # of a part that could not be read


def joined(blocks: list[Block], title: str = "") -> Extracted:
    """Blocks with a blank line between them. A document that opens with a heading is named by it."""
    start = 0
    for block in blocks:
        block.start, start = start, start + len(block.text) + 2
    if blocks and blocks[0].level and (blocks[0].level == 1 or not title):
        title = blocks[0].text
    return Extracted(title, "\n\n".join(block.text for block in blocks), blocks)
