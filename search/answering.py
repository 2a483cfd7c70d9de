"""From a search to its answer: a quote, under a settled verdict or a few words where the reader is sure."""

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
from .index.tables import written
from .query import Query
from .quoting import CitedSentence
from .system import SearchSystem
from .weights import WEIGHTS, Features, probability

Form = Literal["quote", "short"]

_SURE = 0.7  # the confidence from which a few words are given above their quote
_RUNNERS_UP, _NEAREST = 2, 3  # passages that are shown after an answer, and in place of none


@dataclass(frozen=True, kw_only=True)
class Answer:
    text: str = ""  # none if the documents do not say
    form: Form | None = "quote"  # a run that writes its answers has neither
    evidence: Sequence[CitedSentence] = ()  # in the order of the hops
    runners_up: Sequence[CitedSentence] = ()  # the best sentence of each of the next passages
    source: CitedSentence | None = None  # the sentence that a short answer stands in; a verdict has none
    reason: str = ""  # how a comparison was settled
    of_run: Prediction = field(default_factory=Prediction)  # a run's decision, citations and warning
    confidence: float | None = None  # a GMQS run gives none
    features: Features = field(default_factory=dict)


def best_answer(
    system: SearchSystem, found: SearchResult, form: Form | None = None, threshold: float | None = None
) -> Answer:
    """With no `form`, it is chosen. An answer below the `threshold` of confidence is declined."""
    query = found.query
    if query.absent:
        return Answer(confidence=0)
    is_lookup = any(lookup.is_rare for lookup in query.lookups)
    least = threshold if threshold is not None else 0 if is_lookup else WEIGHTS["thresholds"]["answer"]
    answer = quoted(system, found, comparison := compared(found))
    confidence = WEIGHTS["verdict"]["confidence"]
    if comparison and comparison.is_settled and form != "quote" and confidence >= least:
        verdict, reason = comparison.answer, comparison.reason
        return replace(answer, text=verdict, form="short", reason=reason, confidence=confidence)
    assert answer.confidence is not None
    is_given = answer.confidence >= least
    wants_few_words = form == "short" or (not form and not is_lookup and asks_for_fact(query.text))
    # A reader would pick a side as surely where the text does not say.
    if is_given and wants_few_words and not asks_for_verdict(query.text):
        short = max(short_answers(system, found, answer), key=lambda one: one.confidence or 0, default=None)
        if short and (short.confidence or 0) >= ((threshold or 0) if form else max(_SURE, least)):
            return short
        is_given = not form
    if is_given:
        return answer
    nearest = list(_best_sentences(system, found, found.taken[:_NEAREST]))
    return Answer(runners_up=nearest, confidence=min(answer.confidence, least))


def compared(found: SearchResult) -> Comparison | None:
    if not asks_for_verdict(found.query.text):
        return None
    passages = [
        TitledText([*passage.headings[-1:], passage.title], passage.plain_sentences, focus=())
        for passage in (route.passage for route in found.taken)
    ]
    return compare(found.query.text, passages)


def quoted(system: SearchSystem, found: SearchResult, comparison: Comparison | None = None) -> Answer:
    """For a comparison, each side's passage is quoted."""
    if comparison:
        ranks = [rank for side in comparison.sides for rank in (*(side.bridge or ())[:1], side.passage)]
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
        text="\n\n".join(written([cited.sentence for cited in quote]) for quote in quotes),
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
    """The best first, but passages of one section keep the document's order."""
    sections = [(found.query.index.owners[route.passage.id], route.passage.section) for route in routes]
    firsts = {route: sections.index(section) for route, section in zip(routes, sections, strict=True)}
    return sorted(routes, key=lambda route: (firsts[route], route.passage.id))


def _quote_features(query: Query, routes: list[Route], evidence: list[CitedSentence]) -> Features:
    shares = (query.share(query.found_in(cited.sentence.plain)) for cited in evidence)
    return {
        "bias": 1,
        "relevance": max(route.relevance for route in routes),
        "sentence_words": 1 if routes[0].is_looked_up else max(shares),
        "reaches_document": any(route.link and query.index.is_lead(route.passage.id) for route in routes),
        "length": log(len(query.text)) - 4,  # the cross-encoder reads only the start of a long question
    }


def short_answers(system: SearchSystem, found: SearchResult, quote: Answer) -> list[Answer]:
    """The reader is given the quote and nothing else."""
    replies = list(reading.read(system, found.query.text, quote.evidence))
    # Readings that differ cannot both be right, so their chances may not sum to more than 1.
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
