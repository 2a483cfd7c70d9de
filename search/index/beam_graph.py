"""The Beam graph that builds an index, in three steps.

"Read" cuts each chunk of documents into passages, "Embed" computes their vectors, and "Link" merges the
chunks' keys into one sorted table. Each step ends by writing a small JSON receipt, so a repeated command
skips the work that has one. Only the names of chunks are shuffled, and no step holds more than one chunk, or
one range of the keys, in memory.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from math import ceil
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...pipeline.beam import storage
from ...pipeline.beam.versions import require_versions
from ...pipeline.concurrency import map_requests
from ...pipeline.example import Rejected
from ...pipeline.shards import checksum
from ..rankers import Embedder
from . import tables
from .keys import HASHES, key_table
from .passages import file_document, text_document
from .tables import IndexedDocument
from .workspace import Entry, IndexWorkspace

PACKAGES = ("pipeline", "search")  # the packages that workers run, which must match the launcher's
LINKED_TOGETHER = 1_000_000  # keys in one range; a passage has about 60


class Original(NamedTuple):
    """An input document before it is converted: the bytes of a file, or the text of a record."""

    source: str
    title: str | None  # a record's title; None for a file
    digest: str
    data: bytes
    # The names of the earlier index's tables that held this document or an older version of it.
    earlier_documents: str = ""
    earlier_vectors: str = ""


@dataclass(frozen=True, kw_only=True)
class IndexJob:
    """What every step needs to know. It is pickled and sent to the workers."""

    workspace: IndexWorkspace
    libraries: dict[str, str]
    embedder: Embedder
    plan: str  # a hash of the chunks' names, which names the file that lists them
    reuses_reading: bool  # the earlier index was made by the same code, so its passages can be reused
    most_embedders: int | None
    in_process: bool

    def chunks(self) -> dict[str, dict[str, Any]]:
        """The chunks in order, each with its `size`, and its `tables` if the earlier index has them."""
        return storage.read_json(self.workspace.scratch_file("plan", self.plan))

    def unfinished(self, step: str) -> list[str]:
        """The chunks that a step has yet to process.

        The largest come first: the local runner assigns chunks round-robin, so workers get equal shares.
        """
        chunks, finished = self.chunks(), self.workspace.finished(step)
        left = [name for name, chunk in chunks.items() if not chunk["tables"] and name not in finished]
        return sorted(left, key=lambda name: -chunks[name]["size"])

    def parts(self) -> list[dict[str, Entry]]:
        """The manifest entries of each chunk's tables. Every chunk must have been embedded."""
        chunks = self.chunks()

        def tables_of(name: str) -> dict[str, Entry]:
            if kept := chunks[name]["tables"]:
                return kept
            read = storage.read_json(self.workspace.scratch_file("read", name))
            return read | storage.read_json(self.workspace.scratch_file("embedded", name))

        return list(map_requests(tables_of, chunks, self.workspace.output, "Listing parts"))

    def range_name(self, number: int) -> str:
        return checksum(f"{self.plan} {number}".encode())[:32]


def build(pipeline: beam.Pipeline, job: IndexJob) -> None:
    """Add the steps to `pipeline`. Each global count is a barrier that waits for the step before it."""
    (
        pipeline
        | "Start" >> beam.Impulse()
        | "ListUnread" >> beam.FlatMap(_list_unread, job)
        | "DealChunks" >> beam.Reshuffle()
        | "Read" >> beam.Map(read_chunk, job)
        | "AwaitPassages" >> beam.combiners.Count.Globally()
        | "ListUnembedded" >> beam.FlatMap(_list_unembedded, job)
        | "SpreadChunks" >> beam.Reshuffle()
        | "Embed" >> beam.ParDo(_Embed(job))
        | "AwaitVectors" >> beam.combiners.Count.Globally()
        | "ListKeyRanges" >> beam.FlatMap(_list_ranges, job)
        | "SpreadKeyRanges" >> beam.Reshuffle()
        | "Link" >> beam.Map(link_range, job)
    )


def _list_unread(_impulse: bytes, job: IndexJob) -> list[str]:
    require_versions(job.libraries, PACKAGES)
    return job.unfinished("read")


def read_chunk(chunk: str, job: IndexJob) -> str:
    """Write a chunk's passages and keys. Unchanged documents are copied from the earlier index."""
    workspace = job.workspace
    originals = [Original(**row) for row in workspace.read("originals", chunk).to_pylist()]
    digests = pa.array([original.digest for original in originals])
    known: dict[str, dict[str, Any]] = {}  # each converted document's row, by its digest
    if job.reuses_reading:
        for part in _earlier_tables(workspace, chunk, "earlier_documents"):
            earlier = workspace.read("documents", part)
            unchanged = earlier.filter(pc.is_in(earlier["digest"], digests))
            known |= {row["digest"]: row for row in unchanged.to_pylist()}
    new = tables.document_table(_read(original) for original in originals if original.digest not in known)
    known |= {row["digest"]: row for row in new.to_pylist()}
    documents = pa.Table.from_pylist([known[original.digest] for original in originals], tables.DOCUMENTS)
    made = {"documents": documents, "keys": key_table(tables.passages_of(documents))}
    entries = {kind: workspace.write(kind, chunk, table) for kind, table in made.items()}
    storage.write_json(workspace.scratch_file("read", chunk), entries)
    return chunk


