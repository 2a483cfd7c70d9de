"""What marks a written sentence as broken, with no model. None of this can see bad grammar."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from ...stems import stems
from ..scoring.faults import STUTTER, numbers_in

UNKNOWN_CHARACTER = "\ufffd"
_FINISHED = re.compile(r"[.!?][\"”’')\]]*$")
_WORD = re.compile(r"[^\W\d_]+")
_NUMBER_WORDS = frozenset(
    """two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million
    billion""".split()  # noqa: SIM905
)
_CIRCLE_LETTERS = 8  # in the stems of a phrase that a sentence has twice; "of the" and "in a" may recur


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
            not _FINISHED.search(sentence)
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


def _circles(sentence: str) -> set[str]:
    """The words and short phrases that it has twice, as in "Pair ankle boots with ankle boots"."""
    words = stems(sentence)
    phrases = Counter(
        " ".join(words[start : start + size]) for size in (1, 2) for start in range(len(words) - size + 1)
    )
    return {phrase for phrase, count in phrases.items() if count > 1 and len(phrase) > _CIRCLE_LETTERS}
