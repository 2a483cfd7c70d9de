"""A question's terms and vector, and the follow-up question that is left once part of it has been found."""

import re
from collections.abc import Iterable
from math import log

import numpy as np

from ..pipeline.annotate.terms import terms
from .identifiers import Lookup, look_up
from .index.lookup import Index
from .rankers import Embedder
from .spelling import corrected

_SPELLED_FROM = 1_000  # a mistyped word is matched to the words of this many nearest passages
_WORD = re.compile(r"\w+(?:['’]s)?")


class Query:
    """A question, with its similarity to each passage and the weight of each of its terms.

    `asked` is the question as it was typed, and `text` is the question after its spelling is corrected.
    `weights` holds each term's idf, scaled to sum to 1.
    """

    def __init__(self, text: str, index: Index, embedder: Embedder) -> None:
        self.text, self.index = text, index
        self.asked, self.lookups = text, list[Lookup]()  # `build_query` may change these
        (self.vector,) = embedder.embed([text])
        self.similarity = index.vectors @ self.vector
        self.postings = {term: index.bm25(term) for term in terms(text)}
        idf = {term: log(1 + len(index) / (len(having) + 0.5)) for term, (having, _) in self.postings.items()}
        total = sum(idf.values())
        self.weights = {term: rarity / total for term, rarity in idf.items()}

    @property
    def absent(self) -> list[str]:
        """The question's identifiers that no document contains."""
        return [lookup.identifier.text for lookup in self.lookups if not lookup.having]

    def is_looked_up_in(self, text: str) -> bool:
        """Whether `text` contains one of the question's identifiers."""
        return any(lookup.identifier.spelling_in(text) for lookup in self.lookups)

    def found_in(self, text: str) -> set[str]:
        """The question's terms that occur in `text`."""
        return self.weights.keys() & terms(text)

    def share(self, found: Iterable[str]) -> float:
        """The share of the question that some of its terms make up, from 0 to 1, weighted by idf."""
        return sum(self.weights[term] for term in sorted(found))

    def bm25(self, without: Iterable[str] = ()) -> np.ndarray:
        """Each passage's BM25 score, scaled so that the best is 1. Terms in `without` are ignored."""
        scores = np.zeros(len(self.index), np.float32)
        for term in sorted(self.postings.keys() - without):
            passages, weights = self.postings[term]
            scores[passages] += weights
        return scores / (scores.max() or 1)


def build_query(question: str, index: Index, embedder: Embedder) -> Query:
    """Look up a question's identifiers, and respell them and any mistyped words as the documents do."""
    query = Query(question, index, embedder)
    nearest = index.best(fused(query.similarity, query.bm25()), _SPELLED_FROM)
    lookups = look_up(question, index, index.passage(nearest[0]))
    text = corrected(question, index, nearest)
    for identifier, having, _ in lookups:
        spelling = identifier.spelling_in(index.texts[having[0]].as_py()) if having else identifier.text
        text = re.sub(rf"\b{re.escape(identifier.text)}\b", " ".join(spelling.split()), text)
    if text != question:
        query = Query(text, index, embedder)
    query.asked, query.lookups = question, lookups
    return query


def fused(similarity: np.ndarray, bm25: np.ndarray) -> np.ndarray:
    return similarity + bm25 / 2


def follow_up(question: str, found: set[str], bridge: str = "") -> str:
    """The question for the next hop: the terms that were `found` are replaced by the `bridge` words.

    After "Heat is by Michael Mann", "Who married Heat's director?" asks "Who married Michael Mann director?".
    """
    replacements = iter([bridge])  # the first found word becomes the bridge, and the others are deleted

    def replace(word: re.Match) -> str:
        word_terms = terms(word[0])
        return next(replacements, "") if word_terms and found.issuperset(word_terms) else word[0]

    rest = _WORD.sub(replace, question)
    return " ".join(f"{next(replacements, '')} {rest}".split())
