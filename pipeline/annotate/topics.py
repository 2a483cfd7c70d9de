"""The latent topic of each node: LDA of GMQS eq. 11."""

import numpy as np
from gensim.matutils import dirichlet_expectation
from gensim.models import LdaModel

from ..shards import NO_TOPIC

ITERATIONS = 20

Bag = list[tuple[int, int]]  # a bag of words: (word id, count)


def fit_lda(paragraphs: list[Bag], words: int, topics: int) -> np.ndarray:
    """Fits LDA, and returns exp E[log β] as [topic, word], with 0 for unseen words."""
    weights = np.zeros((topics, words), np.float32)
    seen = sorted({word for bag in paragraphs for word, _ in bag})
    if seen:
        compact = {word: index for index, word in enumerate(seen)}
        corpus = [[(compact[word], count) for word, count in bag] for bag in paragraphs if bag]
        lda = LdaModel(
            corpus, topics, dict(enumerate(seen)), passes=3, chunksize=500, eval_every=None, random_state=0
        )
        weights[:, seen] = lda.expElogbeta
    return weights


def assign_topics(counts: np.ndarray, weights: np.ndarray) -> list[int]:
    """The likeliest topic of each row of `counts` [node, word], given `weights` [topic, word].

    This is gensim's variational step for all nodes at once. It starts from ones where gensim starts from
    random numbers, so a topic does not depend on what was processed before.
    """
    known = weights.any(axis=0)
    counts, weights = counts[:, known], weights[:, known].astype(np.float64)
    prior = 1 / len(weights)
    gamma = np.ones((len(counts), len(weights)))
    for _ in range(ITERATIONS):
        theta = np.exp(dirichlet_expectation(gamma))
        gamma = prior + theta * ((counts / (theta @ weights)) @ weights.T)
    return np.where(counts.any(axis=1), gamma.argmax(axis=1), NO_TOPIC).tolist()
