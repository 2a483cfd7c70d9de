"""Checked search (--checked-search): no repeated phrase, broken word, or number that the source lacks.

Not in the paper. It works on text, so it serves whole words and a backbone's word pieces alike. A token that
is refused loses its probability, and no other gains it, so search turns back to an earlier word.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from ...stems import stems
from .beam_search import Step
from .guided import ExpectedHits
from .splices import Splices, Stretch

_PHRASE = 5  # words that may not recur; fewer would force false words into true sentences
_STUTTER = 3  # the longest run of words that may not follow itself, unless it does in the source
_CANDIDATES = 24  # the likeliest next tokens of each beam; no other is written
_HOPELESS = 0.01  # of the probability of the best token that was allowed
_NUMBER_WORDS = frozenset(
    """two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million
    billion""".split()  # noqa: SIM905
)
# A number, or a word with any hyphen before it. At the end of a text, either may have only begun.
_UNIT = re.compile(r"(?:(?<![\w.])\.)?\d+(?:[.,]\d+)*(?:[.,]$)?|-?[^\W\d_]+|(?<!\w)\.$|-$")


class Draft(NamedTuple):
    """An answer so far."""

    words: tuple[str, ...] = ()  # the stems of those that are finished
    tail: str = ""  # a word or a number that the next piece may go on with
    stretch: Stretch = Stretch()


class Checker:
    """What an answer to one question may hold."""

    def __init__(self, source: Sequence[str], is_word: Callable[[str], bool] | None = None) -> None:
        """`is_word` is asked of any that the source lacks. It is not needed where tokens are whole words."""
        units = [unit.lstrip("-") for text in source for unit in _UNIT.findall(text.lower() + " ")]
        self.spelled, self.stems = set(units), set(map(_stem, units))
        self.ordered, self.is_word = sorted(self.spelled), is_word
        self.text = f" {' '.join(map(_stem, units))} "

    def extend(self, draft: Draft, piece: str) -> tuple[Draft, float] | None:
        """The longer draft and the log of a factor for the piece's probability, or None if it is refused."""
        words, text, tail = draft.words, draft.tail + piece.lower(), ""
        for match in _UNIT.finditer(text):
            if match.end() == len(text):
                tail = match[0]
            elif self._is_whole(match[0].lstrip("-")) and not self._repeats(words, match[0]):
                words = (*words, _stem(match[0].lstrip("-")))
            else:
                return None
        if tail.strip(".-") and not self._can_finish(words, tail):
            return None
        return Draft(words, tail, draft.stretch), 0

    def _is_whole(self, unit: str) -> bool:
        if unit in self.spelled:
            return True
        if not unit.isalpha() or unit in _NUMBER_WORDS:
            return False
        return self.is_word is None or _stem(unit) in self.stems or self.is_word(unit)

    def _can_finish(self, words: tuple[str, ...], tail: str) -> bool:
        """A repeat is refused at its word's first piece, while the other beams still offer another word."""
        hyphen, begun = "-" * tail.startswith("-"), tail.lstrip("-")
        at = bisect_left(self.ordered, begun)
        endings = [own for own in self.ordered[at : at + _CANDIDATES] if own.startswith(begun)]
        if not endings and self._is_whole(begun := begun.rstrip(".,")):
            endings = [begun]
        return any(not self._repeats(words, hyphen + own) for own in endings)

    def _repeats(self, words: tuple[str, ...], unit: str) -> bool:
        """Never after a hyphen, where another word would break the compound."""
        if unit.startswith("-") or (word := _stem(unit)) not in words:
            return False
        written = (*words, word)
        for length in range(1, _STUTTER + 1):
            joiner = [own for own in written[-length - 1 : -length] if own in ("and", "or")]
            stutter = (*written[-length:], *joiner, *written[-length:])
            if written[-len(stutter) :] == stutter and f" {' '.join(stutter)} " not in self.text:
                return True
        phrase = written[-_PHRASE:]
        return any(words[at : at + _PHRASE] == phrase for at in range(len(words)) if words[at] == phrase[0])


class WordChecker(Checker):
    """Where pieces are whole words, it also charges for splices, and rewards the expected n-grams."""

    def __init__(
        self, nodes: Sequence[Sequence[str]], splice_cost: float, hits: ExpectedHits | None, pull: float
    ) -> None:
        super().__init__(list(map(" ".join, nodes)))
        self.splices, self.splice_cost, self.hits, self.pull = Splices(nodes), splice_cost, hits, pull

    def extend(self, draft: Draft, piece: str) -> tuple[Draft, float] | None:
        if not (longer := super().extend(draft, piece)) or not piece:
            return longer
        words, added, stretch, is_splice = longer[0].words, 0.0, draft.stretch, False
        if self.splice_cost:
            if not (joined := self.splices.extend(stretch, piece.strip().lower())):
                return None
            stretch, is_splice = joined
        if self.hits:
            added = sum(self.hits.of_last(words[: end + 1]) for end in range(len(draft.words), len(words)))
        return longer[0]._replace(stretch=stretch), self.pull * added - self.splice_cost * is_splice


@lru_cache(maxsize=1 << 17)
def _stem(unit: str) -> str:
    return "".join(stems(unit)) if unit.isascii() and unit.isalpha() else unit


class Check(NamedTuple):
    """For one example."""

    checker: Checker
    piece_of: Callable[
        [int, int], str | None
    ]  # what a token adds after another, or None if it may not follow


class CheckedStep:
    """A `Step` that gives a probability only to the tokens that each example's `Checker` allows."""

    def __init__(self, step: Step, checks: Sequence[Check]) -> None:
        self.step, self.examples = step, checks
        self.offers: list[dict[int, Draft]] = []  # of each beam, what each token would make of it

    def keep(self, examples: Tensor) -> None:
        self.step.keep(examples)
        self.examples = [self.examples[index] for index in examples.tolist()]

    def __call__(self, tokens: Tensor, parents: Tensor) -> Tensor:
        grown = zip(parents.tolist(), lasts := tokens.tolist(), strict=True)
        drafts = [self.offers[parent].get(token) if self.offers else Draft() for parent, token in grown]
        probabilities = self.step(tokens, parents)
        likeliest, candidates = probabilities.topk(min(_CANDIDATES, probabilities.size(1)))
        allowed, beams, self.offers = likeliest.tolist(), len(tokens) // len(self.examples), []
        for beam, (draft, own, chances) in enumerate(zip(drafts, candidates.tolist(), allowed, strict=True)):
            (checker, piece_of), offers, best = self.examples[beam // beams], {}, 0.0
            for at, token in enumerate(own):
                piece = piece_of(lasts[beam], token) if draft and chances[at] > _HOPELESS * best else None
                if draft and piece is not None and (longer := checker.extend(draft, piece)):
                    offers[token] = longer[0]
                    chances[at] *= math.exp(longer[1])
                    best = max(best, chances[at])
                else:
                    chances[at] = 0
            self.offers.append(offers)
        return probabilities.zero_().scatter_(1, candidates, torch.tensor(allowed).to(likeliest))
