"""From a search to its answer: a settled verdict, a few words where the reader is sure, or else a quote."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import log
from typing import Literal

import numpy as np

from ..model.comparison.claims import TitledText
from ..model.comparison.verdicts import Comparison, compare
from ..model.prediction import Prediction
from ..model.questions import asks_for_fact, asks_for_verdict
from . import quoting, reading
from .chain import ChainSearch, SearchResult
from .index.tables import written
from .quoting import CitedSentence
from .system import SearchSystem
from .weights import WEIGHTS, Features, probability

Form = Literal["quote", "short"]

_SURE = 0.6  # the confidence from which a few words are given in place of their quote


@dataclass(frozen=True, kw_only=True)
class Answer:
    text: str = ""  # none if the documents do not say
    form: Form | None = "quote"  # a run that writes its answers has neither
    evidence: Sequence[CitedSentence] = ()  # in the order of the hops
    source: CitedSentence | None = None  # the sentence that a short answer stands in; a verdict has none
    reason: str = ""  # how a comparison was settled
    of_run: Prediction = field(
        default_factory=Prediction
    )  # what a run adds: its decision, citations and warning
    confidence: float | None = None  # a GMQS run gives none
    features: Features = field(default_factory=dict)


def best_answer(
    system: SearchSystem,
    search: ChainSearch,
    found: SearchResult,
    form: Form | None = None,
    threshold: float | None = None,
) -> Answer:
    """With no `form`, it is chosen. An answer below the `threshold` of confidence is declined."""
    least = WEIGHTS["thresholds"]["answer"] if threshold is None else threshold
    question, comparison = found.query.text, compared(found)
    if comparison and comparison.is_settled and form != "quote" and WEIGHTS["verdict"]["confidence"] >= least:
        evidence = [
            CitedSentence(found.taken[rank], found.taken[rank].passage, sentence)
            for rank, sentence in comparison.facts
        ]
        confidence = WEIGHTS["verdict"]["confidence"]
        return Answer(
            text=comparison.answer,
            form="short",
            evidence=evidence,
            reason=comparison.reason,
            confidence=confidence,
        )
    answer = quoted(search, found, comparison)
    assert answer.confidence is not None
    is_given = answer.confidence >= least
    # A reader would pick a side as surely where the text does not say.
    if (
        is_given
        and not asks_for_verdict(question)
        and (form == "short" or (not form and asks_for_fact(question)))
    ):
        short = max(
            short_answers(system, found, answer), key=lambda short: short.confidence or 0, default=None
        )
        sure = (threshold or 0) if form else max(_SURE, least)
        if short and (short.confidence or 0) >= sure:
            return short
        is_given = not form
    return answer if is_given else Answer(confidence=min(answer.confidence, least))


def compared(found: SearchResult) -> Comparison | None:
    if not asks_for_verdict(found.query.text):
        return None
    passages = [
        TitledText([*passage.headings[-1:], passage.title], passage.plain_sentences, focus=())
        for passage in (route.passage for route in found.taken)
    ]
    return compare(found.query.text, passages)


def quoted(search: ChainSearch, found: SearchResult, comparison: Comparison | None = None) -> Answer:
    """For a comparison, each side's sentences are quoted."""
    if comparison:
        ranks = [rank for side in comparison.sides for rank in (*(side.bridge or ())[:1], side.passage)]
        routes = [found.taken[rank] for rank in dict.fromkeys(ranks)]
        required = [(found.taken[rank].passage.id, sentence) for rank, sentence in comparison.facts]
    else:
        routes = quoting.needed_routes(found)
        required = [bridge.place for route in routes for bridge in quoting.bridges(route)]
    parts = [quoting.candidates(search, found, route, routes) for route in routes]
    runs = quoting.best_runs(parts, required)
    # Parts of one document keep its order.
    documents = [search.index.owners[run[0].passage.id] for run in runs]
    ordered = sorted(
        zip(documents, runs, strict=True), key=lambda pair: (documents.index(pair[0]), pair[1][0].place)
    )
    features = _quote_features(found, parts, runs)
    return Answer(
        text="\n\n".join(written([cited.sentence for cited in run]) for _, run in ordered),
        evidence=[cited for _, run in ordered for cited in run],
        confidence=probability("quote", features),
        features=features,
    )


def _quote_features(
    found: SearchResult, parts: list[quoting.Candidates], runs: list[list[CitedSentence]]
) -> Features:
    query, first = found.query, found.taken[0]
    evidence = [cited for run in runs for cited in run]
    in_quote = query.found_in(" ".join(f"{cited.passage.label} {cited.sentence.plain}" for cited in evidence))
    best_sentences = [max(features["relevance"] for features in part.features) for part in parts]
    return {
        "bias": 1,
        "relevance": first.relevance,
        "last_relevance": runs[-1][0].route.relevance,
        "sentence_relevance": max(best_sentences),
        "weakest_part": min(best_sentences),
        "similarity": first.features["similarity"],
        "words_quoted": query.share(in_quote),
        "next_needed": max(
            (
                probability("passage", quoting.passage_features(found, route))
                for route in found.taken[1:]
                if not any(run[0].route is route for run in runs)
            ),
            default=0,
        ),
        "question_terms": log(1 + len(query.weights)) - 2,
        "lacks_number": reading.lacks_number(
            query.text, " ".join(cited.sentence.plain for cited in evidence)
        ),
    }


def short_answers(system: SearchSystem, found: SearchResult, quote: Answer) -> list[Answer]:
    """The reader is given the quote and nothing else."""
    odds = np.clip(quote.confidence or 0, 0.01, 0.99)
    answers = []
    for text, source, features in reading.read(system, found.query, quote.evidence):
        features |= {"quote": log(odds / (1 - odds)) / 2}
        cited = {sentence.place: sentence for sentence in (*quoting.bridges(source.route), source)}
        answers.append(
            Answer(
                text=text,
                form="short",
                evidence=list(cited.values()),
                source=source,
                confidence=probability("short", features),
                features=features,
            )
        )
    return answers
