"""Works out which comparison a question asks for, and gives the verdict.

A verdict is settled only if each side's passage plainly states a value (see claims.py), and every pair of
candidate values gives the same verdict.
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
    masked_question: str  # in lower case, with `MARK` in place of each side's name
    facts: list[tuple[int, int]]  # the evidence, as (passage, sentence) indexes
    answer: str = ""  # a side's name, or yes or no. It is only a guess unless it `is_settled`.
    reason: str = ""
    is_settled: bool = False
    rule: str = ""  # which rule gave the answer, so that benchmarks can score each rule


class _Criterion(NamedTuple):
    """What a question compares the sides by."""

    look_up: Callable[[TitledText], list[Claim]]
    order: int  # 1 asks for the greater value, -1 for the smaller, and 0 whether they are the same
    what: str  # its name in the reason, such as "earlier date"
    rule: str


_VERBS = rf"{'|'.join(EVENTS.values())}|die|come out|[a-z]+ed"
# The comparing words must end their clause. This rules out "was the first to serve pizza".
_END = r"(?= ?[,:;?.]| (?:the )?§| than| out of| of| between|$)"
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
_OFFERS_CHOICE = re.compile(
    r"§[^§]*\b(?:or|vs|versus)\b[^§]*§|\b(?:which|who)\b.*\b(?:of|between) §|^(?:between|of|out of) "
)
_LOCATION_WORDS = set(terms("based located situated headquartered originate come"))
_NEGATED = re.compile(r"\b(?:not|never|neither|different)\b|n['’]t\b")


def compare(question: str, passages: Sequence[TitledText]) -> Comparison | None:
    """Compare the two things that `question` names, using `passages`, which are sorted best first.

    The result is None unless the question joins two of the passages' titles. Its `answer` is empty if no
    rule applies, or if the passages lack the values.
    """
    if not (found := find_sides(question, passages)):
        return None
    sides, masked = found
    role = role_asked(masked)
    criterion = _criterion(masked, role)
    if role:
        followed = [follow(side, role, passages) for side in sides]
        sides = [new or side for new, side in zip(followed, sides, strict=True)]
        if not all(followed):
            criterion = None
    stated = [criterion.look_up(passages[side.passage]) if criterion else [] for side in sides]
    comparison = Comparison(sides, masked, _facts(sides, stated, passages))
    if not criterion or not all(stated):
        return comparison
    verdicts = {_verdict(criterion, sides, one.value, other.value) for one, other in product(*stated)}
    # Each side's best claim is its first plain one, or else its first.
    one, other = (min(of_side, key=lambda claim: (not claim.is_plain, claim.sentence)) for of_side in stated)
    if not (answer := _verdict(criterion, sides, one.value, other.value, guesses=True)):
        return comparison
    lines = []
    for side, claim in zip(sides, (one, other), strict=True):
        holder = f", whose {role} is {passages[side.passage].titles[0]}" if role else ""
        lines.append(f"{side.name}{holder}: {claim.value.words}.")
    if criterion.order:
        lines.append(f"{answer} has the {criterion.what}.")
    elif answer == "no":
        lines.append(f"The {criterion.what} is not the same.")
    else:
        lines.append(f"The {criterion.what} is the same.")
    if one.is_plain and other.is_plain and verdicts == {answer}:  # so the other values change nothing
        comparison = comparison._replace(facts=_facts(sides, [[one], [other]], passages), is_settled=True)
    rule = f"{criterion.rule} of a role" if role else criterion.rule
    return comparison._replace(answer=answer, reason=" ".join(lines), rule=rule)


def _facts(
    sides: list[Side], stated: list[list[Claim]], passages: Sequence[TitledText]
) -> list[tuple[int, int]]:
    """The evidence for each side: any bridge, and the sentences of its claims or else its focus."""
    facts = []
    for side, of_side in zip(sides, stated, strict=True):
        sentences = sorted({claim.sentence for claim in of_side}) or passages[side.passage].focus
        if side.bridge:
            facts.append(side.bridge)
        facts += [(side.passage, sentence) for sentence in sentences]
    return list(dict.fromkeys(facts))


def _criterion(masked: str, role: str) -> _Criterion | None:
    """What the masked question compares by, or None if no rule covers it."""
    if _NEGATED.search(masked):
        return None
    if is_yes_no(masked):
        return _sameness_criterion(masked, role)
    if not _OFFERS_CHOICE.search(masked):
        return None
    if order := _ASKS_ORDER.search(masked):
        look_up = partial(claims.event_dates, events=_events(order["verb"] or ""))
        if order["early"]:
            return _Criterion(look_up, -1, "earlier date", "date")
        return _Criterion(look_up, 1, "later date", "date")
    if amount := _ASKS_AMOUNT.search(masked):
        look_up = partial(claims.amounts, noun=amount["noun"])
        if amount["more"]:
            return _Criterion(look_up, 1, "larger amount", "amount")
        return _Criterion(look_up, -1, "smaller amount", "amount")
    return None


def _sameness_criterion(masked: str, role: str) -> _Criterion | None:
    """The criterion of a question such as "Are § and § from the same country?"."""
    same = _ASKS_SAME.search(masked)
    if not same:
        return None
    noun = same[1]
    if noun == "year":
        verb = re.search(rf"\b(?:{_VERBS})\b", masked)
        if not verb:
            return None
        return _Criterion(partial(_years, events=_events(verb[0])), 0, "year", "same year")
    # Only plain questions of location use countries: a nationality does not say where someone was born.
    words = set(terms(masked[masked.rindex(MARK) : same.start()])) - {"share", *terms(role)}
    if noun in ("country", "nationality") and words <= _LOCATION_WORDS:
        return _Criterion(partial(claims.countries, noun=noun), 0, noun, "same country")
    return _Criterion(partial(claims.names, noun=noun, words=words), 0, noun, "same name")


def _events(verb: str) -> list[str]:
    """The events that a question's verb means. With no verb, as in "Which is older?", any origin counts."""
    verb = {"die": "died", "come out": "came out"}.get(verb, verb)
    named = [event for event, words in EVENTS.items() if re.fullmatch(words, verb)]
    if named:
        return named
    return [verb] if verb else ["born", "founded", "released"]


def _years(passage: TitledText, events: list[str]) -> list[Claim]:
    """The years of `events`, as sets of names so that they are compared for equality."""

    def year(value: Value) -> Value:
        years = {str(date.fromordinal(abs(int(day))).year) for day in (value.low, value.high)}
        return Value(value.words, names=frozenset(years))

    return [claim._replace(value=year(claim.value)) for claim in claims.event_dates(passage, events)]


def _verdict(
    criterion: _Criterion, sides: list[Side], one: Value, other: Value, guesses: bool = False
) -> str:
    """The winning side's name, or "yes" or "no". It is "" if the values overlap or cannot be compared.

    With `guesses`, a partial match of names counts as the same, and values need not be fully understood.
    """
    if not criterion.order:
        if one.names & other.names:
            return "yes" if guesses or one.names == other.names else ""
        initials = [  # "NY" may be "New York"
            {"".join(word[0] for word in name.split()) for name in value.names} for value in (one, other)
        ]
        return "" if initials[0] & other.names or initials[1] & one.names else "no"
    if not (guesses or (one.is_understood and other.is_understood)):
        return ""
    if one.unit != other.unit or not (one.high < other.low or other.high < one.low):
        return ""
    smaller, greater = sides if one.high < other.low else reversed(sides)
    return greater.name if criterion.order > 0 else smaller.name
