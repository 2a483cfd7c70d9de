"""Which of a document's sentences a written sentence takes its words from."""

import re
from collections.abc import Mapping
from itertools import pairwise

MOST_CITED = 3
_MIN_EXTRA_OVERLAP = 12  # the overlap that a second or third source needs: two or three words in a row
_STEM_LETTERS = 6  # words are compared by their first letters, as a cheap stemmer


class Citer:
    def __init__(self, question: str, sentences: Mapping[int, str]) -> None:
        """`sentences` maps indexes to texts. Of two that fit equally well, the one given first is cited."""
        self.question_words = set(_words(question))
        self.texts = {index: f" {' '.join(_words(text))} " for index, text in sentences.items()}
        self.ngrams = {index: {*text.split(), *pairwise(text.split())} for index, text in self.texts.items()}

    def __call__(self, sentence: str) -> list[int]:
        """The index of the source that covers most of `sentence`, then of any that cover much of the rest."""
        words = _words(sentence)
        whole = f" {' '.join(words)} "
        containing = [index for index, text in self.texts.items() if whole in text]
        if words and containing:  # it was copied whole
            identical = [index for index in containing if self.texts[index] == whole]
            return (identical or containing)[:1]
        uncovered = list(pairwise(["", *words]))  # each word, after the word before it
        cited: list[int] = []
        while len(cited) < MOST_CITED:
            overlaps = {index: _overlap(uncovered, ngrams) for index, ngrams in self.ngrams.items()}
            best = max(overlaps, key=overlaps.__getitem__)
            if overlaps[best] < (_MIN_EXTRA_OVERLAP if cited else 1):
                break
            cited.append(best)
            uncovered = [
                (previous, word)
                for previous, word in uncovered
                if word not in self.ngrams[best] and word not in self.question_words
            ]
        return cited


def _overlap(pairs: list[tuple[str, str]], ngrams: set) -> int:
    """Counts the letters of each word that is in `ngrams`, twice if the word before it matches too."""
    letters = 0
    for previous, word in pairs:
        if word in ngrams:
            letters += len(word)
        if (previous, word) in ngrams:
            letters += len(word)
    return letters


def _words(text: str) -> list[str]:
    return [word[:_STEM_LETTERS] for word in re.findall(r"\w+", text.casefold())]
