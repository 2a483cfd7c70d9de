"""How words are matched, the same when indexing and when asking."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import Stemmer
from bm25s.stopwords import STOPWORDS_EN_PLUS

from ..annotate.titles import short_title

# bm25s asks for its own debug lines, whatever the user's level.
logging.getLogger("bm25s").setLevel(logging.NOTSET)

STOPWORDS = frozenset(STOPWORDS_EN_PLUS)

_WORD = re.compile(r"[^\W²³¹⁰-ₜ]+")  # a superscript is no part of its word
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")  # of "HTTPSRedirect" or "max_age"
_BRACKETS = re.compile(r"\([^()]*\)$")  # of a heading such as "open(path)"
_NUMBERING = re.compile(r"^\d+(?:\.\d+)*\.? +")
_LONGEST_NAME = 16  # words
_STEMMER = Stemmer.Stemmer("english")


@lru_cache(maxsize=1 << 17)
def _folded(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", word.casefold()) if not unicodedata.combining(c))


def key(phrase: str) -> str:
    """Without case, accents, punctuation or spacing."""
    return " ".join(map(_folded, _WORD.findall(phrase)))


@lru_cache(maxsize=1 << 17)
def _word_terms(word: str) -> list[str]:
    parts = _PART.findall(word) if word.isascii() else []
    words = map(_folded, [word, *parts] if len(parts) > 1 and not word[0].isdigit() else [word])
    return _STEMMER.stemWords([part for part in words if part not in STOPWORDS])


def terms(text: str) -> list[str]:
    """Stemmed content words. An identifier counts whole, and as its parts."""
    return [term for word in _WORD.findall(text) for term in _word_terms(word)]


def title_keys(title: str) -> set[str]:
    """Text calls "Heat (1995 film)" Heat, and "Anne Howard, Countess of Arundel" Anne Howard."""
    plain = short_title(title)
    short = plain.partition(", ")[0]
    return {key(title), key(plain), key(short if " " in short else plain)}


def heading_key(heading: str) -> str:
    return key(_BRACKETS.sub("", _NUMBERING.sub("", heading)))


def phrases(text: str) -> set[str]:
    """The key of every run of words that could be a name."""
    words = key(text).split()
    return {
        " ".join(words[start:end])
        for start in range(len(words))
        for end in range(start + 1, min(len(words), start + _LONGEST_NAME) + 1)
    }


class Named(NamedTuple):
    key: str
    words: str  # as the text has them


class Names:
    """Finds known names in a text: the longest at each place."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = {name for name in keys if name.count(" ") < _LONGEST_NAME and not name.isdigit()}
        lengths = defaultdict(set)
        for name in self.keys:
            lengths[name.partition(" ")[0]].add(name.count(" ") + 1)
        self.lengths = {first: sorted(counts, reverse=True) for first, counts in lengths.items()}

    def find(self, text: str) -> Iterator[Named]:
        words = list(_WORD.finditer(text))
        folded, start = [_folded(word[0]) for word in words], 0
        while start < len(words):
            for length in self.lengths.get(folded[start], ()):
                found = " ".join(folded[start : start + length])
                if start + length <= len(words) and found in self.keys:
                    written = text[words[start].start() : words[start + length - 1].end()]
                    if _is_name(written, folded[start : start + length]):
                        yield Named(found, written)
                        start += length - 1
                        break
            start += 1


def _is_name(written: str, words: list[str]) -> bool:
    """One plain word in lower case, such as "state", is no mention of the section called State."""
    content = sum(word not in STOPWORDS for word in words)
    is_plain = written.islower() and written.replace(" ", "").isalpha()
    return content > 1 or (not is_plain and (content == 1 or (written.istitle() and len(words) > 1)))
