"""Finding mentions of titles in text.

Shards and trained runs match a title's exact words, because their stored edges and weights were made that
way. The titles in a search index come from people's own files, so `TitleFinder` also ignores accents and
punctuation.
"""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import NamedTuple

WORD = re.compile(r"[^\W²³¹⁰-ₜ]+")  # superscripts and subscripts are not part of a word
_QUALIFIER = re.compile(r" \([^()]*\)$")
_BRACKETS = re.compile(r"\([^()]*\)$")  # as in the heading "open(path)"
_NUMBERING = re.compile(r"^\d+(?:\.\d+)*\.? +")
_LONGEST_NAME = 16  # words


def short_title(title: str) -> str:
    """The title without its bracketed qualifier: "Heat (film)" becomes "Heat"."""
    return _QUALIFIER.sub("", title)


def mentions_title(text: str, title: str) -> bool:
    """Whether `text` contains the short form of `title`, in any letter case."""
    return contains_phrase(text.lower(), short_title(title).lower())


def contains_phrase(text: str, phrase: str) -> bool:
    """Whether `text` contains `phrase` as whole words."""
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

    logging.getLogger("bm25s").setLevel(logging.NOTSET)  # bm25s sets its own logger to DEBUG on import
    return frozenset(STOPWORDS_EN_PLUS)


@lru_cache(maxsize=1 << 17)
def fold(word: str) -> str:
    """The word in lower case and without accents."""
    return "".join(c for c in unicodedata.normalize("NFKD", word.casefold()) if not unicodedata.combining(c))


def phrase_key(phrase: str) -> str:
    """A phrase's lookup key: its words without case or accents, joined by single spaces."""
    return " ".join(map(fold, WORD.findall(phrase)))


def title_keys(title: str) -> set[str]:
    """The keys by which a text may refer to a title.

    "Heat (1995 film)" may be called "Heat", and "Anne Howard, Countess of Arundel" may be called "Anne
    Howard".
    """
    plain = short_title(title)
    short = plain.partition(", ")[0]
    return {phrase_key(title), phrase_key(plain), phrase_key(short if " " in short else plain)}


def heading_key(heading: str) -> str:
    """A heading's key, without its section number or trailing brackets."""
    return phrase_key(_BRACKETS.sub("", _NUMBERING.sub("", heading)))


def phrases(text: str) -> set[str]:
    """The keys of all the word n-grams in `text` that are short enough to be a name."""
    words = phrase_key(text).split()
    return {
        " ".join(words[start:end])
        for start in range(len(words))
        for end in range(start + 1, min(len(words), start + _LONGEST_NAME) + 1)
    }


class TitleMention(NamedTuple):
    key: str
    words: str  # as written in the text


class TitleFinder:
    """Finds mentions of titles or headings in a text, given their keys. The longest match wins."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = {name for name in keys if name.count(" ") < _LONGEST_NAME and not name.isdigit()}
        lengths = defaultdict(set)  # for each first word, the lengths in words of the keys that start with it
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
    """Whether a match reads as a name. The plain word "state" does not mention a section called State."""
    content_words = sum(word not in stopwords() for word in words)
    if content_words > 1:
        return True
    if written.islower() and written.replace(" ", "").isalpha():
        return False
    return content_words == 1 or (written.istitle() and len(words) > 1)
