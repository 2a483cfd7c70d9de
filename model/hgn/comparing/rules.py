"""Which comparison a question asks for, and its answer. A question that fits no rule is left to a reader."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from ..search.readers import Prompt, Reply
from . import values
from .sides import Side, find_sides, follow, role_asked
from .values import BEGINNINGS, Passage, Value

RULES = ("date", "count", "same", "same name", "both", "choice")


class Comparison(NamedTuple):
    answer: str  # a side's name, or yes or no
    facts: list[tuple[int, int]]  # each sentence that was used, as a passage and its index there
    reason: str
    rule: str  # one of `RULES`


Judge = Callable[[Sequence[Prompt]], list[Reply]]  # a pretrained reader, for what no rule can look up

_SHOWN_WORDS = 200  # of a side, to the judge
_AUXILIARY = "is|are|was|were|do|does|did|has|have|had|can"
_ASKS_YES_NO = re.compile(rf"(?:{_AUXILIARY}|both)\b(?!.*\b(?:or|what|which|who\b(?! are)|where|when|how)\b)")
_OFFERS_CHOICE = re.compile(
    r"§[^§]*\b(?:or|vs|versus)\b[^§]*§"
    r"|^(?:which|who)\b.*\b(?:out of|(?:er|first) between) §"
    r"|^which of [^§]*§ and §"
    r"|^(?:in )?(?:between|of|out of) [^§]*§[^§]*§.*\b(?:which|who)\b"
)
_ASKS_ORDER = re.compile(
    rf"\b(?:(?P<verb>born|died?|{BEGINNINGS})|c[ao]me(?: out)?|occur(?:red)?|happen(?:ed)?|began|is|was) "
    r"(?:the )?(?:(?P<early>first|earlier|earliest|sooner|older|oldest)"
    r"|later|latest|last|(?:more|most) recent(?:ly)?|younger|youngest|newer|newest)"
    r"(?= ?[,:;?.]| (?:the )?§| than| out of| of| between|$)"  # and not "was the first to serve pizza"
)
_EVENT = re.compile(rf"\b(?:born|died?|{BEGINNINGS}|c[ao]me out)\b")
_NEGATED = re.compile(r"\b(?:not|never|neither)\b|n['’]t\b")
_ASKS_LIFE = re.compile(r"\blived? longe")
_ASKS_COUNT = re.compile(
    r"\b(?:has|have|had|contains?|won) (?:the )?(?:(?P<more>more|most)|fewer|less)"
    r"(?: [a-z]+){0,2}? (?P<noun>[a-z]+s)\b"
)
_ASKS_SAME = re.compile(r"\bsame (?:[a-z]+ )??([a-z]+)(?= ?[?.]| as |$)")
_ASKS_OF_BOTH = re.compile(rf"({_AUXILIARY}) [^§]*§[^§]*\band\b[^§]*§\W*(?:\(.*?\) )?(?:both )?(\w.*?)\W*")
_RELATES_THEM = re.compile(
    r"\b(?:each other|one another|either|together|related|married|different|similar)\b"
)


def compare(question: str, passages: Sequence[Passage], judge: Judge | None = None) -> Comparison | None:
    """`passages` come best first."""
    if not (found := find_sides(question, passages)):
        return None
    sides, rest = found
    if _NEGATED.search(rest):
        return None
    if role := role_asked(rest):
        followed = [own for side in sides if (own := follow(side, role, passages))]
        if len(followed) < 2:
            return None
        sides = followed
    pair = _Pair(sides, [passages[side.passage] for side in sides], role)
    judge = None if role else judge
    if not _ASKS_YES_NO.match(rest):
        if not _OFFERS_CHOICE.search(rest):
            return None
        return _choice(rest, pair) or (judge and _judged_choice(question, pair, judge))
    if "same" in rest:
        return _same(asked[1], rest, pair) if (asked := _ASKS_SAME.search(rest)) else None
    if judge and (asked := _ASKS_OF_BOTH.fullmatch(rest)) and not _RELATES_THEM.search(rest):
        claim = re.search(re.escape(asked[2]), " ".join(question.split()), re.IGNORECASE)
        return _both(asked[1], claim[0] if claim else asked[2], pair, judge)
    return None


class _Pair(NamedTuple):
    sides: list[Side]
    passages: list[Passage]
    role: str

    def look_up(self, find: Callable[[Passage], Value | None]) -> list[Value]:
        """Both sides' values, or none."""
        found = [value for passage in self.passages if (value := find(passage))]
        return found if len(found) == 2 else []

    def settled(self, answer: str, found: list[Value], verdict: str, rule: str) -> Comparison:
        facts, clauses = [], []
        for side, passage, value in zip(self.sides, self.passages, found, strict=True):
            facts += [
                *([side.bridge] if side.bridge else []),
                *((side.passage, at) for at in value.sentences),
            ]
            whom = f"{side.name}, whose {self.role} is {passage.title}" if side.bridge else side.name
            clauses.append(f"{whom}: {value.words}.")
        return Comparison(answer, list(dict.fromkeys(facts)), " ".join([*clauses, verdict]), rule)