def _read(original: Original) -> IndexedDocument:
    """Convert a document. One that fails is returned with no passages, and with the reason."""
    source, title, digest, data, *_ = original
    try:
        if title is None:
            document = file_document(source, data)
        else:
            document = text_document(source, title, data.decode(), is_record=True)
    except Exception as error:
        fault = Rejected.of(error)
        return IndexedDocument(source, title or "", "", [], [], digest, [fault.reason, fault.detail])
    return document._replace(digest=digest)


def _earlier_tables(workspace: IndexWorkspace, chunk: str, column: str) -> list[str]:
    return sorted(set(workspace.read("originals", chunk, [column])[column].to_pylist()) - {""})


def _list_unembedded(_chunks_read: int, job: IndexJob) -> list[list[str]]:
    """The chunks that are not embedded yet, in one group for each copy of the embedder."""
    chunks = job.unfinished("embedded")
    groups = min(job.most_embedders or len(chunks), len(chunks))
    return [chunks[first::groups] for first in range(groups)]


class _Embed(beam.DoFn):
    def __init__(self, job: IndexJob) -> None:
        self.job = job

    def setup(self) -> None:
        require_versions(self.job.libraries, PACKAGES)
        if not self.job.in_process:  # each core already has its own worker
            self.job.embedder.threads = 1

    def process(self, chunks: list[str]) -> Iterator[str]:
        for chunk in chunks:
            embed_chunk(chunk, self.job)
            yield chunk


def embed_chunk(chunk: str, job: IndexJob) -> None:
    """Write a chunk's vectors. A passage with unchanged text keeps its vector from the earlier index."""
    workspace, identity = job.workspace, sorted(job.embedder.identity.items())
    texts = [
        passage.labelled for passage in tables.passages_of(workspace.read("documents", chunk, ["passages"]))
    ]
    digests = [checksum(f"{identity}{text}".encode())[:32] for text in texts]
    wanted, known = set(digests), dict[str, np.ndarray]()
    for part in _earlier_tables(workspace, chunk, "earlier_vectors"):
        earlier = workspace.read("vectors", part)
        rows = zip(earlier["digest"].to_pylist(), tables.vectors_of(earlier), strict=True)
        known |= {digest: vector.copy() for digest, vector in rows if digest in wanted}
    new = {digest: text for digest, text in zip(digests, texts, strict=True) if digest not in known}
    embedded = job.embedder.embed(list(new.values()))
    known |= zip(new, embedded, strict=True)
    vectors = np.array([known[digest] for digest in digests]).reshape(len(digests), embedded.shape[1])
    # A runner may run this twice, and vectors differ slightly between machines. So the file is named by its
    # contents, and a second attempt cannot overwrite the file that the first one's receipt describes.
    entry = workspace.write("vectors", None, tables.vector_table(digests, vectors))
    storage.write_json(workspace.scratch_file("embedded", chunk), {"vectors": entry})


def count_ranges(parts: list[dict[str, Entry]]) -> int:
    return ceil(sum(part["keys"]["rows"] for part in parts) / LINKED_TOGETHER)


def _list_ranges(_chunks_embedded: int, job: IndexJob) -> list[tuple[int, int]]:
    """List the key ranges that are not linked yet, and record the id of each part's first passage."""
    parts, finished = job.parts(), job.workspace.finished("linked")
    firsts = accumulate((part["vectors"]["rows"] for part in parts), initial=0)
    layout = [(part["keys"]["path"], first) for part, first in zip(parts, firsts, strict=False)]
    storage.write_json(job.workspace.scratch_file("layout", job.plan), layout)
    ranges = count_ranges(parts)
    return [(number, ranges) for number in range(ranges) if job.range_name(number) not in finished]


def link_range(key_range: tuple[int, int], job: IndexJob) -> None:
    """Merge one range of key hashes from every part. Concatenated, the ranges form one sorted table."""
    number, ranges = key_range
    workspace, pieces = job.workspace, []
    bounds = [min(HASHES * boundary // ranges, HASHES - 1) for boundary in (number, number + 1)]
    for path, first_id in storage.read_json(workspace.scratch_file("layout", job.plan)):
        keys = tables.decode(storage.read(workspace.path(path)))
        start, end = np.searchsorted(keys["key"].to_numpy(), bounds)
        piece = keys.take(np.arange(start, end))  # a slice would keep the whole table in memory
        pieces.append(
            piece.set_column(1, "passage", pc.add(piece["passage"], pa.scalar(first_id, pa.int32())))
        )
    entry = workspace.write("links", job.range_name(number), pa.concat_tables(pieces).sort_by("key"))
    storage.write_json(workspace.scratch_file("linked", job.range_name(number)), entry)
