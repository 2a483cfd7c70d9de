"""Finds the dates, amounts, countries or names that a passage gives for its subject.

Each value that might be the one asked for becomes a `Claim`. A claim is "plain" if its sentence states it
about the passage's own subject, with no negation or condition. Only plain claims can settle a comparison.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from ...pipeline.annotate.terms import terms
from ...pipeline.annotate.titles import phrase_key, title_keys
from . import values
from .quantities import noun_pattern, quantities
from .values import Value

_BRACKET = re.compile(r"\((?:[^()]|\([^()]*\))*\)")
# The end of a sentence's subject: a common verb, a comma, or the end of the text.
_VERB = re.compile(r"\b(?:is|was|are|were|has|had|have|contains|belongs|comes)\b|(?<!\d),|$")
_OPENING_TIME = re.compile(r"^\W*(?:(?:In|On|Since) [^,]*?\d{4},? )?")
_PRONOUN = re.compile(r"it|he|she|they|th(?:e|is) [a-z]+", re.IGNORECASE)
# After one of these words, a sentence may be about something else, or be negated or hypothetical.
_QUALIFIER = re.compile(
    r"\b(?:which|who|whose|whom|that|when|where|while|after|before|because|if|unless|but|not|never|no|would"
    r"|will|may|might|could|should|planned|expected|scheduled|due|formerly|previously|used to"
    r"|originally|(?:al)?though|whereas|until|unlike|and [a-z]+ed)\b|n['’]t\b"
)
# In "is a fork of Redis released in 2009", either the fork or Redis may have been released then.
_OTHER_NOUN = re.compile(r"\b(?:of|on|by|for|from|with|to|in)\b(?!.*\band (?:was )?$)")
# In "Falcon launched Heron in 2010", it is Heron that was launched.
_OBJECT = re.compile(rf""" ?["“]| (?:the|an?|its|his|her|their) | (?!{values.MONTH},? \d)[A-Z]""")
_HAS = re.compile(r"\b(?:has|have|had|contains|includes|with|is|was|are)\b|:")
# Dates of birth and death in brackets, but not those of a reign, a marriage or a term of office.
_LIFE = re.compile(
    r"[^()]*\((?P<dates>(?![^()]*\b(?:reign|rule|active|married|office|r\.|fl\.))[^()]*\d[^()]*)\)"
)
_DASH = re.compile(r"[–—−]|(?<=\d{4}) ?- ?(?!\d\d-)")
_WORK_OF_YEAR = re.compile(r"\b(?:is|was) an? (?:upcoming )?(\d{4})\b")
# The verb of a definition, as in "Heat is a film".
_DEFINES = re.compile(r"\b(?:is|was|are|were) (?:an?|the|one of|in)\b")
_DEFINITION_END = re.compile(
    r";| (?:but|(?:al)?though|unlike|formerly|originally"
    r"|by|for|who|whose|that|which|about|starring|based on|set in|of \w+ (?:descent|origin))\b|$"
)
# Words that say where something is, or is from.
_LOCATION = re.compile(
    r"\b(?:(?:based|located|situated|headquartered) (?:in|at)|(?:is|was|comes?) from)\b"
    r"|^(?:Country|Nationality):"
)

EVENTS = {  # each event, with a regex for the verbs that report it
    "born": r"born|b\.",
    "died": r"died|d\.",
    "founded": "founded|formed|established|created|started|opened|built|incorporated|completed",
    "released": "released|published|launched|introduced|premiered|aired|came out",
}


class TitledText(NamedTuple):
    titles: Sequence[str]  # names of the passage's subject: its document's title, or a heading
    sentences: Sequence[str]
    focus: Sequence[int] = (0,)  # indexes of the sentences most relevant to the question


class Claim(NamedTuple):
    value: Value
    sentence: int
    is_plain: bool  # the sentence says it of the passage's own subject, with no condition


def event_dates(passage: TitledText, events: Sequence[str]) -> list[Claim]:
    """The dates that a passage gives for any of `events`, which are keys of `EVENTS` or other verbs."""
    cue = re.compile(rf"\b(?:{'|'.join(EVENTS.get(event, event) for event in events)})(?!\w)", re.IGNORECASE)
    return [*_claims(passage, cue, values.dates, is_verb=True), *_opening_dates(passage, events)]


def _opening_dates(passage: TitledText, events: Sequence[str]) -> list[Claim]:
    """Dates in an encyclopedia's opening: "Ada Lovelace (1815 – 1852) was …", or "Heat is a 1995 film"."""
    # An initial or a nickname often makes the sentence splitter cut the opening into two or three.
    last = next((number for number, text in enumerate(passage.sentences[:3]) if _DEFINES.search(text)), 0)
    opening = " ".join(passage.sentences[: last + 1])
    sentence = next((number for number in range(last) if any(values.dates(passage.sentences[number]))), last)

    stated = []
    life = _LIFE.match(opening)
    if life and not _DEFINES.search(opening, 0, life.end()):
        ends = _DASH.split(values.with_dashes(life["dates"]))
        if len(ends) == 2:
            stated += [end for event, end in zip(("born", "died"), ends, strict=True) if event in events]
    if "released" in events and (work := _WORK_OF_YEAR.search(opening)):
        stated.append(work[1])

    verb = _DEFINES.search(opening)
    is_plain = verb is not None and _defines_subject(passage, 0, opening[: verb.start()])
    # After an opening bracket, `values.dates` takes four bare digits for a year.
    return [Claim(date, sentence, is_plain) for text in stated for date in values.dates(f"({text.strip()}")]


