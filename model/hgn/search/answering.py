"""Read what a search has found: each passage after its bridges, and the closest sentences together."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from math import exp, log
from typing import NamedTuple

from ....pipeline.index.words import terms
from ..comparing.rules import Comparison, compare
from ..comparing.values import Passage
from .chain import Found, Route
from .readers import Prompt, Reader, Reply
from .weights import WEIGHTS, Features, weighed

_PASSAGES_READ, _FIRST_READINGS = 4, 3
SURE = 0.7  # the confidence at which the first readings are enough
_YES_ODDS = 2  # on training questions, a reader that gives yes lower odds than this is mostly wrong
_ASKS_NUMBER = re.compile(
    r"\bhow (?:many|much|long|old|big|large|high|far)\b|(?:^|[.,] +)when\b|\b(?:what|which) (?:year|date)\b",
    re.IGNORECASE,
)
_NUMBER = re.compile(
    r"\d|\b(?:one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif)ty"
    r"|half|twice|hundred|thousand|million|billion)s?\b",
    re.IGNORECASE,
)
_AUXILIARY = re.compile(
    r"(?:^|[.?!:;,] +)(?:is|are|was|were|do|does|did|has|have|had|can|could|will|would|should|must|may)"
    r"(?:n['’]t)? ",
    re.IGNORECASE,
)
_OPEN = re.compile(
    r"(?:^|[.?!:;,] +|\b(?:me|know) )(?:\w+ )?(?:what|which|who|whom|whose|when|where|why|how)\b"
    r"|\bwhat\b|\bor\b(?! not)",
    re.IGNORECASE,
)


class Cited(NamedTuple):
    route: Route
    sentence: int

    @property
    def text(self) -> str:
        return self.route.passage.sentences[self.sentence]


@dataclass(frozen=True, kw_only=True)
class Answer:
    text: str = ""  # none if the documents do not say
    evidence: Sequence[Cited] = ()  # in the order of the hops
    source: Cited | None = None  # the sentence that the answer stands in; yes and no have none
    offset: int = 0  # of the answer in that sentence
    reason: str = ""  # how a comparison was settled
    confidence: float
    features: Features = field(default_factory=dict)


def is_yes_no(question: str) -> bool:
    return bool(_AUXILIARY.search(question)) and not _OPEN.search(question)


def _is_choice(question: str) -> bool:
    return " or " in question


def bridges(route: Route) -> list[Cited]:
    """The sentences whose words led to a passage, in order."""
    cited = []
    for hop in route.chain:
        if link := hop.link:
            cited.append(Cited(link.origin, link.sentence))
            if link.is_backward:
                cited.append(Cited(hop, link.edge.sentence))
    return list(dict.fromkeys(cited))


class _Reading(NamedTuple):
    route: Route | None  # None when several are read together
    shown: list[Cited]
    prompt: Prompt
    places: list[Cited]  # of the prompt's sentences


def _reading(question: str, route: Route | None, shown: list[Cited], yes_no: bool = False) -> _Reading:
    context, spans, places, last = "", [], [], None
    for cited in shown:
        if cited.route is not last:
            context += ("\n" if context else "") + cited.route.passage.prefix
        else:
            context += " "
        if route in (None, cited.route):
            spans.append((len(context), len(context) + len(cited.text)))
            places.append(cited)
        context, last = context + cited.text, cited.route
    return _Reading(route, shown, Prompt(question, context, spans, yes_no), places)


def closest_sentences(found: Found) -> list[Cited]:
    """Of the best two passages and those that they lead to. A comparison needs all of these at once."""
    routes = [own for own in found.taken[:4] if own.chain[0] in found.taken[:2] or own in found.taken[:2]]
    cited = {own for route in routes for own in (*bridges(route), Cited(route, route.closest_sentence))}
    return sorted(cited, key=lambda own: (found.taken.index(own.route), own.sentence))


def _whole(route: Route) -> list[Cited]:
    return [Cited(route, at) for at in range(len(route.passage.sentences))]


def _readings(found: Found) -> Iterator[_Reading]:
    question, closest = found.query.text, closest_sentences(found)
    if (yes_no := is_yes_no(question)) or _is_choice(question):
        # Both sides must be seen at once, and what decides is often a sentence beside the closest.
        best = found.taken[: 1 if yes_no else 2]
        shown = [*chain.from_iterable(map(_whole, best)), *(own for own in closest if own.route not in best)]
        yield _reading(question, None, shown, yes_no)
        return
    yield _reading(question, None, closest)
    for route in found.taken[:_PASSAGES_READ]:
        yield _reading(
            question, route, [own for own in bridges(route) if own.route is not route] + _whole(route)
        )


def compared(found: Found, reader: Reader) -> Comparison | None:
    """A section is on what its heading names."""
    passages = [
        Passage((own.headings or [own.title])[-1], own.sentences, tuple(sorted({0, route.closest_sentence})))
        for route in found.taken
        for own in [route.passage]
    ]
    return compare(found.query.text, passages, reader.read)


def best_answer(found: Found, reader: Reader) -> Answer:
    if settled := compared(found, reader):
        evidence = [Cited(found.taken[passage], sentence) for passage, sentence in settled.facts]
        confidence = WEIGHTS["comparisons"][settled.rule]
        return Answer(text=settled.answer, evidence=evidence, reason=settled.reason, confidence=confidence)
    answers = [Answer(confidence=0)]
    for more in candidate_answers(found, reader):
        answers = sorted(answers + more, key=lambda own: -own.confidence)
        if answers[0].confidence >= SURE:
            break
    if (best := answers[0]).confidence < WEIGHTS["thresholds"]["answer"]:
        return Answer(confidence=best.confidence)
    # If one passage gives the same answer, the other sentences that were read with it did not cause it.
    # The earliest such passage is cited: a later one may only have echoed the answer from its bridge.
    alone = [own for own in answers if own.text == best.text and not own.features["together"]]
    return replace(min(alone, key=lambda own: own.features["rank"], default=best), confidence=best.confidence)


def candidate_answers(found: Found, reader: Reader) -> Iterator[list[Answer]]:
    """Those of the first readings, then those of the rest."""
    readings = list(_readings(found))
    for group in filter(None, (readings[:_FIRST_READINGS], readings[_FIRST_READINGS:])):
        replies = reader.read([own.prompt for own in group])
        yield [_answer(found, own, reply) for own, reply in zip(group, replies, strict=True) if reply.answer]


def _arrival(source: Cited) -> list[Cited]:
    """The nearest sentence before the answer's that has the rare name which led to their passage."""
    if not (link := source.route.link) or link.edge.kind != "name":
        return []
    return [own for own in _whole(source.route)[: source.sentence + 1] if link.edge.words in own.text][-1:]


