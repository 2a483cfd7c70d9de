"""The dates, quantities, countries and names in a sentence."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

from dateutil import parser
from text_to_num import alpha2digit

MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"(?:{_DAY} (?:of )?)?\b{MONTH},? (?:{_DAY},? ?)?\d{{3,4}}(?!\d)"
    r"|\b\d{4}-\d\d-\d\d\b|\b\d\d?[/.]\d\d?[/.]\d{4}\b"
    r"|(?<![\w.,$£€])(?:1\d{3}|20\d\d)(?![\w%]|[.,]\d)"
)
_LOST_DASH = re.compile(rf"(?<=\b\d{{4}}) ?(?=(?:\d\d? )?{MONTH} \d)")
# Four digits alone may be a port or a count. They are a year after one of these.
_BEFORE_YEAR = re.compile(
    r"(?:\b(?:in|of|since|from|to|an?|born|died|early|late|circa|around|and|or|c\.|[bd]\.)|[(–—−:,-]) ?$",
    re.IGNORECASE,
)
_QUANTITY = re.compile(
    r"(?<![\w.,/-])(?P<bound>(?i:over|under|up to|at least|at most|more than|less than|fewer than|between) )?"
    r"(?P<currency>[$£€])? ?(?P<number>[-−]?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?)(?![\d/]|[.,:]\d)"
    r"(?: (?P<scale>thousand|million|billion|trillion))?"
    r"(?:[ -]?(?P<unit>%|(?!(?:an?|per|each|every)\b)[^\W\d]+))?"
    r"(?:(?: (?:an?|per|each|every) |/)(?P<per>[^\W\d]+))?"
)
_SCALED = re.compile(r"(\d (?:thousand|million|billion|trillion))")
_SCALES = {None: 1, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_NAME = r"[A-Z][\w'’-]+(?: [A-Z][\w'’-]+)*"


class Value(NamedTuple):
    """A range of numbers, such as the days of a year; or a set of names."""

    words: str  # as the sentence has it
    low: float = 0
    high: float = 0
    unit: str = ""  # values with different units cannot be compared
    names: frozenset[str] = frozenset()


def dates(text: str) -> Iterator[Value]:
    """In days. 01/02/2024 is all that it may mean, and so is a year."""
    for found in filter(_is_date, _DATE.finditer(text := with_dashes(text))):
        with suppress(ValueError, OverflowError):
            era = -1 if text.startswith(" BC", found.end()) else 1
            days = [
                era * parser.parse(found[0], default=default, dayfirst=day_first).toordinal()
                for default in (datetime(1, 1, 1), datetime(1, 12, 31))
                for day_first in (False, "-" not in found[0])
            ]
            yield Value(found[0], min(days), max(days), "day")


def with_dashes(text: str) -> str:
    """Some texts have lost the dash between two dates: "21 February 188524 July 1957"."""
    return _LOST_DASH.sub(" – ", text)


def _is_date(found: re.Match[str]) -> bool:
    return not found[0].isdigit() or bool(
        _BEFORE_YEAR.search(found.string, max(0, found.start() - 8), found.start())
    )


def quantities(text: str, noun: str) -> Iterator[Value]:
    """In base units, of the `noun`, a pattern: "900 users", "2 TB of storage", "timeout is 2 minutes"."""
    text = _DATE.sub(lambda found: " " if _is_date(found) else found[0], text)
    pieces = _SCALED.split(text)  # or "2 million" would be "2 1000000"
    text = "".join(
        piece if place % 2 else alpha2digit(piece, "en", threshold=0) for place, piece in enumerate(pieces)
    )
    counted = re.compile(
        rf"(?:[ -](?!(?:of|in|and|or|to|for|per)\b)[a-z]+){{0,2}}?[ -]{noun}(?! (?:per|an?|each)\b)"
    )
    named = re.compile(rf"\b{noun}(?: (?:is|was|of)|:) (?:about |around )?$", re.IGNORECASE)
    for found in _QUANTITY.finditer(text):
        start = found.end() - len(found[0].lstrip())
        number = float(found["number"].replace(",", "").replace("−", "-")) * _SCALES[found["scale"]]
        (size, unit), (period, per) = _in_base_units(found["unit"]), _in_base_units(found["per"])
        words = found[0].strip()
        count = counted.match(text, found.end("scale" if found["scale"] else "number"))
        if count and not (unit.startswith("[") and count.end() > found.end()):
            words, size, unit, period, per = text[found.start() : count.end()].strip(), 1, "", 1, ""
        elif not (count or re.match(rf" of {noun}", text[found.end() :]) or named.search(text, 0, start)):
            continue
        low, high = (-inf, inf) if found["bound"] else (number * size / period,) * 2
        yield Value(words, low, high, f"{found['currency'] or ''}{unit}/{per}")


def _in_base_units(word: str | None) -> tuple[float, str]:
    """A word that is no unit, such as "seats", is a unit of its own."""
    if not word or word in ("in", "at", "as", "and", "of", "on", "to", "for"):
        return 1, ""
    with suppress(Exception):  # pint's errors share no base class
        quantity = _units().Quantity(1, word).to_base_units()
        return quantity.magnitude, f"[{quantity.units}]"
    return 1, word.lower().removesuffix("s")


@cache
def _units() -> Any:
    import pint  # here, since it takes a second

    return pint.UnitRegistry()


@cache
def _gazetteer() -> tuple[dict[str, str], re.Pattern]:
    lines = Path(__file__).with_name("countries.txt").read_text(encoding="utf-8").splitlines()[1:]
    countries = {name: line.partition(",")[0] for line in lines for name in line.split(", ")}
    names = "|".join(map(re.escape, sorted(countries, key=len, reverse=True)))
    # "Latin American" is no country, "French-language" is a language, and "Irish-born" no nationality.
    return countries, re.compile(
        rf"(?<!\w)(?<!Latin )(?<!South )(?<!North )(?<!New )(?:{names})(?!\w|:|-? ?(?:language|born|title))"
    )


def countries(text: str) -> Iterator[Value]:
    """One value with all that are named, if any is."""
    known, pattern = _gazetteer()
    found = {name: known[name] for name in pattern.findall(text)}
    if "United States" in found.values():  # which has a Georgia too
        found.pop("Georgia", None)
    if found:
        yield Value(", ".join(found), names=frozenset(found.values()))


def names(text: str, noun: str) -> Iterator[Value]:
    """Those beside `noun`, as in "the family Rosaceae", "the state of Ohio" or "the Data Platform team"."""
    either = f"[{noun[0]}{noun[0].upper()}]{noun[1:]}"
    for found in re.finditer(rf"\b{either}(?: of)? ({_NAME})|(?<=\S )({_NAME}) {either}\b", text):
        yield Value(found[0], names=frozenset([found[1] or found[2]]))
