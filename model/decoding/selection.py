"""The sentences with the highest expected ROUGE, by a forecast. That settles their number and their overlap.

Shapes: n sentence, w document word, 2 a word and a pair.
"""

import numpy as np

from ..gmqs.ngrams import Grams, occurrences

# Both were chosen on WikiHow's dev split.
PAIR_WEIGHT = 3  # as ROUGE-2 is about a third of ROUGE-1
_BREVITY = 0.75  # of the forecast length; it shortens answers by a seventh at no cost


def select(
    grams: Grams, lengths: np.ndarray, log_odds: np.ndarray, falls: np.ndarray, expected: float
) -> list[int]:
    """Greedily, while a sum of ROUGE-1 and ROUGE-2 F1 rises. `expected` is the answer's length in words."""
    is_seen, starts = grams.ranks > 0, lengths.cumsum() - lengths
    kinds = 2 * grams.firsts + np.arange(2)  # [w, 2], a number for each distinct gram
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
