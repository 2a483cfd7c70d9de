"""List the input, and cut it into bounded chunks. Each chunk becomes one part of the index."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from ...errors import UserError
from ...pipeline.annotate.sentences import has_word
from ...pipeline.beam import storage
from ...pipeline.example import Rejected, Skipped, stable_hash
from ...pipeline.fields import optional_text, whole_number
from ...pipeline.shards import checksum
from ...pipeline.sources.layout import Layout
from ...pipeline.sources.records import is_data_file, read_records
from .. import documents
from ..documents import folders
from ..documents.blocks import MAX_CHARACTERS
from .beam_graph import Original
from .keys import HASHES
from .sources import SourceFile, file_digest, signature
from .workspace import IndexWorkspace

_CHUNK_BYTES = 1 << 17  # the fewest. A chunk has twice as many on average, and at most four times.
_SEE = "INSERT OR IGNORE INTO seen VALUES (?)"
_LAYOUT = Layout(
    name="index",
    alternatives=(("text",),),
    optional=("title",),
    remedy="Records need a `text`, and may have a `title`.",
)

_Found = tuple[str, str, Original | Rejected | Skipped]  # with its source, and a record's position


@dataclass
class StagedDocuments:
    chunks: dict[str, int] = field(default_factory=dict)  # the bytes in each, by name, in order
    left_out: list[dict[str, str]] = field(default_factory=list)
    sources: list[SourceFile] = field(default_factory=list)
    read: int = 0


class Input:
    def __init__(self, path: str, exclude: Sequence[str]) -> None:
        self.path, self.exclude = path.rstrip("/") or path, exclude
        self.excluded = folders.patterns_of(exclude)
        self.is_folder = (
            bool(storage.list_files(self.path, "**")) if storage.is_remote(path) else Path(path).is_dir()
        )
        if not self.is_folder and not storage.exists(path):
            raise UserError(
                f"{path} does not exist. Give --input a folder of documents, or a file of records."
            )
        if exclude and not self.is_folder:
            raise UserError(f"--exclude leaves out some files of a folder, and {path} is a file.")
        self.has_records = not self.is_folder and is_data_file(path)

    def name(self, source: str, title: str) -> str:
        """A file is known by its path, and one of a file's records by its title."""
        return title if self.has_records else source

    def originals(self, sources: list[SourceFile]) -> Iterator[_Found]:
        """It adds each local file that it reads to `sources`."""
        if self.has_records:
            if not storage.is_remote(self.path):
                name, file = storage.base_name(self.path), Path(self.path)
                sources.append(SourceFile(name, signature=signature(file), digest=file_digest(name, file)))
            yield from _records(self.path)
            return
        for source, path in self._files():
            try:
                if isinstance(path, Skipped):
                    yield source, "", path
                    continue
                stamp = (
                    signature(path) if isinstance(path, Path) else ""
                )  # first, in case it changes meanwhile
                data = documents.read_bytes(path) if isinstance(path, Path) else storage.read(path)
                sources.append(SourceFile(source, digest := checksum(f"{source}\0".encode() + data), stamp))
                yield source, "", Original(source, None, digest, data)
            except Rejected as fault:
                sources.append(SourceFile(source, "", stamp))
                yield source, "", fault

    def _files(self) -> Iterator[tuple[str, Path | str | Skipped]]:
        is_remote = storage.is_remote(self.path)
        if self.is_folder and not is_remote:
            yield from folders.walk(Path(self.path), self.exclude)
            return
        for path in storage.list_files(self.path, "**") if self.is_folder else [self.path]:
            source = path[len(self.path) + 1 :] if self.is_folder else storage.base_name(path)
            if self.is_folder and (
                self.excluded.match_file(source) or any(map(folders.is_hidden, source.split("/")))
            ):
                continue
            if documents.suffix(source) in documents.FORMATS:
                yield source, path if is_remote else Path(path)
            else:
                yield source, Skipped("other_format", documents.why_not_read(source))


def stage(
    input: Input, workspace: IndexWorkspace, code: str, finished: set[str], known: sqlite3.Connection
) -> StagedDocuments:
    """`code` names all else that a part depends on. `known` has the earlier index's documents."""
    staged, pending, size = StagedDocuments(), list[Original](), 0
    known.execute("CREATE TABLE seen (digest TEXT PRIMARY KEY) WITHOUT ROWID")

    def flush() -> None:
        chunk = checksum(json.dumps([code, [original.digest for original in pending]]).encode())[:32]
        staged.chunks[chunk] = size
        if chunk not in finished:
            rows = [_with_earlier(original, input, known)._asdict() for original in pending]
            workspace.write("originals", chunk, pa.Table.from_pylist(rows))
        pending.clear()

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
            flush()
            size = 0
    if pending:
        flush()
    return staged


def _with_earlier(original: Original, input: Input, known: sqlite3.Connection) -> Original:
    query = "SELECT part FROM earlier WHERE part != '' AND {} = ? LIMIT 1"
    same = known.execute(query.format("digest"), [original.digest]).fetchone()
    name = input.name(original.source, original.title or "")
    (part,) = same or known.execute(query.format("name"), [name]).fetchone() or ("",)
    return original._replace(earlier_part=part)


def _records(input: str) -> Iterator[_Found]:
    source = storage.base_name(input)
    for position, record in read_records(input, _LAYOUT):
        try:
            if isinstance(record, Rejected):
                raise record
            title, text = record.get("title"), optional_text(record["text"], "text", MAX_CHARACTERS)
            title = optional_text(whole_number(title), "title")
            if not has_word(text):
                raise Rejected("empty", "it has no words")
            digest = checksum(json.dumps([source, title, text]).encode())
            yield source, position, Original(source, title, digest, text.encode())
        except Rejected as fault:
            yield source, position, fault
