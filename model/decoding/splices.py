"""Splices (--splice-cost): the places where a sentence stops being one stretch of its source.

Not in the paper. A small generator writes its false and garbled sentences by joining phrases that have a word
in common, by stopping in the middle of one, or by leaving out a "not".
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from ...stems import stems
from .detokenise import SENTENCE_ENDS

_PAUSES = frozenset({*SENTENCE_ENDS, ",", ";", ":", "(", "--", "–", "—"})
# A sentence can stop before one of these and still be whole.
_OPENS_PHRASE = _PAUSES | frozenset(
    """after and as at because before but by during for if in instead or rather since so such to unless until
    using when whenever where which while with without""".split()  # noqa: SIM905
)
_NEGATIONS = frozenset({"not", "n't", "never", "no", "avoid", "without"})
_NEGATED = 4  # words after one


class Stretch(NamedTuple):
    """Of the sentence that is being written."""

    places: tuple[int, ...] | None = None  # of its last word, wherever the source has all since a splice
    is_negated: bool = False


class Splices:
    def __init__(self, nodes: Sequence[Sequence[str]]) -> None:
        """`nodes` are the tokens of the question and of each sentence."""
        self.words = [word.lower() for node in nodes for word in (*node, ".")]
        self.places: dict[str, list[int]] = defaultdict(list)
        self.stem_places: dict[str, list[int]] = defaultdict(list)
        self.negated, reach = set[int](), 0
        for place, word in enumerate(self.words[:-1]):
            self.places[word].append(place)
            self.stem_places[_stem(word)].append(place)
            if reach > 0:
                self.negated.add(place)
            reach = _NEGATED if word in _NEGATIONS else 0 if word in _PAUSES else reach - 1

    def extend(self, stretch: Stretch, word: str) -> tuple[Stretch, bool]:
        """With one more word, in lower case; and whether that makes a splice."""
        places, is_negated = stretch.places, stretch.is_negated or word in _NEGATIONS
        if word in SENTENCE_ENDS:
            return Stretch(), not self._is_whole(stretch)
        if followed := tuple(at + 1 for at in places or () if self.words[at + 1] == word):
            return Stretch(followed, is_negated), False
        # The first word may change its form, as from "using" to "Use".
        starts = self.stem_places.get(_stem(word)) if places is None else self.places.get(word)
        kept = tuple(at for at in starts or () if is_negated or at not in self.negated)
        return Stretch(kept, is_negated), places is not None

    def kept(self, words: Sequence[str]) -> list[int]:
        """The places of an answer's words, once each sentence is cut back to before its second splice.

        The last may have none, since that is where search pads an answer to its length.
        """
        ends = [at + 1 for at, word in enumerate(words) if word in SENTENCE_ENDS]
        ends += [] if len(words) in ends else [len(words)]
        kept: list[int] = []
        for start, end in pairwise([0, *ends]):
            has_stop = end > start and words[end - 1] in SENTENCE_ENDS
            if length := self._sound_length(words[start : end - has_stop], int(end < len(words))):
                kept += [*range(start, start + length), *range(end - has_stop, end)]
        return kept

    def _sound_length(self, words: Sequence[str], allowed: int) -> int:
        """A splice after the first word does not count: that is how "Choose" or "Use" opens a step."""
        stretch, whole = Stretch(), 0
        for at, word in enumerate(words):
            stretch, is_splice = self.extend(stretch, word)
            if (allowed := allowed - (is_splice and at > 1)) < 0:
                return whole
            if at and word not in _OPENS_PHRASE and self._is_whole(stretch):
                whole = at + 1
        return len(words)

    def _is_whole(self, stretch: Stretch) -> bool:
        return any(self.words[at + 1] in _OPENS_PHRASE for at in stretch.places or ())


def _stem(word: str) -> str:
    return "".join(stems(word)) or word
