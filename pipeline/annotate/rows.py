"""Runs every annotator on a tokenised document, to make its shard row."""

from itertools import chain

import numpy as np

from ..example import Document
from ..migrations.shards import has_term_clusters
from ..row import Row
from ..shards import UNKNOWN
from .coreference import Resolved, Resolver, stored_clusters
from .fitted import Fitted
from .hierarchy import build_hierarchy
from .oracle import find_oracles
from .similarity import find_neighbours
from .support import support_labels
from .tokens import is_content
from .topics import assign_topics
from .vocabulary import number_words


def annotate(documents: list[Document], fitted: Fitted, resolve: Resolver) -> list[Row]:
    """One row for each document. It takes a batch, because spaCy parses a batch faster."""
    nodes = [[document.question, *document.sentences] for document in documents]
    resolved = resolve(nodes, with_terms=has_term_clusters(fitted.lda))
    return [_row(document, found, fitted) for document, found in zip(documents, resolved, strict=True)]


def _row(document: Document, resolved: Resolved, fitted: Fitted) -> Row:
    numbered, unknown = number_words(document.tokens + document.answer_tokens, fitted.word_ids)
    word_ids, answer_ids = numbered[: len(document.tokens)], numbered[len(document.tokens) :]
    counts, words = _count_content_words(word_ids, unknown, fitted)
    similar = find_neighbours(counts, fitted.idf[words])
    return {
        "id": document.id,
        "question": document.question,
        "titles": document.titles,
        "sentences": document.sentences,
        "paragraphs": document.paragraphs,
        "tokens": document.tokens,
        "word_ids": word_ids,
        "relevance": similar.relevance,
        "neighbours": similar.neighbours,
        "similarities": similar.similarities,
        "topics": assign_topics(counts, fitted.lda_for(document.sentences)[:, words]),
        "clusters": stored_clusters(resolved.clusters),
        **build_hierarchy(document, resolved.names),
        "answer": document.answer,
        "answer_ids": list(chain.from_iterable(answer_ids)),
        "decision": document.decision,
        "oracles": find_oracles(document.sentences, document.answer),
        **support_labels(document),
    }


def _count_content_words(
    word_ids: list[list[int]], unknown: list[str], fitted: Fitted
) -> tuple[np.ndarray, np.ndarray]:
    """A [node, word] matrix of content-word counts, and the vocabulary id of each of its columns.

    Each out-of-vocabulary word gets a column of its own, with the id `UNKNOWN`.
    """
    nodes = np.repeat(np.arange(len(word_ids)), [len(ids) for ids in word_ids])
    ids = np.fromiter(chain.from_iterable(word_ids), np.int64)
    is_kept = np.concatenate([fitted.idf > 0, np.array([is_content(word) for word in unknown], bool)])[ids]
    words, columns = np.unique(ids[is_kept], return_inverse=True)
    counts = np.zeros((len(word_ids), len(words)))
    np.add.at(counts, (nodes[is_kept], columns), 1)
    return counts, np.where(words < len(fitted.idf), words, UNKNOWN)
