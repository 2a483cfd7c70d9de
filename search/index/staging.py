"""Cuts the input into chunks of bounded size, and stores them for the workers.

Each chunk becomes one "part" of the index: a table of documents, one of keys and one of vectors.
"""

import json
import sqlite3
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from ...pipeline.concurrency import map_requests
from ...pipeline.example import Rejected, Skipped, stable_hash
from ...pipeline.shards import checksum
from .beam_graph import Original
from .input import Input
from .keys import HASHES
from .sources import SourceFile
from .workspace import IndexWorkspace

_CHUNK_BYTES = 1 << 17  # the minimum; a chunk has twice this on average, and is ended at four times this
_INSERT_IF_NEW = "INSERT OR IGNORE INTO seen VALUES (?)"


@dataclass
class StagedDocuments:
    chunks: dict[str, int] = field(default_factory=dict)  # each chunk's size in bytes, by its name
    left_out: list[dict[str, str]] = field(default_factory=list)
    sources: list[SourceFile] = field(default_factory=list)
    read: int = 0


def stage(
    input: Input,
    workspace: IndexWorkspace,
    versions: str,
    finished: Collection[str],
    database: sqlite3.Connection,
) -> StagedDocuments:
    """Write the chunks that are not `finished` to the workspace.

    A chunk is named by a hash of its documents and of `versions`, which identifies the libraries and the
    embedder. `database` lists the earlier index's documents.
    """
    staged = StagedDocuments()

    def unfinished() -> Iterator[tuple[str, pa.Table]]:
        for originals in _chunks(input, staged, database):
            chunk = checksum(json.dumps([versions, [original.digest for original in originals]]).encode())[
                :32
            ]
            staged.chunks[chunk] = sum(len(original.data) for original in originals)
            if chunk not in finished:
                rows = [_with_earlier(original, input, database)._asdict() for original in originals]
                yield chunk, pa.Table.from_pylist(rows)

    def write(new: tuple[str, pa.Table]) -> None:
        workspace.write("originals", *new)

    list(map_requests(write, unfinished(), workspace.output, "Staging"))
    return staged


def _chunks(input: Input, staged: StagedDocuments, database: sqlite3.Connection) -> Iterator[list[Original]]:
    pending, size = list[Original](), 0
    database.execute("CREATE TABLE seen (digest TEXT PRIMARY KEY) WITHOUT ROWID")
    for source, position, found in input.originals(staged.sources):
        staged.read += 1
        if isinstance(found, Original) and not database.execute(_INSERT_IF_NEW, [found.digest]).rowcount:
            found = Skipped("duplicate", "it repeats an earlier record")
        if not isinstance(found, Original):
            outcome = "rejected" if isinstance(found, Rejected) else "skipped"
            staged.left_out.append(Rejected(*found.args).entry(source, position) | {"outcome": outcome})
            continue
        pending.append(found)
        size += len(found.data)
        # As in content-defined chunking, a hash decides where a chunk ends, so that adding or removing a file
        # leaves most other chunks unchanged.
        chance = stable_hash(found.digest if input.has_records else source, "chunk") / HASHES
        if size >= 4 * _CHUNK_BYTES or (size >= _CHUNK_BYTES and chance < len(found.data) / _CHUNK_BYTES):
            yield pending
            pending, size = [], 0
    if pending:
        yield pending


def _with_earlier(original: Original, input: Input, database: sqlite3.Connection) -> Original:
    """Note which of the earlier index's tables hold this document, by its contents or else by its name."""
    query = "SELECT part, vectors FROM earlier WHERE part != '' AND {} = ? LIMIT 1"
    same = database.execute(query.format("digest"), [original.digest]).fetchone()
    name = input.name(original.source, original.title or "")
    part, vectors = same or database.execute(query.format("name"), [name]).fetchone() or ("", "")
    return original._replace(earlier_documents=part, earlier_vectors=vectors)
