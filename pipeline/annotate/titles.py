"""Whether a text mentions a title.

Shards and trained runs match its exact words, as their stored edges and weights were made. An index has the
titles of people's own files, so `TitleFinder` also looks past accents and punctuation.
"""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

WORD = re.compile(r"[^\W²³¹⁰-ₜ]+")  # a superscript is no part of its word
_QUALIFIER = re.compile(r" \([^()]*\)$")
_BRACKETS = re.compile(r"\([^()]*\)$")  # of a heading such as "open(path)"
_NUMBERING = re.compile(r"^\d+(?:\.\d+)*\.? +")
_LONGEST_NAME = 16  # words


def short_title(title: str) -> str:
    """A text calls "Heat (film)" Heat."""
    return _QUALIFIER.sub("", title)


def mentions_title(text: str, title: str) -> bool:
    """In any letter case."""
    return holds_phrase(text.lower(), short_title(title).lower())


def holds_phrase(text: str, phrase: str) -> bool:
    """As whole words."""
    start = text.find(phrase) if phrase else -1
    while start >= 0:
        end = start + len(phrase)
        if not text[start - 1 : start].isalnum() and not text[end : end + 1].isalnum():
            return True
        start = text.find(phrase, start + 1)
    return False


@cache
def stopwords() -> frozenset[str]:
    from bm25s.stopwords import STOPWORDS_EN_PLUS  # here, so that --help and GMQS need no bm25s

    logging.getLogger("bm25s").setLevel(logging.NOTSET)  # it asks for debug lines, whatever the user's level
    return frozenset(STOPWORDS_EN_PLUS)


@lru_cache(maxsize=1 << 17)
def fold(word: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", word.casefold()) if not unicodedata.combining(c))


def key(phrase: str) -> str:
    """Without case, accents, punctuation or spacing."""
    return " ".join(map(fold, WORD.findall(phrase)))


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


class TitleMention(NamedTuple):
    key: str
    words: str  # as the text has them


class TitleFinder:
    """Finds titles or headings, by their keys, in a text: the longest at each place."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = {name for name in keys if name.count(" ") < _LONGEST_NAME and not name.isdigit()}
        lengths = defaultdict(set)
        for name in self.keys:
            lengths[name.partition(" ")[0]].add(name.count(" ") + 1)
        self.lengths = {first: sorted(counts, reverse=True) for first, counts in lengths.items()}

    def find(self, text: str) -> Iterator[TitleMention]:
        words = list(WORD.finditer(text))
        folded, start = [fold(word[0]) for word in words], 0
        while start < len(words):
            for length in self.lengths.get(folded[start], ()):
                found = " ".join(folded[start : start + length])
                if start + length <= len(words) and found in self.keys:
                    written = text[words[start].start() : words[start + length - 1].end()]
                    if _is_name(written, folded[start : start + length]):
                        yield TitleMention(found, written)
                        start += length - 1
                        break
            start += 1


def _is_name(written: str, words: list[str]) -> bool:
    """One plain word in lower case, such as "state", is no mention of the section called State."""
    content = sum(word not in stopwords() for word in words)
    is_plain = written.islower() and written.replace(" ", "").isalpha()
    return content > 1 or (not is_plain and (content == 1 or (written.istitle() and len(words) > 1)))
