"""The "fitted files": the vocabulary, idf weights and LDA models that are learned from the training split."""

import io
import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..example import Document, document_hash
from ..migrations.shards import migrate_lda
from ..shards import IDF, LDA, VOCABULARY, Vocabulary
from .similarity import fit_idf
from .tokens import is_content
from .topics import Bag, fit_lda
from .vocabulary import WordCounts

# LDA gives nearly every sentence the same topic in a document that it was fitted on, but several topics in an
# unseen one. So the documents are hashed into two halves, and each half takes its topics from a model fitted
# on the other. Training and test documents then get similar topical edges.
_LDA_MODELS = 2


@dataclass(frozen=True)
class Fitted:
    vocabulary: Vocabulary
    idf: np.ndarray  # [word]
    lda: np.ndarray  # [model, topic, word]

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.vocabulary.words)}

    def lda_for(self, sentences: list[str]) -> np.ndarray:
        """The [topic, word] weights of the LDA model that was not fitted on this document's half."""
        return self.lda[_model_for(sentences, len(self.lda))]

    @staticmethod
    def content_words(tokens: list[str]) -> list[str]:
        """The distinct words, lower-cased, that tf-idf and LDA count."""
        return list(dict.fromkeys(filter(is_content, map(str.lower, tokens))))

    @classmethod
    def fit(cls, counts: WordCounts, sample: Iterable[Document], topics: int) -> "Fitted":
        vocabulary = counts.vocabulary()
        idf = fit_idf(vocabulary, counts.examples)
        content_ids = {word: index for index, word in enumerate(vocabulary.words) if idf[index]}
        bags: list[list[Bag]] = [[] for _ in range(_LDA_MODELS)]
        for document in sample:
            other = 1 - _model_for(document.sentences, _LDA_MODELS)
            bags[other] += _paragraph_bags(document, content_ids)
        return cls(vocabulary, idf, np.stack([fit_lda(half, len(idf), topics) for half in bags]))

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> "Fitted":
        idf, lda = (np.load(io.BytesIO(files[name]), allow_pickle=False) for name in (IDF, LDA))
        return cls(Vocabulary.from_json(files[VOCABULARY]), idf, migrate_lda(lda))

    def to_files(self) -> dict[str, bytes]:
        files = {VOCABULARY: json.dumps(vars(self.vocabulary)).encode()}
        for name, array in ((IDF, self.idf), (LDA, self.lda)):
            buffer = io.BytesIO()
            np.save(buffer, array)
            files[name] = buffer.getvalue()
        return files


def _model_for(sentences: list[str], models: int) -> int:
    return document_hash(sentences) % models


def _paragraph_bags(document: Document, ids: dict[str, int]) -> list[Bag]:
    """A bag of words for each paragraph. LDA is fitted on these, as a sentence has too few words."""
    bags: dict[int, Counter[int]] = defaultdict(Counter)
    for paragraph, tokens in zip(document.paragraphs, document.tokens[1:], strict=True):
        bags[paragraph].update(ids[word] for word in map(str.lower, tokens) if word in ids)
    return [sorted(bag.items()) for bag in bags.values()]
