"""Node features (section 3.2): first-token vectors of a frozen language model, cached on disk.

Shapes: n encoded node, d the model's width.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import accumulate, chain, islice
from pathlib import Path

import numpy as np
import torch
import transformers

from ...errors import UserError
from ...pipeline.row import Row
from ..data.arrays import cache_folder
from ..devices import autocast, has_bf16, inference
from ..pretrained import (
    commit_of,
    fingerprint,
    load_config,
    load_model,
    load_tokenizer,
    loading,
    padded_batches,
)
from .settings import SelectorSettings

COLUMNS = ("id", "question", "sentences", "paragraphs", "plain_titles", "entities", "entity_paragraphs")
MAX_TOKENS = 256  # of a text pair
_SORTED_TOGETHER = 64  # rows

Texts = list[str | tuple[str, str]]


def node_texts(row: Row, settings: SelectorSettings) -> Texts:
    """The text or text pair to encode for each node. Entities come last, so they can be left out."""
    titles, sentences = row["plain_titles"], row["sentences"]
    if settings.cues:  # add the title, because most sentences name their subject only by a pronoun
        pairs = zip(row["paragraphs"], sentences, strict=True)
        sentences = [f"{titles[paragraph]}: {text}" for paragraph, text in pairs]
    texts: Texts = [row["question"], *((row["question"], sentence) for sentence in sentences), *titles]
    if settings.entity_features:
        entities = zip(row["entity_paragraphs"], row["entities"], strict=True)
        texts += [(titles[paragraph], entity) for paragraph, entity in entities]
    return texts


@dataclass(frozen=True)
class FeatureCache:
    """A SQLite file for each model, with a record for each example, keyed by its texts."""

    path: Path

    @classmethod
    def of_model(cls, model: str) -> "FeatureCache":
        folder = cache_folder()
        folder.mkdir(parents=True, exist_ok=True)
        cache = cls(folder / f"node-features-{model[:16]}.sqlite")
        with cache._opened() as database:
            database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, vectors BLOB)")
        return cache

    def missing(self, examples: list[Texts]) -> list[Texts]:
        query = "SELECT 1 FROM features WHERE key = ?"
        with self._opened() as database:
            return [texts for texts in examples if not database.execute(query, [_key(texts)]).fetchone()]

    def read(self, texts: Texts) -> np.ndarray:
        with self._opened() as database:
            (data,) = database.execute("SELECT vectors FROM features WHERE key = ?", [_key(texts)]).fetchone()
        return np.frombuffer(data, np.float16).reshape(len(texts), -1)

    def write(self, examples: list[Texts], vectors: list[np.ndarray]) -> None:
        records = [
            (_key(t), matrix.astype(np.float16).tobytes())
            for t, matrix in zip(examples, vectors, strict=True)
        ]
        with self._opened() as database:
            database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", records)

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        """A new connection, for one transaction. Loader processes cannot share a connection."""
        try:
            with closing(sqlite3.connect(self.path, timeout=600)) as database, database:
                yield database
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The feature cache {self.path} cannot be used ({error}). Delete it, or set HOPGRAPH_CACHE "
                "to a folder with room."
            ) from error


def _key(texts: Texts) -> bytes:
    return hashlib.sha256(json.dumps(texts).encode()).digest()


class NodeEncoder:
    """The frozen language model, with its cache of vectors."""

    def __init__(self, settings: SelectorSettings, device: torch.device, revision: str | None = None) -> None:
        self.settings, self.device, name = settings, device, settings.encoder
        with loading(name):
            revision = commit_of(name, revision)
            config = load_config(name, revision)
            self.is_ranker = config.num_labels == 1 and "SequenceClassification" in str(config.architectures)
            kind = (
                transformers.AutoModelForSequenceClassification if self.is_ranker else transformers.AutoModel
            )
            model, report = load_model(kind, config, name, revision, output_loading_info=True)
            self.tokenizer = load_tokenizer(name, revision)
        # Weights that the checkpoint lacks, such as an unused pooler, are random. Leave them out of the hash.
        stored = [weight for key, weight in model.named_parameters() if key not in report["missing_keys"]]
        digest = fingerprint(stored)
        self.identity = {"revision": revision, "sha256": digest}
        self.model, self.width = model.to(device).eval(), config.hidden_size
        self.max_tokens = min(MAX_TOKENS, self.tokenizer.model_max_length)
        self.cache = FeatureCache.of_model(digest)

    def fill_cache(self, rows: Iterable[Row]) -> None:
        rows = iter(rows)
        while group := [node_texts(row, self.settings) for row in islice(rows, _SORTED_TOGETHER)]:
            if missing := self.cache.missing(group):
                vectors = self.encode(list(chain.from_iterable(missing)))
                self.cache.write(missing, np.split(vectors, list(accumulate(map(len, missing[:-1])))))

    def encode(self, texts: Texts) -> np.ndarray:
        """[n, d + 1]: each text's vector, and then its relevance score if the model is a ranker, or 0."""
        tokens = self.tokenizer(texts, truncation=True, max_length=self.max_tokens)
        vectors = np.zeros((len(texts), self.width + 1), np.float32)
        for chosen, batch in padded_batches(tokens, self.tokenizer, self.device):
            with inference(), autocast(self.device, has_bf16(self.device)):
                output = self.model(**batch, output_hidden_states=True)
            vectors[chosen, :-1] = output.hidden_states[-1][:, 0].float().cpu()
            if self.is_ranker:
                vectors[chosen, -1] = output.logits[:, 0].float().cpu()
        return vectors
