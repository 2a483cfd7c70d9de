"""Finds the dates, countries and names in a sentence."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dateutil import parser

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
_NAME = r"[A-Z][\w'’-]+(?: [A-Z][\w'’-]+)*"


class Value(NamedTuple):
    """A range of numbers, such as the days of a year; or a set of names."""

    words: str  # as the sentence has it
    low: float = 0
    high: float = 0
    unit: str = ""  # values with different units cannot be compared
    names: frozenset[str] = frozenset()
    is_understood: bool = True  # false for "over 100" or "3 furlongs", which serve only for a guess


def dates(text: str) -> Iterator[Value]:
    """Each date as a range of day numbers. A year covers all its days, and 01/02/2024 both its readings."""
    text = with_dashes(text)
    for found in filter(_is_date, _DATE.finditer(text)):
        with suppress(ValueError, OverflowError):
            era = -1 if text.startswith(" BC", found.end()) else 1
            days = [
                era * parser.parse(found[0], default=default, dayfirst=day_first).toordinal()
                for default in (datetime(1, 1, 1), datetime(1, 12, 31))
                for day_first in (False, "-" not in found[0])
            ]
            yield Value(found[0], min(days), max(days), "day")


def with_dashes(text: str) -> str:
    """Restore a lost dash between two dates, as in "21 February 188524 July 1957"."""
    return _LOST_DASH.sub(" – ", text)


def _is_date(found: re.Match[str]) -> bool:
    return not found[0].isdigit() or bool(
        _BEFORE_YEAR.search(found.string, max(0, found.start() - 8), found.start())
    )


@cache
def _gazetteer() -> tuple[dict[str, str], re.Pattern]:
    """The country that each name or adjective stands for, and a regex that finds them."""
    lines = Path(__file__).with_name("countries.txt").read_text(encoding="utf-8").splitlines()[1:]
    countries = {name: line.partition(",")[0] for line in lines for name in line.split(", ")}
    names = "|".join(map(re.escape, sorted(countries, key=len, reverse=True)))
    # "Latin American" is no country, "French-language" is a language, and "Irish-born" no nationality.
    return countries, re.compile(
        rf"(?<!\w)(?<!Latin )(?<!South )(?<!North )(?<!New )(?:{names})(?!\w|:|-? ?(?:language|born|title))"
    )


def countries(text: str) -> Iterator[Value]:
    """Yield one value that holds all the countries in `text`, or nothing if it names none."""
    known, pattern = _gazetteer()
    found = {name: known[name] for name in pattern.findall(text)}
    if "United States" in found.values():  # then Georgia is probably the state
        found.pop("Georgia", None)
    if found:
        yield Value(", ".join(found), names=frozenset(found.values()))


def names(text: str, noun: str) -> Iterator[Value]:
    """The names next to `noun`, as in "the family Rosaceae", "the state of Ohio" or "the Data team"."""
    either_case = f"[{noun[0]}{noun[0].upper()}]{noun[1:]}"
    pattern = rf"\b{either_case}(?: of)? ({_NAME})|(?<=\S )({_NAME}) {either_case}\b"
    for found in re.finditer(pattern, text):
        yield Value(found[0], names=frozenset([found[1] or found[2]]))
