"""The two things that a question compares, and the passage that speaks for each."""

import re
import unicodedata
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import permutations
from typing import NamedTuple

from ....pipeline.shards import QUALIFIER
from .values import Passage

MARK = "§"  # stands for a side's name in what is left of the question

_WORD = re.compile(r"\w+")
_JOINED = re.compile(r".{0,30}\b(?:or|and|vs|versus|than|as)\b.{0,40}", re.IGNORECASE)
_LISTED = re.compile(r"(?:, |,? (?:or|and) )(?:the )?")
_ROLE = re.compile(
    r"\b(?:has|have|had|with) the (?!same\b)([a-z]+)|\bwhose ([a-z]+)|§['’]s? ([a-z]+)"
    r"|\b([a-z]+(?:[oe]r|ist))s? of (?:both )?(?:the )?(?:[a-z]+:? )?§"
)
_ROLE_LETTERS, _ROLE_REACH = 5, 10  # "director" is met in "directed", at most this many words from the name


class Side(NamedTuple):
    name: str  # as the question spells it
    passage: int
    bridge: tuple[int, int] | None = None  # the passage and the sentence that led from the name to `passage`


def words(text: str) -> list[str]:
    """In lower case and without accents."""
    plain = unicodedata.normalize("NFKD", " ".join(_WORD.findall(text)).lower())
    return ["".join(filter(str.isalnum, word)) for word in plain.split(" ")] if plain else []


def find_sides(question: str, passages: Sequence[Passage]) -> tuple[list[Side], str] | None:
    """Two titles that the question joins, and the question with `MARK` for each."""
    places, asked = [word.span() for word in _WORD.finditer(question)], words(question)
    if len(places) != len(asked):
        return None
    found = []  # how well each title is named, and from which character to which
    for at, passage in enumerate(passages):
        whole, name = words(passage.title), words(QUALIFIER.sub("", passage.title))
        start, _, size = SequenceMatcher(None, asked, whole, autojunk=False).find_longest_match()
        if size and 2 * size >= len(name) and (size >= len(name) or question[places[start][0]].isupper()):
            first, last = places[start][0], places[start + size - 1][1]
            last += question[first:last].count("(") > question[first:last].count(")")
            found.append((min(size / len(name or whole), 1) + size / 100 - at / 1_000, first, last, at))
    pairs = [
        (a, b) for a, b in permutations(found, 2) if a[2] < b[1] and _JOINED.fullmatch(question, a[2], b[1])
    ]
    if not pairs:
        return None
    one, other = max(pairs, key=lambda pair: pair[0][0] + pair[1][0])
    for share, first, last, _ in found:  # of three things, two must not be compared as if they were all
        gaps = ((last, one[1]), (one[2], first), (other[2], first))
        if (
            share >= 1
            and first != other[1]
            and any(a < b and _LISTED.fullmatch(question, a, b) for a, b in gaps)
        ):
            return None
    rest = MARK.join([question[: one[1]], question[one[2] : other[1]], question[other[2] :]])
    return [Side(question[first:last], at) for _, first, last, at in (one, other)], " ".join(
        rest.lower().split()
    )


def role_asked(rest: str) -> str:
    """Whom the question compares in place of the sides, as in "Which film's director is older?"."""
    found = _ROLE.search(rest)
    return found[found.lastindex or 0].removesuffix("s") if found else ""


def follow(side: Side, role: str, passages: Sequence[Passage]) -> Side | None:
    """To the passage on whoever the side's own passage names closest to that role."""
    best: tuple[float, Side | None] = (_ROLE_REACH, None)
    for at, sentence in enumerate(map(words, passages[side.passage].sentences)):
        cues = [place for place, word in enumerate(sentence) if word.startswith(role[:_ROLE_LETTERS])]
        cues = cues or [place for place, word in enumerate(sentence) if word == "by" and not at]
        for other, passage in enumerate(passages):
            name = words(QUALIFIER.sub("", passage.title))
            if other == side.passage or not name or name[-1] not in sentence:
                continue
            place, missing = sentence.index(name[-1]), len(set(name).difference(sentence))
            for cue in cues if 2 * missing <= len(name) else []:
                # A name after the cue is likelier than one before it, and a whole name than part of one.
                if (cost := abs(place - cue) + 2 * (place < cue) + 3 * missing) <= best[0]:
                    best = (cost - 0.5, Side(side.name, other, (side.passage, at)))
    return best[1]
