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
_MODALS = frozenset("will 'll would can could should may might must".split())  # noqa: SIM905
_BEFORE_VERB = (
    _PAUSES
    | _MODALS
    | frozenset(
        "to and or then so but also always just please first now even instead you do not n't never".split()  # noqa: SIM905
    )
)
# After a splice, one of these shows that the spliced words were the subject of another sentence.
_FINITE_VERBS = _MODALS | {"is", "are", "'re", "was", "were", "has", "had", "does"}
_TAIL = 6  # most words from a splice to the end of its sentence


class Stretch(NamedTuple):
    """Of the sentence that is being written."""

    places: tuple[int, ...] = ()  # of its last word, wherever the source has all since a splice
    is_negated: bool = False
    length: int = 0
    first_splice: int = 0  # the length before it, or 0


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

    def extend(self, stretch: Stretch, word: str) -> tuple[Stretch, bool] | None:
        """With one more word, in lower case, and whether that makes a splice. None if it would be garbled."""
        places, is_negated, length, first_splice = stretch
        if word in SENTENCE_ENDS:
            return (Stretch(), not self._is_whole(stretch)) if length > 1 else None
        is_negated = is_negated or word in _NEGATIONS
        followed = tuple(at + 1 for at in places if self.words[at + 1] == word)
        is_splice = bool(length) and not followed
        if not followed:
            starts = self.places.get(word, []) if length else self._openings(word)
            followed = tuple(at for at in starts if is_negated or at not in self.negated)
        first_splice = first_splice or length * is_splice
        if first_splice and (word in _FINITE_VERBS or length - first_splice >= _TAIL):
            return None
        return Stretch(followed, is_negated, length + 1, first_splice), is_splice

    def kept(self, words: Sequence[str]) -> list[int]:
        """The places of an answer's words, once each sentence is cut back to where it was last whole.

        It may have one splice, and the last none, since that is where search pads an answer to its length.
        """
        ends = [at + 1 for at, word in enumerate(words) if word in SENTENCE_ENDS]
        ends += [] if len(words) in ends else [len(words)]
        kept: list[int] = []
        for start, end in pairwise([0, *ends]):
            has_stop = end > start and words[end - 1] in SENTENCE_ENDS
            if length := self._sound_length(words[start : end - has_stop], int(end < len(words))):
                kept += [*range(start, start + length), *range(end - has_stop, end)]
        return kept

    def _openings(self, word: str) -> list[int]:
        """Where the source has it as a verb, as far as the word before can tell, or in another form."""

        def can_open(at: int) -> bool:
            before = self.words[at - 1]
            if word == "be" and before in _MODALS:  # "can be cold" is no advice
                return False
            return self.words[at] != word or before in _BEFORE_VERB or before.endswith("ly")

        return list(filter(can_open, self.stem_places.get(_stem(word), ())))

    def _sound_length(self, words: Sequence[str], allowed: int) -> int:
        """A splice after the first word does not count: that is how "Choose" or "Use" opens a step."""
        stretch, whole = Stretch(), 0
        for at, word in enumerate(words):
            longer = self.extend(stretch, word)
            if not longer or (allowed := allowed - (longer[1] and at > 1)) < 0:
                break
            stretch = longer[0]
            if at and word not in _OPENS_PHRASE and self._is_whole(stretch):
                whole = at + 1
        return 0 if whole and words[0] in ("if", "when") and "," not in words[:whole] else whole

    def _is_whole(self, stretch: Stretch) -> bool:
        return any(self.words[at + 1] in _OPENS_PHRASE for at in stretch.places)


def _stem(word: str) -> str:
    return "".join(stems(word)) or word
