"""Corrects a question's mistyped words to words that the documents contain."""

import re
from collections.abc import Sequence
from functools import cache

from rapidfuzz import process
from rapidfuzz.distance import OSA
from spellchecker import SpellChecker

from ..pipeline.annotate.terms import terms
from .index.lookup import Index

# A word that is not part of a path or of code.
_WORD = re.compile(r"(?<![\w'’./\\])[A-Za-z][a-z]{3,}(?![\w'’/\\(]|\.\w)")
_LONG_WORD = 9  # a word of at least this many letters may have two typos
_SHORT_NAME = 6  # names up to this long are left alone: Marta is seldom a typo for Marty


@cache
def _english() -> SpellChecker:
    """The dictionary of words that are never corrected: "reachable" must not become "readable"."""
    return SpellChecker()


def corrected(question: str, index: Index, nearest: Sequence[int]) -> str:
    """Correct a question's typos to words of the `nearest` passages. A tie goes to the nearer passage."""

    @cache
    def vocabulary() -> list[str]:
        text = " ".join(index.texts.take(nearest).to_pylist())
        return list(dict.fromkeys(re.findall(r"[^\W\d_]+(?:['’]t)?", text.lower())))

    def correct(typed: re.Match[str]) -> str:
        word = typed[0].lower()
        is_short_name = typed[0].istitle() and typed.start() > 0 and len(word) <= _SHORT_NAME
        is_indexed = all(len(index.having("term", term)) for term in terms(word))
        if is_short_name or is_indexed or word in _english():
            return typed[0]
        # The first letters must match. Typos are rare there, and "unclosed" must not become "enclosed".
        for typos in (1, 2) if len(word) >= _LONG_WORD else (1,):
            choices = [other for other in vocabulary() if other.startswith(word[:typos])]
            if match := process.extractOne(word, choices, scorer=OSA.distance, score_cutoff=typos):
                return match[0].capitalize() if typed[0].istitle() else match[0]
        return typed[0]

    return _WORD.sub(correct, question)
