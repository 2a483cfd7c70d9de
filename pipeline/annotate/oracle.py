"""Sentence labels for eq. 35: the greedy choice that maximises ROUGE-1 plus ROUGE-2 F1.

The scores are rouge-score's for the chosen sentences in the document's order, but a step scores every
candidate at once.
"""

from collections import Counter
from collections.abc import Hashable
from itertools import pairwise

import numpy as np

from .stems import stems

MAX_CHOSEN = 5
_UNWANTED = 0  # the column of every n-gram that the reference lacks


def find_oracles(sentences: list[str], answer: list[str]) -> list[list[int]]:
    """The oracle of the whole document, then of ever shorter beginnings of it.

    A choice stays the same until a cap cuts off its last sentence. So these few lists hold the exact
    oracle for every cap: it is the first list that fits.
    """
    overlap = _NGramOverlap([stems(sentence) for sentence in sentences], stems(" ".join(answer)))
    oracles = []
    cap = len(sentences)
    while chosen := overlap.choose(cap):
        oracles.append(chosen)
        cap = max(chosen)
    return oracles


class _NGramOverlap:
    """Counts of the n-grams that a document shares with its reference, one column for each."""

    def __init__(self, sentences: list[list[str]], reference: list[str]) -> None:
        wanted: Counter[Hashable] = Counter([*reference, *pairwise(reference)])
        columns: dict[Hashable, int] = {None: _UNWANTED}
        found = [
            [columns.setdefault(gram, len(columns)) for gram in (*words, *pairwise(words)) if gram in wanted]
            for words in sentences
        ]
        self.joins = _joins(sentences, reference, columns)
        self.counts = np.array(
            [np.bincount(hits or [_UNWANTED], minlength=len(columns)) for hits in found], float
        )
        self.wanted = np.array([wanted[gram] for gram in columns], float)
        self.orders = np.eye(2)[[int(isinstance(gram, tuple)) for gram in columns]]  # [column, 2]
        self.lengths = np.array([[len(words)] for words in sentences])
        self.wordless = self.lengths[:, 0] == 0
        self.reference_sizes = np.array([len(reference), len(reference) - 1])

    def choose(self, cap: int) -> list[int]:
        chosen: list[int] = []
        candidates = np.arange(cap)
        before, after = np.full(cap, -1), np.full(cap, -1)  # each candidate's chosen neighbours
        held, sizes, best = 0, self.reference_sizes - [0, 1], 0.0
        while len(chosen) < min(MAX_CHOSEN, cap):
            counts = held + self.counts[:cap]
            if chosen:  # a candidate joins each of its neighbours, and parts them from each other
                counts[candidates, self.joins[before, candidates]] += 1
                counts[candidates, self.joins[candidates, after]] += 1
                counts[candidates, self.joins[before, after]] -= 1
            hits = np.minimum(counts, self.wanted) @ self.orders
            # Rounded, so that equal scores tie however they were reached, and the first sentence wins.
            scores = (2 * hits / np.maximum(sizes + self.lengths[:cap], 1)).sum(axis=1).round(9)
            scores[chosen] = scores[self.wordless[:cap]] = 0
            pick = int(scores.argmax())
            if scores[pick] <= best:
                break
            chosen.append(pick)
            held, sizes, best = counts[pick], sizes + self.lengths[pick], scores[pick]
            between = slice(before[pick] + 1, cap if after[pick] < 0 else after[pick])
            after[between.start : pick], before[pick : between.stop] = pick, pick
        return chosen


def _joins(sentences: list[list[str]], reference: list[str], columns: dict[Hashable, int]) -> np.ndarray:
    """The column of the bigram that ends one sentence and starts another. Index -1 is no sentence."""
    ending: dict[str, list[int]] = {}
    starting: dict[str, list[int]] = {}
    for index, words in enumerate(sentences):
        if words:
            ending.setdefault(words[-1], []).append(index)
            starting.setdefault(words[0], []).append(index)
    joins = np.full((len(sentences) + 1, len(sentences) + 1), _UNWANTED, np.int32)
    for last, first in pairwise(reference):
        if last in ending and first in starting:
            joins[np.ix_(ending[last], starting[first])] = columns.setdefault((last, first), len(columns))
    return joins
