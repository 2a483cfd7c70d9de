"""Sentence labels for GMQS eq. 35: the greedy choice that maximises ROUGE-1 plus ROUGE-2 F1.

The scores equal rouge-score's for the chosen sentences joined in document order, but each greedy step scores
all the candidates at once.
"""

from collections import Counter
from collections.abc import Hashable
from itertools import pairwise

import numpy as np

from .stems import stems

MAX_CHOSEN = 5
_NO_MATCH = 0  # a shared column for all the n-grams that are not in the reference


def find_oracles(sentences: list[str], answer: list[str]) -> list[list[int]]:
    """The oracle sentences of the whole document, and then of ever shorter prefixes of it.

    The trainer may truncate a document. The oracle stays the same until the truncation removes its last
    sentence, so these few lists cover every length: the right one is the first that fits.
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
        in_reference: Counter[Hashable] = Counter([*reference, *pairwise(reference)])
        columns: dict[Hashable, int] = {None: _NO_MATCH}
        found = []  # for each sentence, the columns of its n-grams that are in the reference
        for words in sentences:
            shared = [gram for gram in (*words, *pairwise(words)) if gram in in_reference]
            found.append([columns.setdefault(gram, len(columns)) for gram in shared])
        self.boundaries = _boundary_bigrams(sentences, reference, columns)
        self.counts = np.array(
            [np.bincount(hits or [_NO_MATCH], minlength=len(columns)) for hits in found], float
        )
        self.reference_counts = np.array([in_reference[gram] for gram in columns], float)
        # [column, 2], one-hot: whether a column is a unigram or a bigram.
        self.orders = np.eye(2)[[int(isinstance(gram, tuple)) for gram in columns]]
        self.lengths = np.array([[len(words)] for words in sentences])
        self.wordless = self.lengths[:, 0] == 0
        self.reference_sizes = np.array([len(reference), len(reference) - 1])  # unigrams and bigrams

    def choose(self, cap: int) -> list[int]:
        """The greedy choice among the first `cap` sentences, in the order chosen."""
        chosen: list[int] = []
        candidates = np.arange(cap)
        before, after = np.full(cap, -1), np.full(cap, -1)  # the nearest chosen sentence on each side
        chosen_counts, best = 0, 0.0
        # F1's denominators: the n-grams of the reference and the summary. n words have n - 1 bigrams.
        sizes = self.reference_sizes - [0, 1]
        while len(chosen) < min(MAX_CHOSEN, cap):
            counts = chosen_counts + self.counts[:cap]
            if chosen:  # inserting a sentence adds a bigram on each side, and breaks the one that was there
                counts[candidates, self.boundaries[before, candidates]] += 1
                counts[candidates, self.boundaries[candidates, after]] += 1
                counts[candidates, self.boundaries[before, after]] -= 1
            hits = np.minimum(counts, self.reference_counts) @ self.orders
            # Rounded, so that equal scores tie however they were reached, and the first sentence wins.
            scores = (2 * hits / np.maximum(sizes + self.lengths[:cap], 1)).sum(axis=1).round(9)
            scores[chosen] = scores[self.wordless[:cap]] = 0
            pick = int(scores.argmax())
            if scores[pick] <= best:
                break
            chosen.append(pick)
            chosen_counts, sizes, best = counts[pick], sizes + self.lengths[pick], scores[pick]
            between = slice(before[pick] + 1, cap if after[pick] < 0 else after[pick])
            after[between.start : pick] = pick
            before[pick : between.stop] = pick
        return chosen


def _boundary_bigrams(
    sentences: list[list[str]], reference: list[str], columns: dict[Hashable, int]
) -> np.ndarray:
    """[i, j] is the column of the bigram that spans the end of sentence i and the start of sentence j.

    Index -1 stands for no sentence. Bigrams that have no column yet are added to `columns`.
    """
    ending: dict[str, list[int]] = {}
    starting: dict[str, list[int]] = {}
    for index, words in enumerate(sentences):
        if words:
            ending.setdefault(words[-1], []).append(index)
            starting.setdefault(words[0], []).append(index)
    boundaries = np.full((len(sentences) + 1, len(sentences) + 1), _NO_MATCH, np.int32)
    for last, first in pairwise(reference):
        if last in ending and first in starting:
            column = columns.setdefault((last, first), len(columns))
            boundaries[np.ix_(ending[last], starting[first])] = column
    return boundaries
