"""What marks a written sentence as broken, with no model. None of this can see bad grammar."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

from ...pipeline.annotate.stems import stems
from ..scoring.faults import STUTTER, numbers_in

UNKNOWN_CHARACTER = "\ufffd"
CUT_SHORT = "…"  # ends a sentence that the length limit cut
# A missing full stop alone says nothing: a user's own answers may have none.
_UNFINISHED = re.compile(rf"([,;:{CUT_SHORT}]|\b(an?|and|at|by|for|from|in|of|or|than|the|to|with))$")
_WORD = re.compile(r"[^\W\d_]+")
_NUMBER_WORDS = frozenset(
    """two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million
    billion""".split()  # noqa: SIM905
)
_LONG_STEM = 4  # letters. Shorter words may well recur.
_SOON = 3  # words


class Proofreader:
    """For the answers to one question."""

    def __init__(self, source: Sequence[str], is_word: Callable[[str], bool]) -> None:
        """`is_word` is asked of any that the source lacks."""
        self.text, self.is_word = "\n".join(source), is_word
        self.words, self.stems = set(_WORD.findall(self.text.lower())), set(stems(self.text))
        self.numbers = numbers_in(self.text)
        self.circles = set().union(*map(_circles, source))

    def is_broken(self, sentence: str) -> bool:
        stutter = STUTTER.search(sentence)
        return (
            bool(_UNFINISHED.search(sentence))
            or UNKNOWN_CHARACTER in sentence
            or any(sentence.count(opening) != sentence.count(closing) for opening, closing in ("()", "[]"))
            or not numbers_in(sentence) <= self.numbers
            or any(map(self._is_invented, set(_WORD.findall(sentence.lower())) - self.words))
            or bool(stutter and stutter[0] not in self.text)
            or not _circles(sentence) <= self.circles
        )

    def _is_invented(self, word: str) -> bool:
        is_known = self.is_word(word) or (word.isascii() and self.stems.issuperset(stems(word)))
        return word in _NUMBER_WORDS or not is_known


def _circles(sentence: str) -> set[tuple[str, ...]]:
    """The pairs of long words that it has twice, and the long words that it soon says again.

    As in "Pair ankle boots with any ankle boots", and "Place the rain barrel in the barrel".
    """
    words = [word if len(word) >= _LONG_STEM else "" for word in stems(sentence)]
    pairs = {pair for pair, count in Counter(pairwise(words)).items() if count > 1 and all(pair)}
    return pairs | {
        (word,) for place, word in enumerate(words) if word and word in words[place + 1 :][:_SOON]
    }