def _without_leaning(reply: Reply) -> Reply:
    yes = exp(reply.log_probability) if reply.answer == "yes" else 1 - exp(reply.log_probability)
    yes /= yes + _YES_ODDS * (1 - yes)
    return reply._replace(answer="yes" if yes > 0.5 else "no", log_probability=log(max(yes, 1 - yes)))


def _answer(found: Found, reading: _Reading, reply: Reply) -> Answer:
    source, offset, evidence = None, 0, reading.shown
    if reading.prompt.is_yes_no:
        reply = _without_leaning(reply)
    if reply.span:
        at = max(at for at, (start, _) in enumerate(reading.prompt.sentences) if start <= reply.span[0])
        source, offset = reading.places[at], reply.span[0] - reading.prompt.sentences[at][0]
        if reading.route:
            evidence = list(dict.fromkeys([*bridges(reading.route), *_arrival(source), source]))
    query, route = found.query, source.route if source else found.taken[0]
    words = terms(reply.answer)
    is_choice = _is_choice(query.text)
    is_asked = sum(term in query.weights for term in words) / len(words) if words else 0
    features = {
        "bias": 1,
        "answerable": max(-8, min(8, reply.answerable)) / 4,
        "log_probability": max(-8, reply.log_probability) / 4,
        "together": not reading.route,
        "choice": is_choice,
        "yes_no": not source,
        "rank": log(1 + found.taken.index(route)),
        "linked": bool(route.link),
        "is_bridge": any(own.link and own.link.origin is route for own in found.taken[:3]),
        "relevance": route.relevance,
        "answer_asked": is_asked * (not is_choice),
        "choice_asked": is_asked * is_choice,
        "lacks_number": bool(_ASKS_NUMBER.search(query.text)) and not _NUMBER.search(reply.answer),
        "answer_words": log(len(reply.answer.split())),
    }
    return Answer(
        text=reply.answer,
        evidence=evidence,
        source=source,
        offset=offset,
        confidence=probability("answer", features),
        features=features,
    )


def search_features(found: Found) -> Features:
    """Whether the passages speak of the question at all."""
    query = found.query
    shares = [query.weights.keys() & own.passage.terms for own in found.taken]
    return {
        "bias": 1,
        "best_relevance": max(own.relevance for own in found.taken),
        "words_found": query.share(set().union(*shares[:2])),
        "words_unknown": query.share(term for term, own in query.postings.items() if not len(own[0])),
    }


def probability(scorer: str, features: Features) -> float:
    return 1 / (1 + exp(-weighed(scorer, features)))