def amounts(passage: TitledText, noun: str) -> list[Claim]:
    """The quantities of `noun` that a passage gives, such as "900 users"."""
    cue = re.compile(rf"\b{noun_pattern(noun)}", re.IGNORECASE)
    found = _claims(passage, cue, lambda text: quantities(text, noun))
    return [
        claim._replace(is_plain=claim.is_plain and bool(_HAS.search(passage.sentences[claim.sentence])))
        for claim in found
    ]


def countries(passage: TitledText, noun: str) -> list[Claim]:
    """The subject's country. `noun` is the question's word for it: "country" or "nationality".

    A stated location ("is based in Norway") is best, and a definition ("is a German maker of pumps") next.
    Failing those, the first country that the passage mentions serves for a guess.
    """
    located = list(
        _claims(passage, _LOCATION, lambda text: values.countries(_LOCATION.split(text, maxsplit=1)[-1]))
    )
    if any(claim.is_plain for claim in located):
        return located
    for sentence, text in enumerate(_BRACKET.sub("", text) for text in passage.sentences[:2]):
        if verb := _DEFINES.search(text):
            end = _DEFINITION_END.search(text, verb.end())
            assert end  # the regex also matches at the end of the text
            definition = text[verb.start() : end.start()]
            is_plain = _is_own_country(definition, noun) and _defines_subject(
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
    return located or list(islice(named, 1))


def _is_own_country(definition: str, noun: str) -> bool:
    """Whether a country in `definition` is the subject's own.

    It is not in "a seller of German pumps" or "a Chinese cafe in London". Nor does "a vet in Peru" give a
    nationality.
    """
    kind, _, place = definition.partition(" in ")
    _, *of_others = re.split(r"(?<!one) (?:of|with|to|on|at) ", kind)
    if place:
        place_has_country = any(values.countries(place))
        if noun == "nationality" and place_has_country:  # "a vet in Peru"
            return False
        if noun != "nationality" and not place_has_country:  # "a Chinese cafe in London"
            return False
    return not any(values.countries(" ".join(of_others)))


def names(passage: TitledText, noun: str, words: set[str]) -> list[Claim]:
    """The names that a passage gives next to `noun`, as in "the Data team".

    A sentence counts if it has the question's other `words`, such as "run" in "run by the same team". With
    no such words, it must be a definition or give a location.
    """

    def read(text: str) -> Iterable[Value]:
        if words:
            is_relevant = words <= set(terms(text))
        else:
            is_relevant = bool(_DEFINES.search(text) or _LOCATION.search(text))
        return values.names(text, noun) if is_relevant else ()

    return list(_claims(passage, re.compile(rf"\b{noun}\b", re.IGNORECASE), read))


def _claims(
    passage: TitledText, cue: re.Pattern[str], read: Callable[[str], Iterable[Value]], is_verb: bool = False
) -> Iterator[Claim]:
    """A claim for every value that `read` finds in a sentence that matches `cue`.

    Brackets are read apart from their sentence, because they describe whatever comes just before them.
    `is_verb` says that the cue is a verb, such as "released".
    """
    for sentence, text in enumerate(passage.sentences):
        outside = _BRACKET.sub("", text)
        if found := cue.search(outside):
            has_object = is_verb and _OBJECT.match(outside, found.end())
            is_plain = not has_object and _is_plain(passage, outside[: found.start()], is_verb)
            qualifier = _QUALIFIER.search(outside, found.end())
            stated = list(read(outside[: qualifier.start()] if qualifier else outside))
            yield from (Claim(value, sentence, is_plain) for value in stated)
            yield from (Claim(value, sentence, False) for value in read(outside) if value not in stated)
        for bracket in _BRACKET.finditer(text):
            if found := cue.search(bracket[0]):
                verb = _DEFINES.search(text)
                is_plain = bool(
                    verb
                    and verb.start() > bracket.start()
                    and _defines_subject(passage, sentence, text[: verb.start()])
                )
                yield from (
                    Claim(value, sentence, is_plain) for value in islice(read(bracket[0][found.start() :]), 1)
                )


def _defines_subject(passage: TitledText, sentence: int, subject: str) -> bool:
    """Whether a definition with this grammatical `subject` is about the passage's own subject.

    In the first sentence, one word of the title is enough, because it often gives a fuller name.
    """
    words = set(terms(subject))
    is_named = (
        sentence == 0
        and not re.search(r"['’]s \w+ $", subject)
        and any(words & {*terms(title)} for title in passage.titles)
    )
    return is_named or _is_plain(passage, subject)


def _is_plain(passage: TitledText, lead: str, is_verb: bool = False) -> bool:
    """Whether a sentence is an unqualified statement about the passage's subject.

    `lead` is the part of the sentence before the cue word.
    """
    lead = _OPENING_TIME.sub("", _BRACKET.sub("", lead))
    verb = _VERB.search(lead)
    assert verb
    subject, predicate = phrase_key(lead[: verb.start()]), lead[verb.start() :]
    if _QUALIFIER.search(predicate) or (is_verb and _OTHER_NOUN.search(predicate)):
        return False
    if not predicate:  # "Released: 2015", "Its timeout is" and "Falcon's timeout is"
        subject = "it" if subject in ("", "its", "the") else subject.removesuffix(" s")
    if _PRONOUN.fullmatch(subject):
        return True
    # A full name may add capitalised words to the title. Any other word, as in "Falcon 4", is another thing.
    words = set(subject.split())
    for title in (set(name.split()) for whole in passage.titles for name in title_keys(whole)):
        others = [
            word for word in re.findall(r"\w+", lead[: verb.start()]) if phrase_key(word) in words - title
        ]
        if title and 2 * len(title & words) >= len(title) and all(word[0].isupper() for word in others):
            return True
    return False
