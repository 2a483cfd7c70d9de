"""A question, weighed against an index, and what is left to ask once part of it is found."""

import re
from collections.abc import Iterable
from math import log

import numpy as np

from ..pipeline.annotate.terms import terms
from .identifiers import Lookup, look_up
from .index.lookup import Index
from .rankers import Embedder
from .spelling import corrected

_SPELLED_FROM = 1_000  # passages, whose words a mistyped one is matched to
_WORD = re.compile(r"\w+(?:['’]s)?")


class Query:
    def __init__(self, text: str, index: Index, embedder: Embedder) -> None:
        self.text, self.index = text, index
        self.asked, self.lookups = text, list[Lookup]()  # `understand` may change these
        (self.vector,) = embedder.embed([text])
        self.similarity = index.vectors @ self.vector
        self.postings = {term: index.bm25(term) for term in terms(text)}
        idf = {term: log(1 + len(index) / (len(having) + 0.5)) for term, (having, _) in self.postings.items()}
        total = sum(idf.values())
        self.weights = {term: rarity / total for term, rarity in idf.items()}

    @property
    def absent(self) -> list[str]:
        """Its identifiers that no document has."""
        return [lookup.identifier.text for lookup in self.lookups if not lookup.having]

    def is_looked_up_in(self, text: str) -> bool:
        return any(lookup.identifier.spelling_in(text) for lookup in self.lookups)

    def found_in(self, text: str) -> set[str]:
        return self.weights.keys() & terms(text)

    def share(self, found: Iterable[str]) -> float:
        """Of the question, from 0 to 1. Rare words count for more."""
        return sum(self.weights[term] for term in sorted(found))

    def bm25(self, without: Iterable[str] = ()) -> np.ndarray:
        """A score for each passage, with 1 for the best."""
        scores = np.zeros(len(self.index), np.float32)
        for term in sorted(self.postings.keys() - without):
            passages, weights = self.postings[term]
            scores[passages] += weights
        return scores / (scores.max() or 1)


def understand(question: str, index: Index, embedder: Embedder) -> Query:
    """With its identifiers looked up, and with those and its mistyped words spelled as the documents do."""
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
    """The words that were found give way to the words that they led to.

    After "Heat is by Michael Mann", "Who married Heat's director?" asks "Who married Michael Mann director?".
    """
    replacements = iter([bridge])

    def replace(word: re.Match) -> str:
        word_terms = terms(word[0])
        return next(replacements, "") if word_terms and found.issuperset(word_terms) else word[0]

    rest = _WORD.sub(replace, question)
    return " ".join(f"{next(replacements, '')} {rest}".split())
