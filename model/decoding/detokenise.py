"""From generated word ids back to normal text: letter case, spacing, and one sentence a line."""

import re
from collections import Counter
from itertools import chain

from nltk.tokenize.treebank import TreebankWordDetokenizer

from ...pipeline.shards import Row, Vocabulary

SENTENCE_ENDS = (".", "!", "?")
_CLOSERS = ("''", ")", "]", *SENTENCE_ENDS)
# NLTK takes these for brackets, and would write "p <0.05" and "age> 70".
_COMPARISONS = {"<": "\ue000", ">": "\ue001"}
_RESTORE = str.maketrans({stand_in: sign for sign, stand_in in _COMPARISONS.items()})
_FIRST_WORD = re.compile(r"^(\W*)([a-z][^\sA-Z]*)(?=\s|$)")  # leaves "mRNA" and "iPhone" alone
_detokenize = TreebankWordDetokenizer().detokenize


def detokenise(words: list[int], row: Row, vocabulary: Vocabulary) -> str:
    """`words` are ids as the shards have them."""
    sentences: list[list[str]] = []
    has_ended = True
    for token in cased_words(words, row, vocabulary):
        if has_ended and sentences and token == sentences[-1][-1] == ".":
            continue
        if not sentences or (has_ended and token not in _CLOSERS):
            sentences.append([])
            has_ended = False
        sentences[-1].append(_COMPARISONS.get(token, token))
        has_ended |= token in SENTENCE_ENDS
    return "\n".join(_capitalised(_detokenize(tokens).translate(_RESTORE)) for tokens in sentences)


def cased_words(words: list[int], row: Row, vocabulary: Vocabulary) -> list[str]:
    spellings = _source_spellings(row, vocabulary)
    return [spellings.get(word) or vocabulary.spellings[word] for word in words]


def _source_spellings(row: Row, vocabulary: Vocabulary) -> dict[int, str]:
    """A capital that starts a sentence, or is in a title, counts only for a word seen nowhere else."""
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
