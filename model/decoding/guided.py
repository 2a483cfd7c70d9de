"""Search drawn towards the words and word pairs that the forecast expects in the answer.

Not in the paper. The likeliest wording is seldom the one with the most of the answer's content.
Shapes: w document piece, 2 a word and a pair.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, compress, pairwise

from torch import Tensor

from ...stems import stems
from ..gmqs.backbone.windows import PieceFeatures
from .beam_search import Step, likeliest_words
from .selection import PAIR_WEIGHT

_CANDIDATES = 8  # the likeliest next pieces of each beam; no other gains anything


class ExpectedHits:
    """The words and pairs that a text should share with the answer, weighted as `select` weighs them."""

    def __init__(self, features: PieceFeatures, log_odds: Tensor, falls: Tensor) -> None:
        """`log_odds` is [w, 2]."""
        seen = features.grams.ranks[:, 0] > 0
        words, ends_pair = features.stems[seen].tolist(), features.grams.ranks[seen, 1] > 0
        of_words, of_pairs = (-log_odds).exp().cpu().numpy()[seen].T.tolist()
        self.odds_against: dict[tuple[str, ...], float] = dict(zip(zip(words), of_words, strict=True))
        self.odds_against.update(compress(zip(pairwise(words), of_pairs[1:], strict=True), ends_pair[1:]))
        self.falls = falls.tolist()

    def __call__(self, text: str) -> float:
        words, hits = stems(text), 0.0
        for gram, count in Counter(chain(zip(words), pairwise(words))).items():
            if against := self.odds_against.get(gram):
                weight, fall = (1, PAIR_WEIGHT)[len(gram) - 1], self.falls[len(gram) - 1]
                hits += sum(weight / (1 + against * rank**fall) for rank in range(1, count + 1))
        return hits


class Pulled:
    """A `Step` whose probabilities are multiplied by exp(strength × the hits that a piece adds)."""

    def __init__(
        self, step: Step, hits: Sequence[Callable[[str], float]], spell: Callable[[int], str], strength: float
    ) -> None:
        """`hits` has one for each example."""
        self.step, self.hits, self.spell, self.strength = step, hits, spell, strength
        self.texts: list[str] = []

    def __call__(self, pieces: Tensor, parents: Tensor) -> Tensor:
        grown = zip(parents.tolist(), pieces.tolist(), strict=True)
        self.texts = [self.texts[parent] + self.spell(piece) if self.texts else "" for parent, piece in grown]
        probabilities = self.step(pieces, parents)
        likeliest, candidates = likeliest_words(probabilities, _CANDIDATES)
        factors, beams = [], len(pieces) // len(self.hits)
        for beam, (text, own) in enumerate(zip(self.texts, candidates.tolist(), strict=True)):
            hits = self.hits[beam // beams]
            before = hits(text)
            factors.append([math.exp(self.strength * (hits(text + self.spell(at)) - before)) for at in own])
        return probabilities.scatter(1, candidates, likeliest * likeliest.new_tensor(factors))
