"""The shard format: its schema, its manifest, and the code that reads them. See docs/shards.md.

Node 0 of an example is its question, and node n + 1 is sentence n.
"""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from ..errors import UserError
from .migrations.shards import migrate_manifest, migrate_table
from .paths import Folder, path_strings
from .row import Row

FORMAT_VERSION = 4
SPLITS = ("train", "dev", "test")
MANIFEST = "manifest.json"
REJECTS = "rejects.jsonl"
PIECE_SEPARATOR = "-"  # train/00000-03 is piece 3 of the chunk train/00000
FITTED = "fitted"
VOCABULARY, IDF, LDA = FITTED_FILES = ("vocabulary.json", "idf.npy", "lda.npy")

# The tokeniser splits at angle brackets, so no text can produce these.
SPECIAL_WORDS = ("<pad>", "<unk>", "<s>", "</s>")
PAD, UNKNOWN, START, END = range(len(SPECIAL_WORDS))
NO_TOPIC = -1
NO_ANSWER = "no_answer"  # the label fault of a custom record with no answer, which training leaves out
SECOND_ID_SUFFIX = "#2"  # MuSiQue-Full uses each id twice, so this is appended to the second one
YES_NO = ("yes", "no")
EDGE_TYPES = (  # (i) to (vii) of the HGN paper
    "question-paragraph",
    "question-entity",
    "paragraph-sentence",
    "hyperlink",
    "sentence-entity",
    "paragraph-paragraph",
    "sentence-sentence",
)

_MANIFEST_FIELDS = {"settings": dict, "fitted": str, "counts": dict, "breakdown": dict, "shards": list}
_RETRY_LIMIT = timedelta(seconds=30)  # by default, pyarrow retries silently for 15 minutes

Location = tuple[pyarrow.fs.FileSystem, str]  # a file system, and a folder's path within it

_MENTION = pa.struct([("node", pa.int32()), ("start", pa.int32()), ("end", pa.int32())])
_FACT = pa.struct([("title", pa.string()), ("sentence", pa.int32())])
SCHEMA = pa.schema(
    [
        ("id", pa.string()),
        ("question", pa.string()),
        ("titles", pa.list_(pa.string())),
        ("sentences", pa.list_(pa.string())),
        ("paragraphs", pa.list_(pa.int32())),
        ("tokens", pa.list_(pa.list_(pa.string()))),
        ("word_ids", pa.list_(pa.list_(pa.int32()))),
        ("relevance", pa.list_(pa.float32())),
        ("neighbours", pa.list_(pa.list_(pa.int32()))),
        ("similarities", pa.list_(pa.list_(pa.float32()))),
        ("topics", pa.list_(pa.int32())),
        ("clusters", pa.list_(pa.list_(_MENTION))),
        ("plain_titles", pa.list_(pa.string())),
        ("entities", pa.list_(pa.string())),
        ("entity_paragraphs", pa.list_(pa.int32())),
        ("edge_sources", pa.list_(pa.list_(pa.int32()))),
        ("edge_targets", pa.list_(pa.list_(pa.int32()))),
        ("answer", pa.list_(pa.string())),
        ("answer_ids", pa.list_(pa.int32())),
        ("oracles", pa.list_(pa.list_(pa.int32()))),
        ("kind", pa.string()),
        ("facts", pa.list_(_FACT)),
        ("support", pa.list_(pa.int32())),
        ("label_faults", pa.list_(pa.string())),
        ("aliases", pa.list_(pa.string())),
        ("answerable", pa.bool_()),
        ("decision", pa.string()),
    ]
)


class _MissingFile(UserError):
    pass


@dataclass(frozen=True)
class Vocabulary:
    """Lower-cased words, ordered by how many training examples contain them. A word's id is its index."""

    words: list[str]
    spellings: list[str]  # each word in its commonest letter case in the middle of a sentence
    example_counts: list[int]

    @classmethod
    def from_json(cls, data: bytes) -> "Vocabulary":
        return cls(**json.loads(data))


@dataclass(frozen=True)
class Shard:
    """One Parquet file of examples, as the manifest lists it."""

    folder: str
    path: str
    split: str
    rows: int
    size: int
    sha256: str

    @property
    def chunk(self) -> tuple[str, str]:
        """Identifies the chunk that this shard came from. A small input's chunks span several shards."""
        return self.folder, self.path.partition(PIECE_SEPARATOR)[0]

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        data = read_file(self.folder, self.path)
        if checksum(data) != self.sha256:
            raise UserError(
                f"{self.folder}/{self.path} is damaged: its checksum is not the manifest's. "
                "Copy it again, or run preprocess again with --overwrite."
            )
        table = pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)
        return migrate_table(
            table, self.rows, [field for field in SCHEMA if not columns or field.name in columns]
        )


