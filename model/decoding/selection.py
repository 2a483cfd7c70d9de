"""Chooses an extractive answer's sentences, from the extractor's probabilities or from the n-gram head.

Shapes: n sentence, w document word, 2 a word and a pair.
"""

import math
from collections.abc import Iterable

import numpy as np

from ..gmqs.features import EncodedExample
from ..gmqs.ngrams import occurrences

# Both were chosen on WikiHow's dev split.
PAIR_WEIGHT = 3  # of a word pair against a word, since ROUGE-2 is about a third of ROUGE-1
_BREVITY = 0.75  # scales the predicted length; it shortens answers by a seventh at no cost in ROUGE

_ROUND_UP_FROM = 0.25  # the expected number of sentences is rounded up if its fraction is over this


def select_likeliest(probabilities: np.ndarray, fewest: int = 1) -> list[int]:
    """The likeliest sentences, as many as the probabilities add up to, and at least `fewest`."""
    count = max(fewest, math.ceil(probabilities.sum() - _ROUND_UP_FROM))
    return (-probabilities).argsort(kind="stable")[:count].tolist()


def select_by_paragraph(probabilities: np.ndarray, paragraphs: Iterable[list[int]], most: int) -> list[int]:
    """The best sentence of each paragraph whose probabilities add up to over a half, the likeliest first.

    At least one paragraph is taken, and at most `most`.
    """
    ranked = sorted(paragraphs, key=lambda sentences: -probabilities[sentences].sum())
    picked = [sentences for sentences in ranked[:most] if probabilities[sentences].sum() > 0.5] or ranked[:1]
    return [sentences[probabilities[sentences].argmax()] for sentences in picked]


def select_facts(probabilities: np.ndarray) -> list[int]:
    """The likeliest sentences, as many as give the highest expected F1."""
    ranked = (-probabilities).argsort(kind="stable")
    expected = probabilities[ranked].cumsum() / (np.arange(len(ranked)) + 1 + probabilities.sum())
    return ranked[: expected.argmax() + 1].tolist()


def select_by_ngrams(
    example: EncodedExample, log_odds: np.ndarray, falls: np.ndarray, answer_length: float
) -> list[int]:
    """Adds sentences greedily, while a weighted sum of their expected ROUGE-1 and ROUGE-2 F1 rises.

    `log_odds`, `falls` and `answer_length` are the n-gram head's predictions (`NGramOdds`).
    """
    gains = _Gains(example, log_odds, falls)
    # F1 is in proportion to the matches, over the words of the reference and the chosen sentences together.
    hits, size, best = 0.0, _BREVITY * answer_length, -1.0
    chosen: list[int] = []
    while len(chosen) < len(gains.sizes):
        added = gains.now()
        scores = (hits + added) / (size + gains.sizes)
        scores[chosen] = -1
        pick = int(scores.argmax())
        if scores[pick] <= best:
            break
        chosen.append(pick)
        hits, size, best = hits + added[pick], size + gains.sizes[pick], scores[pick]
        gains.take(pick)
    return chosen


def expected_shares(
    example: EncodedExample, log_odds: np.ndarray, falls: np.ndarray, chosen: list[int]
) -> np.ndarray:
    """The expected share [n] of each sentence's n-grams that match the answer and were not already covered.

    This is the score that is shown, because `select_by_ngrams` adds a sentence only if its share beats the
    answer's expected score so far.
    """
    gains, when_chosen = _Gains(example, log_odds, falls), []
    for pick in chosen:
        when_chosen.append(gains.now()[pick])
        gains.take(pick)
    hits = gains.now()
    hits[chosen] = when_chosen
    return hits / ((1 + PAIR_WEIGHT) * gains.sizes.clip(min=1))


class _Gains:
    """The matches with the answer that each sentence is expected to add to those already taken."""

    def __init__(self, example: EncodedExample, log_odds: np.ndarray, falls: np.ndarray) -> None:
        lengths = example["sentence_lengths"]
        self.odds_against, self.falls = np.exp(-log_odds), falls
        self.is_counted = example["ngram_ranks"] > 0  # [w, 2], false where ROUGE sees no n-gram
        self.ends = lengths.cumsum()
        self.starts = self.ends - lengths
        self.ids = 2 * example["ngram_firsts"] + np.arange(2)  # [w, 2], the same for equal n-grams
        sentence_of_word = np.arange(len(lengths)).repeat(lengths)[:, None]
        _, ranks = occurrences((sentence_of_word * self.ids.size + self.ids).ravel())
        self.ranks = ranks.reshape(-1, 2)  # k for an n-gram's kth occurrence within its sentence
        self.sizes = np.add.reduceat(self.is_counted[:, 0].astype(int), self.starts)  # [n], in words
        self.taken = np.zeros(self.ids.size)  # how often the sentences taken so far hold each n-gram

    def now(self) -> np.ndarray:
        """The expected gain [n] from taking each sentence next."""
        occurrence = self.taken[self.ids] + self.ranks
        probabilities = self.is_counted / (1 + self.odds_against * occurrence**self.falls)
        return np.add.reduceat(probabilities, self.starts) @ (1, PAIR_WEIGHT)

    def take(self, sentence: int) -> None:
        np.add.at(self.taken, self.ids[self.starts[sentence] : self.ends[sentence]], 1)
