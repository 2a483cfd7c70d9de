"""The sentences with the highest expected ROUGE, by the n-gram head. That settles their number and overlap.

Shapes: n sentence, w document word, 2 a word and a pair.
"""

import numpy as np

from ..gmqs.features import Example
from ..gmqs.ngrams import occurrences

# Both were chosen on WikiHow's dev split.
PAIR_WEIGHT = 3  # as ROUGE-2 is about a third of ROUGE-1
_BREVITY = 0.75  # of the predicted length; it shortens answers by a seventh at no cost


def select(example: Example, log_odds: np.ndarray, falls: np.ndarray, expected: float) -> list[int]:
    """Greedily, while a sum of ROUGE-1 and ROUGE-2 F1 rises. `expected` is the answer's length in words."""
    lengths = example["sentence_lengths"]
    is_seen, starts = example["ngram_ranks"] > 0, lengths.cumsum() - lengths
    kinds = 2 * example["ngram_firsts"] + np.arange(2)  # [w, 2], a number for each distinct n-gram
    owners = np.arange(len(lengths)).repeat(lengths)[:, None]
    within = occurrences((owners * kinds.size + kinds).ravel())[1].reshape(-1, 2)  # its sentence
    sizes = np.add.reduceat(is_seen[:, 0].astype(int), starts)  # [n]
    taken, hits, size, best = np.zeros(kinds.size), np.zeros(2), _BREVITY * expected, -1.0
    chosen: list[int] = []
    while len(chosen) < len(lengths):
        chances = is_seen / (1 + np.exp(-log_odds) * (taken[kinds] + within) ** falls)
        gains = np.add.reduceat(chances, starts)  # [n, 2]
        scores = (hits + gains) @ (1, PAIR_WEIGHT) / (size + sizes)
        scores[chosen] = -1
        pick = int(scores.argmax())
        if scores[pick] <= best:
            break
        chosen.append(pick)
        hits, size, best = hits + gains[pick], size + sizes[pick], scores[pick]
        np.add.at(taken, kinds[starts[pick] : starts[pick] + lengths[pick]], 1)
    return chosen
