"""What a passage says of its subject: each value that may be the one asked for, and whether it surely is."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ...pipeline.annotate.terms import terms
from ...pipeline.annotate.titles import key, title_keys
from . import values
from .quantities import noun_pattern, quantities
from .values import Value

_BRACKET = re.compile(r"\((?:[^()]|\([^()]*\))*\)")
_VERB = re.compile(r"\b(?:is|was|are|were|has|had|have|contains|belongs|comes)\b|(?<!\d),|$")
_OPENING_TIME = re.compile(r"^\W*(?:(?:In|On|Since) [^,]*?\d{4},? )?")
_PRONOUN = re.compile(r"it|he|she|they|th(?:e|is) [a-z]+", re.IGNORECASE)
# Past one of these, a sentence speaks of something else, or of what is not so.
_TURNS = re.compile(
    r"\b(?:which|who|whose|whom|that|when|where|while|after|before|because|if|unless|but|not|never|no|would"
    r"|will|may|might|could|should|planned|expected|scheduled|due|formerly|previously|used to"
    r"|originally|(?:al)?though|whereas|until|unlike|and [a-z]+ed)\b|n['’]t\b"
)
# In "is a fork of Redis released in 2009", either may have been.
_OTHER_NOUN = re.compile(r"\b(?:of|on|by|for|from|with|to|in)\b(?!.*\band (?:was )?$)")
# In "Falcon launched Heron in 2010", it is Heron that was launched.
_OBJECT = re.compile(rf""" ?["“]| (?:the|an?|its|his|her|their) | (?!{values.MONTH},? \d)[A-Z]""")
_HAS = re.compile(r"\b(?:has|have|had|contains|includes|with|is|was|are)\b|:")
_LIFE = re.compile(
    r"[^()]*\((?P<dates>(?![^()]*\b(?:reign|rule|active|married|office|r\.|fl\.))[^()]*\d[^()]*)\)"
)
_DASH = re.compile(r"[–—−]|(?<=\d{4}) ?- ?(?!\d\d-)")
_WORK_OF_YEAR = re.compile(r"\b(?:is|was) an? (?:upcoming )?(\d{4})\b")
_DEFINES = re.compile(r"\b(?:is|was|are|were) (?:an?|the|one of|in)\b")
_DEFINITION_END = re.compile(
    r";| (?:but|(?:al)?though|unlike|formerly|originally"
    r"|by|for|who|whose|that|which|about|starring|based on|set in|of \w+ (?:descent|origin))\b|$"
)
_PLACED = re.compile(
    r"\b(?:(?:based|located|situated|headquartered) (?:in|at)|(?:is|was|comes?) from)\b"
    r"|^(?:Country|Nationality):"
)

EVENTS = {
    "born": r"born|b\.",
    "died": r"died|d\.",
    "founded": "founded|formed|established|created|started|opened|built|incorporated|completed",
    "released": "released|published|launched|introduced|premiered|aired|came out",
}


class TitledText(NamedTuple):
    titles: Sequence[str]  # what it is about: its document's title, or a heading
    sentences: Sequence[str]
    focus: Sequence[int] = (0,)  # the sentences that bear most on the question


class Claim(NamedTuple):
    value: Value
    sentence: int
    is_plain: bool  # the sentence says it of the passage's own subject, with no condition


def event_dates(passage: TitledText, events: Sequence[str]) -> list[Claim]:
    """`events` are keys of `EVENTS`, or other verbs."""
    cue = re.compile(rf"\b(?:{'|'.join(EVENTS.get(event, event) for event in events)})(?!\w)", re.IGNORECASE)
    claims = list(_claims(passage, cue, values.dates, is_verb=True))
    # How an encyclopedia opens: "Ada Lovelace (1815 – 1852) was …", and "Heat is a 1995 film".
    # An initial or a nickname often splits that sentence in three.
    last = next((number for number, text in enumerate(passage.sentences[:3]) if _DEFINES.search(text)), 0)
    opening, stated = " ".join(passage.sentences[: last + 1]), []
    where = next((number for number in range(last) if any(values.dates(passage.sentences[number]))), last)
    life = _LIFE.match(opening)
    if (
        life
        and not _DEFINES.search(opening, 0, life.end())
        and len(ends := _DASH.split(values.with_dashes(life["dates"]))) == 2
    ):
        stated += [end for event, end in zip(("born", "died"), ends, strict=True) if event in events]
    if "released" in events and (work := _WORK_OF_YEAR.search(opening)):
        stated.append(work[1])
    verb = _DEFINES.search(opening)
    is_plain = bool(verb) and _is_defined(passage, 0, opening[: verb.start() if verb else 0])
    return claims + [
        Claim(date, where, is_plain) for text in stated for date in values.dates(f"({text.strip()}")
    ]


