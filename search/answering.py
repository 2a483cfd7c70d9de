"""Turns a search's passages into an answer: a quote, and where possible a short answer or a verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from math import log
from typing import Literal

from ..model.comparison.claims import TitledText
from ..model.comparison.verdicts import Comparison, compare
from ..model.prediction import Prediction
from ..model.questions import asks_for_fact, asks_for_verdict
from . import quoting, reading
from .chain import Route, SearchResult
from .choosing import needed_routes
from .index.tables import join_sentences
from .query import Query
from .quoting import CitedSentence
from .system import SearchSystem
from .weights import WEIGHTS, Features, probability

Form = Literal["quote", "short"]

_SHORT_CONFIDENCE = 0.7  # the least confidence at which a short answer is given unasked
_RUNNERS_UP = 2  # passages shown after an answer
_NEAREST = 3  # passages shown when the question is declined


@dataclass(frozen=True, kw_only=True)
class Answer:
    text: str = ""  # empty if the question is declined
    form: Form | None = "quote"  # None for an answer that a trained run generated
    evidence: Sequence[CitedSentence] = ()  # in the order of the hops
    runners_up: Sequence[CitedSentence] = ()  # the best sentence of each of the next passages
    source: CitedSentence | None = None  # the sentence that contains a short answer; None for a verdict
    reason: str = ""  # how a comparison was settled
    of_run: Prediction = field(default_factory=Prediction)  # fields passed on from a trained run
    confidence: float | None = None  # a GMQS run gives none
    features: Features = field(default_factory=dict)


def best_answer(
    system: SearchSystem, found: SearchResult, form: Form | None = None, threshold: float | None = None
) -> Answer:
    """Answer with a verdict, a short answer or a quote, or decline if the confidence is below `threshold`.

    With no `form`, the question and the reader's confidence decide it. With no `threshold`, the fitted one
    is used, except that a question with a rare identifier that was found is never declined.
    """
    query = found.query
    if query.absent:
        return Answer(confidence=0)
    is_lookup = any(lookup.is_rare for lookup in query.lookups)
    if threshold is not None:
        min_confidence = threshold
    else:
        min_confidence = 0 if is_lookup else WEIGHTS["thresholds"]["answer"]
    comparison = find_comparison(found)
    answer = quote_answer(system, found, comparison)
    confidence = WEIGHTS["verdict"]["confidence"]
    if comparison and comparison.is_settled and form != "quote" and confidence >= min_confidence:
        verdict, reason = comparison.answer, comparison.reason
        return replace(answer, text=verdict, form="short", reason=reason, confidence=confidence)
    assert answer.confidence is not None
    gives_quote = answer.confidence >= min_confidence
    wants_short = form == "short" or (not form and not is_lookup and asks_for_fact(query.text))
    # The reader is not asked for verdicts: it picks a side confidently even where the text does not say.
    if gives_quote and wants_short and not asks_for_verdict(query.text):
        short = max(short_answers(system, found, answer), key=lambda one: one.confidence or 0, default=None)
        min_short = (threshold or 0) if form == "short" else max(_SHORT_CONFIDENCE, min_confidence)
        if short and (short.confidence or 0) >= min_short:
            return short
        gives_quote = form != "short"
    if gives_quote:
        return answer
    nearest = list(_best_sentences(system, found, found.taken[:_NEAREST]))
    return Answer(runners_up=nearest, confidence=min(answer.confidence, min_confidence))


def find_comparison(found: SearchResult) -> Comparison | None:
    """Try to settle a yes-or-no or either-or question from the passages. None for other questions."""
    if not asks_for_verdict(found.query.text):
        return None
    passages = [
        TitledText([*passage.headings[-1:], passage.title], passage.plain_sentences, focus=())
        for passage in (route.passage for route in found.taken)
    ]
    return compare(found.query.text, passages)


def quote_answer(system: SearchSystem, found: SearchResult, comparison: Comparison | None = None) -> Answer:
    """Quote the passages that the answer needs, or for a comparison the passages of each side."""
    if comparison:
        ranks = []
        for side in comparison.sides:
            if side.bridge:
                ranks.append(side.bridge[0])
            ranks.append(side.passage)
        routes = [found.taken[rank] for rank in dict.fromkeys(ranks)]
        required = [(found.taken[rank].passage.id, sentence) for rank, sentence in comparison.facts]
    else:
        routes = needed_routes(found)
        required = [bridge.place for route in routes for bridge in quoting.bridges(route)]
    quotes, passages = [], {route.passage.id for route in routes}
    for route in _in_reading_order(found, routes):
        quotes.append(quoting.quote(system.cross_encoder, found.query, route, passages, required))
        passages.update(cited.passage.id for cited in quotes[-1])
    evidence = [cited for quote in quotes for cited in quote]
    shown = {cited.place for cited in evidence}
    others = _best_sentences(system, found, [route for route in found.taken if route not in routes])
    features = _quote_features(found.query, routes, evidence)
    return Answer(
        text="\n\n".join(join_sentences([cited.sentence for cited in quote]) for quote in quotes),
        evidence=evidence,
        runners_up=list(islice((cited for cited in others if cited.place not in shown), _RUNNERS_UP)),
        confidence=probability("quote", features),
        features=features,
    )


def _best_sentences(
    system: SearchSystem, found: SearchResult, routes: list[Route]
) -> Iterator[CitedSentence]:
    return (quoting.best_sentence(system.cross_encoder, found.query, route) for route in routes)


def _in_reading_order(found: SearchResult, routes: list[Route]) -> list[Route]:
    """Order routes best first, except that passages of one section keep the document's order."""
    sections = [(found.query.index.document_ids[route.passage.id], route.passage.section) for route in routes]
    firsts = {route: sections.index(section) for route, section in zip(routes, sections, strict=True)}
    return sorted(routes, key=lambda route: (firsts[route], route.passage.id))


def _quote_features(query: Query, routes: list[Route], evidence: list[CitedSentence]) -> Features:
    """The features from which a quote's confidence is computed."""
    shares = (query.share(query.found_in(cited.sentence.plain)) for cited in evidence)
    return {
        "bias": 1,
        "relevance": max(route.relevance for route in routes),
        "sentence_words": 1 if routes[0].is_looked_up else max(shares),
        "reaches_document": any(route.link and query.index.is_lead(route.passage.id) for route in routes),
        "length": log(len(query.text)) - 4,  # the cross-encoder reads only the start of a long question
    }


def short_answers(system: SearchSystem, found: SearchResult, quote: Answer) -> list[Answer]:
    """The reader's candidate answers, each with its confidence. It reads only the quote."""
    replies = list(reading.read(system, found.query.text, quote.evidence))
    # Answers that differ cannot both be right, so their probabilities are scaled to sum to at most 1.
    total = max(1, sum(probability("short", features) for *_, features in replies if not features["agreed"]))
    return [
        replace(
            quote,
            text=text,
            form="short",
            evidence=[
                cited._replace(is_marked=cited is source) if cited.route is source.route else cited
                for cited in quote.evidence
            ],
            source=source,
            confidence=probability("short", features) / total,
            features=features,
        )
        for text, source, features in replies
    ]
