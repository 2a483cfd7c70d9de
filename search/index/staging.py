"""Cut the input into bounded chunks. Each chunk becomes one part of the index."""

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

_CHUNK_BYTES = 1 << 17  # the fewest. A chunk has twice as many on average, and at most four times.
_SEE = "INSERT OR IGNORE INTO seen VALUES (?)"


@dataclass
class StagedDocuments:
    chunks: dict[str, int] = field(default_factory=dict)  # the bytes in each, by name, in order
    left_out: list[dict[str, str]] = field(default_factory=list)
    sources: list[SourceFile] = field(default_factory=list)
    read: int = 0


def stage(
    input: Input, workspace: IndexWorkspace, code: str, finished: Collection[str], known: sqlite3.Connection
) -> StagedDocuments:
    """`code` names all else that a part depends on. `known` has the earlier index's documents."""
    staged = StagedDocuments()

    def unfinished() -> Iterator[tuple[str, pa.Table]]:
        for originals in _chunks(input, staged, known):
            chunk = checksum(json.dumps([code, [original.digest for original in originals]]).encode())[:32]
            staged.chunks[chunk] = sum(len(original.data) for original in originals)
            if chunk not in finished:
                rows = [_with_earlier(original, input, known)._asdict() for original in originals]
                yield chunk, pa.Table.from_pylist(rows)

    list(
        map_requests(
            lambda new: workspace.write("originals", *new), unfinished(), workspace.output, "Staging"
        )
    )
    return staged


def _chunks(input: Input, staged: StagedDocuments, known: sqlite3.Connection) -> Iterator[list[Original]]:
    pending, size = list[Original](), 0
    known.execute("CREATE TABLE seen (digest TEXT PRIMARY KEY) WITHOUT ROWID")
    for source, position, found in input.originals(staged.sources):
        staged.read += 1
        if isinstance(found, Original) and not known.execute(_SEE, [found.digest]).rowcount:
            found = Skipped("duplicate", "it repeats an earlier record")
        if not isinstance(found, Original):
            outcome = "rejected" if isinstance(found, Rejected) else "skipped"
            staged.left_out.append(Rejected(*found.args).entry(source, position) | {"outcome": outcome})
            continue
        pending.append(found)
        size += len(found.data)
        # A name decides where a chunk ends, so that one file more or less leaves the other chunks alone.
        chance = stable_hash(found.digest if input.has_records else source, "chunk") / HASHES
        if size >= 4 * _CHUNK_BYTES or (size >= _CHUNK_BYTES and chance < len(found.data) / _CHUNK_BYTES):
            yield pending
            pending, size = [], 0
    if pending:
        yield pending


def _with_earlier(original: Original, input: Input, known: sqlite3.Connection) -> Original:
    query = "SELECT part, vectors FROM earlier WHERE part != '' AND {} = ? LIMIT 1"
    same = known.execute(query.format("digest"), [original.digest]).fetchone()
    name = input.name(original.source, original.title or "")
    part, vectors = same or known.execute(query.format("name"), [name]).fetchone() or ("", "")
    return original._replace(earlier_documents=part, earlier_vectors=vectors)
