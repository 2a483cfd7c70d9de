"""Ids, error codes and versions. They are looked up exactly, since to a ranker E-4054 is much like E-4045."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from .index.lookup import Index
from .index.tables import Passage

_RARE = 12  # a code that more passages mention is a topic, such as the product that a manual describes
_MOST_SECTIONS = 3  # the most passages under an identifier's heading that are all quoted
_LOOKUP_CHARACTERS = 300  # a longer question, such as a forum post, mentions versions and codes in passing

_DASHES = "-‐‑–_"
_SEPARATOR = rf"[{_DASHES}]|(?<=\d)[.,](?=\d)|/(?=\d+\b(?!\.\d))"  # INV/2024/31 is one token, 2.1/2.2 two
_TOKEN = re.compile(rf"[A-Za-z0-9]+(?:(?:{_SEPARATOR})[A-Za-z0-9]+)*")
_PART = re.compile(r"[A-Za-z]+|\d+(?:\.\d+)*")
_VERSION_MARK = re.compile(r"^[vV](?=\d+\.\d)")
_CODE = re.compile(
    r"""(?:[A-Z][A-Z\W_]*|[a-z][\W_]?)\d\D?\d.*          # E-4054, v2.1 or SHA256, but not bzip2 or top-100
    | .*\d\.\d+\.\d.*                                   # 2.1.10
    | .*\d{5}(?<!000)(?!\d).*                           # 7100440149, but not the amount 100000
    | (?:\d-?){8,}\d(?<!000)                            # 710-044-0149, but not a date
    | .*\d[A-Za-z]+\d+[A-Za-z]+\d.*                     # 8f30c7a
    """,
    re.VERBOSE,
)
_ORDINARY = re.compile(r"\d|(?:19|20)\d\d|.*,.*|.*\d\W?[A-Za-z]{2,}")  # 7, a year, 1,000, 10ms or 24-hour
_SECTION_NUMBER = re.compile(r"^\d\d?(?:\.\d+)*\.?\s+(?=[^\W\d])")  # in "2.1 Keys", not "404 Not Found"


@dataclass(frozen=True)
class Identifier:
    text: str

    @property
    def parts(self) -> list[str]:
        """The runs of letters and of digits, in lower case and without their separators."""
        return _PART.findall(_VERSION_MARK.sub("", self.text).lower())

    @property
    def pattern(self) -> str:
        """A regex for every spelling, captured as group 1. It avoids look-arounds, which Arrow lacks."""
        body = ""
        for before, part in pairwise(["", *self.parts]):
            if before:
                body += f"[{_DASHES}/]?"
                if before != "a":  # "a 12 month term" must not match A12
                    body += r"\s?"
            is_long_number = part.isdigit() and len(part) > 4  # which may be written in groups
            body += f"[{_DASHES},]?".join(part) if is_long_number else re.escape(part)
        start = r"[^\d.]|\D\." if body[0].isdigit() else r"[^a-z\d]"
        return rf"(?i)(?:^|{start})({body})(?:$|[^a-z\d.]|\.(?:$|\D))"

    def is_like(self, other: "Identifier") -> bool:
        """Whether both have one form: E-4054 and E4019, 2.1.10 and 1.2, or 4054 and E-4019."""
        if self.text.isdigit():
            return other.parts[-1].isdigit() and len(other.parts[-1]) == len(self.text)
        ours, theirs = (re.sub(r"\d+", "0", " ".join(side.parts)) for side in (self, other))
        return ours == theirs or (ours.startswith("0.0.0") and theirs.startswith("0.0"))

    def spelling_in(self, text: str) -> str:
        """How `text` spells this identifier, or "" if it does not contain it."""
        found = re.search(self.pattern, text)
        return found[1] if found else ""

    def is_name_of(self, passage: Passage) -> bool:
        """Whether the identifier is in a passage's title, its headings or a row's first cell."""
        return any(map(self.spelling_in, _names(passage)))

    def is_like_a_name_of(self, passage: Passage) -> bool:
        return any(self.is_like(other) for name in _names(passage) for other in identifiers_in(name))


class Lookup(NamedTuple):
    identifier: Identifier
    having: list[int]  # the ids of the passages that contain it, in order
    sections: list[int]  # those that have it in a heading, if they are few enough to quote

    @property
    def is_rare(self) -> bool:
        return len(self.having) <= _RARE


def look_up(question: str, index: Index, nearest: Passage) -> list[Lookup]:
    """Find the passages that contain each of the question's identifiers.

    Short forms such as 404, 2.1 or E5 may be amounts or words. They count as identifiers only if the
    `nearest` passage is named after one of the same form.
    """
    if len(question) > _LOOKUP_CHARACTERS:
        return []
    lookups = []
    for identifier in identifiers_in(question):
        is_name = not _ORDINARY.fullmatch(identifier.text) and identifier.is_like_a_name_of(nearest)
        if is_name or _CODE.fullmatch(identifier.text):
            having = index.matching(identifier.pattern).tolist()
            lookup = Lookup(identifier, having, _sections(identifier, index, having))
            if is_name or lookup.is_rare:
                lookups.append(lookup)
    return lookups


def _sections(identifier: Identifier, index: Index, having: list[int]) -> list[int]:
    """The passages with the identifier in a heading. A version's notes often span several sections."""
    rare = having if len(having) <= _RARE else []
    under = [id for id in rare if identifier.spelling_in("\n".join(index.passage(id).headings))]
    return under if len(under) <= _MOST_SECTIONS else []


def is_about_another(passage: Passage, lookups: list[Lookup]) -> bool:
    """Whether a passage is about a different identifier of the same form, such as another order."""
    return not any(passage.id in lookup.having for lookup in lookups) and any(
        lookup.identifier.is_like_a_name_of(passage) for lookup in lookups
    )


def identifiers_in(text: str) -> list[Identifier]:
    return [Identifier(token) for token in dict.fromkeys(_TOKEN.findall(text)) if re.search(r"\d", token)]


def _names(passage: Passage) -> list[str]:
    """The texts that say what a passage is about: its title, its headings, and each row's first cell."""
    cells = [
        sentence.plain.partition(";")[0]
        for sentence in passage.sentences
        if sentence.kind == "row" and not sentence.number
    ]
    return [passage.title, *(_SECTION_NUMBER.sub("", heading) for heading in passage.headings), *cells]
