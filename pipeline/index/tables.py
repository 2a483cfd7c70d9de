"""The index's format: four Parquet tables and a manifest. model/ reads an index through this file."""

import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import bm25s
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...errors import UserError
from ..shards import MANIFEST, checksum, read_file, read_versioned
from .edges import build_edges, named_titles
from .words import Names, terms

FORMAT_VERSION = 1

_TEXT, _NUMBER = pa.string(), pa.int32()
_TEXTS, _NUMBERS = pa.list_(_TEXT), pa.list_(_NUMBER)
_MENTION = [("sentence", _NUMBER), ("words", _TEXT)]
_PASSAGE = pa.struct(
    [
        ("section", _NUMBER),
        *((name, _TEXTS) for name in ("headings", "sentences", "anchors", "section_anchors")),
        *((name, _NUMBERS) for name in ("paragraphs", "numbers", "starts", "ends", "pages")),
        ("links", pa.list_(pa.struct([*_MENTION, ("href", _TEXT)]))),
        ("names", pa.list_(pa.struct(_MENTION))),
        ("acronyms", pa.list_(pa.struct([("short", _TEXT), ("long", _TEXT)]))),
        ("antecedent", pa.struct([*_MENTION, ("later_sentence", _NUMBER), ("later_words", _TEXT)])),
    ]
)
DOCUMENTS = pa.schema(
    [
        *((name, _TEXT) for name in ("source", "digest", "title", "warning")),
        ("text", pa.large_string()),
        ("passages", pa.list_(_PASSAGE)),
    ]
)
EDGES = pa.schema(
    [("passage", _NUMBER), *_MENTION, ("kind", _TEXT), ("targets", _NUMBERS), ("mentions", _NUMBER)]
)
TERMS = pa.schema([("term", _TEXT), ("passages", _NUMBERS), ("weights", pa.list_(pa.float32()))])
_TITLE_CHARACTERS = 200  # that a model reads


class Embedder(Protocol):
    identity: dict[str, str | None]

    def embed(self, texts: Sequence[str]) -> np.ndarray: ...


class Passage(NamedTuple):
    id: int
    document: int
    source: str
    title: str
    section: int
    headings: list[str]
    sentences: list[str]
    # The rest have an entry for each sentence.
    paragraphs: list[int]
    numbers: list[int]
    starts: list[int]
    ends: list[int]
    pages: list[int | None]

    @property
    def label(self) -> str:
        return " › ".join(filter(None, [self.title[:_TITLE_CHARACTERS], *self.headings[-2:]]))

    @property
    def text(self) -> str:
        return " ".join(self.sentences)

    @property
    def prefix(self) -> str:
        return f"{self.label.replace(' › ', ': ')}: " if self.label else ""

    @property
    def labelled(self) -> str:
        """What the models read."""
        return self.prefix + self.text

    @property
    def terms(self) -> list[str]:
        """A folder's name often says what its files take for granted, such as the product."""
        return terms(f"{posixpath.dirname(self.source)} {self.labelled}")


class Edge(NamedTuple):
    passage: int
    sentence: int
    words: str
    kind: str
    targets: list[int]
    mentions: int


def _flattened(documents: pa.Table) -> pa.Table:
    """A row for each passage. Its place in this order is its id."""
    nested = documents["passages"].combine_chunks()
    owners = pc.list_parent_indices(nested)
    table = pa.Table.from_struct_array(nested.flatten()).append_column("document", owners)
    for name in ("source", "title"):
        table = table.append_column(name, documents[name].take(owners))
    return table.append_column("id", pa.array(np.arange(len(table))))


def passages_of(documents: pa.Table) -> list[Passage]:
    return [Passage(**row) for row in _flattened(documents).select(Passage._fields).to_pylist()]


def link(documents: pa.Table) -> dict[str, pa.Table]:
    """The tables that depend on all the documents together."""
    rows = _flattened(documents).to_pylist()
    edges = pa.Table.from_pylist(list(build_edges(rows)), EDGES).sort_by("passage")
    vocabulary: dict[str, int] = {}
    passages = (Passage(*map(row.get, Passage._fields)) for row in rows)
    ids = [[vocabulary.setdefault(term, len(vocabulary)) for term in own.terms] for own in passages]
    if not vocabulary:
        return {"documents": documents, "edges": edges, "terms": TERMS.empty_table()}
    bm25 = bm25s.BM25()
    bm25.index((ids, vocabulary), create_empty_token=False, show_progress=False)
    postings = (
        pa.ListArray.from_arrays(bm25.scores["indptr"].astype("int32"), bm25.scores[name])
        for name in ("indices", "data")
    )
    return {
        "documents": documents,
        "edges": edges,
        "terms": pa.table([list(vocabulary), *postings], schema=TERMS),
    }


