"""What a passage says of its subject: a date, a count, a country or a name. None where it does not say."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple


class Passage(NamedTuple):
    title: str
    sentences: Sequence[str]
    focus: tuple[int, ...] = (0,)  # the sentences that bear most on the question


class Value(NamedTuple):
    key: Any  # what is compared
    words: str  # as the passage has it
    sentences: tuple[int, ...]


_OPENING = 3  # sentences; initials often split a first one
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DATE = re.compile(
    r"\b(?P<iso>[12]\d{3}-[01]\d-[0-3]\d)\b"
    # Some texts have lost the dash between two dates: "21 February 188524 July 1957".
    rf"|(?:\b|(?<=\d{{4}}))(?:(?P<day>\d\d?)(?:st|nd|rd|th)? (?:of )?)?(?P<month>{_MONTH}),? "
    r"(?:(?P<day_after>\d\d?)(?!\d)(?:st|nd|rd|th)?,? ?)?(?P<year>\d{3,4})(?P<era> BCE?)?"
    r"|(?<![\w.,$£€])(?P<alone>1\d{3}|20\d\d|\d{2,3}(?= BC))(?![\d%]|[.,]\d)(?P<era_alone> BCE?)?"
)
_BRACKET = re.compile(r"\((?:[^()]|\([^()]*\))*\)")
_OTHER_SPAN = re.compile(r"\b(?:reign|rule|active|married|in office|r\.|fl\.)")
_DASH = re.compile(r"[–—−-]|\b(?:died|to)\b")
_BORN, _DIED = (
    re.compile(r"\b(?:born\b|b\.)", re.IGNORECASE),
    re.compile(r"\b(?:died\b|d\.|death\b|killed\b)"),
)
BEGINNINGS = (
    "founded|formed|established|created|started|opened|built|launched|introduced|released|published|premiered"
    "|aired|developed|made|produced|written|composed|invented|designed|completed|incorporated|decided|fought"
)
_BEGAN = re.compile(rf"\b(?:{BEGINNINGS}|began|since)\b", re.IGNORECASE)
_WORK_OF_YEAR = re.compile(r"\b(?:is|was) an? (?:upcoming )?(?=\d{4}\b)")  # "Heat is a 1995 film"


def _dates(text: str, start: int = 0, end: int | None = None) -> Iterator[tuple[tuple[int, ...], re.Match]]:
    """Each as its year, then its month and its day where they are given."""
    for found in _DATE.finditer(text, start, len(text) if end is None else end):
        if found["iso"]:
            yield tuple(map(int, found["iso"].split("-"))), found
            continue
        year = int(found["year"] or found["alone"]) * (-1 if found["era"] or found["era_alone"] else 1)
        month, day = (
            found["month"] and _MONTHS.index(found["month"][:3]) + 1,
            found["day"] or found["day_after"],
        )
        yield tuple(int(part) for part in (year, month, day) if part), found


def _date_after(cue: re.Pattern, passage: Passage) -> Value | None:
    for at, text in enumerate(passage.sentences):
        if (found := cue.search(text)) and (date := next(_dates(text, found.end()), None)):
            return Value(date[0], date[1][0], (at,))
    return None


def _life(passage: Passage) -> list[Value]:
    """From an opening such as "Ada Lovelace (10 December 1815 – 27 November 1852)"."""
    for at, text in enumerate(passage.sentences[:_OPENING]):
        for bracket in _BRACKET.finditer(text):
            if dates := list(_dates(text, *bracket.span())):
                first, last = dates[0][1], dates[-1][1]
                is_span = _DASH.search(text, first.end(), last.start()) or (first["month"] and last["month"])
                if is_span and first is not last and not _OTHER_SPAN.search(bracket[0]):
                    return [Value(key, found[0], (at,)) for key, found in (dates[0], dates[-1])]
    return []


def birth(passage: Passage) -> Value | None:
    return _life(passage)[0] if _life(passage) else _date_after(_BORN, passage)


def death(passage: Passage) -> Value | None:
    return _life(passage)[1] if _life(passage) else _date_after(_DIED, passage)


def life_span(passage: Passage) -> Value | None:
    if not ((born := birth(passage)) and (died := death(passage))):
        return None
    days = sum(
        (end - start) * size for start, end, size in zip(born.key, died.key, (365, 30, 1), strict=False)
    )
    return Value((days,), f"{born.words} to {died.words}", tuple(sorted({*born.sentences, *died.sentences})))


def beginning(passage: Passage, verb: str) -> Value | None:
    """When it was born, made or founded. `verb` is the question's word for that, if it has one."""
    opening = passage._replace(sentences=passage.sentences[:1])
    cues = [re.compile(rf"\b{verb}\b", re.IGNORECASE)] if verb else []
    found = [
        _date_after(_WORK_OF_YEAR, opening),
        *(_date_after(cue, passage) for cue in cues),
        birth(opening),
    ]
    found += [_date_after(_BEGAN, passage), birth(passage), _date_after(re.compile(""), opening)]
    return next(filter(None, found), None)


