"""Tokenising for BM25, shared by indexing and searching."""

import re
from functools import lru_cache

import Stemmer

from .titles import WORD, fold, stopwords

_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")  # the parts of "HTTPSRedirect" or "max_age"
_STEMMER = Stemmer.Stemmer("english")


@lru_cache(maxsize=1 << 17)
def _word_terms(word: str) -> list[str]:
    parts = _PART.findall(word) if word.isascii() else []
    is_identifier = len(parts) > 1 and not word[0].isdigit()
    words = map(fold, [word, *parts] if is_identifier else [word])
    return _STEMMER.stemWords([part for part in words if part not in stopwords()])


def terms(text: str) -> list[str]:
    """The stemmed content words of a text. An identifier gives both itself and its parts."""
    return [term for word in WORD.findall(text) for term in _word_terms(word)]
