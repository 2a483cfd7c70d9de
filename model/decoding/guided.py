"""Guided decoding (--forecast-pull): search favours the n-grams that the n-gram head expects in the answer.

Not in the paper. The likeliest wording is seldom the one with the most of the answer's content.
Shapes: w document token, 2 a word and a pair.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, compress, pairwise
from operator import countOf

import numpy as np
from torch import Tensor

from ...stems import stems
from .beam_search import Step
from .selection import PAIR_WEIGHT

_CANDIDATES = 8  # the likeliest next tokens of each beam; no other gains anything


class ExpectedHits:
    """The words and pairs that a text should share with the answer, weighted as `select` weighs them."""

    def __init__(
        self, token_stems: np.ndarray, ranks: np.ndarray, log_odds: np.ndarray, falls: np.ndarray
    ) -> None:
        """`token_stems` is [w], and `ranks` and `log_odds` are [w, 2]."""
        seen = ranks[:, 0] > 0
        words, ends_pair = token_stems[seen].tolist(), ranks[seen, 1] > 0
        of_words, of_pairs = np.exp(-log_odds[seen]).T.tolist()
        self.odds_against: dict[tuple[str, ...], float] = dict(zip(zip(words), of_words, strict=True))
        self.odds_against.update(compress(zip(pairwise(words), of_pairs[1:], strict=True), ends_pair[1:]))
        self.falls = falls.tolist()

    def of_last(self, words: tuple[str, ...]) -> float:
        """What the last of these stems adds."""
        hits = 0.0
        if against := self.odds_against.get(words[-1:]):
            hits += 1 / (1 + against * words.count(words[-1]) ** self.falls[0])
        if len(words) > 1 and (against := self.odds_against.get(pair := words[-2:])):
            hits += PAIR_WEIGHT / (1 + against * countOf(pairwise(words), pair) ** self.falls[1])
        return hits

    def __call__(self, text: str) -> float:
        words, hits = stems(text), 0.0
        for ngram, count in Counter(chain(zip(words), pairwise(words))).items():
            if against := self.odds_against.get(ngram):
                weight, fall = (1, PAIR_WEIGHT)[len(ngram) - 1], self.falls[len(ngram) - 1]
                hits += sum(weight / (1 + against * rank**fall) for rank in range(1, count + 1))
        return hits


class GuidedStep:
    """A `Step` whose probabilities are multiplied by exp(strength × the hits that a token adds)."""

    def __init__(
        self,
        step: Step,
        hits: Sequence[Callable[[str], float]],
        decode: Callable[[int], str],
        strength: float,
    ) -> None:
        """`hits` has one for each example."""
        self.step, self.hits, self.decode, self.strength = step, hits, decode, strength
        self.texts: list[str] = []

    def keep(self, examples: Tensor) -> None:
        self.step.keep(examples)
        self.hits = [self.hits[index] for index in examples.tolist()]

    def __call__(self, tokens: Tensor, parents: Tensor) -> Tensor:
        grown = zip(parents.tolist(), tokens.tolist(), strict=True)
        self.texts = [
            self.texts[parent] + self.decode(token) if self.texts else "" for parent, token in grown
        ]
        probabilities = self.step(tokens, parents)
        likeliest, candidates = probabilities.topk(_CANDIDATES)
        factors, beams = [], len(tokens) // len(self.hits)
        for beam, (text, own) in enumerate(zip(self.texts, candidates.tolist(), strict=True)):
            hits = self.hits[beam // beams]
            before = hits(text)
            factors.append([math.exp(self.strength * (hits(text + self.decode(at)) - before)) for at in own])
        return probabilities.scatter(1, candidates, likeliest * likeliest.new_tensor(factors))
