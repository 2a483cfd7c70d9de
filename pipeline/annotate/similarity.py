"""tf-idf cosine similarity between nodes: Sim of GMQS eq. 10."""

from dataclasses import dataclass

import numpy as np
from gensim.corpora import Dictionary
from gensim.models import TfidfModel

from ..shards import SPECIAL_WORDS, Vocabulary
from .tokens import is_content

NEIGHBOURS = 5


@dataclass(frozen=True)
class Similarity:
    relevance: list[float]  # of each sentence to the question
    neighbours: list[list[int]]  # most similar first
    similarities: list[list[float]]


def fit_idf(vocabulary: Vocabulary, examples: int) -> np.ndarray:
    """Each word's idf weight, or 0 for a stop word. The `<unk>` entry is the weight of an unseen word."""
    dictionary = Dictionary()
    dictionary.token2id = {word: index for index, word in enumerate(vocabulary.words)}
    dictionary.dfs = dict(enumerate(vocabulary.example_counts))
    dictionary.num_docs = examples + 1  # one more, so that a word in every example keeps some weight
    idfs = TfidfModel(dictionary=dictionary).idfs
    idf = np.array([idfs[index] if is_content(word) else 0.0 for index, word in enumerate(vocabulary.words)])
    idf[: len(SPECIAL_WORDS)] = [0, np.log2(examples + 1), 0, 0]
    return idf.astype(np.float32)


def find_neighbours(counts: np.ndarray, idf: np.ndarray) -> Similarity:
    """Each sentence's similarity to the question, and its most similar sentences.

    `counts` is [node, word] and `idf` is [word].
    """
    vectors = counts * idf
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    # Rounding makes ties, and so the neighbours, the same on every processor.
    cosines = (vectors @ vectors.T).round(5)
    between = cosines[1:, 1:]
    np.fill_diagonal(between, 0)

    order = np.argsort(-between, axis=1, kind="stable")
    ranked = np.take_along_axis(between, order, axis=1)
    # Also keep each neighbour that is more similar than all the sentences before it. Then the most similar
    # sentence is still in the list wherever the trainer truncates the document.
    is_best_so_far = np.diff(np.maximum.accumulate(between, axis=1), axis=1, prepend=0) > 0
    kept = np.take_along_axis(is_best_so_far, order, axis=1)
    kept[:, :NEIGHBOURS] = ranked[:, :NEIGHBOURS] > 0
    return Similarity(
        relevance=cosines[0, 1:].tolist(),
        neighbours=[row[keep].tolist() for row, keep in zip(order, kept, strict=True)],
        similarities=[row[keep].tolist() for row, keep in zip(ranked, kept, strict=True)],
    )
