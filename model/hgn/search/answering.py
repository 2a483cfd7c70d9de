"""Read what a search has found: each passage after its bridges, and the closest sentences together."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import exp, log
from typing import NamedTuple

from ....pipeline.index.words import key, terms
from .chain import Found, Route
from .readers import Prompt, Reader, Reply
from .weights import WEIGHTS, Features, weighed

_PASSAGES_READ = 5
_AUXILIARY = re.compile(
    r"(?:^|[.?!:;,] +)(?:is|are|was|were|do|does|did|has|have|had|can|could|will|would|should|must|may)(?:n['’]t)? ",
    re.IGNORECASE,
)
_OPEN = re.compile(
    r"(?:^|[.?!:;,] +|\b(?:me|know) )(?:\w+ )?(?:what|which|who|whom|whose|when|where|why|how)\b|\bwhat\b|\bor\b(?! not)",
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
    confidence: float
    features: Features = field(default_factory=dict)


def is_yes_no(question: str) -> bool:
    return bool(_AUXILIARY.search(question)) and not _OPEN.search(question)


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


def _readings(found: Found) -> Iterator[_Reading]:
    question = found.query.text
    yield _reading(question, None, closest_sentences(found), yes_no := is_yes_no(question))
    for route in () if yes_no else found.taken[:_PASSAGES_READ]:
        whole = [Cited(route, at) for at in range(len(route.passage.sentences))]
        yield _reading(question, route, [own for own in bridges(route) if own.route is not route] + whole)


def best_answer(found: Found, reader: Reader) -> Answer:
    best = next(iter(candidate_answers(found, reader)), Answer(confidence=0))
    return best if best.confidence >= WEIGHTS["thresholds"]["answer"] else Answer(confidence=best.confidence)


def candidate_answers(found: Found, reader: Reader) -> list[Answer]:
    """The likeliest first."""
    readings = list(_readings(found))
    replies = reader.read([own.prompt for own in readings])
    answers = [_answer(found, own, reply, replies) for own, reply in zip(readings, replies, strict=True) if reply.answer]
    return sorted(answers, key=lambda own: -own.confidence)


def _answer(found: Found, reading: _Reading, reply: Reply, replies: Sequence[Reply]) -> Answer:
    source, offset, evidence = None, 0, reading.shown
    if reply.span:
        at = max(at for at, (start, _) in enumerate(reading.prompt.sentences) if start <= reply.span[0])
        source, offset = reading.places[at], reply.span[0] - reading.prompt.sentences[at][0]
        if reading.route:
            evidence = list(dict.fromkeys([*bridges(reading.route), source]))
    query, route = found.query, source.route if source else found.taken[0]
    words = terms(reply.answer)
    shown = [own for own in found.taken if any(cited.route is own for cited in reading.shown)]
    cited = " ".join(f"{own.route.passage.label} {own.text}" for own in evidence)
    is_choice = " or " in query.text
    is_asked = sum(term in query.weights for term in words) / len(words) if words else 0
    features = search_features(found) | {
        "answerable": max(-8, min(8, reply.answerable)) / 4,
        "log_probability": max(-8, reply.log_probability) / 4,
        "together": not reading.route,
        "together_choice": not reading.route and is_choice,
        "yes_no": not source,
        "rank": log(1 + found.taken.index(route)),
        "linked": bool(route.link),
        "is_bridge": any(own.link and own.link.origin is route for own in found.taken[:3]),
        "relevance": route.relevance,
        "words_read": query.share(set().union(*(query.weights.keys() & own.passage.terms for own in shown))),
        "words_cited": query.share(query.found_in(cited)),
        "answer_asked": is_asked * (not is_choice),
        "choice_asked": is_asked * is_choice,
        "answer_words": log(len(reply.answer.split())),
        "agreement": log(sum(key(own.answer) == key(reply.answer) for own in replies)),
    }
    return Answer(text=reply.answer, evidence=evidence, source=source, offset=offset, confidence=probability("answer", features), features=features)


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