_SMALL = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_NUMBERS = {
    word: value for value, word in enumerate(f"{_SMALL} seventeen eighteen nineteen twenty".split(), 1)
}
_NUMBERS |= {"thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "single": 1, "only": 1, "sole": 1}
_DIGITS = r"\d{1,3}(?:,\d{3}){1,4}|(?!1[5-9]\d\d|20\d\d)\d{1,12}"  # and not a year
_NUMBER = f"(?:{_DIGITS}|{'|'.join(_NUMBERS)})"


def count(passage: Passage, noun: str) -> Value | None:
    """The number before `noun`, as in "about 40 known species"."""
    singular = noun if noun.endswith("ies") else noun.removesuffix("s")
    pattern = re.compile(
        rf"(?<![\w.,])({_NUMBER})[ -](?:(?!{_NUMBER} )[^\W\d]+ ){{0,2}}?{singular}s?\b", re.IGNORECASE
    )
    for at, text in enumerate(passage.sentences):
        if found := pattern.search(text):
            number = _NUMBERS.get(found[1].casefold()) or int(found[1].replace(",", ""))
            return Value((number,), found[0], (at,))
    return None


@cache
def _gazetteer() -> tuple[dict[str, str], re.Pattern]:
    lines = Path(__file__).with_name("countries.txt").read_text(encoding="utf-8").splitlines()[1:]
    countries = {name: line.partition(",")[0] for line in lines for name in line.split(", ")}
    names = "|".join(map(re.escape, sorted(countries, key=len, reverse=True)))
    # "Latin American" is no country, and "French: …" or "French-language" is a language.
    return countries, re.compile(
        rf"(?<!\w)(?<!Latin )(?<!South )(?<!North )(?:{names})(?!\w|:|-? ?language| ?title)"
    )


def countries_in(text: str) -> dict[str, str]:
    """Each name of a country in `text`, with that country."""
    countries, pattern = _gazetteer()
    return {name: countries[name] for name in pattern.findall(text)}


_PREDICATE = re.compile(
    r"\b(?:is|was|are|were)\b(.*?)(?:\b(?:directed|starring|based on|who|known|about)\b|$)"
)
_BIRTHPLACE = re.compile(r"\w+- ?born\b|\bof \w+ (?:descent|origin)")


def country(passage: Passage) -> Value | None:
    """Those of the first sentence that has any. What follows its verb counts before the rest of it."""
    for at, text in enumerate(passage.sentences):
        plain = _BRACKET.sub("", text.replace(passage.title, ""))
        predicate = _PREDICATE.search(plain)
        for part in (_BIRTHPLACE.sub("", predicate[1]) if predicate else "", plain):
            if found := countries_in(part):
                if "United States" in found.values():  # which has a Georgia too
                    found.pop("Georgia", None)
                return Value(frozenset(found.values()), ", ".join(found), (at,))
    return None


_NAME = r"[A-Z][\w'’-]+(?: [A-Z][\w'’-]+)*"


def named(passage: Passage, noun: str) -> Value | None:
    """The name beside `noun`, as in "the family Rosaceae", "the state of Ohio" or "Jiangsu province"."""
    either = f"[{noun[0]}{noun[0].upper()}]{noun[1:]}"
    for pattern in (rf"\b{either}(?: of)? ({_NAME})", rf"(?<=\S )({_NAME}) {either}\b"):
        for at, text in enumerate(passage.sentences):
            if found := re.search(pattern, text):
                return Value(frozenset(found[1].split()[-1:]), found[0], (at,))
    return None
