"""List the input, and copy what is new into bounded chunks, where any worker can reach it."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from ...errors import UserError
from .. import documents, storage
from ..example import Rejected, Skipped
from ..fields import optional_text
from ..shards import checksum
from ..sources.layout import Layout
from ..sources.records import is_data_file, read_records
from . import tables
from .beam_graph import Job, Original

_CHUNK_DOCUMENTS, _CHUNK_BYTES = 500, 1 << 20
_LAYOUT = Layout(
    name="index",
    alternatives=(("text",),),
    optional=("title",),
    remedy="Records need a `text`, and may have a `title`.",
)

Found = tuple[str, str, Original | Rejected | Skipped]  # with its source, and a record's position


@dataclass
class Staged:
    has_records: bool
    plan: str = ""  # a checksum of the input and the code
    chunks: list[str] = field(default_factory=list)
    left_out: list[dict[str, str]] = field(default_factory=list)
    read: int = 0
    unchanged: int = 0


def stage(input: str, job: Job, known: set[str]) -> Staged:
    """`known` are the digests of the documents that need not be read again."""
    is_folder = (
        bool(storage.list_files(input.rstrip("/"), "**"))
        if storage.is_remote(input)
        else Path(input).is_dir()
    )
    if not is_folder and not storage.exists(input):
        raise UserError(f"{input} does not exist. Give --input a folder of documents, or a file of records.")
    job.mark()
    staged, code = Staged(has_records=not is_folder and is_data_file(input)), json.dumps(job.libraries)
    order: dict[str, None] = {}
    pending: list[Original] = []

    def flush() -> None:
        staged.chunks.append(chunk := checksum(json.dumps([code, [own.digest for own in pending]]).encode()))
        if not job.is_read(chunk):
            storage.write(
                job.work("originals", chunk),
                tables.encode(pa.Table.from_pylist([own._asdict() for own in pending])),
            )
        pending.clear()

    for source, position, found in _records(input) if staged.has_records else _files(input, is_folder):
        staged.read += 1
        if isinstance(found, Original) and found.digest in order:
            found = Skipped("duplicate", "it repeats an earlier record")
        if isinstance(found, Rejected):
            staged.left_out.append(found.entry(source, position) | {"outcome": "rejected"})
        elif isinstance(found, Skipped):
            staged.left_out.append(Rejected(*found.args).entry(source, position) | {"outcome": "skipped"})
        else:
            order[found.digest] = None
            if found.digest in known:
                staged.unchanged += 1
                continue
            pending.append(found)
            if len(pending) == _CHUNK_DOCUMENTS or sum(len(own.data) for own in pending) >= _CHUNK_BYTES:
                flush()
    if pending:
        flush()
    staged.plan = checksum(json.dumps([code, list(order), staged.left_out]).encode())
    storage.write_json(job.work("order", staged.plan), list(order))
    return staged


def _files(input: str, is_folder: bool) -> Iterator[Found]:
    root = input.rstrip("/")
    if not is_folder:
        paths = {storage.base_name(input): input}
    elif storage.is_remote(input):
        paths = {path[len(root) + 1 :]: path for path in storage.list_files(root, "**")}
    else:
        paths = {documents.source_name(path, Path(input)): str(path) for path in documents.walk(Path(input))}
    for source, path in paths.items():
        if documents.suffix(source) not in documents.FORMATS:
            yield source, "", Skipped("other_format", documents.UNKNOWN_FORMAT)
            continue
        try:
            data = storage.read(path) if storage.is_remote(path) else documents.read_bytes(Path(path))
            yield source, "", Original(source, "", None, checksum(f"{source}\0".encode() + data), data)
        except Rejected as fault:
            yield source, "", fault


def _records(input: str) -> Iterator[Found]:
    source = storage.base_name(input)
    for position, record in read_records(input, _LAYOUT):
        try:
            if isinstance(record, Rejected):
                raise record
            title, text = record.get("title"), optional_text(record["text"], "text", documents.MAX_CHARACTERS)
            title = optional_text(str(title) if isinstance(title, int) else title, "title")
            digest = checksum(json.dumps([source, title, text]).encode())
            yield source, position, Original(source, position, title, digest, text.encode())
        except Rejected as fault:
            yield source, position, fault