def amounts(passage: TitledText, noun: str) -> list[Claim]:
    cue = re.compile(rf"\b{noun_pattern(noun)}", re.IGNORECASE)
    found = _claims(passage, cue, lambda text: quantities(text, noun))
    return [
        claim._replace(is_plain=claim.is_plain and bool(_HAS.search(passage.sentences[claim.sentence])))
        for claim in found
    ]


def countries(passage: TitledText, noun: str) -> list[Claim]:
    """Where it is; or else what it is, as in "is a German maker of pumps"; or as a guess, any country."""
    placed = list(
        _claims(passage, _PLACED, lambda text: values.countries(_PLACED.split(text, maxsplit=1)[-1]))
    )
    if any(claim.is_plain for claim in placed):
        return placed
    for sentence, text in enumerate(_BRACKET.sub("", text) for text in passage.sentences[:2]):
        if (verb := _DEFINES.search(text)) and (end := _DEFINITION_END.search(text, verb.end())):
            definition = text[verb.start() : end.start()]
            is_plain = _is_own_country(definition, noun) and _is_defined(
                passage, sentence, text[: verb.start()]
            )
            if defined := [Claim(value, sentence, is_plain) for value in values.countries(definition)]:
                return defined
            break
    named = (
        Claim(value, sentence, False)
        for sentence, text in enumerate(passage.sentences)
        for value in values.countries(text)
    )
    return placed or list(islice(named, 1))


def _is_own_country(definition: str, noun: str) -> bool:
    """Not for a seller of German pumps, a Chinese cafe in London, or the nationality of a vet in Peru."""
    kind, _, place = definition.partition(" in ")
    _, *of_others = re.split(r"(?<!one) (?:of|with|to|on|at) ", kind)
    is_placed_elsewhere = place and any(values.countries(place)) == (noun == "nationality")
    return not is_placed_elsewhere and not any(values.countries(" ".join(of_others)))


def names(passage: TitledText, noun: str, words: set[str]) -> list[Claim]:
    """From sentences that define or place, or have the question's other `words`, such as "team"."""

    def read(text: str) -> Iterable[Value]:
        is_apt = words <= set(terms(text)) if words else _DEFINES.search(text) or _PLACED.search(text)
        return values.names(text, noun) if is_apt else ()

    return list(_claims(passage, re.compile(rf"\b{noun}\b", re.IGNORECASE), read))


def _claims(
    passage: TitledText, cue: re.Pattern[str], read: Callable[[str], Iterable[Value]], is_verb: bool = False
) -> Iterator[Claim]:
    """Every value in a sentence that has the cue. A bracket speaks of what stands just before it."""
    for sentence, text in enumerate(passage.sentences):
        if found := cue.search(outside := _BRACKET.sub("", text)):
            has_object = is_verb and _OBJECT.match(outside, found.end())
            is_plain = not has_object and _is_plain(passage, outside[: found.start()], is_verb)
            turn = _TURNS.search(outside, found.end())
            stated = list(read(outside[: turn.start() if turn else None]))
            yield from (Claim(value, sentence, is_plain) for value in stated)
            yield from (Claim(value, sentence, False) for value in read(outside) if value not in stated)
        for bracket in _BRACKET.finditer(text):
            if found := cue.search(bracket[0]):
                verb = _DEFINES.search(text)
                is_plain = bool(
                    verb
                    and verb.start() > bracket.start()
                    and _is_defined(passage, sentence, text[: verb.start()])
                )
                yield from (
                    Claim(value, sentence, is_plain) for value in islice(read(bracket[0][found.start() :]), 1)
                )


def _is_defined(passage: TitledText, sentence: int, subject: str) -> bool:
    """Whether a definition's `subject` is the passage's own. An opening one may give a fuller name."""
    words = set(terms(subject))
    is_named = (
        not sentence
        and not re.search(r"['’]s \w+ $", subject)
        and any(words & {*terms(title)} for title in passage.titles)
    )
    return is_named or _is_plain(passage, subject)


def _is_plain(passage: TitledText, lead: str, is_verb: bool = False) -> bool:
    """`lead` is a sentence, as far as the word that is asked about."""
    lead = _OPENING_TIME.sub("", _BRACKET.sub("", lead))
    verb = _VERB.search(lead)
    assert verb
    subject, predicate = key(lead[: verb.start()]), lead[verb.start() :]
    if _TURNS.search(predicate) or (is_verb and _OTHER_NOUN.search(predicate)):
        return False
    if not predicate:  # "Released: 2015", "Its timeout is" and "Falcon's timeout is"
        subject = "it" if subject in ("", "its", "the") else subject.removesuffix(" s")
    if _PRONOUN.fullmatch(subject):
        return True
    # A full name may have more words than the title. With a number or a small word, it names something else.
    words = set(subject.split())
    for title in (set(name.split()) for whole in passage.titles for name in title_keys(whole)):
        others = [word for word in re.findall(r"\w+", lead[: verb.start()]) if key(word) in words - title]
        if title and 2 * len(title & words) >= len(title) and all(word[0].isupper() for word in others):
            return True
    return False
