"""From generated word ids back to normal text: letter case, spacing, and one sentence a line."""

import re
from collections import Counter
from itertools import accumulate, chain, pairwise

from nltk.tokenize.treebank import TreebankWordDetokenizer

from ...pipeline.row import Row
from ...pipeline.shards import START, Vocabulary

SENTENCE_ENDS = (".", "!", "?")
_CLOSERS = ("''", ")", "]", *SENTENCE_ENDS)
# NLTK takes these for brackets, and would write "p <0.05" and "age> 70".
_COMPARISONS = {"<": "\ue000", ">": "\ue001"}
# Placeholders between two tokens that the source has with no space, or with one. NLTK leaves them alone.
_JOINED, _APART = "\ue002", "\ue003"
_RESTORE = str.maketrans(
    {stand_in: sign for sign, stand_in in _COMPARISONS.items()} | {_JOINED: "", _APART: " "}
)
_DOUBLE_QUOTE = re.compile("``|['‘’]{2}")
_FIRST_WORD = re.compile(r"^(\W*)([a-z][^\sA-Z]*)(?=\s|$)")  # leaves "mRNA" and "iPhone" alone
_detokenize = TreebankWordDetokenizer().detokenize


def detokenise(words: list[int], row: Row, vocabulary: Vocabulary) -> str:
    """Turns the shards' word ids into text. Two words that are adjacent in the source keep its spacing."""
    sentences: list[list[str]] = []
    has_ended, gaps = True, _source_gaps(row)
    for pair, token in zip(pairwise([START, *words]), cased_words(words, row, vocabulary), strict=True):
        if has_ended and sentences and token == sentences[-1][-1] == ".":
            continue
        gap = gaps.get(pair)
        if not sentences or (has_ended and token not in _CLOSERS and gap != _JOINED):
            sentences.append([])
            has_ended, gap = False, None
        if gap:
            sentences[-1].append(gap)
        sentences[-1].append(_COMPARISONS.get(token, token))
        has_ended = token in SENTENCE_ENDS or (has_ended and token in _CLOSERS)
    return "\n".join(_capitalised(_spaced(tokens)) for tokens in sentences)


def _spaced(tokens: list[str]) -> str:
    text = re.sub(f" ?([{_JOINED}{_APART}]) ?", r"\1", _detokenize(tokens))
    return text.translate(_RESTORE)


def _source_gaps(row: Row) -> dict[tuple[int, int], str]:
    """Maps each pair of adjacent words in the source to `_APART` or `_JOINED`, by its first occurrence."""
    gaps: dict[tuple[int, int], str] = {}
    for text, tokens, ids in zip(
        [row["question"], *row["sentences"]], row["tokens"], row["word_ids"], strict=True
    ):
        # Tokens keep every character but the spaces, and differ only in their quotation marks.
        starts = {0, *accumulate(map(_length, text.split()))}
        for pair, offset in zip(pairwise(ids), accumulate(map(_length, tokens)), strict=False):
            gaps.setdefault(pair, _APART if offset in starts else _JOINED)
    return gaps


def _length(text: str) -> int:
    return len(_DOUBLE_QUOTE.sub('"', text))


def cased_words(words: list[int], row: Row, vocabulary: Vocabulary) -> list[str]:
    """Restores the letter case of each word.

    A word takes the case that it has in the document after the same previous word. Failing that, it takes
    its commonest case in the document, and failing that, its case in the vocabulary.
    """
    spellings = _source_spellings(row, vocabulary)
    by_pair: dict[tuple[int, int], str] = {}
    sentences = list(zip(row["word_ids"][1:], row["tokens"][1:], strict=True))
    for ids, tokens in reversed(sentences):  # so that the earliest sentence wins
        by_pair.update(zip(pairwise(ids), tokens[1:], strict=True))
    return [
        by_pair.get((previous, word)) or spellings.get(word) or vocabulary.spellings[word]
        for previous, word in pairwise([START, *words])
    ]


def _source_spellings(row: Row, vocabulary: Vocabulary) -> dict[int, str]:
    """Each word's commonest spelling inside the document's sentences.

    A sentence's first word and the question's words are often capitalised for that reason alone. Their
    spelling is used only for a word that is outside the vocabulary and occurs nowhere else.
    """
    nodes = [
        list(zip(ids, tokens, strict=True))
        for ids, tokens in zip(row["word_ids"], row["tokens"], strict=True)
    ]
    unknown = {word: token for word, token in chain.from_iterable(nodes) if word >= len(vocabulary.words)}
    inner: dict[int, Counter[str]] = {}
    for word, token in chain.from_iterable(sentence[1:] for sentence in nodes[1:]):
        inner.setdefault(word, Counter())[token] += 1
    return unknown | {word: counts.most_common(1)[0][0] for word, counts in inner.items()}


def _capitalised(sentence: str) -> str:
    return _FIRST_WORD.sub(lambda match: match[1] + match[2].capitalize(), sentence)
