"""A question's words, weighed against an index, and what is left to ask once part of it is found."""

import re
from collections.abc import Iterable
from math import log

import numpy as np

from ..pipeline.annotate.terms import terms
from .index.lookup import Index

_WORD = re.compile(r"\w+(?:['’]s)?")


class Query:
    def __init__(self, text: str, index: Index) -> None:
        self.text, self.index = text, index
        self.postings = {term: index.bm25(term) for term in terms(text)}
        idf = {term: log(1 + len(index) / (len(having) + 0.5)) for term, (having, _) in self.postings.items()}
        total = sum(idf.values())
        self.weights = {term: rarity / total for term, rarity in idf.items()}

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
