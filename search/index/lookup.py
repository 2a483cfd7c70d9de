"""An index in memory, with the look-ups that the search needs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipeline.annotate.titles import TitleFinder, phrases
from ..rankers import Embedder
from . import migration, tables
from .keys import KeyKind, hashed, key_table
from .tables import IndexedDocument, Passage

_K1, _B = 1.5, 0.75  # BM25's parameters


class _KeyTable(NamedTuple):
    """The columns of a table of keys, sorted by key."""

    keys: np.ndarray
    passages: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, table: pa.Table) -> Self:
        return cls(table["key"].to_numpy(), table["passage"].to_numpy(), table["count"].to_numpy())


@dataclass(frozen=True, repr=False, eq=False)
class Index:
    documents: pa.Table  # `source` and `passages`; a passage's id is its position among all the passages
    vectors: np.ndarray  # a unit vector for each passage
    keys: list[_KeyTable]  # the stored table, and then that of any files that have changed since
    embedder: dict[str, str]  # its name and revision
    is_searched: np.ndarray  # false for each passage that is out of date or filtered out

    @classmethod
    def open(cls, folder: str, manifest: dict[str, Any] | None = None) -> Self:
        manifest = manifest or tables.read_manifest(folder)
        if migration.is_old(manifest):
            return cls._of(*migration.migrate_documents(folder, manifest), manifest["embedder"])

        def read_all(name: str, columns: list[str]) -> pa.Table:
            return pa.concat_tables(tables.read_tables(folder, manifest["tables"][name], columns))

        vectors = tables.vectors_of(read_all("vectors", ["vector"])).astype(np.float32)
        keys = _KeyTable.of(read_all("links", tables.KEYS.names))
        documents = read_all("documents", ["source", "passages"])
        return cls(documents, vectors, [keys], manifest["embedder"], np.ones(len(vectors), bool))

    @classmethod
    def of(cls, documents: Sequence[IndexedDocument], embedder: Embedder) -> Self:
        """Build an index in memory, without Beam."""
        texts = [passage.labelled for document in documents for passage in document.passages]
        return cls._of(documents, embedder.embed(texts).astype(np.float16), embedder.identity)

    @classmethod
    def _of(cls, documents: Sequence[IndexedDocument], vectors: np.ndarray, embedder: dict[str, str]) -> Self:
        table = tables.document_table(documents).select(["source", "passages"])
        keys = _KeyTable.of(key_table(passage for document in documents for passage in document.passages))
        return cls(table, vectors.astype(np.float32), [keys], embedder, np.ones(len(vectors), bool))

    def only(self, is_wanted: Callable[[str], bool]) -> Self:
        """A copy that searches only the sources for which `is_wanted` is true."""
        sources = self.documents["source"].to_pylist()
        wanted = {source: is_wanted(source) for source in set(sources)}
        by_document = np.array([wanted[source] for source in sources])
        return replace(self, is_searched=self.is_searched & by_document[self.document_ids])

    def followed_by(self, other: "Index") -> Self:
        """A copy with the passages of `other` appended."""
        return replace(
            self,
            documents=pa.concat_tables([self.documents, other.documents.cast(self.documents.schema)]),
            vectors=np.concatenate([self.vectors, other.vectors]),
            keys=[*self.keys, *(keys._replace(passages=keys.passages + len(self)) for keys in other.keys)],
            is_searched=np.concatenate([self.is_searched, other.is_searched]),
        )

    def __len__(self) -> int:
        return len(self.vectors)

    @cached_property
    def document_ids(self) -> np.ndarray:
        """For each passage, the row of its document."""
        lengths = pc.list_value_length(self.documents["passages"]).to_numpy()
        return np.repeat(np.arange(len(lengths)), lengths)

    def passage(self, id: int) -> Passage:
        document = self.document_ids[id]
        row = self.documents["passages"][document][id - int(np.searchsorted(self.document_ids, document))]
        return Passage.of_row(row.as_py(), id)

    @cached_property
    def texts(self) -> pa.ChunkedArray:
        """Each passage's path, title, headings and sentences, as one string with a line for each."""
        chunks = []
        for passages in pc.list_flatten(self.documents["passages"]).chunks:
            sentences = passages.field("sentences")
            texts = pa.ListArray.from_arrays(sentences.offsets, sentences.values.field("text"))
            lines = [pc.binary_join(listed, "\n") for listed in (passages.field("headings"), texts)]
            names = map(passages.field, ("path", "title"))
            chunks.append(pc.binary_join_element_wise(*names, *lines, "\n").cast(pa.large_string()))
        return pa.chunked_array([pa.concat_arrays(chunks)])

    def matching(self, pattern: str) -> np.ndarray:
        """The passages in which a regular expression is found, in order."""
        return np.flatnonzero(pc.match_substring_regex(self.texts, pattern).to_numpy() & self.is_searched)

    def is_lead(self, id: int) -> bool:
        """Whether a passage is the first of its document."""
        return id == 0 or bool(self.document_ids[id] != self.document_ids[id - 1])

    def best(self, scores: np.ndarray, count: int) -> list[int]:
        """The ids of the `count` passages with the highest scores, best first."""
        searched = np.flatnonzero(self.is_searched)
        top = searched[np.argpartition(-scores[searched], min(count, len(searched)) - 1)[:count]]
        return top[np.lexsort((top, -scores[top]))].tolist()

    def having(self, kind: KeyKind, name: str) -> np.ndarray:
        """The ids of the passages that have a key, in order."""
        return self._postings(kind, name)[0]

    def bm25(self, term: str) -> tuple[np.ndarray, np.ndarray]:
        """The passages that have a term, and its weight in each."""
        passages, counts = self._postings("term", term)
        idf = np.log1p((len(self) - len(passages) + 0.5) / (len(passages) + 0.5))
        return passages, idf * counts / (counts + self._length_norms[passages])

    def names(self, kind: KeyKind, texts: Iterable[str]) -> TitleFinder:
        """A finder for those of the index's titles, or headings, that occur in `texts`."""
        candidates = sorted({phrase for text in texts for phrase in phrases(text)})
        # The cache is bypassed, since most of these phrases occur only once.
        hashes = np.array([hashed.__wrapped__(kind, phrase) for phrase in candidates], np.int64)
        is_known = np.zeros(len(hashes), bool)
        for table in self.keys:
            is_known |= np.searchsorted(table.keys, hashes, "right") > np.searchsorted(table.keys, hashes)
        return TitleFinder(phrase for phrase, known in zip(candidates, is_known, strict=True) if known)

    def _postings(self, kind: KeyKind, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The searched passages that have a key, and the key's count in each."""
        key, found = hashed(kind, name), []
        for table in self.keys:
            rows = slice(np.searchsorted(table.keys, key), np.searchsorted(table.keys, key, "right"))
            found.append((table.passages[rows], table.counts[rows]))
        passages, counts = map(np.concatenate, zip(*found, strict=True))
        kept = self.is_searched[passages]
        return passages[kept], counts[kept]

    @cached_property
    def _length_norms(self) -> np.ndarray:
        """BM25's length normalisation for each passage: k1 * (1 - b + b * length / mean length)."""
        passages, counts = self._postings("length", "")
        lengths = np.zeros(len(self), np.float32)
        lengths[passages] = counts
        return _K1 * (1 - _B + _B * lengths * len(counts) / max(counts.sum(), 1))
