"""Rebuilds the lines and paragraphs of a PDF's blocks.

liteparse joins a block's lines, which would run listings, addresses and paragraphs together.
"""

import re
from collections.abc import Iterable
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

from liteparse.types import TextItem
from spellchecker import SpellChecker

from ....pipeline.annotate.sentences import normalise, split_paragraphs

PARAGRAPH_GAP = 1.6  # a line spacing of more than this many font sizes can start a paragraph

_LEADER = re.compile(r"(?<![.,\s])\s*+(?:[.·] ?){5,}+\s*+(?!,)")  # a row of dots, as in a price list
_MONOSPACED = re.compile(r"mono(?!type)|monl|cour|consol|menlo|typewriter|cmtt|sftt", re.IGNORECASE)
_BROKEN_WORD = re.compile(r"\b([^\W\d]+)-\n([a-z]+)")
_KEPT_BREAK = "\n\0\n"  # marks a line break that unwrapping must keep
_english = cache(SpellChecker)


class Line(NamedTuple):
    text: str
    left: float
    right: float
    top: float
    bottom: float
    size: float
    items: list[TextItem]


def middle(item: TextItem) -> float:
    return item.y + item.height / 2


def lines_of(items: Iterable[TextItem]) -> list[Line]:
    """Group text items into lines by their vertical centres."""
    rows: list[list[TextItem]] = []
    for item in sorted(items, key=middle):
        if not rows or middle(item) - middle(rows[-1][0]) > max(item.height, rows[-1][0].height) / 2:
            rows.append([])
        rows[-1].append(item)
    return [line_of(sorted(row, key=lambda item: item.x)) for row in rows]


def line_of(row: list[TextItem]) -> Line:
    size = max(item.height for item in row)
    gaps = (after.x - before.x - before.width for before, after in pairwise(row))
    spaces = ["", *(" " if gap > size / 8 else "" for gap in gaps)]
    text = normalise("".join(space + item.text for space, item in zip(spaces, row, strict=True)))
    top, bottom = min(item.y for item in row), max(item.y + item.height for item in row)
    return Line(text, row[0].x, row[-1].x + row[-1].width, top, bottom, size, row)


def paragraphs(lines: list[Line], words: set[str], *, is_listing: bool | None) -> list[tuple[str, bool]]:
    """Split lines into (text, is code) pairs. If `is_listing` is None, each line's font decides."""

    def is_code_line(line: Line) -> bool:
        return all(map(is_code, line.items)) if is_listing is None else is_listing

    found = []
    for are_code, group in groupby(lines, is_code_line):
        run = list(group)
        texts = [_code(run)] if are_code else _prose(run, words)
        found += [(text, are_code) for text in texts]
    return found


def is_code(item: TextItem) -> bool:
    """Whether an item is set in a monospaced font.

    The font's name is only that of the first letter, so the width is checked too: prose that starts with a
    command has narrower letters.
    """
    is_wide = item.width >= 0.54 * (len(item.text) - 1) * max(item.font_size or 0, item.height)
    return is_wide and bool(_MONOSPACED.search(item.font_name or ""))


def _code(lines: list[Line]) -> str:
    """Join the lines of a listing, and restore their indentation from their positions."""
    left, longest = min(line.left for line in lines), max(lines, key=lambda line: len(line.text))
    letter_width = (longest.right - longest.left) / max(len(longest.text), 1) or 1
    return "\n".join(" " * min(40, round((line.left - left) / letter_width)) + line.text for line in lines)


def _prose(lines: list[Line], words: set[str]) -> list[str]:
    """Join lines into paragraphs. A line break is kept if the next word would have fitted before it."""
    right = max(line.right for line in lines)
    line_spacing = min((after.bottom - before.bottom for before, after in pairwise(lines)), default=0)
    parts = [lines[0].text]
    for before, line in pairwise(lines):
        word_width = (
            (line.right - line.left) * (len(line.text.partition(" ")[0]) + 3) / max(len(line.text), 1)
        )
        is_short = before.right + word_width < right and not line.text[:1].islower()
        is_apart = line.bottom - before.bottom > max(1.35 * line_spacing, PARAGRAPH_GAP * line.size)
        if is_apart:
            parts.append("\n\n")
        elif is_short:
            parts.append(_KEPT_BREAK)
        else:
            parts.append("\n")
        parts.append(line.text)
    texts = _LEADER.sub(": ", "".join(parts)).split("\n\n")
    return ["\n".join(unwrapped(piece, words) for piece in text.split(_KEPT_BREAK)) for text in texts]


def unwrapped(text: str, words: set[str]) -> str:
    """Join wrapped lines. A hyphen at a line's end is kept if both halves are words and the whole is not.

    `words` is the document's vocabulary, which supplements the dictionary for the whole word.
    """

    def keep_real_hyphen(word: re.Match[str]) -> str:
        whole = (word[1] + word[2]).lower()
        is_compound = (
            whole not in words and whole not in _english() and word[1] in _english() and word[2] in _english()
        )
        return f"{word[1]}-{word[2]}" if is_compound else word[0]

    return "\n".join(split_paragraphs(_BROKEN_WORD.sub(keep_real_hyphen, text)))
