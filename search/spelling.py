"""Mistyped words of a question, matched to the index's own words."""

import re
from collections.abc import Sequence
from functools import cache

from rapidfuzz import process
from rapidfuzz.distance import OSA
from spellchecker import SpellChecker

from ..pipeline.annotate.terms import terms
from .index.lookup import Index

_WORD = re.compile(r"(?<![\w'’./\\])[A-Za-z][a-z]{3,}(?![\w'’/\\(]|\.\w)")  # and no part of a path or of code
_LONG_WORD = 9  # letters, from which a word may have two slips
_SHORT_NAME = 6  # letters, up to which a name like Marta is more often another's than a slip for Marty


@cache
def _english() -> SpellChecker:
    """A real word that the documents lack is no slip: "reachable" must not become "readable"."""
    return SpellChecker()


def corrected(question: str, index: Index, nearest: Sequence[int]) -> str:
    """The right words are sought in the `nearest` passages. Of equally close ones, the nearest wins."""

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
        # Slips are rare in the first letters, where opposites differ: "unclosed" and "enclosed".
        for slips in (1, 2) if len(word) >= _LONG_WORD else (1,):
            choices = [other for other in vocabulary() if other.startswith(word[:slips])]
            if match := process.extractOne(word, choices, scorer=OSA.distance, score_cutoff=slips):
                return match[0].capitalize() if typed[0].istitle() else match[0]
        return typed[0]

    return _WORD.sub(correct, question)
