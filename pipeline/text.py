"""Sentences and tokens, by NLTK. Nothing here needs NLTK's downloadable data."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from itertools import chain
from string import ascii_lowercase

from gensim.parsing.preprocessing import STOPWORDS
from nltk.tokenize import NLTKWordTokenizer
from nltk.tokenize.punkt import _ORTHO_MID_LC, PunktParameters, PunktSentenceTokenizer

from .example import Document, Example, Rejected

MAX_SENTENCES = 2_000

ABBREVIATIONS = frozenset(
    re.findall(
        r"\S+",
        """al approx apr aug ave b.i.d ca cf co corp dec dept dr eg esp etc feb fig figs fl ft ie inc incl jan
        jr lb lbs ltd mr mrs ms mt nov oct oz ph.d prof pt qt resp s.e.m sep sept sp spp sq sr st subsp tbs
        tbsp tsp u.s.a viz vol vs""",
    )
) | {f"{one}.{other}" for one in ascii_lowercase for other in ascii_lowercase}  # "e.g." and "J.K."

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u2060\ufeff]")
_LIST_NUMBER = re.compile(r"\d{1,2}\.")
_PLAIN_ENDING = re.compile(r"([A-Za-z]{2,})\. \S")
STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
_WORD_TOKENIZER = NLTKWordTokenizer()
_FUSED_WORDS = frozenset({"cannot", "gimme", "gonna", "gotta", "lemme", "wanna"})  # NLTK splits these
has_word = re.compile(r"[^\W_]").search


class _QuickPunkt(PunktSentenceTokenizer):
    """Punkt's own answers. After a plain word that is no abbreviation, it always ends the sentence."""

    def text_contains_sentbreak(self, text: str) -> bool:
        plain = _PLAIN_ENDING.match(text)
        return bool(plain and plain[1].lower() not in ABBREVIATIONS) or super().text_contains_sentbreak(text)


def _punkt() -> PunktSentenceTokenizer:
    parameters = PunktParameters()
    parameters.abbrev_types = set(ABBREVIATIONS)
    # Knowing that "the" is normally lower case lets "vitamin D. The" and "etc. The" end a sentence.
    for word in STOPWORDS:
        parameters.add_ortho_context(word, _ORTHO_MID_LC)
    return _QuickPunkt(parameters)


_PUNKT = _punkt()


def normalise(text: str) -> str:
    """One line, single plain spaces, composed accents and no invisible characters."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def split_sentences(text: str) -> list[str]:
    sentences: list[str] = []
    for line in text.split("\n"):
        found: list[str] = []
        for sentence in _PUNKT.tokenize(normalise(line)):
            if found and (_LIST_NUMBER.fullmatch(found[-1]) or not has_word(sentence)):
                found[-1] += f" {sentence}"
            else:
                found.append(sentence)
        sentences += filter(has_word, found)
    return sentences


@lru_cache(maxsize=1 << 17)
def _word_tokens(word: str, ends_sentence: bool = False) -> list[str]:
    letters = word.removesuffix("." if ends_sentence else ",")
    if letters.isalnum() and letters.lower() not in _FUSED_WORDS:
        return [letters] if letters == word else [letters, word[-1]]
    return _WORD_TOKENIZER.tokenize(word) if ends_sentence else _WORD_TOKENIZER.tokenize(f"{word} x")[:-1]


def tokenize(sentence: str) -> list[str]:
    """NLTK's tokens. Its rules look no further than a word and the sentence's end, so they can be cached."""
    if not sentence:
        return []
    *inner, last = sentence.translate(STRAIGHT_QUOTES).split()
    return [*chain.from_iterable(map(_word_tokens, inner)), *_word_tokens(last, True)]


def is_content(word: str) -> bool:
    """Whether a lower-cased token says what a sentence is about."""
    return word not in STOPWORDS and "'" not in word[:2] and any(map(str.isalpha, word))


def split_example(example: Example, tokenize: Callable[[str], list[str]] = tokenize) -> Document:
    by_paragraph = [
        text.splitlines() if example.is_split else split_sentences(text) for text in example.texts
    ]
    sentences = list(chain.from_iterable(by_paragraph))
    if len(sentences) > MAX_SENTENCES:
        raise Rejected("too_long", f"{len(sentences):,} sentences; the limit is {MAX_SENTENCES:,}")
    question = normalise(example.question)
    answer = normalise(example.answer).splitlines() if example.is_split else split_sentences(example.answer)
    return Document(
        id=example.id,
        question=question,
        titles=example.titles,
        sentences=sentences,
        paragraphs=[index for index, paragraph in enumerate(by_paragraph) for _ in paragraph],
        tokens=[tokenize(text) for text in (question, *sentences)],
        answer=answer,
        answer_tokens=[tokenize(text) for text in answer],
        kind=example.kind,
        facts=example.facts,
        label_faults=example.label_faults,
    )
