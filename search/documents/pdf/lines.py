"""The lines of a PDF's blocks. liteparse runs them together, and with them code, addresses and paragraphs."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import groupby, pairwise
from typing import NamedTuple

from liteparse.types import TextItem
from spellchecker import SpellChecker

from ....pipeline.annotate.sentences import normalise, split_paragraphs

PARAGRAPH_GAP = 1.6  # from one line to the next, in sizes of their type, at least

_LEADER = re.compile(r"(?<![.,\s])\s*+(?:[.·] ?){5,}+\s*+(?!,)")
_MONOSPACED = re.compile(r"mono(?!type)|monl|cour|consol|menlo|typewriter|cmtt|sftt", re.IGNORECASE)
_BROKEN_WORD = re.compile(r"\b([^\W\d]+)-\n([a-z]+)")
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
    rows: list[list[TextItem]] = []
    for item in sorted(items, key=middle):
        if not rows or middle(item) - middle(rows[-1][0]) > max(item.height, rows[-1][0].height) / 2:
            rows.append([])
        rows[-1].append(item)
    return [line_of(sorted(row, key=lambda item: item.x)) for row in rows]


def line_of(row: list[TextItem]) -> Line:
    size = max(item.height for item in row)
    spaces = ["", *(" " * (after.x - before.x - before.width > size / 8) for before, after in pairwise(row))]
    text = normalise("".join(space + item.text for space, item in zip(spaces, row, strict=True)))
    top, bottom = min(item.y for item in row), max(item.y + item.height for item in row)
    return Line(text, row[0].x, row[-1].x + row[-1].width, top, bottom, size, row)


def paragraphs(lines: list[Line], words: set[str], *, is_listing: bool | None) -> list[tuple[str, bool]]:
    """Each with whether it is a listing. With None, the fonts decide that."""
    runs = groupby(lines, lambda line: all(map(is_code, line.items)) if is_listing is None else is_listing)
    return [(text, kind) for kind, run in runs for text in (_code([*run]) if kind else _prose([*run], words))]


def is_code(item: TextItem) -> bool:
    """An item has its first letter's font. Prose that starts with a command has narrower letters."""
    is_wide = item.width >= 0.54 * (len(item.text) - 1) * max(item.font_size or 0, item.height)
    return is_wide and bool(_MONOSPACED.search(item.font_name or ""))


def _code(lines: list[Line]) -> list[str]:
    left, longest = min(line.left for line in lines), max(lines, key=lambda line: len(line.text))
    letter = (longest.right - longest.left) / max(len(longest.text), 1) or 1
    return ["\n".join(" " * min(40, round((line.left - left) / letter)) + line.text for line in lines)]


def _prose(lines: list[Line], words: set[str]) -> list[str]:
    """A line ends a sentence if the next word would have fitted on it."""
    right = max(line.right for line in lines)
    usual = min((after.bottom - before.bottom for before, after in pairwise(lines)), default=0)
    parts = [lines[0].text]
    for before, line in pairwise(lines):
        word = (line.right - line.left) * (len(line.text.partition(" ")[0]) + 3) / max(len(line.text), 1)
        is_short = before.right + word < right and not line.text[:1].islower()
        is_apart = line.bottom - before.bottom > max(1.35 * usual, PARAGRAPH_GAP * line.size)
        parts += "\n\n" if is_apart else "\n\0\n" if is_short else "\n", line.text
    texts = _LEADER.sub(": ", "".join(parts)).split("\n\n")
    return ["\n".join(unwrapped(piece, words) for piece in text.split("\n\0\n")) for text in texts]


def unwrapped(text: str, words: set[str]) -> str:
    """A line's last hyphen stays if only the halves are words. `words` are those of the document."""

    def joined(word: re.Match[str]) -> str:
        whole = (word[1] + word[2]).lower()
        is_own = (
            whole not in words and whole not in _english() and word[1] in _english() and word[2] in _english()
        )
        return f"{word[1]}-{word[2]}" if is_own else word[0]

    return "\n".join(split_paragraphs(_BROKEN_WORD.sub(joined, text)))
