"""A document's n-grams (words and word pairs) as ROUGE counts them: stemmed, without punctuation.

Shapes: w document word, 2 its n-grams (the word itself, then the word pair that ends with it).
"""

from typing import NamedTuple

import numpy as np

from ...pipeline.annotate.stems import stems
from ...pipeline.shards import SPECIAL_WORDS, Vocabulary

NO_STEM = -1  # the stem id of a token that ROUGE ignores, such as punctuation
_MAX_STEMS = 1 << 24  # more than any vocabulary has, with an example's unknown words


class NGrams(NamedTuple):
    firsts: np.ndarray  # [w, 2], the index of the word at which the same n-gram first occurs
    ranks: np.ndarray  # [w, 2], k for the n-gram's kth occurrence, and 0 where ROUGE sees no n-gram
    labels: np.ndarray  # [w, 2], whether the answer has the n-gram k times or more
    answer_length: int


def stem_ids(vocabulary: Vocabulary) -> np.ndarray:
    """Each word's stem id, which is the id of the vocabulary's first word with the same stem."""
    seen: dict[tuple[str, ...], int] = {(): NO_STEM}
    ids = np.array(
        [seen.setdefault(tuple(stems(word)), word_id) for word_id, word in enumerate(vocabulary.words)]
    )
    ids[: len(SPECIAL_WORDS)] = NO_STEM
    return ids


def stemmed(words: np.ndarray, stem_of: np.ndarray) -> np.ndarray:
    """Maps word ids to stem ids. A word outside the vocabulary is its own stem."""
    return np.where(words < len(stem_of), stem_of.take(words, mode="clip"), words)


def find_ngrams(document: np.ndarray, lengths: np.ndarray, answer: np.ndarray) -> NGrams:
    """Finds a document's n-grams, and labels those that the answer has.

    `document` and `answer` hold stem ids, and `lengths` are those of the document's sentences.
    """
    keys = _keys(document, np.arange(len(lengths)).repeat(lengths))
    wanted = _keys(answer, np.zeros_like(answer))
    firsts, ranks = (found.reshape(-1, 2) for found in occurrences(keys.ravel()))
    pool = np.sort(wanted, axis=None)
    counts = pool.searchsorted(keys, "right") - pool.searchsorted(keys)
    is_seen = keys != NO_STEM
    length = np.count_nonzero(wanted[:, 0] != NO_STEM)
    return NGrams(firsts // 2, ranks * is_seen, (ranks <= counts) & is_seen, int(length))


def occurrences(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each key, the index at which it first occurs, and which occurrence this is, counting from 1."""
    order = keys.argsort(kind="stable")
    starts = keys[order].searchsorted(keys[order])
    firsts, ranks = np.empty_like(order), np.empty_like(order)
    firsts[order], ranks[order] = order[starts], np.arange(len(keys)) - starts + 1
    return firsts, ranks


def _keys(words: np.ndarray, sentences: np.ndarray) -> np.ndarray:
    """A key [w, 2] for each n-gram, the same for equal n-grams. No pair crosses the end of a sentence."""
    keys = np.full((len(words), 2), NO_STEM)
    keys[:, 0] = words
    seen = np.flatnonzero(keys[:, 0] != NO_STEM)
    is_pair = sentences[seen[:-1]] == sentences[seen[1:]]
    before, after = seen[:-1][is_pair], seen[1:][is_pair]
    keys[after, 1] = (keys[before, 0] + 1) * _MAX_STEMS + keys[after, 0]
    return keys
