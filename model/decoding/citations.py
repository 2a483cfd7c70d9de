"""Which of a document's sentences a written sentence takes its words from."""

import re
from collections.abc import Mapping
from itertools import pairwise

MOST_CITED = 3
_LEAST_LETTERS = 12  # that a second source must add, which is two or three words in a row
_STEM = 6  # letters


class Citer:
    def __init__(self, question: str, sentences: Mapping[int, str]) -> None:
        """`sentences` are by their indexes. Of two that fit equally well, the earlier given is cited."""
        self.asked = set(_words(question))
        self.texts = {index: f" {' '.join(_words(text))} " for index, text in sentences.items()}
        self.ngrams = {index: {*text.split(), *pairwise(text.split())} for index, text in self.texts.items()}

    def __call__(self, sentence: str) -> list[int]:
        """The source that has most of it, and then any that have much of the rest."""
        words = _words(sentence)
        whole = f" {' '.join(words)} "
        if words and (holders := [index for index, text in self.texts.items() if whole in text]):
            return [next((index for index in holders if self.texts[index] == whole), holders[0])]
        left, cited = list(pairwise(["", *words])), list[int]()
        while len(cited) < MOST_CITED:
            # A word counts its letters, and twice if the word before it is the same too.
            letters = {
                index: sum(len(pair[1]) * ((pair[1] in ngrams) + (pair in ngrams)) for pair in left)
                for index, ngrams in self.ngrams.items()
            }
            best = max(letters, key=letters.__getitem__)
            if letters[best] < (_LEAST_LETTERS if cited else 1):
                break
            cited.append(best)
            left = [pair for pair in left if pair[1] not in self.ngrams[best] and pair[1] not in self.asked]
        return cited


def _words(text: str) -> list[str]:
    return [word[:_STEM] for word in re.findall(r"\w+", text.casefold())]
