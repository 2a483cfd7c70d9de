"""Which sentences an extractor answers with, and how many: by their chances, or by the n-gram head.

Shapes: n sentence, w document word, 2 a word and a pair.
"""

import math
from collections.abc import Iterable

import numpy as np

from ..gmqs.features import EncodedExample
from ..gmqs.ngrams import occurrences

# Both were chosen on WikiHow's dev split.
PAIR_WEIGHT = 3  # as ROUGE-2 is about a third of ROUGE-1
_BREVITY = 0.75  # of the predicted length; it shortens answers by a seventh at no cost

_LEAST_PART = 0.25  # of a sentence in the expected number, for which one more is taken


def select_likeliest(chances: np.ndarray, fewest: int = 1) -> list[int]:
    """As many as the chances add up to."""
    count = max(fewest, math.ceil(chances.sum() - _LEAST_PART))
    return (-chances).argsort(kind="stable")[:count].tolist()


def select_by_paragraph(chances: np.ndarray, paragraphs: Iterable[list[int]], most: int) -> list[int]:
    """The best sentence of each paragraph that is likelier than not to have a step, the likeliest first."""
    ranked = sorted(paragraphs, key=lambda sentences: -chances[sentences].sum())
    picked = [sentences for sentences in ranked[:most] if chances[sentences].sum() > 0.5] or ranked[:1]
    return [sentences[chances[sentences].argmax()] for sentences in picked]


def select_facts(chances: np.ndarray) -> list[int]:
    """The likeliest sentences, as many as give the highest expected F1."""
    ranked = (-chances).argsort(kind="stable")
    expected = chances[ranked].cumsum() / (np.arange(len(ranked)) + 1 + chances.sum())
    return ranked[: expected.argmax() + 1].tolist()


def select(example: EncodedExample, log_odds: np.ndarray, falls: np.ndarray, expected: float) -> list[int]:
    """Greedily, while a sum of ROUGE-1 and ROUGE-2 F1 rises. `expected` is the answer's length in words."""
    gains, hits, size, best = _Gains(example, log_odds, falls), 0.0, _BREVITY * expected, -1.0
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
    """[n], from 0 to 1: how much of a sentence the answer should hold, beyond what was chosen before it.

    This is what decides: `select` adds a sentence only if its share beats the answer's expected score so far.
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
        lengths, self.odds_against, self.falls = example["sentence_lengths"], np.exp(-log_odds), falls
        self.is_seen, self.ends = example["ngram_ranks"] > 0, lengths.cumsum()
        self.starts = self.ends - lengths
        self.kinds = 2 * example["ngram_firsts"] + np.arange(2)  # [w, 2], a number for each distinct n-gram
        owners = np.arange(len(lengths)).repeat(lengths)[:, None]
        # Which occurrence each is within its sentence.
        self.within = occurrences((owners * self.kinds.size + self.kinds).ravel())[1].reshape(-1, 2)
        self.sizes = np.add.reduceat(self.is_seen[:, 0].astype(int), self.starts)  # [n], in words
        self.taken = np.zeros(self.kinds.size)

    def now(self) -> np.ndarray:
        """[n]."""
        chances = self.is_seen / (
            1 + self.odds_against * (self.taken[self.kinds] + self.within) ** self.falls
        )
        return np.add.reduceat(chances, self.starts) @ (1, PAIR_WEIGHT)

    def take(self, sentence: int) -> None:
        np.add.at(self.taken, self.kinds[self.starts[sentence] : self.ends[sentence]], 1)
