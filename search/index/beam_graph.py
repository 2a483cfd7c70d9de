"""The index's Beam graph: read, embed and link. Each step writes its receipt last, so it can be run again.

Only names are shuffled. No step holds more than one chunk, or one range of the keys.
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

PACKAGES = ("pipeline", "search")  # whose code the workers run
LINKED_TOGETHER = 1_000_000  # keys, of which a passage has about 60


class Original(NamedTuple):
    source: str
    title: str | None  # of a record; a file has none
    digest: str
    data: bytes
    earlier_documents: str = ""  # the names of the tables that held this document, or an older form of it
    earlier_vectors: str = ""


@dataclass(frozen=True, kw_only=True)
class IndexJob:
    workspace: IndexWorkspace
    libraries: dict[str, str]
    embedder: Embedder
    plan: str  # names the note that lists the chunks
    reuses_reading: bool  # the earlier parts were read by this same code
    most_embedders: int | None
    in_process: bool

    def chunks(self) -> dict[str, dict[str, Any]]:
        """In order, each with its `size`, and with its `tables` if the earlier index has it whole."""
        return storage.read_json(self.workspace.note("plan", self.plan))

    def unfinished(self, step: str) -> list[str]:
        """The largest first: the local runner deals chunks out in turn, so workers get equal shares."""
        chunks, finished = self.chunks(), self.workspace.finished(step)
        left = [name for name, chunk in chunks.items() if not chunk["tables"] and name not in finished]
        return sorted(left, key=lambda name: -chunks[name]["size"])

    def parts(self) -> list[dict[str, Entry]]:
        """Each chunk's tables, once all are embedded."""
        chunks, receipt = self.chunks(), self.workspace.note

        def tables_of(name: str) -> dict[str, Entry]:
            kept = chunks[name]["tables"]
            return kept or storage.read_json(receipt("read", name)) | storage.read_json(
                receipt("embedded", name)
            )

        return list(map_requests(tables_of, chunks, self.workspace.output, "Listing parts"))

    def range_name(self, number: int) -> str:
        return checksum(f"{self.plan} {number}".encode())[:32]


def build(pipeline: beam.Pipeline, job: IndexJob) -> None:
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
    workspace = job.workspace
    originals = [Original(**row) for row in workspace.read("originals", chunk).to_pylist()]
    digests, known = pa.array([original.digest for original in originals]), dict[str, dict[str, Any]]()
    for part in _earlier_tables(workspace, chunk, "earlier_documents") if job.reuses_reading else ():
        earlier = workspace.read("documents", part)
        known |= {
            row["digest"]: row for row in earlier.filter(pc.is_in(earlier["digest"], digests)).to_pylist()
        }
    new = tables.document_table(_read(original) for original in originals if original.digest not in known)
    known |= {row["digest"]: row for row in new.to_pylist()}
    documents = pa.Table.from_pylist([known[original.digest] for original in originals], tables.DOCUMENTS)
    made = {"documents": documents, "keys": key_table(tables.passages_of(documents))}
    entries = {kind: workspace.write(kind, chunk, table) for kind, table in made.items()}
    storage.write_json(workspace.note("read", chunk), entries)
    return chunk


def _read(original: Original) -> IndexedDocument:
    source, title, digest, data, *_ = original
    try:
        document = (
            file_document(source, data)
            if title is None
            else text_document(source, title, data.decode(), is_record=True)
        )
    except Exception as error:
        fault = Rejected.of(error)
        return IndexedDocument(source, title or "", "", [], [], digest, [fault.reason, fault.detail])
    return document._replace(digest=digest)


def _earlier_tables(workspace: IndexWorkspace, chunk: str, column: str) -> list[str]:
    return sorted(set(workspace.read("originals", chunk, [column])[column].to_pylist()) - {""})


def _list_unembedded(_chunks_read: int, job: IndexJob) -> list[list[str]]:
    """In groups, each for one copy of the embedder."""
    chunks = job.unfinished("embedded")
    groups = min(job.most_embedders or len(chunks), len(chunks))
    return [chunks[first::groups] for first in range(groups)]


class _Embed(beam.DoFn):
    def __init__(self, job: IndexJob) -> None:
        self.job = job

    def setup(self) -> None:
        require_versions(self.job.libraries, PACKAGES)
        if not self.job.in_process:  # there is a worker for every core already
            self.job.embedder.threads = 1

    def process(self, chunks: list[str]) -> Iterator[str]:
        for chunk in chunks:
            embed_chunk(chunk, self.job)
            yield chunk


def embed_chunk(chunk: str, job: IndexJob) -> None:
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
    # A runner may run this twice, and vectors differ a little between machines. So each try has its own file.
    entry = workspace.write("vectors", None, tables.vector_table(digests, vectors))
    storage.write_json(workspace.note("embedded", chunk), {"vectors": entry})


def count_ranges(parts: list[dict[str, Entry]]) -> int:
    return ceil(sum(part["keys"]["rows"] for part in parts) / LINKED_TOGETHER)


def _list_ranges(_chunks_embedded: int, job: IndexJob) -> list[tuple[int, int]]:
    parts, finished = job.parts(), job.workspace.finished("linked")
    firsts = accumulate((part["vectors"]["rows"] for part in parts), initial=0)
    layout = [(part["keys"]["path"], first) for part, first in zip(parts, firsts, strict=False)]
    storage.write_json(job.workspace.note("layout", job.plan), layout)
    ranges = count_ranges(parts)
    return [(number, ranges) for number in range(ranges) if job.range_name(number) not in finished]


def link_range(place: tuple[int, int], job: IndexJob) -> None:
    """Gathers one range of the keys from every part. End to end, the ranges are one sorted table."""
    (number, ranges), workspace, pieces = place, job.workspace, []
    bounds = [min(HASHES * edge // ranges, HASHES - 1) for edge in (number, number + 1)]
    for path, first in storage.read_json(workspace.note("layout", job.plan)):
        keys = tables.decode(storage.read(workspace.path(path)))
        start, end = np.searchsorted(keys["key"].to_numpy(), bounds)
        piece = keys.take(np.arange(start, end))  # a slice would keep the whole table in memory
        pieces.append(piece.set_column(1, "passage", pc.add(piece["passage"], pa.scalar(first, pa.int32()))))
    entry = workspace.write("links", job.range_name(number), pa.concat_tables(pieces).sort_by("key"))
    storage.write_json(workspace.note("linked", job.range_name(number)), entry)
