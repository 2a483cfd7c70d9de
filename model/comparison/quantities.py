"""Parses quantities, as in "900 users", "2 TB of storage" or "its timeout is 2 minutes".

A quantity is marked as understood only if every word is recognised, from the verb before it to the end of
its clause. So "has over 100 users" is found, but cannot settle a comparison.
"""

import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

from text_to_num import alpha2digit

from .units import UNITS, Unit
from .values import Value

_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_COUNT = Unit("count", Fraction(1), Fraction(1))
_ROUGHLY = Fraction(1, 10)  # how far "about 50" may be from 50

_NUMBER = r"(?:\d{1,3}(?:,\d{3})+|\d{1,18})(?:\.\d{1,18})?(?![\d/]|[.,:]\d)"
_UNIT = rf"(?:{'|'.join(map(re.escape, sorted(UNITS, key=len, reverse=True)))})(?![^\W\d]|\d(?!\d* ?[a-z]))"
_PART = re.compile(rf"({_NUMBER})(?: ({'|'.join(_SCALES)})\b)?(?:[ -]?({_UNIT}))?")
_QUANTITY = re.compile(
    r"(?P<about>\b(?:about|around|approximately|roughly) )?"
    r"(?<![\w.,/-])(?P<minus>[-−])?(?P<currency>[$£€])?"
    rf"(?P<parts>(?:{_NUMBER} ?{_UNIT}(?:,? (?:and )?)?(?={_NUMBER} ?{_UNIT})){{0,3}}{_PART.pattern})"
    rf"(?:(?: (?:an?|per|each|every) |/)(?P<per>{_UNIT}))?"
)
# alpha2digit would make "2 1000000" of "2 million", and "1 2nd" of "1 second".
_KEPT_AS_WORDS = re.compile(rf"(\d (?:{'|'.join(_SCALES)})|\bsecond\b)")
_AFTER_VERB = re.compile(r"(?:\b(?:has|have|had|contains|includes|with|is|was|are)|:) $")
_IN_LIST = re.compile(r"[a-z]s(?:,|,? and) $")  # as in "5 offices and 300 employees"
_ENDS_CLAUSE = r"(?: by default)? ?(?:[.;](?!\d)|$)"
_AMBIGUOUS_POINT = re.compile(r"(?<!\d)[1-9]\d{0,2}\.\d{3}(?!\d)")  # 1.500 is 1,500 in much of the world


def noun_pattern(noun: str) -> str:
    """A regex for `noun` in the singular or the plural."""
    return rf"{re.escape(noun if noun.endswith(('ies', 'ss')) else noun.removesuffix('s'))}s?\b"


def quantities(text: str, noun: str) -> Iterator[Value]:
    """The quantities of `noun`, which may follow the number ("900 users") or precede it ("timeout: 45 s")."""
    text = _with_digits(text)
    pattern = noun_pattern(noun)
    noun_before = re.compile(rf"\b{pattern}(?: (?:is|was|of)|:) $", re.IGNORECASE)
    noun_after = re.compile(rf"[a-z]*(?:[ -](?!(?:in|and|or|to|for|per)\b)[^\W\d]+){{0,3}}?[ -]{pattern}")
    noun_directly_after = re.compile(
        rf" (?:of )?(?:(?:active|known|registered) )?{pattern}(?:{_ENDS_CLAUSE}|, | and )"
    )
    for found in _QUANTITY.finditer(text):
        before, after, value = text[: found.start()], text[found.end() :], _value(found)
        if count := noun_after.match(after):
            has_no_hedge = _AFTER_VERB.search(before) or (
                value.unit == _COUNT.dimension and _IN_LIST.search(before)
            )
            fills_clause = bool(has_no_hedge and noun_directly_after.match(after))
            value = value._replace(words=found[0] + count[0])
        elif noun_before.search(before):
            # A bare number may be a rank or a version, or have a unit that goes without saying.
            has_unit = value.unit != _COUNT.dimension or noun.endswith("s") or noun == "population"
            fills_clause = bool(has_unit and re.match(_ENDS_CLAUSE, after))
        else:
            continue
        yield value._replace(is_understood=value.is_understood and fills_clause)


def _with_digits(text: str) -> str:
    """Rewrite numbers that are spelled out as digits."""
    pieces = _KEPT_AS_WORDS.split(text)  # the matches are at the odd indexes
    pieces[::2] = [alpha2digit(piece, "en", threshold=0) for piece in pieces[::2]]
    return "".join(pieces)


def _value(found: re.Match[str]) -> Value:
    """A match of `_QUANTITY` as a range in base units. Its parts add up, as in "1 hour 30 minutes"."""
    parts = [
        (Fraction(number.replace(",", "")) * _SCALES.get(scale, 1), UNITS.get(unit, _COUNT))
        for number, scale, unit in _PART.findall(found["parts"])
    ]
    unit, per = parts[0][1], UNITS.get(found["per"], _COUNT)
    sign = -1 if found["minus"] else 1
    margin = _ROUGHLY if found["about"] else 0
    ends = [
        sign * (1 - margin) * sum(number * part.least for number, part in parts) / per.most + unit.zero,
        sign * (1 + margin) * sum(number * part.most for number, part in parts) / per.least + unit.zero,
    ]
    adds_up = all(
        larger.dimension == smaller.dimension != "temperature" and larger.least > smaller.most
        for (_, larger), (_, smaller) in pairwise(parts)
    )
    is_scaled_by_letter = found["currency"] and unit is not _COUNT  # the m of "$2m" is not metres
    dimension = f"{found['currency'] or ''}{unit.dimension}"
    if found["per"]:
        dimension += f" per {per.dimension}"
    return Value(
        found[0],
        float(min(ends)),
        float(max(ends)),
        dimension,
        is_understood=adds_up and not is_scaled_by_letter and not _AMBIGUOUS_POINT.search(found[0]),
    )