class ShardFolder:
    """A finished output of `hopgraph preprocess`."""

    def __init__(self, path: Folder) -> None:
        self.path = path = os.fspath(path)
        self.manifest = migrate_manifest(
            read_versioned(path, MANIFEST, FORMAT_VERSION, "preprocess", _MANIFEST_FIELDS)
        )
        self.labels: list[str] = self.manifest["labels"]
        self.reported_split: str = self.manifest["reported_split"]
        self.scorer: str = self.manifest["scorer"]

    def shards(self, split: str) -> list[Shard]:
        return [Shard(self.path, **entry) for entry in self.manifest["shards"] if entry["split"] == split]

    def damaged_file(self) -> str | None:
        """The path of the first file that is missing or fails its checksum, or None."""
        for shard in self.manifest["shards"]:
            try:
                if checksum(read_file(self.path, shard["path"])) != shard["sha256"]:
                    return shard["path"]
            except _MissingFile:
                return shard["path"]
        try:
            self.fitted_files()
        except UserError:
            return FITTED
        return None

    def rejected_questions(self, split: str) -> list[dict[str, str]]:
        """The entries of rejects.jsonl that have an `id` and this `split`."""
        if not self.manifest["counts"]["rejected"]:
            return []
        try:
            entries = [json.loads(line) for line in read_file(self.path, REJECTS).splitlines()]
        except json.JSONDecodeError as error:
            raise UserError(f"{self.path}/{REJECTS} is damaged ({error}). Copy it again.") from error
        return [entry for entry in entries if entry.get("id") and entry["split"] == split]

    def fitted_files(self) -> dict[str, bytes]:
        return read_fitted(self.path, self.manifest["fitted"])

    def require_fitted(self, fingerprint: str, owner: str) -> None:
        """Refuses these shards unless their fitted files match those of `owner`, a run or other shards."""
        if self.manifest["fitted"] != fingerprint:
            raise UserError(
                f"{self.path} was made with another vocabulary, tf-idf and LDA than {owner}. "
                f"Preprocess its input again with --fitted {owner}."
            )


def shard_folders(data: Folder | Sequence[Folder]) -> list[ShardFolder]:
    if not (paths := path_strings(data)):
        raise UserError("`data` is empty. Give it a folder of shards, or a list of them.")
    return [ShardFolder(path) for path in paths]


def read_rows(
    shards: Sequence[Shard], columns: Sequence[str] | None = None, limit: int | None = None
) -> Iterator[Row]:
    """Yields all rows in order, or `limit` evenly spaced ones, since data is often sorted by subject."""
    total = sum(shard.rows for shard in shards)
    wanted = total if limit is None else min(limit, total)
    first = 0
    for shard in shards:
        kept = [row for row in range(shard.rows) if (first + row) * wanted % total < wanted]
        first += shard.rows
        if kept:
            yield from shard.read(columns).take(kept).to_pylist()


def oracle_within(row: Row, sentences: int) -> list[int]:
    """The oracle labels of a document that is truncated to its first `sentences` sentences."""
    return next((chosen for chosen in row["oracles"] if max(chosen) < sentences), [])


def as_stored(rows: list[Row]) -> list[Row]:
    """The rows as they would be read back from a shard, with their numbers rounded to float32."""
    return pa.Table.from_pylist(rows, SCHEMA).to_pylist()


def encode_rows(rows: list[Row]) -> bytes:
    return encode_table(pa.Table.from_pylist(rows, SCHEMA))


def encode_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd")
    return sink.getvalue().to_pybytes()


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def fitted_fingerprint(files: dict[str, bytes]) -> str:
    return checksum(b"".join(files[name] for name in FITTED_FILES))


def read_fitted(folder: str, fingerprint: str | None = None) -> dict[str, bytes]:
    """The contents of a folder's vocabulary, idf and LDA files, by name. Checks `fingerprint`, if given."""
    files = {name: read_file(folder, f"{FITTED}/{name}") for name in FITTED_FILES}
    if fingerprint not in (None, fitted_fingerprint(files)):
        raise UserError(f"{folder}/{FITTED} is damaged: its checksum has changed. Copy it again.")
    return files


def read_versioned(
    folder: str, name: str, newest: int, command: str, fields: Mapping[str, type]
) -> dict[str, Any]:
    """Reads and checks the JSON file that describes shards, a run or an index.

    Its format version must be at most `newest`, and it must have `fields`, with those types. `command` is the
    command that writes the file, for error messages.
    """
    try:
        description = json.loads(read_file(folder, name))
        is_newer = description["format_version"] > newest
    except (_MissingFile, json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise UserError(
            f"{folder} is not a finished output of `hopgraph {command}`: it has no readable {name}. "
            f"Check the path, or run {command} to its end."
        ) from error
    if is_newer:
        raise UserError(
            f"{folder} has format version {description['format_version']}, and this hopgraph reads "
            f"up to {newest}. Upgrade hopgraph."
        )
    if wrong := [field for field, kind in fields.items() if not isinstance(description.get(field), kind)]:
        raise UserError(
            f"{folder}/{name} is damaged, or is not an output of `hopgraph {command}`: it has no usable "
            f"{wrong[0]!r}. Check the path, or copy the folder again."
        )
    return description


def read_file(folder: str, name: str, location: Location | None = None) -> bytes:
    """Reads a file from a local folder or an object store.

    To read many files, call `locate` once and pass its result: each new client of an object store logs in
    again.
    """
    try:
        filesystem, root = location or locate(folder)
        with filesystem.open_input_stream(f"{root}/{name}", compression=None) as file:
            return file.read()
    except (FileNotFoundError, NotADirectoryError) as error:
        raise _MissingFile(f"{folder} lacks {name}. Copy the whole folder, or make it again.") from error
    except (OSError, pa.ArrowInvalid) as error:
        raise UserError(f"{folder}/{name} cannot be read: {error}") from error


def locate(folder: str) -> Location:
    if folder.startswith("gs://"):
        return pyarrow.fs.GcsFileSystem(retry_time_limit=_RETRY_LIMIT), folder[len("gs://") :].rstrip("/")
    return pyarrow.fs.FileSystem.from_uri(folder if "://" in folder else os.path.abspath(folder))
