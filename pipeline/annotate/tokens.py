"""Splits an example into sentences and tokens. Nothing here needs NLTK's downloadable data."""

from collections.abc import Callable
from dataclasses import fields
from functools import lru_cache
from itertools import chain

from gensim.parsing.preprocessing import STOPWORDS
from nltk.tokenize import NLTKWordTokenizer

from ..example import Document, Example, Labels, Rejected
from .sentences import normalise, split_sentences

MAX_SENTENCES = 2_000

STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
_WORD_TOKENIZER = NLTKWordTokenizer()
_FUSED_WORDS = frozenset({"cannot", "gimme", "gonna", "gotta", "lemme", "wanna"})  # NLTK splits these


@lru_cache(maxsize=1 << 17)
def _word_tokens(word: str, ends_sentence: bool = False) -> list[str]:
    """NLTK's tokens for one space-delimited word. A plain word takes a fast path that avoids NLTK."""
    letters = word.removesuffix("." if ends_sentence else ",")
    if letters.isalnum() and letters.lower() not in _FUSED_WORDS:
        return [letters] if letters == word else [letters, word[-1]]
    if ends_sentence:
        return _WORD_TOKENIZER.tokenize(word)
    return _WORD_TOKENIZER.tokenize(f"{word} x")[:-1]  # the dummy word stops NLTK splitting off a full stop


def tokenize(sentence: str) -> list[str]:
    """NLTK's tokens for a sentence.

    NLTK's rules depend only on a word and on whether it ends the sentence, so results are cached by word.
    """
    if not sentence:
        return []
    *inner, last = sentence.translate(STRAIGHT_QUOTES).split()
    return [*chain.from_iterable(map(_word_tokens, inner)), *_word_tokens(last, True)]


def is_content(word: str) -> bool:
    """Whether a lower-cased token is a content word: it has a letter, and is no stop word or clitic."""
    return word not in STOPWORDS and "'" not in word[:2] and any(map(str.isalpha, word))


def split_example(example: Example, tokenize: Callable[[str], list[str]] = tokenize) -> Document:
    if len(example.texts) > MAX_SENTENCES:
        raise Rejected("too_long", f"{len(example.texts):,} paragraphs; the limit is {MAX_SENTENCES:,}")
    by_paragraph = [
        text.splitlines() if example.is_split else split_sentences(text) for text in example.texts
    ]
    sentences = list(chain.from_iterable(by_paragraph))
    if len(sentences) > MAX_SENTENCES:
        raise Rejected("too_long", f"{len(sentences):,} sentences; the limit is {MAX_SENTENCES:,}")
    question = normalise(example.question)
    answer = example.answer.splitlines() if example.is_split else split_sentences(example.answer)
    return Document(
        id=example.id,
        question=question,
        titles=example.titles,
        sentences=sentences,
        paragraphs=[index for index, paragraph in enumerate(by_paragraph) for _ in paragraph],
        tokens=[tokenize(text) for text in (question, *sentences)],
        answer=answer,
        answer_tokens=[tokenize(text) for text in answer],
        **{label.name: getattr(example, label.name) for label in fields(Labels)},
    )
