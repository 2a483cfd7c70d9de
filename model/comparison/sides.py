"""The two things that a question compares, and the passage that speaks for each."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ...pipeline.annotate.titles import TitleFinder, key, title_keys
from .claims import TitledText

MARK = "§"  # stands for a side's name in what is left of the question

_JOINED = re.compile(r".{0,30}\b(?:or|and|vs|versus|than|as)\b.{0,40}", re.IGNORECASE)
_LISTED = re.compile(rf"{MARK}(?:, |,? (?:or|and) )(?:the )?[A-Z]|[,:] [A-Z][\w ]*, {MARK},? (?:or|and) ")
_ROLE = re.compile(
    r"\b(?:has|have|had|with) the (?!same\b)([a-z]+) (?:who|that|from|born|died|older|younger)\b"
    r"|\bwhose ([a-z]+)|§['’]s? ([a-z]+)|\b([a-z]+(?:[oe]r|ist))s? of (?:both )?(?:the )?(?:[a-z]+:? )?§"
)
_ROLE_LETTERS, _ROLE_REACH = 5, 6  # "director" is met in "directed", at most this many words before the name


class Side(NamedTuple):
    name: str  # as the question spells it
    passage: int
    bridge: tuple[int, int] | None = None  # the passage and the sentence that led from the name to `passage`


def find_sides(question: str, passages: Sequence[TitledText]) -> tuple[list[Side], str] | None:
    """Two titles that the question joins, and the question in lower case with `MARK` for each."""
    by_name = _by_name(passages)
    found, start = [], 0
    for name, words in TitleFinder(by_name).find(question):
        start = question.index(words, start)
        end = start + len(words) + (words.count("(") > words.count(")"))
        found.append((start, end, by_name[name]))
        start = end
    pairs = [
        (one, other)
        for number, one in enumerate(found)
        for other in found[number + 1 : number + 2]
        if one[2] != other[2] and _JOINED.fullmatch(question, one[1], other[0])
    ]
    if len(pairs) != 1:
        return None
    ((one, other),) = pairs
    rest = MARK.join([question[: one[0]], question[one[1] : other[0]], question[other[1] :]])
    if _LISTED.search(rest, 1):  # of three things, two must not be compared as if they were all
        return None
    return [Side(question[start:end], passage) for start, end, passage in (one, other)], " ".join(
        rest.lower().split()
    )


def role_asked(rest: str) -> str:
    """Whom the question compares in place of the sides, as in "Which film's director is older?"."""
    found = _ROLE.search(rest)
    return found[found.lastindex or 0].removesuffix("s") if found else ""


def follow(side: Side, role: str, passages: Sequence[TitledText]) -> Side | None:
    """To the passage on whoever the side's own passage names first after that role."""
    by_name = _by_name(passages)
    for number, sentence in enumerate(passages[side.passage].sentences):
        for cue in re.finditer(rf"\b{role[:_ROLE_LETTERS]}\w*|\b{role[:3]}\w* by\b", sentence, re.IGNORECASE):
            rest = sentence[cue.end() :]
            for name, words in TitleFinder(by_name).find(rest):
                between = key(rest[: rest.index(words)]).split()
                is_next = len(between) <= _ROLE_REACH and not {"starring", "stars", "with"} & {*between}
                if by_name[name] != side.passage and is_next:
                    return Side(side.name, by_name[name], (side.passage, number))
    return None


def _by_name(passages: Sequence[TitledText]) -> dict[str, int]:
    """The first passage that each name may mean. A whole title comes before a shortened one."""
    titled = [
        (number, title) for number, passage in reversed(list(enumerate(passages))) for title in passage.titles
    ]
    return {name: number for number, title in titled for name in title_keys(title)} | {
        key(title): number for number, title in titled
    }