def vector_table(digests: list[str], vectors: np.ndarray) -> pa.Table:
    """`digests` are of what was embedded, so that a passage that stays keeps its vector."""
    values = pa.array(vectors.astype(np.float16).ravel())
    return pa.table(
        {"digest": digests, "vector": pa.FixedSizeListArray.from_arrays(values, vectors.shape[1])}
    )


def encode(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def decode(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read()


def read_manifest(folder: str) -> dict[str, Any]:
    return read_versioned(folder, MANIFEST, FORMAT_VERSION, "index", {"tables": dict, "embedder": dict})


def read_table(folder: str, manifest: dict[str, Any], name: str) -> pa.Table:
    entry = manifest["tables"][name]
    if checksum(data := read_file(folder, entry["path"])) != entry["sha256"]:
        raise UserError(f"{folder}/{entry['path']} is damaged. Run `hopgraph index` again.")
    return decode(data)


@dataclass(frozen=True, repr=False)
class Index:
    documents: pa.Table
    edges: pa.Table
    terms: pa.Table
    vectors: pa.Table
    embedder: dict[str, str | None]  # its name and revision

    @classmethod
    def open(cls, folder: str) -> Self:
        manifest = read_manifest(folder)
        tables = {name: read_table(folder, manifest, name) for name in manifest["tables"]}
        return cls(**tables, embedder=manifest["embedder"])

    @classmethod
    def of(cls, rows: Iterable[dict[str, Any]], embedder: Embedder) -> Self:
        """In memory, with no Beam job. `rows` are those of the documents' table."""
        documents = pa.Table.from_pylist(list(rows), DOCUMENTS)
        texts = [passage.labelled for passage in passages_of(documents)]
        vectors = vector_table([""] * len(texts), embedder.embed(texts))
        return cls(**link(documents), vectors=vectors, embedder=embedder.identity)

    def __len__(self) -> int:
        return len(self.vectors)

    def passage(self, id: int) -> Passage:
        return Passage(**self._passages.slice(id, 1).to_pylist()[0])

    def is_lead(self, id: int) -> bool:
        """Whether it opens its document."""
        owners = self._passages["document"]
        return id == 0 or owners[id] != owners[id - 1]

    def edges_from(self, id: int) -> list[Edge]:
        start, end = np.searchsorted(self._sources, [id, id + 1])
        return [Edge(**row) for row in self.edges.slice(start, end - start).to_pylist()]

    def edges_to(self, id: int, most: int) -> list[Edge]:
        """Those that name or link it. There are none if more than `most` do."""
        targets, rows = self._incoming
        start, end = np.searchsorted(targets, [id, id + 1])
        if end - start > most:
            return []
        return [Edge(**self.edges.slice(row, 1).to_pylist()[0]) for row in rows[start:end]]

    def postings(self, term: str) -> tuple[np.ndarray, np.ndarray]:
        """The passages that have a term, and BM25's weight in each."""
        if (row := self._term_rows.get(term)) is None:
            return np.empty(0, np.int32), np.empty(0, np.float32)
        return self.terms["passages"][row].values.to_numpy(), self.terms["weights"][row].values.to_numpy()

    def titles_named(self, text: str) -> dict[str, list[int]]:
        """The passages of each document that `text` names, by the words that name it."""
        names, named = self._titles
        return {found.words: named[found.key] for found in names.find(text)}

    @cached_property
    def matrix(self) -> np.ndarray:
        """A unit vector for each passage."""
        values = self.vectors["vector"].combine_chunks().flatten().to_numpy()
        return values.reshape(len(self), -1).astype(np.float32)

    @cached_property
    def _passages(self) -> pa.Table:
        return _flattened(self.documents).select(Passage._fields)

    @cached_property
    def _sources(self) -> np.ndarray:
        return self.edges["passage"].to_numpy().astype(np.int64)

    @cached_property
    def _incoming(self) -> tuple[np.ndarray, np.ndarray]:
        is_directed = pc.is_in(self.edges["kind"], pa.array(["title", "heading", "hyperlink"]))
        rows = np.flatnonzero(is_directed.to_numpy())
        nested = self.edges["targets"].take(rows).combine_chunks()
        targets, owners = nested.flatten().to_numpy(), pc.list_parent_indices(nested).to_numpy()
        order = np.argsort(targets, kind="stable")
        return targets[order].astype(np.int64), rows[owners[order]]

    @cached_property
    def _term_rows(self) -> dict[str, int]:
        return {term: row for row, term in enumerate(self.terms["term"].to_pylist())}

    @cached_property
    def _titles(self) -> tuple[Names, dict[str, list[int]]]:
        named = named_titles(self._passages["title"].to_pylist())
        return Names(named), named
