"""Which comparison a question asks for, and its verdict.

One rule settles them all: each side must plainly state a value, and every value that either side might mean
must give the same verdict.
"""

import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from itertools import product
from typing import NamedTuple

from ...pipeline.annotate.terms import terms
from ..questions import is_yes_no
from . import claims
from .claims import EVENTS, Claim, TitledText
from .sides import MARK, Side, find_sides, follow, role_asked
from .values import Value


class Comparison(NamedTuple):
    sides: list[Side]
    rest: str  # the question, with a mark for each side
    facts: list[tuple[int, int]]  # each sentence that bears on it, as a passage and its index there
    answer: str = ""  # a side's name, or yes or no. It is only a guess unless it `is_settled`.
    reason: str = ""
    is_settled: bool = False
    rule: str = ""  # that gave the answer, for measuring what each earns


class _Criterion(NamedTuple):
    look_up: Callable[[TitledText], list[Claim]]
    order: int  # 1 asks for the greater, -1 for the less, and 0 whether they are the same
    what: str
    rule: str


_VERBS = rf"{'|'.join(EVENTS.values())}|die|come out|[a-z]+ed"
_END = r"(?= ?[,:;?.]| (?:the )?§| than| out of| of| between|$)"  # and not "was the first to serve pizza"
_ASKS_ORDER = re.compile(
    rf"\b(?:(?P<verb>{_VERBS})|is|was|c[ao]me) (?:the )?"
    r"(?:(?P<early>first|earlier|earliest|sooner|older|oldest)"
    rf"|later|latest|last|(?:more|most) recent(?:ly)?|younger|youngest|newer|newest){_END}"
)
_MORE, _LESS = "more|most|larger|bigger|greater|higher|longer", "fewer|less|smaller|lower|shorter"
_ASKS_AMOUNT = re.compile(
    rf"\b(?:has|have|had|contains?) (?:the |an? )?(?:(?P<more>{_MORE})|{_LESS}) "
    rf"(?:number of )?(?P<noun>[a-z]+){_END}"
)
_ASKS_SAME = re.compile(r"\bsame ([a-z]+)(?= ?[?.]| as |$)")
_PLACING = set(terms("based located situated headquartered originate come"))
_NEGATED = re.compile(r"\b(?:not|never|neither|different)\b|n['’]t\b")


def compare(question: str, passages: Sequence[TitledText]) -> Comparison | None:
    """None, unless the question joins two of the passages' titles. `passages` come best first."""
    if not (found := find_sides(question, passages)):
        return None
    sides, rest = found
    role = role_asked(rest)
    asked = None if _NEGATED.search(rest) else _asked(rest, role)
    if role:
        followed = [follow(side, role, passages) for side in sides]
        sides = [new or side for new, side in zip(followed, sides, strict=True)]
        asked = asked if all(followed) else None
    stated = [asked.look_up(passages[side.passage]) if asked else [] for side in sides]
    comparison = Comparison(sides, rest, _facts(sides, stated, passages))
    if not asked or not all(stated):
        return comparison
    verdicts = {_verdict(asked, sides, one.value, other.value) for one, other in product(*stated)}
    one, other = (min(of_side, key=lambda claim: (not claim.is_plain, claim.sentence)) for of_side in stated)
    if not (answer := _verdict(asked, sides, one.value, other.value, guesses=True)):
        return comparison
    lines = [
        side.name
        + f", whose {role} is {passages[side.passage].titles[0]}" * bool(role)
        + f": {claim.value.words}."
        for side, claim in zip(sides, (one, other), strict=True)
    ]
    lines.append(
        f"{answer} has the {asked.what}."
        if asked.order
        else f"The {asked.what} is {'not ' * (answer == 'no')}the same."
    )
    if one.is_plain and other.is_plain and verdicts == {answer}:  # so the other values change nothing
        comparison = comparison._replace(facts=_facts(sides, [[one], [other]], passages), is_settled=True)
    return comparison._replace(
        answer=answer, reason=" ".join(lines), rule=asked.rule + " of a role" * bool(role)
    )


def _facts(
    sides: list[Side], stated: list[list[Claim]], passages: Sequence[TitledText]
) -> list[tuple[int, int]]:
    facts = []
    for side, of_side in zip(sides, stated, strict=True):
        sentences = sorted({claim.sentence for claim in of_side}) or passages[side.passage].focus
        facts += [*filter(None, [side.bridge]), *((side.passage, sentence) for sentence in sentences)]
    return list(dict.fromkeys(facts))


def _asked(rest: str, role: str) -> _Criterion | None:
    if is_yes_no(rest):
        if not (same := _ASKS_SAME.search(rest)):
            return None
        verb = re.search(rf"\b(?:{_VERBS})\b", rest)
        if same[1] == "year":
            return (
                _Criterion(partial(_years, events=_events(verb[0])), 0, "year", "same year") if verb else None
            )
        # A nationality does not say where someone was born, or a film was shot.
        words = set(terms(rest[rest.rindex(MARK) : same.start()])) - {"share", *terms(role)}
        if same[1] in ("country", "nationality") and words <= _PLACING:
            return _Criterion(partial(claims.countries, noun=same[1]), 0, same[1], "same country")
        return _Criterion(partial(claims.names, noun=same[1], words=words), 0, same[1], "same name")
    if not re.search(
        r"§[^§]*\b(?:or|vs|versus)\b[^§]*§|\b(?:which|who)\b.*\b(?:of|between) §|^(?:between|of|out of) ",
        rest,
    ):
        return None
    if order := _ASKS_ORDER.search(rest):
        look_up = partial(claims.event_dates, events=_events(order["verb"] or ""))
        return (
            _Criterion(look_up, -1, "earlier date", "date")
            if order["early"]
            else _Criterion(look_up, 1, "later date", "date")
        )
    if amount := _ASKS_AMOUNT.search(rest):
        look_up = partial(claims.amounts, noun=amount["noun"])
        return (
            _Criterion(look_up, 1, "larger amount", "amount")
            if amount["more"]
            else _Criterion(look_up, -1, "smaller amount", "amount")
        )
    return None


def _events(verb: str) -> list[str]:
    """With no verb, as in "Which is older?", any beginning will do."""
    verb = {"die": "died", "come out": "came out"}.get(verb, verb)
    named = [event for event, words in EVENTS.items() if re.fullmatch(words, verb)]
    return named or ([verb] if verb else ["born", "founded", "released"])


def _years(passage: TitledText, events: list[str]) -> list[Claim]:
    def year(value: Value) -> Value:
        years = {str(date.fromordinal(abs(int(day))).year) for day in (value.low, value.high)}
        return Value(value.words, names=frozenset(years))

    return [claim._replace(value=year(claim.value)) for claim in claims.event_dates(passage, events)]


def _verdict(asked: _Criterion, sides: list[Side], one: Value, other: Value, guesses: bool = False) -> str:
    """Or "", where the two overlap or cannot be compared."""
    if not asked.order:
        if one.names & other.names:
            return "yes" if guesses or one.names == other.names else ""
        initials = [
            {"".join(word[0] for word in name.split()) for name in value.names} for value in (one, other)
        ]
        return "" if initials[0] & other.names or initials[1] & one.names else "no"
    if not (guesses or (one.is_understood and other.is_understood)):
        return ""
    if one.unit != other.unit or not (one.high < other.low or other.high < one.low):
        return ""
    return sides[(one.high < other.low) == (asked.order > 0)].name
