"""From the passages found to a quote: an unbroken run of sentences from each passage that the answer needs.

Each sentence near such a passage gets a probability of belonging to the answer. The run with the best
expected overlap is quoted. It starts and ends only where the document's structure lets it.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from math import log
from typing import NamedTuple

import numpy as np

from ..model.questions import asks_for_fact, offers_choice
from .chain import ChainSearch, Route, SearchResult
from .index.tables import Passage, Sentence, word_count
from .weights import Features, probability

QUOTE_WORDS = 120  # in all, unless one list or listing is longer
# How likely a further passage must be, to be quoted. It takes words from the first, which a fact can spare.
_LIKELY, _LIKELY_FOR_FACT = 0.55, 0.35
_REFERENCE_WEIGHT = 0.5  # of the expected answer's length in a run's F1; more gives longer quotes
_TIED_WORDS = 250  # a longer list is quoted in part
_REACH = 2  # passages of the same section, on each side of one that was found
_RANKED_SENTENCES = 8  # of a passage and its neighbours, that the cross-encoder scores
_LABEL_WORDS = 6  # in a line of capitals that is plain text's way to a heading
_KINDS_OF_HEADING = ("Solution, answer and how to fix it", "Symptom, question and description of the problem")


class CitedSentence(NamedTuple):
    route: Route
    passage: Passage  # the route's, or a neighbour
    position: int
    score: float = 1  # how likely it is to belong to the answer

    @property
    def sentence(self) -> Sentence:
        return self.passage.sentences[self.position]

    @property
    def place(self) -> tuple[int, int]:
        return self.passage.id, self.position


class Candidates(NamedTuple):
    """The sentences around one passage, in order."""

    cited: list[CitedSentence]
    features: list[Features]


def passage_features(found: SearchResult, route: Route) -> Features:
    """Those by which a passage is judged to be needed, beside the ones before it."""
    rank, first = found.taken.index(route), found.taken[0]
    if not rank:
        return {"first": 1, "first_relevance": route.relevance, "first_words": route.features["new_words"]}
    is_linked = bool(route.link)
    return {
        "later": 1,
        "rank": log(rank),
        "score": route.score / 10,
        "relevance": route.relevance,
        "behind": first.relevance - route.relevance,
        "new_words": route.features["new_words"],
        "adds_words": route.features["new_words"] > 0,
        "first_suffices": 3 * max(0, first.relevance - 0.4),
        "first_named": bool(first.features["title_asked"]),
        "opens_document": is_linked and found.query.index.is_lead(route.passage.id),
        "words_left": 1 - first.features["new_words"],
        "linked": is_linked,
        "linked_score": is_linked * route.score / 10,
        "named": bool(route.features.get("named")),
        "title_asked": route.features["title_asked"],
        "same_document": found.query.index.owners[route.passage.id]
        == found.query.index.owners[first.passage.id],
        "neighbour": is_neighbour(found, route),
        "asks_for_fact": asks_for_fact(found.query.text),
        "offers_choice": offers_choice(found.query.text),
        "question_terms": log(1 + len(found.query.weights)),
    }


def needed_routes(found: SearchResult) -> list[Route]:
    """The best passage, any other that probably holds part of the answer, and those that led to them."""
    least = _LIKELY_FOR_FACT if asks_for_fact(found.query.text) else _LIKELY
    first, *others = found.taken
    if found.query.weights.keys() <= set(first.passage.terms):  # no part of the question is left for another
        return [first]
    needed = [
        route
        for route in others
        if not is_neighbour(found, route) and probability("passage", passage_features(found, route)) >= least
    ]
    return list(dict.fromkeys(hop for route in (first, *needed) for hop in route.chain))


def is_neighbour(found: SearchResult, route: Route) -> bool:
    """Whether it stands so near the best passage that one run can reach both."""
    one, other, owners = route.passage, found.taken[0].passage, found.query.index.owners
    return abs(one.id - other.id) <= _REACH and (owners[one.id], one.section) == (
        owners[other.id],
        other.section,
    )


def bridges(route: Route) -> list[CitedSentence]:
    """The sentences whose words led to a passage, in order."""
    cited = []
    for hop in route.chain:
        if link := hop.link:
            cited.append(CitedSentence(link.origin, link.origin.passage, link.sentence))
            if link.is_backward:
                cited.append(CitedSentence(hop, hop.passage, link.edge.sentence))
    return list({sentence.place: sentence for sentence in cited}.values())


def candidates(search: ChainSearch, found: SearchResult, route: Route, routes: Sequence[Route]) -> Candidates:
    """`routes` are all that will be quoted."""
    query = found.query
    passages = _neighbourhood(search, route, _REACH if len(routes) == 1 else 0)
    cited = [
        CitedSentence(route, passage, position)
        for passage in passages
        for position in range(len(passage.sentences))
    ]
    texts = [text for passage in passages for text in passage.plain_sentences]
    is_inside = np.array([sentence.passage is route.passage for sentence in cited])

    shares = np.array([query.share(query.found_in(text)) for text in texts])
    similarities = search.embedder.embed(texts) @ found.vector
    ranked = np.argsort(-(shares + similarities + is_inside), kind="stable")[:_RANKED_SENTENCES]
    logits = search.cross_encoder.score([(route.question, texts[position]) for position in ranked]) / 10
    relevances = np.full(len(texts), logits.min() if len(ranked) < len(texts) else 0.0)
    relevances[ranked] = logits
    behind, best = relevances - logits.max(), int(ranked[np.argmax(logits + similarities[ranked] / 2)])
    headings = _solving(search, texts)
    is_fact, is_story = asks_for_fact(query.text), log(1 + len(query.weights) / 10)

    features = []
    for position, (sentence, text) in enumerate(zip(cited, texts, strict=True)):
        features.append(
            {
                "bias": 1,
                "relevance": relevances[position],
                "behind": behind[position],
                "is_best": position == best,
                "after_best": log(1 + max(position - best, 0)),
                "before_best": log(1 + max(best - position, 0)),
                "inside": is_inside[position],
                "opens": position == 0,
                "sentences": log(len(texts)),
                "solving_behind": headings[position] - headings.max(),
                "is_label": _is_label(text),
                "is_question": text.endswith("?"),
                "is_listed": sentence.sentence.kind in ("step", "item", "code"),
                "fact": is_fact,
                "fact_best": is_fact and position == best,
                "story": is_story,
                "story_after": is_story * (position > best),
                "story_inside": is_story * is_inside[position],
            }
        )
    return Candidates(cited, features)


def best_runs(parts: Sequence[Candidates], required: Sequence[tuple[int, int]]) -> list[list[CitedSentence]]:
    """One for each part. `required` are the places of sentences, such as bridges, that they must hold."""
    runs, left = [], QUOTE_WORDS
    for number, part in enumerate(parts):
        runs.append(_best_run(part, left // (len(parts) - number), required))
        left -= sum(word_count(cited.sentence.text) for cited in runs[-1])
    return runs


def _best_run(
    around: Candidates, most_words: int, required: Sequence[tuple[int, int]]
) -> list[CitedSentence]:
    scores = np.array([probability("sentence", features) for features in around.features])
    words = np.array([word_count(cited.sentence.text) for cited in around.cited])
    lengths, gains = (np.array([0, *accumulate(values)]) for values in (words, scores * words))
    held = [position for position, cited in enumerate(around.cited) if cited.place in required]
    cuts = list(_cuts([cited.sentence for cited in around.cited], lengths))
    runs = [
        (start, end)
        for number, start in enumerate(cuts)
        for end in cuts[number + 1 :]
        if not held or start <= held[0] <= held[-1] < end
    ]
    next_cuts = dict(pairwise(cuts))
    fitting = [
        (start, end)
        for start, end in runs
        if lengths[end] - lengths[start] <= most_words or (end == next_cuts[start])
    ]
    shortest = min(runs, key=lambda run: run[1] - run[0])

    def expected_f1(run: tuple[int, int]) -> float:
        start, end = run
        return (gains[end] - gains[start]) / (lengths[end] - lengths[start] + _REFERENCE_WEIGHT * gains[-1])

    start, end = max(fitting or [shortest], key=expected_f1)
    return [around.cited[position]._replace(score=float(scores[position])) for position in range(start, end)]


def _neighbourhood(search: ChainSearch, route: Route, reach: int) -> list[Passage]:
    index, middle = search.index, route.passage
    ids = range(max(middle.id - reach, 0), min(middle.id + reach + 1, len(index)))
    passages = (
        middle if id == middle.id else index.passage(id)
        for id in ids
        if index.owners[id] == index.owners[middle.id]
    )
    return [passage for passage in passages if passage.section == middle.section]


def _cuts(sentences: list[Sentence], lengths: np.ndarray) -> Iterator[int]:
    """Where a quote may start or end."""
    untied = [position for position, sentence in enumerate(sentences) if not position or not sentence.is_tied]
    for start, end in pairwise([*untied, len(sentences)]):
        yield start
        if lengths[end] - lengths[start] > _TIED_WORDS:
            # Between its items, or between the pieces of a long listing, but never before a listing.
            yield from (
                position
                for position in range(start + 1, end)
                if (sentences[position].kind == "code") == bool(sentences[position].number)
            )
    yield len(sentences)


def _is_label(text: str) -> bool:
    return text.isupper() and len(text.split()) <= _LABEL_WORDS and not any(map(str.isdigit, text))


def _solving(search: ChainSearch, texts: list[str]) -> np.ndarray:
    """For each sentence: how much more its heading is like "Solution" than like "Symptom"."""
    labels = list(accumulate(texts, lambda label, text: text if _is_label(text) else label, initial=""))[1:]
    if not (distinct := sorted(set(labels) - {""})):
        return np.zeros(len(texts))
    solution, problem, *vectors = search.embedder.embed([*_KINDS_OF_HEADING, *distinct])
    leanings = dict(zip(distinct, np.array(vectors) @ (solution - problem), strict=True))
    return np.array([leanings.get(label, 0) for label in labels])
