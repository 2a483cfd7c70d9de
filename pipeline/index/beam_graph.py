"""The index's Beam graph and its two steps. Each writes its proof of work last, so it can be run again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa

from .. import storage
from ..documents import INDEX_MARKER
from ..example import Rejected
from ..versions import require_versions
from . import tables
from .passages import file_row, text_row

_WORK = "unfinished"
_WORK_FILES = ("originals", "order", "read", "rejects", "documents", "edges", "terms", "vectors")


class Original(NamedTuple):
    source: str
    position: str
    title: str | None  # of a record; a file has none
    digest: str
    data: bytes


@dataclass(frozen=True, kw_only=True)
class Job:
    output: str
    libraries: dict[str, str]
    earlier: dict[str, Any] | None  # the manifest of the index that is being brought up to date

    def mark(self) -> None:
        storage.create(storage.join(self.output, INDEX_MARKER)).close()

    def work(self, kind: str, digest: str) -> str:
        """Work is named by what it was made from, so no other input can be taken for it."""
        return storage.join(self.output, _WORK, f"{kind}-{digest[:32]}")

    def work_files(self, kind: str) -> list[str]:
        return storage.list_hashed(storage.join(self.output, _WORK), kind, 32, suffix="")

    def is_read(self, chunk: str) -> bool:
        return storage.exists(self.work("rejects", chunk))

    def count_read(self, chunks: Sequence[str]) -> int:
        return len(set(self.work_files("rejects")) & {self.work("rejects", chunk) for chunk in chunks})

    def delete_work(self) -> None:
        folder = storage.join(self.output, _WORK)
        storage.delete(*(path for kind in _WORK_FILES for path in self.work_files(kind)))
        storage.delete(*storage.list_files(folder, storage.UNFINISHED_FILES))
        storage.delete_if_empty(folder)


def build(pipeline: beam.Pipeline, job: Job, chunks: list[str], plan: str) -> None:
    (
        pipeline
        | "ListChunks" >> beam.Create(chunks)
        | "ReadDocuments" >> beam.Map(read_chunk, job)
        | "AwaitPassages" >> beam.combiners.Count.Globally()
        | "Link" >> beam.Map(link_chunks, job, chunks, plan)
    )


def read_chunk(chunk: str, job: Job) -> str:
    require_versions(job.libraries)
    if job.is_read(chunk):
        return chunk
    rows, rejects = [], []
    for fields in tables.decode(storage.read(job.work("originals", chunk))).to_pylist():
        source, position, title, digest, data = Original(**fields)
        try:
            row = file_row(source, data) if title is None else text_row(source, title, data.decode())
            rows.append(row | {"digest": digest})
        except Exception as error:
            rejects.append(Rejected.of(error).entry(source, position) | {"outcome": "rejected"})
    storage.write(job.work("read", chunk), tables.encode(pa.Table.from_pylist(rows, tables.DOCUMENTS)))
    storage.write_json(job.work("rejects", chunk), rejects)
    return chunk


def link_chunks(_chunks_read: int, job: Job, chunks: list[str], plan: str) -> None:
    """Edges are made afresh from all the documents, since a new one can be the target of an old one."""
    require_versions(job.libraries)
    if storage.exists(job.work("terms", plan)):
        return
    parts = [tables.decode(storage.read(job.work("read", chunk))) for chunk in chunks]
    if job.earlier and job.earlier["libraries"] == job.libraries:
        parts.append(tables.read_table(job.output, job.earlier, "documents"))
    known = pa.concat_tables(
        [tables.DOCUMENTS.empty_table(), *(part.cast(tables.DOCUMENTS) for part in parts)]
    )
    rows = {digest: row for row, digest in enumerate(known["digest"].to_pylist())}
    if order := [rows[digest] for digest in storage.read_json(job.work("order", plan)) if digest in rows]:
        for name, table in tables.link(known.take(order)).items():
            storage.write(job.work(name, plan), tables.encode(table))
