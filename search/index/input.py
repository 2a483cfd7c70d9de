"""What an index is made from: a folder of documents, one document, or a file of records."""

import gzip
import json
import os
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...errors import UserError
from ...pipeline.annotate.sentences import has_word
from ...pipeline.beam import storage
from ...pipeline.concurrency import map_requests
from ...pipeline.example import Rejected, Skipped
from ...pipeline.fields import integer_as_text, optional_text
from ...pipeline.shards import checksum
from ...pipeline.sources.layout import Layout
from ...pipeline.sources.records import is_data_file, read_records
from .. import documents
from ..documents import folders
from ..documents.blocks import MAX_CHARACTERS
from ..documents.patterns import Patterns, as_patterns
from .beam_graph import Original
from .sources import SourceFile, file_digest, signature

_LAYOUT = Layout(
    name="index",
    alternatives=(("text",),),
    optional=("title",),
    remedy="Records need a `text`, and may have a `title`.",
)

_Found = tuple[str, str, Original | Rejected | Skipped]  # (source, a record's position in it, the document)
_File = tuple[str, Path | str | Skipped]  # (source, its path on disk or in an object store)


class Input:
    def __init__(self, path: str, exclude: Sequence[str], earlier_exclude: Sequence[str]) -> None:
        self.path, self.is_remote = path.rstrip("/") or path, storage.is_remote(path)
        self.sizes = storage.file_sizes(self.path, "**") if self.is_remote else {}
        self.is_folder = bool(self.sizes) if self.is_remote else Path(path).is_dir()
        if not self.is_folder and not storage.exists(path):
            raise UserError(
                f"{path} does not exist. Give --input a folder of documents, or a file of records."
            )
        if exclude and not self.is_folder:
            raise UserError(f"--exclude leaves out some files of a folder, and {path} is a file.")
        self.has_records = not self.is_folder and is_data_file(path)
        self.exclude, self.excluded = self._exclusions(exclude, earlier_exclude)
        self.files = [] if self.has_records else list(self._files())

    def name(self, source: str, title: str) -> str:
        """The name by which a document is tracked across updates: a file's path, or a record's title."""
        return title if self.has_records else source

    def local_paths(self) -> list[Path]:
        """The local files whose text the index will hold."""
        paths = [Path(self.path)] if self.has_records else [path for _, path in self.files]
        return [path for path in paths if isinstance(path, Path) and os.access(path, os.R_OK)]

    def originals(self, sources: list[SourceFile]) -> Iterator[_Found]:
        """Yield each document or the reason that it is left out, and add each file read to `sources`."""
        if self.has_records:
            if not self.is_remote:
                name, file = storage.base_name(self.path), Path(self.path)
                sources.append(SourceFile(name, signature=signature(file), digest=file_digest(name, file)))
            yield from _records(self.path)
            return
        for source, stamp, found in map_requests(self._read, self.files, self.path, "Fetching documents"):
            if not isinstance(found, Skipped):
                sources.append(SourceFile(source, found.digest if isinstance(found, Original) else "", stamp))
            yield source, "", found

    def _exclusions(self, given: Sequence[str], earlier: Sequence[str]) -> tuple[list[str], dict[str, int]]:
        """The exclusion patterns, earlier ones first, and how many files each leaves out."""
        if not (given or earlier):
            return [], {}
        names = [*map(self._source, self.sizes)] if self.is_remote else [*folders.all_names(Path(self.path))]
        lines = as_patterns([*earlier, *given], "--exclude", [self.path], names, known=earlier)
        # Later patterns override earlier ones, so a repeated pattern keeps its last position.
        patterns = Patterns(list(dict.fromkeys(reversed(lines)))[::-1])
        files = (name for name in names if not name.endswith("/") and not folders.is_hidden(name))
        counts = Counter(map(patterns.matching, files))
        return patterns.lines, {line: counts[line] for line in patterns.lines if not line.startswith("!")}

    def _source(self, path: str) -> str:
        return path[len(self.path) + 1 :] if self.is_folder else storage.base_name(path)

    def _files(self) -> Iterator[_File]:
        if self.is_folder and not self.is_remote:
            yield from folders.walk(Path(self.path), self.exclude)
            return
        excluded = Patterns(self.exclude)
        for path in self.sizes or [self.path]:
            source = self._source(path)
            if self.is_folder and (excluded.matching(source) or folders.is_hidden(source)):
                continue
            if documents.suffix(source) in documents.FORMATS:
                yield source, path if self.is_remote else Path(path)
            else:
                yield source, Skipped("other_format", documents.why_not_read(source))

    def _read(self, file: _File) -> tuple[str, str, Original | Rejected | Skipped]:
        """Return a file's source, signature and contents.

        The signature is taken first, so that a change during the read is noticed later.
        """
        source, path = file
        if isinstance(path, Skipped):
            return source, "", path
        stamp = signature(path) if isinstance(path, Path) else ""
        try:
            data = documents.read_bytes(path) if isinstance(path, Path) else self._download(path)
        except Rejected as fault:
            return source, stamp, fault
        return source, stamp, Original(source, None, checksum(f"{source}\0".encode() + data), data)

    def _download(self, path: str) -> bytes:
        documents.require_size(self.sizes[path] if self.sizes else storage.size(path))
        try:
            with storage.open_input(path) as file:
                data = file.read(documents.MAX_FILE_BYTES + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise Rejected("unreadable", f"its gzip encoding is damaged ({error})") from error
        documents.require_size(len(data))
        return data


def _records(input: str) -> Iterator[_Found]:
    source = storage.base_name(input)
    for position, record in read_records(input, _LAYOUT):
        try:
            if isinstance(record, Rejected):
                raise record
            title, text = record.get("title"), optional_text(record["text"], "text", MAX_CHARACTERS)
            title = optional_text(integer_as_text(title), "title")
            if not has_word(text):
                raise Rejected("empty", "it has no words")
            digest = checksum(json.dumps([source, title, text]).encode())
            yield source, position, Original(source, title, digest, text.encode())
        except Rejected as fault:
            yield source, position, fault