def _choice(rest: str, pair: _Pair) -> Comparison | None:
    find: Callable[[Passage], Value | None]
    if _ASKS_LIFE.search(rest):
        find, takes_least, what, rule = values.life_span, False, "longer life", "date"
    elif asked := _ASKS_ORDER.search(rest):
        find, takes_least, rule = _date_of(asked["verb"] or ""), bool(asked["early"]), "date"
        what = "earlier date" if takes_least else "later date"
    elif asked := _ASKS_COUNT.search(rest):
        find, takes_least, rule = partial(values.count, noun=asked["noun"]), not asked["more"], "count"
        what = "smaller number" if takes_least else "larger number"
    else:
        return None
    if not (found := pair.look_up(find)):
        return None
    # A year alone says nothing against a day in that year.
    one, other = (value.key[: min(len(own.key) for own in found)] for value in found)
    if one == other:
        return None
    name = pair.sides[(one < other) != takes_least].name
    return pair.settled(name, found, f"{name} has the {what}.", rule)


def _date_of(verb: str) -> Callable[[Passage], Value | None]:
    of_a_life = {"born": values.birth, "die": values.death, "died": values.death}
    return of_a_life.get(verb) or partial(values.beginning, verb=verb)


def _same(noun: str, rest: str, pair: _Pair) -> Comparison | None:
    event = _EVENT.search(rest)
    verb = event[0] if event else ""
    # A nationality does not say where someone was born or died, nor a first date when they retired.
    if (noun == "year" and not verb) or (noun == "country" and verb in ("born", "die", "died")):
        return None

    def year(passage: Passage) -> Value | None:
        date = _date_of(verb)(passage)
        return date and date._replace(key=frozenset(date.key[:1]))

    finders = {"country": values.country, "nationality": values.country, "year": year}
    if not (found := pair.look_up(finders.get(noun) or partial(values.named, noun=noun))):
        return None
    is_same, rule = found[0].key & found[1].key, "same" if noun in finders else "same name"
    return pair.settled(
        "yes" if is_same else "no", found, f"The {noun} is {'' if is_same else 'not '}the same.", rule
    )


def _both(auxiliary: str, claim: str, pair: _Pair, judge: Judge) -> Comparison | None:
    """A small model is near chance on the two sides at once, and seldom wrong on one."""
    singular = {"are": "is", "were": "was", "do": "does", "have": "has"}.get(auxiliary, auxiliary).title()
    prompts = [
        Prompt(f"{singular} {side.name} {claim}?", _shown(side, passage), [], is_yes_no=True)
        for side, passage in zip(pair.sides, pair.passages, strict=True)
    ]
    replies = judge(prompts)
    if not all(reply.answer and reply.answerable > 0 for reply in replies):
        return None
    found = [Value(None, reply.answer, own.focus) for reply, own in zip(replies, pair.passages, strict=True)]
    answer = "yes" if all(reply.answer == "yes" for reply in replies) else "no"
    return pair.settled(answer, found, f"Each was asked alone: “{singular} … {claim}?”", "both")


def _judged_choice(question: str, pair: _Pair, judge: Judge) -> Comparison | None:
    """The judge may answer only with one of the two names."""
    first, second = map(_shown, pair.sides, pair.passages)
    names = [
        (start, start + len(side.name)) for start, side in zip((0, len(first) + 1), pair.sides, strict=True)
    ]
    (reply,) = judge([Prompt(question, f"{first}\n{second}", names)])
    if not reply.span or reply.answerable <= 0:
        return None
    name = pair.sides[reply.span[0] >= names[1][0]].name
    facts = [
        (side.passage, at) for side, own in zip(pair.sides, pair.passages, strict=True) for at in own.focus
    ]
    return Comparison(
        name, facts, f"A reader chose between {pair.sides[0].name} and {pair.sides[1].name}.", "choice"
    )


def _shown(side: Side, passage: Passage) -> str:
    words = " ".join(passage.sentences[at] for at in passage.focus).split()
    return f"{side.name}: {' '.join(words[:_SHOWN_WORDS])}"
