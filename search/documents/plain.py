"""Reads plain text. The extracted text is the decoded text itself, so offsets are the same in both."""

import re
from itertools import pairwise

import webencodings

from ...pipeline.annotate.sentences import unwrap
from ...pipeline.example import Rejected
from .blocks import Block, Extracted, require_length

_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # colour codes, in text copied from a terminal
_MARKER = re.compile(r"^[ \t]*+((?:[-*•–]|\(?(\d{1,2}(?:\.\d{1,2})*|[a-z])[.)]) )", re.MULTILINE)


def decode(data: bytes) -> str:
    """Decode UTF-8, or the encoding that a byte-order mark names. Any other could only be guessed."""
    try:
        text, _ = webencodings.decode(data, "utf-8", errors="strict")
    except UnicodeDecodeError as error:
        raise Rejected("encoding", f"it is not UTF-8 text ({error.reason}); save it as UTF-8") from error
    if "\0" in text:
        raise Rejected("encoding", "it is not UTF-8 text (it holds zero bytes); save it as UTF-8")
    require_length(len(text))
    return _COLOUR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def read_plain(data: bytes) -> Extracted:
    return plain_text(decode(data))


def plain_text(text: str) -> Extracted:
    """Split text into paragraphs, and split those at each list marker."""
    unwrapped, paragraphs = unwrap(text)
    blocks = []
    for first, last in paragraphs:
        paragraph = unwrapped[first:last]
        markers = {marker.start(1): marker for marker in _MARKER.finditer(paragraph)}
        for start, end in pairwise(sorted({0, *markers, len(paragraph)})):
            block = Block(text=paragraph[start:end].rstrip(), start=first + start)
            if marker := markers.get(start):
                block.kind = "step" if marker[2] else "item"
                block.marker, block.depth = marker[1], 1
            blocks.append(block)
    return Extracted("", text, blocks)
