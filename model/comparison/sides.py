"""Finds the two things that a question compares, its "sides", and the passage about each."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ...pipeline.annotate.titles import TitleFinder, phrase_key, title_keys
from .claims import TitledText

MARK = "§"  # replaces each side's name in the masked question

# The text between two titles that are compared.
_JOINED = re.compile(r".{0,30}\b(?:or|and|vs|versus|than|as)\b.{0,40}", re.IGNORECASE)
# A third name in a list with the two sides.
_LISTED = re.compile(rf"{MARK}(?:, |,? (?:or|and) )(?:the )?[A-Z]|[,:] [A-Z][\w ]*, {MARK},? (?:or|and) ")
_ROLE = re.compile(
    r"\b(?:has|have|had|with) the (?!same\b)([a-z]+) (?:who|that|from|born|died|older|younger)\b"
    r"|\bwhose ([a-z]+)|§['’]s? ([a-z]+)|\b([a-z]+(?:[oe]r|ist))s? of (?:both )?(?:the )?(?:[a-z]+:? )?§"
)
_ROLE_LETTERS = 5  # a role is matched by its first letters, so that "director" finds "directed"
_ROLE_REACH = 6  # most words between the role and the person's name


class Side(NamedTuple):
    name: str  # as the question spells it
    passage: int
    bridge: tuple[int, int] | None = None  # if a role was followed, the (passage, sentence) that led here


class _Mention(NamedTuple):
    """A passage's title in the question, by its character offsets."""

    start: int
    end: int
    passage: int


def find_sides(question: str, passages: Sequence[TitledText]) -> tuple[list[Side], str] | None:
    """The two sides and the masked question, or None unless the question joins exactly one pair of titles.

    The masked question is in lower case, with `MARK` in place of each side's name.
    """
    by_name = _by_name(passages)
    mentions, start = [], 0
    for name, words in TitleFinder(by_name).find(question):
        start = question.index(words, start)
        end = start + len(words)
        if words.count("(") > words.count(")"):  # take in the closing bracket
            end += 1
        mentions.append(_Mention(start, end, by_name[name]))
        start = end
    pairs = [
        (one, other)
        for one, other in pairwise(mentions)
        if one.passage != other.passage and _JOINED.fullmatch(question, one.end, other.start)
    ]
    if len(pairs) != 1:
        return None
    ((one, other),) = pairs
    masked = MARK.join([question[: one.start], question[one.end : other.start], question[other.end :]])
    if _LISTED.search(masked, 1):  # comparing only two of three things could give a wrong answer
        return None
    sides = [Side(question[start:end], passage) for start, end, passage in (one, other)]
    return sides, " ".join(masked.lower().split())


def role_asked(masked: str) -> str:
    """The role whose holders are compared, such as "director" in "Which film's director is older?", or ""."""
    found = _ROLE.search(masked)
    return found[found.lastindex or 0].removesuffix("s") if found else ""


def follow(side: Side, role: str, passages: Sequence[TitledText]) -> Side | None:
    """Move a side to the passage about the person who has `role`, such as a film's director.

    That person is the first title that the side's passage names shortly after the role.
    """
    by_name = _by_name(passages)
    for number, sentence in enumerate(passages[side.passage].sentences):
        for cue in re.finditer(rf"\b{role[:_ROLE_LETTERS]}\w*|\b{role[:3]}\w* by\b", sentence, re.IGNORECASE):
            rest = sentence[cue.end() :]
            for name, words in TitleFinder(by_name).find(rest):
                between = phrase_key(rest[: rest.index(words)]).split()
                is_next = len(between) <= _ROLE_REACH and not {"starring", "stars", "with"} & {*between}
                if by_name[name] != side.passage and is_next:
                    return Side(side.name, by_name[name], (side.passage, number))
    return None


def _by_name(passages: Sequence[TitledText]) -> dict[str, int]:
    """Map each name to the first passage with that title. A whole title wins over a shortened one."""
    titled = [
        (number, title) for number, passage in reversed(list(enumerate(passages))) for title in passage.titles
    ]
    shortened = {name: number for number, title in titled for name in title_keys(title)}
    whole = {phrase_key(title): number for number, title in titled}
    return shortened | whole
